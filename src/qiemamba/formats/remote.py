"""Files on servers, read by byte range. Each reply must be of the version that was opened."""

import re
import shutil
import threading
import uuid
import zlib
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from cachetools import LRUCache

from qiemamba.cache import cached_folder, digest
from qiemamba.call import kept
from qiemamba.errors import InputError, without_secrets
from qiemamba.formats.files import File
from qiemamba.formats.servers import Absent, Denied, Http, Version, server_for
from qiemamba.progress import note, stop_if_cancelled

BLOCK = 2**15  # bytes; a run of blocks is fetched in one request
BLOCKS_RECHECKED = 16
KEPT_BYTES = 64 * 2**20
DOWNLOAD_BLOCKS = 512  # in each request, which is all that a dropped connection can lose
LARGEST_DOWNLOAD = 2**32  # bytes, of a file that could be read by range
LARGEST_UNANNOUNCED = 10**8  # bytes of a download

Blocks = dict[int, bytes]  # by their numbers in the file


def is_address(text: object) -> bool:
    return isinstance(text, str) and re.match("(https?|s3)://", text, re.IGNORECASE) is not None


class _RecentBlocks(AbstractContextManager["_RecentBlocks"]):
    """The blocks that a call fetched last, by their file's key and their number."""

    def __init__(self) -> None:
        self._blocks: LRUCache[tuple[str, int], bytes] = LRUCache(KEPT_BYTES, len)
        self._lock = threading.Lock()

    def get(self, key: str, indexes: range) -> Blocks:
        """The blocks by number. One that is not held is empty."""
        with self._lock:
            return {index: self._blocks.get((key, index), b"") for index in indexes}

    def add(self, key: str, blocks: Blocks) -> None:
        with self._lock:
            self._blocks.update({(key, index): block for index, block in blocks.items()})

    def __exit__(self, *_: object) -> None:
        self._blocks.clear()


@dataclass
class _KnownState:
    """What has been learned of a file since it was opened."""

    checksums: dict[int, int] = field(default_factory=dict)  # of blocks, if there is no ETag
    neighbours: dict[str, "RemoteFile | None"] = field(default_factory=dict)
    parts: dict[str, "RemoteFile | None"] = field(default_factory=dict)
    download: Path | None = None


@dataclass(frozen=True)
class RemoteFile(File):
    name: str
    size: int
    key: str  # of its address and version
    address: str = field(repr=False)
    version: Version = field(repr=False)
    has_ranges: bool = field(repr=False)
    seen: _KnownState = field(default_factory=_KnownState, repr=False, compare=False)

    path = None

    @classmethod
    def of(cls, address: str) -> "RemoteFile":
        first, version = server_for(address).get(address, 0, BLOCK)
        dated = version.etag or version.modified
        key = digest(address, version, first) if dated else uuid.uuid4().hex
        name = without_secrets(address.partition("?")[0])
        if not address.lower().startswith("s3"):
            name = unquote(name)
        file = cls(name, version.size or 0, key, address, version, has_ranges=first is not None)
        if first is None:
            file.seen.download = file.local()
            return replace(file, size=file.seen.download.stat().st_size)
        kept(_RecentBlocks).add(key, file._checked(_blocks_of(first, 0)))
        return file

    def open(self) -> BinaryIO:
        from fsspec.spec import AbstractBufferedFile

        if not self.has_ranges:
            self.prefetch()
        if self._download:
            return self._download.open("rb")
        return AbstractBufferedFile(self, self.name, size=self.size, cache_type="none")

    def prefetch(self) -> None:
        if not self._download and (self.size <= LARGEST_DOWNLOAD or not self.has_ranges):
            self.seen.download = self.local()

    @property
    def _download(self) -> Path | None:
        """The local copy, if one was downloaded and is still in this machine's cache."""
        return self.seen.download if self.seen.download and self.seen.download.exists() else None

    def local(self, *companions: str) -> Path:
        files: list[Any] = [self, *filter(None, map(self.companion, companions))]
        folder = cached_folder("downloads", digest(files), partial(_save_all, files))
        return folder / self._file_name

    def beside(self, name: str) -> "RemoteFile | None":
        if name not in self.seen.neighbours:
            found = self._sibling(name)
            # Some servers give the one file under any name.
            is_self = found and found.size == self.size and found.head(BLOCK) == self.head(BLOCK)
            self.seen.neighbours[name] = None if is_self and name != self.basename else found
        return self.seen.neighbours[name]

    def part(self, name: str) -> "RemoteFile | None":
        """A file of the data set that this one indexes. `check_unchanged` covers it too."""
        if name not in self.seen.parts:
            self.seen.parts[name] = self._sibling(name, denied_is_absent=False)
        return self.seen.parts[name]

    def _sibling(self, name: str, denied_is_absent: bool = True) -> "RemoteFile | None":
        """The file of that name beside this one, or None."""
        # A signed address may be refused for every other name, whether or not that file exists.
        location, mark, query = self.address.partition("?")
        ending = name if location.lower().startswith("s3") else quote(name)
        try:
            return RemoteFile.of(f"{location.rpartition('/')[0]}/{ending}{mark}{query}")
        except Absent as error:
            if isinstance(error, Denied) and not denied_is_absent:
                raise
            return None

    def check_unchanged(self) -> None:
        """Ask for the version again. Without an ETag, compare a sample of the blocks read."""
        for part in _spread(list(filter(None, self.seen.parts.values()))):
            part.check_unchanged()
        for index in _spread(sorted(self.seen.checksums) or [0]):
            self._checked(self._fetch(index, index + 1))

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        """A range of bytes, through the call's recent blocks. fsspec's file object calls this."""
        end = min(end, self.size)
        indexes = range(start // BLOCK, (end - 1) // BLOCK + 1)
        blocks = kept(_RecentBlocks).get(self.key, indexes)
        if lacking := [index for index in indexes if not blocks[index]]:
            blocks |= self._fetch(lacking[0], lacking[-1] + 1)
            kept(_RecentBlocks).add(self.key, blocks)
        offset = indexes.start * BLOCK
        return b"".join(self._checked(blocks).values())[start - offset : end - offset]

    def _fetch(self, first: int, stop: int) -> Blocks:
        content, version = server_for(self.address).get(self.address, first * BLOCK, stop * BLOCK)
        if version.contradicts(self.version):
            raise self.changed()
        if self.has_ranges and len(content or b"") != min(stop * BLOCK, self.size) - first * BLOCK:
            raise InputError(f"The server of {self} did not give the part asked for. Try again.")
        return _blocks_of(content or b"", first)

    def _checked(self, blocks: Blocks) -> Blocks:
        """Without an ETag, each block must be what it was when it was first read."""
        for index, block in () if self.version.etag else blocks.items():
            checksum = zlib.crc32(block)
            if self.seen.checksums.setdefault(index, checksum) != checksum:
                raise self.changed()
        return blocks

    def _save(self, path: Path) -> None:
        if self._download:
            shutil.copyfile(self._download, path)
        elif self.has_ranges:
            self._save_by_ranges(path)
        elif kept(Http).download(self.address, path).contradicts(self.version):
            raise self.changed()

    def _save_by_ranges(self, path: Path) -> None:
        if self.size > LARGEST_UNANNOUNCED:
            note(f"Downloading {self.basename} ({self.size / 1e6:,.0f} MB) to the cache.")
        with path.open("wb") as out:
            for start in range(0, self.size, DOWNLOAD_BLOCKS * BLOCK):
                stop_if_cancelled()
                blocks = self._fetch(start // BLOCK, start // BLOCK + DOWNLOAD_BLOCKS)
                out.writelines(self._checked(blocks).values())

    @property
    def _file_name(self) -> str:
        return re.sub(r"[^\w.-]", "_", self.basename).lstrip(".") or "download"


def _save_all(files: list[RemoteFile], folder: Path) -> None:
    for file in files:
        file._save(folder / file._file_name)


def _blocks_of(content: bytes, first: int) -> Blocks:
    """Content that starts with block number `first`, cut into blocks."""
    return {first + at // BLOCK: content[at : at + BLOCK] for at in range(0, len(content), BLOCK)}


def _spread(items: list[Any]) -> list[Any]:
    """An even sample, which includes the first and the last."""
    return [*items[: -1 : len(items) // BLOCKS_RECHECKED + 1], *items[-1:]]
