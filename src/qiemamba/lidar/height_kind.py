"""What a height raster holds, by its values: heights above ground, or a surface's elevations.

Open ground tells them apart. It lies at zero in the first, and anywhere in the second.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rasterio.features import sieve

from qiemamba.geo.focal import focal
from qiemamba.geo.grid import Grid
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.geo.sampling import SAMPLE_PIXELS, sample_windows

ABOVE_GROUND, SURFACE = "above-ground", "surface"
DEEPEST_M, TALLEST_M = 5, 120  # heights above ground lie between these, below and above zero
CANOPY_STARTS_BY_M = 50  # even a closed one dips this low
AT_ZERO_M = 1
CROP_M = 3  # level cover this low may be a crop
STEP_M = 2  # up to a tree or a wall, or down from one
SMOOTH_M = 0.3  # how far any cell of open ground lies from the mean of its 3 x 3
USUALLY_SMOOTH_M = 0.05  # and how far they do on average; a closed canopy is rougher
FEWEST_OPEN_CELLS = 50
FLOOR_M, FLOOR_SHARE = 0.5, 0.15  # level ground piles up so closely at the lowest values
SOME, MUCH = 0.01, 0.05  # shares of the cells


@dataclass(frozen=True)
class HeightSample:
    """Squares of a raster's first band, in cells of a metre or more. NaN marks nodata."""

    squares: Sequence[np.ndarray]
    zero_is_nodata: bool = False

    @classmethod
    def of(cls, rasters: Sequence[Raster]) -> "HeightSample":
        squares = [square for _, square in sampled_squares(rasters)]
        return cls(squares, zero_is_nodata=rasters[0].nodata == 0)

    @property
    def values(self) -> np.ndarray:
        return np.concatenate([[], *(square[np.isfinite(square)] for square in self.squares)])

    def kind(self, named: str | None = None) -> str | None:
        """ABOVE_GROUND, SURFACE, or None for a closed canopy that could be either.

        `named` is what the file's name says. It counts only where the values leave it open.
        """
        values = self.values
        if not len(values):
            return named
        low, high = np.percentile(values, [1, 99])
        if not -DEEPEST_M <= low <= CANOPY_STARTS_BY_M or high > TALLEST_M:
            return SURFACE
        at_zero = np.mean(np.abs(values) <= AT_ZERO_M)
        may_be_crop = at_zero >= SOME or named == ABOVE_GROUND
        highest_m = CROP_M if may_be_crop else AT_ZERO_M
        if self._has_ground_off_zero(highest_m, cells=max(MUCH, at_zero / 2) * len(values)):
            return SURFACE
        if at_zero >= SOME:
            return ABOVE_GROUND
        if named:
            return named
        if self._holds_only_crowns():
            return ABOVE_GROUND
        if np.mean(values < low + FLOOR_M) > FLOOR_SHARE:  # rough ground, or small patches of it
            return SURFACE
        return ABOVE_GROUND if low <= CROP_M else None

    def open_ground(self) -> np.ndarray:
        """The values of smooth stretches that more things rise from than fall away from."""
        return np.concatenate([[], *(square[_is_open(square)] for square in self.squares)])

    def _has_ground_off_zero(self, highest_m: float, cells: float) -> bool:
        """Whether more than so many `cells` of open ground lie well above or below zero.

        Open ground is smooth and wide. That quick test spares most canopy models the full search.
        """

        def is_much(ground: np.ndarray) -> bool:
            return bool(np.sum((ground < -AT_ZERO_M) | (ground > highest_m)) > cells)

        smooth = [square[_with_rims(_wide(_smooth_cores(square)))] for square in self.squares]
        return is_much(np.concatenate(smooth)) and is_much(self.open_ground())

    def _holds_only_crowns(self) -> bool:
        """Whether the ground was made nodata, which leaves many islands or holes."""
        from scipy import ndimage

        def patches(square: np.ndarray) -> int:
            return max(ndimage.label(np.isnan(square))[1], ndimage.label(np.isfinite(square))[1])

        has_nodata = any(np.isnan(square).any() for square in self.squares)
        return has_nodata and (self.zero_is_nodata or max(map(patches, self.squares)) > 3)


def first_band(rasters: Sequence[Raster], band: int = 0) -> Layer:
    """A layer of one band, counted among those that the rasters offer."""
    return Layer([replace(raster, selection=(raster.bands[band],)) for raster in rasters])


def heights_on(layer: Layer, grid: Grid) -> np.ndarray:
    """The first band's nearest values, in metres, with NaN for nodata: (rows, cols)."""
    values, valid = layer.read(grid)
    return np.where(valid, values[0], np.nan).astype("float32") * np.float32(layer.scale)


def sampled_squares(
    rasters: Sequence[Raster], wanted: int = SAMPLE_PIXELS
) -> Iterator[tuple[Grid, np.ndarray]]:
    """A fixed sample of squares that have data, each with its grid, up to the `wanted` cells."""
    grids = [r.grid.finer(1 / max(round(1 / (r.grid.pixel_m or 1)), 1)) for r in rasters]
    for index, window in sample_windows([grid.window for grid in grids]):
        grid = grids[index].part(window)
        square = heights_on(first_band([rasters[index]]), grid)
        if cells := np.isfinite(square).sum():
            yield grid, square
        wanted -= cells
        if wanted <= 0:
            return


def _around(combine: np.ufunc, values: np.ndarray, side: int) -> np.ndarray:
    """Each cell combined with those in a square around it, with the edge's cells repeated."""
    return focal(combine, np.pad(values, side // 2, "edge"), side)


def _unevenness(square: np.ndarray) -> np.ndarray:
    return np.abs(square - _around(np.add, square, 3) / 9)


def _smooth_cores(square: np.ndarray) -> np.ndarray:
    return _around(np.logical_and, _unevenness(square) < SMOOTH_M, 3)


def _wide(cores: np.ndarray) -> np.ndarray:
    """The cores, less stretches too small for open ground. SciPy would take longer to import."""
    if cores.size <= FEWEST_OPEN_CELLS:
        return cores
    return cores & sieve(cores.astype("uint8"), FEWEST_OPEN_CELLS).astype(bool)


def _with_rims(cores: np.ndarray) -> np.ndarray:
    """The cores, grown again by the two cells on each side that finding them has cost."""
    return _around(np.logical_or, cores, 5)


def _is_open(square: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    stretches, _ = ndimage.label(_smooth_cores(square))
    rises = _around(np.fmax, square, 9) > square + STEP_M
    falls = _around(np.fmin, square, 9) < square - STEP_M

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(stretches.ravel(), np.nan_to_num(values).ravel())

    cells = total(np.ones(square.shape))
    is_open = (cells >= FEWEST_OPEN_CELLS) & (total(_unevenness(square)) < USUALLY_SMOOTH_M * cells)
    is_open &= total(rises) > total(falls)
    is_open[0] = False
    return _with_rims(is_open[stretches])
