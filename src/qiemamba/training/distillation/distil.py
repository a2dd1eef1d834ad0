"""Teaching `qie`: fit a committee to the labels, and set lessons from it over the scene."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax

from qiemamba.assessment.drawing import in_turns
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import nearest
from qiemamba.models.base import Network
from qiemamba.models.channels import telling_channels
from qiemamba.models.prepare import Preparation
from qiemamba.scene.view import View
from qiemamba.training.distillation.ensemble import Committee, Member
from qiemamba.training.distillation.pixel_sample import WINDOWS_APART, Ground
from qiemamba.training.distillation.soft_targets import lessons_from
from qiemamba.training.distillation.teachers import Known
from qiemamba.training.fitting.batch_sources import PIXELS_A_LOT, LessonCourse, planned_steps
from qiemamba.training.fitting.crops import Batches

LABELLED_PIXELS = 30_000
GROUND_PIXELS = 100_000
STEPS = 600  # for up to 8 classes
MOST_STEPS = 1800
FULL_EFFORT_SECONDS = 15
LEAST_EFFORT = 0.04
PLACE_SIDE = 40  # pixels. Held out in smaller squares, labels would favour the forest's memory


@dataclass(frozen=True, kw_only=True)
class Teaching:
    view: View
    preparation: Preparation
    settings: Settings
    start: Classifier | None = None  # a trained one to adapt, which joins the committee

    def course(self, crops: Batches, labels: Labels, test: Labels | None) -> LessonCourse:
        """`labels` are the crops' labelled pixels, in order. Of `test`, only the places are read.

        Test ground that the labels' windows do not reach is unseen, and so is not taught on.
        """
        settings, seed = self.settings, self.settings.seed
        usual = min(STEPS * max(len(labels.classes), 8) // 8, MOST_STEPS)
        epoch_steps = -(-len(labels) // (settings.batch_size * PIXELS_A_LOT))
        steps = planned_steps(settings, epoch_steps, usual)
        effort = self._effort(steps)

        known = _known(crops, labels, round(effort * LABELLED_PIXELS), seed)
        earlier = _as_member(self.start, labels.classes) if self.start else None
        power = settings.class_weight_power
        committee = Committee.fit(known, earlier=earlier, power=power, effort=effort, seed=seed)
        ground = Ground.read(self.view, self.preparation, labels, round(effort * GROUND_PIXELS))
        if test is not None:
            ground = ground.away_from(test[nearest(test, labels)[0] > WINDOWS_APART])
        guide = ground.means[:, 0, telling_channels(self.preparation)]
        lessons = lessons_from(
            committee, known, ground, guide, effort=effort, noise=settings.noise, seed=seed
        )
        return LessonCourse(lessons, settings, steps)

    def _effort(self, steps: int) -> float:
        """A short training needs no more than a rough committee and a few lessons."""
        seconds = self.settings.max_seconds or FULL_EFFORT_SECONDS
        return max(min(steps / STEPS, seconds / FULL_EFFORT_SECONDS, 1), LEAST_EFFORT)


def _known(crops: Batches, labels: Labels, most: int, seed: int) -> Known:
    """At most `most` of the crops' labelled pixels, which `labels` lists in order."""
    drawn = np.sort(in_turns(labels.target, seed)[: max(most, len(labels.classes))])
    targets, places = labels.target[drawn].astype("int64"), places_of(labels)[drawn]
    return Known(crops.labelled_means(drawn).numpy(), targets, places, len(labels.classes))


def places_of(labels: Labels) -> np.ndarray:
    """A number for the square of ground that each pixel lies in, whichever flight saw it."""
    rows, cols = (labels.position // PLACE_SIDE).T
    return (rows << 32) + cols


def _as_member(start: Classifier, classes: Classes) -> Member:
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
