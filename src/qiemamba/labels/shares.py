"""Each class's true share of each pixel, from polygons or from a class map with finer pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.features import rasterize

from qiemamba.geo.grid import Grid
from qiemamba.geo.raster import Raster
from qiemamba.labels.from_vectors import Drawn
from qiemamba.labels.reading import NO_FEATURE, LabelFiles

POLYGON_SUBPIXELS, MOST_SUBPIXELS = 16, 32  # along a pixel's side
FINER_FROM = 1.5  # a raster whose pixels are this much smaller gives shares
UNLABELLED, DISPUTED = -1, -2


@dataclass(frozen=True, eq=False)
class Shares:
    """What lies in each pixel of a grid."""

    of_classes: np.ndarray  # (classes, rows, cols). They sum to 1 wherever anything is labelled
    covered: np.ndarray  # (rows, cols): how much of the pixel is labelled, from 0 to 1
    feature: np.ndarray  # (rows, cols): the polygon at its centre, or else another in it, or -1


def fineness(rasters: Sequence[Raster], grid: Grid) -> float:
    """How many of the finest raster's pixels lie along the side of one of the grid's."""
    return max(((grid.pixel_m or 1) / (one.grid.pixel_m or 1) for one in rasters), default=0)


def subpixels_for(rasters: Sequence[Raster], grid: Grid) -> int:
    """Into how many to cut a pixel's side: one for each finer pixel, or two where they straddle."""
    ratio = fineness(rasters, grid)
    is_whole = abs(ratio - round(ratio)) < 0.01 * ratio
    return int(np.clip(round(ratio) if is_whole else math.ceil(2 * ratio), 1, MOST_SUBPIXELS))


def gives_shares(files: LabelFiles) -> bool:
    """Whether these labels say how pixels are divided. Points and a map on the same grid do not."""
    has_polygons = files.drawn and (shapely.area(files.drawn.features.geometries) > 0).any()
    return bool(has_polygons) or fineness(_rasters(files), files.tiles[0].grid) >= FINER_FROM


def subpixels_of(files: LabelFiles) -> int:
    own = subpixels_for(_rasters(files), files.tiles[0].grid)
    return max(own, POLYGON_SUBPIXELS) if files.drawn else own


def class_shares(files: LabelFiles, grid: Grid) -> Shares | None:
    """The shares on a small grid, by counting subpixels. None if no label reaches it.

    Ground that two classes claim counts as unlabelled, as it does for a map of classes.
    """
    side = subpixels_of(files)
    fine = grid.finer(side)
    claims = [targets for part in files.painted for targets in part.targets(fine)]
    features = _burnt(files.drawn, fine) if files.drawn else []
    if files.drawn:
        claims += [np.append(files.drawn.targets, [UNLABELLED])[burnt] for burnt in features]
    if not claims:
        return None
    target = claims[0]
    for other in claims[1:]:
        differs = (other != UNLABELLED) & (other != target)
        target = np.where(differs, np.where(target == UNLABELLED, other, DISPUTED), target)

    by_pixel = _by_pixel(target, side).clip(min=UNLABELLED) + 1
    bins = len(files.classes) + 1
    keys = by_pixel + bins * np.arange(len(by_pixel))[:, None]
    counts = np.bincount(keys.ravel(), minlength=bins * len(by_pixel)).reshape(-1, bins)[:, 1:]
    counts = counts.T.reshape(-1, *grid.shape)
    labelled = counts.sum(axis=0)
    feature = np.full(grid.shape, NO_FEATURE)
    if features:
        central = features[0][side // 2 :: side, side // 2 :: side]
        another = _by_pixel(features[0], side).max(axis=1).reshape(grid.shape)
        feature = np.where(central == NO_FEATURE, another, central)
    return Shares(counts / labelled.clip(1), labelled / side**2, feature)


def _rasters(files: LabelFiles) -> list[Raster]:
    return [raster for part in files.painted for raster in part.rasters]


def _by_pixel(fine: np.ndarray, side: int) -> np.ndarray:
    """(pixels, subpixels)."""
    rows, cols = (length // side for length in fine.shape)
    return fine.reshape(rows, side, cols, side).swapaxes(1, 2).reshape(rows * cols, -1)


def _burnt(drawn: Drawn, grid: Grid) -> list[np.ndarray]:
    """The polygon at each pixel: of the last class that claims it, and again of the first."""
    near = drawn.features.near(grid)
    near = near[drawn.targets[near] >= 0]
    near = near[np.argsort(drawn.targets[near], kind="stable")]
    clipped = shapely.clip_by_rect(
        drawn.features.in_pixels(grid, near), -1, -1, grid.cols + 1, grid.rows + 1
    )
    parts, owner = shapely.get_parts(clipped, return_index=True)
    areas = np.flatnonzero(shapely.area(parts) > 0)
    shapes = [(parts[at].__geo_interface__, near[owner[at]]) for at in areas]
    orders = (shapes, shapes[::-1]) if shapes else ()
    return [rasterize(order, grid.shape, fill=NO_FEATURE, dtype="int32") for order in orders]
