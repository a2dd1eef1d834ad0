"""Reading a map as finished: reclassed, then sieved, with its files as one piece of ground."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from qiemamba.finishing.reclassing import Reclassing
from qiemamba.finishing.sieve import NODATA, Sieve
from qiemamba.geo.grid import Grid, Window, common_grid
from qiemamba.geo.indexing import connected_components, indices_by_key
from qiemamba.geo.layer import Layer
from qiemamba.mapping.maps import Map
from qiemamba.parallel import in_order
from qiemamba.progress import in_this_call, track
from qiemamba.wording import counted, listed

BLOCK_SIDE = 1024
NOTABLE_LOSS = 0.25  # of a class's pixels


@dataclass(frozen=True, eq=False)
class Sheet:
    """A grid on which to finish a map, and the files of that ground and around it."""

    grid: Grid
    layer: Layer
    extent: Window  # of the files on the grid, which they may reach past
    own: int | None = None  # the file whose grid it is, and which alone says what is nodata

    @classmethod
    def over(cls, layer: Layer) -> "Sheet":
        grid = common_grid([raster.grid for raster in layer.rasters])
        return cls(grid, layer, grid.window)

    def of_file(self, index: int) -> "Sheet":
        grid = self.layer.rasters[index].grid
        return Sheet(grid, self.layer, grid.footprint(self.grid), index)

    @property
    def windows(self) -> list[Window]:
        """The windows that some file touches, row by row."""
        windows = self.grid.window.pieces(BLOCK_SIDE, BLOCK_SIDE)
        return [window for window in windows if self.layer.touching(self.grid.part(window))]


class Finisher:
    """Gives a map's finished blocks, and keeps count of what it has changed in them."""

    def __init__(self, mapped: Map, reclassing: Reclassing, min_area_m2: float) -> None:
        self.mapped, self.reclassing, self.min_area_m2 = mapped, reclassing, min_area_m2
        self.classes = reclassing.new
        self.layer = Layer([replace(r, scale=1.0, shift=0.0) for r in mapped.rasters["map"]])
        self.before, self.after = np.zeros((2, len(self.classes)), "int64")
        self.changed = self.stranded = 0

    @cached_property
    def _groups(self) -> list[np.ndarray]:
        """The tiles in groups that touch no other."""
        pairs = [
            (tile, other)
            for tile, raster in enumerate(self.layer.rasters)
            for other in self.layer.touching(raster.grid.part(raster.grid.window.grown(1)))
        ]
        return indices_by_key(connected_components(len(self.layer.rasters), *np.transpose(pairs)))

    def group_sheets(self) -> list[Sheet]:
        """A sheet for each group of files that touch, so that a lone plot keeps its own grid."""
        rasters = self.layer.rasters
        return [Sheet.over(Layer([rasters[tile] for tile in group])) for group in self._groups]

    def tile_sheets(self) -> list[Sheet]:
        """A sheet for each file, in the files' order."""
        sheets = {
            tile: whole.of_file(index)
            for group, whole in zip(self._groups, self.group_sheets(), strict=True)
            for index, tile in enumerate(group)
        }
        return [sheets[tile] for tile in sorted(sheets)]

    def blocks(self, sheet: Sheet) -> Generator[tuple[Window, np.ndarray]]:
        """Each window with the positions of its pixels' classes, or NODATA.

        One thread finishes the next block while the caller writes or traces this one. Close the
        generator on a failure, or that thread reads on while the call closes its files.
        """
        with_neighbours = partial(self._read, sheet.layer, sheet.grid, sheet.own)
        sieve = Sieve(with_neighbours, sheet.grid, sheet.extent, self.min_area_m2)
        finish, windows = in_this_call(partial(self._block, sheet, sieve)), sheet.windows
        with ThreadPoolExecutor(1, "finish") as pool:
            blocks = in_order(partial(pool.submit, finish), windows, ahead=1)
            yield from zip(track(windows, "Finishing"), blocks, strict=True)

    def _block(self, sheet: Sheet, sieve: Sieve, window: Window) -> np.ndarray:
        alone = sheet.layer if sheet.own is None else Layer([sheet.layer.rasters[sheet.own]])
        before = self._read(alone, sheet.grid, None, window)
        has_class = before != NODATA
        if not (self.min_area_m2 and has_class.any()):
            return before
        sieved = sieve(window)
        after = np.where(has_class, sieved.kinds, NODATA)
        self.changed += int(np.count_nonzero(after != before))
        self.stranded += int(np.count_nonzero(sieved.stranded & has_class))
        self.before += self.count(before)
        self.after += self.count(after)
        return after

    def _read(self, layer: Layer, grid: Grid, own: int | None, window: Window) -> np.ndarray:
        values, valid = layer.read(grid.part(window), own)
        old = np.where(valid, self.reclassing.old.positions(values[0]), NODATA)
        return np.append(self.reclassing.successors, [NODATA]).astype("int16")[old]

    def count(self, kinds: np.ndarray) -> np.ndarray:
        return np.bincount(kinds[kinds != NODATA], minlength=len(self.classes))

    def remarks(self) -> tuple[str, ...]:
        return self.reclassing.remarks() + (self._sieve_remarks() if self.min_area_m2 else ())

    def _sieve_remarks(self) -> tuple[str, ...]:
        share = self.changed / max(self.before.sum(), 1)
        remarks = [
            f"Patches under {self.min_area_m2:g} m2 joined their neighbours, which changed "
            f"{counted(self.changed, 'pixel')} ({share:.1%})."
        ]
        pixel_m2 = min(raster.grid.pixel_m or 0 for raster in self.layer.rasters) ** 2
        if self.min_area_m2 <= pixel_m2:
            remarks.append(f"One pixel covers {pixel_m2:.4g} m2, and --min-area is in m2.")
        losses = (self.before - self.after) / self.before.clip(1)
        losers = np.flatnonzero(losses >= NOTABLE_LOSS)
        if len(losers):
            named = [f"{self.classes.names[index]} ({losses[index]:.0%})" for index in losers]
            remarks.append(f"These classes lost much of their area: {listed(named)}.")
        if self.stranded:
            stranded = counted(self.stranded, "pixel")
            remarks.append(f"Smaller patches with only nodata around them stay ({stranded}).")
        return tuple(remarks)
