"""`forest`: extremely randomised trees (Geurts et al. 2006) on window means."""

import warnings
from typing import Any

import numpy as np

from qiemamba.models.channels import CHANNEL_SETTINGS, PREPARATION
from qiemamba.models.declaration import Declaration
from qiemamba.models.estimator import Estimator
from qiemamba.parallel import cores

TREES = 100


def grown_forest(
    features: np.ndarray, targets: np.ndarray, seed: int, trees: int = TREES, fewest: int = 2
) -> Any:
    """Extra trees fitted to `features` (pixels, features). A node of under `fewest` is a leaf."""
    from sklearn.ensemble import ExtraTreesClassifier

    forest = ExtraTreesClassifier(
        trees, min_samples_split=fewest, n_jobs=cores(), random_state=seed
    )
    with warnings.catch_warnings():  # scikit-learn's threads race to restore the filters
        forest.fit(features, targets)
    # Threads would add up the trees' votes in an order that varies.
    return forest.set_params(n_jobs=1)


class Forest(Estimator):
    most_pixels = 100_000

    def learn(self, features: np.ndarray, targets: np.ndarray, crops: np.ndarray, seed: int) -> Any:
        return grown_forest(features, targets, seed)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.log(self.fitted.predict_proba(features) + 1e-3)


MODEL = Declaration(
    "forest",
    "100 extra trees on window means, for compare",
    lambda shape, _: Forest(shape.classes),
    PREPARATION,
    reads=lambda _: CHANNEL_SETTINGS,
    takes_extra=True,
    savable=False,
)
