"""One training loop for every network. It knows tensors, and nothing of files or maps."""
