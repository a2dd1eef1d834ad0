"""Fitting `qie` to a spectral library, whose spectra have no surroundings.

The teachers read a pixel's own spectrum alone. The network learns their answers over the scene,
and so is the same network as ever: it maps, adapts and exports like any other.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from qiemamba.assessment.applicability import Applicability
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import trainable
from qiemamba.models.base import Batch, Network
from qiemamba.models.channels import NEARBY
from qiemamba.models.declaration import Shape
from qiemamba.models.prepare import Preparation
from qiemamba.models.windows import MEAN_RADII, MEAN_REACH
from qiemamba.scene.library import Library
from qiemamba.scene.view import HSI
from qiemamba.training.distillation.distil import usual_steps
from qiemamba.training.distillation.ensemble import Ensemble
from qiemamba.training.distillation.teachers import TrainingSet
from qiemamba.training.fitter import Fitted, Fitter
from qiemamba.training.fitting.batch_sources import SoftTargetBatches, SoftTargets, planned_steps
from qiemamba.training.fitting.squares import Square, means_of

FEWEST_COPIES, MOST_SPECTRA = 1500, 20_000  # in all, that the teachers learn from
MOST_MIXED = 0.4  # of one of the scene's pixels, into a copy
BRIGHTNESS_SPREAD = 0.15
TEXTURE = 0.5  # of the differences between the scene's neighbours, laid around each copy
MOST_TEXTURED = 3000
SYNTHETIC_PIXELS = 40_000
SCENE_SHARE = 0.3  # of what the network is taught


@dataclass(frozen=True, eq=False)
class LibraryFitter:
    """Fits the `fitter`'s model to some of a library's spectra."""

    fitter: Fitter
    library: Library

    def fit(self, chosen: np.ndarray) -> Fitted:
        """`chosen` are the indices of the spectra to learn from."""
        fitter, classes = self.fitter, self.library.classes
        settings = trainable(fitter.settings)
        settings = replace(settings, **fitter.declared.settled(settings, len(classes)))
        random = np.random.default_rng(settings.seed)
        origins, spectra = self._copies(random.permutation(chosen)[:MOST_SPECTRA], random)
        targets = self.library.target[origins]

        shape = Shape(list(fitter.view.counts.values()), len(classes))
        preparation = fitter.declared.preparation(shape, settings)
        preparation.fit(self._textured(spectra[:MOST_TEXTURED], targets[:MOST_TEXTURED], random))
        training = TrainingSet(preparation.of_pixels(spectra)[:, None], targets, len(classes))
        ensemble = Ensemble.fit(
            training, earlier=None, power=settings.class_weight_power, effort=1, seed=settings.seed
        )
        taught = self._soft_targets(ensemble, training, preparation, random)

        usual = usual_steps(len(classes))
        batches = SoftTargetBatches(taught, settings, planned_steps(settings, 1, usual))
        weights, history = fitter.student(batches, settings, preparation, len(classes))
        groups = self.library.group[origins]
        classifier = Classifier(
            settings=settings,
            classes=classes,
            sensor=fitter.sensor,
            weights=weights,
            applicability=Applicability.fit(training.means[:, 0], targets, groups, settings.seed),
        )
        return Fitted(classifier, history)

    def _copies(
        self, chosen: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The origins and the spectra: each as it is, and again as the scene might show it."""
        again = np.resize(chosen, max(FEWEST_COPIES, len(chosen)))
        pixels = self.fitter.view.sample_of(HSI).T
        share = MOST_MIXED * random.random((len(again), 1))
        others = random.choice(pixels, len(again))
        mixed = (1 - share) * self.library.spectra[again] + share * others
        mixed *= random.lognormal(0, BRIGHTNESS_SPREAD, (len(again), 1))
        spectra = np.concatenate([self.library.spectra[chosen], mixed], dtype="float32")
        order = random.permutation(len(spectra))
        return np.concatenate([chosen, again])[order], spectra[order]

    @cached_property
    def _squares(self) -> list[Square]:
        """The scene's sample, with a halo."""
        view = self.fitter.view
        blocks = ((part, view.read(part.tile, part.window, MEAN_REACH)) for part in view.sample)
        return [
            Square.wanting(p.tile, p.window, block, block.valid) for p, block in blocks if block
        ]

    def _textured(
        self, spectra: np.ndarray, targets: np.ndarray, random: np.random.Generator
    ) -> Batch:
        """A small crop around each spectrum, to keep discriminants clear of the scene's noise."""
        side, windows = 2 * NEARBY + 1, []
        for at in random.integers(len(self._squares), size=len(spectra)):
            square = self._squares[at]
            row, col = random.choice(np.argwhere(square.block.valid)) + MEAN_REACH - NEARBY
            windows.append(sliding_window_view(square.block.hsi, (side, side), (1, 2))[:, row, col])
        shapes = np.array(windows, "float32")
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True).clip(1e-20)
        texture = shapes - shapes[:, :, NEARBY, NEARBY, None, None]
        centres = spectra[:, :, None, None]
        crops = torch.from_numpy(
            centres + TEXTURE * np.linalg.norm(centres, axis=1, keepdims=True) * texture
        )
        return Batch([crops, crops[:, :0]], torch.from_numpy(targets)[:, None, None])

    def _soft_targets(
        self,
        ensemble: Ensemble,
        training: TrainingSet,
        preparation: Preparation,
        random: np.random.Generator,
    ) -> SoftTargets:
        """For the scene's pixels, and for spectra near the library's in any surroundings."""
        real = means_of(self._squares, self.fitter.view, preparation)
        own, other = random.choice(training.means, (2, SYNTHETIC_PIXELS))
        share, noise, alone = random.random((3, SYNTHETIC_PIXELS, 1, 1), "float32")
        own += 0.5 * share**2 * (other - own)
        own += self.fitter.settings.noise * noise * random.standard_normal(own.shape, "float32")
        synthetic = np.where(alone < 0.5, own, random.choice(real, SYNTHETIC_PIXELS))
        synthetic[:, :1] = own
        means = np.concatenate([real, synthetic])
        weights = np.repeat(
            [SCENE_SHARE / len(real), (1 - SCENE_SHARE) / len(synthetic)],
            [len(real), len(synthetic)],
        )
        return SoftTargets.of(means, ensemble(means[:, :1]), weights)


@torch.no_grad()
def classes_of(classifier: Classifier, spectra: np.ndarray) -> np.ndarray:
    """The class of each spectrum, as if it filled its whole window."""
    network = classifier.model.frozen()
    assert isinstance(network, Network)
    channels = torch.from_numpy(classifier.preparation.of_pixels(spectra))
    return network.from_means(channels[:, None].repeat(1, len(MEAN_RADII), 1)).argmax(1).numpy()
