"""One cube from several rasters of the same ground, each with some of its bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import nearest
from qiemamba.geo.raster import Pixels, Raster

FLOAT = np.dtype("float32")


def stack(parts: Sequence[Raster], name: str, on: Raster | None = None) -> Raster:
    """True values by wavelength, or else in the order of the parts.

    They lie on the grid of `on`, or else of the finest part.
    """
    finest = on or min(parts, key=lambda part: round(part.grid.pixel_m or 0, 6))
    bands = [(part, band) for part in parts for band in part.bands]
    order, wavelengths = list(range(len(bands))), None
    centres = [part.wavelength_nm[band] for part, band in bands if part.wavelength_nm]
    if len(centres) == len(bands):
        order, wavelengths = np.argsort(centres, kind="stable").tolist(), tuple(sorted(centres))
    is_bad = [band in part.bad_bands for part, band in bands]
    units = [part.units[band] if part.units else None for part, band in bands]
    names = [part.band_names[band] if part.band_names else "" for part, band in bands]
    return Raster(
        name,
        finest.stored,
        StackStore(tuple(parts), Tile(name, finest.stored), tuple(order)),
        len(bands),
        FLOAT.name,
        nodata=0 if all(part.nodata == 0 and part.shift == 0 for part in parts) else None,
        wavelength_nm=wavelengths,
        band_names=tuple(names[band] for band in order) if any(names) else (),
        bad_bands=frozenset(place for place, band in enumerate(order) if is_bad[band]),
        units=tuple(units[band] for band in order) if any(units) else (),
        is_swath=finest.is_swath,
        files=tuple(dict.fromkeys(file for part in parts for file in part.files)),
    )


@dataclass(frozen=True, eq=False)
class StackStore:
    """Fill is NaN, band by band, so that a dead band can be dropped without losing its pixels."""

    parts: tuple[Raster, ...]
    tile: Tile
    order: tuple[int, ...]

    def read(self, window: Window) -> np.ndarray:
        tile = replace(self.tile, stored=self.tile.stored.part(window))
        values = np.empty((len(self.order), *tile.grid.shape), FLOAT)
        covered = np.ones(tile.grid.shape, bool)
        places, start = np.argsort(self.order), 0
        for part in self.parts:
            count = len(part.bands)
            values[places[start : start + count]], has_data = _sampled(part, tile.grid)
            covered &= has_data
            start += count
        values[:, ~covered] = np.nan
        return tile.as_stored(values)


def _sampled(part: Raster, grid: Grid) -> Pixels:
    return nearest(partial(_true_values, part), part.grid, grid, len(part.bands), FLOAT)


def _true_values(part: Raster, window: Window) -> Pixels:
    """The values, and the pixels that the part covers at all."""
    stored = part.read(window)
    missing = part.missing(stored)
    covered = part.unmasked(window)
    if len(stored) > 1:
        covered &= ~(missing | (stored == 0)).all(axis=0)
    elif part.shift != 0 and part.nodata == 0:  # its zeros would no longer show as zeros
        missing |= stored == 0
    return np.where(missing, np.nan, part.true_values(stored)), covered
