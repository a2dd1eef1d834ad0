"""The one rule that pairs the bands of two rasters by their names.

Names are compared by what tells them apart, so `20230501_B02_10m` is `B2`, and `RedEdge` is
`red edge`. Names that only count, such as `Band 1` or `mosaic_1`, say nothing of what a band holds.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from qiemamba.errors import InputError
from qiemamba.geo.raster import Raster
from qiemamba.progress import note
from qiemamba.wording import listed

SPELLINGS = {
    r"red ?edge|re|reg": "rededge",
    r"short ?wave infra ?red": "swir",
    r"thermal (infra ?red|ir)|lwir|tir": "thermal",
    r"(near ?)?(infra ?red|ir)": "nir",
    r"panchro(matic)?|pan": "pan",
    r"^r$": "red",
    r"^g$|gre": "green",
    r"^b$": "blue",
}
SPECTRAL = re.compile(r"\b(coastal|blue|green|yellow|rededge|red|nir|swir|thermal|pan|[hv][hv])\b")
SENSOR_BAND = re.compile(r"\bb \d+( a\b)?")
KNOWN = (SENSOR_BAND, SPECTRAL)
COUNT_OR_DATE = r"[0-9 ]+"
NUMBERED_BAND = re.compile(r"\bband (\d+)\b")
QUALITY = re.compile(
    r"^(qa|msk|tci)\b|\b(qa( \d+| \w+)?|scl|\w*mask|aot|wvp|zenith|azimuth)$"
    r"|\b(cld(prb)?|clm|clp|clouds?( (prob\w*|score|dist\w*))?)$"
)


def names_of(raster: Raster) -> tuple[str, ...]:
    """The names of the bands that a raster offers. Empty if it has none."""
    if not raster.band_names:
        return ()
    if raster.selection is not None and _only_count(_keys(raster.band_names)):
        return ()  # the user has chosen the order, and the file's numbers must not undo that
    return tuple(raster.band_names[band] for band in raster.bands)


def pair_by_name(wanted: Sequence[str], raster: Raster) -> list[int] | None:
    """For each wanted name, its place among the raster's bands. None if names do not tell.

    The caller then pairs by position. Names that rule that out raise an InputError.
    """
    offered = names_of(raster)
    if offered and tuple(wanted) == offered:
        return list(range(len(offered)))
    ours, theirs = _keys(wanted), _keys(offered)
    if not ours or not theirs or len(ours) == len(theirs) == 1:  # often just the file's name
        return None
    are_numbers = all(re.fullmatch(COUNT_OR_DATE, key) for key in ours)
    # Landsat's B4 is red on one satellite and infrared on another. Only Sentinel-2 has a B12.
    may_mean_others = are_numbers or (SENSOR_BAND.match(ours[0]) and "b 12" not in theirs)
    if set(ours) == set(theirs) or (set(ours) < set(theirs) and not may_mean_others):
        return [theirs.index(key) for key in ours]
    if len(ours) != len(theirs) or _only_count(ours) or _only_count(theirs):
        return None
    difference = f"{raster.name} has the bands {listed(offered)}, where {listed(wanted)} are needed"
    if _contradict(ours, theirs) and not are_numbers and raster.selection is None:
        raise InputError(
            f"{difference}. Give the same bands. If only their names differ, list them in the "
            f"order that is needed, as in #bands=1-{len(offered)}."
        )
    note(f"{difference}. Paired them in their order; #bands= gives another.")
    return None


def in_order_of(wanted: Sequence[str], raster: Raster) -> Raster:
    """The raster with the wanted bands in the wanted order, or as it is if names do not tell."""
    places = pair_by_name(wanted, raster)
    if places is None or places == list(range(len(raster.bands))):
        return raster
    return replace(raster, selection=tuple(raster.bands[place] for place in places))


def are_distinct(names: Sequence[str]) -> bool:
    """Whether each name tells its band from all the others."""
    return bool(_keys(names))


@lru_cache(maxsize=2**13)
def known_band(name: str) -> str | None:
    """The well-known band that a name speaks of, such as "b 2" or "nir"."""
    texts = [_plain(name)]
    return next(filter(None, (_found(kind, texts)[0] for kind in (*KNOWN, NUMBERED_BAND))), None)


def is_quality(name: str) -> bool:
    """Whether a band of this name holds flags or angles, and no measurement of the ground."""
    return bool(QUALITY.search(_plain(name))) or is_alpha(name)


def is_alpha(name: str) -> bool:
    return _plain(name) in ("alpha", "alpha band", "datamask", "transparency")


def _contradict(ours: list[str], theirs: list[str]) -> bool:
    """Whether a name has moved, or one place has two well-known names, such as B5 and B8."""
    for one, other in zip(ours, theirs, strict=True):
        has_moved = one in theirs or other in ours
        are_known = any(kind.fullmatch(one) and kind.fullmatch(other) for kind in KNOWN)
        if one != other and (has_moved or are_known):
            return True
    return False


def _keys(names: Sequence[str]) -> list[str]:
    """What tells each name from the others. Empty unless all of them differ."""
    texts = [_plain(name) for name in names]
    for keys in (*(_found(kind, texts) for kind in (*KNOWN, NUMBERED_BAND)), _own_words(texts)):
        if all(keys) and len(set(keys)) == len(keys):
            return keys
    return []


@lru_cache(maxsize=2**13)  # every tile of a scene has the same names
def _plain(name: str) -> str:
    """Lower-case words and numbers with single spaces between, in one spelling."""
    words = re.findall(r"[0-9]+|[^\W0-9_]+", name.lower())
    text = " ".join(word.lstrip("0") or "0" for word in words)
    for spellings, usual in SPELLINGS.items():
        text = re.sub(rf"\b({spellings})\b", usual, text)
    return text


def _found(kind: re.Pattern[str], texts: list[str]) -> list[str]:
    """The last match in each text, since a file's name comes before its band's."""
    matches = [list(kind.finditer(text)) for text in texts]
    return [found[-1][0].removeprefix("band ") if found else "" for found in matches]


def _own_words(texts: list[str]) -> list[str]:
    """Each text without the words that all of them start with, or end with."""
    words = [text.split() for text in texts]
    for end in (0, -1):
        while len(words) > 1 and min(map(len, words)) > 1 and len({w[end] for w in words}) == 1:
            for each in words:
                each.pop(end)
    return [" ".join(each) for each in words]


def _only_count(keys: list[str]) -> bool:
    return any(keys == [str(first + n) for n in range(len(keys))] for first in (0, 1))
