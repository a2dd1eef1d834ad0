"""The order of a run of amounts: score on held-out plots, and calibrate an interval on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.intervals import leakage
from qiemamba.assessment.regression import PredictionInterval
from qiemamba.checking.amount_comparison import common_classes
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

    names: Sequence[str]
    measured: np.ndarray
    predicted: np.ndarray
    baseline: np.ndarray  # the mean of the plots that its model learned from

    @classmethod
    def of(cls, trial: HeldOut) -> "HeldOutValues":
        test, train, target = _tested(trial), trial.split.train, trial.fitted.classifier.target
        names, measured = target.classes.names, test.values
        predicted = test.means(target.answers(torch.from_numpy(trial.logits)).numpy())
        ours = np.eye(len(names))
        if target.name == "fractions" and test.classes.names != names:
            mapped = dict(zip(names, predicted.mean(axis=0), strict=True))
            found = dict(zip(test.classes.names, measured.mean(axis=0), strict=True))
            common, ours, theirs = common_classes(test.name, mapped, found, is_whole=True)
            names, measured = tuple(common), measured @ theirs
        mean = measured.mean(axis=0)  # pure pixels have no mean share of their own
        if isinstance(train, Measurements):
            mean = train.values.mean(axis=0) @ ours
        return cls(names, measured, predicted @ ours, np.broadcast_to(mean, measured.shape))

    @classmethod
    def joined(cls, parts: Sequence["HeldOutValues"], names: Sequence[str]) -> "HeldOutValues":
        """All the parts' plots together. `names` are used only if there are no parts."""
        if not parts:
            return cls(names, *np.zeros((3, 0, len(names))))
        columns = zip(*((own.measured, own.predicted, own.baseline) for own in parts), strict=True)
        return cls(parts[0].names, *map(np.concatenate, columns))


def learn_amounts(study: AmountStudy, fitter: AmountFitter) -> tuple[Learned, HeldOutValues]:
    """The run, and the values behind its score."""
    target = fitter.settings.target
    fits = RunFits.of(study, fitter, calibrates=target == "number")
    held = HeldOutValues.joined(
        list(map(HeldOutValues.of, fits.scored)), study.labels.classes.names
    )
    calibrates = target == "number" and _can_calibrate(fits.on_blocks)
    quarters = list(map(HeldOutValues.of, fits.on_blocks)) if calibrates else []

    blocks = _blocks(fits.scored)
    scores = AmountScores.of(
        target, held.names, held.measured, held.predicted, blocks, held.baseline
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
    return fits.finished(metrics=scores, interval=_interval(quarters), **no_ground), held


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
    held = HeldOutValues.joined(quarters, names=[""])
    return PredictionInterval.calibrated(held.measured[:, 0], held.predicted[:, 0])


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
