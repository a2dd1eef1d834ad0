"""Zip and tar files, unpacked once into the cache.

A compressed member can only be read from its start, so windows of it would each cost the whole.
"""

import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from qiemamba.cache import cached_folder, digest
from qiemamba.errors import InputError, reading
from qiemamba.formats.files import File, LocalFile
from qiemamba.limits import LIMITS, check_limit
from qiemamba.progress import stop_if_cancelled

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ALWAYS_ALLOWED = 2**30  # bytes; past this, an archive may grow by a factor of
MOST_GROWTH = 100
PIECE_BYTES = 2**22
REMEDY = "If it is sound, unpack it yourself and give its files."


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVES)


def unpacked(archive: File) -> Path:
    """The folder of an archive's files. An archive inside it is a folder of the same name."""

    def build(folder: Path) -> None:
        _unpack(archive, folder, _Budget(archive), depth=1)
        archive.check_unchanged()

    return cached_folder("archives", digest(archive), build)


@dataclass
class _Budget:
    """What an archive has unpacked to so far, those nested in it included."""

    archive: File
    size: int = 0
    entries: int = 0

    def spend(self, size: int) -> None:
        self.size += size
        self.entries += 1
        check_limit(self.archive, "entries", self.entries, REMEDY)
        allowed = max(ALWAYS_ALLOWED, MOST_GROWTH * self.archive.size)
        allowed = min(allowed, LIMITS["bytes unpacked"])
        if self.size > allowed:
            raise InputError(
                f"{self.archive} unpacks to {self.size:,} bytes or more; the limit is {allowed:,} "
                f"for an archive of its size. {REMEDY}"
            )


def _unpack(archive: File, folder: Path, budget: _Budget, depth: int) -> None:
    check_limit(budget.archive, "levels of nesting", depth, REMEDY)
    written: set[Path] = set()
    for name, stream in _members(archive, budget):
        target = folder / _inside(name, archive, depth)
        if target in written or not written.isdisjoint(target.parents) or target.is_dir():
            raise InputError(f"{archive} holds two entries named {name}. {REMEDY}")
        written.add(target)
        _copy(stream, target, archive)
        if is_archive(name) and not target.name.startswith("."):
            packed = target.rename(target.with_name(f".{depth}.packed"))
            _unpack(LocalFile.of(packed, f"{archive}/{name}"), target, budget, depth + 1)
            packed.unlink()


def _members(archive: File, budget: _Budget) -> Iterator[tuple[str, IO[bytes]]]:
    """The plain files, whose streams end at their declared sizes. Links are not followed."""
    with reading(archive, "an archive"), archive.open() as stream:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(stream) as zipped:
                for info in zipped.infolist():
                    budget.spend(info.file_size)
                for info in zipped.infolist():
                    if info.flag_bits & 1:
                        raise InputError(f"{archive} is locked with a password. {REMEDY}")
                    if not info.filename.endswith(("/", "\\")):
                        yield info.filename, zipped.open(info)
            return
        with tarfile.open(fileobj=stream, mode="r:*") as tarred:
            for member in tarred:
                budget.spend(member.size)
                content = tarred.extractfile(member) if member.isfile() else None
                if content:
                    yield member.name, content
            while rest := tarred.fileobj.read(PIECE_BYTES):  # the checksum comes last
                budget.spend(len(rest))


def _inside(name: str, archive: File, depth: int) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/").lstrip("/"))
    if not path.parts or ".." in path.parts or path.parts[0].endswith(":"):
        raise InputError(f"{archive} holds {name!r}, which lies outside it. {REMEDY}")
    check_limit(archive, "levels of nesting", depth + len(path.parts) - 1, REMEDY)
    return path


def _copy(stream: IO[bytes], target: Path, archive: File) -> None:
    """Copy a member to `target`. Only errors in reading are blamed on the archive."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as out:
        while True:
            stop_if_cancelled()
            with reading(archive, "an archive"):
                piece = stream.read(PIECE_BYTES)
            if not piece:
                return
            out.write(piece)
