"""Polygons and points with their attributes, and the pixels that each one covers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.vectors.values import SHAPEFILE_LETTERS, plain_name
from qiemamba.geo.crs import convert
from qiemamba.geo.grid import Grid, Window

SUGGESTED = "suggested"  # the column by which `suggest` and `label` mark their files
DOUBTED = "doubted"  # the column in which `label` records what became of a doubtful label
KEPT, CORRECTED = "kept", "corrected"
CENTRE = 0.500001  # the nudge gives a pixel's centre on a shared edge to one polygon only
TESTED_SIDE = 40  # in a larger window, whole parts are first tried against a polygon
LOOK_BEYOND = 16  # pixels past a grid, for a centre that a polygon holds


class NoFeatures(InputError):
    """A sound file that holds something else, as a folder of features may well have."""


class Covered(NamedTuple):
    """The pixels that features cover, with one entry for each pixel of each feature."""

    feature: np.ndarray
    row: np.ndarray
    col: np.ndarray


class CoordinatePair(NamedTuple):
    """Where two columns of a table put its rows."""

    columns: str  # such as "easting,northing"
    geometries: np.ndarray
    crs: str | None


@dataclass(frozen=True, eq=False)
class Features:
    """A missing geometry or attribute is None."""

    name: str
    geometries: np.ndarray
    fields: dict[str, np.ndarray]
    crs: str | None
    title: str = ""  # of the layer, or else of the file
    stands_alone: bool = False  # other layers of its file are other things, not more of this
    in_image: bool = False  # x and y are the scene's columns and rows
    conflicts: Mapping[str, int] = field(default_factory=dict)  # cells that a join left blank
    pairs: Sequence[CoordinatePair] = ()  # all that a table has, for the scene to choose among
    ignored: Sequence[int] = ()  # the class codes that `#ignore=` names

    def __len__(self) -> int:
        return len(self.geometries)

    @classmethod
    def merged(cls, name: str, layers: Sequence["Features"]) -> "Features":
        """Layers in one CRS, end to end."""
        spellings = {own.lower(): own for layer in reversed(layers) for own in layer.fields}
        columns = [own for layer in layers for own in layer.fields]
        columns = columns if len(layers) == 1 else [spellings[own.lower()] for own in columns]
        fields = {own: _end_to_end(own, layers) for own in dict.fromkeys(columns)}
        geometries = np.concatenate([layer.geometries for layer in layers])
        return cls(name, geometries, fields, layers[0].crs)

    def find(self, name: str) -> str | None:
        """A column's name as it is spelt here: as `find_whole`, or as a shapefile cuts it."""
        is_cut = max(map(len, self.fields), default=0) == SHAPEFILE_LETTERS
        if is_cut or self.name.lower().endswith(".shp"):
            return self.find_whole(name) or self.find_whole(name.strip()[:SHAPEFILE_LETTERS])
        return self.find_whole(name)

    def find_whole(self, name: str) -> str | None:
        """A column's name as it is spelt here, whatever its case and the marks between words."""
        if name in self.fields:
            return name
        return next((own for own in self.fields if plain_name(own) == plain_name(name)), None)

    def column(self, name: str) -> np.ndarray:
        """The column of that name, or a blank one if there is none."""
        found = self.find(name)
        return np.full(len(self), None) if found is None else self.fields[found]

    def require(self, name: str) -> np.ndarray:
        if self.find(name) is None:
            raise InputError(
                f"{self.name} has no column {name!r}. Choose from: {', '.join(self.fields)}."
            )
        return self.column(name)

    @property
    def corrected(self) -> int:
        """How many were given another class, or none, because a model doubted them."""
        return list(self.column(DOUBTED)).count(CORRECTED)

    @cached_property
    def are_points(self) -> np.ndarray:
        return shapely.get_num_coordinates(self.geometries) == 1

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.geometries)

    def near(self, grid: Grid) -> np.ndarray:
        rows, cols = np.linspace(-1, grid.rows + 1, 9), np.linspace(-1, grid.cols + 1, 9)
        x, y = convert(*grid.xy(*np.meshgrid(rows, cols)), grid.crs, self.crs)
        return np.sort(self._tree.query(shapely.box(x.min(), y.min(), x.max(), y.max())))

    def in_pixels(self, grid: Grid, indices: np.ndarray) -> np.ndarray:
        """Geometries with columns as x and rows as y."""
        return shapely.transform(
            self.geometries[indices],
            lambda x, y: grid.pixels(x, y, self.crs)[::-1],
            interleaved=False,
        )

    def masks(self, grid: Grid) -> Iterator[tuple[int, Window, np.ndarray]]:
        """Yield (feature, window, inside): the pixels whose centres each polygon holds."""
        indices = self.near(grid)
        for index, shape in zip(indices, self.in_pixels(grid, indices), strict=True):
            if window := _bounding(shape).overlap(grid.window):
                yield int(index), window, _inside(shape, window)

    def cover(self, grid: Grid) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield (feature, rows, cols). One too small for any pixel's centre takes its own pixel."""
        return self._cover(grid, self.near(grid))

    def covered(self, grid: Grid) -> Covered:
        """All that `cover` yields, in one list. Single points are placed all at once."""
        near = self.near(grid)
        points, others = near[self.are_points[near]], near[~self.are_points[near]]
        x, y = shapely.get_coordinates(self.geometries[points]).T
        rows, cols, inside = _holding(*grid.pixels(x, y, self.crs), grid)
        parts = [np.stack([points, rows, cols])[:, inside]]
        for feature, rows, cols in self._cover(grid, others):
            parts.append(np.stack([np.full(len(rows), feature), rows, cols]))
        return Covered(*np.concatenate(parts, axis=1))

    def _cover(
        self, grid: Grid, indices: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for index, shape in zip(indices.tolist(), self.in_pixels(grid, indices), strict=True):
            rows, cols, inside = _holding(*_places(shape, grid.window.grown(LOOK_BEYOND)), grid)
            if inside.any():
                yield index, rows[inside], cols[inside]


def _end_to_end(name: str, layers: Sequence[Features]) -> np.ndarray:
    columns = [layer.column(name) for layer in layers]
    if len({column.dtype for column in columns}) == 1:
        return np.concatenate(columns).view(columns[0].dtype)
    return np.concatenate([column.astype(object) for column in columns])


def _bounding(shape: shapely.Geometry) -> Window:
    bounds = np.nan_to_num(shape.bounds).clip(-1e15, 1e15)
    return Window.around(bounds[1::2], bounds[::2])


def _holding(
    rows: np.ndarray, cols: np.ndarray, grid: Grid
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels that hold fractional places, and whether each is one of the grid's."""
    if rows.dtype.kind == "f":
        rows, cols = np.floor(np.add([rows, cols], 1e-6)).clip(-1, 2**40).astype("int64")
    return rows, cols, (rows >= 0) & (rows < grid.rows) & (cols >= 0) & (cols < grid.cols)


def _places(shape: shapely.Geometry, limit: Window) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the pixels in a polygon or along a line, or else of its points."""
    dimensions = shapely.get_dimensions(shape)
    if dimensions > 0:
        shape = shape if dimensions == 2 else shape.buffer(0.5)
        if window := _bounding(shape).overlap(limit):
            rows, cols = np.nonzero(_inside(shape, window))
            if len(rows):
                return rows + window.row, cols + window.col
        shape = shape.representative_point()
    cols, rows = shapely.get_coordinates(shape).T
    return rows, cols


def _inside(shape: shapely.Geometry, window: Window) -> np.ndarray:
    shapely.prepare(shape)
    row, col, rows, cols = window
    if max(rows, cols) <= TESTED_SIDE:
        x, y = np.arange(col, col + cols), np.arange(row, row + rows)[:, None]
        return shapely.contains_xy(shape, x + CENTRE, y + CENTRE)
    box = shapely.box(col, row, col + cols, row + rows)
    inside = np.full((rows, cols), shape.intersects(box))
    if inside[0, 0] and not shapely.contains_properly(shape, box):
        side = max(rows, cols) // 4 + 1
        for part in window.pieces(*[max(side, TESTED_SIDE)] * 2):
            inside[part.within(window)] = _inside(shape, part)
    return inside
