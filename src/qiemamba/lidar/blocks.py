"""A sparse raster on disk, in square blocks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Window

SIDE = 256  # so that a block's cells are numbered by 16 bits
Key = tuple[int, int]


@dataclass(frozen=True)
class Blocks:
    """One .npy file a block."""

    folder: Path
    count: int
    fill: float = np.nan

    def write(self, key: Key, values: np.ndarray) -> None:
        self.folder.mkdir(exist_ok=True)
        np.save(self.folder / f"{key[0]}_{key[1]}.npy", values.reshape(self.count, SIDE, SIDE))

    def read(self, window: Window) -> np.ndarray:
        values = np.full((self.count, window.rows, window.cols), self.fill, "float32")
        for key in block_keys(window):
            path, common = self.folder / f"{key[0]}_{key[1]}.npy", block_window(key).overlap(window)
            if common and path.exists():
                values[common.within(window)] = np.load(path, "r")[common.within(block_window(key))]
        return values


@dataclass(frozen=True)
class Part:
    """The store of one tile: a window of the blocks."""

    blocks: Blocks
    place: Window

    def read(self, window: Window) -> np.ndarray:
        if not self.blocks.folder.is_dir():
            raise InputError(
                f"The point-cloud cache {self.blocks.folder} is missing on this machine. "
                "Open the scene again, with QIEMAMBA_CACHE on a disk that all workers share."
            )
        return self.blocks.read(window.moved(self.place.row, self.place.col))


def block_window(key: Key) -> Window:
    return Window(key[0] * SIDE, key[1] * SIDE, SIDE, SIDE)


def block_keys(window: Window) -> list[Key]:
    rows = range(window.row // SIDE, (window.row + window.rows - 1) // SIDE + 1)
    cols = range(window.col // SIDE, (window.col + window.cols - 1) // SIDE + 1)
    return [(row, col) for row in rows for col in cols]
