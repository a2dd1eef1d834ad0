"""Finding labels that a model has not learned from, or else making models that have not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.labels.footprint import Footprint
from qiemamba.labels.pixels import Labels
from qiemamba.wording import listed

LEAST_SHARE = 0.25  # of the labels, and
LEAST_CLASSES = 0.75  # of their classes, for the saved model to be judged on those alone


class Unseen(NamedTuple):
    labels: Labels | None  # None where the saved model cannot be judged
    why: str


def unseen_by(classifier: Classifier, labels: Labels) -> Unseen:
    """The labels whose windows overlap none that the model learned from, if they are enough."""
    labels = _of_known_classes(labels, classifier)
    footprints = Footprint.all_in(
        f"{classifier.learned_on or ''} {classifier.settings.selected_on}"
    )
    if classifier.learned_on is None:
        return Unseen(None, "This run does not record which ground it learned from.")
    if not all(footprint.can_place(labels) for footprint in footprints):
        return Unseen(None, "Without georeferencing, this may be ground that the run learned from.")
    reach = 2 * classifier.model.radius
    near = [footprint.near(labels, reach) for footprint in footprints]  # none, from a library
    unseen = labels[~np.any([np.zeros(len(labels), bool), *near], axis=0)]
    classes, kept = np.count_nonzero(labels.counts), np.count_nonzero(unseen.counts)
    if len(unseen) < LEAST_SHARE * len(labels) or kept < max(LEAST_CLASSES * classes, 2):
        return Unseen(None, "The run learned from these labels, or from ground close to them.")
    if len(unseen) == len(labels):
        return Unseen(unseen, "The run has not learned from these labels.")
    return Unseen(
        unseen,
        f"The run has not learned from {len(unseen):,} of these {len(labels):,} labelled pixels, "
        "nor from ground close to them.",
    )


def _of_known_classes(labels: Labels, classifier: Classifier) -> Labels:
    """The labels of the classifier's classes, numbered as it numbers them, with each place once."""
    labels = labels.once()
    positions = classifier.classes.positions_of(labels.classes)
    if np.count_nonzero(positions >= 0) < 2:
        raise InputError(
            f"{labels.name} has the classes {listed(labels.classes.names)}, and two of the run's "
            f"are needed: {listed(classifier.classes.names)}. Choose the right --label-field."
        )
    known = labels[positions[labels.target] >= 0]
    return replace(known, classes=classifier.classes, target=positions[known.target])


def refitting_settings(classifier: Classifier) -> Settings:
    """The run's settings, for a fresh fit on spatial blocks. Those for adapting are undone."""
    settings = replace(classifier.settings, split="blocks", min_height=classifier.min_height)
    if not classifier.metrics.get("adapted"):
        return settings
    usual = Settings.of(settings.model)
    return replace(settings, **{key: getattr(usual, key) for key in classifier.declared.adapting})
