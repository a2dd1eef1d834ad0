"""Drawing pixels so that rare classes are not crowded out."""

import numpy as np

from qiemamba.labels.pixels import runs


def in_turns(targets: np.ndarray, seed: int) -> np.ndarray:
    """Indices of all the pixels in a random order, in which the classes take turns."""
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    by_class = shuffled[np.argsort(targets[shuffled], kind="stable")]
    return taking_turns(by_class, targets)


def taking_turns(order: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The indices in `order`, with each owner's first, then each one's second, and so on."""
    return order[np.argsort(turns(owners[order]), kind="stable")]


def turns(owners: np.ndarray) -> np.ndarray:
    """How many entries of the same owner come before each."""
    before = np.empty(len(owners), int)
    for members in runs(owners):
        before[members] = np.arange(len(members))
    return before
