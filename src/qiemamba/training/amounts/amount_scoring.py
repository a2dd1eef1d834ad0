"""The order of a run of amounts: score on held-out plots, and calibrate an interval on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.intervals import leakage
from qiemamba.assessment.regression import PredictionInterval
from qiemamba.labels.measurements import Measurements
from qiemamba.labels.splits import interval_blocks, nearest
from qiemamba.training.amounts.amount_fitter import AmountFitter
from qiemamba.training.amounts.amount_study import AmountStudy
from qiemamba.training.protocol.cross_validation import HeldOut, Learned, RunFits

FEWEST_GROUPS = 5  # that are held out, to calibrate an interval on
FROM_MIXTURES = (
    "The model learned from synthetic mixtures of pure spectra, which cannot test it: real pixels "
    "are harder. To score it, give true shares as --test-labels."
)


@dataclass(frozen=True, eq=False)
class HeldOutValues:
    """Each held-out plot's measured and predicted values, as (plots, classes)."""

    measured: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray  # the mean of the plots that its model learned from

    @classmethod
    def of(cls, trial: HeldOut) -> "HeldOutValues":
        test, train, classifier = trial.split.test, trial.split.train, trial.fitted.classifier
        assert isinstance(test, Measurements)
        columns = np.eye(len(test.classes))[test.classes.positions_of(classifier.classes)]
        answers = classifier.target.answers(torch.from_numpy(trial.logits)).numpy()
        mean = test.values.mean(axis=0)  # pure spectra have no mean share of their own
        if isinstance(train, Measurements):
            mean = train.values.mean(axis=0) @ columns
        return cls(test.values, test.means(answers) @ columns, mean + 0 * test.values)

    @classmethod
    def joined(cls, parts: Sequence["HeldOutValues"], classes: int) -> "HeldOutValues":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)) if parts else cls(*np.zeros((3, 0, classes)))


def learn_amounts(study: AmountStudy, fitter: AmountFitter) -> tuple[Learned, HeldOutValues]:
    """The run, and the pairs behind its score."""
    is_number = fitter.settings.target == "number"
    fits = RunFits.of(study, fitter, calibrates=is_number)
    classes = (study.test or study.labels).classes
    pairs = HeldOutValues.joined([HeldOutValues.of(trial) for trial in fits.scored], len(classes))
    calibrating = fits.on_blocks if is_number and _can_calibrate(fits.on_blocks) else []
    quarters = [HeldOutValues.of(trial) for trial in calibrating]

    scores = AmountScores.of(
        fitter.settings.target,
        classes.names,
        pairs.measured,
        pairs.predicted,
        _blocks(fits.scored),
        pairs.baseline,
    )
    scores.update(
        fits.described(),
        unit=getattr(study.labels, "unit", None),
        learned_from=_learned_from(study, fits),
        leakage=_leakage(study, fits.scored, fitter.untrained.radius),
        interval_coverage=_coverage(quarters),
        doubtful=None,
    )
    if study.pure and not fits.scored:
        scores["unscored"] = FROM_MIXTURES
    scores.record_verdict()
    no_ground = {"learned_on": ""} if study.library else {}
    return fits.finished(metrics=scores, interval=_interval(quarters), **no_ground), pairs


def _tested(trial: HeldOut) -> Measurements:
    assert isinstance(trial.split.test, Measurements)
    return trial.split.test


def _blocks(trials: Sequence[HeldOut]) -> np.ndarray:
    """For each of the trials' plots in turn, a block of ground. One place is one block in all."""
    if not trials:
        return np.zeros(0, int)
    tests = [_tested(trial) for trial in trials]
    starts = np.cumsum([0, *map(len, tests)])
    leaders = [start + test.leaders for start, test in zip(starts, tests, strict=False)]
    return interval_blocks(Measurements.joined(tests))[np.concatenate(leaders)]


def _leakage(study: AmountStudy, trials: Sequence[HeldOut], radius: int) -> dict[str, float] | None:
    if not trials or study.pure:  # that model has seen no measured share, near or far
        return None
    distances = [nearest(trial.split.test, trial.split.train)[0] for trial in trials]
    return leakage(np.concatenate(distances), radius)


def _learned_from(study: AmountStudy, fits: RunFits) -> dict[str, object]:
    if study.pure:
        return {"kind": "pure spectra", "count": len(study.pure.values)}
    assert isinstance(fits.learned, Measurements)
    count = len(fits.learned.leaders)
    return {"kind": "measured places", "count": count, "pixels_each": len(fits.learned) / count}


def _can_calibrate(trials: Sequence[HeldOut]) -> bool:
    """Whether enough places were held out. One or two would set the width of every interval."""
    return sum(len(np.unique(trial.split.test.group)) for trial in trials) >= FEWEST_GROUPS


def _interval(quarters: Sequence[HeldOutValues]) -> PredictionInterval | None:
    pairs = HeldOutValues.joined(quarters, 1)
    return PredictionInterval.calibrated(pairs.measured[:, 0], pairs.predicted[:, 0])


def _coverage(quarters: Sequence[HeldOutValues]) -> float | None:
    """The share of plots inside their intervals, with each quarter's calibrated on the others."""
    shares = []
    for own in quarters:
        interval = _interval([other for other in quarters if other is not own])
        if interval is None:
            return None
        shares.append(interval.coverage(own.measured[:, 0], own.predicted[:, 0]))
    sizes = [len(own.measured) for own in quarters]
    return float(np.average(shares, weights=sizes)) if shares else None
