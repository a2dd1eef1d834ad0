"""A model as one ONNX file, with its preprocessing inside."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from qiemamba.classifier.trained import Trained
from qiemamba.errors import import_extra
from qiemamba.guard import finished
from qiemamba.models.base import Network, PatchNetwork
from qiemamba.models.device import Seeded

OUTPUTS = {"classes": "probabilities", "fractions": "fractions", "number": "number"}


class Exported(nn.Module):
    """The module that is exported: from true values of all the training bands to the answers."""

    def __init__(self, classifier: Trained) -> None:
        super().__init__()
        classifier.require_network()
        assert isinstance(classifier.model, Network)
        self.preparation, self.network = classifier.preparation, classifier.model.frozen()
        self.temperature = classifier.calibration.temperature if classifier.calibration else 1.0
        self.sensor, self.target = classifier.sensor, classifier.target

    def forward(self, inputs: list[Tensor]) -> Tensor:
        given = dict(zip(self.sensor.sources, inputs, strict=True))
        for name, bands in self.sensor.chosen_bands.items():
            given[name] = given[name].index_select(1, torch.tensor(bands.kept))
        sources = [given.get(name, inputs[0][:, :0]) for name in self.sensor.counts]
        prepared = self.preparation(sources, [1.0] * len(sources))
        if isinstance(self.network, PatchNetwork):
            logits = _every_window(self.network, prepared)
        else:
            logits = self.network(*prepared)
        return self.target.answers(logits.permute(0, 2, 3, 1) / self.temperature).permute(
            0, 3, 1, 2
        )


def _every_window(network: PatchNetwork, sources: list[Tensor]) -> Tensor:
    """The network's `forward`, without the loops that would fix the image's size."""
    side = 2 * network.radius + 1
    rows, cols = (length - side + 1 for length in sources[0].shape[2:])
    windows = []
    for source in sources:
        shape = rows * cols, source.shape[1], side, side
        if source.shape[1]:
            windows.append(nn.functional.unfold(source, side)[0].T.reshape(shape))
        else:
            windows.append(source.new_zeros(shape))
    return network.classify(*windows).T.reshape(1, -1, rows, cols)


def export_onnx(classifier: Trained, path: Path) -> None:
    import_extra("onnxscript", "onnx")
    sensor, halo = classifier.sensor, classifier.model.radius
    counts = sensor.counts | {name: bands.count for name, bands in sensor.chosen_bands.items()}
    examples = [torch.ones(1, counts[name], 2 * halo + 5, 2 * halo + 6) for name in sensor.sources]
    free = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    with Seeded(0).turn(), _quiet_exporter():
        program = torch.onnx.export(
            Exported(classifier).eval(),
            (examples,),
            input_names=sensor.sources,
            output_names=[OUTPUTS[classifier.target.name]],
            dynamic_shapes=([free for _ in examples],),
            verbose=False,
        )
    assert program is not None
    _tidy(program.model.graph)
    legend = classifier.classes.legend
    described = {
        "classes": [
            {"code": code, "name": name, "colour": colour} for code, name, colour in legend
        ],
        "target": classifier.target.name,
        "interval": classifier.interval and asdict(classifier.interval),
        "halo": halo,
        "min_height": classifier.min_height,
        "calibrated": classifier.calibration is not None,
        "sensor": asdict(sensor),
    }
    program.model.metadata_props.update({key: json.dumps(v) for key, v in described.items()})
    with finished(path) as partial:
        program.save(partial, external_data=False)


def _tidy(graph: Any) -> None:
    shape = import_extra("onnx_ir", "onnx").Shape
    for value in (*graph.inputs, *graph.outputs):
        prefix = "" if value.name in OUTPUTS.values() else "padded_"
        value.shape = shape([*list(value.shape or ())[:2], f"{prefix}rows", f"{prefix}cols"])
    for node in graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this computer


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
