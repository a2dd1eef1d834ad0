"""A classifier's parts, to and from the plain values and tensors of its file."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from qiemamba.assessment.applicability import Applicability
from qiemamba.assessment.calibration import Calibration
from qiemamba.assessment.metrics import Metrics
from qiemamba.classifier.configuration import Settings
from qiemamba.classifier.file import damaged
from qiemamba.classifier.migrations import Saved
from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes
from qiemamba.models.base import Network
from qiemamba.models.catalogue import declaration_of
from qiemamba.models.declaration import Shape
from qiemamba.models.device import Seeded
from qiemamba.scene.bands import Bands
from qiemamba.scene.offset import KeptOffset
from qiemamba.scene.reference import Reference
from qiemamba.scene.sensor import Extra, Sensor

if TYPE_CHECKING:
    from qiemamba.classifier.classifier import Classifier


def of(classifier: "Classifier") -> Saved:
    described = {
        "settings": asdict(classifier.settings),
        "classes": asdict(classifier.classes),
        "sensor": asdict(classifier.sensor),
        "calibration": classifier.calibration and asdict(classifier.calibration),
        "metrics": classifier.metrics,
        "min_height": classifier.min_height,
        "offset": classifier.offset and asdict(classifier.offset),
        "learned_on": classifier.learned_on,
    }
    return Saved(described, tensors_of(classifier))


def tensors_of(classifier: "Classifier") -> dict[str, Tensor]:
    parts = {
        "preparation": classifier.preparation.state_dict(),
        "network": network_of(classifier).state_dict(),
    }
    arrays = {"applicability": classifier.applicability, "reference": classifier.reference}
    for name, part in arrays.items():
        values = asdict(part) if part else {}
        parts[name] = {key: torch.tensor(np.asarray(value)) for key, value in values.items()}
    return {
        f"{part}.{key}": tensor.contiguous()
        for part, tensors in parts.items()
        for key, tensor in tensors.items()
    }


def network_of(classifier: "Classifier") -> Network:
    if not isinstance(classifier.model, Network):
        raise not_savable(classifier.settings.model)
    return classifier.model


def not_savable(model: str) -> InputError:
    return InputError(
        f"{model} cannot be saved, because a model file holds no code. "
        "Use it in `compare`, or train one of the networks that `models` lists."
    )


def fields_of(saved: Saved, path: Path) -> dict[str, Any]:
    """The arguments of the `Classifier` that was saved at `path`."""
    try:
        return _fields(saved.described, _by_part(saved.tensors))
    except (InputError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, str(error).splitlines()[0].rstrip(".:")) from error


def _fields(described: dict[str, Any], parts: dict[str, dict[str, Tensor]]) -> dict[str, Any]:
    settings = Settings(**described["settings"])
    classes, sensor = Classes(**_tupled(described["classes"])), _sensor(described["sensor"])
    declared = declaration_of(settings.model)
    prepared_for = Shape(list(sensor.counts.values()), int(parts["preparation"]["classes"]))
    preparation = declared.preparation(prepared_for, settings)
    with Seeded(0).turn():
        network = declared.build(Shape(preparation.channels, len(classes)), settings)
    if not isinstance(network, Network):
        raise not_savable(settings.model)
    preparation.load_state_dict(parts["preparation"])
    network.load_state_dict(parts["network"])
    calibration, offset = described["calibration"], described["offset"]
    return {
        "settings": settings,
        "classes": classes,
        "sensor": sensor,
        "preparation": preparation,
        "model": network.eval(),
        "calibration": calibration and Calibration(**calibration),
        "applicability": _of_arrays(Applicability, parts["applicability"]),
        "reference": _of_arrays(Reference, parts["reference"]),
        "metrics": Metrics(described["metrics"]),
        "min_height": described["min_height"],
        "offset": offset and KeptOffset(**_tupled(offset)),
        "learned_on": described["learned_on"],
    }


def _of_arrays(kind: Callable[..., object], tensors: dict[str, Tensor]) -> object:
    return kind(**{key: tensor.numpy() for key, tensor in tensors.items()}) if tensors else None


def _sensor(described: dict[str, Any]) -> Sensor:
    bands = described["bands"] and Bands(**_tupled(described["bands"]))
    extra = {
        name: Extra(Bands(**_tupled(source["bands"])), tuple(source["brightness"]))
        for name, source in described["extra"].items()
    }
    values = _tupled(described)
    values.update(bands=bands, extra=extra)
    return Sensor(**values)


def _by_part(tensors: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        part, _, key = name.partition(".")
        parts[part][key] = tensor
    return parts


def _tupled(values: dict[str, Any]) -> dict[str, Any]:
    """With tuples in place of the JSON lists that stand for them."""
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in values.items()
    }
