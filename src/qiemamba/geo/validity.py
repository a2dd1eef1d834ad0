"""Which stored values are fill, whether the file declares them or not."""

from dataclasses import dataclass
from typing import Any

import numpy as np

FILL_BELOW = -9999  # no reflectance, radiance or height is this low
FILL_ABOVE = 1e15  # nor this high, even as a count of photons
SUSPECT_ABOVE = 1e6  # from here a value is held against the other bands of its pixel
FLAT_FILLS = (255, 256, 9999, 32767, 65535)  # fill, if all of a pixel's bands hold the same one
FEWEST_FLAT_BANDS = 4  # fewer may agree by chance
SPIKE = 1e4  # times the pixel's median


@dataclass(frozen=True, eq=False)
class Fill:
    """Tells fill from data, which lies above `floor`, up to `ceiling`, and is none of the `codes`.

    Each is one number of the stored type, which is quickest to compare, or (bands, 1, 1).
    """

    floor: Any
    ceiling: Any
    codes: tuple[Any, ...]  # NaN where a band has none
    blank_code: int | None  # a declared nodata that counts only if all bands hold it

    @classmethod
    def of(
        cls,
        dtype: np.dtype,
        nodata: np.ndarray,
        scale: np.ndarray,
        shift: np.ndarray,
        more_nodata: tuple[float, ...],
        valid_range: tuple[float, float] | None,
    ) -> "Fill":
        """The rule for stored values of `dtype`, whose true values are `stored * scale + shift`."""
        # Packed values may use their type's whole range, so only their true size can be absurd.
        packed = (shift != 0) | ((scale != 1) & (dtype.kind == "i"))
        with np.errstate(divide="ignore", invalid="ignore"):
            packed_floor = np.where(scale > 0, (FILL_BELOW - shift) / scale, -FILL_ABOVE)
        floor = np.where(packed, packed_floor, FILL_BELOW).clip(-FILL_ABOVE, FILL_ABOVE)
        ceiling = np.full_like(floor, FILL_ABOVE)
        if valid_range:
            floor = np.fmax(floor, _just_below(valid_range[0], dtype))
            ceiling = np.fmin(ceiling, valid_range[1])
        # In some bands only, a zero may be dark, and the highest byte bright.
        extremes = (0, 255) if dtype == np.uint8 else (0,)
        blank_code = next((code for code in extremes if (nodata == code).all()), None)
        codes = [np.full_like(floor, code) for code in more_nodata]
        codes += [nodata] if blank_code is None else []
        if dtype.kind == "i" and dtype.itemsize > 1:
            lowest = np.iinfo(dtype).min  # without an offset, these stay the customary fill values
            customary = (FILL_BELOW, lowest, lowest + 1)
            codes += [np.where(packed & (shift == 0), code, np.nan) for code in customary]
        if dtype.kind == "f":
            ceiling = ceiling.clip(max=np.finfo(dtype).max)
        else:
            floor, ceiling = np.floor(floor), np.floor(ceiling)
        used = tuple(_as_stored(code, dtype) for code in codes if np.isfinite(code).any())
        return cls(_as_stored(floor, dtype), _as_stored(ceiling, dtype), used, blank_code)

    def values(self, values: np.ndarray) -> np.ndarray:
        """Which single values of (bands, rows, cols) are fill."""
        fill = ~((values > self.floor) & (values <= self.ceiling))  # NaN is neither
        if self.blank_code:  # but not 0, as the docstring of `Raster.missing` says
            fill |= (values == self.blank_code).all(axis=0)
        for code in self.codes:
            fill |= values == code
        return fill

    def pixels(self, values: np.ndarray, blank_is_fill: bool) -> np.ndarray:
        """Which pixels lack a value in some band: (rows, cols).

        With `blank_is_fill`, as for spectra, so do pixels that hold one telltale value in every
        band, or one value far beyond the rest.
        """
        least, most = float(values.min()), float(values.max())
        fill = np.zeros(values.shape[1:], bool)
        # Each test costs a pass over the values, so it is made only if it can find something.
        if not least > np.max(self.floor):
            fill |= ~(values > self.floor).all(axis=0)
        if not most <= np.min(self.ceiling):
            fill |= (values > self.ceiling).any(axis=0)
        for code in self.codes:
            if not np.all((code < least) | (code > most)):
                fill |= (values == code).any(axis=0)
        middle = values[len(values) // 2].copy()  # gathered once, if bands lie pixel by pixel
        if blank_is_fill:
            fill |= _blank(values, _telltale(middle, len(values)) & ~fill)
            if not most <= SUSPECT_ABOVE:
                fill |= _spiked(values, ~fill)
            if len(values) >= FEWEST_FLAT_BANDS and values.dtype.kind == "u":
                fill |= _white_and_transparent(values, middle)
        elif self.blank_code is not None:
            fill |= _blank(values, middle == self.blank_code)
        return fill


def _just_below(value: float, dtype: np.dtype) -> float:
    if dtype.kind != "f":
        return np.ceil(value) - 1
    with np.errstate(over="ignore"):
        return float(np.nextafter(dtype.type(value), dtype.type(-np.inf)))


def _as_stored(by_band: np.ndarray, dtype: np.dtype) -> Any:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            by_band = by_band.astype(dtype)
    if not (by_band == by_band[0]).all():
        return by_band
    number = by_band.flat[0]
    is_whole = dtype.kind in "iu" and abs(number) <= FILL_ABOVE and number % 1 == 0
    return int(number) if is_whole else number


def _telltale(band: np.ndarray, count: int) -> np.ndarray:
    """Values that mean fill if all of a pixel's `count` bands hold them."""
    telltale = band == 0
    if band.dtype.kind in "ui":
        telltale |= band == np.iinfo(band.dtype).max
    if count > 1:
        telltale |= (band <= FILL_BELOW) | (band > np.float64(SUSPECT_ABOVE))
    if count >= FEWEST_FLAT_BANDS:
        telltale |= band < 0
        for fill in FLAT_FILLS:
            telltale |= band == np.int32(fill)
    return telltale


def _white_and_transparent(values: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """The border of a mosaic whose last band is an alpha band that nothing marks as one."""
    candidates = middle == np.iinfo(values.dtype).max
    if candidates.any():
        candidates &= values[-1] == 0
    return _blank(values[:-1], candidates)


def _blank(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Which of the candidate pixels hold the same value in every band."""
    blank = np.zeros_like(candidates)
    spectra = values[:, candidates]
    blank[candidates] = (spectra == spectra[0]).all(axis=0)
    return blank


def _spiked(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Which of the candidate pixels have a huge value that their other bands do not bear out."""
    peaks = values.max(axis=0)
    spiked = candidates & (peaks > np.float64(SUSPECT_ABOVE))
    usual = np.median(np.abs(values[:, spiked]), axis=0)
    spiked[spiked.copy()] = peaks[spiked] > SPIKE * usual
    return spiked
