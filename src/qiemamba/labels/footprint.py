"""Remembering roughly which ground was learned from or selected on, so that it is never scored.

Field plots can be confidential, and a footprint travels with a model and its config. So it holds
coarse squares, on a lattice of its own, and never a label's pixel or the corner of an image.
"""

import base64
import json
import math
import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from affine import Affine
from scipy.spatial import KDTree

from qiemamba.cache import digest
from qiemamba.errors import reading
from qiemamba.geo.grid import Grid
from qiemamba.labels.pixels import Labels
from qiemamba.settings import ProtocolSettings

LEAST_SIDE_PX, LEAST_SIDE_M = 8, 8.0
FEWEST_SQUARES = 16  # for a fingerprint. In fewer, trying every pixel would find the labels


class SplitRecipe(NamedTuple):
    """What it takes to draw a split again from the same labels."""

    split: str
    seed: int
    radius: int
    fraction: float = 0.0
    per_class: int = 0

    @classmethod
    def of(cls, settings: ProtocolSettings, radius: int) -> "SplitRecipe":
        shares = settings.train_fraction, settings.train_per_class
        return cls(settings.split, settings.seed, radius, *shares)


@dataclass(frozen=True, eq=False)
class Footprint:
    """The squares of a grid that hold labels. It says nothing of their classes.

    That of a selection also has a fingerprint of its pixels, and the recipe that drew them. Whoever
    has the labels can then find those pixels again, and score the others in the same squares.
    """

    grid: Grid
    side: int
    squares: np.ndarray  # (n, 2): rows and columns, in units of `side`
    fingerprint: str = ""
    recipe: SplitRecipe | None = None

    @classmethod
    def of(cls, labels: Labels) -> "Footprint":
        return cls._around(labels.position, labels.tiles[0].grid)

    @classmethod
    def of_selection(cls, labels: Labels, recipe: SplitRecipe) -> "Footprint":
        return cls.of(labels)._with_fingerprint(labels.position, recipe)

    @classmethod
    def _around(cls, positions: np.ndarray, grid: Grid) -> "Footprint":
        side = max(LEAST_SIDE_PX, round(LEAST_SIDE_M / (grid.pixel_m or math.inf)))
        shift = _past_lattice(grid, side)
        corner = grid.transform @ Affine.translation(-shift[1], -shift[0])
        squares = np.unique((positions + 0.5 + shift) // side, axis=0).astype("int64")
        return cls(replace(grid, transform=corner), side, squares)

    def _with_fingerprint(self, positions: np.ndarray, recipe: SplitRecipe) -> "Footprint":
        if len(self.squares) < FEWEST_SQUARES:
            return self
        return replace(self, fingerprint=_fingerprint(positions), recipe=recipe)

    def text(self) -> str:
        """One word. Several are joined by spaces."""
        grid, steps = self.grid, np.diff(self.squares, axis=0, prepend=0).tolist()
        described = [grid.shape, grid.transform[:6], grid.crs, grid.placed, self.side, steps]
        if self.fingerprint:
            described += [self.fingerprint, self.recipe]
        return base64.urlsafe_b64encode(zlib.compress(json.dumps(described).encode(), 9)).decode()

    @classmethod
    def all_in(cls, text: str) -> list["Footprint"]:
        with reading("The setting selected_on", "what `tune` wrote"):
            return [cls._parse(word) for word in text.split()]

    @classmethod
    def _parse(cls, word: str) -> "Footprint":
        described = json.loads(zlib.decompress(base64.urlsafe_b64decode(word)))
        (rows, cols), transform, crs, placed, side, steps, *selection = described
        grid = Grid(rows, cols, Affine(*transform), crs, placed)
        footprint = cls(grid, side, np.cumsum(steps, axis=0))
        if not selection:
            return footprint
        return replace(footprint, fingerprint=selection[0], recipe=SplitRecipe(*selection[1]))

    def can_place(self, labels: Labels) -> bool:
        """Without georeferencing, only an equal shape suggests the same ground."""
        grid = labels.tiles[0].grid
        return (grid.placed and self.grid.placed) or grid.shape == self.grid.shape

    def is_of(self, labels: Labels) -> bool:
        """Whether these are the very pixels that were selected on."""
        return self.fingerprint == _fingerprint(labels.position) and bool(self.near(labels).all())

    def near(self, labels: Labels, buffer: int = 0) -> np.ndarray:
        """Which labels lie in a square, or within `buffer` pixels of one."""
        centres, grid = (labels.position + 0.5).T, labels.tiles[0].grid
        reach = buffer + self.side / 2
        if grid.placed and self.grid.placed:
            centres = np.array(self.grid.pixels(*grid.xy(*centres), grid.crs))
        elif self.grid.placed:  # its image began somewhere in the first square
            reach += self.side
        distances, _ = KDTree((self.squares + 0.5) * self.side).query(
            np.nan_to_num(centres.T, nan=1e15, posinf=1e15, neginf=1e15),
            p=np.inf,
            distance_upper_bound=reach + 1,
        )
        return distances <= reach + 1e-6


def coarsened(selected_on: str, recipe: SplitRecipe) -> str:
    """`selected_on` as it is written today. Up to format 3, it held every pixel's own place."""
    words = []
    for footprint in Footprint.all_in(selected_on):
        if footprint.side < LEAST_SIDE_PX:
            pixels = footprint.squares
            footprint = Footprint._around(pixels, footprint.grid)._with_fingerprint(pixels, recipe)
        words.append(footprint.text())
    return " ".join(words)


def _past_lattice(grid: Grid, side: int) -> np.ndarray:
    """The rows and columns by which a placed grid's corner is past a round coordinate.

    A plot's image is often cut around the plot, so its corner would give the plot away.
    """
    if not grid.placed:
        return np.zeros(2)
    col, row = ~grid.transform @ (0, 0)
    return -np.array([row, col]) % side


def _fingerprint(positions: np.ndarray) -> str:
    return digest(np.unique(positions, axis=0).astype("<i8").tobytes())
