"""Ground models. Each is local, so that no tiling shows in it. NaN marks cells without data."""

import numpy as np
from scipy import ndimage

FILL_RADII = (1, 2, 4, 8, 16, 32)
# Window in cells, and how far above its opening a ground cell may stand, in metres.
FILTER_STEPS = ((3, 0.4), (7, 0.9), (15, 1.6), (33, 2.8))
GROUND_REACH = FILL_RADII[-1] + FILTER_STEPS[-1][0]


def opened(surface: np.ndarray, side: int) -> np.ndarray:
    """The surface without whatever is narrower than `side` cells. It looks `side` cells away."""
    gaps = np.isnan(surface)
    eroded = ndimage.minimum_filter(np.where(gaps, np.inf, surface), side, mode="nearest")
    return ndimage.maximum_filter(np.where(gaps, -np.inf, eroded), side, mode="nearest")


def filled(known: np.ndarray) -> np.ndarray:
    """Gaps filled with a mean of the known cells around them, the nearest weighing most."""
    present = np.isfinite(known)
    terms = np.stack([np.where(present, known, 0), present]).astype(float)
    total, weight = sums = np.zeros_like(terms)
    for radius in FILL_RADII:
        sums += (
            ndimage.uniform_filter(terms, 2 * radius + 1, mode="constant", axes=(1, 2)) / radius**3
        )
    return np.where(present, known, total / np.where(weight > 1e-10, weight, np.nan))


def estimated_ground(lowest: np.ndarray) -> np.ndarray:
    """Ground from each cell's lowest return, by a progressive morphological filter."""
    is_ground = np.isfinite(lowest)
    for side, tolerance in FILTER_STEPS:
        is_ground &= lowest - opened(lowest, side) <= tolerance
    return filled(np.where(is_ground, lowest, np.nan))
