"""The page's plane of pixels. Tiles lie on it as on the ground or, if scattered, side by side."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Window
from qiemamba.labeller.stroke import Stroke
from qiemamba.scene.preview import Panel, Preview
from qiemamba.scene.view import View

READ_SIDE = 256
MOST_AT_ONCE = 2000  # pixels along a side of one edit
NUDGE = 1e-4  # so that an outline through a pixel's centre falls to one side of it


class Canvas:
    def __init__(self, view: View) -> None:
        layout = Preview.of(view, None, view.pixels)
        self.tiles, self.panels, self.scattered = view.tiles, layout.panels, layout.scattered
        self.window = Window(0, 0, *layout.shape)
        self.crs = view.tiles[0].grid.crs

    def parts(self, window: Window) -> Iterator[Panel]:
        """What each tile has of a window."""
        for panel in self.panels:
            place = panel.place.overlap(window)
            if place:
                yield Panel(panel.tile, place.moved(-panel.place.row, -panel.place.col), place)

    def pieces(self, window: Window, step: int, side: int = READ_SIDE) -> Iterator[Panel]:
        """The squares of a fixed grid that reach into a window, for reading every `step`-th pixel.

        Each starts at a pixel that is read. Their places are counted in steps.
        """
        for part in self.parts(window):
            corner, (row, col, rows, cols) = self.panels[part.tile].place, part.window
            first_row, first_col = -corner.row % step, -corner.col % step
            whole = Window(first_row, first_col, corner.rows - first_row, corner.cols - first_col)
            top, left = row - (row - first_row) % side, col - (col - first_col) % side
            for square in Window(top, left, row + rows - top, col + cols - left).pieces(side, side):
                piece = square._replace(rows=side, cols=side).overlap(whole)
                if piece:
                    place = stepped(piece.moved(corner.row, corner.col), step)
                    yield Panel(part.tile, piece, place)

    def pixel(self, row: int, col: int) -> Panel | None:
        return next(self.parts(Window(row, col, 1, 1)), None)

    def place(self, tile: int, row: int, col: int) -> tuple[int, int]:
        corner = self.panels[tile].place
        return corner.row + row, corner.col + col

    def locate(self, point: shapely.Geometry) -> tuple[int, int] | None:
        """The row and column under a point in the scene's CRS."""
        for index, tile in enumerate(self.tiles):
            row, col = np.floor(np.add(tile.grid.pixels(point.x, point.y, self.crs), 1e-6))
            if 0 <= row < tile.grid.rows and 0 <= col < tile.grid.cols:
                return self.place(index, int(row), int(col))
        return None

    def drawn(self, features: Features, window: Window) -> Iterator[tuple[int, shapely.Geometry]]:
        """Yield (feature, shape) for those in a window, with columns as x and rows as y."""
        seen = set()
        for part in self.parts(window):
            grid, corner = self.tiles[part.tile].grid, self.panels[part.tile].place
            near = features.near(grid.part(part.window))
            outlines = features.in_pixels(grid, near)
            if self.scattered:
                outlines = shapely.clip_by_rect(outlines, 0, 0, grid.cols, grid.rows)
            for feature, shape in zip(near.tolist(), _moved(outlines, corner), strict=True):
                if not shape.is_empty and (self.scattered or feature not in seen):
                    seen.add(feature)
                    yield feature, shape

    def along(self, points: Sequence[Sequence[float]], width: int) -> Stroke:
        """The pixels under a brush. `points` are fractional (row, col)."""
        path = np.floor(points)[:, ::-1] + 0.5
        line = shapely.linestrings(np.concatenate([path, path[-1:]]))
        return self._under(line.buffer(width / 2 + 0.01))

    def inside(self, points: Sequence[Sequence[float]]) -> Stroke:
        """The pixels whose centres a polygon holds."""
        if len(points) < 3:
            raise InputError("A polygon needs three corners or more.")
        return self._under(shapely.make_valid(shapely.polygons(np.array(points)[:, ::-1])))

    def _under(self, shape: shapely.Geometry) -> Stroke:
        bounds = np.array(shape.bounds)
        window = Window.around(bounds[1::2], bounds[::2]).overlap(self.window) or Window(0, 0, 0, 0)
        if max(window.rows, window.cols) > MOST_AT_ONCE:
            raise InputError(f"One label can span {MOST_AT_ONCE:,} pixels. Draw a smaller one.")
        rows, cols = np.ogrid[window.slices[1:]]
        shapely.prepare(shape)
        return self.stroke(window, shapely.contains_xy(shape, cols + 0.5 + NUDGE, rows + 0.5))

    def stroke(self, window: Window, chosen: np.ndarray) -> Stroke:
        """From the pixels that are `chosen` in a window."""
        left, parts = chosen.copy(), []
        for part in self.parts(window):
            own = left[part.place.within(window)].copy()
            left[part.place.within(window)] = False
            if own.any():
                parts.append((self.tiles[part.tile].grid.part(part.window), own))
        if not parts:
            raise InputError("That holds no pixel of the scene.")
        return Stroke(parts, self.crs)


def stepped(window: Window, step: int) -> Window:
    """The window's pixels whose row and column are multiples of `step`, counted in steps."""
    top, left, bottom, right = (
        -(-edge // step)
        for edge in (window.row, window.col, window.row + window.rows, window.col + window.cols)
    )
    return Window(top, left, bottom - top, right - left)


def paste(
    image: np.ndarray, window: Window, values: np.ndarray, valid: np.ndarray, at: Window
) -> None:
    """Copy what is valid of (rows, cols, ...) `values`, which lie `at`, into a window's image."""
    shared = at.overlap(window)
    if shared:
        source, target = shared.within(at)[1:], shared.within(window)[1:]
        image[target][valid[source]] = values[source][valid[source]]


def _moved(outlines: np.ndarray, corner: Window) -> np.ndarray:
    return shapely.transform(outlines, lambda xy: np.round(xy + np.flip(corner[:2]), 2))
