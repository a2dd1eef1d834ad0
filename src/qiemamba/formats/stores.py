"""Where pixels come from. A store reads a window as (bands, rows, cols), from any thread.

Stores of files hold nothing open themselves, so they are cheap to send to other processes.
The arrays they return keep the file's own memory order, which saves a transposition.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Interleaving

from qiemamba.cache import digest
from qiemamba.call import current_call
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.gdal_opening import OpenDatasets, dataset_of
from qiemamba.geo.decoded import read_parts
from qiemamba.geo.grid import Window

Axes = tuple[int, ...]  # the stored axes of bands, rows and columns; without bands if 2-D

GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 32 * 2**20,  # each block is wanted once, so more would only cost memory
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # or each of a thousand tiles lists them all
}
PIXELS_ONLY = {"georef_sources": "NONE"}  # parsing a CRS is most of opening a GeoTIFF
TIFFS = (".tif", ".tiff")
SLAB_BYTES = 2**24
FEWEST_THREADED_BYTES = 2**22
LARGEST_PAIRED_BLOCK = 56 * 2**20  # bytes: 256 pixels a side of 426 bands
GROUP_BANDS = 32
FEWEST_PART_ROWS = 64
KEY_SIDE = 128  # rows of an array that are read at once, to compute its digest


def cut(array: Any, axes: Axes, window: Window) -> np.ndarray:
    """A window of anything that slices like an array."""
    index = [slice(None)] * len(array.shape)
    _, index[axes[-2]], index[axes[-1]] = window.slices
    values = _bands_first(np.asarray(array[tuple(index)]), axes)
    values.flags.writeable = False  # it may be a view of the user's own array
    return values


def _bands_first(values: np.ndarray, axes: Axes) -> np.ndarray:
    """A view as (bands, rows, cols). Any axis that is not among `axes` has length 1."""
    spare = [axis for axis in range(values.ndim) if axis not in axes]
    values = values.transpose(*spare, *axes)[(0,) * len(spare)]
    return values if len(axes) == 3 else values[None]


@dataclass(frozen=True, eq=False, repr=False)
class MemoryStore:
    """An array of the caller's, which may be lazy."""

    array: Any
    axes: Axes

    def read(self, window: Window) -> np.ndarray:
        return cut(self.array, self.axes, window)

    def __repr__(self) -> str:
        whole = Window(0, 0, *(self.array.shape[axis] for axis in self.axes[-2:]))
        pieces = map(self.read, whole.pieces(KEY_SIDE, 4 * KEY_SIDE))
        return digest(*(digest(piece.tobytes()) for piece in pieces))


@dataclass(frozen=True)
class RawStore:
    """An uncompressed array in a file: ENVI or .npy. Its first axis varies slowest."""

    file: File
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    axes: Axes

    @property
    def end(self) -> int:
        return self.offset + self._span(self.shape)

    def read(self, window: Window) -> np.ndarray:
        self.file.prefetch()
        starts, shape = [0] * len(self.shape), list(self.shape)
        rows, cols = self.axes[-2:]
        starts[rows], starts[cols], shape[rows], shape[cols] = window
        first = self.offset + int(np.dot(starts, self.strides))
        values = np.empty(shape, self.dtype)
        step = SLAB_BYTES // self.strides[0] + 1
        is_sparse = 2 * self._span([1, *shape[1:]]) < self.strides[0]
        if is_sparse and not isinstance(self.file, LocalFile):
            step = 1  # a longer range would be mostly the unwanted bytes between lines
        for start in range(0, len(values), step):
            slab = values[start : start + step]
            content = self._bytes(first + start * self.strides[0], self._span(slab.shape))
            slab[...] = np.ndarray(slab.shape, self.dtype, content, strides=self.strides)
        return _bands_first(values, self.axes)

    def _span(self, shape: Any) -> int:
        """The bytes from the first value of a part of this shape to the end of its last."""
        steps = ((side - 1) * stride for side, stride in zip(shape, self.strides, strict=True))
        return sum(steps) + np.dtype(self.dtype).itemsize

    def _bytes(self, start: int, count: int) -> Any:
        if isinstance(self.file, LocalFile):
            # Mapped anew for each slab, so that pages already seen do not stay resident.
            return np.memmap(self.file.location, "uint8", "r", start, count)
        with self.file.open() as stream:
            stream.seek(start)
            return stream.read(count)


def plain_strides(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))


@dataclass(frozen=True)
class GdalStore:
    file: File
    indexes: tuple[int, ...]  # GDAL's numbers of the bands to read
    dtype: str
    pixel_interleaved: bool = False
    direct: bool = False  # bypass GDAL's blocks: faster, but reads past the end of a short file
    keep_open: bool = False  # until the call ends, which saves opening it and its last block
    behind: tuple[object, ...] = ()  # further files that decide its content

    def read(self, window: Window) -> np.ndarray:
        if self.keep_open and not current_call() and self.file.suffix not in TIFFS:
            return self._read_in_parts(window)
        with self._open(window) as dataset:
            if not isinstance(self.file, LocalFile) and _cuts_plain_lines(dataset, window):
                self.file.prefetch()  # for the windows that follow
            return self._read(dataset, self.indexes, window)

    def _read_in_parts(self, window: Window) -> np.ndarray:
        """Keep decoded parts where the file cannot be kept open, which is outside a call.

        Formats such as JPEG 2000 would otherwise decode a large block again for each small window.
        """
        whole, (rows, cols) = _layout(self.file)
        rows *= math.ceil(FEWEST_PART_ROWS / rows)
        pixel_bytes = self._size(Window(0, 0, 1, 1))
        return read_parts(replace(self, keep_open=False), whole, (rows, cols), pixel_bytes, window)

    def band_groups(self, window: Window) -> Iterator[np.ndarray]:
        """Bands in groups. GDAL keeps an open file's last block, so it is decoded only once."""
        count = len(self.indexes)
        step = count if self._size(window) <= 2 * LARGEST_PAIRED_BLOCK else GROUP_BANDS
        with self._open(window) as dataset:
            for start in range(0, count, step):
                yield self._read(dataset, self.indexes[start : start + step], window)

    def _size(self, window: Window) -> int:
        return window.rows * window.cols * len(self.indexes) * np.dtype(self.dtype).itemsize

    def _read(self, dataset: Any, indexes: tuple[int, ...], window: Window) -> np.ndarray:
        if self.pixel_interleaved:
            out = np.empty((window.rows, window.cols, len(indexes)), self.dtype).transpose(2, 0, 1)
        else:
            out = np.empty((len(indexes), window.rows, window.cols), self.dtype)
        if len(set(dataset.dtypes)) == 1:
            return dataset.read(indexes, window=window.ranges, out=out)
        for index, band in zip(indexes, out, strict=True):
            band[...] = dataset.read(index, window=window.ranges)
        return out

    @contextmanager
    def _open(self, window: Window) -> Iterator[Any]:
        with rasterio.Env(GTIFF_DIRECT_IO=self.direct, **GDAL_OPTIONS):
            options, call = _options(self.file), current_call()
            if self.keep_open and call:
                with call.keep(OpenDatasets).borrowed(self, self.file, **options) as dataset:
                    yield dataset
                return
            is_tiff = self.file.suffix in TIFFS and isinstance(self.file, LocalFile)
            if is_tiff and FEWEST_THREADED_BYTES <= self._size(window) <= 2 * LARGEST_PAIRED_BLOCK:
                options["num_threads"] = "ALL_CPUS"
            with dataset_of(self.file, **options) as dataset:
                yield dataset


@lru_cache(maxsize=64)
def _layout(file: File) -> tuple[Window, tuple[int, int]]:
    """A dataset's whole window, and the rows and columns of its blocks."""
    with dataset_of(file) as dataset:
        return Window(0, 0, *dataset.shape), dataset.block_shapes[0]


def _cuts_plain_lines(dataset: Any, window: Window) -> bool:
    """Whether the dataset is stored as uncompressed lines, of which the window wants only part."""
    return not dataset.compression and window.cols < dataset.width == dataset.block_shapes[0][1]


def decoded_together(dataset: Any) -> tuple[int, int]:
    """The rows and columns of a compressed dataset that are best decoded at once.

    GDAL takes a cube's tile apart band by band, which costs more than decoding it. Its threaded
    reader copies whole pixels instead, but is used only for two blocks or more.
    """
    rows, cols = dataset.block_shapes[0]
    size = rows * cols * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    is_cube = dataset.count > GROUP_BANDS and dataset.interleaving is Interleaving.pixel
    if is_cube and cols < dataset.width and size <= LARGEST_PAIRED_BLOCK:
        return rows, 2 * cols
    return rows, cols


@dataclass(frozen=True)
class GdalMask:
    """The mask that a dataset keeps apart from its bands, inside the file or beside it."""

    file: File
    indexes: tuple[int, ...]

    def read(self, window: Window) -> np.ndarray:
        with rasterio.Env(**GDAL_OPTIONS), dataset_of(self.file, **_options(self.file)) as dataset:
            masks = dataset.read_masks(self.indexes, window=window.ranges)
        return masks.min(axis=0, keepdims=True)


def _options(file: File) -> dict[str, Any]:
    return {"sharing": False, **(PIXELS_ONLY if file.suffix in TIFFS else {})}
