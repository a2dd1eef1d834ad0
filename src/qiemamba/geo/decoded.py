"""Decoding each part of a compressed raster once, though overlapping windows ask for it often.

The last few parts stay in memory whole. The bottom rims of many more stay too, since that is all
that the next row of windows needs of them. A low part, such as a small file, is all rim. Where the
parts or the rims are too large for that, whole parts are kept on disk instead. So they are for
a call that keeps coming back to scattered ground.
"""

from collections.abc import Callable, Iterator
from threading import Condition
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from qiemamba.geo.grid import Window
from qiemamba.geo.spilled import is_worth_keeping, spilled
from qiemamba.geo.store import Store

RIM = 48  # pixels: the margins of two neighbouring windows
RIM_BYTES = 112 * 2**20
LOW_ROWS_NEEDED = 160  # of low parts at once: a row of windows, with its margins
LARGEST_IN_MEMORY = 24 * 2**20


def _kept(budget: int) -> Callable[[Any], Any]:
    """Keep results up to `budget` bytes, but at least four. Threads wait for each other's."""
    cache: LRUCache[Any, Any] = LRUCache(budget, lambda values: min(values.nbytes, budget // 4))
    return cached(cache, condition=Condition())


@_kept(48 * 2**20)
def _decoded(store: Store, part: Window) -> np.ndarray:
    return store.read(part)


def _rim_of(part: Window) -> Window:
    rows = RIM if part.rows > 2 * RIM else part.rows
    return Window(part.row + part.rows - rows, part.col, rows, part.cols)


@_kept(RIM_BYTES)
def _rim(store: Store, part: Window) -> np.ndarray:
    if _rim_of(part) == part:
        return store.read(part)
    return _decoded(store, part)[:, -RIM:].copy(order="K")


def _piece(store: Store, part: Window, piece: Window) -> np.ndarray:
    rim, kept = _rim_of(part), _rim(store, part)
    if piece.row >= rim.row:
        return kept[piece.within(rim)]
    return _decoded(store, part)[piece.within(part)]


def read_parts(
    store: Store, whole: Window, shape: tuple[int, int], pixel_bytes: int, window: Window
) -> np.ndarray:
    """`store.read(window)`, where `whole` is decoded in parts of `shape`."""
    rows, cols = min(shape[0], whole.rows), min(shape[1], whole.cols)
    part_bytes = rows * cols * pixel_bytes
    low_bytes = min(LOW_ROWS_NEEDED, whole.rows) * whole.cols * pixel_bytes
    is_large = part_bytes > LARGEST_IN_MEMORY or (rows <= 2 * RIM and low_bytes > RIM_BYTES)
    fits_whole = whole.rows * whole.cols * pixel_bytes <= LARGEST_IN_MEMORY
    two_rows_bytes = 2 * max(rows, LOW_ROWS_NEEDED) * whole.cols * pixel_bytes
    values = None
    for part, piece in _parts(whole, rows, cols, window):
        if is_large or (not fits_whole and is_worth_keeping(store, part, part_bytes)):
            found = spilled(store, part, part_bytes, two_rows_bytes).view(piece)
        else:
            found = _piece(store, part, piece)
        if values is None:
            values = np.empty_like(found, shape=(len(found), window.rows, window.cols))
        values[piece.within(window)] = found
    assert values is not None
    return values


def _parts(whole: Window, rows: int, cols: int, window: Window) -> Iterator[tuple[Window, Window]]:
    """Each part that the window touches, and the piece that they share.

    The last part comes first: no earlier window has needed it, so no thread waits for it.
    """
    for row in reversed(range(window.row // rows * rows, window.row + window.rows, rows)):
        for col in reversed(range(window.col // cols * cols, window.col + window.cols, cols)):
            part = Window(row, col, min(rows, whole.rows - row), min(cols, whole.cols - col))
            piece = part.overlap(window)
            assert piece is not None
            yield part, piece
