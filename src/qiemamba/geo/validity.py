"""Which stored values are fill, whether the file declares them or not."""

from dataclasses import dataclass

import numpy as np

FILL_BELOW = -9999  # no reflectance, radiance or height is this low
FILL_ABOVE = 1e15  # nor this high, even as a count of photons
SUSPECT_ABOVE = 1e6  # from here a value is held against the other bands of its pixel
SPIKE = 1e4  # times the pixel's median


@dataclass(frozen=True, eq=False)
class Fill:
    """Values outside `low` to `high`, and the `codes`, are fill. Each is (bands, 1, 1)."""

    low: np.ndarray
    high: np.ndarray
    codes: tuple[np.ndarray, ...]  # NaN where a band has none
    zero_declared: bool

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
        low = np.nextafter(np.where(packed, packed_floor, FILL_BELOW), np.inf)
        high = np.full_like(low, FILL_ABOVE)
        if valid_range:
            low, high = np.maximum(low, valid_range[0]), np.minimum(high, valid_range[1])
        zero_declared = bool((nodata == 0).all())  # in some bands only, a zero may be dark
        codes = [np.full_like(low, code) for code in more_nodata]
        codes += [] if zero_declared else [nodata]
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                codes = [code.astype(dtype).astype(float) for code in codes]
        if dtype.kind == "i":  # without an offset, these stay the customary fill values
            lowest = np.iinfo(dtype).min
            customary = [FILL_BELOW, lowest, lowest + 1] if lowest < FILL_BELOW else []
            codes += [np.where(packed & (shift == 0), code, np.nan) for code in customary]
        used = tuple(code for code in codes if not np.isnan(code).all())
        return cls(low, high, used, zero_declared)

    def values(self, values: np.ndarray) -> np.ndarray:
        """Which single values of (bands, rows, cols) are fill."""
        low, high = (_shared(bound) for bound in (self.low, self.high))
        fill = ~((values >= low) & (values <= high))  # NaN is neither
        for code in self.codes:
            fill |= values == _shared(code)
        return fill

    def pixels(self, values: np.ndarray, blank_is_fill: bool) -> np.ndarray:
        """Which pixels lack a value in some band: (rows, cols).

        With `blank_is_fill`, as for spectra, so do pixels that hold one telltale value in every
        band, or one value far beyond the rest.
        """
        least, most = float(values.min()), float(values.max())
        in_range = self.low.max() <= least and most <= self.high.min()
        has_code = any(((least <= code) & (code <= most)).any() for code in self.codes)
        if in_range and not has_code:
            fill = np.zeros(values.shape[1:], bool)
        else:
            fill = self.values(values).any(axis=0)
        middle = values[len(values) // 2]
        if blank_is_fill:
            fill |= _blank(values, _telltale(middle, len(values)) & ~fill)
            if not most <= SUSPECT_ABOVE:
                fill |= _spiked(values, ~fill)
        elif self.zero_declared:
            fill |= _blank(values, middle == 0)
        return fill


def _shared(by_band: np.ndarray) -> np.ndarray:
    """A single number where the bands agree, which is quicker to compare with."""
    return by_band[:1] if (by_band == by_band[0]).all() else by_band


def _telltale(band: np.ndarray, count: int) -> np.ndarray:
    """Values that mean fill if all of a pixel's `count` bands hold them."""
    telltale = band == 0
    if band.dtype.kind in "ui":
        telltale |= band == np.iinfo(band.dtype).max
    if count > 1:
        telltale |= (band <= FILL_BELOW) | (band > SUSPECT_ABOVE)
    return telltale


def _blank(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Which of the candidate pixels hold the same value in every band."""
    blank = np.zeros_like(candidates)
    spectra = values[:, candidates]
    blank[candidates] = (spectra == spectra[0]).all(axis=0)
    return blank


def _spiked(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Which of the candidate pixels have a huge value that their other bands do not bear out."""
    peaks = values.max(axis=0)
    spiked = candidates & (peaks > SUSPECT_ABOVE)
    usual = np.median(np.abs(values[:, spiked]), axis=0)
    spiked[spiked.copy()] = peaks[spiked] > SPIKE * usual
    return spiked
