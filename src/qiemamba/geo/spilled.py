"""Decoded parts of a raster that are too large to keep in memory, in nameless temporary files."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from cachetools import LRUCache, cached

from qiemamba.geo.grid import Window
from qiemamba.geo.store import Store
from qiemamba.guard import writing

SMALLEST_PART = 32 * 2**20  # each holds a file open, so few should be needed
LEAST_KEPT, MOST_KEPT = 2**30, 2**32
LEFT_FREE = 2**29  # bytes of the temporary folder's disk

_DECODING = threading.Lock()  # a decoder needs up to three times a part's size


@runtime_checkable
class InGroups(Protocol):
    def band_groups(self, window: Window) -> Iterator[np.ndarray]:
        """What `read` gives, in as many groups of bands as saves memory."""


class _Group(NamedTuple):
    bands: slice
    offset: int  # in the file, where it lies as (rows, cols, bands)


class Spilled:
    def __init__(self, store: Store, part: Window) -> None:
        self.part, self.count, self.nbytes = part, 0, 0
        self.groups: list[_Group] = []
        self.lock = threading.Lock()  # mapping a file moves its position
        folder = Path(tempfile.gettempdir())
        with writing(folder):
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        with _DECODING:
            for values in _band_groups(store, part):
                with writing(folder):
                    self._append(values)

    def _append(self, values: np.ndarray) -> None:
        for line in values.transpose(1, 2, 0):
            self.file.write(np.ascontiguousarray(line).data)
        self.file.flush()
        self.dtype = values.dtype
        self.groups.append(_Group(slice(self.count, self.count + len(values)), self.nbytes))
        self.count += len(values)
        self.nbytes += values.nbytes

    def empty(self, window: Window) -> np.ndarray:
        return np.empty((window.rows, window.cols, self.count), self.dtype).transpose(2, 0, 1)

    def copy(self, piece: Window, out: np.ndarray) -> None:
        """Each group is mapped anew, so that pages already seen do not stay resident."""
        for bands, offset in self.groups:
            shape = self.part.rows, self.part.cols, bands.stop - bands.start
            with self.lock:
                mapped = np.memmap(self.file, self.dtype, "r", offset, shape)
            out[bands] = mapped.transpose(2, 0, 1)[piece.within(self.part)]


_kept: LRUCache[object, Spilled] = LRUCache(
    MOST_KEPT, lambda part: min(max(part.nbytes, SMALLEST_PART), MOST_KEPT)
)
_keeping = threading.Condition()


@cached(_kept, key=lambda store, part, _: (store, part), condition=_keeping)
def spilled(store: Store, part: Window, needed_bytes: int) -> Spilled:
    """A decoded part. Older ones make way beyond `needed_bytes`, or if the disk is filling."""
    with _keeping:
        while _kept and (
            _kept.currsize > max(needed_bytes, LEAST_KEPT)
            or shutil.disk_usage(tempfile.gettempdir()).free < LEFT_FREE
        ):
            _kept.popitem()
    return Spilled(store, part)


@contextmanager
def freeing_disk() -> Iterator[None]:
    """Drop all parts at the end. Any that are asked for again are decoded again."""
    try:
        yield
    finally:
        with _keeping:
            _kept.clear()


def _band_groups(store: Store, part: Window) -> Iterator[np.ndarray]:
    if isinstance(store, InGroups):
        yield from store.band_groups(part)
    else:
        yield store.read(part)
