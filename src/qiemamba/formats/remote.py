"""Files on servers, read by byte range. Each reply must be of the version that was opened."""

import io
import re
import shutil
import threading
import uuid
import zlib
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

from cachetools import LRUCache

from qiemamba.cache import cached_folder, digest
from qiemamba.errors import InputError, without_secrets
from qiemamba.formats.files import File
from qiemamba.formats.servers import Absent, Denied, Version, server_for

BLOCK = 2**15  # bytes; runs of blocks are fetched in one request
BLOCKS_RECHECKED = 16

_blocks: LRUCache[tuple[str, int], bytes] = LRUCache(64 * 2**20, len)
_blocks_lock = threading.Lock()


def is_address(text: object) -> bool:
    return isinstance(text, str) and re.match("(https?|s3)://", text, re.IGNORECASE) is not None


@dataclass(frozen=True)
class RemoteFile(File):
    name: str
    size: int
    key: str  # of its address and version
    address: str = field(repr=False)
    version: Version = field(repr=False)
    copy: Path | None = field(default=None, repr=False)  # if the server gives only whole files
    checksums: dict[int, int] = field(default_factory=dict, repr=False, compare=False)
    neighbours: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    parts: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, address: str) -> "RemoteFile":
        first, version = server_for(address).get(address, 0, BLOCK)
        dated = version.etag or version.modified
        key = digest(address, version, first) if dated else uuid.uuid4().hex
        name = without_secrets(address.partition("?")[0])
        if not address.lower().startswith("s3"):
            name = unquote(name)
        file = cls(name, version.size, key, address, version)
        if first is None:
            copy = file.local()
            return replace(file, size=copy.stat().st_size, copy=copy)
        file._keep(0, first)
        return file

    @property
    def path(self) -> None:
        return None

    def open(self) -> BinaryIO:
        return self.copy.open("rb") if self.copy else io.BufferedReader(_Stream(self), 1)

    def local(self, *companions: str) -> Path:
        files = [self, *filter(None, map(self.companion, companions))]
        folder = cached_folder("downloads", digest(files), partial(_download, files))
        return folder / self._file_name

    def beside(self, name: str) -> "RemoteFile | None":
        if name not in self.neighbours:
            found = self._sibling(name)
            # Some servers give the one file under any name.
            is_self = found and found.head(BLOCK) == self.head(BLOCK) and found.size == self.size
            self.neighbours[name] = None if is_self and name != self.basename else found
        return self.neighbours[name]

    def part(self, name: str) -> "RemoteFile | None":
        """A file of the data set that this one is the index of. It is checked along with it."""
        if name not in self.parts:
            self.parts[name] = self._sibling(name, denied_is_absent=False)
        return self.parts[name]

    def _sibling(self, name: str, denied_is_absent: bool = True) -> "RemoteFile | None":
        """A signed address is refused for any other name, whether or not there is such a file."""
        location, mark, query = self.address.partition("?")
        ending = name if location.lower().startswith("s3") else quote(name)
        try:
            return RemoteFile.of(f"{location.rpartition('/')[0]}/{ending}{mark}{query}")
        except Denied:
            if not denied_is_absent:
                raise
        except Absent:
            pass
        return None

    def check_unchanged(self) -> None:
        """Without an ETag, the bytes themselves are compared, at places spread over those read."""
        for part in _spread(list(filter(None, self.parts.values()))):
            part.check_unchanged()
        seen = [] if self.version.etag else sorted(self.checksums)
        for index in _spread(seen or [0]):
            content = self._fetch(index, index + 1)
            if content is not None and zlib.crc32(content) != self.checksums.get(index):
                raise self.changed()

    def read_range(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        if start >= stop:
            return b""
        first, last = start // BLOCK, (stop - 1) // BLOCK
        with _blocks_lock:
            blocks = {index: _blocks.get((self.key, index)) for index in range(first, last + 1)}
        lacking = [index for index, block in blocks.items() if block is None]
        if lacking:
            content = self._fetch(lacking[0], lacking[-1] + 1)
            if content is None:
                raise InputError(f"The server of {self} stopped giving parts of it. Try again.")
            blocks |= self._keep(lacking[0], content)
        known = {index: block or b"" for index, block in blocks.items()}
        if not self.version.etag:
            for index, block in known.items():
                self._remember(index, block)
        return b"".join(known.values())[start - first * BLOCK : stop - first * BLOCK]

    def _fetch(self, first: int, stop: int) -> bytes | None:
        start, end = first * BLOCK, min(stop * BLOCK, self.size) or BLOCK
        content, version = server_for(self.address).get(self.address, start, end)
        if version != self.version:
            raise self.changed()
        if content is not None and len(content) != min(end, self.size) - start:
            raise InputError(f"The server of {self} gave only part of its reply. Try again.")
        return content

    def _keep(self, first: int, content: bytes) -> dict[int, bytes]:
        starts = range(0, len(content) or 1, BLOCK)
        blocks = {first + at // BLOCK: content[at : at + BLOCK] for at in starts}
        if first == 0:
            self._remember(0, blocks[0])
        with _blocks_lock:
            _blocks.update({(self.key, index): block for index, block in blocks.items()})
        return blocks

    def _remember(self, index: int, block: bytes) -> None:
        checksum = zlib.crc32(block)
        if self.checksums.setdefault(index, checksum) != checksum:
            raise self.changed()

    @property
    def _file_name(self) -> str:
        return re.sub(r"[^\w.-]", "_", self.basename).lstrip(".") or "download"


def _spread(items: list[Any]) -> list[Any]:
    return [*items[: -1 : len(items) // BLOCKS_RECHECKED + 1], *items[-1:]]


def _download(files: list[Any], folder: Path) -> None:
    for file in files:
        if file.copy:
            shutil.copyfile(file.copy, folder / file._file_name)
            continue
        with (folder / file._file_name).open("wb") as out:
            if server_for(file.address).download(file.address, out) != file.version:
                raise file.changed()


class _Stream(io.RawIOBase):
    def __init__(self, file: RemoteFile) -> None:
        self.file, self.position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.file.size}
        self.position = max(origins[whence] + offset, 0)
        return self.position

    def readinto(self, buffer: Any) -> int:
        content = self.file.read_range(self.position, self.position + len(buffer))
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)

    def readall(self) -> bytes:
        return self.read(max(self.file.size - self.position, 0)) or b""
