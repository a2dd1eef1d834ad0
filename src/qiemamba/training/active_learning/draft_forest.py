"""The draft's forest: the ensemble's extra trees alone, refitted in a moment as labels come in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiemamba.balancing import rank_in_group, round_robin
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.pixels import Labels
from qiemamba.models.baselines.forest import grown_forest
from qiemamba.models.channels import PREPARATION
from qiemamba.models.parts.means import window_means
from qiemamba.models.prepare import Preparation
from qiemamba.models.windows import MEAN_REACH
from qiemamba.progress import track
from qiemamba.scene.view import Block, View
from qiemamba.settings import NetworkSettings
from qiemamba.training.active_learning.window_cache import WindowCache
from qiemamba.training.fitting.squares import Square, means_of, painted, stacked, true_values

TREES = 40
SIDE = 4  # of the squares that labels are read in
FITTING_REACH = 3  # the preparation is fitted to the ground this near a label
MOST_PIXELS = 3000
MOST_A_CLASS = 500
MOST_SQUARES = 1000
MOST_VALUES = 80_000_000  # in all the squares


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """Turns pixels into what the forest reads: means of prepared channels, in four windows."""

    view: View
    preparation: Preparation

    @classmethod
    def fit(cls, view: View, squares: Sequence[Square], classes: int) -> "FeatureExtractor":
        preparation = PREPARATION.build(list(view.counts.values()), classes, NetworkSettings())
        preparation.fit(true_values(squares, view, trim=MEAN_REACH - FITTING_REACH))
        return cls(view, preparation)

    def image(self, blocks: Sequence[Block], step: int = 1) -> np.ndarray:
        """Means (blocks, rows, cols, radii, channels), for blocks of one size."""
        prepared = self.preparation(stacked(blocks), list(self.view.scales.values()))
        return window_means(prepared, step).numpy()

    def pixels(self, squares: Sequence[Square]) -> np.ndarray:
        """Means (wanted pixels, radii, channels), square by square in reading order."""
        return means_of(squares, self.view, self.preparation)


@dataclass(frozen=True, eq=False)
class DraftForest:
    """A small forest, for a draft map and for the uncertainty that suggestions follow."""

    features: FeatureExtractor
    learned: Labels  # all of the labels, or a balanced draw of many
    means: np.ndarray  # of those pixels
    forest: Any  # scikit-learn's, whose classes are positions among those of the labels

    @classmethod
    def fit(cls, blocks: WindowCache, labels: Labels, seed: int = 0) -> "DraftForest | None":
        """None if no label lies on data."""
        squares, learned = _labelled_squares(blocks, labels)
        if not squares:
            return None
        features = FeatureExtractor.fit(blocks.view, squares, len(np.unique(learned.target)))
        means = features.pixels(squares)
        forest = grown_forest(_flat(means), learned.target, seed, TREES)
        return cls(features, learned, means, forest)

    @property
    def can_doubt(self) -> bool:
        """Whether it has two classes to be uncertain between."""
        return len(self.forest.classes_) > 1

    def classify(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's class, and its uncertainty: 1 less the margin over the runner-up."""
        votes = self.forest.predict_proba(_flat(means))
        ranked = np.sort(np.pad(votes, ((0, 0), (1, 0))), axis=1)
        return self.forest.classes_[votes.argmax(axis=1)], 1 - (ranked[:, -1] - ranked[:, -2])


def _flat(means: np.ndarray) -> np.ndarray:
    return means.reshape(len(means), -1)


def _labelled_squares(blocks: WindowCache, labels: Labels) -> tuple[list[Square], Labels]:
    """The squares of a fixed grid that hold labels, and the labels in those squares' order."""
    values_each = sum(blocks.view.counts.values()) * (SIDE + 2 * MEAN_REACH) ** 2
    labels = _balanced_few(labels, min(MOST_SQUARES, MOST_VALUES // values_each))
    squares, order = [], []
    for members in track(indices_by_key(labels.fixed_squares(SIDE)), "Reading labelled ground"):
        tile, window = labels.fixed_square(members[0], SIDE)
        block = blocks.read(tile, window)
        if block is None:
            continue
        indices = painted(labels, members, window, members)
        wanted = block.valid & (indices >= 0)
        if wanted.any():
            squares.append(
                Square(tile, window, block, np.where(wanted, labels.target[indices], -1))
            )
            order += indices[wanted].tolist()
    return squares, labels[np.array(order, int)]


def _balanced_few(labels: Labels, most_squares: int) -> Labels:
    """A balanced draw of as many labels as can be learned in a moment.

    Classes take turns, and so do features, so that a click counts beside a large polygon.
    """
    keys = labels.fixed_squares(SIDE)
    # A fixed scrambling, so that one more label changes little of what was read before.
    order = np.argsort(keys.astype("uint64") * np.uint64(0x9E3779B97F4A7C15), kind="stable")
    for groups in (labels.feature, labels.target):
        if groups is not None:
            order = round_robin(order, groups)
    order = order[rank_in_group(labels.target[order]) < MOST_A_CLASS]
    _, firsts = np.unique(keys[order], return_index=True)
    affordable = keys[order][np.sort(firsts)[:most_squares]]
    return labels[order[np.isin(keys[order], affordable)][:MOST_PIXELS]]
