"""The order of a run that learns classes from a spectral library."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiemamba.assessment.intervals import block_intervals
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.verdict import FEWEST_PIXELS, record_verdict, share_within
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import interval_blocks
from qiemamba.models.base import Network
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.labelled import on_data
from qiemamba.scene.library import Library, read_library
from qiemamba.scene.matching import reference_of
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.training.fitter import Fitted, Fitter, labelled_logits
from qiemamba.training.library_fitter import LibraryFitter, classes_of
from qiemamba.training.protocol.idle_settings import changed
from qiemamba.training.protocol.study import refuse_second_split

QUARTERS = 4
NO_GROUND = "The model learned from a spectral library, and no ground was tested."
FOR_THE_GROUND = (
    "offset",
    "min_height",
    "points",
    "train_fraction",
    "train_per_class",
    "height_steps",
)


@dataclass(frozen=True, eq=False)
class LibraryStudy:
    """A scene with a library, and perhaps labels on the ground to test the map on."""

    library: Library
    sensor: Sensor
    view: View
    test: Labels | None

    @classmethod
    def of(
        cls,
        scene: Scene,
        labels: LabelInput,
        test_labels: LabelInput | None,
        settings: Settings,
        given: Mapping[str, Any],
    ) -> "LibraryStudy":
        """`given` are the call's own settings, of which those that have no use are refused."""
        idle = changed(given, *FOR_THE_GROUND)
        idle += ["--split random"] * (settings.split == "random")
        refuse_unused(idle, "a spectral library has no place on the ground")
        refuse_unused_heights(scene, given.get("heights"))
        refuse_second_split(test_labels, settings)
        field, group_field = settings.label_field or None, settings.group_field or None
        library = read_library(labels, scene.announced(), field, group_field)
        if len(library.classes) < 2:
            raise InputError(
                f"{library.name} has only one class: {library.classes.names[0]}. A model learns to "
                "tell classes apart, so add spectra of other ground, or give another --label-field."
            )
        sensor = Sensor.of(library.scene)
        view, test = sensor.view(library.scene), None
        if test_labels is not None:
            test = on_data(read_labels(test_labels, view.tiles, usual_field=library.field), view)
            test = test.once().among(library.classes)
        return cls(library, sensor, view, test)

    @property
    def no_labels(self) -> Labels:
        """The ground that was learned from, which is none."""
        return Labels(
            self.library.name, self.library.classes, self.view.tiles, *np.zeros((4, 0), int)
        )

    def learn(self, fitter: Fitter) -> Fitted:
        """Learn from every spectrum. Score on the test labels, or else on held-out spectra."""
        if not (isinstance(fitter.untrained, Network) and fitter.untrained.distilled):
            raise InputError(
                f"{fitter.settings.model} needs each label's surroundings, which a spectral "
                "library lacks. Leave out --model."
            )
        library, learner = self.library, LibraryFitter(fitter, self.library)
        classifier, history = learner.fit(np.arange(len(library.target)))
        metrics = self._on_ground(classifier, fitter) if self.test else self._on_spectra(learner)
        counts = dict(zip(library.classes.codes, np.bincount(library.target).tolist(), strict=True))
        for row in metrics["per_class"]:
            row["train_pixels"] = counts.get(row["code"], 0)
        metrics.update(
            dict.fromkeys(("calibration", "by_polygon", "crowns", "doubtful")),
            train_pixels=len(library.target),
            library=metrics.get("library"),
        )
        record_verdict(metrics)
        reference = reference_of(self.view, self.no_labels)  # the scene's flight, not the library's
        finished = replace(classifier, metrics=metrics, reference=reference, learned_on="")
        return Fitted(finished, history)

    def _on_ground(self, classifier: Classifier, fitter: Fitter) -> Metrics:
        test = self.test
        assert test
        logits = labelled_logits(classifier, self.view, test, fitter.device)
        mapped = test.classes.positions_of(classifier.classes)[logits.argmax(axis=1)]
        metrics = Metrics.of(test.target, mapped, test.classes)
        intervals = block_intervals(test.target, mapped, interval_blocks(test))
        metrics.update(split="test-labels", intervals=intervals, suggested_labels=test.suggested)
        return metrics

    def _on_spectra(self, learner: LibraryFitter) -> Metrics:
        """The map has no score, since no ground was tested. The library's is kept apart."""
        library, settings = self.library, learner.fitter.settings
        metrics = Metrics.of(np.zeros(0, int), np.zeros(0, int), library.classes)
        metrics.update(split="none", unscored=f"{NO_GROUND} No spectra were held out either.")
        fold = _dealt(library, settings.folds if settings.folds > 1 else QUARTERS, settings.seed)
        held = fold >= 0
        if settings.split == "none" or held.sum() < FEWEST_PIXELS:
            return metrics
        mapped = np.zeros_like(library.target)
        for own in np.unique(fold[held]):
            classifier, _ = learner.fit(np.flatnonzero(fold != own))
            mapped[fold == own] = classes_of(classifier, library.spectra[fold == own])
        score = Metrics.of(library.target[held], mapped[held], library.classes)
        score["intervals"] = block_intervals(
            library.target[held], mapped[held], library.group[held]
        )
        metrics.update(library=dict(score), unscored=_in_words(score, settings.group_field))
        return metrics


def _dealt(library: Library, folds: int, seed: int) -> np.ndarray:
    """Each spectrum's fold, with whole groups dealt class by class.

    It is -1 for a class's only group, which is never held out.
    """
    _, first, group = np.unique(library.group, return_index=True, return_inverse=True)
    kinds = library.target[first]
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), kinds))
    fold = np.empty(len(first), int)
    fold[order] = np.arange(len(first)) % folds
    return np.where(np.bincount(kinds)[kinds] > 1, fold, -1)[group]


def _in_words(score: Metrics, group_field: str) -> str:
    share = share_within(score.overall_accuracy, (score.intervals or {}).get("overall_accuracy"))
    how = f"by {group_field}" if group_field else "one by one, with no --group-field"
    return (
        f"{NO_GROUND} Of its {score.pixels:,} spectra that were held out {how}, {share} are right. "
        "That is not the map's accuracy: real pixels are mixed, shaded and of other materials."
    )
