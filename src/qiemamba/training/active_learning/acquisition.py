"""The acquisition function: label next what best represents uncertain ground unlike any label.

Each choice most shortens the distance, in the learner's features, from pixels to their nearest
label, with pixels weighed by their uncertainty. That is greedy facility location, so the list
can be cut anywhere. Without labels all weigh alike, and it covers the kinds of ground.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import nearest
from qiemamba.scene.view import View
from qiemamba.training.active_learning.candidates import Candidates
from qiemamba.training.active_learning.draft_forest import DraftForest, FeatureExtractor

MOST_SUGGESTIONS = 2000
SHORTLIST = 1500
PLACE_WEIGHT = 0.7  # of the spread of places, against that of features
LEAST_DOUBT = 0.02  # ground that the forest is sure of may still be unlike every label
DOUBT_POWER = 5  # how much more doubtful ground counts
OWN_DOUBT_POWER = 3  # of that weight: how much the chosen pixel's own doubt counts
SPACING = (3, 10)  # the least and the most, in pixels
SPACING_SHARE = 0.2  # of the spacing of an even grid


class _FeatureSpace(NamedTuple):
    """Pixels are compared by their features, and by where they lie: far ground may differ."""

    centre: np.ndarray
    gain: float  # for a row or a column

    @classmethod
    def of(cls, means: np.ndarray, pixels: Labels, place_weight: float) -> "_FeatureSpace":
        ratio = means.var(axis=0).sum() / max(pixels.position.var(axis=0).sum(), 1)
        return cls(pixels.position.mean(axis=0), place_weight * math.sqrt(ratio))

    def points(self, means: np.ndarray, pixels: Labels) -> Tensor:
        places = torch.from_numpy(self.gain * (pixels.position - self.centre)).float()
        return torch.cat([torch.from_numpy(means).flatten(1), places], dim=1)


def suggestions(
    view: View,
    candidates: Candidates,
    count: int,
    *,
    labels: Labels | None = None,
    learner: DraftForest | None = None,
    offered: Sequence[Labels] = (),
    seed: int = 0,
) -> Labels:
    """At most `count` of the candidates, best first. None is labelled, or was `offered` before."""
    features = learner.features if learner else FeatureExtractor.fit(view, candidates.squares, 1)
    pixels, means = candidates.pixels, features.pixels(candidates.squares)
    space = _FeatureSpace.of(means, pixels, PLACE_WEIGHT if learner else 0)
    free, known = pixels.firsts.copy(), []
    if labels:
        free &= nearest(pixels, labels)[0] > 0
    if learner:
        known.append(space.points(learner.means, learner.learned))
    if offered:
        apart = nearest(pixels, Labels.joined(offered))[0]
        free &= apart >= SPACING[0]
        known.append(space.points(means[apart == 0], pixels[apart == 0]))  # skipped ones, too
    pixels, means = pixels[free], means[free]
    if not len(pixels):
        return pixels

    weights = np.ones(len(pixels))
    if learner and learner.can_doubt:
        weights = (learner.classify(means)[1] + LEAST_DOUBT) ** DOUBT_POWER
    drawn, stands_for = _shortlist(weights, max(SHORTLIST, 2 * count), seed)
    gaps, unlike = _squared_distances(space.points(means[drawn], pixels[drawn]), known)
    spacing = np.clip(SPACING_SHARE * math.sqrt(len(pixels) / count), *SPACING)
    worth = weights[drawn] ** OWN_DOUBT_POWER
    order = _best_first(gaps, unlike, stands_for, worth, pixels[drawn].position, spacing)
    return pixels[drawn[list(islice(order, count))]]


def _shortlist(weights: np.ndarray, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices drawn in proportion to `weights`, and the weight that each then stands for."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    times = np.random.default_rng(seed).standard_exponential(len(weights)) / weights
    order = np.argsort(times)
    drawn, deadline = order[:size], times[order[size]]
    return drawn, weights[drawn] / -np.expm1(-weights[drawn] * deadline)


def _squared_distances(points: Tensor, known: list[Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """Between each two points, and from each to the nearest that is known."""
    gaps, others = torch.cdist(points, points), torch.cat([points[:0], *known])
    unlike = torch.cdist(points, others).amin(dim=1) if len(others) else gaps.amax(dim=1)
    return gaps.square_().numpy(), unlike.square_().numpy()


def _best_first(
    gaps: np.ndarray,
    unlike: np.ndarray,
    weights: np.ndarray,
    worth: np.ndarray,
    positions: np.ndarray,
    spacing: float,
) -> Iterator[int]:
    """Every index, by lazy greedy selection.

    `gaps` are the squared distances between candidates, and `unlike` those to the nearest label.
    Those that lie within `spacing` of a chosen one wait until no other is left.
    """
    room = np.full(len(gaps), np.inf)  # to the nearest chosen pixel, on the ground
    waiting = list(range(len(gaps)))
    while waiting:
        # A gain only ever falls, so the old one is a bound, and few need to be worked out anew.
        heap, waiting = [(-math.inf, index) for index in sorted(waiting)], []
        while heap:
            _, index = heapq.heappop(heap)
            if room[index] < spacing:
                waiting.append(index)
                continue
            gain = worth[index] * (np.maximum(unlike - gaps[index], 0) @ weights)
            if heap and gain < -heap[0][0]:
                heapq.heappush(heap, (-gain, index))
                continue
            yield index
            unlike = np.minimum(unlike, gaps[index])
            room = np.minimum(room, np.hypot(*(positions - positions[index]).T))
        spacing = spacing / 2 if spacing > 1 else 0
