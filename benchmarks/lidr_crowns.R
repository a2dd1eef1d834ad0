# lidR from a canopy raster to a GeoPackage of crowns with heights and areas, for speed.py.
suppressMessages(library(lidR))
arguments <- commandArgs(trailingOnly = TRUE)
set_lidr_threads(0)
canopy <- terra::toMemory(terra::rast(arguments[1]))
tops <- locate_trees(canopy, lmf(4, hmin = 2))
crowns <- terra::as.polygons(silva2016(canopy, tops)())
crowns$height_m <- tops$Z[match(terra::values(crowns)[, 1], tops$treeID)]
crowns$area_m2 <- terra::expanse(crowns, transform = FALSE)
terra::writeVector(crowns, arguments[2], overwrite = TRUE)
