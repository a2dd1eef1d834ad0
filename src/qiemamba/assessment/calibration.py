"""Temperature scaling (Guo et al. 2017) and split conformal sets (Sadinle et al. 2019)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # its parts load on first use, which a plain `predict` never comes to

BINS = 15
FEWEST_PIXELS = 30


def log_loss(probabilities: np.ndarray, truth: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(truth)), truth].clip(1e-12)).mean())


def conformal_threshold(scores: np.ndarray, coverage: float) -> float:
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    return float(np.sort(scores)[rank - 1]) if rank <= len(scores) else math.inf


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Count, mean confidence and accuracy of each bin that holds a pixel: (bins, 3)."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    count, *sums = (np.bincount(bins, weights) for weights in (None, confidence, right))
    return np.stack([count, *(total / count.clip(1) for total in sums)], axis=1)[count > 0]


@dataclass(frozen=True)
class Calibration:
    temperature: float
    least_probability: float  # a class is in a pixel's set from here up
    coverage: float = 0.9

    @classmethod
    def fit(cls, logits: np.ndarray, truth: np.ndarray, coverage: float = 0.9) -> "Calibration":
        def softened(temperature: float) -> np.ndarray:
            return scipy.special.softmax(logits.astype(float) / temperature, axis=1)

        def loss(log_temperature: float) -> float:
            return log_loss(softened(math.exp(log_temperature)), truth)

        # Held-out pixels that are all right would otherwise drive the temperature to zero.
        best = scipy.optimize.minimize_scalar(loss, bounds=(math.log(0.5), math.log(20)))
        temperature = math.exp(best.x)
        own = softened(temperature)[np.arange(len(truth)), truth]
        return cls(temperature, max(1 - conformal_threshold(1 - own, coverage), 0), coverage)

    def probabilities(self, logits: np.ndarray, axis: int = -1) -> np.ndarray:
        return scipy.special.softmax(logits / np.float32(self.temperature), axis)

    def sets(self, probabilities: np.ndarray, axis: int = -1) -> np.ndarray:
        """The mapped class is always a member, so no set is empty."""
        top = probabilities.max(axis=axis, keepdims=True)
        return probabilities >= np.minimum(self.least_probability, top)

    def quality(self, logits: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
        probabilities = self.probabilities(logits)
        return _quality(probabilities, self.sets(probabilities), truth)


def cross_checked(logits: np.ndarray, truth: np.ndarray, parts: np.ndarray) -> dict[str, Any]:
    """The quality of calibrating, with each of `parts` judged by a fit to the other parts.

    With a single part nothing can be judged, and only the number of pixels is given.
    """
    if len(np.unique(parts)) < 2:
        return {"pixels": len(truth)}
    probabilities, sets = np.empty_like(logits), np.empty(logits.shape, bool)
    for part in np.unique(parts):
        own = parts == part
        calibration = Calibration.fit(logits[~own], truth[~own])
        probabilities[own] = calibration.probabilities(logits[own])
        sets[own] = calibration.sets(probabilities[own])
    return _quality(probabilities, sets, truth)


def _quality(probabilities: np.ndarray, sets: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    bins = reliability(probabilities, truth)
    count, confidence, accuracy = bins.T
    return {
        "pixels": len(truth),
        "ece": float(np.average(np.abs(confidence - accuracy), weights=count)),
        "log_loss": log_loss(probabilities, truth),
        "set_coverage": float(sets[np.arange(len(truth)), truth].mean()),
        "set_size": float(sets.sum(axis=1).mean()),
        "reliability": bins.tolist(),
    }
