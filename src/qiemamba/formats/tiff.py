"""The two usual layouts of a cube in a TIFF, read about twice as fast as GDAL reads them.

GDAL takes each block apart band by band. A model wants whole pixels, which is how they are stored.
"""

import math
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from rasterio.enums import Compression, Interleaving

from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.inflating import inflate
from qiemamba.geo.grid import Window
from qiemamba.geo.store import Store

LARGEST_BLOCK = 2**30  # bytes


def pixel_store(dataset: Any, file: File) -> Store | None:
    """A store of all bands, if they lie pixel by pixel in plain strips or in deflated blocks."""
    if not (isinstance(file, LocalFile) and _holds_whole_pixels(dataset, file)):
        return None
    pixel = np.dtype((np.dtype(dataset.dtypes[0]).newbyteorder("<"), dataset.count))
    rows, cols = dataset.block_shapes[0]
    block_bytes, offsets = rows * cols * pixel.itemsize, _offsets(dataset)
    if not offsets.all() or block_bytes > LARGEST_BLOCK:  # a sparse file leaves blocks out
        return None
    predictor = dataset.tags(ns="IMAGE_STRUCTURE").get("PREDICTOR", "1")
    if dataset.compression is Compression.deflate and predictor in ("1", "2"):
        whole = Window(0, 0, *dataset.shape)
        return DeflatedBlocks(file, pixel, whole, (rows, cols), predictor == "2", offsets)
    is_one_run = cols == dataset.width and (np.diff(offsets[:, 0]) == block_bytes).all()
    if is_one_run and not dataset.compression:
        return PlainStrips(file, pixel, int(offsets[0, 0]), cols)
    return None


def _holds_whole_pixels(dataset: Any, file: File) -> bool:
    return (
        dataset.driver == "GTiff"
        and (dataset.count == 1 or dataset.interleaving is Interleaving.pixel)
        and "NBITS" not in dataset.tags(1, ns="IMAGE_STRUCTURE")
        and file.head(2) == b"II"  # little-endian
    )


def _offsets(dataset: Any) -> np.ndarray:
    """Where each block starts in the file, or 0: (blocks down, blocks across)."""
    down, across = np.ceil(np.divide(dataset.shape, dataset.block_shapes[0])).astype(int)
    items = (f"BLOCK_OFFSET_{col}_{row}" for row in range(down) for col in range(across))
    offsets = [int(dataset.get_tag_item(item, "TIFF", 1) or 0) for item in items]
    return np.reshape(offsets, (down, across))


@dataclass(frozen=True)
class PlainStrips:
    file: LocalFile
    pixel: np.dtype  # all bands
    offset: int
    cols: int

    def read(self, window: Window) -> np.ndarray:
        values = np.empty((window.rows, window.cols), self.pixel)
        runs = values[None] if window.cols == self.cols else values
        with self.file.location.open("rb") as stream:
            for row, run in enumerate(runs, window.row):
                stream.seek(self.offset + (row * self.cols + window.col) * self.pixel.itemsize)
                if stream.readinto(run) < run.nbytes:
                    raise ValueError("it ends before its last pixel")
        return values.transpose(2, 0, 1)


@dataclass(frozen=True)
class DeflatedBlocks:
    file: LocalFile
    pixel: np.dtype  # all bands
    whole: Window
    block: tuple[int, int]
    differenced: bool  # each pixel is stored less the one to its left in its block
    offsets: np.ndarray = field(repr=False, compare=False)

    def read(self, window: Window) -> np.ndarray:
        down = _blocks_crossed(window.row, window.rows, self.block[0])
        across = _blocks_crossed(window.col, window.cols, self.block[1])
        with self.file.open() as stream:
            columns = [self._column(stream, down, col) for col in across]
        values = (columns[0] if len(columns) == 1 else np.hstack(columns)).transpose(2, 0, 1)
        wanted = values[window.moved(-down[0] * self.block[0], -across[0] * self.block[1]).slices]
        return wanted.copy(order="K") if wanted.size < values.size / 2 else wanted

    def _column(self, stream: BinaryIO, down: range, col: int) -> np.ndarray:
        """Decode some blocks of one column, one below the other: (rows, cols, bands)."""
        rows, cols = self.block
        blocks = np.empty((len(down), rows, cols), self.pixel)
        for row, block in zip(down, blocks, strict=True):
            stream.seek(self.offsets[row, col])
            inflate(stream, block, block[: self.whole.rows - row * rows].nbytes)
        values = blocks.reshape(len(down) * rows, cols, -1)
        if self.differenced:
            _accumulate(values.view(f"<u{values.itemsize}"))
        return values


def _blocks_crossed(start: int, length: int, side: int) -> range:
    return range(start // side, (start + length - 1) // side + 1)


def _accumulate(values: np.ndarray) -> None:
    """`cumsum` along axis 1, in place and much faster: within short runs, then from run to run."""
    cols = values.shape[1]
    run = math.isqrt(cols)
    for col in range(1, run):
        values[:, col::run] += values[:, col - 1 : -1 : run]
    for start in range(run, cols, run):
        values[:, start : start + run] += values[:, start - 1 : start]
