"""A user's scikit-learn classifier or pipeline, which reads each pixel's own values, unscaled."""

import io
import pickle
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Protocol, TypeGuard

import numpy as np
import torch
from torch import Tensor

from qiemamba.cache import digest
from qiemamba.models.base import Sources
from qiemamba.models.declaration import Declaration
from qiemamba.models.estimator import ABSENT_LOGIT, Estimator
from qiemamba.models.prepare import Examples, Step, Steps
from qiemamba.models.user_network import UsersFault, users_code

NAME_PREFIX = "scikit-learn "  # of the setting `model`
LEAST_PROBABILITY = 1e-3
LOGIT_SPREAD = 3  # margins have any scale, so they are brought to one that calibration can start at
SPREAD_PIXELS = 1000
LIBRARIES = ("builtins", "copyreg", "numpy", "scipy", "sklearn")


class ScikitClassifier(Protocol):
    def fit(self, features: Any, targets: Any, /) -> Any: ...

    def predict(self, features: Any, /) -> Any: ...


def is_estimator(model: object) -> TypeGuard[ScikitClassifier]:
    """Whether this is meant as a scikit-learn model, be it a usable one or not."""
    return hasattr(model, "get_params") or (hasattr(model, "fit") and not callable(model))


@dataclass(frozen=True, eq=False)
class Unfitted:
    """A checked clone of what the user gave. Every fit clones it again."""

    estimator: Any

    @classmethod
    def of(cls, given: ScikitClassifier) -> "Unfitted":
        from sklearn.base import clone, is_classifier

        if isinstance(given, type):
            raise UsersFault(
                f"{given.__name__} is a class. Give {given.__name__}(), with brackets."
            )
        name, remedy = _short_name(given), "Give a scikit-learn classifier, such as SVC()"
        with users_code(f"{name} is not a scikit-learn estimator", remedy):
            if not is_classifier(estimator := clone(given)):
                raise UsersFault(f"{name} is not a classifier. {remedy}.")
        weights = _parameters_named("class_weight", estimator).values()
        if any(isinstance(weight, dict | list) for weight in weights):
            raise UsersFault(
                f"{name} has a class_weight for each class, but it is fitted to the classes' "
                "positions, not to their codes. Give class_weight='balanced', or none."
            )
        return cls(estimator)

    @property
    def name(self) -> str:
        return NAME_PREFIX + _short_name(self.estimator)

    @property
    def key(self) -> str | None:
        """A digest to know it by in a later call. None if it holds code that a user could edit."""
        import sklearn

        try:
            _LibraryPickler(pickled := io.BytesIO()).dump(self.estimator)
        except (pickle.PicklingError, TypeError):
            return None
        return digest(sklearn.__version__, pickled.getvalue())

    def __str__(self) -> str:
        return " ".join(repr(self.estimator).split())

    def declared_as(self, name: str) -> Declaration:
        return Declaration(
            name,
            name,
            lambda shape, _: UserEstimator(self, shape.classes),
            Steps(_true_values, _true_values, _true_values),
            takes_extra=True,
            savable=False,
            # Only an estimator with parts, such as a pipeline, can pick columns by their number.
            needs_every_source=any("__" in name for name in self.estimator.get_params()),
        )

    def seeded(self, seed: int) -> Any:
        """A clone in which whatever is random, and has no seed, has this one."""
        from sklearn.base import clone

        estimator = clone(self.estimator)
        states = _parameters_named("random_state", estimator)
        estimator.set_params(**{name: seed for name, state in states.items() if state is None})
        for splitter in _parameters_named("cv", estimator).values():
            if getattr(splitter, "random_state", seed) is None:
                splitter.random_state = seed
        # So that an SVM's margins have a column for each class, and not for each pair
        shapes = _parameters_named("decision_function_shape", estimator)
        return estimator.set_params(**dict.fromkeys(shapes, "ovr"))


class UserEstimator(Estimator):
    """Its features are the cube's kept bands, the LiDAR's, then those of each extra source.

    A pixel gets the class that `predict` gives. The confidence comes from `predict_proba` or
    `decision_function`, if there is one.
    """

    radius = 0

    def __init__(self, unfitted: Unfitted, classes: int) -> None:
        super().__init__(classes)
        self.unfitted = unfitted

    @staticmethod
    def features(sources: Sources) -> Tensor:
        return torch.cat(list(sources), dim=1).permute(0, 2, 3, 1).double()

    def learn(self, features: np.ndarray, targets: np.ndarray, crops: np.ndarray, seed: int) -> Any:
        from sklearn.dummy import DummyClassifier

        self.learned, numbered = np.unique(targets, return_inverse=True)  # XGBoost allows no gap
        pixels, values = features.shape
        with users_code(f"{self.unfitted.name} failed on {pixels:,} pixels of {values} values"):
            fitted = self.unfitted.seeded(seed) if len(self.learned) > 1 else DummyClassifier()
            fitted.fit(features, numbered)
            if _has_only_margins(fitted):
                self.spread = float(_margins(fitted, features[:SPREAD_PIXELS]).std()) or 1.0
        return fitted

    def logits(self, features: np.ndarray) -> np.ndarray:
        with users_code(f"{self.unfitted.name} failed to predict"):
            predicted = np.ravel(self.fitted.predict(features)).astype(int)
            is_predicted = np.eye(len(self.learned), dtype=bool)[predicted]
            scores = np.nan_to_num(self._scores(features, is_predicted))
            scores -= scores.max(axis=1, keepdims=True)
            scores = np.where(is_predicted, 0, scores.clip(ABSENT_LOGIT, -1e-3))
        logits = np.full((len(features), self.classes), ABSENT_LOGIT, "float32")
        logits[:, self.learned] = scores
        return logits

    def _scores(self, features: np.ndarray, is_predicted: np.ndarray) -> np.ndarray:
        if _has_only_margins(self.fitted):
            return _margins(self.fitted, features) * LOGIT_SPREAD / self.spread
        has_shares = hasattr(self.fitted, "predict_proba")
        shares = self.fitted.predict_proba(features) if has_shares else is_predicted
        return np.log(shares + LEAST_PROBABILITY)


def _has_only_margins(fitted: Any) -> bool:
    return hasattr(fitted, "decision_function") and not hasattr(fitted, "predict_proba")


def _margins(fitted: Any, features: np.ndarray) -> np.ndarray:
    margins = fitted.decision_function(features)
    return np.stack([-margins, margins], axis=1) if margins.ndim == 1 else margins


class TrueValues(Step):
    """A source as it is, after any scale that its file declares."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.channels = bands

    def fit(self, examples: Examples) -> None:
        pass

    def forward(self, x: Tensor, scale: float) -> Tensor:
        return x * scale


def _true_values(bands: int, *_: object) -> Step:
    return TrueValues(bands)


class _LibraryPickler(pickle.Pickler):
    """Refuses classes and functions from outside LIBRARIES: a pickle holds only their names."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and _package_of(value) not in LIBRARIES:
            raise pickle.PicklingError(value)
        return NotImplemented


def _package_of(code: type | FunctionType) -> str:
    return str(code.__module__).partition(".")[0]


def _parameters_named(name: str, estimator: Any) -> dict[str, Any]:
    """The estimator's own, and those of its parts, as in `svc__random_state`."""
    parameters = estimator.get_params()
    return {key: value for key, value in parameters.items() if key.split("__")[-1] == name}


def _short_name(estimator: object) -> str:
    """Such as "SVC" or, for a pipeline, "StandardScaler+SVC"."""
    steps = [step for _, step in getattr(estimator, "steps", ()) if hasattr(step, "fit")]
    return "+".join(map(_short_name, steps)) or type(estimator).__name__
