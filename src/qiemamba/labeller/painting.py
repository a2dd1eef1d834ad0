"""What the page's tools do to the rows of a layer.

Drawing and erasing change only the rows that the page drew, and that no other program has reshaped
or given more columns since. Any other feature is spared, unless the user asks to `cut_any`: it
keeps its row as it is, and paint goes around it, so that no pixel is given a second class.
"""

from dataclasses import dataclass

import numpy as np
import shapely

from qiemamba.cache import digest
from qiemamba.errors import InputError
from qiemamba.formats.vectors import SUGGESTED
from qiemamba.formats.vectors.features import CORRECTED, DOUBTED, KEPT
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.shapes import in_crs
from qiemamba.labeller.geopackage import FeatureTable, Row, decoded
from qiemamba.labeller.history import Edit
from qiemamba.labeller.snapshot import Contents
from qiemamba.labeller.stroke import Stroke
from qiemamba.labels.colours import COLOUR_COLUMNS, parse_colour

MOST_POINTS = 2000  # that one stroke adds to a layer of points
SURELY_PIXELS = 100  # a part with this area is no sliver


def is_pages_column(name: str, table: FeatureTable, class_column: str) -> bool:
    """Whether the page fills in this column of the rows that it draws."""
    shape_and_class = table.geometry.lower(), class_column.lower()
    return name.lower() in (*shape_and_class, SUGGESTED, DOUBTED, *COLOUR_COLUMNS)


@dataclass(frozen=True)
class Painter:
    """Makes one edit, inside one transaction."""

    table: FeatureTable
    contents: Contents
    column: str  # of the class
    edit: Edit

    def paint(self, stroke: Stroke, name: str, suggested: bool, cut_any: bool) -> int:
        """Give pixels a class. Returns how many features were spared."""
        features, standing, spared = self.contents.features, [], 0
        for feature in stroke.touched(features):
            own, is_point = self.contents.names[feature], features.are_points[feature]
            if own is None and not is_point:
                continue
            if own == name:
                standing.append(feature)
            elif not (cut_any or self._is_drawn(feature) or self._awaits_class(feature)):
                standing.append(feature)
                spared += 1
            elif is_point or self._is_painted_over(feature, stroke):
                standing.append(feature)
                self._fill(feature, name, suggested)
            else:
                self._cut(feature, stroke.area, stroke.grid)
        if left := stroke.without(features, standing):
            self._draw(left, name, suggested)
        return spared

    def erase(self, stroke: Stroke, name: str | None, cut_any: bool) -> int:
        """Erase one class or, with None, all. Returns how many features were spared."""
        spared = 0
        for feature in stroke.touched(self.contents.features):
            own, is_drawn = self.contents.names[feature], self._is_drawn(feature)
            is_meant = is_drawn if own is None else name in (own, None)
            if is_meant and (is_drawn or cut_any):
                self._cut(feature, stroke.area, stroke.grid)
            elif own is not None and not (is_drawn or cut_any):
                spared += 1
        return spared

    def reclassify(self, feature: int, name: str | None) -> None:
        """Give a feature a class, or none. Paint of other classes that lies on it gives way."""
        self._fill(feature, name)
        features = self.contents.features
        shape = shapely.make_valid(features.geometries[feature])
        if name is None or shapely.get_dimensions(shape) < 2:
            return
        for other in np.flatnonzero(shapely.intersects(shape, features.geometries)).tolist():
            differs = other != feature and self.contents.names[other] not in (name, None)
            if differs and self._is_drawn(other) and not shape.touches(features.geometries[other]):
                self._cut(other, shape, self._grid_under(other))

    def mark_checked(self, feature: int, is_kept: bool) -> None:
        """Record what became of a doubtful label. One that was ever corrected stays so."""
        marks = self.contents.features.column(DOUBTED)
        if not {None, "", KEPT, CORRECTED}.issuperset(marks):
            raise InputError(
                f"What becomes of a doubtful label is recorded in the column {DOUBTED}, which "
                "holds other values here. Rename that column in a GIS."
            )
        mark = (marks[feature] or KEPT) if is_kept else CORRECTED
        cells = {self.table.ensure(DOUBTED, "TEXT"): mark}
        self.edit.update(self.table, self.contents.keys[feature], cells)

    def restyle(self, old: str, name: str, colour: str) -> None:
        """Rename and recolour a class."""
        is_recoloured = colour != self.contents.legend[old]
        for key in self.contents.keys[self.contents.names == old]:
            cells: Row = {} if name == old else {self.column: name}
            if is_recoloured:
                cells |= self._recoloured(key, colour, fill_blank=True)
            if cells:
                self.edit.update(self.table, key, cells)

    def dissolve(self, name: str, into: str | None) -> None:
        """Move a class's features into another. With None, those that the page drew are deleted."""
        for feature in np.flatnonzero(self.contents.names == name).tolist():
            if into is None and self._is_drawn(feature):
                self.edit.delete(self.table, self.contents.keys[feature])
            else:
                self._fill(feature, into)

    def _draw(self, stroke: Stroke, name: str, suggested: bool) -> None:
        if "POINT" in self.table.kind:
            shapes = _points(stroke.centres)
        else:
            shapes = shapely.get_parts(stroke.area)
        cells = {self.column: name, self._colour_column(): self.contents.legend[name]}
        cells |= self._marked(suggested)
        for blob in self.table.encoded(self._in_file(shapes)):
            self._mark_drawn(self.edit.insert(self.table, {self.table.geometry: blob, **cells}))

    def _fill(self, feature: int, name: str | None, suggested: bool = False) -> None:
        key, cells = self.contents.keys[feature], {self.column: name}
        if name is not None:
            cells |= self._recoloured(key, self.contents.legend[name], self._awaits_class(feature))
        if suggested and not self.contents.features.column(SUGGESTED)[feature]:
            cells |= self._marked(suggested)
        self.edit.update(self.table, key, cells)

    def _cut(self, feature: int, area: shapely.Geometry, grid: Grid) -> None:
        """The largest part keeps the row. Any that needs a row of its own gets only the class."""
        key, geometry = self.contents.keys[feature], self.table.geometry
        row, is_drawn = self._row(key), self._is_drawn(feature)
        if parts := self._left_of(feature, area, grid):
            first, *others = self.table.encoded(parts)
            self.edit.update(self.table, key, {geometry: first})
            if is_drawn:
                self._mark_drawn(key)
            cells = {name: cell for name, cell in row.items() if self._is_ours(name)}
            for blob in others:
                self._mark_drawn(self.edit.insert(self.table, cells | {geometry: blob}))
        elif self._users_cells(row) and not is_drawn:
            self._fill(feature, None)
        else:
            self.edit.delete(self.table, key)

    def _left_of(self, feature: int, area: shapely.Geometry, grid: Grid) -> list[shapely.Geometry]:
        """The parts of a feature that lie outside an area, largest first, in the file's CRS."""
        blob = self._row(self.contents.keys[feature])[self.table.geometry]
        whole, hole = shapely.make_valid(decoded(blob)), self._in_file(area)
        parts = shapely.get_parts(whole.difference(hole))
        parts = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(whole)]
        parts = [part for part in parts if not self._is_sliver(part, hole, grid)]
        return sorted(parts, key=shapely.area, reverse=True)

    def _is_sliver(self, part: shapely.Geometry, hole: shapely.Geometry, grid: Grid) -> bool:
        """A rim that holds no pixel's centre would still be read as labelling one pixel."""
        if part.is_empty or not part.area:
            return part.is_empty
        crs = self.table.crs or self.contents.features.crs
        shape = shapely.transform(part, lambda x, y: grid.pixels(x, y, crs), interleaved=False)
        if shape.area > SURELY_PIXELS or not part.dwithin(hole, part.length * 1e-3):
            return False
        bounds = np.array(shape.bounds)
        row, col, rows, cols = Window.around(bounds[::2], bounds[1::2])
        down, across = np.ogrid[row : row + rows, col : col + cols]
        return not shapely.contains_xy(shape, down + 0.5, across + 0.5).any()

    def _is_painted_over(self, feature: int, stroke: Stroke) -> bool:
        """Whether this is a user's own feature that lies wholly under the stroke."""
        return not (self._is_drawn(feature) or self._left_of(feature, stroke.area, stroke.grid))

    def _awaits_class(self, feature: int) -> bool:
        """Whether this is one of the blank points that `suggest` writes."""
        is_suggested = self.contents.features.column(SUGGESTED)[feature]
        return bool(is_suggested) and self.contents.names[feature] is None

    def _is_drawn(self, feature: int) -> bool:
        key = self.contents.keys[feature]
        return (
            key in self.contents.checksums and self._checksum(key) in self.contents.checksums[key]
        )

    def _mark_drawn(self, key: int) -> None:
        self.table.mark_drawn(key, self._checksum(key))

    def _checksum(self, key: int) -> str:
        """Of all that would be lost with a row, its class aside."""
        row = self._row(key)
        return digest(shapely.to_wkb(decoded(row[self.table.geometry])), self._users_cells(row))

    def _users_cells(self, row: Row) -> Row:
        filled = {name: cell for name, cell in row.items() if cell not in (None, "")}
        return {name: cell for name, cell in filled.items() if not self._is_ours(name)}

    def _is_ours(self, column: str) -> bool:
        return is_pages_column(column, self.table, self.column)

    def _recoloured(self, key: int, colour: str, fill_blank: bool) -> Row:
        """A sample gains no column, and a cell that holds no class's colour is the user's own."""
        column = next(filter(None, map(self.table.find, COLOUR_COLUMNS)), None)
        written = column and self._row(key)[column]
        is_ours = (
            parse_colour(str(written)) in self.contents.legend.values() if written else fill_blank
        )
        return {self._colour_column(): colour} if is_ours and not self.contents.is_sample else {}

    def _marked(self, suggested: bool) -> Row:
        """The column also tells readers that a file lies on a scene without georeferencing."""
        if not suggested and self.contents.tiles[0].grid.placed:
            return {}
        return {self.table.ensure(SUGGESTED, "INTEGER"): 1 if suggested else None}

    def _colour_column(self) -> str:
        name = next(filter(self.table.find, COLOUR_COLUMNS), COLOUR_COLUMNS[0])
        return self.table.ensure(name, "TEXT")

    def _grid_under(self, feature: int) -> Grid:
        grids = [tile.grid for tile in self.contents.tiles]
        return next((own for own in grids if feature in self.contents.features.near(own)), grids[0])

    def _row(self, key: int) -> Row:
        return self.table.get(key) or {}

    def _in_file(self, shape: shapely.Geometry) -> shapely.Geometry:
        return in_crs(shape, self.contents.features.crs, self.table.crs)


def _points(centres: np.ndarray) -> np.ndarray:
    if len(centres) > MOST_POINTS:
        raise InputError(
            f"This file holds points, and that would add {len(centres):,} of them. "
            f"Label at most {MOST_POINTS:,} pixels at once."
        )
    return shapely.points(centres)
