"""Band centres in nanometres, and the flags that mark bands as bad."""

import re
from typing import Any

import numpy as np

# Micrometres and nanometres are often missing, misspelt or swapped, so the numbers decide those.
NANOMETRES_IN = {
    r"mm|millimet\w+": 1e6,
    r"cm|centimet\w+": 1e7,
    r"m|met(er|re)s?": 1e9,
    r"å|angstroms?": 0.1,
}
WAVENUMBER = r"wavenumbers?|cm\^?-1|1/cm"
NO_WAVELENGTH = r"index|[kmgt]hz"
BAD_BAND_LISTS = ("bbl", "good_wavelengths", "bad_band_multiplier")  # in each, 0 is bad
LONGEST_NM = 100_000


def in_nanometres(wavelengths: Any, unit: object = None) -> tuple[float, ...] | None:
    """None if the numbers only count the bands, or are all the same."""
    values = np.asarray(wavelengths, float).ravel()
    unit = str(unit).strip().lower()
    if not np.isfinite(values).all():
        raise ValueError("some of its wavelengths are not numbers")
    is_constant = len(values) > 1 and np.ptp(values) == 0
    if is_constant or values.max() <= 0 or re.fullmatch(NO_WAVELENGTH, unit):
        return None
    factor = 1000.0 if values.max() < 100 else 1.0
    for names, nanometres in NANOMETRES_IN.items():
        if re.fullmatch(names, unit) and values.max() < LONGEST_NM / nanometres:
            factor = nanometres
    if re.fullmatch(WAVENUMBER, unit) and values.min() > 1:
        values, factor = 1 / values, 1e7
    return tuple(round(value * factor, 4) for value in values.tolist())


def flagged_bad(good: Any) -> frozenset[int]:
    """The bands, from 0, whose flag is 0."""
    return frozenset(np.flatnonzero(np.asarray(good, float).ravel() == 0).tolist())
