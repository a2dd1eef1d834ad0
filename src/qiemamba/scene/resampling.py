"""Reading a cube at another sensor's wavelengths, or another year's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Pixels, Raster
from qiemamba.progress import note
from qiemamba.scene.bands import Bands, is_interpolable, wavelengths_of

# Each is in units of the spacing between bands.
SAME_WITHIN = 0.02
PAST_AN_END = 0.75
INTO_A_GAP = 2.5  # such as a water-vapour window, which other sensors cut a little wider
COARSEST = 4
WIDEST_BAND_NM = 30  # bands that lie further apart than this have gaps between them


@dataclass(frozen=True, kw_only=True)
class Resampled(Raster):
    """True values, each band a weighted mean of some of the bands of `delivered`."""

    delivered: Raster
    weights: sparse.csr_array = field(repr=False, compare=False)  # (its bands, delivered bands)

    @property
    def part_shape(self) -> tuple[int, int]:
        return self.delivered.part_shape

    def pixels(self, window: Window, blank_is_fill: bool = False) -> Pixels:
        stored, valid = self.delivered.pixels(window, blank_is_fill)
        values = self.delivered.true_values(stored).reshape(len(stored), -1)
        return (self.weights @ values).reshape(-1, *valid.shape), valid

    def read(self, window: Window) -> np.ndarray:
        return self.pixels(window)[0]


def on_bands(cube: Raster, bands: Bands) -> Raster:
    """The cube with just these bands: picked out where it has them, and else interpolated."""
    if not (bands.kept_nm and cube.wavelength_nm) or len(bands.kept) < 2:
        return bands.select(cube)
    if not is_interpolable(bands.wavelength_nm or (), wavelengths_of(cube) or ()):
        return bands.select(cube)
    wanted = np.array(bands.kept_nm)
    good = [band for band in cube.bands if band not in cube.bad_bands]
    offered, firsts = np.unique(np.array(cube.wavelength_nm)[good], return_index=True)
    if len(offered) < 2 or _distances(wanted, offered).max() <= SAME_WITHIN * _spacing(wanted):
        return bands.select(cube)
    _require_cover(cube, bands, offered)
    weights = _weights(wanted, offered)
    used = np.flatnonzero(weights.any(axis=0))
    note(f"Resampled spectra to the model's {len(wanted)} wavelengths.")
    return Resampled(
        cube.name,
        cube.stored,
        cube.store,
        len(wanted),
        "float32",
        wavelength_nm=tuple(bands.kept_nm),
        block=cube.block,
        files=cube.files,
        delivered=replace(cube, selection=tuple(np.array(good)[firsts[used]].tolist())),
        weights=sparse.csr_array(weights[:, used].astype("float32")),
    )


def resampled_spectra(
    spectra: np.ndarray, wavelength_nm: Sequence[float], bands: Bands
) -> np.ndarray:
    """(n, wavelengths) on the kept bands. NaN marks what a spectrum lacks, before and after.

    Nothing is made up: a band in a gap, such as a water-vapour window, is lacking.
    """
    wanted, given = np.array(bands.kept_nm), np.array(wavelength_nm)
    result = np.full((len(spectra), len(wanted)), np.nan)
    patterns, pattern = np.unique(np.isfinite(spectra), axis=0, return_inverse=True)
    for index, is_there in enumerate(patterns):
        offered, firsts = np.unique(given[is_there], return_index=True)
        if min(len(offered), len(wanted)) < 2:
            continue
        own = spectra[pattern == index][:, is_there][:, firsts]
        if _distances(wanted, offered).max() <= SAME_WITHIN * _spacing(wanted):
            values = own[:, np.abs(np.subtract.outer(wanted, offered)).argmin(axis=1)]
        else:
            values = own @ _weights(wanted, offered).T
        result[pattern == index] = np.where(_are_measured(wanted, offered), values, np.nan)
    return result


def _are_measured(wanted: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """Which lie close to an offered band, or between two that have no gap between them."""
    step = np.r_[np.inf, np.diff(offered), np.inf][np.searchsorted(offered, wanted)]
    reach = PAST_AN_END * min(_spacing(offered), WIDEST_BAND_NM)
    return (step <= WIDEST_BAND_NM) | (_distances(wanted, offered) <= reach)


def _spacing(wavelengths: np.ndarray) -> float:
    return float(np.median(np.diff(np.sort(wavelengths))))


def _distances(wanted: np.ndarray, offered: np.ndarray) -> np.ndarray:
    return np.abs(np.subtract.outer(wanted, offered)).min(axis=1)


def _require_cover(cube: Raster, bands: Bands, offered: np.ndarray) -> None:
    wanted = np.array(bands.kept_nm)
    if _spacing(offered) > COARSEST * _spacing(wanted):
        raise InputError(
            f"{cube.name} has bands {_spacing(offered):.3g} nm apart, but the model learned from "
            f"bands {_spacing(wanted):.3g} nm apart. Train on this sensor."
        )
    inside = (wanted >= offered[0]) & (wanted <= offered[-1])
    reach = np.where(inside, INTO_A_GAP, PAST_AN_END) * max(_spacing(wanted), _spacing(offered))
    if lacking := wanted[_distances(wanted, offered) > reach].tolist():
        raise bands.lacked_by(cube, lacking)


def _weights(wanted: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """Linear interpolation. From finer bands, it is averaged over each wanted band's width."""
    width = min(_spacing(wanted), WIDEST_BAND_NM)
    points = max(round(width / _spacing(offered)), 1)
    steps = ((np.arange(points) + 0.5) / points - 0.5) * width
    at = np.add.outer(wanted, steps)
    shares = [np.interp(at, offered, alone).mean(axis=1) for alone in np.eye(len(offered))]
    return np.stack(shares, axis=1)
