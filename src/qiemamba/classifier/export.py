"""A model as one ONNX file, with its preprocessing inside."""

import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from qiemamba.classifier.file import Model
from qiemamba.errors import InputError, import_extra
from qiemamba.guard import finished
from qiemamba.models.base import PatchNetwork


class Exported(nn.Module):
    """True values in, probabilities out. The cube has every band that the training file had."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.preparation, self.network = model.preparation, model.network.frozen()
        self.kept = nn.Buffer(torch.tensor(model.sensor.bands.kept if model.sensor.bands else []))
        self.temperature = model.calibration.temperature if model.calibration else 1.0
        self.counts = model.sensor.counts

    def forward(self, *sources: Tensor) -> Tensor:
        nothing = sources[0][:, :0]
        hsi = sources[0].index_select(1, self.kept) if self.counts[0] else nothing
        inputs = self.preparation(hsi, sources[-1] if self.counts[1] else nothing)
        if not isinstance(self.network, PatchNetwork):
            return (self.network(*inputs) / self.temperature).softmax(dim=1)
        side = 2 * self.network.radius + 1
        rows, cols = (length - side + 1 for length in sources[0].shape[2:])
        count = rows * cols
        windows = [
            nn.functional.unfold(x, side)[0].T.reshape(count, x.shape[1], side, side)
            if x.shape[1]
            else x.new_zeros(count, 0, side, side)
            for x in inputs
        ]
        logits = self.network.classify(*windows).T.reshape(1, -1, rows, cols)
        return (logits / self.temperature).softmax(dim=1)


def export_onnx(model: Model, path: Path) -> None:
    import_extra("onnxscript", "onnx")
    if not model.savable:
        raise InputError(f"{model.settings.model} is not a network. Export one that is.")
    sensor, side = model.sensor, 2 * model.radius
    counts = {"hsi": sensor.bands.count if sensor.bands else 0, "lidar": sensor.lidar_bands}
    examples = {name: torch.rand(1, n, side + 5, side + 6) for name, n in counts.items() if n}
    free = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Exported(model).eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=["probabilities"],
            dynamic_shapes=(tuple(free for _ in examples),),
            verbose=False,
        )
    assert program is not None
    for value in (*program.model.graph.inputs, *program.model.graph.outputs):
        prefix = "" if value.name == "probabilities" else "padded_"
        shape = import_extra("onnx_ir", "onnx").Shape
        value.shape = shape([*list(value.shape or ())[:2], f"{prefix}rows", f"{prefix}cols"])
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this computer
    legend = model.classes.legend
    described = {
        "classes": [
            {"code": code, "name": name, "colour": colour} for code, name, colour in legend
        ],
        "halo": model.radius,
        "calibrated": model.calibration is not None,
        "sensor": asdict(sensor),
    }
    program.model.metadata_props.update({key: json.dumps(v) for key, v in described.items()})
    with finished(path) as partial:
        program.save(partial, external_data=False)
