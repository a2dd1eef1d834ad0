"""One reader for each sensor's product, on top of the reader of its format."""
