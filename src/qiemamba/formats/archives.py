"""Zip and tar files, unpacked once into the cache.

A compressed member can only be read from its start, so windows of it would each cost the whole.
Windows refuses some names and all long paths, so there a member may lie under another name.
"""

import json
import re
import tarfile
import uuid
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from qiemamba.cache import cached_folder, digest
from qiemamba.errors import ON_WINDOWS, InputError, reading
from qiemamba.formats.files import File, LocalFile
from qiemamba.guard import move
from qiemamba.limits import LIMITS, check_limit
from qiemamba.progress import stop_if_cancelled

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ALWAYS_ALLOWED = 2**30  # bytes; past this, an archive may grow by a factor of
MOST_GROWTH = 100
PIECE_BYTES = 2**22
REMEDY = "If it is sound, unpack it yourself and give its files."
CONTENT, INDEX = "in", "names.json"  # in the cache: the members, and where each one lies
LONGEST_WINDOWS_PATH = 247  # of a folder; a file's may have 259 characters
SHORT_NAME = 16  # characters, so that folders such as Sentinel-2's IMG_DATA keep their names
WINDOWS_REFUSES = re.compile(
    r'[<>:"|?*\x00-\x1f]'  # these characters,
    r"|[. ]$"  # these at a name's end,
    r"|^(?=(?i:CON|PRN|AUX|NUL|COM\d|LPT\d)(\.|$))"  # and the names of devices
)


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVES)


def unpacked(archive: File) -> dict[str, Path]:
    """Where each of an archive's files and folders lies, by its name there. The top is ".".

    An archive inside it is a folder of the same name.
    """

    def build(folder: Path) -> None:
        copies = list(_unpack(archive, folder, _Budget(archive), depth=1))
        places = _places([name for name, _ in copies], folder / CONTENT)
        (folder / CONTENT).mkdir()
        for name, copy in copies:
            target = folder / CONTENT / places[str(name)]
            if target.exists() or any(parent.is_file() for parent in target.parents):
                raise InputError(f"{archive} holds two entries named {name}. {REMEDY}")
            target.parent.mkdir(parents=True, exist_ok=True)
            move(copy, target)
        (folder / INDEX).write_bytes(json.dumps(places).encode())
        archive.check_unchanged()

    folder = cached_folder("archives", digest(archive, INDEX), build)
    places = json.loads((folder / INDEX).read_bytes())
    return {name: folder / CONTENT / place for name, place in places.items()}


def _places(files: Collection[PurePosixPath], top: Path) -> dict[str, str]:
    """The path under `top` for each file and folder. That is its name, unless it is too long.

    Then its folders get short names, from the outermost until it fits. Files keep their own, by
    which sidecars are found, and folders keep what marks them as hidden or as a data set.
    """
    short: dict[PurePosixPath, str] = {}

    def place(name: PurePosixPath) -> str:
        return "/".join(short.get(step, step.name) for step in (*name.parents[-2::-1], name))

    for file in files if ON_WINDOWS else ():
        for folder in file.parents[-2::-1]:
            suffix = folder.suffix if len(folder.suffix) <= len(".zarr") else ""
            is_too_long = len(f"{top}/{place(file)}") > LONGEST_WINDOWS_PATH
            if is_too_long and len(folder.name) > SHORT_NAME:
                short.setdefault(folder, f"{folder.name[0]}~{len(short)}{suffix}")
    folders = {PurePosixPath()}.union(*(file.parents for file in files))
    return {str(name): place(name) for name in (*folders, *files)}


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


def _unpack(
    archive: File, folder: Path, budget: _Budget, depth: int
) -> Iterator[tuple[PurePosixPath, Path]]:
    """Copy each file into `folder` under a passing name. Yields its own name, and the copy."""
    check_limit(budget.archive, "levels of nesting", depth, REMEDY)
    for written, stream in _members(archive, budget):
        name, copy = _inside(written, archive, depth), folder / uuid.uuid4().hex
        _copy(stream, copy, archive)
        if is_archive(written) and not name.name.startswith("."):
            packed = LocalFile.of(copy, f"{archive}/{written}")
            for inner, inner_copy in _unpack(packed, folder, budget, depth + 1):
                yield name / inner, inner_copy
            copy.unlink()
        else:
            yield name, copy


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
    if ON_WINDOWS:  # an EnMAP order has times of day in its names
        return PurePosixPath(*(WINDOWS_REFUSES.sub("_", part) for part in path.parts))
    return path


def _copy(stream: IO[bytes], target: Path, archive: File) -> None:
    """Copy a member to `target`. Only errors in reading are blamed on the archive."""
    with target.open("wb") as out:
        while True:
            stop_if_cancelled()
            with reading(archive, "an archive"):
                piece = stream.read(PIECE_BYTES)
            if not piece:
                return
            out.write(piece)
