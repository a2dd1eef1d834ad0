"""Letting sure pixels settle their doubtful neighbours, but not across edges or thin things."""

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array, eye_array

from qiemamba.training.ground import UNLABELLED, Ground

OFFSETS = ((1, 0), (0, 1), (2, 0), (0, 2))  # of the neighbours that each round mixes, in turn
ROUNDS = 12
EDGE_SHARPNESS = 0.5  # over the median squared difference between neighbours
AGREEMENT_POWER = 8
SURENESS_POWER = 4
THIN, BROAD = 0.65, 0.8  # the share of a labelled pixel's neighbours that are mapped as its class


def diffused(shares: np.ndarray, ground: Ground, guide: np.ndarray) -> np.ndarray:
    """Probabilities (pixels, classes), smoothed. `guide` (pixels, channels) shows the edges.

    After each round of mixing, a pixel goes part of the way back to where it began. It goes the
    whole way if it is labelled, certain, or of a class that the labels show to be thin.
    """
    targets = ground.pixels.target
    labelled = targets != UNLABELLED
    pairs = [ground.neighbours(*offset) for offset in OFFSETS]
    thinness = _thinness(shares, targets, pairs)[shares.argmax(axis=1)]
    start = shares.copy()
    start[labelled] = np.eye(shares.shape[1])[targets[labelled]]
    anchor = np.maximum(start.max(axis=1) ** SURENESS_POWER, thinness)[:, None].astype("float32")
    mixers, mixed = _mixers(start, guide, pairs), start
    for _ in range(ROUNDS):
        for mixer in mixers:
            mixed = mixer @ mixed
        mixed += anchor * (start - mixed)
    return mixed


def _thinness(
    shares: np.ndarray, targets: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """For each class, from 0 for fields and roofs to 1 for kerbs and hedges."""
    firsts, seconds = np.concatenate(pairs, axis=1)
    own = targets[np.concatenate([firsts, seconds])]
    beside = shares.argmax(axis=1)[np.concatenate([seconds, firsts])]
    around = np.bincount(own[own != UNLABELLED], minlength=shares.shape[1])
    alike = np.bincount(own[own == beside], minlength=shares.shape[1])
    return np.interp(alike / around.clip(1), [THIN, BROAD], [1, 0])


def _mixers(
    shares: np.ndarray, guide: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> list[csr_array]:
    """For each offset, the matrix that averages a pixel with its two neighbours.

    The pixel weighs 1. A neighbour weighs less as its guide differs, and as its probabilities do.
    """
    gaps = [np.square(guide[first] - guide[second]).mean(axis=1) for first, second in pairs]
    adjacent = np.concatenate(gaps[:2])
    usual_gap = max(np.median(adjacent), 1e-6) if len(adjacent) else 1.0
    roots, count, mixers = np.sqrt(shares), len(shares), []
    for (first, second), gap in zip(pairs, gaps, strict=True):
        agreement = (roots[first] * roots[second]).sum(axis=1)  # Bhattacharyya's coefficient
        weights = np.exp(-EDGE_SHARPNESS * gap / usual_gap) * agreement**AGREEMENT_POWER
        links = coo_array((weights * (weights > 1e-4), (first, second)), shape=(count, count))
        links = eye_array(count) + links + links.T
        mixers.append((diags_array(1 / links.sum(axis=1)) @ links).astype("float32").tocsr())
    return mixers
