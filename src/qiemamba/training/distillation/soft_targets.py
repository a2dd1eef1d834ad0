"""Soft targets: the ensemble's probabilities at real pixels, and at synthetic ones."""

import numpy as np
import torch

from qiemamba.training.distillation.ensemble import Ensemble
from qiemamba.training.distillation.label_propagation import propagated
from qiemamba.training.distillation.pixel_sample import PixelSample
from qiemamba.training.distillation.teachers import TrainingSet
from qiemamba.training.fitting.batch_sources import SoftTargets

SYNTHETIC_PIXELS = 35_000  # they make up half of what is drawn
LABELLED_SHARE = 0.25  # of the real pixels that are drawn
MOST_MIXED = 0.5  # of another pixel, into a synthetic one
FARTHEST = 4  # times `noise`: the spread of the largest shifts, which rival those between years
FEWEST_IN_A_CLASS = 20


def soft_targets(
    ensemble: Ensemble,
    training: TrainingSet,
    sample: PixelSample,
    *,
    trust: float,
    effort: float,
    noise: float,
    seed: int,
) -> SoftTargets:
    """Targets for the sample after label propagation, for the labels, and for synthetic pixels.

    `trust` is that in a pixel's surroundings. `noise` scales how far synthetic pixels lie from real
    ones, in the channels' standard deviations.

    Synthetic pixels follow the ensemble alone. They teach the network what lies between and beyond
    the real ones, as another flight's may, and keep it from learning a wrong label by heart.
    """
    means = np.concatenate([sample.means, training.means])
    one_hot = np.eye(training.classes, dtype="float32")[training.targets]
    targets = np.concatenate([propagated(ensemble(sample.means), sample, trust), one_hot])
    weights = _sampling_weights(targets, len(sample.means))

    count, random = round(effort * SYNTHETIC_PIXELS), np.random.default_rng(seed)
    origins, others = random.choice(len(means), (2, count), p=weights)
    synthetic = _mixed_up(means[origins], means[others], noise, random)

    columns = (
        np.concatenate([means, synthetic]),
        np.concatenate([targets, ensemble(synthetic)]),
        np.concatenate([weights, np.full(count, 1 / count)]),
    )
    return SoftTargets(*(torch.from_numpy(column).float() for column in columns))


def _sampling_weights(targets: np.ndarray, sampled: int) -> np.ndarray:
    """For the `sampled` pixels and then the labelled ones. Rare classes are drawn more often."""
    areas = targets[:sampled].sum(axis=0).clip(FEWEST_IN_A_CLASS)
    sample, labelled = np.split(targets @ areas.astype(float) ** -0.5, [sampled])
    return np.concatenate(
        [(1 - LABELLED_SHARE) * sample / sample.sum(), LABELLED_SHARE * labelled / labelled.sum()]
    )


def _mixed_up(
    means: np.ndarray, others: np.ndarray, noise: float, random: np.random.Generator
) -> np.ndarray:
    """Synthetic pixels: each is mixed with another (mixup), and its whole window is shifted."""
    count, _, channels = means.shape
    mixed, reach = random.random((2, count, 1, 1), "float32")
    moves = FARTHEST * noise * reach * random.standard_normal((count, 1, channels), "float32")
    return means + MOST_MIXED * mixed * (others - means) + moves
