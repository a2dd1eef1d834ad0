"""`qie` in NumPy, against the torch modules that it was traced from."""

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.special
import torch
from helpers import read

from qiemamba import Settings
from qiemamba.classifier.on_torch import OnTorch
from qiemamba.classifier.predictor import backend_for
from qiemamba.classifier.weights import Modules
from qiemamba.models import drivers, qie
from qiemamba.models.base import Batch
from qiemamba.models.declaration import Shape
from qiemamba.models.device import CPU
from qiemamba.models.graph import OPERATIONS, Graph
from qiemamba.parallel import one_blas_thread

CASES = {
    "cube and heights": ((60, 1), 16, {}),
    "few bands": ((4, 0), 3, {"components": 4}),
    "heights alone": ((0, 3), 4, {}),
    "extra sources": ((30, 11, 2, 40), 30, {"window": 3}),
    "equal weights": ((20, 1), 3, {"variant": "no-confidence", "window": 1}),
    "no superposition": ((20, 1), 3, {"variant": "no-superposition", "dropout": 0.5}),
}


def random_model(counts, classes, settings):
    """Modules with random weights, and sources of 70 x 90 pixels inside their halo."""
    torch.manual_seed(0)
    settings = Settings(**settings)
    sources = [(1000 * torch.rand(1, count, 84, 104)).round() for count in counts]
    preparation = qie.MODEL.preparation(Shape(counts, classes), settings)
    preparation.fit(Batch([x / 100 for x in sources], torch.randint(classes, (1, 70, 90))))
    network = qie.MODEL.build(Shape(preparation.channels, classes), settings).eval()
    return Modules(preparation, network), [x[0].short().numpy() for x in sources]


@pytest.mark.parametrize("case", CASES)
@one_blas_thread()
def test_numpy_gives_torchs_outputs_and_the_same_bits_for_any_piece(case):
    modules, sources = random_model(*CASES[case])
    traced, scales, wanted = modules.traced, [0.01] * len(sources), np.ones((70, 90), bool)
    rows, cols = np.array([0, 69, 5]), np.array([0, 89, 40])
    outputs = []
    for backend in (traced, OnTorch(modules, CPU)):
        prepared = backend.prepared(sources, scales)
        outputs.append((backend.logits(prepared, wanted), backend.descriptors(prepared, 7)))
        at = backend.logits_at(prepared, rows, cols)
        np.testing.assert_allclose(at.T, outputs[-1][0][:, rows, cols], atol=1e-6)
    for ours, theirs in zip(*outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)

    for top, left, height, width in [(0, 0, 1, 1), (3, 50, 67, 9), (11, 7, 40, 83)]:
        piece = [x[:, top : top + height + 14, left : left + width + 14] for x in sources]
        logits = traced.logits(traced.prepared(piece, scales), wanted[:height, :width])
        whole = outputs[0][0][:, top : top + height, left : left + width]
        np.testing.assert_array_equal(logits, whole)


def test_gelu_is_the_exact_one_to_within_rounding():
    x = np.r_[np.linspace(-12, 12, 100_001), -1e6, 1e6].astype("float32")
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(OPERATIONS["gelu"](x), x * scipy.special.ndtr(x), atol=4e-6)


def test_a_saved_qie_maps_on_a_processor_without_torch(world, tmp_path):
    program = (
        "import sys; from qiemamba.cli import main; sys.modules['torch'] = None; main(sys.argv[1:])"
    )
    inputs = "--hsi", world.hsi, "--lidar", world.lidar, "--device", "cpu"
    layers = "--out", "m.tif", "--confidence", "c.tif", "--applicability", "a.tif"
    command = [sys.executable, "-c", program, "predict", world.run, *inputs, *layers]
    subprocess.run(command, cwd=tmp_path, check=True)
    np.testing.assert_array_equal(read(tmp_path / "m.tif"), world.expected)


def test_torch_is_asked_for_a_gpu_wherever_there_is_a_driver(world, monkeypatch):
    monkeypatch.setattr(drivers.ctypes, "CDLL", Mock())
    monkeypatch.setattr("qiemamba.models.device.choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr("qiemamba.classifier.on_torch.OnTorch", lambda _, device: device.type)
    assert backend_for(world.classifier, "auto") == "cuda"
    assert backend_for(world.classifier, "cpu") is world.classifier.weights.traced


def test_a_graph_can_name_only_the_known_operations():
    with pytest.raises(ValueError, match="no operation load"):
        Graph(["v0"], {}, [{"operation": "load", "arguments": ["v0"], "options": {}}])
