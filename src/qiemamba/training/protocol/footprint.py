"""Remembering which ground has been learned from or chosen on, so that it is never scored."""

import base64
import json
import zlib
from dataclasses import dataclass

import numpy as np
from affine import Affine
from scipy.spatial import KDTree

from qiemamba.errors import reading
from qiemamba.geo.grid import Grid
from qiemamba.labels.pixels import Labels


@dataclass(frozen=True, eq=False)
class Footprint:
    """The squares of a grid that hold labels. It says nothing of their classes."""

    grid: Grid
    side: int
    squares: np.ndarray  # (n, 2): rows and columns, in units of `side`

    @classmethod
    def of(cls, labels: Labels, side: int = 1) -> "Footprint":
        return cls(labels.tiles[0].grid, side, np.unique(labels.position // side, axis=0))

    def text(self) -> str:
        """One word. Several are joined by spaces."""
        grid, steps = self.grid, np.diff(self.squares, axis=0, prepend=0)
        described = [
            grid.shape,
            grid.transform[:6],
            grid.crs,
            grid.placed,
            self.side,
            steps.tolist(),
        ]
        return base64.urlsafe_b64encode(zlib.compress(json.dumps(described).encode(), 9)).decode()

    @classmethod
    def all_in(cls, text: str) -> list["Footprint"]:
        with reading("The setting selected_on", "what `tune` wrote"):
            return [cls._parse(word) for word in text.split()]

    @classmethod
    def _parse(cls, word: str) -> "Footprint":
        described = json.loads(zlib.decompress(base64.urlsafe_b64decode(word)))
        (rows, cols), transform, crs, placed, side, steps = described
        return cls(
            Grid(rows, cols, Affine(*transform), crs, placed), side, np.cumsum(steps, axis=0)
        )

    def can_place(self, labels: Labels) -> bool:
        """Without georeferencing, only an equal shape suggests the same ground."""
        grid = labels.tiles[0].grid
        return (grid.placed and self.grid.placed) or grid.shape == self.grid.shape

    def near(self, labels: Labels, buffer: int = 0) -> np.ndarray:
        """Which labels lie in a square, or within `buffer` pixels of one."""
        centres, grid = (labels.position + 0.5).T, labels.tiles[0].grid
        if grid.placed and self.grid.placed:
            centres = np.array(self.grid.pixels(*grid.xy(*centres), grid.crs))
        reach = buffer + self.side / 2
        distances, _ = KDTree((self.squares + 0.5) * self.side).query(
            np.nan_to_num(centres.T, nan=1e15, posinf=1e15, neginf=1e15),
            p=np.inf,
            distance_upper_bound=reach + 1,
        )
        return distances <= reach
