"""Where pixels come from. A store reads a window as (bands, rows, cols), from any thread.

Stores of files hold only a path and its stamp, so they travel cheaply to other processes.
The arrays they return keep the file's own memory order, which saves a transposition.
"""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import rasterio

from qiemamba.files import digest
from qiemamba.scene.grid import Window

Axes = tuple[int, ...]  # the stored axes of bands, rows and columns; without bands if 2-D
Stamp = tuple[str, int, int, int]

GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 32 * 2**20,  # each block is wanted once, so more would only cost memory
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # or each of a thousand tiles lists them all
}
PIXELS_ONLY = {"georef_sources": "NONE"}  # parsing a CRS is most of opening a GeoTIFF
SLAB_BYTES = 2**24
SMALL_BYTES = 3 * 2**19


class Store(Protocol):
    """Its repr identifies its content."""

    def read(self, window: Window) -> np.ndarray: ...


def _cut(array: Any, axes: Axes, window: Window) -> np.ndarray:
    index = [slice(None)] * len(axes)
    _, index[axes[-2]], index[axes[-1]] = window.slices
    values = np.asarray(array[tuple(index)]).transpose(axes)
    values.flags.writeable = False  # it may be a view of the user's own array
    return values if len(axes) == 3 else values[None]


@dataclass(frozen=True, eq=False, repr=False)
class MemoryStore:
    array: Any
    axes: Axes

    def read(self, window: Window) -> np.ndarray:
        return _cut(self.array, self.axes, window)

    def __repr__(self) -> str:
        return digest(np.ascontiguousarray(self.array).data, self.axes)


@dataclass(frozen=True)
class RawStore:
    """An uncompressed array in a file: ENVI or .npy."""

    file: Stamp
    dtype: str
    offset: int
    shape: tuple[int, ...]
    axes: Axes

    def read(self, window: Window) -> np.ndarray:
        # Mapped anew for each slab, so that pages already seen do not stay resident.
        def mapped() -> np.ndarray:
            return np.memmap(self.file[0], self.dtype, "r", self.offset, self.shape)

        values, outer = (
            np.empty_like(_cut(mapped(), self.axes, window), subok=False),
            self.axes.index(0),
        )
        outer += 3 - len(self.axes)
        step = SLAB_BYTES // mapped().strides[0] + 1
        for start in range(0, values.shape[outer], step):
            slab = (slice(None),) * outer + (slice(start, start + step),)
            values[slab] = _cut(mapped(), self.axes, window)[slab]
        return values


@dataclass(frozen=True)
class Hdf5Store:
    file: Stamp
    dataset: str
    axes: Axes

    def read(self, window: Window) -> np.ndarray:
        import h5py

        with h5py.File(self.file[0], "r") as file:
            return _cut(file[self.dataset], self.axes, window)


@lru_cache(maxsize=64)
def _handle(file: Stamp, thread: int) -> Any:
    options = PIXELS_ONLY if file[0].lower().endswith((".tif", ".tiff")) else {}
    return rasterio.open(file[0], sharing=False, **options)


@dataclass(frozen=True)
class GdalStore:
    file: Stamp
    pixel_interleaved: bool
    direct: bool  # bypass GDAL's blocks, which is faster but reads past the end of a short file
    small: bool  # keep it in memory, where its eight neighbours will find their halos

    def read(self, window: Window) -> np.ndarray:
        return _whole(self)[window.slices] if self.small else self.decode(window)

    def decode(self, window: Window | None) -> np.ndarray:
        with rasterio.Env(GTIFF_DIRECT_IO=self.direct, **GDAL_OPTIONS):
            dataset = _handle(self.file, threading.get_ident())
            row, col, rows, cols = window or (0, 0, *dataset.shape)
            if self.pixel_interleaved:
                out = np.empty((rows, cols, dataset.count), dataset.dtypes[0]).transpose(2, 0, 1)
            else:
                out = np.empty((dataset.count, rows, cols), dataset.dtypes[0])
            return dataset.read(window=((row, row + rows), (col, col + cols)), out=out)


@lru_cache(maxsize=256)
def _whole(store: GdalStore) -> np.ndarray:
    values = store.decode(None)
    values.flags.writeable = False
    return values
