"""The ensemble of teachers: a weighted geometric mean of their class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from qiemamba.parallel import one_blas_thread, side_by_side
from qiemamba.progress import track
from qiemamba.training.distillation.teachers import Teacher, TrainingSet, density, forest, kernel

PIXEL_TEACHERS = (forest, kernel, density)  # they read the pixel alone
WINDOW_TEACHERS = (forest, kernel)  # they read its window means too
LEAST_PROBABILITY = 5e-5  # so that no member has a veto
SOFTENING = 0.8  # of the logits, or lone pixels are too sure for their neighbours to settle them
BALANCE = 0.6  # of `class_weight_power`
PIXELS_AT_ONCE = 8192
ABSENT_PENALTY = 25  # on the logit of a class with no label


class Member(NamedTuple):
    """A teacher, and how much it counts."""

    teacher: Teacher
    weights: np.ndarray  # for each class: 0 for one that it does not know


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Gives class probabilities for window means.

    The mean is geometric, so a class must be plausible to every member.
    """

    members: Sequence[Member]
    counts: np.ndarray  # of each class's labelled pixels
    balance: float  # a class's probability is scaled by its count to minus this

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        *,
        earlier: Member | None,
        power: float,
        effort: float,
        seed: int,
        trust: float = 0.0,
    ) -> "Ensemble":
        """Fit every teacher. `power` is the setting `class_weight_power`, and `effort` is up to 1.

        The window teachers share a weight of `trust`, and the pixel teachers the rest of 1.
        `earlier` is a model that is being adapted.
        """
        pixels = training.narrowed(1)
        plans = [(fit, pixels, (1 - trust) / len(PIXEL_TEACHERS)) for fit in PIXEL_TEACHERS]
        if trust:
            plans += [(fit, training, trust / len(WINDOW_TEACHERS)) for fit in WINDOW_TEACHERS]
        members = [
            Member(fit(examples, effort, seed), np.full(training.classes, weight))
            for fit, examples, weight in track(plans, "Fitting the teachers")
        ]
        return cls([*members, earlier] if earlier else members, training.counts, BALANCE * power)

    def __call__(self, means: np.ndarray) -> np.ndarray:
        """Probabilities (pixels, classes), from window means (pixels, radii, channels)."""
        starts = range(0, len(means), PIXELS_AT_ONCE)
        parts = side_by_side(self.logits, (means[at : at + PIXELS_AT_ONCE] for at in starts))
        with one_blas_thread():
            logits = np.concatenate(list(track(parts, "Asking the teachers", len(starts))))
        return softmax(SOFTENING * logits, axis=1)

    def logits(self, means: np.ndarray) -> np.ndarray:
        probabilities = np.stack([member.teacher(means) for member in self.members])
        weights = np.stack([member.weights for member in self.members])
        weights = (weights / weights.sum(axis=0)).astype("float32")
        pooled = np.einsum("mpc,mc->pc", np.log(probabilities + LEAST_PROBABILITY), weights)
        penalties = self.balance * np.log(self.counts.clip(1))
        return pooled - np.where(self.counts > 0, penalties, ABSENT_PENALTY).astype("float32")
