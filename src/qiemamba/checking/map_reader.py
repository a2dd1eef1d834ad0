"""Reading a class map a window at a time, with each place once, however its files overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Layer, nearest
from qiemamba.geo.raster import Pixels
from qiemamba.labels.class_matching import folded
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.mapping.class_codes import READ_SIDE, codes_in_doubt, read_codes
from qiemamba.mapping.gaps import Gaps
from qiemamba.mapping.maps import Map
from qiemamba.mapping.provenance import EarlierLegend, Provenance
from qiemamba.progress import track

# A pixel's kind is the position of its class, or one of these. Each gives way to those before it.
GAP, NODATA, ELSEWHERE = -1, -2, -3  # ELSEWHERE: another file counts the place, or none has it
NO_CLASS = 3  # how many such kinds there are


@dataclass(frozen=True, eq=False)
class Patch:
    tile: int
    window: Window
    grid: Grid
    kinds: np.ndarray
    areas: np.ndarray  # each pixel's square metres; 1 without georeferencing


@dataclass(frozen=True, eq=False)
class Tally:
    """The pixels and area of each kind: the classes in order, then ELSEWHERE, NODATA and GAP."""

    all_pixels: np.ndarray
    all_areas: np.ndarray

    @classmethod
    def of(cls, kinds: np.ndarray, areas: np.ndarray, classes: int) -> "Tally":
        bins, count = kinds.ravel() + NO_CLASS, classes + NO_CLASS
        sums = np.bincount(bins, minlength=count), np.bincount(bins, areas.ravel(), count)
        return cls(*(np.roll(own, -NO_CLASS) for own in sums))

    @classmethod
    def empty(cls, classes: int) -> "Tally":
        return cls(np.zeros(classes + NO_CLASS, int), np.zeros(classes + NO_CLASS))

    @property
    def pixels(self) -> np.ndarray:
        return self.all_pixels[:-NO_CLASS]

    @property
    def areas(self) -> np.ndarray:
        return self.all_areas[:-NO_CLASS]

    def among(self, classes: Classes, own: Classes) -> "Tally":
        """This tally of the `own` classes, laid out for the longer list `classes`."""
        wider, places = Tally.empty(len(classes)), classes.positions_of(own)
        wider.pixels[places], wider.areas[places] = self.pixels, self.areas
        return wider

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.all_pixels + other.all_pixels, self.all_areas + other.all_areas)


class PointValues(NamedTuple):
    """For each of some points, the kind of the map's pixel under it, and where that pixel is."""

    kinds: np.ndarray
    tiles: np.ndarray
    rows: np.ndarray
    cols: np.ndarray


def windows_of(tiles: Sequence[Tile], side: int) -> list[tuple[int, Window]]:
    """All the tiles' ground in squares, each with its tile's index."""
    return [(at, w) for at, tile in enumerate(tiles) for w in tile.grid.window.pieces(side, side)]


def _by_name(classes: Classes) -> tuple[Classes, np.ndarray]:
    """Merge classes of one name, under their lowest code. Also gives each code's new position."""
    firsts: dict[str, int] = {}
    first = [firsts.setdefault(folded(name), at) for at, name in enumerate(classes.names)]
    return classes.only(list(firsts.values())), np.unique(first, return_inverse=True)[1]


class MapReader:
    """Reads a map's classes. Where files overlap, the first that has a class supplies it.

    Codes that share a name, as in a coarse column of an attribute table, are one class.
    """

    def __init__(self, mapped: Map) -> None:
        self.rasters, self._coded = mapped.rasters["map"], mapped.classes
        self.classes, self._class_of_code = _by_name(mapped.classes)
        self.provenance = Provenance.of(self.rasters, mapped.classes)
        self.gaps = mapped.gaps or (Gaps(),) * len(self.rasters)
        self.placed = self.rasters[0].grid.placed

    @cached_property
    def _layer(self) -> Layer:
        return Layer(self.rasters)

    @cached_property
    def legends(self) -> Sequence[EarlierLegend]:
        """The map's legends from before classes were merged or renamed, the oldest first."""
        if len(self.classes) == len(self._coded):
            return self.provenance.legends
        merged = EarlierLegend(self._coded, [self.classes.codes[at] for at in self._class_of_code])
        return [*(legend.followed_by(merged) for legend in self.provenance.legends), merged]

    @property
    def codes_in_doubt(self) -> list[int]:
        return codes_in_doubt(self.rasters, self.classes)

    @property
    def files(self) -> list[Path]:
        return list(self._layer.files)

    def patches(self, step: str) -> Iterator[Patch]:
        for tile, window in track(windows_of(self.rasters, READ_SIDE), step):
            grid, kinds = self.rasters[tile].grid, self.kinds(tile, window)
            areas = grid.pixel_areas(window) if self.placed else np.ones(kinds.shape)
            yield Patch(tile, window, grid.part(window), kinds, areas)

    def kinds(self, tile: int, window: Window) -> np.ndarray:
        grid, kinds = self.rasters[tile].grid.part(window), self._own(tile, window)
        for other in self._layer.touching(grid):
            shared = grid.footprint(self.rasters[other].grid).overlap(grid.window)
            if other == tile or shared is None:
                continue
            own = kinds[shared.slices]
            our_rank, their_rank = own.clip(max=0), self.on(grid.part(shared), other).clip(max=0)
            own[their_rank >= our_rank if other < tile else their_rank > our_rank] = ELSEWHERE
        return kinds

    def on(self, grid: Grid, tile: int) -> np.ndarray:
        """One file's kinds on any grid, with ELSEWHERE beyond its edge."""

        def read(window: Window) -> Pixels:
            kinds = self._own(tile, window)
            return kinds[None], np.ones(kinds.shape, bool)

        own, kinds = self.rasters[tile].grid, np.full(grid.shape, ELSEWHERE, "int16")
        if place := grid.footprint(own).overlap(grid.window):
            found, inside = nearest(read, own, grid.part(place), 1, kinds.dtype)
            np.copyto(kinds[place.slices], found[0], where=inside)
        return kinds

    def across(self, grid: Grid, own: int | None = None) -> np.ndarray:
        """All the files' kinds on any grid, with the file `own` before any other."""
        kinds = np.full(grid.shape, ELSEWHERE, "int16")
        for tile in sorted(self._layer.touching(grid), key=lambda tile: tile != own):
            if place := grid.footprint(self.rasters[tile].grid).overlap(grid.window):
                shown, theirs = kinds[place.slices], self.on(grid.part(place), tile)
                np.copyto(shown, theirs, where=theirs.clip(max=0) > shown.clip(max=0))
        return kinds

    def _own(self, tile: int, window: Window) -> np.ndarray:
        raster, gaps = self.rasters[tile], self.gaps[tile]
        codes, has_class = read_codes(raster, window)
        kinds = np.append(self._class_of_code, [NODATA]).astype("int16")[
            self._coded.positions(codes)
        ]
        kinds[~has_class] = NODATA
        if gaps.min_height_m:
            rows, cols = np.nonzero(kinds == NODATA)
            is_gap = gaps.among(raster.grid, rows + window.row, cols + window.col)
            if is_gap is not None:
                kinds[rows[is_gap], cols[is_gap]] = GAP
        return kinds

    @property
    def hides_gaps(self) -> np.ndarray:
        """Which files have gaps that read as NODATA, because they do not say where they are."""
        return np.array([g.min_height_m > 0 and g.missing_edges is None for g in self.gaps])

    def at_labels(self, labels: Labels) -> np.ndarray:
        kinds = np.empty(len(labels), int)
        for tile, window, members in labels.windows(READ_SIDE):
            kinds[members] = self.kinds(tile, window)[labels.places(members, window)]
        return kinds

    def at_points(self, points: Features) -> PointValues:
        """What the map has under each point. Where files overlap, one with a class comes first."""
        under = PointValues(np.full(len(points), ELSEWHERE), *np.zeros((3, len(points)), int))
        for tile, window in windows_of(self.rasters, READ_SIDE):
            point, rows, cols = points.covered(self.rasters[tile].grid.part(window))
            if len(point):
                kinds = self._own(tile, window)[rows, cols]
                better = kinds.clip(max=0) > under.kinds[point].clip(max=0)
                found = kinds, np.full(len(point), tile), rows + window.row, cols + window.col
                for column, values in zip(under, found, strict=True):
                    column[point[better]] = values[better]
        return under
