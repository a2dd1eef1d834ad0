"""Distilling `qie`: fit an ensemble to the labels, and take its soft targets over the scene."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax

from qiemamba.balancing import balanced_draw
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.models.base import Network
from qiemamba.models.parts.means import labelled_means, windows_up_to
from qiemamba.models.prepare import Preparation
from qiemamba.scene.view import View
from qiemamba.training.distillation.ensemble import Ensemble, Member
from qiemamba.training.distillation.pixel_sample import WINDOWS_APART, PixelSample
from qiemamba.training.distillation.soft_targets import soft_targets
from qiemamba.training.distillation.surroundings import trust_in_surroundings
from qiemamba.training.distillation.teachers import TrainingSet
from qiemamba.training.fitting.batch_sources import PIXELS_A_LOT, SoftTargetBatches, planned_steps
from qiemamba.training.fitting.crops import CropSet

LABELLED_PIXELS = 30_000  # the most that the teachers learn from
SAMPLED_PIXELS = 100_000  # of the scene, which get soft targets
STEPS = 400  # for up to 8 classes
MOST_STEPS = 1200
FULL_EFFORT_SECONDS = 15
LEAST_EFFORT = 0.04


@dataclass(frozen=True, kw_only=True)
class Distillation:
    """Knowledge distillation (Hinton et al. 2015) from classical models, on one scene."""

    view: View
    preparation: Preparation
    settings: Settings
    start: Classifier | None = None  # a trained one to adapt, which joins the ensemble

    def batch_source(
        self, crops: CropSet, labels: Labels, test: Labels | None
    ) -> SoftTargetBatches:
        """Soft targets for the network to learn. `labels` are the crops' labelled pixels, in order.

        Of `test`, only the places are read: none that is scored as unseen gets a soft target.
        """
        settings, seed = self.settings, self.settings.seed
        epoch_steps = -(-len(labels) // (settings.batch_size * PIXELS_A_LOT))
        steps = planned_steps(settings, epoch_steps, usual_steps(len(labels.classes)))
        effort = self._effort(steps)

        training = _training_set(crops, labels, round(effort * LABELLED_PIXELS), seed)
        sample = PixelSample.read(
            self.view, self.preparation, labels, round(effort * SAMPLED_PIXELS)
        )
        if test is not None:
            sample = sample[sample.distance_to_unseen(test, labels) > WINDOWS_APART]
        trust = trust_in_surroundings(training, sample, self.view.has_imagery)

        earlier = _as_member(self.start, labels.classes) if self.start else None
        ensemble = Ensemble.fit(
            training.narrowed(windows_up_to(settings.window)),
            earlier=earlier,
            power=settings.class_weight_power,
            effort=effort,
            seed=seed,
            trust=trust,
        )
        targets = soft_targets(
            ensemble, training, sample, trust=trust, effort=effort, noise=settings.noise, seed=seed
        )
        return SoftTargetBatches(targets, settings, steps)

    def _effort(self, steps: int) -> float:
        """The share of the usual teachers' size and sample that a training this short can use."""
        seconds = self.settings.max_seconds or FULL_EFFORT_SECONDS
        return max(min(steps / STEPS, seconds / FULL_EFFORT_SECONDS, 1), LEAST_EFFORT)


def usual_steps(classes: int) -> int:
    return min(STEPS * max(classes, 8) // 8, MOST_STEPS)


def _training_set(crops: CropSet, labels: Labels, most: int, seed: int) -> TrainingSet:
    """At most `most` of the crops' labelled pixels, which `labels` lists in order."""
    drawn = np.sort(balanced_draw(labels.target, seed)[: max(most, len(labels.classes))])
    means = labelled_means(crops.in_batches(), drawn).numpy()
    return TrainingSet(means, labels.target[drawn].astype("int64"), len(labels.classes))


def _as_member(start: Classifier, classes: Classes) -> Member:
    """The model that is being adapted, as a teacher of those `classes` that it knows."""
    network, now = start.model.frozen(), classes.positions_of(start.classes)
    assert isinstance(network, Network)
    knows = np.isin(np.arange(len(classes)), now)

    @torch.no_grad()
    def teacher(means: np.ndarray) -> np.ndarray:
        logits = network.from_means(torch.from_numpy(means)).numpy()[:, now >= 0]
        probabilities = np.zeros((len(means), len(classes)), "float32")
        probabilities[:, now[now >= 0]] = softmax(logits, axis=1)
        return probabilities

    return Member(teacher, knows)
