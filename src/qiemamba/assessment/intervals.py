"""Block bootstraps (after Künsch 1989). Neighbouring pixels err together, so blocks are drawn."""

import numpy as np
from scipy.special import betaincinv

from qiemamba.assessment.metrics import SUMMARY, summary

DRAWS = 2000
FEWEST_BLOCKS = 3
DRAWS_AT_ONCE = 250
MOST_BLOCKS = 2000  # more are pooled at random, which leaves the spread of their total as it is


def block_intervals(
    truth: np.ndarray,
    mapped: np.ndarray,
    blocks: np.ndarray,
    other: np.ndarray | None = None,
) -> dict[str, list[float]] | None:
    """95% intervals of OA, AA and kappa or, with `other`, of their lead over that map."""
    names, block = np.unique(blocks, return_inverse=True)
    if len(names) < FEWEST_BLOCKS:
        return None
    random, count = np.random.default_rng(0), min(len(names), MOST_BLOCKS)
    if len(names) > count:
        block = random.permutation(len(names))[block] % count
    ours = _tallies(block, truth, mapped)
    theirs = None if other is None else _tallies(block, truth, other)
    draws = []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        times = random.multinomial(count, np.full(count, 1 / count), DRAWS_AT_ONCE)
        draws.append(_scores(times, ours) - (_scores(times, theirs) if theirs else 0))
    bounds = np.percentile(np.concatenate(draws), [2.5, 97.5], axis=0)
    intervals = dict(zip(SUMMARY, bounds.T.tolist(), strict=True))
    if other is None:
        # Draws hold only errors that were seen. With few or none, chance alone allows more.
        low, high = intervals["overall_accuracy"]
        intervals["overall_accuracy"] = [min(low, _lowest_by_chance(truth == mapped)), high]
    return intervals


def _lowest_by_chance(right: np.ndarray) -> float:
    """Clopper and Pearson's lower bound on the share that is right, were all independent."""
    hits, misses = right.sum(), (~right).sum()
    return float(betaincinv(hits, misses + 1, 0.025)) if hits else 0.0


def _tallies(block: np.ndarray, truth: np.ndarray, mapped: np.ndarray) -> list[np.ndarray]:
    """The right, the labelled and the mapped pixels, each as (blocks, classes)."""
    blocks, classes = block.max() + 1, int(max(truth.max(), mapped.max())) + 1
    return [
        np.bincount(block * classes + kind, weights, blocks * classes).reshape(blocks, classes)
        for kind, weights in ((truth, truth == mapped), (truth, None), (mapped, None))
    ]


def _scores(times: np.ndarray, tallies: list[np.ndarray]) -> np.ndarray:
    """(draws, scores), given how many times each draw takes each block."""
    found = summary(*(times.astype(float) @ tally for tally in tallies))
    return np.stack(list(found.values()), axis=1)


def leakage(distances: np.ndarray, radius: int) -> dict[str, float]:
    """Shares of test pixels whose window holds a training pixel, or meets one's window."""
    return {
        "pixel": float(np.mean(distances <= radius)),
        "window": float(np.mean(distances <= 2 * radius)),
    }
