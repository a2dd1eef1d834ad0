"""Many rasters read as one, on any grid.

Resampling takes exact positions, pixel by pixel. GDAL's warper approximates them for each
window and each file, which would let tile size and file boundaries show in a map.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.raster import Pixels, Raster
from qiemamba.geo.store import Origin

MOST_VALUES_READ = 2**24
MOST_SAMPLES_A_SIDE = 4


class Layer:
    """Where rasters overlap, the first that has data supplies a pixel."""

    def __init__(
        self, rasters: Sequence[Raster], alone: bool = False, blank_is_fill: bool = False
    ) -> None:
        """With `alone`, each raster has its own surroundings and needs no neighbour's."""
        self.rasters, self.alone, self.blank_is_fill = list(rasters), alone, blank_is_fill
        first = self.rasters[0]
        self.count = len(first.bands)
        for raster in self.rasters:
            if len(raster.bands) != self.count:
                raise InputError(
                    f"{raster.name} has {len(raster.bands)} bands, but {first.name} has "
                    f"{self.count}. Give files of one kind."
                )
        # Values stay in their compact stored type unless the files disagree on its meaning.
        kinds = {(raster.dtype, raster.scale, raster.shift) for raster in self.rasters}
        self._stored = len(kinds) == 1 and isinstance(first.scale, float) and first.shift == 0
        self.dtype = np.dtype(first.dtype if self._stored else "float32")
        self.scale = float(np.ravel(first.scale)[0]) if self._stored else 1.0

    def __repr__(self) -> str:
        return f"Layer({self.rasters})"

    @property
    def origins(self) -> tuple[Origin, ...]:
        """Every file, local or not, that pixels or metadata come from."""
        return tuple(dict.fromkeys(file for raster in self.rasters for file in raster.files))

    @property
    def files(self) -> list[Path]:
        """The user's own files among the origins. An archive stands for what it holds."""
        return list(dict.fromkeys(file.path for file in self.origins if file.path))

    def check_unchanged(self) -> None:
        """Raise an InputError that names a file which has changed since it was opened."""
        for file in self.origins:
            file.check_unchanged()

    @cached_property
    def _footprints(self) -> np.ndarray:
        return np.array([self.rasters[0].grid.footprint(r.grid) for r in self.rasters]).T

    def touching(self, grid: Grid) -> list[int]:
        row, col, rows, cols = self._footprints
        top, left, height, width = self.rasters[0].grid.footprint(grid)
        shares_rows = (row < top + height) & (top < row + rows)
        shares_cols = (col < left + width) & (left < col + cols)
        return np.flatnonzero(shares_rows & shares_cols).tolist()

    def extent_on(self, grid: Grid) -> Window | None:
        """The part of `grid` that holds every raster's footprint."""
        parts = [grid.footprint(self.rasters[i].grid) for i in self.touching(grid)]
        return Window.hull(parts).overlap(grid.window) if parts else None

    def require_overlap(self, tiles: Sequence[Tile]) -> None:
        if not any(self.extent_on(tile.grid) for tile in tiles):
            raise no_overlap(self.rasters[0], tiles[0])

    def read(self, grid: Grid, own: int | None = None) -> Pixels:
        """The nearest pixels, in units of `scale`, from the raster `own` before any other.

        Values that are not valid are arbitrary.
        """
        order = sorted(self.touching(grid), key=lambda index: index != own)
        order = order[:1] if self.alone else order
        values, valid = None, np.zeros(grid.shape, bool)
        for raster in (self.rasters[index] for index in order):
            place = grid.footprint(raster.grid).overlap(grid.window)
            if place is None or valid[place.slices].all():
                continue
            part, has_data = self._sample(raster, grid.part(place))
            if values is None:
                needs_no_other = len(order) == 1 or has_data.all()
                if place == grid.window and needs_no_other:
                    return part, has_data
                values = np.empty_like(part, shape=(self.count, *grid.shape))
            known = valid[place.slices]
            np.copyto(values[place.slices], part, where=~known if known.any() else True)
            known |= has_data
        if values is None:
            values = np.zeros((self.count, *grid.shape), self.dtype)
        return values, valid

    def read_mean(self, grid: Grid, own: int | None = None) -> Pixels:
        """True values as float32, averaged over each pixel where the layer is finer."""
        samples = self._samples_a_side(grid)
        values, valid = self.read(grid.finer(samples), own)
        values = np.where(valid, values, 0).astype("float32") * np.float32(self.scale)
        if samples == 1:
            return values, valid
        squares = (grid.rows, samples, grid.cols, samples)
        counts = valid.reshape(squares).sum(axis=(1, 3), dtype="float32")
        return values.reshape(-1, *squares).sum(axis=(2, 4)) / counts.clip(1), counts > 0

    def _samples_a_side(self, grid: Grid) -> int:
        own = self.rasters[0].grid
        if own.aligned(grid):  # measuring a pixel on the ground is slow
            return 1
        return min(max(round((grid.pixel_m or 1) / (own.pixel_m or 1)), 1), MOST_SAMPLES_A_SIDE)

    def _read(self, raster: Raster, window: Window) -> Pixels:
        values, valid = raster.pixels(window, self.blank_is_fill)
        return values if self._stored else raster.true_values(values), valid

    def _sample(self, raster: Raster, grid: Grid) -> Pixels:
        return nearest(partial(self._read, raster), raster.grid, grid, self.count, self.dtype)


def nearest(
    read: Callable[[Window], Pixels], source: Grid, grid: Grid, count: int, dtype: np.dtype
) -> Pixels:
    """The pixels of `source`, as `read` gives them, that lie under the centres of `grid`."""
    window = source.aligned(grid)
    if window and window.overlap(source.window) == window:
        return read(window)
    values = np.zeros((count, *grid.shape), dtype)
    valid = np.zeros(grid.shape, bool)
    needed = source.footprint(grid)
    share_at_once = MOST_VALUES_READ / (needed.rows * needed.cols * count)
    side = int(max(grid.shape) * share_at_once**0.5) + 1
    for piece in grid.window.pieces(side, side):
        centres = np.mgrid[piece.slices[1:]] + 0.5
        rows, cols = source.pixels(*grid.xy(*centres), grid.crs)
        rows, cols = np.floor(rows + 1e-5), np.floor(cols + 1e-5)  # ties go one way
        inside = (rows >= 0) & (rows < source.rows) & (cols >= 0) & (cols < source.cols)
        if inside.any():
            rows, cols = rows[inside].astype(int), cols[inside].astype(int)
            window = Window.around(rows + 0.5, cols + 0.5)
            part, has_data = read(window)
            values[piece.slices][:, inside] = part[:, rows - window.row, cols - window.col]
            valid[piece.slices][inside] = has_data[rows - window.row, cols - window.col]
    return values, valid


def no_overlap(stray: Tile, tile: Tile) -> InputError:
    return InputError(
        f"{stray.name} does not overlap the scene: it covers {stray.grid}, and {tile.name} covers "
        f"{tile.grid}. Give files of the same ground, or correct the CRS with #crs=EPSG:NNNN."
    )
