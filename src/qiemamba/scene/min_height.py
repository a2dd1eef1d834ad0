"""Gaps: ground too low to be any of the classes, as between the trees of a species map."""

import numpy as np

from qiemamba.errors import InputError
from qiemamba.labels.pixels import Labels, class_counts
from qiemamba.progress import note
from qiemamba.scene.labelled import heights_at
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View

CANOPY_FROM_M = 2.0
NEARLY_ALL, MUCH = 0.85, 1 / 3
SCRAP_PIXELS, SCRAP_SHARE = 30, 0.01  # a class under both may be one sapling


def chosen_height(asked: float | str, labels: Labels, view: View, sensor: Sensor) -> float:
    """The height that was asked for or, by default, 2 m if the classes stand at least so tall."""
    if not isinstance(asked, str):
        return sensor.min_height(asked)
    if not sensor.has_canopy:
        return 0.0
    if _has_low_class(labels, heights_at(labels, view)):
        return 0.0
    note(
        f"The classes are at least {CANOPY_FROM_M:g} m tall, so lower ground, such as grass, soil, "
        "roads and water, is not learned from and is left blank in maps. To give that ground a "
        "class, label some of it; to force one of these classes on it, use --min-height 0."
    )
    return CANOPY_FROM_M


def _has_low_class(labels: Labels, heights: np.ndarray) -> bool:
    """Whether low ground was labelled on purpose, and not just caught in the boxes around crowns.

    It was if a class lies nearly all on it, or if those that mostly do are much of the labels.
    """
    pixels = np.bincount(labels.target)
    share_low = np.bincount(labels.target, heights < CANOPY_FROM_M) / pixels.clip(1)
    is_scrap = pixels < min(SCRAP_PIXELS, SCRAP_SHARE * len(labels))
    mostly_low = pixels[share_low > 0.5].sum() / len(labels)
    return bool(np.any((share_low > NEARLY_ALL) & ~is_scrap) or mostly_low > MUCH)


def above(min_height: float, labels: Labels, view: View) -> Labels:
    """The labels that do not lie in gaps."""
    if not min_height:
        return labels
    low = heights_at(labels, view) < min_height
    if low.all():
        raise InputError(f"All of {labels} lies below {min_height:g} m. Lower --min-height.")
    if low.any():
        counts = class_counts(labels.classes, labels.target[low])
        note(f"Left out labelled pixels below {min_height:g} m ({counts}).")
    return labels[~low]
