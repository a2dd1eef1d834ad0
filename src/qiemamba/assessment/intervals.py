"""Block bootstraps (after Künsch 1989). Neighbouring pixels err together, so blocks are drawn."""

import numpy as np

from qiemamba.assessment.metrics import SUMMARY, summary

DRAWS = 2000
FEWEST_BLOCKS = 3


def _draws(truth: np.ndarray, mapped: np.ndarray, blocks: np.ndarray) -> dict[str, np.ndarray]:
    """The scores of each draw. The same blocks always give the same draws."""
    names, block = np.unique(blocks, return_inverse=True)
    count, classes = len(names), int(max(truth.max(), mapped.max())) + 1
    times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
    tallies = (
        np.bincount(block * classes + kind, weight, count * classes).reshape(count, classes)
        for kind, weight in ((truth, truth == mapped), (truth, None), (mapped, None))
    )
    return summary(*(times.astype(float) @ tally for tally in tallies))


def block_intervals(
    truth: np.ndarray,
    mapped: np.ndarray,
    blocks: np.ndarray,
    other: np.ndarray | None = None,
) -> dict[str, list[float]] | None:
    """95% intervals of OA, AA and kappa or, with `other`, of their lead over that map."""
    if len(np.unique(blocks)) < FEWEST_BLOCKS:
        return None
    ours = _draws(truth, mapped, blocks)
    theirs = dict.fromkeys(SUMMARY, 0) if other is None else _draws(truth, other, blocks)
    return {key: np.percentile(ours[key] - theirs[key], [2.5, 97.5]).tolist() for key in SUMMARY}


def leakage(distances: np.ndarray, radius: int) -> dict[str, float]:
    """Shares of test pixels whose window holds a training pixel, or meets one's window."""
    return {
        "pixel": float(np.mean(distances <= radius)),
        "window": float(np.mean(distances <= 2 * radius)),
    }
