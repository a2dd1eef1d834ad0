"""The teachers: classical models, fitted to window means, that give class probabilities.

Each reads only the windows that its training set has, however many it is later given.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from qiemamba.balancing import balanced_draw
from qiemamba.models.baselines.forest import grown_forest

Teacher = Callable[[np.ndarray], np.ndarray]  # from (pixels, radii, channels) to (pixels, classes)

TREES = 30
FEWEST_TREES = 8
MOST_LEAVES = 5000  # of a tree, roughly. Grown out on many noisy labels, it would fill the memory
FOREST_SHARPENING = 1.5  # its trees' votes are less sure than the others' probabilities
CENTRES = 500
FEWEST_CENTRES = 100
KERNEL_SHARPNESS = 0.3  # over the features' total variance
KERNEL_RIDGE = 0.05
KERNEL_TEMPERATURE = 0.1  # turns scores between about 0 and 1 into probabilities
OWN_COVARIANCE = 0.8  # the most that a class's covariance is its own, and not the shared one
DEGREES_OF_FREEDOM = 5
DENSITY_RIDGE = 0.002  # of a channel's variance, which is about 1
SCARCITY_RIDGE = 0.05  # more, for each channel a label
DENSITY_TEMPERATURE = 2


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Labelled pixels, as the teachers learn from them."""

    means: np.ndarray  # (pixels, radii, channels)
    targets: np.ndarray
    classes: int

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.targets, minlength=self.classes)

    @property
    def windows(self) -> int:
        return self.means.shape[1]

    def narrowed(self, windows: int) -> "TrainingSet":
        """The same pixels, with only their narrowest `windows` windows."""
        return replace(self, means=self.means[:, :windows])


def forest(training: TrainingSet, effort: float, seed: int) -> Teacher:
    """Extra trees, which are good at telling apart the very fields and roofs that were labelled."""
    trees = max(round(effort * TREES), FEWEST_TREES)
    fewest = max(len(training) // MOST_LEAVES, 2)
    grown = grown_forest(_flat(training.means), training.targets, seed, trees, fewest)
    windows = training.windows

    def teacher(means: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(means), training.classes), "float32")
        probabilities[:, grown.classes_] = grown.predict_proba(_flat(means[:, :windows]))
        sharpened = probabilities**FOREST_SHARPENING
        return sharpened / sharpened.sum(axis=1, keepdims=True)

    return teacher


def kernel(training: TrainingSet, effort: float, seed: int) -> Teacher:
    """Ridge regression on radial functions, centred on some of the pixels (Nystrom's method)."""
    features = _flat(training.means)
    drawn = balanced_draw(training.targets, seed)[: max(round(effort * CENTRES), FEWEST_CENTRES)]
    centres = features[drawn]
    sharpness = KERNEL_SHARPNESS / max(float(features.var(axis=0).sum()), 1e-6)

    def radial_basis(values: np.ndarray) -> np.ndarray:
        exponents = values @ (2 * sharpness * centres.T)
        exponents -= sharpness * np.vecdot(centres, centres)
        exponents -= sharpness * np.vecdot(values, values)[:, None]
        return np.exp(exponents.clip(-30, 0, out=exponents), out=exponents)

    design = radial_basis(features).astype(float)
    wanted = np.eye(training.classes)[training.targets]
    penalty = KERNEL_RIDGE * radial_basis(centres) + 1e-5 * np.eye(len(centres))
    weights = np.linalg.solve(design.T @ design + penalty, design.T @ wanted)
    weights = (weights / KERNEL_TEMPERATURE).astype("float32")
    return _with_softmax(lambda values: radial_basis(values) @ weights, training.windows)


def density(training: TrainingSet, effort: float, seed: int) -> Teacher:
    """A Student's t distribution for each class, of the pixel alone. Good at thin things."""
    pixels, counts = training.means[:, 0].astype(float), training.counts
    channels, sizes = pixels.shape[1], counts.clip(1)
    members = [pixels[training.targets == kind] for kind in range(training.classes)]
    centres = np.array([own.sum(axis=0) for own in members]) / sizes[:, None]
    residuals = (own - centre for own, centre in zip(members, centres, strict=True))
    scatters = np.array([own.T @ own for own in residuals])
    shared, own = scatters.sum(axis=0) / len(training), scatters / sizes[:, None, None]
    trust = OWN_COVARIANCE * counts / (counts + channels / 2)
    ridge = DENSITY_RIDGE + SCARCITY_RIDGE * channels / len(training)
    covariances = shared + trust[:, None, None] * (own - shared) + ridge * np.eye(channels)
    roots = np.linalg.cholesky(covariances)
    priors = np.where(counts > 0, np.log(sizes), -np.inf)
    peaks = (priors - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)).astype("float32")
    whitenings = np.linalg.inv(roots).mT.astype("float32")
    shapes = list(zip(centres.astype("float32"), whitenings, strict=True))

    def logits(values: np.ndarray) -> np.ndarray:
        whitened = ((values - centre) @ whiten for centre, whiten in shapes)
        distances = np.stack([np.einsum("pc,pc->p", own, own) for own in whitened], axis=1)
        tails = np.log1p(distances / DEGREES_OF_FREEDOM)
        return (peaks - (DEGREES_OF_FREEDOM + channels) / 2 * tails) / DENSITY_TEMPERATURE

    return _with_softmax(logits, windows=1)


def _flat(means: np.ndarray) -> np.ndarray:
    return means.reshape(len(means), means.shape[1] * means.shape[2])


def _with_softmax(logits: Callable[[np.ndarray], np.ndarray], windows: int) -> Teacher:
    """A teacher from `logits`, which reads the means of the narrowest `windows` windows."""
    return lambda means: softmax(logits(_flat(means[:, :windows])), axis=1)
