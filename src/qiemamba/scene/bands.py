"""Which bands of a cube are worth reading, and finding the same ones in another cube."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.band_names import is_quality, names_of, pair_by_name
from qiemamba.geo.raster import Raster
from qiemamba.geo.sampling import SAMPLE_PIXELS, sample_windows
from qiemamba.rules.declared import leave_out
from qiemamba.settings import FEW_BANDS

FEWEST_PIXELS_OF_A_TILE = 100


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
        """The places of the kept bands, by name. A cube with fewer bands needs only those."""
        if not self.names:
            return None
        needed = range(self.count) if len(cube.bands) >= self.count else sorted(self.kept)
        places = pair_by_name([self.names[band] for band in needed], cube)
        return places and [places[needed.index(band)] for band in self.kept]

    def _by_wavelength(self, ours: Sequence[float], theirs: Sequence[float]) -> list[int | None]:
        """The place of the nearest of `theirs`, if it is within half the spacing of our bands.

        A stack of dates repeats its wavelengths, which then pair in their order. Where bands are
        few and broad, one of theirs stands for only one of ours.
        """
        spacing = np.diff(np.unique(ours))
        reach = np.median(spacing) / 2 if len(spacing) else 1
        gaps = np.abs(np.subtract.outer(np.take(ours, self.kept), theirs))
        if is_interpolable(ours, theirs):
            return [int(row.argmin()) if row.min() <= reach else None for row in gaps]
        places: list[int | None] = [None] * len(gaps)
        while gaps.min() <= reach:  # the closest pair first
            band, place = np.unravel_index(gaps.argmin(), gaps.shape)
            places[band] = int(place)
            gaps[band], gaps[:, place] = np.inf, np.inf
        return places

    def select(self, cube: Raster) -> Raster:
        found = self.find(cube)
        if None in found:
            names = self.kept_nm or [band + 1 for band in self.kept]
            lacking = [name for name, band in zip(names, found, strict=True) if band is None]
            raise self.lacked_by(cube, lacking)
        return replace(cube, selection=tuple(band for band in found if band is not None))

    def lacked_by(self, cube: Raster, lacking: Sequence[float]) -> InputError:
        """The error for a cube without some of these bands, given by wavelength or by number."""
        return InputError(
            f"{cube.name} lacks {len(lacking)} of the {len(self.kept)} bands that the model needs "
            f"({min(lacking):g} to {max(lacking):g}{' nm' if self.kept_nm else ''}), or marks "
            "them bad. Train on the bands that both cubes have, chosen with #bands=."
        )


def is_interpolable(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether the values between their bands can be told from those bands.

    They cannot where wavelengths repeat, or between the few bands of a multispectral sensor.
    """
    repeat = any(len(set(centres)) < 0.75 * len(centres) for centres in (ours, theirs))
    steps = np.diff(np.unique(theirs))
    is_multispectral = 0 < len(steps) < FEW_BANDS and steps.max() > 1.2 * steps.min()
    return not (repeat or is_multispectral)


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
    are_good = np.array([first.bands[band] not in first.bad_bands for band in order])
    are_flags = np.array([bool(bands.names) and is_quality(bands.names[band]) for band in order])
    are_flags &= not are_flags.all()  # a source of nothing else is meant as it is
    leave_out_bands("bands that are marked bad", bands, order[~are_good])
    leave_out_bands("bands that some cubes lack, or mark bad", bands, order[are_good & ~shared])
    leave_out_bands("bands of flags or angles", bands, order[shared & are_flags])
    kept = order[shared & ~are_flags]
    if len(kept):
        bands = replace(bands, kept=tuple(kept.tolist()))
        are_varying = _varying([bands.select(cube) for cube in cubes])
        leave_out_bands("bands that are empty or constant", bands, kept[~are_varying])
        kept = kept[are_varying]
    if len(kept) == 0:
        remedy = "Check the file and its mask." if first.masks else "Check the file."
        raise InputError(f"{first.name} holds only nodata or constant values. {remedy}")
    return replace(bands, kept=tuple(map(int, kept)))


def leave_out_bands(what: str, bands: Bands, dropped: np.ndarray) -> None:
    """Bands are listed by their numbers from 1, and a few that have names by those."""
    numbers = np.sort(dropped) + 1
    if bands.names and bands.count <= FEW_BANDS:
        leave_out(what, [bands.names[number - 1] or number for number in numbers])
        return
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    leave_out(what, [f"{run[0]}-{run[-1]}" if len(run) > 1 else run[0] for run in runs if len(run)])


def wavelengths_of(cube: Raster) -> tuple[float, ...] | None:
    """The wavelengths of the cube's selected bands, if it states any."""
    return tuple(cube.wavelength_nm[band] for band in cube.bands) if cube.wavelength_nm else None


def _varying(cubes: Sequence[Raster]) -> np.ndarray:
    """Which bands have differing values, on a sample of the pixels that are not all fill."""
    by_tile: dict[int, list[np.ndarray]] = defaultdict(list)
    seen = 0
    for tile, window in sample_windows([cube.grid.window for cube in cubes]):
        cube = cubes[tile]
        stored = cube.read(window)
        with np.errstate(over="ignore"):
            values = np.where(cube.missing(stored), np.nan, stored.astype("float32"))
        has_values = np.nan_to_num(values).any(axis=0) & cube.unmasked(window)
        by_tile[tile].append(values[:, has_values])
        seen += has_values.sum()
        if seen >= SAMPLE_PIXELS:
            break
    tiles = [np.concatenate(parts, axis=1) for parts in by_tile.values()]
    sample = np.concatenate(tiles, axis=1)
    if not seen:
        return np.zeros(len(sample), bool)
    mostly_there = np.isfinite(sample).mean(axis=1) > 0.5
    for spectra in tiles:  # a band that one tile lacks would blank all of that tile
        is_there = np.isfinite(spectra).any(axis=1)
        if spectra.shape[1] >= FEWEST_PIXELS_OF_A_TILE and is_there.mean() > 0.5:
            mostly_there &= is_there
    return mostly_there & (np.fmax.reduce(sample, axis=1) > np.fmin.reduce(sample, axis=1))
