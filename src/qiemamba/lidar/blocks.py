"""A sparse raster on disk, in square blocks."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qiemamba.geo.grid import Window

BITS = 8
SIDE = 2**BITS  # so that a block's cells are numbered by 16 bits


class Key(NamedTuple):
    """Which block: its row and column among the blocks."""

    row: int
    col: int

    def __str__(self) -> str:
        return f"{self.row}_{self.col}"

    @property
    def window(self) -> Window:
        return Window(self.row * SIDE, self.col * SIDE, SIDE, SIDE)


def block_keys(window: Window) -> list[Key]:
    rows = range(window.row // SIDE, (window.row + window.rows - 1) // SIDE + 1)
    cols = range(window.col // SIDE, (window.col + window.cols - 1) // SIDE + 1)
    return [Key(row, col) for row in rows for col in cols]


@dataclass(frozen=True)
class BlockRaster:
    """One file of bare values a block. A block that was never written reads as `fill`."""

    folder: Path
    count: int
    fill: float = np.nan
    dtype: str = "float32"

    def path(self, key: Key) -> Path:
        return self.folder / f"{key}.block"

    def has(self, key: Key) -> bool:
        return self.path(key).exists()

    def write(self, key: Key, values: np.ndarray) -> None:
        self.folder.mkdir(exist_ok=True)
        self.path(key).write_bytes(np.ascontiguousarray(values, self.dtype).data)

    def read(self, window: Window) -> np.ndarray:
        values = np.empty((self.count, window.rows, window.cols), self.dtype)
        for key in block_keys(window):
            common = key.window.overlap(window)
            assert common is not None
            if self.has(key):
                block = np.memmap(self.path(key), self.dtype, "r", shape=(self.count, SIDE, SIDE))
                values[common.within(window)] = block[common.within(key.window)]
            else:
                values[common.within(window)] = self.fill
        return values
