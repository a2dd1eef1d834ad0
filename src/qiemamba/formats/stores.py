"""Where pixels come from. A store reads a window as (bands, rows, cols), from any thread.

Stores of files hold only a path and its stamp, so they travel cheaply to other processes.
The arrays they return keep the file's own memory order, which saves a transposition.
"""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio

from qiemamba.cache import digest
from qiemamba.geo.grid import Window

Axes = tuple[int, ...]  # the stored axes of bands, rows and columns; without bands if 2-D
Stamp = tuple[str, int, int, int]

GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 32 * 2**20,  # each block is wanted once, so more would only cost memory
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # or each of a thousand tiles lists them all
}
PIXELS_ONLY = {"georef_sources": "NONE"}  # parsing a CRS is most of opening a GeoTIFF
SLAB_BYTES = 2**24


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

        values = np.empty_like(_cut(mapped(), self.axes, window), subok=False)
        outer = self.axes.index(0) + 3 - len(self.axes)  # the axis that varies slowest on disk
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


def _open(path: str) -> Any:
    options = PIXELS_ONLY if path.lower().endswith((".tif", ".tiff")) else {}
    return rasterio.open(path, sharing=False, **options)


@lru_cache(maxsize=64)
def _handle(file: Stamp, thread: int) -> Any:
    return _open(file[0])


@dataclass(frozen=True)
class GdalStore:
    file: Stamp
    pixel_interleaved: bool
    direct: bool  # bypass GDAL's blocks, which is faster but reads past the end of a short file
    keep_open: bool  # an open file holds on to its last decoded block

    def read(self, window: Window) -> np.ndarray:
        with rasterio.Env(GTIFF_DIRECT_IO=self.direct, **GDAL_OPTIONS):
            if self.keep_open:
                return self._read(_handle(self.file, threading.get_ident()), window)
            with _open(self.file[0]) as dataset:
                return self._read(dataset, window)

    def _read(self, dataset: Any, window: Window) -> np.ndarray:
        row, col, rows, cols = window
        if self.pixel_interleaved:
            out = np.empty((rows, cols, dataset.count), dataset.dtypes[0]).transpose(2, 0, 1)
        else:
            out = np.empty((dataset.count, rows, cols), dataset.dtypes[0])
        return dataset.read(window=((row, row + rows), (col, col + cols)), out=out)
