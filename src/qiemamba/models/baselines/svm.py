"""`svm`: a tuned support vector machine with an RBF kernel."""

from typing import Any

import numpy as np

from qiemamba.models.channels import CHANNEL_SETTINGS, PREPARATION
from qiemamba.models.declaration import Declaration
from qiemamba.models.estimator import Estimator, tuned


class Svm(Estimator):
    most_pixels = 12_000  # its cost grows with the square

    def learn(self, features: np.ndarray, targets: np.ndarray, crops: np.ndarray, seed: int) -> Any:
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC

        usual = 1 / features.shape[1]
        grid = {"svc__C": [1, 10, 100], "svc__gamma": [usual / 10, usual]}
        return tuned(make_pipeline(StandardScaler(), SVC()), grid, features, targets, crops)

    def scores(self, features: np.ndarray) -> np.ndarray:
        votes = self.fitted.decision_function(features)
        return np.stack([-votes, votes], axis=1) if votes.ndim == 1 else votes


MODEL = Declaration(
    "svm",
    "Tuned RBF SVM, for compare",
    lambda shape, _: Svm(shape.classes),
    PREPARATION,
    reads=lambda _: CHANNEL_SETTINGS,
    takes_extra=True,
    savable=False,
)
