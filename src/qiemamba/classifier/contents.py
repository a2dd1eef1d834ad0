"""A classifier's parts, to and from the plain values and tensors of its file."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.applicability import Applicability
from qiemamba.assessment.calibration import Calibration
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.regression import PredictionInterval
from qiemamba.classifier.configuration import Settings
from qiemamba.classifier.file import damaged
from qiemamba.classifier.migrations import Saved
from qiemamba.classifier.trained import Trained, not_savable, tensors_of
from qiemamba.errors import InputError, for_shell
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.targets import TARGETS
from qiemamba.models.base import Network
from qiemamba.models.catalogue import declaration_for
from qiemamba.models.declaration import Shape
from qiemamba.models.device import Seeded
from qiemamba.models.user import Factory, is_own, name_of, resolve
from qiemamba.models.user_network import Misfit, UsersFault
from qiemamba.scene.bands import Bands
from qiemamba.scene.flight_sample import FlightSample
from qiemamba.scene.offset import KeptOffset
from qiemamba.scene.sensor import Extra, Sensor


def of(classifier: Trained) -> Saved:
    described = {
        "settings": asdict(classifier.settings),
        "classes": asdict(classifier.classes),
        "amounts": classifier.amounts and _without_classes(asdict(classifier.amounts)),
        "interval": classifier.interval and asdict(classifier.interval),
        "sensor": asdict(classifier.sensor),
        "calibration": classifier.calibration and asdict(classifier.calibration),
        "metrics": classifier.metrics,
        "min_height": classifier.min_height,
        "offset": classifier.offset and asdict(classifier.offset),
        "learned_on": classifier.learned_on,
    }
    return Saved(described, tensors_of(classifier))


def _without_classes(target: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in target.items() if name != "classes"}


def described_fields(saved: Saved, path: Path) -> dict[str, Any]:
    """The arguments of the saved `Classifier` that its JSON gives. No model is built for them."""
    described = saved.described
    with _undamaged(path):
        calibration, offset = described["calibration"], described["offset"]
        amounts, interval = described.get("amounts"), described.get("interval")
        settings = Settings(**described["settings"])
        classes = Classes(**_tupled(described["classes"]))
        return {
            "settings": settings,
            "classes": classes,
            "amounts": amounts and TARGETS[settings.target](classes, **_tupled(amounts)),
            "interval": interval and PredictionInterval(**interval),
            "sensor": _sensor(described["sensor"]),
            "calibration": calibration and Calibration(**calibration),
            "metrics": (AmountScores if amounts else Metrics)(described["metrics"]),
            "min_height": described["min_height"],
            "offset": offset and KeptOffset(**_tupled(offset)),
            "learned_on": described["learned_on"],
        }


def fields_of(saved: Saved, path: Path, network: str | Factory | None) -> dict[str, Any]:
    """The arguments of the `Classifier` that was saved at `path`, with the caller's `network`."""
    fields = described_fields(saved, path)
    settings, classes, sensor = fields["settings"], fields["classes"], fields["sensor"]
    own = _own_network(settings.model, path, network)
    try:
        with _undamaged(path):
            return fields | _built_fields(settings, classes, sensor, own, _by_part(saved.tensors))
    except Misfit as error:
        assert own
        raise InputError(
            f"{name_of(own)} does not fit the weights in {path}: {error}. "
            f"Give --network the code that was trained as {settings.model}, or train again."
        ) from error


def _own_network(model: str, path: Path, network: str | Factory | None) -> Factory | None:
    """What builds a user's network. The caller must give it: nothing the file names is imported."""
    if network and not is_own(model):
        raise InputError(f"{path} holds a {model} model, which is built in. Leave out --network.")
    if is_own(model) and not network:
        raise InputError(
            f"{path} holds the weights of a user's own network, but not its code. If you trust "
            f"that code, give --network {for_shell(model)} (in Python, network={model!r} or "
            "the class itself), with the place where it is now."
        )
    return resolve(network) if network else None


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except UsersFault:
        raise
    except (InputError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, str(error).splitlines()[0].rstrip(".:")) from error


def _built_fields(
    settings: Settings,
    classes: Classes,
    sensor: Sensor,
    own: Factory | None,
    parts: dict[str, dict[str, Tensor]],
) -> dict[str, Any]:
    declared = declaration_for(name_of(own) if own else settings.model, own)
    prepared_for = Shape(list(sensor.counts.values()), int(parts["preparation"]["classes"]))
    if own and (objection := declared.objection(prepared_for)):
        raise Misfit(f"it {objection}")
    preparation = declared.preparation(prepared_for, settings)
    with Seeded(settings.seed).turn():  # as in training, for what a user's network draws and keeps
        network = declared.build(Shape(preparation.channels, len(classes)), settings)
    if not isinstance(network, Network):
        raise not_savable(settings.model)
    preparation.load_state_dict(parts["preparation"])
    network.take(parts["network"])
    return {
        "preparation": preparation,
        "model": network.eval(),
        "applicability": _of_arrays(Applicability, parts["applicability"]),
        "reference": _of_arrays(FlightSample, parts["reference"]),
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
