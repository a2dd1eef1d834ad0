"""A classifier's parts, to and from the plain values and tensors of its file."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.applicability import Applicability
from qiemamba.assessment.calibration import Calibration
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.regression import PredictionInterval
from qiemamba.classifier.configuration import Settings
from qiemamba.classifier.file import part_of, undamaged
from qiemamba.classifier.migrations import Saved
from qiemamba.classifier.trained import Trained
from qiemamba.classifier.weights import Modules, Unbuilt, Weights
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.targets import TARGETS
from qiemamba.models.graph import Graph
from qiemamba.models.traced import TracedModel
from qiemamba.scene.bands import Bands
from qiemamba.scene.flight_sample import FlightSample
from qiemamba.scene.offset import KeptOffset
from qiemamba.scene.sensor import Extra, Sensor

if TYPE_CHECKING:
    from qiemamba.models.user import Factory


def of(classifier: Trained) -> Saved:
    classifier.require_network()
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
    saved = Saved(described, classifier.arrays)
    if traced := classifier.weights.traced:
        _add_graphs(saved, traced)
    return saved


def _add_graphs(saved: Saved, traced: TracedModel) -> None:
    """Each source's graph and then the network's. Their constants go among the tensors."""
    graphs = [*traced.steps, traced.network]
    listed = [{"inputs": graph.inputs, "nodes": graph.nodes} for graph in graphs]
    saved.described["traced"] = {"graphs": listed, "windows": traced.windows}
    for at, graph in enumerate(graphs):
        saved.tensors |= {f"graph.{at}.{name}": x for name, x in graph.constants.items()}


def _traced(saved: Saved) -> TracedModel:
    described = saved.described["traced"]
    *steps, network = (
        Graph(constants=part_of(saved.tensors, f"graph.{at}"), **graph)
        for at, graph in enumerate(described["graphs"])
    )
    return TracedModel(steps, network, described["windows"])


def _without_classes(target: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in target.items() if name != "classes"}


def described_fields(saved: Saved, path: Path) -> dict[str, Any]:
    """The arguments of the saved `Classifier` that its JSON gives. No model is built for them."""
    described = saved.described
    with undamaged(path):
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


def fields_of(saved: Saved, path: Path, network: "str | Factory | None") -> dict[str, Any]:
    """The arguments of the `Classifier` that was saved at `path`, with the caller's `network`."""
    fields = described_fields(saved, path)
    with undamaged(path):
        fields["applicability"] = _of_arrays(Applicability, part_of(saved.tensors, "applicability"))
        fields["reference"] = _of_arrays(FlightSample, part_of(saved.tensors, "reference"))
    return fields | {"weights": _weights(saved, fields, path, network)}


def _weights(
    saved: Saved, fields: Mapping[str, Any], path: Path, network: "str | Factory | None"
) -> Weights:
    learned = "preparation.", "network."
    arrays = {name: x for name, x in saved.tensors.items() if name.startswith(learned)}
    shape = list(fields["sensor"].counts.values()), len(fields["classes"])
    build = partial(_built, fields["settings"], *shape, arrays, path, network)
    if network or "traced" not in saved.described:
        return build()
    with undamaged(path):
        return Unbuilt(arrays, _traced(saved), build)


def _built(*arguments: Any) -> Modules:
    from qiemamba.classifier.building import built  # which loads torch

    return built(*arguments)


def _of_arrays(kind: Callable[..., object], arrays: dict[str, np.ndarray]) -> object:
    return kind(**arrays) if arrays else None


def _sensor(described: dict[str, Any]) -> Sensor:
    bands = described["bands"] and Bands(**_tupled(described["bands"]))
    extra = {
        name: Extra(Bands(**_tupled(source["bands"])), tuple(source["brightness"]))
        for name, source in described["extra"].items()
    }
    values = _tupled(described)
    values.update(bands=bands, extra=extra)
    return Sensor(**values)


def _tupled(values: dict[str, Any]) -> dict[str, Any]:
    """With tuples in place of the JSON lists that stand for them."""
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in values.items()
    }
