"""A Zarr store on a server, as a file system for Zarr's own fsspec store.

fsspec's HTTP file system would neither pass a signed query on to each chunk nor check its version.
"""

import asyncio
from typing import Any

from fsspec.asyn import AsyncFileSystem

from qiemamba.formats.remote import RemoteFile
from qiemamba.limits import check_limit


class StoreFiles(AsyncFileSystem):
    """The files beside a store's index, by the keys that Zarr asks for."""

    cachable = False

    def __init__(self, index: RemoteFile) -> None:
        super().__init__(asynchronous=True)
        self.index = index

    async def _cat_file(self, path: str, start: Any = None, end: Any = None, **_: Any) -> bytes:
        return await asyncio.to_thread(self._read, path, slice(start, end))

    async def _ls(self, path: str, detail: bool = True, **_: Any) -> list[str]:
        return []  # only consolidated metadata says what the store holds

    def _read(self, key: str, span: slice) -> bytes:
        file = self.index.part(key)
        if file is None:
            raise FileNotFoundError(key)
        wanted = range(file.size)[span]
        check_limit(file, "bytes to load at once", len(wanted), "Save it in smaller chunks.")
        with file.open() as stream:
            stream.seek(wanted.start)
            return stream.read(len(wanted))
