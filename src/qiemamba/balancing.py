"""The class-balanced draw: an order of pixels whose every first part is as even as it can be."""

import numpy as np


def balanced_draw(targets: np.ndarray, seed: int) -> np.ndarray:
    """Indices of all the pixels in a random order, in which the classes take turns.

    Keep the first few for a sample that cuts the commonest classes first.
    """
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    by_class = shuffled[np.argsort(targets[shuffled], kind="stable")]
    return round_robin(by_class, targets)


def round_robin(order: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The indices in `order`, with each group's first, then each one's second, and so on."""
    return order[np.argsort(rank_in_group(groups[order]), kind="stable")]


def rank_in_group(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many of the same group come before it."""
    order = np.argsort(groups, kind="stable")
    ordered, ranks = groups[order], np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return ranks
