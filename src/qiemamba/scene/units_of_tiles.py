"""Tiles of one scene must hold their values in one unit."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.raster import Raster
from qiemamba.geo.sampling import sample_windows

MOST_SPREAD_TILES = 6  # that are looked at, besides one of each way of storing values
MOST_WINDOWS = 8
# Open water is about 15 times darker than a forest, and percent is 100 times a fraction.
MOST_RATIO = 50
MOST_RATIO_IF_STORED_OTHERWISE = 18


def require_one_unit(cubes: Sequence[Raster]) -> None:
    """Stop if some tiles hold reflectance, say, and others reflectance x 10,000."""
    if len(cubes) < 2:
        return
    spread = cubes[:: -(-len(cubes) // MOST_SPREAD_TILES)]
    of_each_kind = {_storage(cube): cube for cube in reversed(cubes)}.values()
    sampled = {cube.name: cube for cube in (*spread, *of_each_kind)}
    levels = {name: level for name, cube in sampled.items() if (level := _bright_value(cube))}
    if not levels:
        return
    dark, bright = min(levels, key=levels.__getitem__), max(levels, key=levels.__getitem__)
    stored_alike = _storage(sampled[dark]) == _storage(sampled[bright])
    most = MOST_RATIO if stored_alike else MOST_RATIO_IF_STORED_OTHERWISE
    if levels[bright] > most * levels[dark]:
        raise InputError(
            f"{bright} has values up to about {levels[bright]:.4g}, but {dark} up to "
            f"{levels[dark]:.4g}, so they are in different units. Declare each file's scale, as "
            "in gdal_edit -scale 0.0001, or give each kind in a call of its own, with #scale=."
        )


def _storage(cube: Raster) -> tuple[object, ...]:
    return cube.dtype, cube.scale, cube.shift


def _bright_value(cube: Raster) -> float | None:
    """A high true value, in the first sampled window that has data."""
    good = [rank for rank, band in enumerate(cube.bands) if band not in cube.bad_bands]
    for _, window in islice(sample_windows([cube.grid.window]), MOST_WINDOWS):
        stored, valid = cube.pixels(window, blank_is_fill=True)
        if good and valid.any():
            values = cube.true_values(stored[:, valid][:, ::7, None])[good]
            return float(np.percentile(np.abs(values), 90))
    return None
