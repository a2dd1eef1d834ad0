"""Soft targets: the ensemble's probabilities at real pixels, and at synthetic ones."""

import numpy as np

from qiemamba.training.distillation.ensemble import Ensemble
from qiemamba.training.distillation.label_propagation import propagated
from qiemamba.training.distillation.pixel_sample import UNLABELLED, PixelSample
from qiemamba.training.distillation.teachers import TrainingSet
from qiemamba.training.fitting.batch_sources import SoftTargets

SYNTHETIC_PIXELS = 70_000  # if all that is drawn were synthetic
SYNTHETIC_SHARES = (0.35, 0.85)  # of what is drawn, where labels are sparse and dense
SPARSE, DENSE = 0.25, 0.4  # shares of the sample that are labelled
LABELLED_SHARE = 0.25  # of the real pixels that are drawn
MOST_MIXED = 0.5  # of another pixel, into a synthetic one
WINDOW_NOISE = 0.05  # added to each of a synthetic pixel's means independently
FARTHEST = 4  # times `noise`: the spread of the largest shifts, which rival those between years
AGREEMENT_POWER = 8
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

    A labelled pixel's target is its label, even if that is wrong. So where labels are dense, most
    of what is drawn is synthetic, and follows the ensemble alone.
    """
    dense = float(np.interp(np.mean(sample.pixels.target != UNLABELLED), [SPARSE, DENSE], [0, 1]))
    share = float(np.interp(dense, [0, 1], SYNTHETIC_SHARES))
    count, random = round(effort * share * SYNTHETIC_PIXELS), np.random.default_rng(seed)

    means = np.concatenate([sample.means, training.means])
    predicted = ensemble(sample.means)
    one_hot = np.eye(training.classes, dtype="float32")[training.targets]
    targets = np.concatenate([propagated(predicted, sample, trust), one_hot])
    weights = _sampling_weights(targets, len(predicted))

    origins, others = random.choice(len(means), (2, count), p=weights)
    synthetic = _mixed_up(means[origins], means[others], noise, random)
    synthetic_targets = ensemble(synthetic)
    # As far as the ensemble gives it its origin's answer, it takes its origin's propagated target.
    at_origins = np.concatenate([predicted, one_hot])[origins]
    agreement = np.sqrt(at_origins * synthetic_targets).sum(axis=1, keepdims=True)
    inherited = (1 - dense) * agreement**AGREEMENT_POWER
    synthetic_targets += inherited * (targets[origins] - synthetic_targets)

    return SoftTargets.of(
        np.concatenate([means, synthetic]),
        np.concatenate([targets, synthetic_targets]),
        np.concatenate([(1 - share) * weights, np.full(count, share / count)]),
    )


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
    moves = moves + WINDOW_NOISE * random.standard_normal(means.shape, "float32")
    return means + MOST_MIXED * mixed * (others - means) + moves
