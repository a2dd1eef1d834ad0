"""Refusing settings that a call names, and for which its scene or labels have no use.

Those of a `--config` file are not refused, since one file may serve many scenes.
"""

from collections.abc import Mapping
from typing import Any

from qiemamba.classifier.configuration import Settings
from qiemamba.labels.reading import refuse_unused_field
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.view import HSI
from qiemamba.settings import FEW_BANDS
from qiemamba.training.protocol.study import Study

TURNED_OFF = {"offset": "none", "min_height": 0, "points": "pixels", "discriminants": 0}


def changed(given: Mapping[str, Any], *names: str) -> list[str]:
    """Those of these settings that a call gives, other than at their default or turned off."""
    return [
        name
        for name in names
        if given.get(name) not in (None, getattr(Settings, name), TURNED_OFF.get(name))
    ]


def refuse_idle_settings(study: Study, given: Mapping[str, Any]) -> None:
    """For `train`, `compare`, `tune` and `reproduce`. `given` are the call's own settings."""
    refuse_unused_heights(study.scene, given.get("heights"))
    refuse_unused_field(given.get("label_field"), study.labels, study.test)
    shapes = (labels.features for labels in (study.labels, study.test) if labels is not None)
    if given.get("points") == "stems" and not any(own and own.are_points.any() for own in shapes):
        refuse_unused(["--points stems"], "no label is a point")
    counts = study.view.counts
    if counts[HSI]:
        idle = changed(given, "height_steps")
        refuse_unused(idle, "heights are cut into steps only without a cube")
    elif all(counts[name] <= FEW_BANDS for name in study.sensor.extra):
        refuse_unused(changed(given, "components", "discriminants"), "there is no cube")
