"""The networks that the paper compares with, rebuilt from their published descriptions."""
