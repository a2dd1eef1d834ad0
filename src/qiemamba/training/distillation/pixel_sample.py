"""The sample of a scene's pixels, most of them unlabelled, that get soft targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from qiemamba.geo.grid import Window
from qiemamba.geo.indexing import indices_by_key
from qiemamba.geo.sampling import SIDE, sample_windows
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import nearest
from qiemamba.models.prepare import Preparation
from qiemamba.models.windows import MEAN_REACH
from qiemamba.progress import track
from qiemamba.scene.view import View
from qiemamba.training.fitting.squares import Square, means_of

UNLABELLED = -1
WINDOWS_APART = 2 * MEAN_REACH  # pixels further apart than this have windows that do not overlap


@dataclass(frozen=True, eq=False)
class PixelSample:
    """Whole squares of a scene, as a list of pixels."""

    pixels: Labels  # where they lie. Most targets are UNLABELLED
    means: np.ndarray  # (pixels, radii, channels)

    @classmethod
    def read(cls, view: View, preparation: Preparation, labels: Labels, most: int) -> "PixelSample":
        """About `most` pixels: first from squares that hold labels, then from anywhere."""
        places, means = [], []
        for tile, window in track(_squares(view, labels, most // 2), "Reading the scene"):
            if block := view.read(tile, window, MEAN_REACH):
                square = Square.wanting(tile, window, block, block.valid)
                means.append(means_of([square], view, preparation))
                places.append(square.places)
            if sum(map(len, means)) >= most:
                break
        tiles, rows, cols = np.concatenate(places, axis=1)
        unlabelled = np.full(len(tiles), UNLABELLED)
        pixels = Labels(labels.name, labels.classes, labels.tiles, tiles, rows, cols, unlabelled)
        found = positions_in(labels, pixels)
        targets = np.where(found >= 0, labels.target[found], UNLABELLED)
        return cls(replace(pixels, target=targets), np.concatenate(means))

    def __getitem__(self, chosen: np.ndarray) -> "PixelSample":
        return PixelSample(self.pixels[chosen], self.means[chosen])

    def distance_to_unseen(self, test: Labels, train: Labels) -> np.ndarray:
        """For each pixel, how many pixels away the nearest unseen test ground is.

        A test pixel is unseen if its window overlaps no training pixel's.
        """
        unseen = test[nearest(test, train)[0] > WINDOWS_APART]
        return nearest(self.pixels, unseen)[0] if len(unseen) else np.full(len(self.pixels), np.inf)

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
    firsts = [members[0] for members in indices_by_key(labels.fixed_squares(SIDE))]
    for first in np.random.default_rng(0).permutation(firsts):
        tile, square = labels.fixed_square(first, SIDE)
        window = square.overlap(view.tiles[tile].grid.window)
        assert window is not None
        yield tile, window
        pixels -= window.rows * window.cols
        if pixels <= 0:
            return
