"""Point clouds to rasters."""
