"""What held-out labels say of whole crowns: how sure to be of each, and so of a count."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from qiemamba.assessment.area import Z
from qiemamba.assessment.by_polygon import UnitPredictions, are_polygons
from qiemamba.assessment.metrics import confusion_matrix, summary
from qiemamba.labels.pixels import Labels

FEWEST_CROWNS = 20
LEAST_KAPPA = 0.2  # below it, agreement is "slight" (Landis and Koch 1977)
LARGEST_CROWN_M2 = 400
PIECE_SIDE_M = 8  # a larger polygon or patch is scored in squares of this side
SUREST = 0.9999
LEANING_PRIOR = 0.75  # the spread of classes' own intercepts, in log odds
RUNNER_UP_PRIOR = 0.5  # crowns, so that a class that was never missed keeps some chance
# How a model errs on new ground in ways that more crowns do not average out, as standard errors.
ODDS_DRIFT = 0.45  # of a class's log odds
COUNT_DRIFT = 0.02  # of its count, however sure the model is


class Counts(NamedTuple):
    """For each class, the expected count and its 95% interval."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, mapped: np.ndarray, expected: np.ndarray, variance: np.ndarray) -> "Counts":
        """From sums over the crowns: of each class's chance p, and of p (1 - p).

        The second is the count's variance if crowns are independent. It is also how far the count
        moves when the class's log odds move by 1 in every crown.
        """
        reach = Z * np.sqrt(variance + (ODDS_DRIFT * variance) ** 2 + (COUNT_DRIFT * expected) ** 2)
        low = np.minimum(expected - reach, mapped)  # faint chances in many crowns prove no tree
        return cls(expected, low.clip(0), np.minimum(expected + reach, mapped.sum()))


@dataclass(frozen=True)
class CrownEvidence:
    """Kept in a run's metrics, under "crowns"."""

    units: str  # what was held out: polygons, points or patches
    confusion_matrix: list[list[int]]  # rows are the labels' classes, columns the model's
    slope: float  # of Platt scaling, on the logit of a crown's highest mean probability
    intercept: float
    leanings: Sequence[float] = ()  # each mapped class's own intercept. Format 3 has none
    runner_up_weights: Sequence[float] = ()  # of each class where another is likelier. Nor these

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> "CrownEvidence":
        return cls(**{item.name: saved[item.name] for item in fields(cls) if item.name in saved})

    @property
    def beats_chance(self) -> bool:
        """Confusions that are no better than a guess say nothing of the true counts."""
        matrix = np.array(self.confusion_matrix)
        scores = summary(matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0))
        return bool(scores["kappa"] >= LEAST_KAPPA)

    def chances(self, probabilities: np.ndarray) -> np.ndarray:
        """Each crown's chance of each class, from its (crowns, classes) mean probabilities.

        The likeliest class's is calibrated, and the others share the rest by weighted probability.
        """
        mapped = probabilities.argmax(axis=1)
        leaning = np.take(self.leanings, mapped) if self.leanings else 0
        right = expit(self.slope * _log_odds(probabilities.max(axis=1)) + self.intercept + leaning)
        is_mapped = mapped[:, None] == np.arange(probabilities.shape[1])
        others = np.where(is_mapped, 0, probabilities + (1 - SUREST))
        others *= self.runner_up_weights or 1
        others *= ((1 - right) / others.sum(axis=1))[:, None]
        return np.where(is_mapped, right[:, None], others)


def crown_evidence(probabilities: np.ndarray, held: Labels) -> dict[str, Any] | None:
    """A CrownEvidence as JSON, from held-out pixels' (pixels, classes). None from too few."""
    crowns = UnitPredictions.of(probabilities, held, _crown_sized(held))
    if len(crowns.truth) < FEWEST_CROWNS:
        return None
    matrix = confusion_matrix(crowns.truth, crowns.mapped, len(held.classes))
    slope, intercept, *leanings = _platt(crowns, len(held.classes))
    evidence = CrownEvidence(_kind(held), matrix.tolist(), slope, intercept, leanings)
    return asdict(replace(evidence, runner_up_weights=_runner_up_weights(evidence, crowns)))


def _runner_up_weights(evidence: CrownEvidence, crowns: UnitPredictions) -> list[float]:
    """How many crowns of each class were mapped as another, over how many `evidence` expects.

    A model gives a rare class a faint chance everywhere, which would add up to many trees.
    """
    chances = evidence.chances(crowns.probabilities)
    classes = np.arange(chances.shape[1])
    is_passed_over = crowns.mapped[:, None] != classes
    missed = np.sum(crowns.truth[:, None] == classes, axis=0, where=is_passed_over)
    expected = chances.sum(axis=0, where=is_passed_over)
    return ((missed + RUNNER_UP_PRIOR) / (expected + RUNNER_UP_PRIOR)).tolist()


def _kind(labels: Labels) -> str:
    if labels.feature is None:
        return "patches"
    return "polygons" if are_polygons(labels) else "points"


def _crown_sized(labels: Labels) -> np.ndarray:
    """A number for each pixel's feature or patch. A stand is cut up, as its mean is too sure."""
    whole = labels.group if labels.feature is None else labels.feature
    pixel_m = labels.tiles[0].grid.pixel_m or 1
    is_stand = np.bincount(whole)[whole] * pixel_m**2 > LARGEST_CROWN_M2
    square = labels.position // max(round(PIECE_SIDE_M / pixel_m), 1) * is_stand[:, None]
    return np.unique(np.column_stack([whole, square]), axis=0, return_inverse=True)[1]


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return logit(np.clip(probability, 1 - SUREST, SUREST))


def _platt(crowns: UnitPredictions, classes: int) -> list[float]:
    """Slope, intercept and each class's leaning. Priors hold them near what changes nothing."""
    sign = np.where(crowns.truth == crowns.mapped, 1, -1)
    log_odds = _log_odds(crowns.probabilities.max(axis=1))
    inputs = np.column_stack([log_odds, np.ones(len(sign)), np.eye(classes)[crowns.mapped]])
    neutral = np.r_[1.0, np.zeros(1 + classes)]
    stiffness = np.r_[1, 1, np.full(classes, LEANING_PRIOR**-2)]

    def loss_and_gradient(terms: np.ndarray) -> tuple[float, np.ndarray]:
        margins, pull = sign * (inputs @ terms), stiffness * (terms - neutral)
        loss = pull @ (terms - neutral) / 2 - log_expit(margins).sum()
        return loss, pull - (sign * expit(-margins)) @ inputs

    bounds = [(0, None)] + [(None, None)] * (1 + classes)
    return minimize(loss_and_gradient, neutral, jac=True, bounds=bounds).x.tolist()
