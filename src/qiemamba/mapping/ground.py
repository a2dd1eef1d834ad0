"""A map read as ground: a window at a time, with each place once, however its files overlap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.layer import Layer
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.mapping.maps import Map
from qiemamba.progress import track

READ_SIDE = 1024
NODATA, ELSEWHERE = -1, -2  # beside the classes' positions; another file counts ELSEWHERE


@dataclass(frozen=True, eq=False)
class Patch:
    tile: int
    window: Window
    grid: Grid
    kinds: np.ndarray  # the position of each pixel's class, or NODATA or ELSEWHERE
    areas: np.ndarray  # each pixel's square metres; 1 without georeferencing


@dataclass(frozen=True, eq=False)
class Tally:
    """The ground of each class."""

    pixels: np.ndarray
    areas: np.ndarray

    @classmethod
    def of(cls, kinds: np.ndarray, areas: np.ndarray, classes: int) -> "Tally":
        bins = kinds.ravel() - ELSEWHERE
        pixels = np.bincount(bins, minlength=classes + 2)
        return cls(pixels[2:], np.bincount(bins, areas.ravel(), classes + 2)[2:])

    @classmethod
    def empty(cls, classes: int) -> "Tally":
        return cls(np.zeros(classes, int), np.zeros(classes))

    def among(self, classes: Classes, own: Classes) -> "Tally":
        """From its `own` classes to a list that has gained more."""
        wider, places = Tally.empty(len(classes)), classes.positions_of(own)
        wider.pixels[places], wider.areas[places] = self.pixels, self.areas
        return wider

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.pixels + other.pixels, self.areas + other.areas)


class Ground:
    """Where files overlap, the first that has a class supplies it."""

    def __init__(self, mapped: Map) -> None:
        self.classes, self.rasters = mapped.classes, mapped.rasters["map"]
        self.placed = self.rasters[0].grid.placed

    @cached_property
    def _layer(self) -> Layer:
        return Layer(self.rasters)

    @property
    def files(self) -> list[Path]:
        return list(self._layer.files)

    def patches(self, step: str) -> Iterator[Patch]:
        windows = [
            (tile, window)
            for tile, raster in enumerate(self.rasters)
            for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE)
        ]
        for tile, window in track(windows, step):
            grid, kinds = self.rasters[tile].grid, self.kinds(tile, window)
            areas = grid.pixel_areas(window) if self.placed else np.ones(kinds.shape)
            yield Patch(tile, window, grid.part(window), kinds, areas)

    def kinds(self, tile: int, window: Window) -> np.ndarray:
        grid = self.rasters[tile].grid.part(window)
        kinds = self.on(grid, tile)
        for other in self._layer.touching(grid):
            shared = grid.footprint(self.rasters[other].grid).overlap(grid.window)
            if other == tile or shared is None:
                continue
            own, theirs = kinds[shared.slices], self.on(grid.part(shared), other)
            if other < tile:
                own[(theirs >= 0) | (own == NODATA)] = ELSEWHERE
            else:
                own[(theirs >= 0) & (own == NODATA)] = ELSEWHERE
        return kinds

    def on(self, grid: Grid, tile: int) -> np.ndarray:
        """One file's classes on any grid, as positions."""
        values, valid = Layer([self.rasters[tile]]).read(grid)
        return np.where(valid, self.classes.positions(values[0]), NODATA)

    def at_labels(self, labels: Labels) -> np.ndarray:
        kinds = np.empty(len(labels), int)
        for tile, window, members in labels.windows(READ_SIDE):
            kinds[members] = self.kinds(tile, window)[labels.places(members, window)]
        return kinds

    def at_points(self, points: Features) -> tuple[np.ndarray, np.ndarray]:
        """The class under each point or NODATA, and the tile that it lies in or -1."""
        kinds, tiles = np.full((2, len(points)), NODATA)
        for tile, raster in enumerate(self.rasters):
            for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE):
                grid = raster.grid.part(window)
                point, rows, cols = points.covered(grid)
                unknown = kinds[point] == NODATA
                if unknown.any():
                    kinds[point[unknown]] = self.on(grid, tile)[rows, cols][unknown]
                    tiles[point[unknown]] = tile
        return kinds, tiles
