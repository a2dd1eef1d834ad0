"""What `qie` is taught: the committee's probabilities at real pixels, and at made-up ones."""

import numpy as np
import torch

from qiemamba.training.distillation.ensemble import Committee
from qiemamba.training.distillation.label_propagation import diffused
from qiemamba.training.distillation.pixel_sample import UNLABELLED, Ground
from qiemamba.training.distillation.teachers import Known
from qiemamba.training.fitting.batch_sources import Lessons

MADE_UP_PIXELS = 70_000  # if all lessons were made up
MADE_UP_SHARES = (0.35, 0.85)  # of what is drawn, where the ground is sparsely and densely labelled
SPARSE, DENSE = 0.25, 0.4  # shares of the ground that are labelled
LABELLED_SHARE = 0.25  # of the real pixels that are drawn
MOST_MIXED = 0.5  # of another pixel, into a made-up one
WINDOW_NOISE = 0.05  # added to each of a made-up pixel's means apart
LIKENESS_POWER = 8
FEWEST_IN_A_CLASS = 20


def lessons_from(
    committee: Committee,
    known: Known,
    ground: Ground,
    guide: np.ndarray,
    *,
    effort: float,
    noise: float,
    seed: int,
) -> Lessons:
    """`noise` is how far made-up pixels stray, in the channels' standard deviations.

    Labelled ground teaches only its labels, mistakes and all. So where there is much of it, most
    lessons are made up, and those follow the committee alone.
    """
    dense = float(np.interp(np.mean(ground.pixels.target != UNLABELLED), [SPARSE, DENSE], [0, 1]))
    share = float(np.interp(dense, [0, 1], MADE_UP_SHARES))
    made_up = round(effort * share * MADE_UP_PIXELS)
    random = np.random.default_rng(seed)
    means = np.concatenate([ground.means, known.means])
    voted = committee(ground.means)
    smoothed = diffused(voted, ground, guide)
    certain = np.eye(known.classes, dtype="float32")[known.targets]
    taught = np.concatenate([smoothed, certain])
    chances = _chances(taught, len(voted))

    origins, others = random.choice(len(means), (2, made_up), p=chances)
    strayed = _strayed(means[origins], means[others], noise, random)
    guessed = committee(strayed)
    # One that the committee sees as it saw its origin keeps what its origin's neighbours said.
    before = np.concatenate([voted, certain])[origins]
    likeness = np.sqrt(before * guessed).sum(axis=1, keepdims=True) ** LIKENESS_POWER
    guessed += (1 - dense) * likeness * (taught[origins] - guessed)

    means, taught = np.concatenate([means, strayed]), np.concatenate([taught, guessed])
    chances = np.concatenate([(1 - share) * chances, np.full(made_up, share / made_up)])
    return Lessons(*(torch.from_numpy(values).float() for values in (means, taught, chances)))


def _chances(shares: np.ndarray, ground_pixels: int) -> np.ndarray:
    """For the ground's pixels and then the labelled ones. Rare classes are drawn more often."""
    areas = shares[:ground_pixels].sum(axis=0).clip(FEWEST_IN_A_CLASS)
    ground, labelled = np.split(shares @ areas.astype(float) ** -0.5, [ground_pixels])
    return np.concatenate(
        [(1 - LABELLED_SHARE) * ground / ground.sum(), LABELLED_SHARE * labelled / labelled.sum()]
    )


def _strayed(
    means: np.ndarray, others: np.ndarray, noise: float, random: np.random.Generator
) -> np.ndarray:
    """Ground that might lie elsewhere: mixed with another pixel, and moved as a whole window."""
    count, _, channels = means.shape
    mixed, reach = random.random((2, count, 1, 1), "float32")
    moves = 2 * noise * reach * random.standard_normal((count, 1, channels), "float32")
    moves = moves + WINDOW_NOISE * random.standard_normal(means.shape, "float32")
    return means + MOST_MIXED * mixed * (others - means) + moves
