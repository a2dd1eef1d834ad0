# lidR from a point cloud to a canopy raster of 1 m, for speed.py.
suppressMessages(library(lidR))
arguments <- commandArgs(trailingOnly = TRUE)
set_lidr_threads(0)
points <- readLAS(arguments[1], select = "xyzc", filter = "-drop_class 7")
canopy <- rasterize_canopy(points, 1, p2r()) - rasterize_terrain(points, 1, knnidw())
terra::writeRaster(canopy, arguments[2])
