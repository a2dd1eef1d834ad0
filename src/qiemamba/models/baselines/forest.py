"""`forest`: a tuned random forest."""

from typing import Any

import numpy as np
import torch

from qiemamba.models.channels import PREPARATION
from qiemamba.models.declaration import Declaration
from qiemamba.models.estimator import Estimator


class Forest(Estimator):
    most_pixels = 100_000

    def candidates(self, features: int, seed: int) -> tuple[Any, dict[str, Any]]:
        from sklearn.ensemble import RandomForestClassifier

        grid = {"min_samples_leaf": [1, 3, 10], "class_weight": [None, "balanced"]}
        return RandomForestClassifier(25, random_state=seed), grid

    def fit_fully(self, features: np.ndarray, targets: np.ndarray) -> None:
        self.fitted.set_params(n_estimators=100, n_jobs=torch.get_num_threads())
        self.fitted.fit(features, targets).set_params(n_jobs=1)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.log(self.fitted.predict_proba(features) + 1e-3)


MODEL = Declaration(
    "forest",
    "Tuned random forest, for compare",
    lambda shape, _: Forest(shape.classes),
    PREPARATION,
    takes_extra=True,
    savable=False,
)
