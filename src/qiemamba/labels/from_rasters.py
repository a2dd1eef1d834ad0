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
from qiemamba.labels.class_matching import folded, require_distinct
from qiemamba.labels.classes import Classes, positions_among
from qiemamba.limits import check_limit
from qiemamba.progress import note, track
from qiemamba.wording import listed

BLACK, WHITE = 0x000000, 0xFFFFFF
NODATA = -1  # stands for declared nodata, negatives and NaN alike
READ_SIDE = 1024
NO_CLASS = {"unclassified", "unlabelled", "unlabeled", "nodata", "maskedpixels"}
BACKGROUNDS = {"background", "undefined", "0", "255", *NO_CLASS}  # as a name of 0 or 255


@dataclass(frozen=True, eq=False)
class Painted:
    """Rasters with one legend. Their `values` stand for the classes at these `positions`."""

    rasters: Sequence[Raster]
    classes: Classes
    values: Sequence[int]
    positions: Sequence[int]

    def numbered(self, classes: Classes, positions: Sequence[int]) -> "Painted":
        """With each class at its place among `classes`."""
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
    rasters: Sequence[tuple[Source, Raster]], tiles: Sequence[Tile]
) -> list[Painted]:
    """One for each legend. Each raster comes with the source whose hints apply to it."""
    legends = defaultdict(list)
    for source, raster in rasters:
        legend = source.ignore, source.colours, len(raster.bands), *sorted(raster.names.items())
        legends[legend].append((source, raster))
    found = []
    for members in legends.values():
        found += _with_one_legend(members[0][0], [raster for _, raster in members], tiles)
    return found


def _with_one_legend(source: Source, rasters: list[Raster], tiles: Sequence[Tile]) -> list[Painted]:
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
    if len(values) == 1 and not first.names and _are_masks(apart):
        titles = [Path(raster.name).stem for raster in apart]
        note(f"Took each file as one class: {listed(titles)}.")
        masks = zip(apart, titles, strict=True)
        return [Painted([mask], Classes.from_names([title]), values, [0]) for mask, title in masks]
    return [Painted(paired(rasters, tiles), classes, values, range(len(values)))]


def _are_masks(rasters: Sequence[Raster]) -> bool:
    """Whether several rasters cover the same ground, as tiles of one raster would not."""
    first = rasters[0].grid
    return len(rasters) > 1 and all(first.aligned(r.grid) == first.window for r in rasters)


def _windows(raster: Raster) -> Iterator[np.ndarray]:
    for window in track(list(raster.grid.window.pieces(READ_SIDE, READ_SIDE)), "Finding classes"):
        yield _codes(raster, *raster.pixels(window))


def _tally(codes: np.ndarray) -> dict[int, int]:
    """Neighbours are mostly alike, so runs are counted, not pixels."""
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
            "Labels are whole numbers; if they were resampled, do it again by nearest neighbour."
        )
    return np.where(present, codes.astype("int32" if codes.itemsize < 4 else "int64"), NODATA)


def _code_classes(
    source: Source, raster: Raster, counts: Counter[int]
) -> tuple[Classes, list[int]]:
    ignored = source.use("ignore")
    if ignored is None:
        ignored = _background(raster, counts)
    codes = sorted(set(counts) - {NODATA, *ignored})
    require_distinct((raster.names[code] for code in codes if code in raster.names), raster.name)
    colours = {code: c for code, c in raster.colours.items() if c != "#000000"}
    sizes = [counts[code] for code in codes]
    return Classes.from_codes(codes, raster.names, colours, sizes), codes


def _background(raster: Raster, counts: Counter[int]) -> tuple[int, ...]:
    """The codes that mean unlabelled: as the file declares them, or else as is usual."""
    names = {code: folded(name) for code, name in raster.names.items()}
    declared = {*raster.unlabelled, *(code for code, name in names.items() if name in NO_CLASS)}
    declared |= {code for code in (0, 255) if names.get(code) in BACKGROUNDS - {str(code)}}
    named = {code for code, name in names.items() if name not in BACKGROUNDS}
    if named and 0 not in named and named.issuperset(set(counts) - {NODATA, 0, *declared}):
        declared.add(0)  # the one code that the legend leaves out
    black = tuple(code for code in counts if raster.colours.get(code) == "#000000")
    if black and raster.colours.get(0) not in ("#000000", "#ffffff") and 0 in counts:
        return (*black, *declared)  # a palette whose first entry is a class
    if 0 in named and 0 in counts and (raster.nodata or declared):
        return tuple(declared)  # a map that names its class 0
    suspects = [code for code in (0, 255, NODATA) if code in counts]
    suspects = [code for code in suspects if code == 0 or code not in named]
    if 0 in declared and 255 not in suspects:
        return tuple(declared)
    if 0 in suspects and (len(suspects) > 1 or 0 in named):
        raise _unclear_zero(raster, {code: counts[code] for code in suspects})
    if suspects in ([0], [255]):
        note(f"Took {suspects[0]} to mean unlabelled.")
        return (suspects[0], *declared)
    return tuple(declared)


def _unclear_zero(raster: Raster, counts: dict[int, int]) -> InputError:
    names = {NODATA: "nodata"} | {code: f"{code} ({name})" for code, name in raster.names.items()}
    listing = ", ".join(f"{count} pixels of {names.get(c, c)}" for c, count in counts.items())
    if_unlabelled, if_a_class = ("0,255", "255") if 255 in counts else ("0", "-1")
    return InputError(
        f"{raster.name} has {listing}, so 0 may be a class or may mean unlabelled. Add "
        f"#ignore={if_unlabelled} to its name if unlabelled, or #ignore={if_a_class} if a class."
    )


def _picture_classes(
    source: Source, raster: Raster, counts: Counter[int]
) -> tuple[Classes, list[int]]:
    if colours := source.use("colours"):
        try:
            codes = sorted({int(colour, 16) for colour in colours})
        except ValueError:
            raise InputError(f"{source}: write colours as in #colours=ff0000,00ff00.") from None
    else:
        backgrounds = [colour for colour in (NODATA, BLACK, WHITE) if colour in counts]
        codes = sorted(set(counts) - set(backgrounds[:1]))
        if _blended(raster):
            raise InputError(
                f"{source} has {len(codes)} colours, many only at edges. {_REMEDY[True]}"
            )
    names = [f"#{code:06x}" for code in codes]
    return Classes.from_names(names, names), codes


def _blended(raster: Raster) -> bool:
    """Whether most colours never fill a 2x2 square, while some class's colour does."""
    every, solid = set[int](), set[int]()
    for codes in _windows(raster):
        corner = codes[1:, 1:]
        same = (corner == codes[:-1, 1:]) & (corner == codes[1:, :-1]) & (corner == codes[:-1, :-1])
        every.update(np.unique(codes).tolist())
        solid.update(np.unique(corner[same]).tolist())
    return len(solid) > 1 and len(every) > 2 * len(solid)
