"""Four unlike learners. Each is fitted to window means, and gives class probabilities for more."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from qiemamba.assessment.drawing import in_turns
from qiemamba.models.baselines.forest import grown_forest

Teacher = Callable[[np.ndarray], np.ndarray]  # from (pixels, radii, channels) to (pixels, classes)

TREES = 60
FEWEST_TREES = 8
MOST_TWIGS = 5000  # of a tree, about. Grown out on many noisy labels, it would fill the memory
FOREST_SHARPENING = 1.5  # its trees' votes are less sure than the others' probabilities
CENTRES = 800
FEWEST_CENTRES = 100
KERNEL_WINDOWS = 2  # it reads the narrowest, and so cannot learn places by their surroundings
KERNEL_SHARPNESS = 0.3  # over the features' total variance
KERNEL_RIDGE = 0.05
KERNEL_TEMPERATURE = 0.1  # turns scores between about 0 and 1 into probabilities
LINEAR_PIXELS = 4000
LINEAR_PENALTY = 10.0
LINEAR_STEPS = 30
OWN_SPREAD = 0.8  # the most that a class's covariance is its own, and not the one that all share
DEGREES_OF_FREEDOM = 5
DENSITY_RIDGE = 0.002  # of a channel's variance, which is about 1
SCARCITY_RIDGE = 0.05  # more, for each channel a label
DENSITY_TEMPERATURE = 2


@dataclass(frozen=True, eq=False)
class Known:
    """Labelled pixels, as the teachers learn from them."""

    means: np.ndarray  # (pixels, radii, channels)
    targets: np.ndarray
    places: np.ndarray  # a number for each pixel, which those of one square of ground share
    classes: int

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, chosen: np.ndarray) -> "Known":
        return Known(self.means[chosen], self.targets[chosen], self.places[chosen], self.classes)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.targets, minlength=self.classes)

    def drawn(self, most: int, seed: int) -> "Known":
        """At most `most` pixels, with the commonest classes cut first."""
        return self[in_turns(self.targets, seed)[:most]]


def forest(known: Known, effort: float, seed: int) -> Teacher:
    """Good at telling apart the very fields and roofs that were labelled."""
    trees = max(round(effort * TREES), FEWEST_TREES)
    fewest = max(len(known) // MOST_TWIGS, 2)
    grown = grown_forest(_flat(known.means).numpy(), known.targets, seed, trees, fewest)

    def teacher(means: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(means), known.classes), "float32")
        probabilities[:, grown.classes_] = grown.predict_proba(_flat(means).numpy())
        sharpened = probabilities**FOREST_SHARPENING
        return sharpened / sharpened.sum(axis=1, keepdims=True)

    return teacher


def kernel(known: Known, effort: float, seed: int) -> Teacher:
    """Ridge regression on radial functions, centred on some of the pixels (Nystrom's method)."""
    features = _flat(known.means[:, :KERNEL_WINDOWS])
    drawn = known.drawn(max(round(effort * CENTRES), FEWEST_CENTRES), seed)
    centres = _flat(drawn.means[:, :KERNEL_WINDOWS])
    sharpness = KERNEL_SHARPNESS / features.var(dim=0, correction=0).sum().clamp(min=1e-6)

    def likeness(values: Tensor) -> Tensor:
        return torch.cdist(values, centres).square_().mul_(-sharpness).clamp_(min=-30).exp_()

    design = likeness(features).double()
    wanted = F.one_hot(torch.from_numpy(known.targets), known.classes).double()
    penalty = KERNEL_RIDGE * likeness(centres) + 1e-5 * torch.eye(len(centres))
    weights = torch.linalg.solve(design.T @ design + penalty, design.T @ wanted).float()
    return _softly(lambda values: likeness(values) @ weights / KERNEL_TEMPERATURE, KERNEL_WINDOWS)


def linear(known: Known, effort: float, seed: int) -> Teacher:
    """Logistic regression, which carries furthest onto new ground."""
    priors, known = known.counts / len(known), known.drawn(LINEAR_PIXELS, seed)
    features, targets = _flat(known.means), torch.from_numpy(known.targets)
    shares = torch.from_numpy(priors / known.counts.clip(1)).float()[targets]
    centre, penalty = features.mean(dim=0), LINEAR_PENALTY / len(known)
    # Means over nested windows are much alike. On whitened axes, a few steps converge.
    variances, axes = torch.linalg.eigh(features.double().T.cov(correction=0))
    axes = (axes / (0.1 * variances.clamp(min=0) + penalty).sqrt()).float()
    whitened = (features - centre) @ axes
    weights = torch.zeros(len(axes), known.classes, requires_grad=True)
    biases = torch.zeros(known.classes, requires_grad=True)
    steps = max(round(effort**0.5 * LINEAR_STEPS), 5)
    search = torch.optim.LBFGS([weights, biases], max_iter=steps, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        errors = F.cross_entropy(whitened @ weights + biases, targets, reduction="none")
        total = errors @ shares + penalty / 2 * (axes @ weights).square().sum()
        total.backward()
        return total

    search.step(loss)
    slopes = axes @ weights.detach()
    return _softly(lambda values: (values - centre) @ slopes + biases.detach())


def density(known: Known, effort: float, seed: int) -> Teacher:
    """A Student's t distribution for each class, of the pixel alone. Good at thin things."""
    pixels, channels = _flat(known.means[:, :1]).double(), known.means.shape[2]
    targets, counts = torch.from_numpy(known.targets), torch.from_numpy(known.counts)
    centres = pixels.new_zeros(known.classes, channels).index_add_(0, targets, pixels)
    centres /= counts.clamp(min=1)[:, None]
    residuals = pixels - centres[targets]
    scatters = torch.stack(
        [part.T @ part for part in residuals[targets.argsort()].split([*counts])]
    )
    own = scatters / counts.clamp(min=1)[:, None, None]
    trust = OWN_SPREAD * counts.double() / (counts + channels / 2)
    spreads = torch.lerp(scatters.sum(dim=0) / len(known), own, trust[:, None, None])
    ridge = DENSITY_RIDGE + SCARCITY_RIDGE * channels / len(known)
    roots = torch.linalg.cholesky(spreads + ridge * torch.eye(channels))
    peaks = (counts.log() - roots.diagonal(dim1=1, dim2=2).log().sum(dim=1)).float()
    shapes = list(zip(centres.float(), torch.linalg.inv(roots).mT.float(), strict=True))

    def logits(values: Tensor) -> Tensor:
        distances = [((values - centre) @ whiten).square().sum(dim=1) for centre, whiten in shapes]
        tails = (torch.stack(distances, dim=1) / DEGREES_OF_FREEDOM).log1p()
        return (peaks - (DEGREES_OF_FREEDOM + channels) / 2 * tails) / DENSITY_TEMPERATURE

    return _softly(logits, windows=1)


def _flat(means: np.ndarray) -> Tensor:
    return torch.from_numpy(means).flatten(1)


def _softly(logits: Callable[[Tensor], Tensor], windows: int | None = None) -> Teacher:
    """`logits` reads that many of the windows, from the narrowest."""
    return lambda means: logits(_flat(means[:, :windows])).softmax(dim=1).numpy()
