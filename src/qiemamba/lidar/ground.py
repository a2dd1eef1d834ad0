"""Ground models. Each is local, so that no tiling shows in it. NaN marks cells without data."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

FILL_RADII = (1, 2, 4, 8, 16, 32)
FILL_REACH = FILL_RADII[-1]
# Window in cells, and how far above its opening a ground cell may stand, in metres.
FILTER_STEPS = ((3, 0.4), (7, 0.9), (15, 1.6), (33, 2.8))
CLIMB_CELLS, CLIMB_STEP_M = 16, 1  # how far ground is followed up a slope, and its steepest step
NOISE_REACH = 7
NOISE_DEPTH_M = 1
FEWEST_ALIKE = 5  # cells of about the same height within NOISE_REACH, for a low one to be ground
SHARE_ALIKE = 0.06  # of the cells, where it lies below an unbroken surface
STRAY_GAP_M = 25  # of empty air below a stray high return
FEWEST_HIGH = 8  # other cells within NOISE_REACH that reach into that gap, for it to be no stray
GROUND_REACH = FILL_REACH + FILTER_STEPS[-1][0] + NOISE_REACH + CLIMB_CELLS


def opened(surface: np.ndarray, side: int) -> np.ndarray:
    """The surface without whatever is narrower than `side` cells. It looks `side` cells away."""
    gaps = np.isnan(surface)
    eroded = ndimage.minimum_filter(np.where(gaps, np.inf, surface), side, mode="nearest")
    return ndimage.maximum_filter(np.where(gaps, -np.inf, eroded), side, mode="nearest")


def filled(known: np.ndarray) -> np.ndarray:
    """Gaps filled with a mean of the known cells around them, the nearest weighing most.

    The result is FILL_REACH cells smaller on each side.
    """
    present = np.isfinite(known)
    rows, cols = np.subtract(known.shape, 2 * FILL_REACH)
    sums = np.zeros((2, known.shape[0] + 1, known.shape[1] + 1))  # summed-area tables
    sums[:, 1:, 1:] = np.where(present, known, 0), present
    sums = sums.cumsum(axis=1, out=sums).cumsum(axis=2, out=sums)
    total, weight = terms = np.zeros((2, rows, cols))
    for radius in FILL_RADII:
        before, after = FILL_REACH - radius, FILL_REACH + radius + 1
        strips = sums[:, after : after + rows] - sums[:, before : before + rows]
        squares = strips[..., after : after + cols] - strips[..., before : before + cols]
        terms += squares * (1 / (2 * radius + 1) ** 2 / radius**3)
    inner = np.s_[FILL_REACH:-FILL_REACH, FILL_REACH:-FILL_REACH]
    return np.where(present[inner], known[inner], total / np.where(weight > 0, weight, np.nan))


def ground_cells(lowest: np.ndarray, climbs: bool) -> np.ndarray:
    """Each cell's lowest return where that is ground, by a progressive morphological filter.

    Its wide windows cut off ridges as well as roofs. So the ground then `climbs` the cells that
    follow on from it without a step, which no roof or crown does.
    """
    lowest = np.where(_is_low_noise(lowest), np.nan, lowest)
    passes = [lowest - opened(lowest, side) <= tolerance for side, tolerance in FILTER_STEPS]
    is_ground, is_even = np.all(passes, axis=0), passes[0]
    for _ in range(CLIMB_CELLS if climbs else 0):
        beside = ndimage.maximum_filter(np.where(is_ground, lowest, -np.inf), 3)
        is_ground |= is_even & (lowest <= beside + CLIMB_STEP_M)
    return np.where(is_ground, lowest, np.nan)


def _is_low_noise(lowest: np.ndarray) -> np.ndarray:
    """Which cells' lowest returns are low noise: unlike ground, few near them are as low."""
    close = _windows(lowest, 1).reshape(*lowest.shape, 9)
    level = np.sort(close)[..., 4]  # the median, with empty cells counted as high
    is_unbroken = (np.abs(close - level[..., None]) <= NOISE_DEPTH_M / 2).sum(axis=-1) > 4
    suspect = np.isfinite(lowest) & ~(lowest > level - NOISE_DEPTH_M)
    around = _windows(lowest, NOISE_REACH)[suspect]
    alike = np.abs(around - lowest[suspect][:, None, None]) <= NOISE_DEPTH_M
    others, cells = alike.sum(axis=(1, 2)) - 1, np.isfinite(around).sum(axis=(1, 2))
    needed = np.minimum(FEWEST_ALIKE, 2 * SHARE_ALIKE * cells)  # a sparse cloud has fewer to offer
    needed = np.maximum(needed, SHARE_ALIKE * cells * is_unbroken[suspect])
    suspect[suspect] = others < needed
    return suspect


def ceilings(highest: np.ndarray) -> np.ndarray:
    """For each cell's highest return, the level above which returns there are strays.

    A treetop has other returns not far below it. A bird or a wisp of haze has not.
    """
    close = ndimage.minimum_filter(np.nan_to_num(highest, nan=np.inf), 5)
    suspect = highest > close + STRAY_GAP_M
    around = _windows(highest, NOISE_REACH)[suspect].reshape(-1, (2 * NOISE_REACH + 1) ** 2)
    cells = np.isfinite(around).sum(axis=1)
    company = np.minimum(FEWEST_HIGH, SHARE_ALIKE * cells).astype(int)  # a sparse cloud has less
    ceiling = np.full(highest.shape, np.inf, "float32")
    ceiling[suspect] = STRAY_GAP_M - np.sort(-around)[np.arange(len(around)), company]
    return ceiling


def _windows(values: np.ndarray, reach: int) -> np.ndarray:
    padded = np.pad(values, reach, constant_values=np.nan)
    return sliding_window_view(padded, (2 * reach + 1, 2 * reach + 1))
