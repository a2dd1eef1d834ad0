"""Decoded parts of rasters that memory cannot keep, in nameless temporary files."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from cachetools import LRUCache, cached

from qiemamba.call import current_call
from qiemamba.geo.grid import Window
from qiemamba.geo.store import Store
from qiemamba.guard import writing

SHELF_BYTES = 32 * 2**20  # small parts share a file, so that few need be open
LEAST_KEPT, MOST_KEPT = 2**30, 2**32
LEFT_FREE = 2**29  # bytes of the temporary folder's disk
LARGEST_SIDE_BY_SIDE = 64 * 2**20  # bytes of a part; a decoder needs up to three times as many

_DECODING = threading.Lock()


@runtime_checkable
class InGroups(Protocol):
    def band_groups(self, window: Window) -> Iterator[np.ndarray]:
        """What `read` gives, in as many groups of bands as saves memory."""


class _Shelf:
    """A file that lasts as long as any part on it is kept."""

    def __init__(self) -> None:
        self.file, self.nbytes = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self.lock = threading.Lock()  # for the file's position, which mapping moves too
        weakref.finalize(self, self.file.close)

    def append(self, values: np.ndarray) -> int:
        """Store (bands, rows, cols) as (rows, cols, bands), and say where."""
        with self.lock:
            offset = self.file.seek(self.nbytes)
            for line in values.transpose(1, 2, 0):
                self.file.write(np.ascontiguousarray(line).data)
            self.file.flush()
            self.nbytes += values.nbytes
        return offset


class _Group(NamedTuple):
    bands: int
    offset: int


class Spilled:
    def __init__(self, store: Store, part: Window) -> None:
        self.part, self.nbytes = part, 0
        self.groups: list[_Group] = []
        folder = Path(tempfile.gettempdir())
        with writing(folder):
            self.shelf = _shelf_with_room()
        for values in _band_groups(store, part):
            with writing(folder):
                offset = self.shelf.append(values)
            self.dtype = values.dtype
            self.groups.append(_Group(len(values), offset))
            self.nbytes += values.nbytes

    def view(self, piece: Window) -> np.ndarray:
        """(bands, rows, cols). It is mapped anew, so that pages once seen do not stay resident."""
        groups = []
        for bands, offset in self.groups:
            shape = self.part.rows, self.part.cols, bands
            with self.shelf.lock:
                mapped = np.memmap(self.shelf.file, self.dtype, "r", offset, shape)
            values = np.asarray(mapped)[piece.within(self.part)[1:]]
            groups.append(values if len(self.groups) == 1 else values.copy())
        return (groups[0] if len(groups) == 1 else np.dstack(groups)).transpose(2, 0, 1)


_kept: LRUCache[object, Spilled] = LRUCache(MOST_KEPT, lambda part: min(part.nbytes, MOST_KEPT))
_keeping = threading.Condition()
_shelves: "weakref.WeakSet[_Shelf]" = weakref.WeakSet()
_users: set[object] = set()


def _shelf_with_room() -> _Shelf:
    with _keeping:
        shelf = next((shelf for shelf in _shelves if shelf.nbytes < SHELF_BYTES), None) or _Shelf()
        _shelves.add(shelf)
    return shelf


@cached(_kept, key=lambda store, part, *_: (store, part), condition=_keeping)
def spilled(store: Store, part: Window, part_bytes: int, needed_bytes: int) -> Spilled:
    """A decoded part. Older ones make way beyond `needed_bytes`, or if the disk is filling."""
    call = current_call()
    if call:
        call.keep(freeing_disk)
    room = MOST_KEPT if call and call.rereads else max(needed_bytes, LEAST_KEPT)
    with _keeping:
        while _kept and (_kept.currsize > room or _free_bytes() < LEFT_FREE):
            _kept.popitem()
    with _DECODING if part_bytes > LARGEST_SIDE_BY_SIDE else nullcontext():
        return Spilled(store, part)


def is_worth_keeping(store: Store, part: Window, part_bytes: int) -> bool:
    """Whether a part that memory could hold for a while should be on disk for the whole call.

    None makes way for it: a call that comes back to more than fits would then find none of them.
    """
    call = current_call()
    with _keeping:
        if (store, part) in _kept:
            return True
        has_room = _kept.currsize + SHELF_BYTES + part_bytes < MOST_KEPT
    return bool(call and call.rereads) and has_room and _free_bytes() > 2 * LEFT_FREE


def _free_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


@contextmanager
def freeing_disk() -> Iterator[None]:
    """Drop all parts when the last such call ends. Any asked for later are decoded again."""
    user = object()
    _users.add(user)
    try:
        yield
    finally:
        with _keeping:
            _users.remove(user)
            if not _users:
                _kept.clear()


def _band_groups(store: Store, part: Window) -> Iterator[np.ndarray]:
    if isinstance(store, InGroups):
        yield from store.band_groups(part)
    else:
        yield store.read(part)
