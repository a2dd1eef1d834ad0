"""The trained object, and its file."""
