"""Vegetation structure from each cell's histogram of heights above ground.

No feature depends on how many returns there are or how strong they are: those identify the
flight, not the cover.
"""

import numpy as np
from scipy import ndimage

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
    below = np.zeros((BINS + 1, *top.shape), "float32")  # returns below each edge
    for edge in range(BINS):
        np.add(below[edge], counts[edge], out=below[edge + 1])
    near = _pooled(below)
    below = near[:, REACH - 1 : 1 - REACH, REACH - 1 : 1 - REACH]
    if not below[-1].all():
        below = np.where(below[-1] > 0, below, _pooled(_pooled(near)))
    empty = below[-1] == 0
    below = below / np.where(empty, 1, below[-1])
    below[1:, empty] = 1
    percentiles = [_percentile(below, p / 100) for p in PERCENTILES]
    shares = np.diff(below[[0, *np.searchsorted(EDGES_M, SHARE_EDGES_M), BINS]], axis=0)
    # A closing fills the pits where a cell's few returns slipped through the crown.
    canopy = ndimage.grey_closing(top, 3)[REACH:-REACH, REACH:-REACH]
    canopy = np.where(np.isfinite(canopy), canopy.clip(0, EDGES_M[-1]), percentiles[-1])
    return np.stack([canopy, *percentiles, *shares]).astype("float32")


def _pooled(values: np.ndarray) -> np.ndarray:
    """Sums over 3x3 cells."""
    rows = values[:, :-2] + values[:, 1:-1] + values[:, 2:]
    return rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]


def _percentile(below: np.ndarray, share: float) -> np.ndarray:
    upper = (below < share).sum(axis=0, dtype="uint8")
    low, high = (np.take_along_axis(below, edge[None], 0)[0] for edge in (upper - 1, upper))
    return EDGES_M[upper - 1] + (share - low) / (high - low) * np.diff(EDGES_M)[upper - 1]
