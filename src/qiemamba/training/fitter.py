"""From a scene and labels to a classifier, before any scoring."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from qiemamba.assessment.applicability import Applicability
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings, trainable
from qiemamba.classifier.predictor import Predictor
from qiemamba.classifier.weights import Modules
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import spatial_blocks
from qiemamba.models.base import Model, Network
from qiemamba.models.declaration import Declaration, Shape
from qiemamba.models.device import CPU, Seeded, choose_device
from qiemamba.models.estimator import Estimator
from qiemamba.models.parts.means import descriptors
from qiemamba.models.prepare import Preparation
from qiemamba.process import return_freed_memory
from qiemamba.progress import track
from qiemamba.scene.joining import joined, moved_onto
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.training.distillation.distil import Distillation
from qiemamba.training.fitting.adapting import copy_weights
from qiemamba.training.fitting.batch_sources import WindowBatches
from qiemamba.training.fitting.cropping import Cropping
from qiemamba.training.fitting.crops import Crops, CropSet
from qiemamba.training.fitting.loop import BatchSource, History, Trainer
from qiemamba.training.together import together

T = TypeVar("T")

SCORING_SIDE = 96
APPLICABILITY_BLOCK = 32


class Fitted(NamedTuple):
    classifier: Classifier
    history: History


@dataclass(frozen=True, kw_only=True)
class Fitter:
    """Trains one kind of model on one scene, which `view` reads as `sensor` says."""

    view: View
    sensor: Sensor
    settings: Settings
    declared: Declaration
    device: str = "cpu"
    start: Classifier | None = None  # a trained one to adapt
    checkpoints: Path | None = None

    @cached_property
    def untrained(self) -> Model:
        """A model like those that `fit` gives, to ask of its radius and its kind."""
        with Seeded(0).turn():
            return self.declared.untrained(self._shape(classes=2), self.settings)

    def all_of(self, fits: Sequence[Callable[[], T]], step: str) -> list[T]:
        """The results of several fits of this model, which share the cores if that is quicker."""
        model = self.untrained
        is_distilled = isinstance(model, Network) and model.distilled
        if len(fits) > 1 and is_distilled and choose_device(self.device) == CPU:
            return together(fits, step)
        return [fit() for fit in fits]

    def _shape(self, classes: int) -> Shape:
        return Shape(list(self.view.counts.values()), classes)

    def fit(
        self,
        labels: Labels,
        observe: Callable[..., None] | None = None,
        *,
        test: Labels | None = None,
    ) -> Fitted:
        """Fit a model to `labels`.

        `test` is the ground that will be scored, which distillation then keeps clear of. `observe`
        is called with the network and its `crops` at each point of the training curve.
        """
        return_freed_memory()
        view = joined(self.view)
        labels, test = moved_onto(view, labels), test and moved_onto(view, test)
        classes, device = labels.classes, choose_device(self.device)
        settings = trainable(self.settings)
        settings = replace(settings, **self.declared.settled(settings, len(classes)))
        seeded = Seeded(settings.seed, device)
        preparation = self.declared.preparation(self._shape(len(classes)), settings)
        if self.start:
            preparation = self.start.preparation
        with seeded.turn():
            model = self.declared.build(Shape(preparation.channels, len(classes)), settings)
        radius, channels = model.radius, sum(preparation.channels)
        cropping = Cropping.affordable(view, labels, radius, channels, settings.seed)
        if self.start:
            copy_weights(self.start, self.declared, model, classes)
        else:
            preparation.fit(cropping.examples())
        return_freed_memory()
        is_distilled = isinstance(model, Network) and model.distilled
        read = cropping.streamed if is_distilled and not observe else cropping.crops
        crops, in_order = read(preparation)
        if isinstance(model, Network):
            source = self._batch_source(view, model, preparation, crops, in_order, test)
            trainer = Trainer(model, source, settings, device, seeded)
            history = trainer.run(self.checkpoints, observe and partial(observe, crops=crops))
        else:
            assert isinstance(model, Estimator) and isinstance(crops, Crops)
            history = _fit_at_once(model, crops, settings.seed)
        classifier = Classifier(
            settings=settings,
            classes=classes,
            sensor=self.sensor,
            weights=Modules(preparation, model),
            applicability=applicability_of(crops, in_order, settings.seed),
        )
        return Fitted(classifier, history)

    def student(
        self, batches: BatchSource, settings: Settings, preparation: Preparation, outputs: int
    ) -> tuple[Modules, History]:
        """A new network, trained on soft targets that other teachers than `fit`'s have given."""
        device = choose_device(self.device)
        seeded = Seeded(settings.seed, device)
        with seeded.turn():
            network = self.declared.build(Shape(preparation.channels, outputs), settings)
        assert isinstance(network, Network)
        history = Trainer(network, batches, settings, device, seeded).run(self.checkpoints)
        return Modules(preparation, network), history

    def _batch_source(
        self,
        view: View,
        network: Network,
        preparation: Preparation,
        crops: CropSet,
        labels: Labels,
        test: Labels | None,
    ) -> BatchSource:
        if network.distilled:
            distillation = Distillation(
                view=view, preparation=preparation, settings=self.settings, start=self.start
            )
            return distillation.batch_source(crops, labels, test)
        assert isinstance(crops, Crops)
        return WindowBatches(crops, len(labels.classes), self.settings, self.start is not None)


def _fit_at_once(estimator: Estimator, crops: Crops, seed: int) -> History:
    started = time.perf_counter()
    features = [estimator.features(sources)[known >= 0] for sources, known in crops.in_batches()]
    targets, crop = crops.targets[crops.targets >= 0], crops.pixels()[:, 0]
    estimator.fit(torch.cat(features).numpy(), targets.numpy(), crop.numpy(), seed)
    return History(seconds=time.perf_counter() - started)


def applicability_of(crops: CropSet, labels: Labels, seed: int) -> Applicability:
    features = (descriptors(x, crops.radius)[targets >= 0] for x, targets in crops.in_batches())
    joined = torch.cat(list(features)).numpy()
    return_freed_memory()
    blocks = spatial_blocks(labels, APPLICABILITY_BLOCK)
    return Applicability.fit(joined, labels.target, blocks, seed)


def labelled_logits(
    classifier: Classifier, view: View, labels: Labels, device: str = "cpu"
) -> np.ndarray:
    """Logits (n, the classifier's classes) at the labelled pixels, and nowhere else."""
    predictor = Predictor(classifier, device)
    logits = np.empty((len(labels), len(classifier.classes)), "float32")
    for tile, window, members in track(list(labels.windows(SCORING_SIDE)), "Scoring"):
        block = view.read(tile, window, predictor.radius)
        assert block is not None
        logits[members] = predictor.logits_at(block, view.scales, *labels.places(members, window))
    return logits
