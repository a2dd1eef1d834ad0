"""Dividing labels into a side to learn from and a side to score on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from qiemamba.balancing import round_robin
from qiemamba.geo.indexing import indices_by_key
from qiemamba.labels.pixels import Labels, numbered_places

BOOTSTRAP_SIDE = 30  # pixels: two windows
MOST_OF_A_CLASS, MOST_OF_ALL = 2 / 3, 1 / 4  # a group with more is too large to hold out whole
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
    """The paper's protocol: draw each class's training pixels anywhere, rounding down.

    Where the user has named groups, whole groups are drawn until each class has its number.
    """
    random, chosen = np.random.default_rng(seed), np.zeros(len(labels), bool)
    place = labels.place  # a place that two cubes cover is drawn once
    for members in indices_by_key(labels.target):
        places = np.unique(place[members])
        count = int(fraction * len(places) + 1e-9)
        if per_class:
            count = per_class if per_class < len(places) else len(places) // 2
        count = max(count, 1)
        if labels.grouped:
            chosen |= _whole_groups(labels, members, chosen, count, random)
        else:
            chosen |= np.isin(place, random.permutation(places)[:count])
    return Split(labels[chosen], labels[~chosen])


def _whole_groups(
    labels: Labels, members: np.ndarray, chosen: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Draw whole groups until `count` of `members` are chosen, and give those groups' pixels."""
    members = members[labels.firsts[members]]
    wanted = count - chosen[members].sum()
    groups, sizes = np.unique_counts(labels.group[members[~chosen[members]]])
    order = random.permutation(len(groups))
    before = np.cumsum(sizes[order]) - sizes[order]
    return np.isin(labels.group, groups[order[before < wanted]])


def buffered(labels: Labels, held: np.ndarray, buffer: int) -> Split:
    """Score on `held`, and learn from the other groups' pixels further than `buffer` from it.

    Where that would leave a class nothing to learn from, the test side gives way instead.
    """
    while held.any():
        train = ~_near(labels, held, buffer) & ~np.isin(labels.group, labels.group[held])
        lost = (labels[train].counts == 0) & (labels.counts > 0)
        if not lost.any():
            return Split(labels[train], labels[held])
        members = labels.target == lost.argmax()
        candidates = members & ~held if np.any(members & ~held) else members
        largest = labels.group == np.bincount(labels.group[candidates]).argmax()
        held = held & ~largest & ~_near(labels, candidates & largest, buffer)
    return Split(labels, labels[held])


def _near(labels: Labels, chosen: np.ndarray, buffer: int) -> np.ndarray:
    return _within(labels.position, labels.position[chosen], buffer)


def _within(positions: np.ndarray, others: np.ndarray, buffer: int) -> np.ndarray:
    """Which of `positions` are at most `buffer` rows and columns from one of `others`."""
    distances, _ = KDTree(others).query(positions, p=np.inf, distance_upper_bound=buffer + 0.5)
    return distances <= buffer


def spatial_blocks(labels: Labels, side: int, most: int | None = None) -> np.ndarray:
    """A block number for each pixel: the square in which the centre of its group lies."""
    sizes = np.bincount(labels.group).clip(1)
    centres = np.stack([np.bincount(labels.group, axis) / sizes for axis in labels.position.T], 1)
    groups, group = np.unique(labels.group, return_inverse=True)
    centres = centres[groups] - labels.position.min(axis=0)
    while True:
        block = numbered_places(centres // side)
        if most is None or block.max() < most:
            return block[group]
        side += side // 2


def block_side(buffer: int) -> int:
    return max(2 * buffer, 8)


def _too_large(labels: Labels, side: int) -> np.ndarray:
    """Which pixels are in a region or polygon that cannot be held out whole, but can be cut.

    It is most of its class, or more than a quarter of all labels, and it is longer than a block's
    `side`. A group that the user named with `--group-field` is never cut.
    """
    group = labels.group
    size = np.bincount(group)[group]
    large = (size > MOST_OF_A_CLASS * labels.counts[labels.target]) | (
        size > MOST_OF_ALL * len(labels)
    )
    if labels.feature_group_names is not None:
        large &= ~np.isin(group, group[(labels.feature_group_names != "")[labels.feature]])
    for own in np.unique(group[large]):
        members = group == own
        large[members] = np.ptp(labels.position[members], axis=0).max() >= side
    return large


def cut_up(labels: Labels, side: int) -> Labels:
    """The labels, with each group that is `_too_large` cut into squares that are groups."""
    large = _too_large(labels, side)
    if not large.any():
        return labels
    square = numbered_places((labels.position - labels.position.min(axis=0)) // side)
    piece = numbered_places(np.column_stack([labels.group, square * large]))
    return replace(labels, piece=piece, cut=large)


def interval_blocks(labels: Labels) -> np.ndarray:
    """A number for each pixel's block, among those that an interval takes to be independent."""
    return spatial_blocks(cut_up(labels, BOOTSTRAP_SIDE), BOOTSTRAP_SIDE)


def quarters(labels: Labels, buffer: int, seed: int) -> Iterator[Split]:
    """Buffered blocks, with each quarter held out in turn. Those with no test side are left out.

    The first is the best single split. The others are searched for only when they are asked for.
    """
    search = _FoldSearch(labels, buffer, seed, folds=4)
    yield from search.splits(held=range(1), folds=range(4))
    yield from search.splits(held=range(1, 4), folds=range(1, 4))


def block_splits(labels: Labels, buffer: int, seed: int, folds: int | None = None) -> list[Split]:
    """Buffered blocks: the first of the `quarters`, or one split for each of `folds`."""
    if folds:
        search = _FoldSearch(labels, buffer, seed, folds)
        return list(search.splits(held=range(folds), folds=range(folds)))
    return list(islice(quarters(labels, buffer, seed), 1))


class _FoldSearch:
    """Assigns blocks to folds, so that classes are even and the buffer takes little.

    It is a random search, on a sample of pixels from every class. It sees where labels are, and
    no imagery.
    """

    def __init__(self, labels: Labels, buffer: int, seed: int, folds: int) -> None:
        self.labels, self.buffer, self.share = labels, buffer, 1 / folds
        self.random = np.random.default_rng(seed)
        self.blocks = spatial_blocks(labels, block_side(buffer), MOST_BLOCKS)
        classes = indices_by_key(labels.target)
        each = SEARCH_PIXELS // len(classes) + 1
        picks = [self.random.permutation(members)[:each] for members in classes]
        sample = np.concatenate(picks)
        self.sample_blocks = self.blocks[sample]
        self.sizes = np.array([len(pick) for pick in picks])
        self.kind = np.repeat(np.arange(len(picks)), self.sizes)
        self.weights = np.array([len(members) for members in classes]) / len(labels)
        places = (labels.position[members] for members in indices_by_key(self.blocks))
        self.near = np.array([_within(labels.position[sample], own, buffer) for own in places])
        self.fold = self.random.permutation(len(self.near)) % folds  # of each block

    def splits(self, held: range, folds: range) -> Iterator[Split]:
        """A split for each fold that is `held` out, after improving them by moves among `folds`."""
        self._improve(held, folds)
        for fold in held:
            split = buffered(self.labels, self.fold[self.blocks] == fold, self.buffer)
            if len(split.test):
                yield split

    def _improve(self, held: range, folds: range) -> None:
        movable = np.flatnonzero(np.isin(self.fold, folds))
        best = sum(self._cost(self.fold == fold) for fold in held)
        for _ in range(SEARCH_STEPS if len(movable) else 0):
            trial = self.fold.copy()
            moved = movable[self.random.integers(len(movable), size=self.random.integers(1, 3))]
            trial[moved] = self.random.integers(folds.start, folds.stop, size=len(moved))
            cost = sum(self._cost(trial == fold) for fold in held)
            if cost < best:
                self.fold, best = trial, cost

    def _cost(self, held: np.ndarray) -> float:
        """How bad it is to hold out these blocks. `test` and `train` are shares of each class."""
        test = np.bincount(self.kind, held[self.sample_blocks]) / self.sizes
        train = np.bincount(self.kind, ~self.near[held].any(axis=0)) / self.sizes
        uneven = np.abs(test - self.share).mean() + 2 * abs(self.weights @ test - self.share)
        starved = np.maximum(0.4 - train, 0).mean() + (train == 0).mean() + (test == 0).mean() / 8
        wasted = 0.5 * self.weights @ (1 - test - train)
        return float(uneven + 2 * starved + wasted)


def thinned(labels: Labels, limit: int, seed: int) -> Labels:
    """At most `limit` pixels, in whole squares, with the commonest classes cut first."""
    if len(labels) <= limit:
        return labels
    square = np.unique(labels.squares(24), return_inverse=True)[1]
    rank = np.random.default_rng(seed).permutation(square.max() + 1)[square]
    order = round_robin(np.argsort(rank, kind="stable"), labels.target)
    return labels[np.sort(order[:limit])]
