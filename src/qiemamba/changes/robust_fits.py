"""The two estimators that the evidence of change is built from. Arrays are (pixels, features)."""

import math
from dataclasses import dataclass

import numpy as np

DEGREES_OF_FREEDOM = 6
LEAST_VARIANCE = 1e-5  # features are logarithms, so this is a noise of 0.3%


@dataclass(frozen=True, eq=False)
class StudentT:
    """A multivariate Student's t distribution, whose long tails allow for odd pixels."""

    centre: np.ndarray
    scatter: np.ndarray
    whitening: np.ndarray
    log_peak: float  # but for a constant that all with as many features share

    @classmethod
    def of(cls, centre: np.ndarray, scatter: np.ndarray) -> "StudentT":
        root = np.linalg.cholesky(scatter + LEAST_VARIANCE * np.eye(len(centre)))
        whitening = np.linalg.inv(root).astype("float32")
        return cls(centre.astype("float32"), scatter, whitening, -np.log(root.diagonal()).sum())

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        weights: np.ndarray,
        prior: "StudentT | None" = None,
        worth: int = 0,
    ) -> "StudentT":
        """Its scatter is drawn towards that of `prior`, which counts as `worth` pixels."""
        centre = _mean(values, weights)
        products = _products(values - centre, values - centre, weights)
        if prior:
            products += worth * prior.scatter
        return cls.of(centre, products / (weights.sum() + worth))

    def distances(self, values: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances."""
        whitened = np.dot(self.whitening, values.T)  # unlike `@`, quick for one feature too
        whitened -= (self.whitening @ self.centre)[:, None]
        return np.einsum("fp,fp->p", whitened, whitened)

    def log_density(self, distances: np.ndarray) -> np.ndarray:
        power = (DEGREES_OF_FREEDOM + len(self.centre)) / 2
        return float(self.log_peak) - power * np.log1p(distances / DEGREES_OF_FREEDOM)

    def weights(self, distances: np.ndarray) -> np.ndarray:
        """What each pixel counts for in the next fit: the E step of EM."""
        return (DEGREES_OF_FREEDOM + len(self.centre)) / (DEGREES_OF_FREEDOM + distances)


@dataclass(frozen=True, eq=False)
class Ridge:
    """A weighted linear regression with several outputs."""

    slopes: np.ndarray
    intercept: np.ndarray

    @classmethod
    def fit(
        cls, inputs: np.ndarray, outputs: np.ndarray, weights: np.ndarray, penalty: np.ndarray
    ) -> "Ridge":
        middle, level = _mean(inputs, weights), _mean(outputs, weights)
        squares = _products(inputs - middle, inputs - middle, weights)
        squares += penalty + LEAST_VARIANCE * math.sqrt(len(inputs) + 1) * np.eye(len(middle))
        slopes = np.linalg.solve(squares, _products(inputs - middle, outputs - level, weights))
        return cls(slopes.astype("float32"), (level - middle @ slopes).astype("float32"))

    def residuals(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return outputs - (inputs @ self.slopes + self.intercept)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights.astype(float) @ values / max(weights.sum(), 1e-9)


def _products(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (first * weights[:, None]).T @ second
