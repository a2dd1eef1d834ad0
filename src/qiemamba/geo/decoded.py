"""A cache of a compressed raster's decoded parts, which overlapping windows ask for many times.

A part is a rectangle of whole blocks. The last few parts stay in memory whole. Of many more, only
the bottom rim stays, since the next row of windows needs no more. A part of few rows, such as a
small file, is kept whole as its own rim. Parts are spilled to disk if they are too large for this,
or if the call reads scattered ground again and again, as training does.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from threading import Condition
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from qiemamba.call import kept
from qiemamba.geo.grid import Window
from qiemamba.geo.spilled import SpilledParts
from qiemamba.geo.store import Store

RIM = 48  # pixels: the margins of two neighbouring windows
WHOLE_PARTS_BYTES = 48 * 2**20
RIM_BYTES = 112 * 2**20
LOW_ROWS_NEEDED = 160  # of low parts at once: a row of windows, with its margins
LARGEST_IN_MEMORY = 24 * 2**20


class DecodedParts(AbstractContextManager["DecodedParts"]):
    """The parts and rims that one call holds in memory."""

    def __init__(self) -> None:
        self._whole = _remembered(lambda store, part: store.read(part), WHOLE_PARTS_BYTES)
        self._rim = _remembered(self._read_rim, RIM_BYTES)

    def piece(self, store: Store, part: Window, piece: Window) -> np.ndarray:
        rim, rim_values = _rim_of(part), self._rim(store, part)
        if piece.row >= rim.row:
            return rim_values[piece.within(rim)]
        return self._whole(store, part)[piece.within(part)]

    def _read_rim(self, store: Store, part: Window) -> np.ndarray:
        if _rim_of(part) == part:
            return store.read(part)
        return self._whole(store, part)[:, -RIM:].copy(order="K")

    def __exit__(self, *_: object) -> None:
        self._whole.cache_clear()
        self._rim.cache_clear()


def _remembered(read: Callable[[Store, Window], np.ndarray], budget: int) -> Any:
    """`read` with a cache of `budget` bytes, or of four parts. No two threads decode one part."""
    cache: LRUCache[Any, Any] = LRUCache(budget, lambda values: min(values.nbytes, budget // 4))
    return cached(cache, condition=Condition())(read)


def _rim_of(part: Window) -> Window:
    rows = RIM if part.rows > 2 * RIM else part.rows
    return Window(part.row + part.rows - rows, part.col, rows, part.cols)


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
    in_memory, on_disk = kept(DecodedParts), kept(SpilledParts)
    values = None
    for part, piece in _parts(whole, rows, cols, window):
        if is_large or (not fits_whole and on_disk.is_worth_keeping(store, part, part_bytes)):
            found = on_disk.part(store, part, part_bytes, two_rows_bytes).view(piece)
        else:
            found = in_memory.piece(store, part, piece)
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
