# The bounding boxes of lidR's crowns on each IDTReeS plot, under many settings, for crowns.py.
suppressMessages(library(lidR))
arguments <- commandArgs(trailingOnly = TRUE)

boxes_of <- function(crowns) {
  numbers <- terra::values(crowns)[, 1]
  cells <- which(!is.na(numbers))
  xy <- terra::xyFromCell(crowns, cells)
  half <- terra::res(crowns)[1] / 2
  edge <- function(axis, pick) as.vector(tapply(xy[, axis], numbers[cells], pick))
  data.frame(
    left = edge(1, min) - half, bottom = edge(2, min) - half,
    right = edge(1, max) + half, top = edge(2, max) + half
  )
}

found <- list()
for (plot in tools::file_path_sans_ext(list.files(file.path(arguments[1], "chm")))) {
  points <- readLAS(file.path(arguments[1], "las", paste0(plot, ".las")), filter = "-drop_class 7")
  fine <- rasterize_canopy(normalize_height(points, knnidw()), 0.5, p2r(0.2))
  canopies <- list(
    "canopy raster" = terra::rast(file.path(arguments[1], "chm", paste0(plot, ".tif"))) * 1,
    "points" = terra::focal(fine, 3, "mean", na.rm = TRUE)
  )
  for (source in names(canopies)) for (window in 2:5) {
    canopy <- canopies[[source]]
    tops <- locate_trees(canopy, lmf(window, hmin = 2))
    if (nrow(tops) == 0) next
    for (widest in c(0.3, 0.4, 0.6)) for (lowest in c(0.3, 0.6)) {
      crowns <- silva2016(canopy, tops, max_cr_factor = widest, exclusion = lowest)()
      setting <- paste(window, widest, lowest)
      found[[length(found) + 1]] <- cbind(source, setting, boxes_of(crowns))
    }
  }
}
write.csv(do.call(rbind, found), arguments[2], row.names = FALSE, quote = FALSE)
