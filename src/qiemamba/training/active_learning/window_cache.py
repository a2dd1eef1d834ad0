"""Reading a scene's windows once for active learning, which returns to them after every label."""

import threading
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from qiemamba.geo.grid import Window
from qiemamba.models.windows import MEAN_REACH
from qiemamba.scene.view import Block, View

KEPT_BYTES = 384 * 2**20


class WindowCache:
    """Reads windows with the halo that window means need, and keeps the latest in memory."""

    def __init__(self, view: View) -> None:
        self.view = view
        kept: LRUCache[Any, Block | None] = LRUCache(KEPT_BYTES, _size)
        self.read = cached(kept, lock=threading.Lock())(self._read)

    def _read(self, tile: int, window: Window, step: int = 1) -> Block | None:
        """Every `step`-th pixel, from the window's corner."""
        block = self.view.read(tile, window, MEAN_REACH)
        if block is None:
            return None
        valid = block.valid[::step, ::step].copy()
        first, halo = MEAN_REACH % step, MEAN_REACH // step
        rows, cols = (slice(first, first + (n + 2 * halo) * step, step) for n in valid.shape)
        sources = {
            name: _bands_last(values[:, rows, cols]) for name, values in block.sources.items()
        }
        return Block(sources, valid)


def _bands_last(values: np.ndarray) -> np.ndarray:
    """A copy in the memory order that is quickest to prepare."""
    return values.transpose(1, 2, 0).copy().transpose(2, 0, 1)


def _size(block: Block | None) -> int:
    return 1000 + (sum(values.nbytes for values in block.sources.values()) if block else 0)
