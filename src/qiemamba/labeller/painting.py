"""What painting and erasing do to the rows of a layer. A pixel never ends up with two classes."""

from dataclasses import dataclass

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.vectors import SUGGESTED
from qiemamba.geo.grid import Window
from qiemamba.geo.shapes import in_crs
from qiemamba.labeller.canvas import Stroke
from qiemamba.labeller.geopackage import FeatureTable, Row, decoded
from qiemamba.labeller.history import Edit
from qiemamba.labeller.snapshot import Contents
from qiemamba.labels.colours import COLOUR_COLUMNS, parse_colour

MOST_POINTS = 2000  # that one stroke adds to a layer of points
SURELY_PIXELS = 100  # a part with this area is no sliver


@dataclass(frozen=True)
class Painter:
    """Makes one edit, inside one transaction."""

    table: FeatureTable
    contents: Contents
    column: str  # of the class
    edit: Edit

    def paint(self, stroke: Stroke, name: str, suggested: bool) -> None:
        """Points under the stroke take the class. Other classes' polygons give way."""
        covered = np.zeros(len(stroke.centres), bool)
        for feature in self._under(stroke):
            shape, own = self.contents.features.geometries[feature], self.contents.names[feature]
            if self.contents.features.are_points[feature]:
                offsets = stroke.centres - shapely.get_coordinates(shape)
                covered[np.hypot(*offsets.T).argmin()] = True
                self.fill(feature, name, suggested)
            elif own == name:
                covered |= shapely.contains_xy(shape, *stroke.centres.T)
            elif own is not None:
                self._cut(feature, stroke)
        if covered.all():
            return
        if "POINT" in self.table.kind:
            shapes = self._points(stroke.centres[~covered])
        else:
            shapes = shapely.get_parts(stroke.area)
        cells = {self.column: name, self._colour_column(): self.contents.legend[name]}
        cells |= self._marked(suggested)
        for blob in self.table.encoded(self._in_file(shapes)):
            self.edit.insert(self.table, {self.table.geometry: blob, **cells})

    def erase(self, stroke: Stroke) -> None:
        for feature in self._under(stroke):
            if self.contents.names[feature] is not None:
                self._cut(feature, stroke)

    def fill(self, feature: int, name: str | None, suggested: bool = False) -> None:
        """Give a feature a class, or none."""
        key, cells = self.contents.keys[feature], {self.column: name}
        if name is not None:
            cells |= self._recoloured(key, self.contents.legend[name])
        if suggested and not self.contents.features.column(SUGGESTED)[feature]:
            cells |= self._marked(suggested)
        self.edit.update(self.table, key, cells)

    def restyle(self, old: str, name: str, colour: str) -> None:
        """Rename and recolour a class."""
        for key in self.contents.keys[self.contents.names == old]:
            cells: Row = {self.column: name}
            if colour != self.contents.legend[old]:
                cells |= self._recoloured(key, colour)
            self.edit.update(self.table, key, cells)

    def _recoloured(self, key: int, colour: str) -> Row:
        """A sample gains no column, and a cell that holds no class's colour is the user's own."""
        if self.contents.is_sample:
            return {}
        column = self._colour_column()
        written = (self.table.get(key) or {})[column]
        ours = not written or parse_colour(str(written)) in self.contents.legend.values()
        return {column: colour} if ours else {}

    def _marked(self, suggested: bool) -> Row:
        """The column also tells readers that a file lies on a scene without georeferencing."""
        if not suggested and self.contents.tiles[0].grid.placed:
            return {}
        return {self.table.ensure(SUGGESTED, "INTEGER"): 1 if suggested else None}

    def _colour_column(self) -> str:
        name = next(filter(self.table.find, COLOUR_COLUMNS), COLOUR_COLUMNS[0])
        return self.table.ensure(name, "TEXT")

    def _under(self, stroke: Stroke) -> list[int]:
        """The features that label any of the stroke's pixels, or would if they had a class."""
        shapes, found = self.contents.features.geometries, []
        shapely.prepare(stroke.area)
        for feature in np.flatnonzero(shapely.intersects(stroke.area, shapes)).tolist():
            shape = shapes[feature]
            thin = shapely.get_dimensions(shape) < 2
            small = stroke.area.contains(shape.representative_point())
            if thin or small or shapely.contains_xy(shape, *stroke.centres.T).any():
                found.append(feature)
        return found

    def _cut(self, feature: int, stroke: Stroke) -> None:
        key, geometry = self.contents.keys[feature], self.table.geometry
        row = self.table.get(key) or {}
        whole, hole = shapely.make_valid(decoded(row[geometry])), self._in_file(stroke.area)
        parts = shapely.get_parts(whole.difference(hole))
        parts = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(whole)]
        parts = [part for part in parts if not self._is_sliver(part, hole, stroke)]
        if parts:
            first, *others = self.table.encoded(parts)
            self.edit.update(self.table, key, {geometry: first})
            for blob in others:
                self.edit.insert(self.table, row | {geometry: blob})
        elif self._holds_more(row):
            self.fill(feature, None)
        else:
            self.edit.delete(self.table, key)

    def _holds_more(self, row: Row) -> bool:
        """Whether deleting the row would lose something of the user's own."""
        ours = {self.table.geometry.lower(), self.column.lower(), SUGGESTED, *COLOUR_COLUMNS}
        return any(cell not in (None, "") for name, cell in row.items() if name.lower() not in ours)

    def _is_sliver(self, part: shapely.Geometry, hole: shapely.Geometry, stroke: Stroke) -> bool:
        """A rim that holds no pixel's centre would still be read as labelling one pixel."""
        if part.is_empty or not part.area:
            return part.is_empty
        grid, crs = stroke.grid, self.table.crs or self.contents.features.crs
        shape = shapely.transform(part, lambda x, y: grid.pixels(x, y, crs), interleaved=False)
        if shape.area > SURELY_PIXELS or not part.dwithin(hole, part.length * 1e-3):
            return False
        bounds = np.array(shape.bounds)
        row, col, rows, cols = Window.around(bounds[::2], bounds[1::2])
        down, across = np.ogrid[row : row + rows, col : col + cols]
        return not shapely.contains_xy(shape, down + 0.5, across + 0.5).any()

    def _points(self, centres: np.ndarray) -> np.ndarray:
        if len(centres) > MOST_POINTS:
            raise InputError(
                f"This file holds points, and that would add {len(centres):,} of them. "
                f"Label at most {MOST_POINTS:,} pixels at once."
            )
        return shapely.points(centres)

    def _in_file(self, shape: shapely.Geometry) -> shapely.Geometry:
        return in_crs(shape, self.contents.features.crs, self.table.crs)
