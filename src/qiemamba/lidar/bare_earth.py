"""The ground beneath a surface model, estimated from the open ground that it shows.

The surface's lowest values, in cells of about 3 m, go through the simple morphological filter
(Pingel, Clarke and McBride 2013). Local planes then carry the ground under what it removed.
Every step looks a fixed distance, so that no tiling shows in the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from scipy import ndimage

from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.layer import Layer
from qiemamba.lidar.blocks import block_keys
from qiemamba.lidar.cells import bounding, joined
from qiemamba.lidar.ground import opened
from qiemamba.lidar.height_kind import CANOPY_STARTS_BY_M, heights_on

CELL_M = 3
UNPLACED_PIXEL_M = 1.5  # taken for an array without georeferencing
RADII = 17  # in cells: things up to 100 m wide are removed, which is wider than most buildings
# How far a cell of ground may sink when the window grows by a cell, for cells of CELL_M.
FIRST_DROP_M, LAST_DROP_M, DROP_A_RADIUS_M = 0.8, 2.5, 0.4
SPREADS = (1, 3, 10)  # in cells, of the Gaussian weights that the planes are fitted with
TREND_SPREAD = 8  # of the plane that is taken off before filtering, so that slopes hide nothing
MOST_BLOCKS_KEPT = 64  # of each step

Read = Callable[[Window], np.ndarray]


@dataclass(frozen=True)
class BareEarth:
    """The ground under the first band of `surface`. Blocks of it are kept once worked out."""

    surface: Layer

    def __getstate__(self) -> dict[str, Any]:
        return {"surface": self.surface}

    @cached_property
    def _pixel_m(self) -> float:
        return self.surface.rasters[0].grid.pixel_m or UNPLACED_PIXEL_M

    @cached_property
    def _pixels_a_cell(self) -> int:
        return max(round(CELL_M / self._pixel_m), 1)

    @cached_property
    def _samples(self) -> int:
        """How many pixels are sampled along each side of a cell."""
        return min(self._pixels_a_cell, 3)

    @cached_property
    def cells(self) -> Grid:
        return joined(self.surface.rasters[0].grid, self._pixels_a_cell)

    @cached_property
    def read(self) -> Read:
        """The ground in a window of its cells, or NaN far from any data: (rows, cols)."""
        cell_m = self._pixel_m * self._pixels_a_cell
        lowest = _in_kept_blocks(self._lowest)
        relief = _step(_relief, RADII + 3 * TREND_SPREAD, lowest)
        bare = _step(partial(_bare, cell_m=cell_m), 2 * RADII, lowest, relief)
        return _step(self._ground, 3 * SPREADS[-1], lowest, bare)

    def _lowest(self, block: Window) -> np.ndarray:
        side = self._samples
        values = heights_on(self.surface, self.cells.part(block).finer(side))
        return np.fmin.reduce([values[row::side, col::side] for row, col in np.ndindex(side, side)])

    def _ground(self, _: np.ndarray, bare: np.ndarray) -> np.ndarray:
        fitted, down, across = local_planes(bare, SPREADS)
        # On a slope, a cell's lowest value lies at its corner.
        to_middle = (np.abs(down) + np.abs(across)) * (1 - 1 / self._samples) / 2
        return np.where(np.isnan(bare), fitted, bare) + to_middle


def _step(work: Callable[..., np.ndarray], reach: int, lowest: Read, *others: Read) -> Read:
    """A reader of what `work` makes of these readers' values. `work` looks `reach` cells away."""

    def compute(block: Window) -> np.ndarray:
        values = np.full((block.rows, block.cols), np.nan, "float32")
        near = block.grown(1)  # interpolation reads a cell beyond the data
        if data := bounding(np.isfinite(lowest(near))):
            part = data.moved(near.row, near.col).grown(1).overlap(block)
            assert part is not None
            around = part.grown(reach)
            result = work(*(read(around) for read in (lowest, *others)))
            values[part.within(block)] = result[part.within(around)]
        return values

    return _in_kept_blocks(compute)


def _in_kept_blocks(compute: Read) -> Read:
    """`compute` for any window, put together from whole blocks that are each computed once."""
    kept = lru_cache(MOST_BLOCKS_KEPT)(compute)

    def read(window: Window) -> np.ndarray:
        values = np.empty((window.rows, window.cols), "float32")
        for key in block_keys(window):
            common = key.window.overlap(window)
            assert common is not None
            values[common.within(window)] = kept(key.window)[common.within(key.window)]
        return values

    return read


def _relief(lowest: np.ndarray) -> np.ndarray:
    """The lowest values less their broad trend."""
    lowest = _without_zero_fill(lowest)
    return lowest - local_planes(lowest, (TREND_SPREAD,))[0]


def _bare(lowest: np.ndarray, relief: np.ndarray, cell_m: float) -> np.ndarray:
    """The cells that are ground, with NaN for the rest.

    As the window of an opening grows, a hill sinks little by little, and a roof or a wood at once.
    """
    is_bare, before = np.isfinite(relief), relief
    for radius in range(1, RADII + 1):
        after = opened(relief, 2 * radius + 1)
        drop_m = min(FIRST_DROP_M + DROP_A_RADIUS_M * (radius - 1), LAST_DROP_M)
        with np.errstate(invalid="ignore"):
            is_bare &= before - after <= drop_m * max(cell_m / CELL_M, 1) ** 0.5
        before = after
    return np.where(is_bare, lowest, np.nan)


def _without_zero_fill(lowest: np.ndarray) -> np.ndarray:
    """Zeros far below all other values around them are nodata that was not declared."""
    is_zero = lowest == 0
    if not is_zero.any():
        return lowest
    others = ndimage.minimum_filter(np.where(is_zero | np.isnan(lowest), np.inf, lowest), 2 * RADII)
    return np.where(is_zero & (others > CANOPY_STARTS_BY_M), np.nan, lowest)


def local_planes(known: np.ndarray, spreads: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Each cell's value, and slopes down and across, on a plane through the known cells near it.

    The fit is by least squares, and the nearest cells weigh most.
    """
    present = np.isfinite(known)
    weight, y, x, yy, xy, xx = _moments(present.astype(float), spreads, degree=2)
    z, zy, zx = _moments(np.where(present, known, 0).astype(float), spreads, degree=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        y, x, yy, xy, xx, z, zy, zx = np.array([y, x, yy, xy, xx, z, zy, zx]) / weight
    # A little more variance levels the plane where the known cells lie in a line.
    yy, xy, xx = yy - y * y + 0.05, xy - x * y, xx - x * x + 0.05
    zy, zx, determinant = zy - z * y, zx - z * x, yy * xx - xy * xy
    down, across = (zy * xx - zx * xy) / determinant, (zx * yy - zy * xy) / determinant
    return z - down * y - across * x, down, across


def _moments(values: np.ndarray, spreads: Sequence[int], degree: int) -> np.ndarray:
    """Weighted sums around each cell of the values times 1, y, x, and then y², xy and x²."""
    powers = [(total - x, x) for total in range(degree + 1) for x in range(total + 1)]
    sums = np.zeros((len(powers), *values.shape))
    for spread in spreads:
        steps = np.arange(-3 * spread, 3 * spread + 1)
        kernels = [np.exp(-((steps / spread) ** 2) / 2) * steps**n for n in range(degree + 1)]
        down = [ndimage.correlate1d(values, kernel, 0, mode="constant") for kernel in kernels]
        for total, (y, x) in zip(sums, powers, strict=True):
            total += ndimage.correlate1d(down[y], kernels[x], 1, mode="constant") / spread**6
    return sums
