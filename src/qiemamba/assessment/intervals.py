"""Block bootstraps (after Künsch 1989). Neighbouring pixels err together, so blocks are drawn."""

import numpy as np
from scipy.sparse import csr_array

from qiemamba.assessment.metrics import SUMMARY, summary

DRAWS = 2000
FEWEST_BLOCKS = 3
CELLS_AT_ONCE = 2**20  # draws times kinds of block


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
    maps = [mapped] if other is None else [mapped, other]
    kind, examples = _kinds(block, truth, maps)
    tallies = [_tallies(block, truth, guess, examples) for guess in maps]
    shares = np.bincount(kind) / len(names)
    random, batch = np.random.default_rng(0), max(CELLS_AT_ONCE // len(shares), 1)
    draws = []
    for done in range(0, DRAWS, batch):
        times = random.multinomial(len(names), shares, min(batch, DRAWS - done))
        scores = [_scores(times, own) for own in tallies]
        draws.append(scores[0] if other is None else scores[0] - scores[1])
    bounds = np.percentile(np.concatenate(draws), [2.5, 97.5], axis=0)
    return dict(zip(SUMMARY, bounds.T.tolist(), strict=True))


def _kinds(
    block: np.ndarray, truth: np.ndarray, maps: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A kind for each block, and one block of each kind.

    Blocks of one pixel with the same answers are interchangeable, so they are drawn as one kind.
    Scattered points then cost the same, however many there are.
    """
    answers = np.stack([truth, *maps]).astype("int64")
    outcome = np.ravel_multi_index(tuple(answers), answers.max(axis=1) + 1)
    sizes = np.bincount(block)
    keys, alone = np.arange(len(sizes)), sizes[block] == 1
    keys[block[alone]] = len(sizes) + outcome[alone]
    _, examples, kind = np.unique(keys, return_index=True, return_inverse=True)
    return kind, examples


def _tallies(
    block: np.ndarray, truth: np.ndarray, mapped: np.ndarray, examples: np.ndarray
) -> list[csr_array]:
    """The right, labelled and mapped pixels of some blocks, each as (blocks, classes)."""
    shape = block.max() + 1, max(truth.max(), mapped.max()) + 1
    every, right = np.ones(len(block)), (truth == mapped).astype(float)
    return [
        csr_array((weights, (block, classes)), shape)[examples]
        for weights, classes in ((right, truth), (every, truth), (every, mapped))
    ]


def _scores(times: np.ndarray, tallies: list[csr_array]) -> np.ndarray:
    """(draws, scores), given how many times each draw takes each block."""
    found = summary(*(times @ tally for tally in tallies))
    return np.stack(list(found.values()), axis=1)


def leakage(distances: np.ndarray, radius: int) -> dict[str, float]:
    """Shares of test pixels whose window holds a training pixel, or meets one's window."""
    return {
        "pixel": float(np.mean(distances <= radius)),
        "window": float(np.mean(distances <= 2 * radius)),
    }
