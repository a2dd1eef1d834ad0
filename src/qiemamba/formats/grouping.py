"""Which files are parts of one cube, and which are tiles, copies or other flights."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import compress
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from qiemamba.formats.footprints import Footprints
from qiemamba.formats.stack import stack
from qiemamba.formats.wavelengths import in_names
from qiemamba.geo.band_names import are_distinct, known_band
from qiemamba.geo.raster import Raster
from qiemamba.progress import note

SAME_GROUND = 0.9  # of the larger footprint, for files of one band
SHARED_GROUND = 0.5  # of the smaller footprint, for detectors whose swaths differ
LIKE_RANGE = 0.5  # of the narrower range of wavelengths
SAME_BAND_NM = 0.5
DETECTOR = re.compile(r"(?<![a-z])(vnir|swir)(?![a-z])")


def whole_cubes(rasters: Sequence[Raster]) -> list[Raster]:
    """The rasters, with those that are parts of one cube stacked."""
    if len(rasters) < 2 or len({raster.stored.placed for raster in rasters}) > 1:
        return list(rasters)
    if all(raster.wavelength_nm for raster in rasters):
        groups = _by_range(rasters)
    elif all(raster.count == 1 for raster in rasters):
        groups = _by_ground(rasters)
    elif len(set(map(_contents, rasters))) > 1:
        groups = [part for group in _by_ground(rasters) for part in _if_complementary(group)]
    else:
        return list(rasters)
    return [group[0] if len(group) == 1 else _stacked(group) for group in groups]


def _contents(raster: Raster) -> frozenset[str]:
    """The well-known bands that a file holds, or else the detector that it is named for."""
    bands = [known_band(name) or "" for name in raster.band_names]
    if bands and all(bands) and not any(map(str.isdigit, bands)):
        return frozenset(bands)
    return frozenset(DETECTOR.findall(PurePath(raster.name).stem.lower()))


def _if_complementary(group: list[Raster]) -> list[list[Raster]]:
    """Files of the same ground as one cube, if each holds other bands. Otherwise as a cube each."""
    contents = list(map(_contents, group))
    are_apart = all(contents) and len(frozenset().union(*contents)) == sum(map(len, contents))
    return [group] if are_apart else [[raster] for raster in group]


def _by_ground(rasters: Sequence[Raster]) -> list[list[Raster]]:
    footprints = Footprints(rasters)
    bands = [known_band(PurePath(raster.name).stem) for raster in rasters]
    are_one_set = all(bands) and len(set(bands)) == len(bands)
    sides = np.sqrt(footprints.areas / [raster.grid.window.area for raster in rasters])
    free = np.ones(len(rasters), bool)
    groups = []
    for index in range(len(rasters)):
        if free[index]:
            # Bands that were clipped to one area end up to a coarse pixel apart.
            pixel = np.maximum(sides, sides[index])
            are_clipped = (footprints.edges_apart(index) <= pixel) & (pixel > 1.5 * sides.min())
            are_one = footprints.of_smaller(index) >= SHARED_GROUND
            same = (footprints.of_larger(index) >= SAME_GROUND) | (
                are_one & (are_clipped | are_one_set)
            )
            members = [rasters[member] for member in np.flatnonzero(free & same).tolist()]
            groups.append(sorted(members, key=_natural_order))
            free &= ~same
    return groups


def _by_range(rasters: Sequence[Raster]) -> list[list[Raster]]:
    """Group files by ground, with one from each range of wavelengths, such as VNIR and SWIR."""
    kinds: list[list[int]] = []
    for index, raster in enumerate(rasters):
        kind = next((kind for kind in kinds if _like_ranges(raster, rasters[kind[0]])), None)
        if kind is None:
            kinds.append([index])
        else:
            kind.append(index)
    groups = [[index] for index in kinds[0]]
    if len(kinds) == 1:
        return [[raster] for raster in rasters]
    footprints = Footprints(rasters)
    for kind in kinds[1:]:
        served, taken = set(), set()
        for offer in sorted(_offers(rasters, footprints, groups, kind), reverse=True):
            if offer.group not in served and offer.file not in taken:
                groups[offer.group].append(offer.file)
                served.add(offer.group)
                taken.add(offer.file)
        groups += [[index] for index in kind if index not in taken]
    return [[rasters[index] for index in group] for group in groups]


class _Offer(NamedTuple):
    """How well a file fits a group: by their shared ground first, and then by their names."""

    ground: float
    name: float
    group: int
    file: int


def _offers(
    rasters: Sequence[Raster], footprints: Footprints, groups: list[list[int]], kind: list[int]
) -> Iterator[_Offer]:
    areas = footprints.areas
    for group, (first, *_) in enumerate(groups):
        shared, is_enough = footprints.shared(first), footprints.of_smaller(first) >= SHARED_GROUND
        for file in compress(kind, is_enough[kind]):
            ground = shared[file] / (areas[first] + areas[file] - shared[file])
            names = SequenceMatcher(a=rasters[first].name, b=rasters[file].name, autojunk=False)
            yield _Offer(round(ground, 1), names.ratio(), group, file)


def _like_ranges(one: Raster, other: Raster) -> bool:
    assert one.wavelength_nm and other.wavelength_nm
    low = max(min(one.wavelength_nm), min(other.wavelength_nm))
    high = min(max(one.wavelength_nm), max(other.wavelength_nm))
    narrower = min(np.ptp(one.wavelength_nm), np.ptp(other.wavelength_nm))
    return high - low + SAME_BAND_NM > LIKE_RANGE * narrower


def _natural_order(raster: Raster) -> list[tuple[float, str]]:
    """B2 comes before B10, and B8A after B8."""
    words = re.findall(r"[0-9]+(?:\.[0-9]+)?|[^0-9]+", PurePath(raster.name).stem.lower())
    return [(float(word), "") if word[0] in "0123456789" else (np.inf, word) for word in words]


def _stacked(parts: list[Raster]) -> Raster:
    if len({part.stored.crs is None for part in parts}) > 1:
        crs = next(part.stored.crs for part in parts if part.stored.crs)
        parts = [replace(p, stored=replace(p.stored, crs=p.stored.crs or crs)) for p in parts]
    cube = stack(_named_by_file(parts), _shared_name(parts))
    order = "wavelength" if cube.wavelength_nm else "the numbers in their names"
    note(f"Stacked {len(parts)} files into one cube of {cube.count} bands, in order of {order}.")
    return cube


def _named_by_file(parts: list[Raster]) -> list[Raster]:
    """Name single bands after their files, unless they have distinct names of their own."""
    own = ["".join(part.band_names) for part in parts]
    if any(part.count > 1 for part in parts) or are_distinct(own):
        return parts
    shared = _shared_words(parts)
    names = ["_".join(word for word in _words(part) if word not in shared) for part in parts]
    parts = [replace(part, band_names=(name,)) for part, name in zip(parts, names, strict=True)]
    centres = in_names([PurePath(part.name).stem for part in parts]) or in_names(names)
    if centres is None or any(part.wavelength_nm for part in parts):
        return parts
    return [replace(part, wavelength_nm=(nm,)) for part, nm in zip(parts, centres, strict=True)]


def _words(raster: Raster) -> list[str]:
    return re.split(r"[-_. ]+", PurePath(raster.name).stem)


def _shared_words(parts: list[Raster]) -> list[str]:
    words = list(map(_words, parts))
    return [word for word in words[0] if all(word in others for others in words)]


def _shared_name(parts: list[Raster]) -> str:
    """The words that all the files' names share, or else the name of their folder."""
    first = PurePath(parts[0].name)
    stem = "_".join(_shared_words(parts)) or first.parent.name or "cube"
    return parts[0].name.removesuffix(first.name) + stem + (first.suffix or ".img")
