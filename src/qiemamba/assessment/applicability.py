"""The area of applicability (Meyer and Pebesma 2021), against a capped set of prototypes."""

from dataclasses import dataclass

import numpy as np

from qiemamba.balancing import balanced_draw

MOST_PROTOTYPES = 512
MOST_CHECKED = 4000


def _distances(features: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    squares = features @ (-2 * prototypes.T)
    squares += (prototypes**2).sum(axis=1)
    squares += (features**2).sum(axis=1, keepdims=True)
    return squares


@dataclass(frozen=True, eq=False)
class Applicability:
    prototypes: np.ndarray  # (n, features), already weighted
    weights: np.ndarray  # (features,)
    threshold: float

    @classmethod
    def fit(
        cls, features: np.ndarray, targets: np.ndarray, blocks: np.ndarray, seed: int
    ) -> "Applicability":
        """The threshold is the outlier fence of distances to prototypes from other blocks.

        Features are standardised, and weighted by how far they tell the classes apart.
        """
        kinds = np.unique(targets)
        means = np.stack([features[targets == kind].mean(axis=0) for kind in kinds])
        spread = features.std(axis=0) + 1e-6
        importance = means[np.searchsorted(kinds, targets)].std(axis=0) / spread
        weights = (importance.clip(0.05) / spread).astype("float32")
        order = np.random.default_rng(seed).permutation(len(targets))
        chosen = balanced_draw(targets, seed)[: min(MOST_PROTOTYPES, len(order) // 2 + 1)]
        checked, prototypes = order[:MOST_CHECKED], features[chosen] * weights
        squares = _distances(features[checked] * weights, prototypes)
        # A class that lies in one block has no other block's prototypes to be near.
        alone = [kind for kind in kinds if len(np.unique(blocks[targets == kind])) == 1]
        same = (blocks[checked, None] == blocks[chosen]) & ~np.isin(targets[checked, None], alone)
        nearest = np.where(same | (checked[:, None] == chosen), np.inf, squares).min(axis=1)
        nearest = np.sqrt(nearest[np.isfinite(nearest)].clip(0))
        low, high = np.percentile(nearest, [25, 75])
        return cls(prototypes, weights, float(min(high + 1.5 * (high - low), nearest.max())))

    def unlike(self, features: np.ndarray) -> np.ndarray:
        """Which rows of `features` are unlike anything in training."""
        features, unlike = features * self.weights, np.ones(len(features), bool)
        # Most rows lie near one of the first few prototypes, and need not meet the others.
        for prototypes in filter(len, np.split(self.prototypes, [32, 128])):
            left = np.flatnonzero(unlike)
            for rows in np.array_split(left, len(left) // 1024 + 1):
                nearest = _distances(features[rows], prototypes).min(axis=1)
                unlike[rows] = nearest > self.threshold**2
        return unlike
