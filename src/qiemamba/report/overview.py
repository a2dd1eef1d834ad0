"""A whole class map, made small enough for a page, with its zones' outlines and a scale bar."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from qiemamba.checking.map_reader import MapReader
from qiemamba.checking.zones import Zones
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Grid, Window

LONGEST_SIDE = 1600
EMPTIEST = 25  # tiles that fill less than one part in this many are set side by side
MOST_NAMED_ZONES = 40


@dataclass(frozen=True)
class Outline:
    """A zone on the picture, with the place for its name."""

    path: str  # for SVG, in the picture's pixels
    name: str
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class Overview:
    kinds: np.ndarray  # positions among the map's classes, or -1
    grid: Grid | None  # None where tiles are set side by side
    pixel_m: float | None

    @classmethod
    def of(cls, reader: MapReader) -> "Overview":
        first = reader.rasters[0].grid
        places = [first.footprint(raster.grid) for raster in reader.rasters]
        hull = Window.hull(places)
        if hull.area > EMPTIEST * sum(place.area for place in places):
            return cls._side_by_side(reader, places)
        step = math.ceil(max(hull.rows, hull.cols) / LONGEST_SIDE)
        grid = first.part(hull).finer(1 / step)
        return cls(reader.across(grid).clip(-1), grid, grid.pixel_m)

    @classmethod
    def _side_by_side(cls, reader: MapReader, places: list[Window]) -> "Overview":
        across = math.ceil(math.sqrt(1.6 * len(places)))
        side = max(max(place.rows, place.cols) for place in places)
        step = math.ceil(across * side / LONGEST_SIDE)
        cell = math.ceil(side / step) + 2
        kinds = np.full((math.ceil(len(places) / across) * cell, across * cell), -1)
        grids = [raster.grid.finer(1 / step) for raster in reader.rasters]
        for tile, grid in enumerate(grids):
            row, col = divmod(tile, across)
            shown = grid.part(Window(0, 0, min(grid.rows, cell), min(grid.cols, cell)))
            place = shown.window.moved(row * cell, col * cell)
            kinds[place.slices] = reader.on(shown, tile).clip(-1)
        return cls(kinds, None, grids[0].pixel_m)

    def scale_bar(self) -> tuple[str, float] | None:
        """A round length, and its share of the picture's width."""
        if self.pixel_m is None:
            return None
        width_m = self.kinds.shape[1] * self.pixel_m
        power = 10 ** math.floor(math.log10(width_m / 4))
        length = max(n * power for n in (1, 2, 5) if n * power <= width_m / 4)
        return f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m", length / width_m

    def outlines(self, zones: Zones | None) -> list[Outline]:
        if self.grid is None or zones is None or not isinstance(zones.shapes, Features):
            return []
        near = zones.shapes.near(self.grid)
        shapes = zones.shapes.in_pixels(self.grid, near)
        frame = shapely.box(0, 0, self.grid.cols, self.grid.rows)
        shapes = shapely.simplify(shapely.intersection(shapely.make_valid(shapes), frame), 0.3)
        outlines = []
        for zone, shape in zip(near, shapes, strict=True):
            if shape.area:
                name = zones.names[zone] if len(near) <= MOST_NAMED_ZONES else ""
                middle = shape.representative_point()
                outlines.append(Outline(_path(shape), name, middle.x, middle.y))
        return outlines


def _path(shape: shapely.Geometry) -> str:
    rings = shapely.get_rings(shapely.get_parts(shape))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.coords) for ring in rings)
