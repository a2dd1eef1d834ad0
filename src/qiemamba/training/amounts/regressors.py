"""The teachers of measured amounts: Gaussian processes and a forest, fitted to plots.

A plot's value is taken for the mean over its pixels of what a teacher predicts, and counts once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor, nn

from qiemamba.balancing import round_robin
from qiemamba.progress import track

Regressor = Callable[[np.ndarray], np.ndarray]  # from (pixels, radii, channels) to (pixels, bands)

PROCESS_WINDOWS = (1, 2, 4)  # a Gaussian process reads so many of the narrowest windows
EVIDENCE_STEPS, EVIDENCE_PLOTS, EVIDENCE_PIXELS = 25, 200, 500  # and what each step draws
CENTRES = 700
NOISE_FACTORS = (1, 1 / 4, 1 / 16)  # the evidence saw few pixels of a plot, so its noise is high
MARGIN = 10  # beyond the inputs' range, in mean gaps between them
TREES = 60
MOST_LEAVES = 3000
PIXELS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Plots:
    """Measured values, and the pixels that they were measured on."""

    means: np.ndarray  # (pixels, radii, channels)
    plot: np.ndarray  # (pixels,): a row of `values`
    area: np.ndarray  # (pixels,): how much of its plot each is
    values: np.ndarray  # (plots, bands), centred and of about unit variance

    def averager(self, pixels: np.ndarray | slice = slice(None)) -> csr_array:
        """The matrix (their plots, these pixels) that takes each plot's mean."""
        rows = np.unique(self.plot[pixels], return_inverse=True)[1]
        areas = csr_array((self.area[pixels], (rows, np.arange(len(rows)))))
        return (diags_array(1 / areas.sum(axis=1)) @ areas).tocsr()

    def drawn(self, plots: int, pixels: int, random: np.random.Generator) -> np.ndarray:
        """At most so many pixels, shared evenly among at most so many plots."""
        chosen = np.isin(self.plot, random.permutation(len(self.values))[:plots])
        return round_robin(random.permutation(np.flatnonzero(chosen)), self.plot)[:pixels]


class Validated(NamedTuple):
    regressor: Regressor
    error: float  # its mean squared error on plots that it did not learn from


def pooled_regressor(plots: Plots, ranks: np.ndarray, seed: int) -> Regressor:
    """The teachers' mean, in which each counts by the inverse square of its error.

    `ranks` has each channel's place among the principal components, and 1 for any other channel.
    """
    random = np.random.default_rng(seed)
    members = [_forest(plots, seed)]
    widths = sorted({min(windows, plots.means.shape[1]) for windows in PROCESS_WINDOWS})
    for windows in track(widths, "Fitting the teachers"):
        members.append(_gaussian_process(plots, Kernel(windows, ranks), random))
    weights = np.array([member.error + 1e-9 for member in members]) ** -2
    weights /= weights.sum()

    # A linear kernel would run away on unlike ground, so inputs stay about within those seen.
    margin = np.ptp(plots.means, axis=0) * min(MARGIN / len(plots.means), 0.5)
    low, high = plots.means.min(axis=0) - margin, plots.means.max(axis=0) + margin

    def regressor(means: np.ndarray) -> np.ndarray:
        means = means.clip(low, high)
        return np.tensordot(weights, [member.regressor(means) for member in members], axes=1)

    return regressor


class Kernel(nn.Module):
    """A Matérn 3/2 kernel plus a linear one, on inputs scaled by window and by channel."""

    # The logarithms' prior means: the windows' scales; the power of a channel's rank by which its
    # scale falls; the sizes of the two kernels; the noise's standard deviation.
    PRIOR = (-1.5, -1.5, -1.5, -2.0, 0.5, 0.0, -1.5, -1.0)
    PRIOR_SPREAD, CHANNEL_SPREAD = 1.5, 0.3

    def __init__(self, windows: int, ranks: np.ndarray) -> None:
        super().__init__()
        self.windows, self.log_ranks = windows, torch.tensor(ranks).float().log()
        self.shared = nn.Parameter(torch.tensor(self.PRIOR))
        self.by_channel = nn.Parameter(torch.zeros(len(ranks)))

    def inputs(self, means: np.ndarray) -> Tensor:
        scales = self.shared[: self.windows, None] - self.shared[4] * self.log_ranks
        read = torch.from_numpy(means[:, : self.windows])
        return (read * (scales + self.by_channel).exp()).flatten(1)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        products = first @ second.T
        squares = first.square().sum(dim=1)[:, None] + second.square().sum(dim=1) - 2 * products
        distances = (3 * squares).clamp(1e-12, 900).sqrt()
        curved, linear = self.shared[5:7].exp()
        return curved * (1 + distances) * (-distances).exp() + linear * products

    @property
    def noise(self) -> Tensor:
        return (2 * self.shared[7]).exp() + 1e-4

    def penalty(self) -> Tensor:
        shared = (self.shared - torch.tensor(self.PRIOR)) / self.PRIOR_SPREAD
        return (shared.square().sum() + (self.by_channel / self.CHANNEL_SPREAD).square().sum()) / 2


@torch.enable_grad()
def _maximise_evidence(kernel: Kernel, plots: Plots, random: np.random.Generator) -> None:
    """Fit the kernel by its marginal likelihood (Rasmussen and Williams 2006, eq. 5.8)."""
    optimiser = torch.optim.Adam(kernel.parameters(), betas=(0.8, 0.9))
    for step in range(EVIDENCE_STEPS):
        pixels = plots.drawn(EVIDENCE_PLOTS, EVIDENCE_PIXELS, random)
        averager = torch.from_numpy(plots.averager(pixels).toarray())
        values = torch.from_numpy(plots.values[np.unique(plots.plot[pixels])]).double()
        inputs = kernel.inputs(plots.means[pixels]).double()
        covariance = averager @ kernel(inputs, inputs) @ averager.T
        root = torch.linalg.cholesky(covariance + kernel.noise * torch.eye(len(values)))
        misfit = torch.linalg.solve_triangular(root, values, upper=False).square().mean(dim=1).sum()
        optimiser.zero_grad()
        (misfit / 2 + root.diagonal().log().sum() + kernel.penalty()).backward()
        optimiser.param_groups[0]["lr"] = 0.3 * (1 - step / EVIDENCE_STEPS)
        optimiser.step()
    kernel.requires_grad_(False)


def _gaussian_process(plots: Plots, kernel: Kernel, random: np.random.Generator) -> Validated:
    """The posterior mean, on functions centred at some of the pixels (Nyström's method)."""
    _maximise_evidence(kernel, plots, random)
    centres = kernel.inputs(plots.means[plots.drawn(CENTRES, CENTRES, random)]).double()
    among = kernel(centres, centres)
    root = torch.linalg.cholesky(among + 1e-4 * among.diagonal().mean() * torch.eye(len(among)))

    def basis(means: np.ndarray) -> Tensor:
        return kernel(kernel.inputs(means), centres.float())

    at_pixels = torch.cat([basis(part) for part in _parts(plots.means)]).numpy()
    at_plots = torch.from_numpy(plots.averager() @ at_pixels)
    design = torch.linalg.solve_triangular(root.T, at_plots, upper=True, left=False)
    variances, axes = torch.linalg.eigh(design.T @ design)
    design, values = design @ axes, torch.from_numpy(plots.values).double()

    def ridge(noise: Tensor) -> tuple[float, Tensor]:
        """The leave-one-out error, and the weights."""
        weights = design.T @ values / (variances + noise)[:, None]
        leverages = design.square() @ (1 / (variances + noise))
        errors = (values - design @ weights) / (1 - leverages[:, None])
        return errors.square().mean().item(), weights

    fits = [ridge(factor * kernel.noise) for factor in NOISE_FACTORS]
    error, weights = min(fits, key=lambda fit: fit[0])
    weights = torch.linalg.solve_triangular(root.T, axes @ weights, upper=True).float()
    return Validated(
        lambda means: torch.cat([basis(part) @ weights for part in _parts(means)]).numpy(), error
    )


def _forest(plots: Plots, seed: int) -> Validated:
    """Extra trees on the plots' means. A plot is validated by the trees that did not draw it."""
    pixels, averager, count = _flat(plots.means), plots.averager(), len(plots.values)
    forest = ExtraTreesRegressor(
        TREES,
        min_samples_leaf=2,
        max_features=0.3,
        bootstrap=True,
        max_samples=min(count, 2 * MOST_LEAVES),
        random_state=seed,
    )
    forest.fit(averager @ pixels, plots.values if plots.values.shape[1] > 1 else plots.values[:, 0])
    sums, votes = np.zeros_like(plots.values), np.zeros((count, 1))
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        is_out = np.bincount(drawn, minlength=count)[:, None] == 0
        sums += is_out * (averager @ _flat(tree.predict(pixels, check_input=False)))
        votes += is_out
    error = np.mean((sums / votes.clip(1) - plots.values) ** 2)
    return Validated(lambda means: _flat(forest.predict(_flat(means))), float(error))


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _parts(means: np.ndarray) -> list[np.ndarray]:
    return np.array_split(means, len(means) // PIXELS_AT_ONCE + 1)


def as_shares(values: np.ndarray) -> np.ndarray:
    """The nearest rows that have no negative value and sum to 1 (Held et al. 1974)."""
    falling = -np.sort(-values, axis=1)
    excess = (falling.cumsum(axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    return (values - excess.max(axis=1, keepdims=True)).clip(0)
