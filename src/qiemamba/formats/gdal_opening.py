"""Opening GDAL datasets, on this machine or on a server, without disturbing the process."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import rasterio
from rasterio.abc import FileContainer
from rasterio.errors import NotGeoreferencedWarning

from qiemamba.errors import QiemambaError
from qiemamba.formats.files import File, LocalFile
from qiemamba.process import ignoring

MOST_IDLE = 64  # datasets that a call keeps open between reads

_TIFF_SIDECARS = (".aux.xml", ".msk", ".tfw")
_FOLDER = "server/"  # where GDAL believes that a remote file and its sidecars lie


def quietly() -> AbstractContextManager[None]:
    """Hold back rasterio's warning about images without georeferencing, which pair by shape."""
    return ignoring(NotGeoreferencedWarning)


def open_dataset(path: Any, *args: Any, **options: Any) -> Any:
    """`rasterio.open`, quietly."""
    with quietly():
        return rasterio.open(path, *args, **options)


@contextmanager
def dataset_of(file: File, **options: Any) -> Iterator[Any]:
    """A file's dataset. GDAL reads a remote one through `File`, and never learns its address."""
    if isinstance(file, LocalFile):
        with open_dataset(file.location, **options) as dataset:
            yield dataset
        return
    folder = _RemoteFolder(file)
    try:
        with open_dataset(_FOLDER + file.basename, opener=folder, **options) as dataset:
            yield dataset
    finally:
        if folder.failures:  # GDAL may have taken it for the end of a file, or a missing sidecar
            raise folder.failures[0]


class OpenDatasets(AbstractContextManager["OpenDatasets"]):
    """The local datasets that one call keeps open. Each is lent to one thread at a time."""

    def __init__(self) -> None:
        self._idle: list[tuple[object, Any]] = []  # by key, the least recently used first
        self._lock = threading.Lock()
        self._room = MOST_IDLE

    @contextmanager
    def borrowed(self, key: object, file: File, **options: Any) -> Iterator[Any]:
        """An idle dataset that was opened under the same key, or else a new one."""
        dataset = self._take(key) or open_dataset(file.local(), **options)
        try:
            yield dataset
        finally:
            with self._lock:
                self._idle.append((key, dataset))
                self._close_oldest()

    def _take(self, key: object) -> Any:
        with self._lock:
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] == key:
                    return self._idle.pop(index)[1]
        return None

    def _close_oldest(self) -> None:
        while len(self._idle) > self._room:
            self._idle.pop(0)[1].close()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._room = 0  # so one that is still lent is closed on its return
            self._close_oldest()


def files_of(dataset: Any, file: File) -> list[File]:
    """The files that GDAL reads for a dataset which was opened from `file`, that one first."""
    if isinstance(file, LocalFile):
        start = f"{file.location.parent}{os.sep}"
        names = [name.replace("/", os.sep).removeprefix(start) for name in dataset.files]
    else:
        names = [name.partition(_FOLDER)[2] for name in dataset.files]
    others = (file.beside(name) for name in dict.fromkeys(names) if name not in ("", file.basename))
    return [file, *filter(None, others)]


class _RemoteFolder(FileContainer):
    """A remote file and its sidecars, as a folder that GDAL can read.

    Exceptions cannot pass through GDAL, so they are collected in `failures` and raised afterwards.
    """

    def __init__(self, file: File) -> None:
        self.file = file
        self.failures: list[QiemambaError] = []

    def _find(self, path: str) -> File:
        name = path.partition(_FOLDER)[2]
        found = None
        try:
            if name == self.file.basename:
                found = self.file
            elif name and self._is_worth_asking(name):
                found = self.file.beside(name)
        except QiemambaError as error:
            self.failures.append(error)
        if found is None:
            raise FileNotFoundError(path)
        return found

    def _is_worth_asking(self, name: str) -> bool:
        """Whether to ask the server for a sidecar of this name."""
        # GDAL tries dozens of names beside a TIFF, and each would be a request.
        if self.failures:
            return False
        return self.file.suffix not in (".tif", ".tiff") or name.endswith(_TIFF_SIDECARS)

    def open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return _Guarded(self._find(path).open(), self.failures)

    def size(self, path: str) -> int:
        return self._find(path).size

    def isfile(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            return bool(self._find(path))
        return False

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        raise FileNotFoundError(path)

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _Guarded(io.RawIOBase):
    """A stream that records a failure and reads as empty, where another would raise it."""

    def __init__(self, stream: Any, failures: list[QiemambaError]) -> None:
        self.stream, self.failures = stream, failures

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.stream.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        try:
            return b"" if self.failures else self.stream.read(size)
        except QiemambaError as error:
            self.failures.append(error)
            return b""

    def close(self) -> None:
        self.stream.close()
        super().close()
