"""scikit-learn models, on `qie`'s input channels and their neighbourhood means."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from qiemamba.models.base import Sources, only_where_wanted
from qiemamba.models.parts.layers import box_mean, inner

MEAN_RADII = (0, 1, 3, 7)
TUNING_PIXELS = 3000
TUNING_FOLDS = 3
ABSENT_LOGIT = -20  # of a class that had no training pixel


def window_means(sources: Sources) -> Tensor:
    """Features (batch, rows, cols, features), from sources padded by the largest radius."""
    channels = torch.cat(list(sources), dim=1).permute(0, 2, 3, 1)
    means = [box_mean(inner(channels, MEAN_RADII[-1] - radius), radius) for radius in MEAN_RADII]
    return torch.cat(means, dim=-1).cpu()


class Estimator:
    """A `Model` that is fitted in one go, not trained by the loop."""

    radius = MEAN_RADII[-1]
    unlearned = 0
    patchwise = False
    most_pixels: int
    fitted: Any

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def candidates(self, features: int, seed: int) -> tuple[Any, dict[str, Any]]:
        """An estimator, and the grid to tune it on."""
        raise NotImplementedError

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Logits for the fitted estimator's own classes."""
        raise NotImplementedError

    def fit(self, features: np.ndarray, targets: np.ndarray, crops: np.ndarray, seed: int) -> None:
        """Tune on folds of whole crops, then fit. `crops` numbers each pixel's crop."""
        drawn = np.random.default_rng(seed).permutation(len(targets))[: self.most_pixels]
        self.fitted, grid = self.candidates(features.shape[1], seed)
        few = drawn[:TUNING_PIXELS]
        self.fitted.set_params(**_best(self.fitted, grid, features[few], targets[few], crops[few]))
        self.fit_fully(features[drawn], targets[drawn])

    def fit_fully(self, features: np.ndarray, targets: np.ndarray) -> None:
        self.fitted.fit(features, targets)

    def parameter_count(self) -> None:
        return None

    def frozen(self, device: torch.device | str = "cpu") -> Self:
        return self

    def at(self, sources: Sources, rows: Tensor, cols: Tensor) -> Tensor:
        features = window_means(sources)[0, rows, cols].float().numpy()
        logits = np.full((len(features), self.classes), ABSENT_LOGIT, "float32")
        logits[:, self.fitted.classes_] = self.scores(features)
        return torch.from_numpy(logits)

    def over(self, sources: Sources, wanted: Tensor) -> Tensor:
        return only_where_wanted(self, sources, wanted)


def _best(
    estimator: Any,
    grid: dict[str, Any],
    features: np.ndarray,
    targets: np.ndarray,
    crops: np.ndarray,
) -> dict[str, Any]:
    """The best choice from the grid. None is made if there are too few crops to tell."""
    from sklearn.model_selection import GridSearchCV, GroupKFold

    if len(np.unique(crops)) < TUNING_FOLDS:
        return {}
    folds = GroupKFold(TUNING_FOLDS).split(crops, groups=crops)
    usable = [(train, test) for train, test in folds if len(np.unique(targets[train])) > 1]
    if not usable:
        return {}
    search = GridSearchCV(estimator, grid, scoring=_both_accuracies, cv=usable, refit=False)
    return search.fit(features, targets).best_params_


def _both_accuracies(estimator: Any, features: np.ndarray, targets: np.ndarray) -> float:
    right = estimator.predict(features) == targets
    average = np.mean([right[targets == kind].mean() for kind in np.unique(targets)])
    return float(right.mean() + average)
