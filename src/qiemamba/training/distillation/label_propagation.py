"""Label propagation: labels and confident pixels settle the doubt near them."""

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array, eye_array

from qiemamba.training.distillation.pixel_sample import UNLABELLED, PixelSample

OFFSETS = ((1, 0), (0, 1), (2, 0), (0, 2))  # of the neighbours that each round averages, in turn
ROUNDS = 16
MOST_NEARNESS_POWER = 0.32
LEAST_NEARNESS = 3e-5  # of that at a labelled pixel
AGREEMENT_POWER = 8
CONFIDENCE_POWER = 4
THIN, BROAD = 0.35, 0.5  # the share of a labelled pixel's neighbours that are mapped as its class


def propagated(probabilities: np.ndarray, sample: PixelSample, trust: float) -> np.ndarray:
    """Probabilities (pixels, classes), smoothed. `trust` is that in a pixel's surroundings.

    First each class gains where its labels are near, as far as `trust` allows. Then neighbours are
    averaged, and after each round a pixel returns towards its start, the more so the more confident
    it was. One that is labelled, certain, or of a class that the labels show to be thin stays as
    it is.
    """
    targets = sample.pixels.target
    labelled = targets != UNLABELLED
    pairs = [sample.neighbours(*offset) for offset in OFFSETS]
    of_classes = _thinness(probabilities, targets, pairs).astype("float32")
    thinness = of_classes[probabilities.argmax(axis=1), None]
    averagers = _averagers(probabilities, pairs)
    one_hot = (targets[:, None] == np.arange(probabilities.shape[1])).astype("float32")

    start = probabilities * _nearness(one_hot, averagers) ** min(trust, MOST_NEARNESS_POWER)
    start = (1 - thinness) * start / start.sum(axis=1, keepdims=True) + thinness * probabilities
    start[labelled] = one_hot[labelled]
    anchor = np.maximum(start.max(axis=1, keepdims=True) ** CONFIDENCE_POWER, thinness)
    smoothed = start
    for _ in range(ROUNDS):
        smoothed = _averaged(smoothed, averagers)
        smoothed += anchor * (start - smoothed)
    return smoothed


def _averaged(values: np.ndarray, averagers: list[csr_array]) -> np.ndarray:
    for averager in averagers:
        values = averager @ values
    return values


def _nearness(one_hot: np.ndarray, averagers: list[csr_array]) -> np.ndarray:
    """How much of each class's labels reaches each pixel, as they spread among like pixels."""
    spread, reached = one_hot + 1e-12, np.zeros_like(one_hot)  # zeros would turn slowly subnormal
    for _ in range(ROUNDS):
        spread = _averaged(spread, averagers)
        reached += spread
    return reached + LEAST_NEARNESS * np.median(reached[one_hot > 0])


def _thinness(
    probabilities: np.ndarray, targets: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """For each class, from 0 for fields and roofs to 1 for kerbs and hedges."""
    firsts, seconds = np.concatenate(pairs, axis=1)
    own = targets[np.concatenate([firsts, seconds])]
    beside = probabilities.argmax(axis=1)[np.concatenate([seconds, firsts])]
    around = np.bincount(own[own != UNLABELLED], minlength=probabilities.shape[1])
    alike = np.bincount(own[own == beside], minlength=probabilities.shape[1])
    return np.interp(alike / around.clip(1), [THIN, BROAD], [1, 0])


def _averagers(
    probabilities: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> list[csr_array]:
    """For each offset, the matrix that averages a pixel with its two neighbours.

    The pixel weighs 1. A neighbour weighs less as its probabilities differ, which keeps edges.
    """
    roots, count, averagers = np.sqrt(probabilities), len(probabilities), []
    for first, second in pairs:
        agreement = (roots[first] * roots[second]).sum(axis=1)  # Bhattacharyya's coefficient
        weights = agreement**AGREEMENT_POWER
        links = coo_array((weights * (weights > 1e-4), (first, second)), shape=(count, count))
        links = eye_array(count) + links + links.T
        averagers.append((diags_array(1 / links.sum(axis=1)) @ links).astype("float32").tocsr())
    return averagers
