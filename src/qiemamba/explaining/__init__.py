"""Which bands mattered to a model, and whether each source helped."""
