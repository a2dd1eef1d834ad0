"""Band centres in nanometres, and the flags that mark bands as bad."""

import re
from collections.abc import Sequence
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
NUMBER = r"\d+(?:[.,]\d+)?"
UNIT = r"(?:[nuµμ]m(?![a-z])|nanomet|micromet)"
WITH_UNIT = re.compile(rf"(?:({NUMBER}) ?- ?)?({NUMBER})[ _]?{UNIT}", re.I)
WITHOUT_UNIT = re.compile(rf"(?:x|wv?l|wavelength|.*\()?[ _=]?({NUMBER})\)?", re.IGNORECASE)
VISIBLE_START_NM, OPTICAL_END_NM = (340, 1000), 2600
WIDEST_BAND = 1.5  # its upper edge over its lower one


def in_nanometres(wavelengths: Any, unit: object = None) -> tuple[float, ...] | None:
    """None if the numbers only count the bands, or are all the same."""
    values = np.asarray(wavelengths, float).ravel()
    unit = str(unit).strip().lower()
    if not np.isfinite(values).all():
        raise ValueError("some of its wavelengths are not numbers")
    is_constant = len(values) > 1 and np.ptp(values) == 0
    only_count = len(values) > 1 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    if is_constant or only_count or values.max() <= 0 or re.fullmatch(NO_WAVELENGTH, unit):
        return None
    factor: Any = np.where(values < 100, 1000.0, 1.0)  # a thermal band may be alone in micrometres
    for names, nanometres in NANOMETRES_IN.items():
        if re.fullmatch(names, unit) and values.max() < LONGEST_NM / nanometres:
            factor = nanometres
    if re.fullmatch(WAVENUMBER, unit) and values.min() > 1:
        values, factor = 1 / values, 1e7
    return tuple(round(value, 4) for value in (values * factor).tolist())


def in_names(names: Sequence[str]) -> tuple[float, ...] | None:
    """The wavelengths in names like `B2 (490 nm)`, `450-510nm` or `450.5`, if all have one."""
    with_unit = list(filter(None, map(WITH_UNIT.search, names)))
    if names and len(with_unit) == len(names):
        return in_nanometres([_centre(*found.groups()) for found in with_unit])
    bare = [_float(found[1]) for found in map(WITHOUT_UNIT.fullmatch, names) if found]
    if len(names) < 3 or len(bare) != len(names) or (np.diff(bare) == 1).all():
        return None
    # Years, days and counts do not span what an optical sensor does.
    is_optical = VISIBLE_START_NM[0] <= min(bare) <= VISIBLE_START_NM[1]
    return in_nanometres(bare) if is_optical and max(bare) <= OPTICAL_END_NM else None


def _centre(low: str | None, high: str) -> float:
    """The middle of a range. A band's number before a dash starts no range."""
    if low and _float(low) < _float(high) < WIDEST_BAND * _float(low):
        return (_float(low) + _float(high)) / 2
    return _float(high)


def _float(text: str) -> float:
    return float(text.replace(",", "."))


def flagged_bad(good: Any) -> frozenset[int]:
    """The bands, from 0, whose flag is 0."""
    return frozenset(np.flatnonzero(np.asarray(good, float).ravel() == 0).tolist())
