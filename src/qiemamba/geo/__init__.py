"""Grids, windows and ground distance; one raster, and many rasters read as one."""
