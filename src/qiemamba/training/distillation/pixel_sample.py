"""A bounded sample of a scene's pixels, labelled or not, for `qie` to be taught on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

from qiemamba.geo.grid import Window
from qiemamba.geo.sampling import SIDE, sample_windows
from qiemamba.labels.pixels import Labels, runs
from qiemamba.labels.splits import nearest
from qiemamba.models.parts.means import MEAN_REACH, window_means
from qiemamba.models.prepare import Preparation
from qiemamba.progress import track
from qiemamba.scene.view import View

UNLABELLED = -1
WINDOWS_APART = 2 * MEAN_REACH  # pixels further apart than this have windows that do not overlap


@dataclass(frozen=True, eq=False)
class Ground:
    """Whole squares of a scene, as a list of pixels."""

    pixels: Labels  # where they lie. Most targets are UNLABELLED
    means: np.ndarray  # (pixels, radii, channels)

    @classmethod
    def read(cls, view: View, preparation: Preparation, labels: Labels, most: int) -> "Ground":
        """About `most` pixels: first from squares that hold labels, then from anywhere."""
        places, means, scales = [], [], list(view.scales.values())
        for tile, window in track(_squares(view, labels, most // 2), "Reading the scene"):
            block = view.read(tile, window, MEAN_REACH)
            if block is None:
                continue
            rows, cols = np.nonzero(block.valid)
            prepared = preparation.of_stored(block.sources.values(), scales)
            means.append(window_means(prepared)[0, rows, cols])
            places.append([np.full(len(rows), tile), rows + window.row, cols + window.col])
            if sum(map(len, means)) >= most:
                break
        tiles, rows, cols = np.concatenate(places, axis=1)
        unlabelled = np.full(len(tiles), UNLABELLED)
        pixels = Labels(labels.name, labels.classes, labels.tiles, tiles, rows, cols, unlabelled)
        found = positions_in(labels, pixels)
        targets = np.where(found >= 0, labels.target[found], UNLABELLED)
        return cls(replace(pixels, target=targets), torch.cat(means).numpy())

    def away_from(self, unseen: Labels) -> "Ground":
        """Without the pixels whose windows overlap those of `unseen`."""
        if not len(unseen):
            return self
        kept = nearest(self.pixels, unseen)[0] > WINDOWS_APART
        return Ground(self.pixels[kept], self.means[kept])

    def neighbours(self, down: int, right: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices of the pixels that have a neighbour at this offset, and of those neighbours."""
        moved = replace(self.pixels, row=self.pixels.row + down, col=self.pixels.col + right)
        found = positions_in(self.pixels, moved)
        return np.flatnonzero(found >= 0), found[found >= 0]


def positions_in(listed: Labels, wanted: Labels) -> np.ndarray:
    """For each wanted pixel, the index of the same pixel of the same tile in `listed`, or -1."""
    keys, sought = listed.fixed_squares(1), wanted.fixed_squares(1)
    order = np.argsort(keys, kind="stable")
    found = order[np.searchsorted(keys, sought, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[found] == sought, found, -1)


def _squares(view: View, labels: Labels, labelled_pixels: int) -> Iterator[tuple[int, Window]]:
    """Each square once, with enough of those that hold labels to cover `labelled_pixels` first."""
    anywhere = sample_windows([tile.grid.window for tile in view.tiles])
    given = set()
    for square in chain(_labelled_squares(view, labels, labelled_pixels), anywhere):
        if square not in given:
            given.add(square)
            yield square


def _labelled_squares(view: View, labels: Labels, pixels: int) -> Iterator[tuple[int, Window]]:
    firsts = [members[0] for members in runs(labels.fixed_squares(SIDE))]
    for first in np.random.default_rng(0).permutation(firsts):
        tile, square = labels.fixed_square(first, SIDE)
        window = square.overlap(view.tiles[tile].grid.window)
        assert window is not None
        yield tile, window
        pixels -= window.rows * window.cols
        if pixels <= 0:
            return
