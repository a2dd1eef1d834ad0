"""Labels from rasters of class codes, and from pictures with one colour a class."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.opening import paired
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Grid, Tile
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.labels.background import NODATA, background_colour, listed_colours, unlabelled_codes
from qiemamba.labels.class_column import TO_MAP_AMOUNTS, take_as_classes
from qiemamba.labels.class_matching import require_distinct
from qiemamba.labels.classes import Classes, positions_among
from qiemamba.limits import check_limit
from qiemamba.progress import track
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import listed

READ_SIDE = 1024
FEWEST_BLENDED_CODES = 12


@dataclass(frozen=True, eq=False)
class Painted:
    """Label rasters with one legend. Their `values` stand for the classes at these `positions`."""

    rasters: Sequence[Raster]
    classes: Classes
    values: Sequence[int]
    positions: Sequence[int]

    def numbered(self, classes: Classes, positions: Sequence[int]) -> "Painted":
        """The same labels, with their classes at these `positions` of `classes`."""
        return replace(self, classes=classes, positions=[positions[at] for at in self.positions])

    @cached_property
    def _layer(self) -> Layer:
        return Layer(self.rasters)

    def targets(self, grid: Grid) -> Iterator[np.ndarray]:
        """For each raster that reaches `grid`, its classes' positions on it; -1 for none."""
        positions = np.array([*self.positions, -1], "int32")
        for raster in (self.rasters[index] for index in self._layer.touching(grid)):
            stored = Layer([replace(raster, scale=1.0, shift=0.0)]).read(grid)
            yield positions[positions_among(_codes(raster, *stored), self.values)]


def painted_labels(
    rasters: Sequence[tuple[Source, Raster]], tiles: Sequence[Tile], by_title: bool = False
) -> list[Painted]:
    """The label rasters, grouped by legend. Each comes with the source whose hints apply to it.

    `by_title` makes masks one class each, whatever their names and the ground that they cover.
    """
    legends = defaultdict(list)
    for source, raster in rasters:
        picture = len(raster.bands) > 1
        ignored = None if picture else source.use("ignore")
        colours = source.use("colours") if picture or raster.colours else None
        legend = ignored, colours, len(raster.bands), *sorted(raster.names.items())
        legends[legend].append((source, raster))
    found = []
    for members in legends.values():
        own = [raster for _, raster in members]
        found += _with_one_legend(members[0][0], own, tiles, by_title)
    return found


def _with_one_legend(
    source: Source, rasters: list[Raster], tiles: Sequence[Tile], by_title: bool
) -> list[Painted]:
    first = rasters[0]
    picture = len(first.bands) > 1
    if picture and (len(first.bands) not in (3, 4) or first.dtype != "uint8"):
        raise InputError(
            f"{first.name} has {first.count} bands of {first.dtype}. Labels need one band of "
            "class codes, or the three of a colour picture. Choose a band with #bands=N."
        )
    apart = [paired([raster], tiles)[0] for raster in rasters]
    counts = Counter[int]()
    for raster in rasters:
        for codes in _windows(raster):
            counts.update(_tally(codes))
            if not source.colours:
                check_limit(source, "classes", len(counts), _REMEDY[picture])
    classes, values = (_picture_classes if picture else _code_classes)(source, first, counts)
    if len(values) != 1 or first.names or not (by_title or _are_masks(apart)):
        return [Painted(paired(rasters, tiles), classes, values, range(len(values)))]
    titles = [Path(raster.name).stem for raster in apart]
    if not by_title:
        take_as_classes(titles, "file")
    return [
        Painted([mask], Classes.from_names([title]), values, [0])
        for mask, title in zip(apart, titles, strict=True)
    ]


def _are_masks(rasters: Sequence[Raster]) -> bool:
    """Whether several rasters cover the same ground, as tiles of one raster would not."""
    first = rasters[0].grid
    return len(rasters) > 1 and all(first.aligned(r.grid) == first.window for r in rasters)


def _windows(raster: Raster) -> Iterator[np.ndarray]:
    for window in track(list(raster.grid.window.pieces(READ_SIDE, READ_SIDE)), "Finding classes"):
        yield _codes(raster, *raster.pixels(window))


def _tally(codes: np.ndarray) -> dict[int, int]:
    """The pixels of each code. Counting runs is quicker, since neighbours are mostly alike."""
    flat = codes.ravel()
    starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
    values, run = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(run, np.diff(starts, append=len(flat))).astype(int)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


_REMEDY = {
    False: "Give a raster of class codes.",
    True: "If its colours are blended, list the classes' own, as in #colours=ff0000,00ff00.",
}


def _codes(raster: Raster, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """One whole number a pixel: its code, or its colour as 0xRRGGBB."""
    if len(values) > 1:
        red, green, blue = values[:3].astype("int32")
        opaque = valid & values[3:].all(axis=0)  # an array's fourth band is its alpha
        return np.where(opaque, red << 16 | green << 8 | blue, NODATA)
    present = valid & (values[0] >= 0)
    codes = np.where(present, values[0], 0)
    if codes.dtype.kind == "f" and (codes % 1).any():
        raise InputError(
            f"{raster.name} holds fractions, such as {codes[codes % 1 != 0][0]:g}. "
            "Class codes are whole numbers; if they were resampled, do it again by nearest "
            f"neighbour. {TO_MAP_AMOUNTS}"
        )
    return np.where(present, codes.astype("int32" if codes.itemsize < 4 else "int64"), NODATA)


def _code_classes(
    source: Source, raster: Raster, counts: Counter[int]
) -> tuple[Classes, list[int]]:
    codes = sorted(set(counts) - {NODATA, *unlabelled_codes(source, raster, counts)})
    if len(codes) > FEWEST_BLENDED_CODES and not (raster.names or raster.colours or source.ignore):
        _refuse_interpolated(raster, codes, counts)
    require_distinct((raster.names[code] for code in codes if code in raster.names), raster.name)
    colours = {code: c for code, c in raster.colours.items() if c != "#000000"}
    sizes = [counts[code] for code in codes]
    return Classes.from_codes(codes, raster.names, colours, sizes), codes


def _refuse_interpolated(raster: Raster, codes: list[int], counts: Counter[int]) -> None:
    """Stop if most codes are found only in thin lines, and lie below one that fills areas."""
    solid = _solid_codes(raster).intersection(codes)
    in_solid = sum(counts[code] for code in solid) / sum(counts[code] for code in codes)
    if codes[-1] in solid and len(codes) > 3 * len(solid) and in_solid > 0.5:
        raise implausible(
            f"{raster.name} has {len(codes)} codes, but only {listed(sorted(solid))} fill an area.",
            "it was resampled by interpolation",
            "Resample it by nearest neighbour. If all are classes, add #ignore=0 to its name.",
        )


def _picture_classes(
    source: Source, raster: Raster, counts: Counter[int]
) -> tuple[Classes, list[int]]:
    if source.colours:
        codes = sorted(listed_colours(source, set(counts)))
    else:
        solid = _solid_codes(raster)
        if len(solid) > 1 and len(counts) > 2 * len(solid):
            raise InputError(
                f"{source} has {len(counts)} colours, many only at edges. {_REMEDY[True]}"
            )
        codes = sorted(set(counts) - {background_colour(source, counts)})
    names = [f"#{code:06x}" for code in codes]
    return Classes.from_names(names, names), codes


def _solid_codes(raster: Raster) -> set[int]:
    """The codes or colours that fill a 2x2 square somewhere."""
    solid = set[int]()
    for codes in _windows(raster):
        corner = codes[1:, 1:]
        same = (corner == codes[:-1, 1:]) & (corner == codes[1:, :-1]) & (corner == codes[:-1, :-1])
        if same.any():
            solid.update(_tally(corner[same]))
    return solid
