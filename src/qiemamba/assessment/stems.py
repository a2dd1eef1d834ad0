"""What held-out labels say of whole crowns: how sure to be of one, and how to correct a count."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import expit, log_expit, logit

from qiemamba.assessment.by_polygon import Verdicts, are_polygons
from qiemamba.assessment.metrics import confusion_matrix, summary
from qiemamba.labels.pixels import Labels

FEWEST_CROWNS = 20
LEAST_KAPPA = 0.2  # below it, agreement is "slight" (Landis and Koch 1977)
LARGEST_CROWN_M2 = 400
PIECE_SIDE_M = 8  # a larger polygon or patch is scored in squares of this side
SUREST = 0.9999
STEADY_CROWNS = 100  # of a class; with fewer, the final model errs unlike those that were scored
NET_SHARE = 0.5  # of a class's confusions: how far from its prior a count is thought to lie
DRAWS = 1000
UNSEEN_ERRORS = 0.5  # crowns of each class, spread over all classes: Jeffreys's half


class Stems(NamedTuple):
    """For each class, the corrected count and its 95% interval."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class CrownEvidence:
    """Kept in a run's metrics, under "crowns"."""

    units: str  # what was held out: polygons, points or patches
    confusion_matrix: list[list[int]]  # rows are the labels' classes, columns the model's
    design_effect: float  # how many neighbouring crowns tell as much as one drawn at random
    slope: float  # of Platt scaling, on the logit of a crown's mean probability
    intercept: float

    @property
    def beats_chance(self) -> bool:
        """Confusions that are no better than a guess say nothing of the true counts."""
        matrix = np.array(self.confusion_matrix)
        scores = summary(matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0))
        return bool(scores["kappa"] >= LEAST_KAPPA)

    def confidence(self, probability: np.ndarray) -> np.ndarray:
        """The chance that a crown's class is right, from its mean probability of that class."""
        return expit(self.slope * _odds(probability) + self.intercept)

    def stems(self, mapped: np.ndarray) -> Stems:
        """The true counts that would be confused into the `mapped` ones.

        The intervals take only each class's own errors from the labels, not the mix of classes,
        so the labelled trees need not be a fair sample of the forest.
        """
        matrix, total = np.array(self.confusion_matrix, float), int(mapped.sum())
        if total == 0:
            return Stems(*np.zeros((3, len(mapped))))
        untested = np.diag(matrix.sum(axis=1) == 0)
        weights = (matrix + untested) / self.design_effect + UNSEEN_ERRORS / len(matrix)
        estimate = _cautious(matrix + untested, weights, mapped)
        random = np.random.default_rng(0)
        draws = [_plausible(weights, estimate, mapped, random) for _ in range(DRAWS)]
        low, high = np.percentile(draws, [2.5, 97.5], axis=0)
        return Stems(estimate, np.minimum(low, estimate), np.maximum(high, estimate))


def crown_evidence(probabilities: np.ndarray, held: Labels) -> dict[str, Any] | None:
    """A CrownEvidence as JSON, from held-out pixels' (pixels, classes). None from too few."""
    verdicts = Verdicts.of(probabilities, held, _crown_sized(held))
    if len(verdicts.truth) < FEWEST_CROWNS:
        return None
    right = verdicts.truth == verdicts.mapped
    matrix = confusion_matrix(verdicts.truth, verdicts.mapped, len(held.classes))
    slope, intercept = _platt(verdicts.probability, right)
    effect = _design_effect(verdicts)
    return asdict(CrownEvidence(_kind(held), matrix.tolist(), effect, slope, intercept))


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


def _odds(probability: np.ndarray) -> np.ndarray:
    return logit(np.clip(probability, 1 - SUREST, SUREST))


def _platt(probability: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Slope and intercept. A weak prior holds them near 1 and 0, which change nothing."""
    odds, sign = _odds(probability), np.where(right, 1, -1)

    def loss(terms: np.ndarray) -> float:
        slope, intercept = terms
        prior = ((slope - 1) ** 2 + intercept**2) / 2
        return prior - log_expit(sign * (slope * odds + intercept)).sum()

    slope, intercept = minimize(loss, [1, 0], bounds=[(0, None), (None, None)]).x
    return float(slope), float(intercept)


def _design_effect(verdicts: Verdicts) -> float:
    """Kish's ratio: the variance of the errors summed by block, over that of single crowns."""
    right = verdicts.truth == verdicts.mapped
    recall = np.bincount(verdicts.truth, right) / np.bincount(verdicts.truth).clip(1)
    surprise = right - recall[verdicts.truth]
    if not surprise.any():
        return 1.0
    by_block = np.bincount(verdicts.block, surprise)
    return max(float(np.sum(by_block**2) / np.sum(surprise**2)), 1.0)


def _rates(matrix: np.ndarray) -> np.ndarray:
    return matrix / matrix.sum(axis=1, keepdims=True)


def _unconfused(
    rates: np.ndarray, mapped: np.ndarray, noise: np.ndarray, prior: np.ndarray, leeway: np.ndarray
) -> np.ndarray:
    """Counts of no less than zero, which add up as `mapped` does.

    Confused by `rates`, they come within about `noise` of it; they lie about `leeway` from `prior`.
    """
    equations = np.vstack([rates.T / noise[:, None], np.diag(1 / leeway)])
    counts = nnls(equations, np.r_[mapped / noise, prior / leeway])[0]
    return counts * mapped.sum() / counts.sum()


def _cautious(matrix: np.ndarray, weights: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """Inverting a matrix of few crowns adds more error than it removes.

    So counts move from a prior only as far as the labels tell the classes apart. It lies halfway
    to the mapped crowns dealt out as the held-out ones truly were, which suits a like forest.
    """
    rates, held_out = _rates(weights), weights.sum(axis=1)
    trusted = held_out**2 / (held_out + STEADY_CROWNS)
    noise = np.sqrt((mapped + mapped**2 / (trusted + 1)) @ (rates * (1 - rates)) + 1)
    confused = mapped[:, None] * rates * (1 - np.eye(len(rates)))
    leeway = NET_SHARE * (confused.sum(axis=0) + confused.sum(axis=1)) + 1
    never_mapped = np.diag(matrix.sum(axis=0) == 0)
    dealt = mapped @ _rates(matrix.T + never_mapped)
    return _unconfused(_rates(matrix), mapped, noise, (mapped + dealt) / 2, leeway)


def _plausible(
    weights: np.ndarray, estimate: np.ndarray, mapped: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """One draw of the true counts: of the model's rates of error, and of its luck on this map."""
    rates = _rates(random.gamma(weights).clip(1e-300))
    stems = estimate.round().astype(int)
    luck = random.multinomial(stems, rates).sum(axis=0) - stems @ rates
    lucky = (mapped + luck).clip(0)  # a class that was never mapped cannot be mapped less
    lucky *= mapped.sum() / lucky.sum()
    noise = np.sqrt(mapped + 1)
    return _unconfused(rates, lucky, noise, estimate, 1000 * noise)  # next to no prior
