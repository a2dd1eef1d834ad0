"""LiDAR as delivered, to ground, heights and structure in metres."""
