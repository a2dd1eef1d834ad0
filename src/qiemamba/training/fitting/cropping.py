"""Reading the ground around labels, and no other, as crops to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import thinned
from qiemamba.models.base import Batch
from qiemamba.models.prepare import Preparation
from qiemamba.progress import note, track
from qiemamba.scene.view import View
from qiemamba.training.fitting.crops import Crops, CropSet
from qiemamba.training.fitting.squares import Square, painted, prepared, true_values

CROP_SIDES = (1, 4, 8, 12, 16, 20, 24)
REREAD_SIDES = (1, 8, 24, 64)
READ_COST = 1500  # a read takes as long as preparing so many more pixels
MOST_CROP_BYTES = 2**30
MOST_BYTES_IDLE = 2**27  # held of crops that are only gone through twice; more are read again
MOST_EXAMPLE_VALUES = 32_000_000


@dataclass(frozen=True)
class Cropping:
    """Squares of `side` that hold all of `labels`, each read with a margin of `radius`."""

    view: View
    labels: Labels
    side: int
    radius: int

    @classmethod
    def affordable(
        cls, view: View, labels: Labels, radius: int, channels: int, seed: int
    ) -> "Cropping":
        """The cropping that reads least, with the labels thinned if memory needs it."""
        each = [cls(view, labels, side, radius) for side in CROP_SIDES]
        smallest, most_pixels = min(each, key=cls.pixels), MOST_CROP_BYTES / (4 * channels)
        excess = smallest.pixels() / most_pixels
        if excess <= 1 and radius:
            return smallest
        if excess <= 1:  # with no halo, the smallest would take a read for each pixel
            return min((one for one in each if one.pixels() <= most_pixels), key=cls._reading_cost)
        labels = thinned(labels, int(len(labels) / excess), seed)
        note(f"To bound memory, this model learns from {len(labels):,} labelled pixels.")
        return cls(view, labels, smallest.side, radius)

    @property
    def padded_side(self) -> int:
        return self.side + 2 * self.radius

    def count(self) -> int:
        return len(np.unique(self.labels.squares(self.side)))

    def pixels(self) -> int:
        return self.count() * self.padded_side**2

    def examples(self) -> Batch:
        """True values of enough of the squares to fit a preparation to."""
        values_each = sum(self.view.counts.values()) * self.padded_side**2
        return true_values(list(self._squares(MOST_EXAMPLE_VALUES // values_each + 1)), self.view)

    def crops(self, preparation: Preparation) -> tuple[Crops, Labels]:
        """The prepared squares, and the labels in the order of their labelled pixels."""
        count, wide = self.count(), self.padded_side
        features = torch.empty(count, wide, wide, sum(preparation.channels))
        targets, start = torch.empty(count, self.side, self.side, dtype=torch.long), 0
        for batch in self.prepared(preparation):
            stop = start + len(batch.targets)
            features[start:stop] = torch.cat(list(batch.sources), dim=1).permute(0, 2, 3, 1)
            targets[start:stop], start = batch.targets, stop
        return Crops(features, targets, preparation.channels), self._in_order()

    def streamed(self, preparation: Preparation) -> tuple[CropSet, Labels]:
        """Like `crops`, to go through in order. If there are many, each pass reads them again."""
        if 4 * sum(preparation.channels) * self.pixels() <= MOST_BYTES_IDLE:
            return self.crops(preparation)
        quickest = min(
            (replace(self, side=side) for side in REREAD_SIDES), key=Cropping._reading_cost
        )
        return _Reread(quickest, preparation), quickest._in_order()

    def _reading_cost(self) -> int:
        return self.count() * (self.padded_side**2 + READ_COST)

    def _in_order(self) -> Labels:
        labels = self.labels
        ordered = labels[np.lexsort((labels.col, labels.row, labels.squares(self.side)))]
        return ordered[np.diff(ordered.squares(1), append=-1) != 0]  # a crop holds a pixel once

    def prepared(self, preparation: Preparation) -> Iterator[Batch]:
        return prepared(self._squares(), self.view, preparation)

    def _squares(self, most: int | None = None) -> Iterator[Square]:
        """Read the squares that hold labels: all of them, or about `most` at random."""
        labels, side = self.labels, self.side
        windows = list(labels.windows(side))
        if most:
            order = np.random.default_rng(0).permutation(len(windows))
            kinds = np.array([labels.target[members[0]] for _, _, members in windows])
            _, firsts = np.unique(kinds[order], return_index=True)  # so that no class is left out
            windows = [windows[index] for index in sorted({*order[:most], *order[firsts]})]
        for tile, tight, members in track(windows, "Reading labelled ground"):
            grid = self.view.tiles[tile].grid
            row, col = min(tight.row, grid.rows - side), min(tight.col, grid.cols - side)
            window = Window(max(row, 0), max(col, 0), side, side)
            block = self.view.read(tile, window, self.radius)
            assert block is not None
            yield Square(
                tile, window, block, painted(labels, members, window, labels.target[members])
            )


@dataclass(frozen=True)
class _Reread(CropSet):
    """Crops that are read from the scene on each pass."""

    cropping: Cropping
    preparation: Preparation

    @property
    def radius(self) -> int:
        return self.cropping.radius

    def in_batches(self) -> Iterator[Batch]:
        return self.cropping.prepared(self.preparation)
