"""Decoding each part of a compressed raster once, though overlapping windows ask for it often.

The last few parts stay in memory whole. The bottom and right rims of many more stay too, since
that is all that later windows need of them for their halos.
"""

from collections.abc import Callable
from threading import Condition
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from qiemamba.scene.formats.stores import Store
from qiemamba.scene.grid import Window

RIM = 48  # pixels: the margins of two neighbouring windows


def _kept(budget: int) -> Callable[[Any], Any]:
    """Keep results up to `budget` bytes, but at least three. Threads wait for each other's."""
    cache: LRUCache[Any, Any] = LRUCache(budget, lambda values: min(values.nbytes, budget // 3))
    return cached(cache, condition=Condition())


@_kept(2**27)
def _decoded(store: Store, part: Window) -> np.ndarray:
    values = store.read(part)
    values.flags.writeable = False
    return values


@_kept(2**27)
def _rim(store: Store, part: Window, rim: Window) -> np.ndarray:
    values = _decoded(store, part)[rim.within(part)].copy(order="K")
    values.flags.writeable = False
    return values


def _rims(part: Window) -> list[Window]:
    row, col, rows, cols = part
    bottom, right = (row + rows - RIM, col, RIM, cols), (row, col + cols - RIM, rows, RIM)
    return [Window(*rim) for rim in (bottom, right) if min(rows, cols) > 2 * RIM]


def _piece(store: Store, part: Window, piece: Window) -> np.ndarray:
    for rim in _rims(part):
        if rim.overlap(piece) == piece:
            return _rim(store, part, rim)[piece.within(rim)]
    values = _decoded(store, part)[piece.within(part)]
    for rim in _rims(part):
        _rim(store, part, rim)
    return values


def read_parts(store: Store, whole: Window, shape: tuple[int, int], window: Window) -> np.ndarray:
    """`store.read(window)`, where `whole` is decoded in parts of `shape`."""
    (rows, cols), values = shape, None
    # The last part is the one that no earlier window has needed, so no thread waits for it.
    for row in reversed(range(window.row // rows * rows, window.row + window.rows, rows)):
        for col in reversed(range(window.col // cols * cols, window.col + window.cols, cols)):
            part = Window(row, col, min(rows, whole.rows - row), min(cols, whole.cols - col))
            piece = part.overlap(window)
            assert piece is not None
            found = _piece(store, part, piece)
            if piece == window:
                return found
            if values is None:
                values = np.empty_like(found, shape=(len(found), window.rows, window.cols))
            values[piece.within(window)] = found
    assert values is not None
    return values
