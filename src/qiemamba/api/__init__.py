"""The Python function behind each everyday command, one to a file."""
