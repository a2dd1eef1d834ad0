"""What `qie` is taught: the committee's probabilities at real pixels, and at made-up ones."""

import numpy as np
import torch

from qiemamba.training.committee import Committee
from qiemamba.training.courses import Lessons
from qiemamba.training.diffusion import diffused
from qiemamba.training.ground import Ground
from qiemamba.training.teachers import Known, sharpened

SHARES = {"ground": 0.49, "labelled": 0.16, "made up": 0.35}  # of what is drawn
MOST_MIXED = 0.5  # of another pixel, into a made-up one
WINDOW_NOISE = 0.05  # added to each of a made-up pixel's means apart
LIKENESS_POWER = 8
SHARPENING = 2  # a pool is less sure than it should be, and a small network blurs it further
FEWEST_IN_A_CLASS = 20


def lessons_from(
    committee: Committee,
    known: Known,
    ground: Ground,
    guide: np.ndarray,
    *,
    made_up: int,
    noise: float,
    seed: int,
) -> Lessons:
    """`noise` is how far made-up pixels stray, in the channels' standard deviations."""
    random = np.random.default_rng(seed)
    means = np.concatenate([ground.means, known.means])
    voted = committee(ground.means)
    smoothed = sharpened(diffused(voted, ground, guide), SHARPENING)
    certain = np.eye(known.classes, dtype="float32")[known.targets]
    taught = np.concatenate([smoothed, certain])
    chances = _chances(taught, len(voted))

    origins, others = random.choice(len(means), (2, made_up), p=chances / chances.sum())
    strayed = _strayed(means[origins], means[others], noise, random)
    before, after = committee(means[origins]), committee(strayed)
    # One that the committee sees as it saw its origin keeps what its origin's neighbours said.
    likeness = np.sqrt(before * after).sum(axis=1, keepdims=True) ** LIKENESS_POWER
    guessed = likeness * taught[origins] + (1 - likeness) * sharpened(after, SHARPENING)

    means, taught = np.concatenate([means, strayed]), np.concatenate([taught, guessed])
    chances = np.concatenate([chances, np.full(made_up, SHARES["made up"] / made_up)])
    return Lessons(*(torch.from_numpy(values).float() for values in (means, taught, chances)))


def _chances(shares: np.ndarray, ground_pixels: int) -> np.ndarray:
    """For the ground's pixels and then the labelled ones. Rare classes are drawn more often."""
    areas = shares[:ground_pixels].sum(axis=0).clip(FEWEST_IN_A_CLASS)
    ground, labelled = np.split(shares @ areas.astype(float) ** -0.5, [ground_pixels])
    return np.concatenate(
        [SHARES["ground"] * ground / ground.sum(), SHARES["labelled"] * labelled / labelled.sum()]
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
