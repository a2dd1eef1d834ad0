"""Reading files that lie side by side as one tile, so that the cuts between them change nothing.

Training and `suggest` draw squares of a tile, counted from its corner. On the joined tile they
draw the same ground, in the same order, as if it had come in one file.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Pixels
from qiemamba.labels.pixels import Labels
from qiemamba.limits import LIMITS
from qiemamba.scene.preview import READ_SIDE, Panel
from qiemamba.scene.view import View

LEAST_FILLED = 0.5  # of the rectangle around the files. Scattered plots are quicker read apart


@dataclass(frozen=True, eq=False)
class JoinedView(View):
    """A view of one tile, which is read from the tiles that were delivered."""

    parts: Sequence[Tile] = field(repr=False)
    places: np.ndarray = field(repr=False)  # (parts, 4): the window that each fills

    def read_source(self, name: str, tile: int, window: Window) -> Pixels:
        return self._pasted(self.readers[name].read, window)

    def read_delivered(self, name: str, tile: int, window: Window) -> Pixels:
        return self._pasted(self.readers[name].delivered, window)

    def pieces(self, window: Window) -> list[Panel]:
        """The window of each delivered tile that lies in `window`, and its place in there."""
        row, col, rows, cols = self.places.T
        shares_rows = (row < window.row + window.rows) & (window.row < row + rows)
        shares_cols = (col < window.col + window.cols) & (window.col < col + cols)
        pieces = []
        for part in np.flatnonzero(shares_rows & shares_cols).tolist():
            place = Window(*self.places[part].tolist())
            if shared := window.overlap(place):
                own = shared.moved(-place.row, -place.col)
                pieces.append(Panel(part, own, shared.moved(-window.row, -window.col)))
        return pieces

    def _pasted(self, read: Callable[[Grid, int], Pixels], window: Window) -> Pixels:
        """Each tile's pixels are read as its own, since points are rasterised a tile at a time."""
        pieces = self.pieces(window)
        if len(pieces) < 2:
            return read(self.tiles[0].grid.part(window), pieces[0].tile if pieces else 0)
        found = [read(self.parts[one.tile].grid.part(one.window), one.tile) for one in pieces]
        first, valid = found[0][0], np.zeros((window.rows, window.cols), bool)
        values = np.zeros_like(first, shape=(len(first), *valid.shape))
        for piece, pixels in zip(pieces, found, strict=True):
            values[piece.place.slices], valid[piece.place.slices] = pixels
        return values, valid


def joined(view: View) -> View:
    """The view as one tile, if its tiles are cuts of one image. Otherwise the view itself.

    Files that overlap stay apart, since each is its own look at the ground that they share.
    """
    first = view.tiles[0].grid
    windows = [place for tile in view.tiles if (place := first.aligned(tile.grid))]
    if len(view.tiles) == 1 or len(windows) < len(view.tiles) or not first.placed:
        return view
    hull, places = Window.hull(windows), np.array(windows)
    if view.pixels < LEAST_FILLED * hull.area or max(hull[2:]) > LIMITS["pixels a side"]:
        return view
    places[:, :2] -= hull[:2]
    row, col, rows, cols = places.T
    if shapely.union_all(shapely.box(col, row, col + cols, row + rows)).area < view.pixels:
        return view
    whole = Tile(str(view.grid_source), first.part(hull))
    return JoinedView([whole], view.sources, view.readers, view.tiles, places.astype("int32"))


def moved_onto(view: View, labels: Labels) -> Labels:
    """Labels of the delivered tiles as labels of the `joined` view, in its reading order."""
    if not isinstance(view, JoinedView):
        return labels
    top, left = view.places[labels.tile, :2].T
    tile, row, col = 0 * labels.tile, labels.row + top, labels.col + left
    return replace(labels, tiles=view.tiles, tile=tile, row=row, col=col)[np.lexsort((col, row))]


def moved_back(view: View, labels: Labels) -> Labels:
    """Labels of the `joined` view as labels of the delivered tiles, in the same order."""
    if not isinstance(view, JoinedView):
        return labels
    tile = np.empty_like(labels.tile)
    for _, window, members in labels.windows(READ_SIDE):
        owners = np.empty((window.rows, window.cols), tile.dtype)
        for piece in view.pieces(window):
            owners[piece.place.slices] = piece.tile
        tile[members] = owners[labels.places(members, window)]
    top, left = view.places[tile, :2].T
    return replace(labels, tiles=view.parts, tile=tile, row=labels.row - top, col=labels.col - left)
