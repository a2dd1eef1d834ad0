"""Decoded parts of rasters that memory cannot keep, in nameless temporary files."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from cachetools import LRUCache, cached

from qiemamba.call import current_call
from qiemamba.geo.grid import Window
from qiemamba.geo.store import Store
from qiemamba.guard import writing

FILE_BYTES = 32 * 2**20  # small parts share a file, so that few need be open
LEAST_KEPT, MOST_KEPT = 2**30, 2**32
LEFT_FREE = 2**29  # bytes of the temporary folder's disk
LARGEST_SIDE_BY_SIDE = 64 * 2**20  # bytes of a part; a decoder needs up to three times as many


@runtime_checkable
class InGroups(Protocol):
    def band_groups(self, window: Window) -> Iterator[np.ndarray]:
        """What `read` gives, a group of bands at a time, so that less is in memory at once."""


class _SpillFile:
    """A temporary file, which is deleted when the last part in it is dropped."""

    def __init__(self) -> None:
        self.stream, self.nbytes = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self.lock = threading.Lock()  # for the file's position, which mapping moves too
        weakref.finalize(self, self.stream.close)

    def append(self, values: np.ndarray) -> int:
        """Store (bands, rows, cols) as (rows, cols, bands), and return its offset in the file."""
        with self.lock:
            offset = self.stream.seek(self.nbytes)
            for line in values.transpose(1, 2, 0):
                self.stream.write(np.ascontiguousarray(line).data)
            self.stream.flush()
            self.nbytes += values.nbytes
        return offset


class _BandGroup(NamedTuple):
    bands: int
    offset: int


class SpilledPart:
    def __init__(self, store: Store, part: Window, file: _SpillFile) -> None:
        self.part, self.file, self.nbytes = part, file, 0
        self.groups: list[_BandGroup] = []
        for values in _band_groups(store, part):
            with writing(Path(tempfile.gettempdir())):
                offset = self.file.append(values)
            self.dtype = values.dtype
            self.groups.append(_BandGroup(len(values), offset))
            self.nbytes += values.nbytes

    def view(self, piece: Window) -> np.ndarray:
        """A piece as (bands, rows, cols), mapped anew so that its pages do not stay resident."""
        groups = []
        for bands, offset in self.groups:
            shape = self.part.rows, self.part.cols, bands
            with self.file.lock:
                mapped = np.memmap(self.file.stream, self.dtype, "r", offset, shape)
            values = np.asarray(mapped)[piece.within(self.part)[1:]]
            groups.append(values if len(self.groups) == 1 else values.copy())
        return (groups[0] if len(groups) == 1 else np.dstack(groups)).transpose(2, 0, 1)


class SpilledParts(AbstractContextManager["SpilledParts"]):
    """The parts that one call holds on disk. No two threads decode one part."""

    def __init__(self) -> None:
        call = current_call()
        self._rereads = bool(call and call.rereads)
        self.parts: LRUCache[object, SpilledPart] = LRUCache(MOST_KEPT, _counted_bytes)
        self._files: weakref.WeakSet[_SpillFile] = weakref.WeakSet()
        self._lock, self._decoding_large = threading.Condition(), threading.Lock()
        remembered = cached(self.parts, lambda store, part, *_: (store, part), condition=self._lock)
        self.part = remembered(self._spill)

    def _spill(self, store: Store, part: Window, part_bytes: int, needed_bytes: int) -> SpilledPart:
        """Decode a part. Drop the oldest beyond `needed_bytes`, or if the disk is filling."""
        room = MOST_KEPT if self._rereads else max(needed_bytes, LEAST_KEPT)
        with self._lock:
            while self.parts and (self.parts.currsize > room or _free_bytes() < LEFT_FREE):
                self.parts.popitem()
        with self._decoding_large if part_bytes > LARGEST_SIDE_BY_SIDE else nullcontext():
            return SpilledPart(store, part, self._file_with_room())

    def _file_with_room(self) -> _SpillFile:
        with self._lock, writing(Path(tempfile.gettempdir())):
            with_room = [file for file in self._files if file.nbytes < FILE_BYTES]
            file = with_room[0] if with_room else _SpillFile()
            self._files.add(file)
        return file

    def is_worth_keeping(self, store: Store, part: Window, part_bytes: int) -> bool:
        """Whether to spill a part that would fit in memory, because the call will read it again.

        No other part is dropped for its sake. If the oldest were, a call that cycles through more
        parts than fit would lose each one just before it is needed.
        """
        if not self._rereads:
            return False
        with self._lock:
            if (store, part) in self.parts:
                return True
            has_room = self.parts.currsize + FILE_BYTES + part_bytes < MOST_KEPT
        return has_room and _free_bytes() > 2 * LEFT_FREE

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.parts.clear()


def _counted_bytes(part: SpilledPart) -> int:
    return min(part.nbytes, MOST_KEPT)


def _free_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def _band_groups(store: Store, part: Window) -> Iterator[np.ndarray]:
    if isinstance(store, InGroups):
        yield from store.band_groups(part)
    else:
        yield store.read(part)
