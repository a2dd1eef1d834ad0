"""The teachers of fractions from pure spectra: regressions, fitted to synthetic mixtures."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from qiemamba.balancing import rank_in_group
from qiemamba.models.device import Seeded
from qiemamba.progress import track
from qiemamba.training.amounts.mixing import Endmembers, Mixtures, mixed
from qiemamba.training.amounts.regressors import as_shares

Transform = Callable[[np.ndarray], np.ndarray]  # from a row for each pixel to another

MIXTURES, QUICK_MIXTURES = 24_000, 4000
AS_IN_THE_SCENE = 0.5  # of the mixtures, whose classes are drawn as one of its pixels has them
DOUBT = 0.3  # how far a labelled pixel's shares move towards what the other pixels make of it
DOUBT_FOLDS = 4
BAND_COMPONENTS = 24
NETWORK_STEPS, NETWORK_BATCH = 600, 384
CENTRES, KERNEL_RIDGE = 400, 0.2
KERNEL_SHARPNESS, PLAIN_SHARPNESS = 0.7, 3  # over the features' total variance
TREES = 40
# A forest cannot reach beyond its mixtures, as a library needs. With impure pixels that is a gain.
FOR_A_LIBRARY = {"network": 0.45, "kernel ridge": 0.2, "plain kernel ridge": 0.35}
FOR_PIXELS = {"network": 0.35, "kernel ridge": 0.3, "forest": 0.35}


@dataclass(frozen=True, eq=False)
class Unmixers:
    """Fits teachers, which take true values to shares, on mixtures that resemble one scene."""

    scene: np.ndarray  # true values of some of its pixels
    residuals: np.ndarray  # as `Endmembers.residuals` gives them
    shape_features: Transform  # brightness, and the spectrum over its length
    band_features: Transform  # the standardised bands, in which mixing is linear
    random: np.random.Generator

    @classmethod
    def of(
        cls, pure: Endmembers, scene: np.ndarray, shapes: Transform, random: np.random.Generator
    ) -> "Unmixers":
        some = mixed(pure, np.tile(pure.prior, (QUICK_MIXTURES, 1)), random).values
        bands = some.shape[1]
        components = PCA(min(BAND_COMPONENTS, bands), svd_solver="covariance_eigh")
        scores = make_pipeline(StandardScaler(), components).fit(some).transform
        residuals = pure.residuals(scene[:, : pure.bands], random)
        return cls(scene, residuals, shapes, lambda values: scores(values) * 2 / bands**0.5, random)

    def fit(self, pure: Endmembers) -> tuple[Transform, Mixtures]:
        """The teachers' mean, and its mixtures. A first estimate says which classes to mix."""
        pure = self._doubted(pure) if pure.are_pixels else pure
        chances = np.tile(pure.prior, (MIXTURES, 1))
        found = self._quick(pure)(self.random.choice(self.scene, QUICK_MIXTURES))
        adapted = self.random.random(MIXTURES) < AS_IN_THE_SCENE
        chances[adapted] = self.random.choice(found, adapted.sum())
        mixtures = mixed(pure, chances, self.random, self.residuals)

        features, seed = self._features(mixtures.values), int(self.random.integers(2**31))
        fits: dict[str, Callable[[], Transform]] = {
            "network": lambda: self._on_values(_network(features, mixtures.shares, seed)),
            "kernel ridge": lambda: self._on_values(_kernel_ridge(features, mixtures.shares)),
            "forest": lambda: self._on_values(_forest(features, mixtures.shares, seed)),
            "plain kernel ridge": lambda: self._plain(pure),
        }
        weights = FOR_PIXELS if pure.are_pixels else FOR_A_LIBRARY
        members = {name: fits[name]() for name in track(weights, "Fitting the teachers")}

        def teacher(values: np.ndarray) -> np.ndarray:
            return np.sum([weights[name] * own(values) for name, own in members.items()], axis=0)

        return teacher, mixtures

    def _features(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([self.shape_features(values), self.band_features(values)], dtype="float32")

    def _on_values(self, regression: Transform) -> Transform:
        return lambda values: regression(self._features(values))

    def _quick(self, pure: Endmembers) -> Transform:
        chances = np.tile(pure.prior, (QUICK_MIXTURES, 1))
        values, shares = mixed(pure, chances, self.random, self.residuals)
        return self._on_values(_kernel_ridge(self._features(values), shares))

    def _plain(self, pure: Endmembers) -> Transform:
        """The usual method, on the bands of mixtures that are not varied."""
        values, shares = mixed(pure, np.tile(pure.prior, (QUICK_MIXTURES, 1)), self.random)
        regression = _kernel_ridge(self.band_features(values), shares, PLAIN_SHARPNESS)
        return lambda values: regression(self.band_features(values))

    def _doubted(self, pure: Endmembers) -> Endmembers:
        """The pixels, with their shares moved towards cross-validated estimates: few are pure."""
        kinds, shares = pure.shares.argmax(axis=1), pure.shares.copy()
        has_others = np.bincount(kinds)[kinds] >= DOUBT_FOLDS
        folds = np.where(has_others, rank_in_group(kinds) % DOUBT_FOLDS, -1)
        for fold in np.unique(folds[has_others]):
            held = folds == fold
            shares[held] += DOUBT * (self._quick(pure[~held])(pure.values[held]) - shares[held])
        return replace(pure, shares=shares)


def _network(features: np.ndarray, shares: np.ndarray, seed: int) -> Transform:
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


def _kernel_ridge(
    features: np.ndarray, shares: np.ndarray, sharpness: float = KERNEL_SHARPNESS
) -> Transform:
    """Kernel ridge regression, with RBFs centred on the first mixtures (Nyström's method)."""
    centres, mean = torch.from_numpy(features[:CENTRES]), shares.mean(axis=0)
    sharpness /= max(features.var(axis=0).sum(), 1e-6)

    def basis(values: np.ndarray) -> Tensor:
        distances = torch.cdist(torch.from_numpy(values), centres)
        return distances.square_().mul_(-sharpness).clamp_(min=-30).exp_()

    design = basis(features[: 2 * QUICK_MIXTURES]).double()
    wanted = torch.from_numpy(shares[: len(design)] - mean).double()
    penalty = KERNEL_RIDGE * design[:CENTRES] + 1e-4 * torch.eye(CENTRES)
    weights = torch.linalg.solve(design.T @ design + penalty, design.T @ wanted).float()
    return lambda values: as_shares((basis(values) @ weights).numpy() + mean)


def _forest(features: np.ndarray, shares: np.ndarray, seed: int) -> Transform:
    forest = ExtraTreesRegressor(TREES, min_samples_leaf=2, max_features=0.4, random_state=seed)
    return forest.fit(features[:QUICK_MIXTURES], shares[:QUICK_MIXTURES]).predict
