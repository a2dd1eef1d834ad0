"""The tile engine: read a window with its halo, classify it, write it."""
