"""Rasters that hold amounts: one band of a number, or a band for each class's share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.source import Source
from qiemamba.formats.vectors.values import MEASURE_WORDS, named_with
from qiemamba.geo.band_names import names_of
from qiemamba.geo.grid import Grid, Tile
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.geo.sampling import SAMPLE_PIXELS, sample_windows
from qiemamba.labels.measured_columns import (
    ROUNDING,
    class_names,
    completed,
    leaves_a_rest,
    whole_of,
)
from qiemamba.limits import LIMITS
from qiemamba.rules.evidence import Reading, settle

MOST_CODES = 50  # whole numbers up to 100 that take more values than this may be percent
MOST_STEPS = 16  # into which classes divide a quantity, such as height or age
QUANTITY_WORDS = {"biomass", "agb", "volume", "density", "depth", "yield"}
MOST_WHOLE = 0.6  # of a quantity's values. Heights in half metres are half whole


def sampled_values(rasters: Sequence[Raster]) -> np.ndarray:
    """True values (pixels, bands), from windows that are spread over the rasters."""
    found = [np.zeros((0, len(rasters[0].bands)), "float32")]
    for index, window in sample_windows([raster.grid.window for raster in rasters]):
        stored, valid = rasters[index].pixels(window)
        found.append(rasters[index].true_values(stored)[:, valid].T)
        if sum(map(len, found)) >= SAMPLE_PIXELS:
            break
    return np.concatenate(found)


def holds_numbers(rasters: Sequence[Raster], source: Source, field: str | None = None) -> bool:
    """Whether one band holds a quantity: it has a scale, a unit, decimals or very many values.

    Class codes that were resampled have decimals too, but only along their edges. Fewer values
    will do if `field`, the column that it is held against, is named for a measurement.
    """
    scales = {rasters[0].scale, *(item.scale or 1 for item in source.items)}
    if scales != {1} or rasters[0].unit:
        return True
    values = sampled_values(rasters)
    inner = values[(values > values.min(initial=np.inf)) & (values < values.max(initial=-np.inf))]
    if (values % 1).any():
        return not len(inner) or bool(np.mean(inner % 1 == 0) < MOST_WHOLE)
    is_measured = named_with(field or "", MEASURE_WORDS | QUANTITY_WORDS)
    return len(np.unique(values)) > (MOST_STEPS if is_measured else LIMITS["classes"])


def holds_shares(rasters: Sequence[Raster], source: Source) -> bool:
    """Whether these hold amounts, and so neither class codes nor a picture in colours."""
    first = rasters[0]
    if first.names or first.colours or source.ignore:
        return False
    values = sampled_values(rasters)
    if len(first.bands) > 1:
        return first.dtype != "uint8" or bool(values.max(initial=0) <= 100)
    if holds_numbers(rasters, source):
        return True
    if (count := len(np.unique(values))) <= MOST_CODES or values.max() > 100:
        return False
    readings = [
        Reading(True, "one class's share in percent", "add #scale=0.01 to its name"),
        Reading(False, "class codes", "add #ignore=0"),
    ]
    return settle(f"{first.name} holds {count} whole numbers up to 100.", readings).value


def one_band(raster: Raster) -> str | None:
    """The name of a raster's only band, if it has one."""
    if len(raster.bands) > 1:
        raise InputError(
            f"{raster.name} has {len(raster.bands)} bands, and a number needs one. "
            "Choose it with #bands=N."
        )
    return next(iter(names_of(raster)), None)


@dataclass(frozen=True)
class ShareBands:
    """What the bands of a raster of shares mean."""

    names: list[str]  # of the classes
    whole: int  # 1, or 100 for percent
    with_rest: bool  # whether the last class is what the bands leave over

    @classmethod
    def of(cls, rasters: Sequence[Raster]) -> "ShareBands":
        first, values = rasters[0], sampled_values(rasters)
        values = values[values.any(axis=1)] if len(first.bands) > 1 else values
        whole = whole_of(values)
        if len(values) and np.median(values.sum(axis=1)) > whole * (1 + ROUNDING):
            raise InputError(
                f"The bands of {first.name} add up to about {np.median(values.sum(axis=1)):g}, so "
                "they are no shares of 1 or of 100. If only the unit differs, add #scale= to its "
                "name. For any other quantity, say --target number."
            )
        unnamed = [str(band + 1) for band in first.bands]
        columns = names_of(first) or (unnamed if len(unnamed) > 1 else [Path(first.name).stem])
        with_rest = leaves_a_rest(values / whole)
        return cls(class_names(columns, with_rest), whole, with_rest)

    def shares(self, values: np.ndarray) -> np.ndarray:
        """(pixels, classes) that sum to 1, from (pixels, bands). NaN where they cannot."""
        return completed(values / self.whole, self.with_rest)


def means_on(layer: Layer, grid: Grid, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's mean true values over `side` x `side` subpixels, and the share that has data."""
    values, valid = layer.read(grid.finer(side))
    squares = (grid.rows, side, grid.cols, side)
    sums = np.where(valid, values, 0).reshape(-1, *squares).sum(axis=(2, 4), dtype=float)
    counts = valid.reshape(squares).sum(axis=(1, 3))
    return sums * layer.scale / counts.clip(1), counts / side**2


def covered_by(tiles: Sequence[Tile], grid: Grid) -> np.ndarray:
    """Which of the grid's pixels have their centres on any of the tiles."""
    covered = np.zeros(grid.shape, bool)
    for other in (tile.grid for tile in tiles):
        if place := grid.footprint(other).overlap(grid.window):
            rows, cols = other.pixels(*grid.xy(*np.mgrid[place.slices[1:]] + 0.5), grid.crs)
            covered[place.slices] |= (
                (rows >= 0) & (rows < other.rows) & (cols >= 0) & (cols < other.cols)
            )
    return covered
