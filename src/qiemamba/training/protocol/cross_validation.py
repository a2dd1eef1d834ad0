"""The order of a run: hold labels out, score, calibrate, then learn from all that may be."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from qiemamba.assessment.by_polygon import polygon_score
from qiemamba.assessment.calibration import FEWEST_PIXELS, Calibration, cross_checked
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.stems import crown_evidence
from qiemamba.classifier.classifier import Classifier
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.progress import note
from qiemamba.scene.offset import KeptOffset
from qiemamba.training.fitting.fitter import Fitted, Fitter, labelled_logits
from qiemamba.training.fitting.loop import History
from qiemamba.training.protocol.footprint import Footprint
from qiemamba.training.protocol.scoring import among_test_classes, bootstrap_blocks, held_out, score
from qiemamba.training.protocol.study import Study

AMPLE_LABELS = 50_000  # with fewer, one held-out quarter is too little to go by
FOOTPRINT_SIDE = 8  # pixels: a model file holds no label's exact place


class Learned(NamedTuple):
    classifier: Classifier
    history: History
    splits: list[Split]  # those behind the score


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A model that learned from one side of a split, and its logits on the other."""

    split: Split
    fitted: Fitted
    logits: np.ndarray

    @classmethod
    def of(cls, fitter: Fitter, split: Split) -> "HeldOut":
        fitted = fitter.fit(split.train, test=split.test)
        logits = labelled_logits(fitted.classifier, fitter.view, split.test, fitter.device)
        return cls(split, fitted, logits)


def learn(study: Study, fitter: Fitter) -> Learned:
    settings, radius = fitter.settings, fitter.untrained.radius
    kind = settings.split if study.test is None else "test-labels"
    quarters_held = quarters_to_hold(study, fitter)

    splits = study.splits(settings, radius, quarters_held)
    scored = [HeldOut.of(fitter, split) for split in splits]
    calibrating = scored if kind == "blocks" else []
    if kind == "test-labels" and fitter.declared.quick:
        blocks = study.blocks(settings, radius, quarters_held)
        calibrating = [HeldOut.of(fitter, split) for split in blocks]
    if scored and kind != "blocks":  # the test side is never learned from
        fitted, labels = scored[0].fitted, splits[0].train
    else:
        fitted, labels = fitter.fit(study.labels), study.labels

    calibration = _calibration(calibrating, study.start)
    metrics = _score(scored, study, radius)
    metrics["split"] = kind if scored else "none"
    metrics["unscored"] = None if scored else _why_unscored(kind, study, fitter)
    metrics["calibration"] = _calibration_quality(calibrating, calibration)
    metrics["by_polygon"] = _by_polygon(scored, calibration) if kind != "random" else None
    metrics["crowns"] = _crowns(calibrating, calibration)
    _count_training(metrics, labels)
    classifier = replace(
        fitted.classifier,
        calibration=calibration,
        metrics=metrics,
        min_height=study.min_height,
        offset=_offset_to_keep(study, fitter),
        learned_on=_learned_on(labels, study.start),
    )
    return Learned(classifier, fitted.history, splits)


def quarters_to_hold(study: Study, fitter: Fitter) -> int:
    return 4 if fitter.declared.quick and len(study.labels) < AMPLE_LABELS else 1


def _score(trials: Sequence[HeldOut], study: Study, radius: int) -> Metrics:
    if not trials:
        return Metrics.of(np.zeros(0, int), np.zeros(0, int), study.labels.classes)
    mapped = [among_test_classes(trial.split, trial.logits.argmax(axis=1)) for trial in trials]
    return score([trial.split for trial in trials], mapped, radius)


def _why_unscored(kind: str, study: Study, fitter: Fitter) -> str:
    if kind == "none":
        return "You chose --split none, so no labels were held out."
    if study.start:
        return "The first model may have learned all the ground that could be held out."
    if fitter.settings.selected_on:
        return "`tune` chose these settings on all the labels that could be held out."
    return "No labels could be held out. Label more ground, in places further apart."


def _count_training(metrics: Metrics, labels: Labels) -> None:
    counts = dict(zip(labels.classes.codes, labels.once().counts.tolist(), strict=True))
    for row in metrics["per_class"]:
        row["train_pixels"] = counts.get(row["code"], 0)
    metrics["train_pixels"] = sum(counts.values())


def _pooled(trials: Sequence[HeldOut]) -> tuple[np.ndarray, Labels]:
    logits = np.concatenate([trial.logits for trial in trials])
    return logits, held_out([trial.split for trial in trials])


def _enough(trials: Sequence[HeldOut]) -> bool:
    return sum(len(trial.logits) for trial in trials) >= FEWEST_PIXELS


def _calibration(trials: Sequence[HeldOut], start: Classifier | None) -> Calibration | None:
    if _enough(trials):
        logits, test = _pooled(trials)
        return Calibration.fit(logits, test.target)
    if start and start.calibration:
        note("No new ground could be held out, so confidence is calibrated as the first model's.")
        return start.calibration
    return None


def _calibration_quality(trials: Sequence[HeldOut], calibration: Calibration | None) -> dict | None:
    """Each quarter is judged by a calibration fitted to the others. One alone is cut in four."""
    if not (calibration and _enough(trials)):
        return None
    logits, test = _pooled(trials)
    parts = np.repeat(np.arange(len(trials)), [len(trial.logits) for trial in trials])
    if len(trials) == 1:
        parts = bootstrap_blocks([trials[0].split]) % 4
    return asdict(calibration) | cross_checked(logits, test.target, parts)


def _by_polygon(trials: Sequence[HeldOut], calibration: Calibration | None) -> dict | None:
    if not trials:
        return None
    logits, test = _pooled(trials)
    probabilities = np.zeros((len(test), len(test.classes)))
    columns = test.classes.positions_of(trials[0].split.train.classes)
    probabilities[:, columns] = (
        calibration.probabilities(logits) if calibration else softmax(logits, 1)
    )
    return polygon_score(probabilities, test)


def _crowns(trials: Sequence[HeldOut], calibration: Calibration | None) -> dict | None:
    if not (calibration and _enough(trials)):
        return None
    logits, test = _pooled(trials)
    return crown_evidence(calibration.probabilities(logits), test)


def _offset_to_keep(study: Study, fitter: Fitter) -> KeptOffset | None:
    """Where none was found and none was asked for, measuring again will do."""
    if fitter.settings.offset == "auto" and not any(study.view.offset):
        return None
    return KeptOffset.of(study.view)


def _learned_on(labels: Labels, start: Classifier | None) -> str | None:
    own = Footprint.of(labels, FOOTPRINT_SIDE).text()
    if start is None:
        return own
    return start.learned_on and f"{start.learned_on} {own}"
