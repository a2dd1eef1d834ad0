"""How well a quantity is predicted, and how far from a prediction its true value may lie."""

from dataclasses import dataclass

import numpy as np

COVERAGE = 0.9
FEWEST_FOR_INTERVAL = 19  # with fewer errors, none can stand for the outer 5% on either side
LEAST_SPREAD = 0.2  # of the mean absolute error: no prediction is taken to be nearly exact


@dataclass(frozen=True)
class RegressionScore:
    """Errors of predictions, in the quantity's own unit. `bias` is predicted less measured."""

    count: int
    mae: float
    rmse: float
    bias: float
    r2: float | None  # None if all measurements are equal

    @classmethod
    def of(
        cls, measured: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
    ) -> "RegressionScore":
        """Score (places,) values. One `predicted` value, such as the mean, stands for all."""
        measured = np.asarray(measured, float)
        errors = predicted - measured
        mean_square = np.average(errors**2, weights=weights)
        departures = measured - np.average(measured, weights=weights)
        variance = np.average(departures**2, weights=weights)
        return cls(
            count=len(measured),
            mae=float(np.average(np.abs(errors), weights=weights)),
            rmse=float(np.sqrt(mean_square)),
            bias=float(np.average(errors, weights=weights)),
            r2=float(1 - mean_square / variance) if np.ptp(measured) else None,
        )


@dataclass(frozen=True)
class PredictionInterval:
    """A 90% conformal interval from normalised errors (Papadopoulos et al. 2008).

    Errors often grow with the quantity, as they do for biomass. So each is divided by the spread
    that is usual at its prediction, and the interval's ends are quantiles of those ratios.
    """

    least_spread: float
    spread_per_unit: float  # of the prediction's size
    below: float  # the ends, in spreads from the prediction
    above: float
    never_negative: bool

    @classmethod
    def calibrated(cls, measured: np.ndarray, held_out: np.ndarray) -> "PredictionInterval | None":
        """From (places,) predictions by models that never saw them. None from too few."""
        from scipy.optimize import nnls  # slow to import, and mapping needs the rest of this file

        if len(measured) < FEWEST_FOR_INTERVAL:
            return None
        errors, size = np.asarray(measured, float) - held_out, np.abs(held_out)
        (least, per_unit), _ = nnls(np.column_stack([np.ones(len(size)), size]), np.abs(errors))
        least = max(least, LEAST_SPREAD * np.abs(errors).mean(), np.finfo("float32").tiny)
        ratios = errors / (least + per_unit * size)
        tail = (1 - COVERAGE) / 2
        below, above = np.quantile(ratios, [tail, 1 - tail], method="weibull")  # ranks of n + 1
        return cls(
            least_spread=float(least),
            spread_per_unit=float(per_unit),
            below=min(float(below), 0),
            above=max(float(above), 0),
            never_negative=bool(np.min(measured) >= 0),
        )

    def around(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high end for each prediction."""
        spread = self.least_spread + self.spread_per_unit * np.abs(predicted)
        low, high = predicted + self.below * spread, predicted + self.above * spread
        return (low.clip(0), high.clip(0)) if self.never_negative else (low, high)

    def coverage(self, measured: np.ndarray, predicted: np.ndarray) -> float:
        """The share of measurements that lie inside their intervals."""
        low, high = self.around(predicted)
        return float(np.mean((low <= measured) & (measured <= high)))
