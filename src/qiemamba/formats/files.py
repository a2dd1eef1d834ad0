"""A file to read, wherever it lies, as it was when it was opened."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from qiemamba.cache import folder_stamp, stamp
from qiemamba.errors import InputError, reading
from qiemamba.limits import check_limit
from qiemamba.rules import opened


class File(ABC):
    """A local or remote file. It holds nothing open, so it can be sent to other processes.

    Its repr changes whenever its content does, and so serves in the keys of caches.
    """

    name: str  # what users are shown
    size: int

    def __str__(self) -> str:
        return self.name

    @property
    def basename(self) -> str:
        return os.path.basename(self.name)

    @property
    def stem(self) -> str:
        return os.path.splitext(self.basename)[0]

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()

    @property
    @abstractmethod
    def path(self) -> Path | None:
        """The user's own file on this machine, which is the archive for a member of one."""

    @abstractmethod
    def open(self) -> BinaryIO: ...

    @abstractmethod
    def local(self, *companions: str) -> Path:
        """A path on this machine, for a library that needs one, with these sidecars beside it."""

    @abstractmethod
    def beside(self, name: str) -> "File | None":
        """The file of that name in the same folder, if there is one."""

    @abstractmethod
    def check_unchanged(self) -> None: ...

    def prefetch(self) -> None:  # noqa: B027
        """Download a remote file whole, because ranges would be a slow way to read it.

        So it is with a contiguous cube, where each line of a window lies in another place.
        """

    def companion(self, *suffixes: str) -> "File | None":
        """The first file that differs from this one only by one of these suffixes."""
        return self.first_beside(self.stem, *suffixes)

    def first_beside(self, start: str, *endings: str) -> "File | None":
        """The first file whose name is `start` and one of the endings, in either case."""
        for ending in endings:
            for spelling in dict.fromkeys((ending, ending.lower(), ending.upper())):
                found = self.beside(start + spelling)
                if found:
                    return found
        return None

    def head(self, count: int) -> bytes:
        with reading(self, "a file"), self.open() as stream:
            return stream.read(count)

    def read_metadata(self) -> bytes:
        """All of a header or a similar file."""
        check_limit(self, "bytes of metadata", self.size)
        return self.head(self.size)

    def changed(self) -> InputError:
        return InputError(
            f"{self.name} changed while it was being read. Run again once it is complete and "
            "nothing else writes to it."
        )


@dataclass(frozen=True)
class LocalFile(File):
    """A file on this machine, or a folder that is one data set, such as a Zarr store."""

    name: str
    size: int
    location: Path
    version: object
    archive: File | None = None  # that it was unpacked from

    @classmethod
    def of(
        cls, path: str | os.PathLike[str], name: str | None = None, archive: File | None = None
    ) -> "LocalFile":
        location = Path(path).absolute()
        with reading(name or location, "a file"):
            size = location.stat().st_size
            file = cls(name or str(location), size, location, _version(location), archive)
        opened.report(filter(None, [file.path]))
        return file

    @property
    def path(self) -> Path | None:
        return self.archive.path if self.archive else self.location

    def open(self) -> BinaryIO:
        return self.location.open("rb")

    def local(self, *companions: str) -> Path:
        return self.location

    def beside(self, name: str) -> "LocalFile | None":
        location = os.path.join(os.path.dirname(self.location), name)
        if not os.path.isfile(location):
            return None
        shown = os.path.normpath(name)
        if not os.path.isabs(shown):
            shown = self.name.removesuffix(self.basename) + shown
        return LocalFile.of(location, shown, self.archive)

    def check_unchanged(self) -> None:
        if self.archive:
            self.archive.check_unchanged()
        if not self.location.exists() or _version(self.location) != self.version:
            raise self.changed()


def _version(path: Path) -> object:
    return folder_stamp(path) if path.is_dir() else stamp(path)
