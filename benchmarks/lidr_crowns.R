# lidR from a canopy raster to the GeoPackage that `trees` writes, for speed.py: crowns with their
# ids, tops, heights, areas and widths, and the tops as a layer of points.
suppressMessages(library(lidR))
arguments <- commandArgs(trailingOnly = TRUE)
set_lidr_threads(0)
canopy <- terra::toMemory(terra::rast(arguments[1]))
tops <- locate_trees(canopy, lmf(4, hmin = 2))
crowns <- terra::as.polygons(silva2016(canopy, tops)())
names(crowns) <- "tree_id"
own <- match(crowns$tree_id, tops$treeID)
places <- sf::st_coordinates(tops)[own, 1:2]
crowns$top_x <- places[, 1]
crowns$top_y <- places[, 2]
crowns$height_m <- tops$Z[own]
crowns$area_m2 <- terra::expanse(crowns, transform = FALSE)
crowns$crown_width_m <- sqrt(4 * crowns$area_m2 / pi)
terra::writeVector(crowns, arguments[2], overwrite = TRUE)
columns <- terra::values(crowns)[c("tree_id", "height_m", "crown_width_m")]
points <- terra::vect(places, atts = columns, crs = terra::crs(canopy))
terra::writeVector(points, arguments[2], layer = "tops", insert = TRUE)
