"""Dividing labels into a side to learn from and a side to score on."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from qiemamba.labels.pixels import Labels, runs

BOOTSTRAP_SIDE = 30  # pixels: two windows
MOST_BLOCKS = 96
SEARCH_PIXELS = 3000
SEARCH_STEPS = 1500


@dataclass(frozen=True, eq=False)
class Split:
    train: Labels
    test: Labels


def nearest(targets: Labels, sources: Labels) -> tuple[np.ndarray, np.ndarray]:
    """For each target pixel, the Chebyshev distance to the nearest source pixel, and its index."""
    return KDTree(sources.position).query(targets.position, p=np.inf)


def random_split(
    labels: Labels, seed: int, fraction: float = 0.2, per_class: int | None = None
) -> Split:
    """The paper's protocol: draw each class's training pixels anywhere, rounding down."""
    random, chosen = np.random.default_rng(seed), np.zeros(len(labels), bool)
    place = np.unique(labels.position, axis=0, return_inverse=True)[1]
    for members in runs(labels.target):
        places = np.unique(place[members])  # a place that two cubes cover is drawn once
        count = int(fraction * len(places) + 1e-9)
        if per_class:
            count = per_class if per_class < len(places) else len(places) // 2
        chosen |= np.isin(place, random.permutation(places)[: max(count, 1)])
    return Split(labels[chosen], labels[~chosen])


def buffered(labels: Labels, held: np.ndarray, buffer: int) -> Split:
    """Score on `held`, and learn from the other pixels that lie further than `buffer` from it.

    Where that would leave a class nothing to learn from, the test side gives way instead.
    """
    while held.any():
        train = nearest(labels, labels[held])[0] > buffer
        lost = (labels[train].counts == 0) & (labels.counts > 0)
        if not lost.any():
            return Split(labels[train], labels[held])
        members = labels.target == lost.argmax()
        rescued = members & ~held if np.any(members & ~held) else members
        rescued &= labels.group == np.bincount(labels.group[rescued]).argmax()
        held = held & (nearest(labels, labels[rescued])[0] > buffer)
        held &= ~np.isin(labels.group, labels.group[rescued])
    return Split(labels, labels[held])


def spatial_blocks(labels: Labels, side: int, most: int | None = None) -> np.ndarray:
    """A block number for each pixel: the square in which the centre of its group lies."""
    sizes = np.bincount(labels.group).clip(1)
    centres = np.stack([np.bincount(labels.group, axis) / sizes for axis in labels.position.T], 1)
    groups, group = np.unique(labels.group, return_inverse=True)
    centres = centres[groups] - labels.position.min(axis=0)
    while True:
        squares, block = np.unique(centres // side, axis=0, return_inverse=True)
        if most is None or len(squares) <= most:
            return block[group]
        side += side // 2


def block_splits(
    labels: Labels, buffer: int, seed: int, folds: int | None = None, rest: bool = False
) -> list[Split]:
    """Buffered blocks: one split that holds out about a quarter, or one for each of `folds`.

    A random search deals the blocks out so that each class is fairly shared and little is lost
    to the buffer. It sees where labels are, and no imagery. Folds with no test side are left out.
    With `rest`, the splits hold out each of the three quarters that the one split does not.
    """
    random = np.random.default_rng(seed)
    block = spatial_blocks(labels, max(2 * buffer, 8), MOST_BLOCKS)
    search = _Search(labels, block, buffer, random)
    hands = folds or 4
    fold, held = random.permutation(block.max() + 1) % hands, range(folds or 1)
    fold = search.improved(fold, held, range(hands), 1 / hands)
    if rest:
        held = range(1, hands)
        fold = search.improved(fold, held, held, 1 / hands)
    splits = [buffered(labels, fold[block] == k, buffer) for k in held]
    return [split for split in splits if len(split.test)]


class _Search:
    """Judges a choice of held-out blocks, on a sample of pixels from every class."""

    def __init__(
        self, labels: Labels, block: np.ndarray, buffer: int, random: np.random.Generator
    ) -> None:
        classes = runs(labels.target)
        picks = [random.permutation(c)[: SEARCH_PIXELS // len(classes) + 1] for c in classes]
        sample = np.concatenate(picks)
        self.block, self.random = block[sample], random
        self.kind = np.repeat(np.arange(len(picks)), [len(pick) for pick in picks])
        self.sizes = np.bincount(self.kind)
        self.weights = np.array([len(members) for members in classes]) / len(labels)
        trees = (KDTree(labels.position[members]) for members in runs(block))
        reach = {"p": np.inf, "distance_upper_bound": buffer + 0.5}
        self.near = np.array(
            [t.query(labels.position[sample], **reach)[0] <= buffer for t in trees]
        )

    def improved(self, fold: np.ndarray, held: range, hands: range, share: float) -> np.ndarray:
        """Each block's fold, after moving blocks among `hands` for the good of the folds `held`."""
        movable = np.flatnonzero(np.isin(fold, hands))
        cost = sum(self.cost(fold == k, share) for k in held)
        for _ in range(SEARCH_STEPS if len(movable) else 0):
            trial = fold.copy()
            moved = movable[self.random.integers(len(movable), size=self.random.integers(1, 3))]
            trial[moved] = self.random.integers(hands.start, hands.stop, size=len(moved))
            if (tried := sum(self.cost(trial == k, share) for k in held)) < cost:
                fold, cost = trial, tried
        return fold

    def cost(self, held: np.ndarray, share: float) -> float:
        test = np.bincount(self.kind, held[self.block]) / self.sizes
        train = np.bincount(self.kind, ~self.near[held].any(axis=0)) / self.sizes
        uneven = np.abs(test - share).mean() + 2 * abs(self.weights @ test - share)
        starved = np.maximum(0.4 - train, 0).mean() + (train == 0).mean() + (test == 0).mean() / 8
        return float(uneven + 2 * starved + 0.5 * self.weights @ (1 - test - train))


def thinned(labels: Labels, limit: int, seed: int) -> Labels:
    """At most about `limit` pixels, in whole squares, with the commonest classes cut first."""
    if len(labels) <= limit:
        return labels
    square = np.unique(labels.squares(24), return_inverse=True)[1]
    rank = np.random.default_rng(seed).permutation(square.max() + 1)[square]
    keep = np.zeros(len(labels), bool)
    classes = sorted(runs(labels.target), key=len)
    for done, members in enumerate(classes):
        quota = (limit - keep.sum()) // (len(classes) - done)
        keep[members[np.argsort(rank[members], kind="stable")[:quota]]] = True
    return labels[keep]
