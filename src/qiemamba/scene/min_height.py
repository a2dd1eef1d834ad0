"""Gaps: ground too low to be any of the classes, as between the trees of a species map."""

import numpy as np

from qiemamba.errors import InputError
from qiemamba.labels.pixels import Labels, class_counts, runs
from qiemamba.progress import note
from qiemamba.scene.labelled import heights_at
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View

CANOPY_FROM_M = 2.0


def chosen_height(asked: float | str, labels: Labels, view: View, sensor: Sensor) -> float:
    """The height that was asked for or, by default, 2 m if every class stands at least so tall."""
    if not isinstance(asked, str):
        return sensor.min_height(asked)
    if not sensor.has_canopy:
        return 0.0
    heights = heights_at(labels, view)
    if any(np.median(heights[members]) < CANOPY_FROM_M for members in runs(labels.target)):
        return 0.0
    note(
        f"Every class is at least {CANOPY_FROM_M:g} m tall, so lower ground, such as grass, soil, "
        "roads and water, is not learned from and is left blank in maps. To give that ground a "
        "class, label some of it; to force one of these classes on it, use --min-height 0."
    )
    return CANOPY_FROM_M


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
