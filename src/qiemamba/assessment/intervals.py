"""Block bootstraps (after Künsch 1989). Neighbouring pixels err together, so blocks are drawn."""

from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from qiemamba.assessment.metrics import SUMMARY, summary

Intervals = dict[str, Any]  # two ends or None, by the keys of SUMMARY
Tallies = np.ndarray  # (3, ..., classes): the right, the labelled and the mapped pixels

DRAWS = 2000
FEWEST_BLOCKS = 3
DRAWS_AT_ONCE = 250
MOST_BLOCKS = 2000  # more are pooled at random, which leaves the spread of their total as it is
TAIL = 0.025


def block_intervals(
    truth: np.ndarray,
    mapped: np.ndarray,
    blocks: np.ndarray,
    other: np.ndarray | None = None,
) -> Intervals | None:
    """95% intervals of OA, AA and kappa or, with `other`, of their lead over that map.

    None where there are too few blocks. AA and kappa have none where only one class was tested.
    """
    names, block = np.unique(blocks, return_inverse=True)
    if len(names) < FEWEST_BLOCKS:
        return None
    random = np.random.default_rng(0)
    if len(names) > MOST_BLOCKS:
        block = random.permutation(len(names))[block] % MOST_BLOCKS
    classes = int(max(truth.max(), mapped.max(), 0 if other is None else other.max())) + 1
    ours = _tallies(block, truth, mapped, classes)
    if other is None:
        bounds = _own_bounds(ours, random)
    else:
        bounds = _lead_bounds(ours, _tallies(block, truth, other, classes), random)
    intervals: Intervals = dict(zip(SUMMARY, bounds.T.tolist(), strict=True))
    if truth.min() == truth.max():
        intervals.update(average_accuracy=None, kappa=None)
    return intervals


def _own_bounds(tallies: Tallies, random: np.random.Generator) -> np.ndarray:
    """The low and the high end of each score, by a Bayesian bootstrap (Rubin 1981).

    Draws can hold only the errors that were seen. So the low end adds one more patch of ground
    that is all wrong, and the high end one that is all right. A patch is what a block typically
    holds of one class. For single, independent pixels, that is Clopper and Pearson's interval.
    For AA every class weighs the same, and their unseen errors add up as independent ones do.
    """
    labelled = tallies[1]
    patch = labelled.sum(axis=0) / np.count_nonzero(labelled, axis=0).clip(1)
    share = labelled.sum(axis=0) / labelled.sum()
    evenly = (share > 0) / np.sqrt(np.count_nonzero(share))
    low: list[np.ndarray] = []
    high: list[np.ndarray] = []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        drawn = random.exponential(size=(DRAWS_AT_ONCE, len(labelled))) @ tallies
        by_area, by_class = (
            patch * random.gamma(chance, size=drawn.shape[1:]) for chance in (share, evenly)
        )
        for ends, added in ((low, _all_wrong), (high, _all_right)):
            scores = _scores(drawn + added(by_area, share))
            scores[:, 1] = _scores(drawn + added(by_class, share))[:, 1]
            ends.append(scores)
    return np.stack(
        [np.quantile(np.vstack(low), TAIL, axis=0), np.quantile(np.vstack(high), 1 - TAIL, axis=0)]
    )


def _all_right(pixels: np.ndarray, share: np.ndarray) -> Tallies:
    return np.stack([pixels, pixels, pixels])


def _all_wrong(pixels: np.ndarray, share: np.ndarray) -> Tallies:
    """The tallies if every pixel were mapped as another class, in proportion to its `share`."""
    spread = pixels / (1 - share).clip(1e-12)
    mapped = share * (spread.sum(axis=1, keepdims=True) - spread)
    return np.stack([np.zeros_like(pixels), pixels, mapped])


def mean_interval(values: np.ndarray, blocks: np.ndarray) -> list[float] | None:
    """A 95% interval for the mean of values that vary together within blocks. None from too few.

    It is Student's, for the number of equal blocks that these are worth (Kish 1965).
    """
    block = np.unique(blocks, return_inverse=True)[1]
    sizes = np.bincount(block)
    worth = sizes.sum() ** 2 / (sizes**2).sum()
    if round(worth) < FEWEST_BLOCKS:
        return None
    departures = np.bincount(block, values - values.mean())
    error = np.sqrt(worth / (worth - 1) * (departures**2).sum()) / len(values)
    reach = -stdtrit(worth - 1, TAIL) * error
    return [float(values.mean() - reach), float(values.mean() + reach)]


def _lead_bounds(ours: Tallies, theirs: Tallies, random: np.random.Generator) -> np.ndarray:
    """The ends of each lead, with the same draws of blocks for both maps.

    Draws from few blocks are too alike. So the percentiles move outwards, as Student's t does
    (Hesterberg 2015), for the number of equal blocks that these are worth (Kish 1965).
    """
    sizes, leads = ours[1].sum(axis=1), []
    count, worth = len(sizes), max(sizes.sum() ** 2 / (sizes**2).sum(), 2)
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        times = random.multinomial(count, np.full(count, 1 / count), DRAWS_AT_ONCE).astype(float)
        leads.append(_scores(times @ ours) - _scores(times @ theirs))
    tail = ndtr(np.sqrt(worth / (worth - 1)) * stdtrit(worth - 1, TAIL))
    return np.quantile(np.vstack(leads), [tail, 1 - tail], axis=0)


def _tallies(block: np.ndarray, truth: np.ndarray, mapped: np.ndarray, classes: int) -> Tallies:
    """Each block's right, true and mapped pixels of each class: (3, blocks, classes)."""
    cells = (block.max() + 1) * classes
    counts = [
        np.bincount(block * classes + kind, weights, cells)
        for kind, weights in ((truth, truth == mapped), (truth, None), (mapped, None))
    ]
    return np.array(counts, float).reshape(3, -1, classes)


def _scores(tallies: Tallies) -> np.ndarray:
    """(draws, scores), from each draw's tallies."""
    return np.stack(list(summary(*tallies).values()), axis=1)


def leakage(distances: np.ndarray, radius: int) -> dict[str, float]:
    """Shares of test pixels whose window holds a training pixel, or meets one's window."""
    return {
        "pixel": float(np.mean(distances <= radius)),
        "window": float(np.mean(distances <= 2 * radius)),
    }
