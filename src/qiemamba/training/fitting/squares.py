"""From squares of ground to what models read: prepared batches, and window means.

Training, distillation and active learning choose their own squares, and all read them through here.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import Labels
from qiemamba.models.base import Batch
from qiemamba.models.parts.means import labelled_means
from qiemamba.models.prepare import Preparation
from qiemamba.scene.view import Block, View

PIXELS_AT_ONCE = 12_000  # prepared together, within the processor's cache


class Square(NamedTuple):
    """A window of a tile, read with a halo, and the pixels of it that are wanted."""

    tile: int
    window: Window
    block: Block
    targets: np.ndarray  # (rows, cols): a class position, or -1 where a pixel is not wanted

    @classmethod
    def wanting(cls, tile: int, window: Window, block: Block, wanted: np.ndarray) -> "Square":
        """For pixels whose classes are not known."""
        return cls(tile, window, block, np.where(wanted, 0, -1))

    @property
    def places(self) -> np.ndarray:
        """(3, wanted pixels): the tile, row and column of each, in reading order."""
        rows, cols = np.nonzero(self.targets >= 0)
        return np.stack(
            [np.full_like(rows, self.tile), rows + self.window.row, cols + self.window.col]
        )


def painted(labels: Labels, members: np.ndarray, window: Window, values: np.ndarray) -> np.ndarray:
    """The window as an image, with `values` at the pixels of `labels[members]` and -1 elsewhere."""
    image = np.full((window.rows, window.cols), -1)
    image[labels.places(members, window)] = values
    return image


def stacked(blocks: Sequence[Block], trim: int = 0) -> list[Tensor]:
    """Each source as float32 (blocks, bands, rows, cols), less `trim` pixels all round."""
    inner, stacks = slice(trim, -trim or None), []
    for name in blocks[0].sources:
        images = [block.sources[name][:, inner, inner].transpose(1, 2, 0) for block in blocks]
        stacks.append(torch.from_numpy(np.stack(images, dtype="float32")).permute(0, 3, 1, 2))
    return stacks


def true_values(squares: Sequence[Square], view: View, trim: int = 0) -> Batch:
    """Squares of one size as a batch, scaled to true values: what a preparation is fitted to."""
    batch = _batch(squares, trim)
    for images, scale in zip(batch.sources, view.scales.values(), strict=True):
        images.mul_(scale)
    return batch


def prepared(squares: Iterable[Square], view: View, preparation: Preparation) -> Iterator[Batch]:
    """The squares in order, prepared a few at a time."""
    for (rows, cols), alike in groupby(squares, lambda square: square.block.hsi.shape[1:]):
        while some := list(islice(alike, max(PIXELS_AT_ONCE // (rows * cols), 1))):
            sources, targets = _batch(some)
            yield Batch(preparation(sources, list(view.scales.values())), targets)


def means_of(squares: Iterable[Square], view: View, preparation: Preparation) -> np.ndarray:
    """Window means (wanted pixels, radii, channels), square by square in reading order."""
    return labelled_means(prepared(squares, view, preparation)).numpy()


def _batch(squares: Sequence[Square], trim: int = 0) -> Batch:
    targets = torch.from_numpy(np.stack([square.targets for square in squares])).long()
    return Batch(stacked([square.block for square in squares], trim), targets)
