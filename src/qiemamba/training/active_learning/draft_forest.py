"""The quick learner: the committee's forest alone, refitted in a moment as labels come in."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from cachetools import LRUCache, cached

from qiemamba.assessment.drawing import taking_turns, turns
from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import Labels, runs
from qiemamba.models.base import Batch
from qiemamba.models.baselines.forest import grown_forest
from qiemamba.models.channels import PREPARATION
from qiemamba.models.parts.means import MEAN_REACH, window_means
from qiemamba.models.prepare import Preparation
from qiemamba.progress import track
from qiemamba.scene.view import Block, View
from qiemamba.settings import NetworkSettings

TREES = 40
SIDE = 4  # of the squares that labels are read in
FITTING_REACH = 3  # the preparation is fitted to the ground this near a label
MOST_PIXELS = 3000
MOST_A_CLASS = 500
MOST_SQUARES = 1000
MOST_VALUES = 80_000_000  # in all the squares
VALUES_AT_ONCE = 4_000_000
KEPT_BYTES = 384 * 2**20


class Blocks:
    """Reads windows with the halo that the learner needs, and keeps the latest in memory."""

    def __init__(self, view: View) -> None:
        self.view = view
        kept: LRUCache[Any, Block | None] = LRUCache(KEPT_BYTES, _size)
        self.read = cached(kept, lock=threading.Lock())(self._read)

    def _read(self, tile: int, window: Window, step: int = 1) -> Block | None:
        """Every `step`-th pixel, from the window's corner."""
        block = self.view.read(tile, window, MEAN_REACH)
        if block is None:
            return None
        valid = block.valid[::step, ::step].copy()
        first, halo = MEAN_REACH % step, MEAN_REACH // step
        rows, cols = (slice(first, first + (n + 2 * halo) * step, step) for n in valid.shape)
        sources = {
            name: _bands_last(values[:, rows, cols]) for name, values in block.sources.items()
        }
        return Block(sources, valid)


def _bands_last(values: np.ndarray) -> np.ndarray:
    """A copy in the memory order that is quickest to prepare."""
    return values.transpose(1, 2, 0).copy().transpose(2, 0, 1)


def _size(block: Block | None) -> int:
    return 1000 + (sum(values.nbytes for values in block.sources.values()) if block else 0)


class Square(NamedTuple):
    block: Block
    targets: np.ndarray  # (rows, cols), -1 at the pixels that are not wanted


@dataclass(frozen=True, eq=False)
class Describer:
    """Turns pixels into what the forest reads: means of prepared channels, in four windows."""

    view: View
    preparation: Preparation

    @classmethod
    def fit(cls, view: View, squares: Sequence[Square], classes: int) -> "Describer":
        preparation = PREPARATION.build(list(view.counts.values()), classes, NetworkSettings())
        crops = _stacked([square.block for square in squares], trim=MEAN_REACH - FITTING_REACH)
        sources = [
            crop.mul_(scale) for crop, scale in zip(crops, view.scales.values(), strict=True)
        ]
        targets = torch.from_numpy(np.stack([square.targets for square in squares])).long()
        preparation.fit(Batch(sources, targets))
        return cls(view, preparation)

    def image(self, blocks: Sequence[Block], step: int = 1) -> np.ndarray:
        """(blocks, rows, cols, radii, channels), for blocks of one size."""
        prepared = self.preparation(_stacked(blocks), list(self.view.scales.values()))
        return window_means(prepared, step).numpy()

    def pixels(self, squares: Sequence[Square]) -> np.ndarray:
        """(wanted pixels, radii, channels), square by square in reading order."""
        values_each = sum(values.size for values in squares[0].block.sources.values())
        at_once, parts = VALUES_AT_ONCE // values_each + 1, []
        for start in range(0, len(squares), at_once):
            blocks, targets = zip(*squares[start : start + at_once], strict=True)
            parts.append(self.image(blocks)[np.stack(targets) >= 0])
        return np.concatenate(parts)


def _stacked(blocks: Sequence[Block], trim: int = 0) -> list[torch.Tensor]:
    """Each source as float32 (blocks, bands, rows, cols), less `trim` pixels all round."""
    inner, stacks = slice(trim, -trim or None), []
    for name in blocks[0].sources:
        images = [block.sources[name][:, inner, inner].transpose(1, 2, 0) for block in blocks]
        stacks.append(torch.from_numpy(np.stack(images, dtype="float32")).permute(0, 3, 1, 2))
    return stacks


@dataclass(frozen=True, eq=False)
class QuickLearner:
    describer: Describer
    learned: Labels  # all of the labels, or a fair share of many
    means: np.ndarray  # of those pixels
    forest: Any  # scikit-learn's, whose classes are positions among those of the labels

    @classmethod
    def fit(cls, blocks: Blocks, labels: Labels, seed: int = 0) -> "QuickLearner | None":
        """None if no label lies on data."""
        squares, learned = _labelled_squares(blocks, labels)
        if not squares:
            return None
        describer = Describer.fit(blocks.view, squares, len(np.unique(learned.target)))
        means = describer.pixels(squares)
        forest = grown_forest(_flat(means), learned.target, seed, TREES)
        return cls(describer, learned, means, forest)

    @property
    def can_doubt(self) -> bool:
        return len(self.forest.classes_) > 1

    def classify(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's class, and the doubt of it: 1 less its lead over the runner-up."""
        votes = self.forest.predict_proba(_flat(means))
        ranked = np.sort(np.pad(votes, ((0, 0), (1, 0))), axis=1)
        return self.forest.classes_[votes.argmax(axis=1)], 1 - (ranked[:, -1] - ranked[:, -2])


def _flat(means: np.ndarray) -> np.ndarray:
    return means.reshape(len(means), -1)


def _labelled_squares(blocks: Blocks, labels: Labels) -> tuple[list[Square], Labels]:
    """Squares of a fixed grid, so that each is read once, and the labels in their order."""
    values_each = sum(blocks.view.counts.values()) * (SIDE + 2 * MEAN_REACH) ** 2
    labels = _fair_share(labels, min(MOST_SQUARES, MOST_VALUES // values_each))
    squares, order = [], []
    for members in track(runs(labels.fixed_squares(SIDE)), "Reading labelled ground"):
        tile, window = labels.fixed_square(members[0], SIDE)
        block = blocks.read(tile, window)
        if block is None:
            continue
        indices = np.full((SIDE, SIDE), -1)
        indices[labels.places(members, window)] = members
        wanted = block.valid & (indices >= 0)
        if wanted.any():
            squares.append(Square(block, np.where(wanted, labels.target[indices], -1)))
            order += indices[wanted].tolist()
    return squares, labels[np.array(order, int)]


def _fair_share(labels: Labels, most_squares: int) -> Labels:
    """As many labels as can be learned in a moment.

    Classes take turns, and so do features, so that a click counts beside a large polygon.
    """
    keys = labels.fixed_squares(SIDE)
    # A fixed scrambling, so that one more label changes little of what was read before.
    order = np.argsort(keys.astype("uint64") * np.uint64(0x9E3779B97F4A7C15), kind="stable")
    for owners in (labels.feature, labels.target):
        if owners is not None:
            order = taking_turns(order, owners)
    order = order[turns(labels.target[order]) < MOST_A_CLASS]
    _, firsts = np.unique(keys[order], return_index=True)
    affordable = keys[order][np.sort(firsts)[:most_squares]]
    return labels[order[np.isin(keys[order], affordable)][:MOST_PIXELS]]
