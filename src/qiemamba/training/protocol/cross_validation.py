"""The order of a run: hold labels out, score, calibrate, then learn from all that may be."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from qiemamba.assessment.by_polygon import polygon_score
from qiemamba.assessment.calibration import FEWEST_PIXELS, Calibration, cross_checked
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.stems import crown_evidence
from qiemamba.assessment.verdict import record_verdict
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.predictor import Predictor
from qiemamba.labels.footprint import Footprint
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.mapping.engine import Job, Task, map_locally
from qiemamba.progress import note
from qiemamba.scene.offset import KeptOffset
from qiemamba.training.fitter import Fitted, Fitter, labelled_logits
from qiemamba.training.fitting.loop import History
from qiemamba.training.protocol.label_check import LabelCheck
from qiemamba.training.protocol.scoring import (
    among_test_classes,
    bootstrap_blocks,
    count_labels,
    held_out,
    score,
    stand_for,
)
from qiemamba.training.protocol.study import Study

HOLDING_OUT = "Testing on held-out labels"
QUARTERS = 4
AMPLE_LABELS = 50_000  # with fewer, one held-out quarter is too little to go by
FEWEST_GROUPS = 3  # that are held out, to calibrate on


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
    def of(
        cls, fitter: Fitter, split: Split, observe: Callable[..., None] | None = None
    ) -> "HeldOut":
        """Fit, then score: the one way there, for `train`, `explain` and the research commands."""
        fitted = fitter.fit(split.train, observe, test=split.test)
        logits = labelled_logits(fitted.classifier, fitter.view, split.test, fitter.device)
        return cls(split, fitted, logits)

    @classmethod
    def of_each(
        cls, fitter: Fitter, splits: Sequence[Split], step: str = HOLDING_OUT
    ) -> list["HeldOut"]:
        return fitter.all_of([partial(cls.of, fitter, split) for split in splits], step)

    @property
    def mapped(self) -> np.ndarray:
        """Each test pixel's mapped class, as a position among the test side's classes."""
        return among_test_classes(self.split, self.logits.argmax(axis=1))


@dataclass(frozen=True, eq=False)
class RunFits:
    """All the fits of one run, whatever it maps."""

    study: Study
    fitter: Fitter
    scored: list[HeldOut]  # behind the score
    on_blocks: list[HeldOut]  # those that may be calibrated on
    kept: Fitted
    learned: Labels  # by the one that is kept

    @classmethod
    def of(cls, study: Study, fitter: Fitter, calibrates: bool = True) -> "RunFits":
        splits = _scoring_splits(study, fitter)
        if study.kind_of_split(fitter.settings) == "blocks" or not splits:
            blocks = splits or _blocks_beside_test_labels(study, fitter)
            fits: list[Callable[[], Any]] = [partial(fitter.fit, study.labels)]
            fits += [partial(HeldOut.of, fitter, split) for split in blocks]
            kept, *on_blocks = fitter.all_of(fits, HOLDING_OUT)
            return cls(study, fitter, on_blocks if splits else [], on_blocks, kept, study.labels)
        blocks = _blocks_beside_test_labels(study, fitter) if calibrates else []
        only, *on_blocks = HeldOut.of_each(fitter, [*splits, *blocks])
        # Its test side is never learned from.
        return cls(study, fitter, [only], on_blocks, only.fitted, only.split.train)

    @property
    def splits(self) -> list[Split]:
        return [trial.split for trial in self.scored]

    def described(self) -> dict[str, str | None]:
        """How the labels were held out, or why they were not."""
        kind = self.study.kind_of_split(self.fitter.settings)
        if self.scored:
            return {"split": kind, "unscored": None}
        return {"split": "none", "unscored": _why_unscored(kind, self.study, self.fitter)}

    def finished(self, **parts: Any) -> Learned:
        """The run, whose classifier gains these parts and what it must remember of the study."""
        remembered: dict[str, Any] = {
            "min_height": self.study.min_height,
            "offset": _offset_to_keep(self.study, self.fitter),
            "learned_on": _learned_on(self.learned, self.study.start),
        }
        classifier = replace(self.kept.classifier, **remembered | parts)
        return Learned(classifier, self.kept.history, self.splits)


def learn(study: Study, fitter: Fitter) -> Learned:
    """Score the model on held-out labels, and fit and calibrate the one that is kept."""
    kind, fits = study.kind_of_split(fitter.settings), RunFits.of(study, fitter)
    scored, on_blocks = fits.scored, fits.on_blocks
    check = check_labels(on_blocks or scored, study, fitter) if scored else None
    calibrating = on_blocks if _can_calibrate(on_blocks) else []
    calibration = _calibration(calibrating, study.start)

    metrics = _score(scored, study, fitter.untrained.radius)
    metrics.update(fits.described())
    metrics["calibration"] = _calibration_quality(calibrating, calibration)
    metrics["by_polygon"] = _by_polygon(scored, calibration) if kind != "random" else None
    metrics["crowns"] = _crowns(calibrating, calibration)
    metrics["suggested_labels"] = (study.test or study.labels).suggested
    metrics["corrected_labels"] = (study.test or study.labels).corrected
    metrics["doubtful"] = check and check.counts()
    count_labels(metrics, fits.learned)
    if scored:
        _add_labelled_pixels(metrics, study)
        _add_mapped_shares(metrics, fits.kept.classifier, study, fitter)
        _mark_cut_classes(metrics, fits.splits)
    record_verdict(metrics)

    list_doubtful = cache(check.listed) if check else None
    return fits.finished(calibration=calibration, metrics=metrics, list_doubtful=list_doubtful)


def _scoring_splits(study: Study, fitter: Fitter) -> list[Split]:
    """The splits behind the score. If one quarter would test too little, all four are used."""
    settings, radius = fitter.settings, fitter.untrained.radius
    splits = study.splits(settings, radius, quarters_to_hold(study, fitter))
    is_one_block_split = study.kind_of_split(settings) == "blocks" and len(splits) == 1
    if is_one_block_split and not stand_for(splits, study.labels):
        return study.splits(settings, radius, QUARTERS)
    return splits


def _blocks_beside_test_labels(study: Study, fitter: Fitter) -> list[Split]:
    """Blocks of the training labels, to calibrate on, since test labels must not be."""
    settings = fitter.settings
    if study.test is None or not fitter.declared.quick or settings.split == "none":
        return []
    return study.blocks(settings, fitter.untrained.radius, quarters_to_hold(study, fitter))


def quarters_to_hold(study: Study, fitter: Fitter) -> int:
    """How many quarters to hold out in turn: all four for a quick model with few labels."""
    return QUARTERS if fitter.declared.quick and len(study.labels) < AMPLE_LABELS else 1


def check_labels(trials: Sequence[HeldOut], study: Study, fitter: Fitter) -> LabelCheck:
    """Judge the training labels. To correct test labels by the model would spoil their score."""
    fits = [(trial.fitted.classifier, trial.split.train) for trial in trials]
    return LabelCheck.of(study.labels, fits, fitter)


def _score(trials: Sequence[HeldOut], study: Study, radius: int) -> Metrics:
    if not trials:
        return Metrics.of(np.zeros(0, int), np.zeros(0, int), study.labels.classes)
    return score([trial.split for trial in trials], [trial.mapped for trial in trials], radius)


def _why_unscored(kind: str, study: Study, fitter: Fitter) -> str:
    if kind == "none":
        return "You chose --split none, so no labels were held out."
    if study.start:
        return "The first model may have learned all the ground that could be held out."
    if fitter.settings.selected_on:
        return "`tune` chose these settings on all the labels that could be held out."
    return "No labels could be held out. Label more ground, in places further apart."


def _add_labelled_pixels(metrics: Metrics, study: Study) -> None:
    """Where only a draw of the labels was used, keep how many each class really has."""
    if study.all_counts:
        for row in metrics["per_class"]:
            row["labelled_pixels"] = study.all_counts.get(row["name"], 0)


def _add_mapped_shares(
    metrics: Metrics, classifier: Classifier, study: Study, fitter: Fitter
) -> None:
    """Where some class was not tested, measure each one's share of the map, on a sample.

    A network that maps one window at a time is too slow for that.
    """
    predictor = Predictor(classifier, fitter.device)
    if all(row["support"] for row in metrics["per_class"]) or predictor.patchwise:
        return
    job = Job(predictor, study.view, min_height=study.min_height)
    pixels = np.zeros(len(job.classes))
    for result in map_locally(job, (Task(part.tile, part.window) for part in study.view.sample)):
        if "map" in result.layers:
            mapped = job.classes.positions(result.layers["map"])
            pixels += np.bincount(mapped[mapped >= 0], minlength=len(pixels))
    shares = dict(zip(job.classes.codes, (pixels / max(pixels.sum(), 1)).tolist(), strict=True))
    for row in metrics["per_class"]:
        row["mapped_share"] = shares.get(row["code"], 0.0)


def _mark_cut_classes(metrics: Metrics, splits: Sequence[Split]) -> None:
    """Mark the classes that were tested in a region or polygon that had to be cut up."""
    test = held_out(splits)
    for position in () if test.cut is None else np.unique(test.target[test.cut]):
        metrics["per_class"][position]["cut"] = True


def _pooled(trials: Sequence[HeldOut]) -> tuple[np.ndarray, Labels]:
    logits = np.concatenate([trial.logits for trial in trials])
    return logits, held_out([trial.split for trial in trials])


def _can_calibrate(trials: Sequence[HeldOut]) -> bool:
    """Whether enough pixels, classes and places were held out to calibrate on."""
    # One class, or one or two patches of ground, would set the confidence of the whole map.
    if sum(len(trial.logits) for trial in trials) < FEWEST_PIXELS:
        return False
    test = held_out([trial.split for trial in trials])
    return len(test.present().classes) > 1 and len(np.unique(test.group)) >= FEWEST_GROUPS


def _calibration(trials: Sequence[HeldOut], start: Classifier | None) -> Calibration | None:
    """Fitted to the held-out logits or, without any, that of the model that is adapted."""
    if trials:
        logits, test = _pooled(trials)
        return Calibration.fit(logits, test.target)
    if start and start.calibration:
        note("No new ground could be held out, so confidence is calibrated as the first model's.")
        return start.calibration
    return None


def _calibration_quality(trials: Sequence[HeldOut], calibration: Calibration | None) -> dict | None:
    """The calibration, with its quality on each quarter when it is fitted to the other three."""
    if not (calibration and trials):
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
    """What the held-out labels say of whole crowns, which `trees` corrects its counts by."""
    if not (calibration and trials):
        return None
    logits, test = _pooled(trials)
    return crown_evidence(calibration.probabilities(logits), test)


def _offset_to_keep(study: Study, fitter: Fitter) -> KeptOffset | None:
    """The offset to save with the model. None if it is zero and was only measured."""
    if fitter.settings.offset == "auto" and not any(study.view.offset):
        return None
    return KeptOffset.of(study.view)


def _learned_on(labels: Labels, start: Classifier | None) -> str | None:
    """The footprints of these labels and of all that an adapted model saw. None if not known."""
    own = Footprint.of(labels).text()
    if start is None:
        return own
    if start.learned_on is None:
        return None
    return f"{start.learned_on} {start.settings.selected_on} {own}"
