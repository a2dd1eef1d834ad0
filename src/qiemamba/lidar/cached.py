"""Rasterised points kept on disk: checked before they are trusted, and rebuilt if damaged."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from filelock import FileLock

from qiemamba.cache import cache_folder, digest, stamp
from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.lidar.blocks import Blocks, Key
from qiemamba.lidar.rasterise import BANDS, Rasteriser, Request
from qiemamba.lidar.structure import RECIPE
from qiemamba.progress import note

LAYOUT = 2  # of an entry; changes with whatever would make an old one wrong
MANIFEST = "manifest.json"
LIMIT_VARIABLE, DEFAULT_GB = "QIEMAMBA_CACHE_GB", 10


class Damaged(OSError):
    """A file of the cache is not what was written."""


@dataclass(frozen=True)
class Manifest:
    checksums: dict[str, int]  # of each block
    extents: list[list[int] | None]
    ground_was_estimated: bool


@dataclass(frozen=True)
class CheckedBlocks(Blocks):
    checksums: Mapping[str, int] = field(default_factory=dict)

    def has(self, key: Key) -> bool:
        if str(key) not in self.checksums:
            return False
        if _checksum(self.path(key)) != self.checksums[str(key)]:
            raise Damaged(f"{self.path(key)} is damaged")
        return True


class Entry:
    """The features for one request. It mends itself, even in the middle of a call."""

    def __init__(self, request: Request) -> None:
        self.request, self.name = request, digest(RECIPE, LAYOUT, request)
        self._open(check_all=False)

    def __repr__(self) -> str:
        return f"Entry({self.name})"

    @property
    def extents(self) -> list[Window | None]:
        return [Window(*extent) if extent else None for extent in self.manifest.extents]

    def read(self, window: Window) -> np.ndarray:
        try:
            return self.blocks.read(window)
        except OSError:
            self._open(check_all=True)
            return self.blocks.read(window)

    def _open(self, check_all: bool) -> None:
        folder = cache_folder() / "clouds" / self.name
        if self._load(folder, check_all):
            return
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder.parent).close()
        except OSError:
            note(f"{cache_folder()} cannot be written, so rasterised points will not be kept.")
            folder = Path(_own_folder().name) / self.name
        with _lock(folder):
            if not self._load(folder, check_all):  # or another call has made it meanwhile
                self._build(folder)
        _prune(folder)

    def _load(self, folder: Path, check_all: bool) -> bool:
        try:
            manifest = Manifest(**json.loads((folder / MANIFEST).read_bytes()))
            for name in manifest.checksums if check_all else ():
                if _checksum(folder / f"{name}.block") != manifest.checksums[name]:
                    return False
        except (OSError, ValueError, TypeError):
            return False
        with suppress(OSError):
            os.utime(folder)  # so that it is pruned last
        self._use(folder, manifest)
        return True

    def _use(self, folder: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self.blocks = CheckedBlocks(folder, len(BANDS), checksums=manifest.checksums)

    def _build(self, folder: Path) -> None:
        """The manifest is written last, so an entry that has one is complete."""
        shutil.rmtree(folder, ignore_errors=True)
        try:
            rasteriser = Rasteriser(folder, self.request)
            keys, extents, estimated = rasteriser.run()
            checksums = {str(key): _checksum(rasteriser.features.path(key)) for key in keys}
            manifest = Manifest(checksums, [at and list(at) for at in extents], estimated)
            (folder / MANIFEST).write_text(json.dumps(asdict(manifest)))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self._use(folder, manifest)


@dataclass(frozen=True)
class Part:
    """The store of one tile: a window of an entry."""

    entry: Entry
    place: Window

    def read(self, window: Window) -> np.ndarray:
        return self.entry.read(window.moved(self.place.row, self.place.col))


def _checksum(path: Path) -> int:
    return _checksum_as_of(path, stamp(path))


@lru_cache(2**14)
def _checksum_as_of(path: Path, _: object) -> int:
    return zlib.crc32(path.read_bytes())


@cache
def _own_folder() -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="qiemamba-")


def _lock(folder: Path, timeout: float = -1) -> FileLock:
    return FileLock(f"{folder}.lock", timeout)


def _prune(newest: Path) -> None:
    """Delete the entries that were used longest ago, until the rest fit the limit."""
    room = _limit_bytes() - _size(newest)
    with suppress(OSError):  # another call may be pruning too
        others = [path for path in newest.parent.iterdir() if path.is_dir() and path != newest]
        for folder in sorted(others, key=os.path.getmtime, reverse=True):
            with suppress(OSError), _lock(folder, timeout=0):  # held while it is being built
                room -= _size(folder)
                if room < 0:
                    shutil.rmtree(folder)
                    Path(f"{folder}.lock").unlink()


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))


def _limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GB
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"{LIMIT_VARIABLE} is {text!r}. Set it to a number.") from None
