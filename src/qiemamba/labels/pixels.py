"""Labelled pixels, held as a list so that their cost does not grow with the scene."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.indexing import connected_components, indices_by_key
from qiemamba.labels.classes import Classes

if TYPE_CHECKING:
    from qiemamba.formats.vectors import Features

L = TypeVar("L", bound="Labels")


@dataclass(frozen=True, eq=False)
class Labels:
    """One entry a labelled pixel, in reading order. `target` is a position in `classes`."""

    name: str
    classes: Classes
    tiles: Sequence[Tile]
    tile: np.ndarray
    row: np.ndarray
    col: np.ndarray
    target: np.ndarray
    feature: np.ndarray | None = None  # which polygon or point; None for a raster's labels
    features: "Features | None" = None  # those polygons and points; a raster's patches follow them
    feature_groups: np.ndarray | None = None  # the group of each feature
    feature_points: np.ndarray | None = None  # whether each feature is a single point
    feature_group_names: np.ndarray | None = None  # from the user's group column, if any
    suggested: bool = False  # `suggest` chose some of the places, so they are no fair test
    field: str | None = None  # the column that held the classes
    piece: np.ndarray | None = None  # each pixel's group, once the largest have been cut up
    cut: np.ndarray | None = None  # whether its group is such a piece

    def __str__(self) -> str:
        return self.name

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        columns: Any = {name: column[chosen] for name, column in self._columns().items()}
        return replace(self, **columns)

    def _columns(self) -> dict[str, np.ndarray]:
        names = "tile", "row", "col", "target", "feature", "piece", "cut"
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    @property
    def grouped(self) -> bool:
        """Whether the user said which features belong together."""
        return self.feature_group_names is not None

    @property
    def corrected(self) -> int:
        """How many features were corrected after a model doubted them."""
        return self.features.corrected if self.features else 0

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.target, minlength=len(self.classes))

    @staticmethod
    def joined(parts: Sequence[L]) -> L:
        """Parts of one set of labels, end to end."""
        names = parts[0]._columns()
        columns: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in names}
        return replace(parts[0], **columns)

    def evenly(self, most: int) -> "Labels":
        """An even sample of at most `most` pixels."""
        return self[np.arange(0, len(self), len(self) // most + 1)]

    def present(self) -> "Labels":
        """Without the classes that have no pixel. The others keep their codes."""
        kept, target = np.unique(self.target, return_inverse=True)
        return replace(self, classes=self.classes.only(kept.tolist()), target=target)

    def among(self, classes: Classes, all_new: bool = False) -> "Labels":
        """The same labels, numbered as in `classes`, which gains any class that it lacks."""
        joined, positions = classes.met_with(self.classes, self.name, all_new)
        return replace(self, classes=joined, target=np.array(positions, "int32")[self.target])

    def once(self) -> "Labels":
        """The labels with each place on the ground once, from the first tile that has it."""
        return self if self.firsts.all() else self[self.firsts]

    @cached_property
    def firsts(self) -> np.ndarray:
        """Which entries `once` keeps."""
        kept = np.zeros(len(self), bool)
        kept[np.unique(self.squares(1), return_index=True)[1]] = True
        if len(self.tiles) == 1 or not len(self):
            return kept
        kept &= self._in_first_tile(self.place)
        if self.feature is not None and self.feature_points is not None:
            # On grids that are shifted against each other, one point has two pixel centres.
            kept &= self._in_first_tile(self.feature) | ~self.feature_points[self.feature]
        return kept

    def _in_first_tile(self, keys: np.ndarray) -> np.ndarray:
        first = np.full(keys.max() + 1, len(self.tiles))
        np.minimum.at(first, keys, self.tile)
        return self.tile == first[keys]

    @property
    def place(self) -> np.ndarray:
        """A number for each `position`, counted in reading order."""
        return numbered_places(self.position)

    @cached_property
    def position(self) -> np.ndarray:
        """Where each pixel lies on the ground: (n, 2) rows and columns of the first tile's grid."""
        position = np.empty((len(self), 2), "int64")
        for members in indices_by_key(self.tile):
            grid = self.tiles[self.tile[members[0]]].grid
            x, y = grid.xy(self.row[members] + 0.5, self.col[members] + 0.5)
            on_first = np.stack(self.tiles[0].grid.pixels(x, y, grid.crs), axis=1)
            position[members] = np.floor(on_first + 1e-5)
        return position

    @cached_property
    def group(self) -> np.ndarray:
        """Pixels that must stay on one side of a split share a number."""
        if self.piece is not None:
            return self.piece
        if self.feature_groups is not None:
            return self.feature_groups[self.feature]
        return self._regions()

    def _regions(self) -> np.ndarray:
        """A number for each patch of one class, whose pixels touch at a side or a corner."""
        rows, cols = (self.position - self.position.min(axis=0) + 1).T
        height, width = rows.max() + 2, cols.max() + 2
        keys = (self.target * height + rows) * width + cols  # each class has a sheet of its own
        places, place = np.unique(keys, return_inverse=True)
        links = []
        for step in (1, width - 1, width, width + 1):  # to the right, and the three below
            found = np.searchsorted(places, places + step).clip(max=len(places) - 1)
            start = np.flatnonzero(places[found] == places + step)
            links.append(np.stack([start, found[start]]))
        return connected_components(len(places), *np.concatenate(links, axis=1))[place]

    def squares(self, side: int) -> np.ndarray:
        """For each pixel, a number for the square of its tile that it lies in.

        Squares start at the corner of the tile's labels, so unlabelled borders change nothing.
        """
        rows, cols = self.row.astype("int64"), self.col.astype("int64")
        for members in indices_by_key(self.tile):
            rows[members] -= rows[members].min()
            cols[members] -= cols[members].min()
        return square_numbers(self.tile, rows, cols, side)

    def fixed_squares(self, side: int) -> np.ndarray:
        """As `squares`, but from the tile's corner, so that other labels get the same numbers."""
        return square_numbers(self.tile, self.row, self.col, side)

    def fixed_square(self, index: int, side: int) -> tuple[int, Window]:
        """The tile and window of one pixel's fixed square, which may reach past the tile."""
        row, col = int(self.row[index]), int(self.col[index])
        return int(self.tile[index]), Window(row - row % side, col - col % side, side, side)

    def windows(self, side: int) -> Iterator[tuple[int, Window, np.ndarray]]:
        """Yield (tile, window, members): tight windows, at most `side` wide, around all pixels."""
        for members in indices_by_key(self.squares(side)):
            window = Window.around(self.row[members] + 0.5, self.col[members] + 0.5)
            yield int(self.tile[members[0]]), window, members

    def places(self, members: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of some pixels, counted from the corner of `window`."""
        return self.row[members] - window.row, self.col[members] - window.col


def square_numbers(tile: np.ndarray, row: np.ndarray, col: np.ndarray, side: int) -> np.ndarray:
    """A number for each pixel's square, rising by tile and then in reading order."""
    tile, row, col = (column.astype("int64") for column in (tile, row, col))
    return (tile << 42) + (row // side << 21) + col // side


def numbered_places(places: np.ndarray) -> np.ndarray:
    """A number for each distinct one of (n, 2) rows and columns, counted in reading order."""
    rows, cols = (np.unique(axis, return_inverse=True)[1] for axis in places.T)
    return np.unique(rows * len(places) + cols, return_inverse=True)[1]


def class_counts(classes: Classes, targets: np.ndarray) -> str:
    counts = zip(classes.names, np.bincount(targets, minlength=len(classes)), strict=True)
    return ", ".join(f"{name}: {count}" for name, count in counts if count)
