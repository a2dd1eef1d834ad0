"""Which bands of a cube are worth reading, and finding the same ones in another cube."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.band_names import names_of, pair_by_name
from qiemamba.geo.raster import Raster
from qiemamba.geo.sampling import SAMPLE_PIXELS, sample_windows
from qiemamba.progress import note


@dataclass(frozen=True)
class Bands:
    """The bands `kept`, counted from 0, of a cube that has `count`."""

    count: int
    kept: tuple[int, ...]
    wavelength_nm: tuple[float, ...] | None = None  # of all `count` bands
    names: tuple[str, ...] = ()  # likewise, where the cube names them

    @property
    def kept_nm(self) -> list[float] | None:
        return [self.wavelength_nm[band] for band in self.kept] if self.wavelength_nm else None

    def find(self, cube: Raster) -> list[int | None]:
        """For each kept band, the cube's band that matches it, if there is a good one."""
        offered, theirs = cube.bands, wavelengths_of(cube)
        places: Sequence[int | None]
        if self.wavelength_nm and theirs == self.wavelength_nm:
            places = self.kept
        elif self.wavelength_nm and theirs:
            places = self._by_wavelength(self.wavelength_nm, theirs)
        elif by_name := self._by_name(cube):
            places = by_name
        elif len(offered) == self.count:
            places = list(self.kept)
        elif len(offered) == len(self.kept):  # the dropped bands are already gone
            places = np.argsort(np.argsort(self.kept)).tolist()
        else:
            raise InputError(
                f"{cube.name} has {len(offered)} bands and no wavelengths to match them by, but "
                f"{self.count} are expected. Choose the same bands with #bands=1-10,12, "
                "or train on this sensor."
            )
        found = (None if place is None else offered[place] for place in places)
        return [None if band in cube.bad_bands else band for band in found]

    def _by_name(self, cube: Raster) -> list[int] | None:
        """A cube with fewer bands may have lost just those that were dropped."""
        if not self.names:
            return None
        needed = range(self.count) if len(cube.bands) >= self.count else sorted(self.kept)
        places = pair_by_name([self.names[band] for band in needed], cube)
        return places and [places[needed.index(band)] for band in self.kept]

    def _by_wavelength(self, ours: Sequence[float], theirs: Sequence[float]) -> list[int | None]:
        """The place of the nearest of `theirs`, if it is within half the spacing of our bands."""
        spacing = np.diff(np.unique(ours))
        reach = np.median(spacing) / 2 if len(spacing) else 1
        gaps = np.abs(np.subtract.outer(np.take(ours, self.kept), theirs))
        return [int(row.argmin()) if row.min() <= reach else None for row in gaps]

    def select(self, cube: Raster) -> Raster:
        found = self.find(cube)
        if None in found:
            names = self.kept_nm or [band + 1 for band in self.kept]
            lacking = [name for name, band in zip(names, found, strict=True) if band is None]
            raise InputError(
                f"{cube.name} lacks {len(lacking)} of the {len(found)} bands that the model needs "
                f"({min(lacking):g} to {max(lacking):g}{' nm' if self.kept_nm else ''}), or marks "
                "them bad. Train on the bands that both cubes have, chosen with #bands=."
            )
        return replace(cube, selection=tuple(band for band in found if band is not None))


def usable_bands(cubes: Sequence[Raster]) -> Bands:
    """The bands that every cube has, less those marked bad, empty or constant, by wavelength."""
    first = cubes[0]
    for cube in cubes:
        can_match = cube.wavelength_nm and first.wavelength_nm
        if len(cube.bands) != len(first.bands) and not can_match:
            raise InputError(
                f"{cube.name} has {len(cube.bands)} bands, but {first.name} has "
                f"{len(first.bands)}. Choose cubes of one kind with a glob, such as '*_hsi.tif'."
            )
    wavelengths = wavelengths_of(first)
    order = np.argsort(wavelengths or range(len(first.bands)), kind="stable")
    bands = Bands(len(first.bands), tuple(order.tolist()), wavelengths, names_of(first))
    shared = np.all([[band is not None for band in bands.find(cube)] for cube in cubes], axis=0)
    if shared.mean() < 0.5 and len(cubes) > 1:
        raise InputError(
            f"{first.name} shares only {shared.sum()} of its {bands.count} bands with the other "
            "cubes. Give cubes from one sensor."
        )
    kept = order[shared]
    if len(kept):
        bands = replace(bands, kept=tuple(kept.tolist()))
        kept = kept[_varying([bands.select(cube) for cube in cubes])]
    if len(kept) == 0:
        remedy = "Check the file and its mask." if first.masks else "Check the file."
        raise InputError(f"{first.name} holds only nodata or constant values. {remedy}")
    dropped = bands.count - len(kept)
    if dropped:
        which = "band that is" if dropped == 1 else "bands that are"
        note(f"Dropped {dropped} {which} marked bad, empty or constant.")
    return replace(bands, kept=tuple(map(int, kept)))


def wavelengths_of(cube: Raster) -> tuple[float, ...] | None:
    """Of the bands that it offers."""
    return tuple(cube.wavelength_nm[band] for band in cube.bands) if cube.wavelength_nm else None


def _varying(cubes: Sequence[Raster]) -> np.ndarray:
    """Which bands have differing values, on a sample of the pixels that are not all fill."""
    spectra, seen = [], 0
    for tile, window in sample_windows([cube.grid.window for cube in cubes]):
        cube = cubes[tile]
        stored = cube.read(window)
        with np.errstate(over="ignore"):
            values = np.where(cube.missing(stored), np.nan, stored.astype("float32"))
        has_values = np.nan_to_num(values).any(axis=0) & cube.unmasked(window)
        spectra.append(values[:, has_values])
        seen += has_values.sum()
        if seen >= SAMPLE_PIXELS:
            break
    sample = np.concatenate(spectra, axis=1)
    if not seen:
        return np.zeros(len(sample), bool)
    mostly_there = np.isfinite(sample).mean(axis=1) > 0.5
    return mostly_there & (np.fmax.reduce(sample, axis=1) > np.fmin.reduce(sample, axis=1))
