"""Named sources on one grid, read by window."""
