"""Named arrays as rasters, by the CF conventions: what HDF5, NetCDF, Zarr and xarray share."""
