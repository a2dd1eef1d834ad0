"""Models that scikit-learn fits. Ours read `qie`'s input channels and their window means."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from qiemamba.models.base import Sources, only_where_wanted
from qiemamba.models.parts.means import window_means
from qiemamba.models.windows import MEAN_REACH

TUNING_PIXELS = 3000
TUNING_FOLDS = 3
ABSENT_LOGIT = -20  # of a class that had no training pixel


class Estimator:
    """A `Model` that is fitted in one go, not trained by the loop."""

    radius = MEAN_REACH
    patchwise = False
    most_pixels: int | None = None
    fitted: Any

    def __init__(self, classes: int) -> None:
        self.classes = classes

    @staticmethod
    def features(sources: Sources) -> Tensor:
        """(batch, rows, cols, features) of prepared sources that are padded by `radius`."""
        return window_means(sources).flatten(-2).float()

    def learn(self, features: np.ndarray, targets: np.ndarray, crops: np.ndarray, seed: int) -> Any:
        """A fitted scikit-learn classifier, from pixels in a random order."""
        raise NotImplementedError

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Logits for the fitted estimator's own classes."""
        raise NotImplementedError

    def logits(self, features: np.ndarray) -> np.ndarray:
        """(pixels, classes), with the classes that had no training pixel too."""
        logits = np.full((len(features), self.classes), ABSENT_LOGIT, "float32")
        logits[:, self.fitted.classes_] = self.scores(features)
        return logits

    def fit(self, features: np.ndarray, targets: np.ndarray, crops: np.ndarray, seed: int) -> None:
        """`crops` numbers each pixel's crop, so that tuning can hold out whole crops."""
        drawn = np.random.default_rng(seed).permutation(len(targets))[: self.most_pixels]
        self.fitted = self.learn(features[drawn], targets[drawn], crops[drawn], seed)

    def parameter_count(self) -> None:
        return None

    def frozen(self, device: torch.device | str = "cpu") -> Self:
        return self

    def at(self, sources: Sources, rows: Tensor, cols: Tensor) -> Tensor:
        return torch.from_numpy(self.logits(self.features(sources)[0, rows, cols].cpu().numpy()))

    def over(self, sources: Sources, wanted: Tensor) -> Tensor:
        return only_where_wanted(self, sources, wanted)


def tuned(
    estimator: Any,
    grid: dict[str, Any],
    features: np.ndarray,
    targets: np.ndarray,
    crops: np.ndarray,
) -> Any:
    """The estimator, fitted with the grid's best choice on folds of whole crops.

    It keeps its own parameters if there are too few crops to tell.
    """
    from sklearn.model_selection import GridSearchCV, GroupKFold

    few, folds = slice(TUNING_PIXELS), []
    if len(np.unique(crops[few])) >= TUNING_FOLDS:
        dealt = GroupKFold(TUNING_FOLDS).split(crops[few], groups=crops[few])
        folds = [(train, test) for train, test in dealt if len(np.unique(targets[train])) > 1]
    if folds:
        search = GridSearchCV(estimator, grid, scoring=_both_accuracies, cv=folds, refit=False)
        estimator.set_params(**search.fit(features[few], targets[few]).best_params_)
    return estimator.fit(features, targets)


def _both_accuracies(estimator: Any, features: np.ndarray, targets: np.ndarray) -> float:
    """The sum of overall and average accuracy."""
    right = estimator.predict(features) == targets
    average = np.mean([right[targets == kind].mean() for kind in np.unique(targets)])
    return float(right.mean() + average)
