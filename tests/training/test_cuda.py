"""These need only torch and NumPy of the heavy packages, and skip without a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from qiemamba import Settings
from qiemamba.models import Qie, QiePaper
from qiemamba.models.catalogue import MODELS
from qiemamba.models.device import Seeded, mixed_precision
from qiemamba.models.parts.means import labelled_means
from qiemamba.training.fitting.batch_sources import SoftTargetBatches, SoftTargets, WindowBatches
from qiemamba.training.fitting.crops import Crops
from qiemamba.training.fitting.loop import Trainer

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)


def crops(radius):
    targets = torch.arange(16)[:, None, None].expand(16, 6, 6) % 2
    side = 6 + 2 * radius
    return Crops(torch.randn(16, side, side, 6) + targets[:, :1, :1, None], targets, (5, 1))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("kind", [Qie, QiePaper])
def test_training_learns_and_mixed_precision_agrees(kind, device):
    device = torch.device(device)
    small = {"dim": 16, "depths": (1, 1, 1, 1), "batch_size": 16}
    settings = (
        Settings(max_steps=30) if kind is Qie else Settings.of("qie-paper", **small, max_steps=30)
    )
    torch.manual_seed(0)
    network = kind(5, 1, 2, settings)
    examples = crops(network.radius)
    source = WindowBatches(examples, 2, settings)
    if network.distilled:
        shares = torch.eye(2)[examples.targets.flatten()]
        targets = SoftTargets(
            labelled_means(examples.in_batches()), shares, torch.ones(len(shares))
        )
        source = SoftTargetBatches(targets, settings, steps=30)
    Trainer(network, source, settings, device, Seeded(0, device)).run()
    (hsi, lidar), targets = crops(network.radius).batch()
    exact = network(hsi, lidar).argmax(dim=1)
    with mixed_precision(device):
        fast = network.frozen().to(device)(hsi.to(device), lidar.to(device)).argmax(dim=1).cpu()
    assert (exact == targets).float().mean() > 0.95
    assert (fast == exact).float().mean() >= 0.999


def test_models_and_training_import_nothing_else_heavy():
    modules = "qiemamba.training.fitting.batch_sources, qiemamba.models.catalogue"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    others = {"rasterio", "scipy", "sklearn", "rich", "tomli_w", "platformdirs", "safetensors"}
    assert not loaded & others


@pytest.mark.skipif(sys.platform != "linux", reason="it reaches into torch's Linux library")
def test_every_network_trains_and_predicts_on_fake_cuda_tensors():
    script = Path(__file__).with_name("fake_cuda.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert set(done.stdout.split()) == {name for name, model in MODELS.items() if model.savable}
