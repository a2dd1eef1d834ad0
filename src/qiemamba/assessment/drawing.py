"""Drawing pixels so that rare classes are not crowded out."""

import numpy as np


def in_turns(targets: np.ndarray, seed: int) -> np.ndarray:
    """Indices of all the pixels in a random order, in which the classes take turns."""
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    by_class = shuffled[np.argsort(targets[shuffled], kind="stable")]
    rank_in_class = np.arange(len(targets)) - np.searchsorted(targets[by_class], targets[by_class])
    return by_class[np.argsort(rank_in_class, kind="stable")]
