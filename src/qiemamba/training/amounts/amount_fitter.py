"""Fitting `qie` to amounts. As for classes, it learns an ensemble's answers over the scene."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from qiemamba.assessment.applicability import MOST_CHECKED, Applicability
from qiemamba.balancing import round_robin
from qiemamba.classifier.classifier import Classifier
from qiemamba.labels.measurements import Measurements
from qiemamba.labels.pixels import Labels
from qiemamba.mapping.writing.targets import AmountTarget, FractionTarget, NumberTarget
from qiemamba.models.base import Network
from qiemamba.models.channels import SpectralChannels
from qiemamba.models.parts.means import labelled_means, windows_up_to
from qiemamba.models.prepare import Preparation
from qiemamba.models.windows import MEAN_REACH
from qiemamba.process import return_freed_memory
from qiemamba.scene.joining import joined, moved_onto
from qiemamba.scene.view import View
from qiemamba.training.amounts.mixing import Endmembers, true_values_at
from qiemamba.training.amounts.regressors import Plots, as_shares, pooled_regressor
from qiemamba.training.amounts.unmixers import Unmixers
from qiemamba.training.distillation.pixel_sample import WINDOWS_APART, PixelSample, positions_in
from qiemamba.training.fitter import Fitted, Fitter, applicability_of
from qiemamba.training.fitting.batch_sources import (
    PIXELS_A_LOT,
    SoftTargetBatches,
    SoftTargets,
    planned_steps,
)
from qiemamba.training.fitting.cropping import Cropping
from qiemamba.training.fitting.loop import BatchLoss

STEPS = 800
MEASURED_PIXELS = 20_000  # the most that the teachers learn from
SAMPLED_PIXELS = SYNTHETIC_PIXELS = 30_000  # that the network learns their answers at
STRATA = 4  # ranges of a number, which stand for classes in the area of applicability
BEYOND = 0.5  # of the measurements' range: how far outside it a prediction may lie


class Taught(NamedTuple):
    """What the network is to learn, and what is kept beside it."""

    target: AmountTarget
    soft_targets: SoftTargets  # shares, or a number as the network gives it
    applicability: Applicability


@dataclass(frozen=True, kw_only=True)
class AmountFitter(Fitter):
    """Fits to `Measurements` or, if there are `pure` spectra, to mixtures of those."""

    pure: Endmembers | None = None

    def fit(
        self,
        labels: Labels,
        observe: Callable[..., None] | None = None,
        *,
        test: Labels | None = None,
    ) -> Fitted:
        """With pure spectra, `labels` only say on which ground to prepare the channels."""
        return_freed_memory()
        view, classes = joined(self.view), labels.classes
        labels, test = moved_onto(view, labels), test and moved_onto(view, test)
        settings = replace(self.settings, **self.declared.settled(self.settings, len(classes)))
        if self.pure:  # a mixture has no surroundings
            settings = replace(settings, window=1)
        random = np.random.default_rng(settings.seed)
        preparation = self.declared.preparation(self._shape(classes=1), settings)
        labels = _affordable(labels, random)
        channels = sum(preparation.channels)
        cropping = Cropping.affordable(view, labels, MEAN_REACH, channels, settings.seed)
        preparation.fit(cropping.examples())

        if self.pure:
            taught = _from_mixtures(self.pure, view, preparation, random)
        else:
            taught = self._from_plots(cropping, preparation, test, random)

        epoch_steps = math.ceil(len(labels) / (settings.batch_size * PIXELS_A_LOT))
        steps = planned_steps(settings, epoch_steps, STEPS)
        source = NumberBatches if isinstance(taught.target, NumberTarget) else SoftTargetBatches
        batches = source(taught.soft_targets, settings, steps)
        weights, history = self.student(batches, settings, preparation, len(classes))
        classifier = Classifier(
            settings=settings,
            classes=classes,
            amounts=taught.target,
            sensor=self.sensor,
            weights=weights,
            applicability=taught.applicability,
        )
        return Fitted(classifier, history)

    def _from_plots(
        self,
        cropping: Cropping,
        preparation: Preparation,
        test: Labels | None,
        random: np.random.Generator,
    ) -> Taught:
        """Soft targets from teachers that are fitted to the plots. None lies near `test`."""
        measured, seed = cropping.labels, self.settings.seed
        assert isinstance(measured, Measurements)
        crops, in_order = cropping.streamed(preparation)
        at_plots = labelled_means(crops.in_batches()).numpy()[positions_in(in_order, measured)]
        values = measured.values.astype(float)
        mean, spread = values.mean(axis=0), float(values.var(axis=0).mean() ** 0.5) or 1.0
        read, centred = np.s_[:, : windows_up_to(self.settings.window)], (values - mean) / spread
        plots = Plots(at_plots[read], measured.plot_index, measured.weight, centred)
        regressor = pooled_regressor(plots, _ranks(preparation), seed)

        sample = PixelSample.read(cropping.view, preparation, measured, SAMPLED_PIXELS)
        if test is not None:
            sample = sample[sample.distance_to_unseen(test, measured) > WINDOWS_APART]
        synthetic = _near(sample.means, at_plots, self.settings.noise, random)
        means = np.concatenate([sample.means, at_plots, synthetic])
        answers = regressor(means[read])

        target: AmountTarget
        if self.settings.target == "number":
            target, in_order = _number(measured, spread), _in_strata(in_order)
        else:
            target = FractionTarget(measured.classes, tuple(mean.tolist()))
            answers = as_shares(mean + spread * answers)
        soft_targets = _soft_targets(means, answers, real=len(means) - len(synthetic))
        return Taught(target, soft_targets, applicability_of(crops, in_order, seed))


class NumberBatches(SoftTargetBatches):
    """Soft targets that are numbers. Its accuracy is the share of variance explained."""

    def loss(self, network: Network, items: Tensor) -> BatchLoss:
        means, wanted = self.drawn(items)
        error = F.mse_loss(network.from_means(means).float(), wanted)
        return BatchLoss(error, 1 - error.detach())


def _affordable(labels: Labels, random: np.random.Generator) -> Labels:
    """At most MEASURED_PIXELS, shared evenly among the plots."""
    plots = labels.plot if isinstance(labels, Measurements) else np.arange(len(labels))
    return labels[np.sort(round_robin(random.permutation(len(labels)), plots)[:MEASURED_PIXELS])]


def _soft_targets(means: np.ndarray, answers: np.ndarray, real: int) -> SoftTargets:
    """The first pixels are `real`. Together they are drawn as often as the synthetic ones."""
    counts = real, len(means) - real
    return SoftTargets.of(means, answers, np.repeat(np.divide(0.5, counts), counts))


def _near(
    scene: np.ndarray, at_plots: np.ndarray, noise: float, random: np.random.Generator
) -> np.ndarray:
    """Synthetic pixels: each is mixed with another, and its whole window is shifted."""
    origins = [random.choice(own, SYNTHETIC_PIXELS) for own in (scene, at_plots) if len(own)]
    own, other = random.choice(np.concatenate(origins), (2, SYNTHETIC_PIXELS))
    mixed, reach = random.random((2, SYNTHETIC_PIXELS, 1, 1), "float32")
    moves = 2 * noise * reach * random.standard_normal(own[:, :1].shape, "float32")
    return own + mixed**2 / 2 * (other - own) + moves


def _number(measured: Measurements, spread: float) -> NumberTarget:
    """The number's limits, and the range that its map shows.

    An extreme that several plots share, such as 100% cover, is taken for a limit. So is 0.
    """
    values = measured.values[:, 0].astype(float)
    least, most, beyond = values.min(), values.max(), BEYOND * np.ptp(values)
    low = least if np.sum(values == least) > 2 else least - beyond
    high = most if np.sum(values == most) > 2 else most + beyond
    limits = float(max(low, 0) if least >= 0 else low), float(high)
    darkest, brightest = np.percentile(values, [2, 98]).tolist()
    shown = (darkest, brightest) if darkest < brightest else limits
    return NumberTarget(
        measured.classes, float(values.mean()), spread, limits, shown, measured.unit
    )


def _in_strata(measured: Labels) -> Labels:
    """The measurements, with each one's quantile range as its class."""
    assert isinstance(measured, Measurements)
    values = measured.value[:, 0]
    edges = np.quantile(values, np.arange(1, STRATA) / STRATA)
    return replace(measured, target=np.searchsorted(edges, values), piece=measured.plot_index)


def _from_mixtures(
    pure: Endmembers, view: View, preparation: Preparation, random: np.random.Generator
) -> Taught:
    """The teachers' shares for the scene's own pixels, and for the mixtures."""
    channels_of = preparation.of_pixels
    blocks = filter(None, (view.read(part.tile, part.window) for part in view.sample))
    parts = [true_values_at(block, view, *block.valid.nonzero()) for block in blocks]
    scene = random.permutation(np.concatenate(parts))[:SAMPLED_PIXELS]
    weights = _weights(preparation, channels_of(scene), channels_of(pure.values))
    unmixers = Unmixers.of(pure, scene, lambda values: channels_of(values) * weights, random)
    teacher, mixtures = unmixers.fit(pure)

    values = np.concatenate([scene, mixtures.values])
    channels, shares = channels_of(values), teacher(values)
    return Taught(
        FractionTarget(pure.classes, tuple(shares[: len(scene)].mean(axis=0).tolist())),
        _soft_targets(channels[:, None], shares, real=len(scene)),
        _like_mixtures(channels[len(scene) :], mixtures.shares, random),
    )


def _like_mixtures(
    channels: np.ndarray, shares: np.ndarray, random: np.random.Generator
) -> Applicability:
    """The area of applicability. It compares window means, so mixtures are averaged in threes."""
    members = random.integers(len(channels), size=(MOST_CHECKED, 3))
    parts = random.dirichlet([0.5] * 3, MOST_CHECKED).astype("float32")
    means, mixed = (np.einsum("nm,nmk->nk", parts, own[members]) for own in (channels, shares))
    return Applicability.fit(means, mixed.argmax(axis=1), np.arange(MOST_CHECKED), seed=0)


def _ranks(preparation: Preparation) -> np.ndarray:
    """Each channel's place among its source's principal components. Any other has 1."""
    places = [
        np.arange(step.channels) * isinstance(step, SpectralChannels) for step in preparation.steps
    ]
    return np.concatenate(places).clip(1)


def _weights(preparation: Preparation, scene: np.ndarray, pure: np.ndarray) -> np.ndarray:
    """What standardises each channel, but leaves the cube's components half whitened.

    The last components hold little but noise, and the ways in which a library is unlike a scene.
    """
    spreads = np.sqrt((scene.var(axis=0) + np.mean(pure**2, axis=0)) / 2).clip(1e-6)
    cube, weights = preparation.steps[0], 1 / spreads
    assert isinstance(cube, SpectralChannels)
    gains = cube.rescale.gain[1:].numpy()
    components = slice(1, cube.channels)
    sizes = np.divide(spreads[components], gains, np.zeros_like(gains), where=gains > 0)
    weights[components] *= np.sqrt(sizes / sizes.max(initial=1e-20))
    return weights
