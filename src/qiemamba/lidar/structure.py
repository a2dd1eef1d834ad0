"""Vegetation structure from each cell's histogram of heights above ground.

No feature depends on how many returns there are or how strong they are: those identify the
flight, not the cover.
"""

import numpy as np

from qiemamba.geo.focal import focal
from qiemamba.lidar.neighbours import highest_around

RECIPE = "structure-1"  # stored in model files; a change to the features needs a new name
PERCENTILES = (25, 50, 75, 95)
SHARE_EDGES_M = (0.5, 2, 5, 10, 20)
FEATURES = (
    "canopy height",
    *(f"height percentile {p}" for p in PERCENTILES),
    "penetration (share below 0.5 m)",
    "share 0.5-2 m",
    "share 2-5 m",
    "share 5-10 m",
    "share 10-20 m",
    "share above 20 m",
)
LOW_EDGES_M = (0, 0.1, 0.5, 1, 2, 3, 4, 5, 6.5, 8)
EDGES_M = np.array([*LOW_EDGES_M, *range(10, 25, 2), 27, 30, 34, 40, 50, 65, 120], "float32")
BINS = len(EDGES_M) - 1
REACH = 3  # cells

_BIN_OF_DECIMETRE = np.searchsorted(EDGES_M, np.arange(1200) / 10 + 0.01, side="right") - 1


def height_bins(heights: np.ndarray) -> np.ndarray:
    return _BIN_OF_DECIMETRE.take((heights * 10).astype("int64"), mode="clip")


def structure(counts: np.ndarray, top: np.ndarray) -> np.ndarray:
    """FEATURES from `counts` (BINS, rows, cols) and `top`, each cell's highest return.

    The result is REACH cells smaller on each side. Far from any return, as over water, a cell
    reads as bare ground.
    """
    below = _returns_below(counts)
    total = below[-1].astype("float32")
    percentiles = [_percentile(below, total, percent) for percent in PERCENTILES]
    shares = np.diff(below[[0, *np.searchsorted(EDGES_M, SHARE_EDGES_M), BINS]], axis=0) / total
    # A closing fills the pits where a cell's few returns slipped through the crown.
    canopy = -highest_around(-highest_around(top))[REACH:-REACH, REACH:-REACH]
    canopy = np.where(np.isfinite(canopy), canopy.clip(0, EDGES_M[-1]), percentiles[-1])
    return np.stack([canopy, *percentiles, *shares], dtype="float32")


def _returns_below(counts: np.ndarray) -> np.ndarray:
    """For each edge, the returns below it in 3 x 3 cells or, where there are none, in 7 x 7."""
    most = 9 * int(counts.max(axis=(1, 2)).sum())
    below = np.zeros((BINS + 1, *counts.shape[1:]), np.min_scalar_type(max(most, 2**8)))
    for edge in range(BINS):
        np.add(below[edge], counts[edge], out=below[edge + 1])
    near = focal(np.add, below, 3)
    below = near[:, REACH - 1 : 1 - REACH, REACH - 1 : 1 - REACH]
    rows = np.flatnonzero((below[-1] == 0).any(axis=1))
    if len(rows):
        gappy, around = np.s_[:, rows[0] : rows[-1] + 1], np.s_[:, rows[0] : rows[-1] + 5]
        wide_type = np.min_scalar_type(max(81 * most, 2**8))
        wide = focal(np.add, focal(np.add, near[around].astype(wide_type), 3), 3)
        wide[1:] += wide[-1] == 0  # one return on the ground
        below = below.astype(wide_type)
        np.copyto(below[gappy], wide, where=below[gappy][-1] == 0)
    return np.ascontiguousarray(below)


def _percentile(below: np.ndarray, total: np.ndarray, percent: int) -> np.ndarray:
    needed = below[-1].astype(int) * percent
    whole = ((needed + 99) // 100).astype(below.dtype)
    lower = (below < whole).view("uint8").sum(axis=0, dtype="uint8").astype(int) - 1
    at = lower * total.size + np.arange(total.size).reshape(total.shape)
    low, high = below.take(at), below.take(at + total.size)
    within = (total * (percent / 100) - low) / (high - low)
    return EDGES_M.take(lower) + within * np.diff(EDGES_M).take(lower)
