"""`forest` and `svm`: scikit-learn on `qie`'s input channels and their neighbourhood means."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiemamba.models.base import Network
from qiemamba.models.layers import box_mean, inner

MEAN_RADII = (0, 1, 3, 7)
TUNING_PIXELS = 3000


class Classical(Network):
    radius = MEAN_RADII[-1]
    most_pixels: int
    estimator: Any

    def __init__(self, bands: int, lidar_bands: int, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def candidates(self, features: int, seed: int) -> tuple[Any, dict[str, list[Any]]]:
        """An estimator, and the grid to tune it on."""
        raise NotImplementedError

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Logits for the estimator's own classes."""
        raise NotImplementedError

    def features(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        """(batch, rows, cols, features) for padded blocks."""
        x = torch.cat([hsi, lidar], dim=1).permute(0, 2, 3, 1)
        return torch.cat([box_mean(inner(x, self.radius - r), r) for r in MEAN_RADII], dim=-1).cpu()

    def learn(
        self, features: np.ndarray, targets: np.ndarray, crops: np.ndarray, seed: int
    ) -> None:
        """Tune on three folds of whole crops, for the mean of OA and AA, then fit."""
        from sklearn.model_selection import GridSearchCV, GroupKFold

        def score(estimator: Any, x: np.ndarray, y: np.ndarray) -> float:
            right = estimator.predict(x) == y
            return float(right.mean() + np.mean([right[y == k].mean() for k in np.unique(y)]))

        order = np.random.default_rng(seed).permutation(len(targets))[: self.most_pixels]
        x, y, crops = features[order], targets[order], crops[order][:TUNING_PIXELS]
        self.estimator, grid = self.candidates(x.shape[1], seed)
        folds = []
        if len(np.unique(crops)) >= 3:
            folds = list(GroupKFold(3).split(crops, groups=crops))
        if folds := [fold for fold in folds if len(np.unique(y[fold[0]])) > 1]:
            search = GridSearchCV(self.estimator, grid, scoring=score, cv=folds, refit=False)
            self.estimator.set_params(**search.fit(x[: len(crops)], y[: len(crops)]).best_params_)
        self.fit_fully(x, y)

    def fit_fully(self, features: np.ndarray, targets: np.ndarray) -> None:
        self.estimator.fit(features, targets)

    def _logits(self, features: Tensor) -> Tensor:
        logits = np.full((features.shape[:-1].numel(), self.classes), -20, "float32")
        logits[:, self.estimator.classes_] = self.scores(features.flatten(0, -2).numpy())
        return torch.from_numpy(logits).unflatten(0, features.shape[:-1])

    def forward(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        return self._logits(self.features(hsi, lidar)).permute(0, 3, 1, 2)

    def at(self, hsi: Tensor, lidar: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
        return self._logits(self.features(hsi, lidar)[0, rows.cpu(), cols.cpu()])


class Forest(Classical):
    most_pixels = 100_000

    def candidates(self, features: int, seed: int) -> tuple[Any, dict[str, list[Any]]]:
        from sklearn.ensemble import RandomForestClassifier

        grid = {"min_samples_leaf": [1, 3, 10], "class_weight": [None, "balanced"]}
        return RandomForestClassifier(25, random_state=seed), grid  # type: ignore[return-value]

    def fit_fully(self, features: np.ndarray, targets: np.ndarray) -> None:
        self.estimator.set_params(n_estimators=100, n_jobs=torch.get_num_threads())
        self.estimator.fit(features, targets).set_params(n_jobs=1)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.log(self.estimator.predict_proba(features) + 1e-3)


class Svm(Classical):
    most_pixels = 12_000  # its cost grows with the square

    def candidates(self, features: int, seed: int) -> tuple[Any, dict[str, list[Any]]]:
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC

        grid = {"svc__C": [1, 10, 100], "svc__gamma": [0.1 / features, 1 / features]}
        return make_pipeline(StandardScaler(), SVC()), grid  # type: ignore[return-value]

    def scores(self, features: np.ndarray) -> np.ndarray:
        votes = self.estimator.decision_function(features)
        return np.stack([-votes, votes], axis=1) if votes.ndim == 1 else votes
