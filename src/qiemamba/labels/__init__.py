"""Classes, labels from any source, and their splits."""
