"""Accuracy by polygon: each crown or parcel counts once, whatever its size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qiemamba.assessment.intervals import block_intervals
from qiemamba.assessment.metrics import SUMMARY, Metrics
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import BOOTSTRAP_SIDE, spatial_blocks


def mean_probabilities(probabilities: np.ndarray, unit: np.ndarray, units: int) -> np.ndarray:
    """The mean of (pixels, classes) over each unit: (units, classes), 0 where one has no pixel."""
    sums = np.stack([np.bincount(unit, column, units) for column in probabilities.T], axis=1)
    return sums / np.bincount(unit, minlength=units).clip(1)[:, None]


@dataclass(frozen=True)
class UnitPredictions:
    """The true and the mapped class of each held-out unit of pixels, such as a polygon."""

    truth: np.ndarray
    probabilities: np.ndarray  # (units, classes): the means over its pixels
    block: np.ndarray  # units that lie close together share a number

    @classmethod
    def of(cls, probabilities: np.ndarray, held: Labels, unit: np.ndarray) -> "UnitPredictions":
        """Average the pixels' `probabilities` by unit. `unit` numbers each pixel of `held`."""
        _, first, unit = np.unique(unit, return_index=True, return_inverse=True)
        means = mean_probabilities(probabilities, unit, len(first))
        blocks = spatial_blocks(held, BOOTSTRAP_SIDE)
        return cls(held.target[first], means, blocks[first])

    @property
    def mapped(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)


def are_polygons(labels: Labels) -> bool:
    return labels.feature is not None and len(np.unique(labels.feature)) < len(labels)


def polygon_score(probabilities: np.ndarray, held: Labels) -> dict[str, Any] | None:
    """The score of held-out pixels' (pixels, classes), or None unless the labels are polygons."""
    if not are_polygons(held):
        return None
    assert held.feature is not None
    units = UnitPredictions.of(probabilities, held, held.feature)
    metrics = Metrics.of(units.truth, units.mapped, held.classes)
    return {
        "polygons": len(units.truth),
        **{key: metrics[key] for key in SUMMARY},
        "intervals": block_intervals(units.truth, units.mapped, units.block),
        "confusion_matrix": metrics["confusion_matrix"],
    }
