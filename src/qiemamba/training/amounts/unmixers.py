"""The teachers of fractions from pure spectra: regressions, fitted to synthetic mixtures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor, nn

from qiemamba.balancing import rank_in_group
from qiemamba.models.device import Seeded
from qiemamba.progress import track
from qiemamba.training.amounts.mixing import Endmembers, mixed
from qiemamba.training.amounts.regressors import as_shares

Unmixer = Callable[[np.ndarray], np.ndarray]  # from (pixels, channels) to (pixels, classes)

MIXTURES, QUICK_MIXTURES = 24_000, 4000
ADAPTING_ROUNDS, ADAPTING_PIXELS = 2, 2000
EVEN_SHARE = 0.25  # of the mixtures, in which every class is as likely, whatever the scene holds
DOUBT = 0.3  # how far a labelled pixel's shares move towards what the other pixels make of it
DOUBT_FOLDS = 4
NETWORK_STEPS, NETWORK_BATCH = 600, 384
CENTRES, KERNEL_SHARPNESS, KERNEL_RIDGE = 300, 0.7, 0.3
TREES = 40


class Unmixing(NamedTuple):
    unmixer: Unmixer
    mixtures: np.ndarray  # (n, channels): those that it learned from


@dataclass(frozen=True, eq=False)
class Unmixers:
    """Fits the teachers to mixtures that are made to resemble one scene."""

    scene: np.ndarray  # (pixels, channels)
    residuals: np.ndarray  # as `Endmembers.residuals` gives them
    channels_of: Callable[[np.ndarray], np.ndarray]  # from true values
    weights: np.ndarray  # of the channels
    random: np.random.Generator

    def fit(self, pure: Endmembers) -> Unmixing:
        """First learn which classes the scene mixes, and mix those (empirical Bayes)."""
        pure = self._doubted(pure) if pure.are_pixels else pure
        found = _even(1, pure)
        for _ in range(ADAPTING_ROUNDS):
            pixels = self.random.choice(self.scene, ADAPTING_PIXELS) * self.weights
            found = self._quick(pure, found)(pixels)
        channels, shares = self._mixtures(pure, found, MIXTURES)
        features, seed = channels * self.weights, int(self.random.integers(2**31))
        weights = FOR_PIXELS if pure.are_pixels else FOR_A_LIBRARY
        members = [
            (weight, fit(features, shares, seed))
            for fit, weight in track(list(weights.items()), "Fitting the teachers")
        ]

        def unmixer(channels: np.ndarray) -> np.ndarray:
            features = channels * self.weights
            return np.sum([weight * member(features) for weight, member in members], axis=0)

        return Unmixing(unmixer, channels)

    def _mixtures(
        self, pure: Endmembers, found: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Channels and shares of mixtures, with classes mostly drawn as in `found` pixels."""
        is_even = self.random.random((count, 1)) < EVEN_SHARE
        chances = np.where(is_even, _even(count, pure), self.random.choice(found, count))
        values, shares = mixed(pure, chances, self.residuals, self.random)
        return self.channels_of(values), shares

    def _quick(self, pure: Endmembers, found: np.ndarray) -> Unmixer:
        channels, shares = self._mixtures(pure, found, QUICK_MIXTURES)
        return _kernel_ridge(channels * self.weights, shares, seed=0)

    def _doubted(self, pure: Endmembers) -> Endmembers:
        """A labelled pixel is seldom pure, least of all if it looks like another class too."""
        kinds, shares = pure.shares.argmax(axis=1), pure.shares.copy()
        has_others = np.bincount(kinds)[kinds] >= DOUBT_FOLDS
        folds = np.where(has_others, rank_in_group(kinds) % DOUBT_FOLDS, -1)
        for fold in np.unique(folds[has_others]):
            held = folds == fold
            unmixer = self._quick(pure[~held], _even(1, pure))
            seen = unmixer(self.channels_of(pure.values[held]) * self.weights)
            shares[held] += DOUBT * (seen - shares[held])
        return replace(pure, shares=shares)


def _even(count: int, pure: Endmembers) -> np.ndarray:
    return np.full((count, len(pure.classes)), 1 / len(pure.classes))


def _network(features: np.ndarray, shares: np.ndarray, seed: int) -> Unmixer:
    """A small perceptron with a softmax."""
    inputs, wanted = torch.from_numpy(features), torch.from_numpy(shares)
    with Seeded(seed).turn():
        hidden = nn.Linear(inputs.shape[1], 48), nn.GELU(), nn.Linear(48, 32), nn.GELU()
        network = nn.Sequential(*hidden, nn.Linear(32, wanted.shape[1]))
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, NETWORK_STEPS)
        for batch in torch.randint(len(inputs), (NETWORK_STEPS, NETWORK_BATCH)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(inputs[batch]), wanted[batch]).backward()
            optimiser.step()
            schedule.step()
    network.requires_grad_(False)
    return lambda features: network(torch.from_numpy(features)).softmax(dim=1).numpy()


def _kernel_ridge(features: np.ndarray, shares: np.ndarray, seed: int) -> Unmixer:
    """On radial functions, centred on the first of the mixtures (Nyström's method)."""
    centres, mean = torch.from_numpy(features[:CENTRES]), shares.mean(axis=0)
    sharpness = KERNEL_SHARPNESS / max(features.var(axis=0).sum(), 1e-6)

    def basis(values: np.ndarray) -> Tensor:
        distances = torch.cdist(torch.from_numpy(values), centres)
        return distances.square_().mul_(-sharpness).clamp_(min=-30).exp_()

    design = basis(features[: 2 * QUICK_MIXTURES]).double()
    wanted = torch.from_numpy(shares[: len(design)] - mean).double()
    penalty = KERNEL_RIDGE * design[:CENTRES] + 1e-4 * torch.eye(CENTRES)
    weights = torch.linalg.solve(design.T @ design + penalty, design.T @ wanted).float()
    return lambda values: as_shares((basis(values) @ weights).numpy() + mean)


def _forest(features: np.ndarray, shares: np.ndarray, seed: int) -> Unmixer:
    forest = ExtraTreesRegressor(TREES, min_samples_leaf=2, max_features=0.4, random_state=seed)
    return forest.fit(features[:QUICK_MIXTURES], shares[:QUICK_MIXTURES]).predict


# A forest cannot reach beyond its mixtures, as a library needs. With impure pixels that is a gain.
FOR_A_LIBRARY = {_network: 0.75, _kernel_ridge: 0.25}
FOR_PIXELS = {_network: 0.35, _kernel_ridge: 0.3, _forest: 0.35}
