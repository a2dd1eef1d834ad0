"""Telling what a LiDAR raster holds: heights above ground, or elevations."""

import re

import numpy as np

from qiemamba.scene.view import LIDAR, View

CANOPY_NAME = re.compile(r"(?<![a-z])(chm|ndsm|canopy)(?![a-z])[^/\\]*([/\\][^/\\]*)?$", re.I)
GROUND_WINDOW_M = 100  # wider than most buildings
LOWEST_M = (-5, 3)  # where heights above ground start
TALLEST_M = 120


def ground_side(pixel_m: float | None) -> int:
    """The odd number of pixels over which a surface model is levelled."""
    return int(np.clip(GROUND_WINDOW_M / (pixel_m or 1.6), 15, 127)) | 1


def surface_bands(view: View, heights: str) -> tuple[int, ...]:
    """The bands that hold elevations. The setting `heights` can overrule the first."""
    if heights == "above-ground":
        return ()
    low, level, high = np.percentile(view.sample_of(LIDAR), [0.1, 50, 99], axis=1)
    surface = (low < LOWEST_M[0]) | (low > LOWEST_M[1]) | (high > TALLEST_M)
    smooth = _roughness(view) < 0.03 * level
    surface[1:] &= smooth[1:]  # intensity is rougher than elevation
    if high[0] <= TALLEST_M and CANOPY_NAME.search(view.layers[LIDAR].rasters[0].name):
        surface[0] = False  # a closed canopy never reaches zero, so only its name tells
    surface[0] |= heights == "surface"
    return tuple(np.flatnonzero(surface).tolist())


def _roughness(view: View) -> np.ndarray:
    """Each band's usual step from one pixel to the next."""
    steps = []
    for part in view.sample:
        both_valid = part.valid[:, 1:] & part.valid[:, :-1]
        steps.append(np.diff(part.lidar)[:, both_valid])
    return np.median(np.abs(np.concatenate(steps, axis=1)), axis=1)
