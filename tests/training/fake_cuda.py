"""Every network's training step and prediction, on fake CUDA tensors under autocast.

Fake tensors have a device, a type and a shape, but no values. So this finds mixed devices and
types without a GPU. It alters torch for the whole process, and so runs as a script.
Autograd needs a real card, so gradients are taken on the processor, under its own autocast.
"""

import ctypes
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from qiemamba import Settings
from qiemamba.models.base import Network
from qiemamba.models.catalogue import MODELS
from qiemamba.models.declaration import Shape
from qiemamba.models.device import mixed_precision
from qiemamba.research.probes import DomainWatcher
from qiemamba.training.fitting.augment import Augmenter
from qiemamba.training.fitting.crops import Crops

CUDA = torch.device("cuda:0")
SMALL = {"dim": 16, "depths": (1, 1, 1, 1), "sequence_length": 4}
PAPER_OPTIONS = [
    {"variant": "classical"},
    {"variant": "no-superposition", "selective": True},
    {"decomposition": "amplitude-phase", "measurement": "adaptive", "unitary": "exponential"},
    {"patch_size": 25, "measurement": "magnitude", "learn_decoherence": True, "blocks": 2},
]


def pretend_to_have_cuda():
    """A build without CUDA has no device guard for it, which indexing asks for."""
    library = ctypes.CDLL(Path(torch.__file__).parent / "lib/libc10.so")
    guards = (ctypes.c_void_p * 2).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    guards[1] = guards[1] or guards[0]  # the processor's, which does nothing
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False


def run(name, changes):
    declared = MODELS[name]
    settings = replace(Settings.of(name), noise=0, **changes)  # drawing noise reads a value
    shape = Shape((14, 1, 2) if declared.takes_extra else (14, 1), classes=3)
    preparation, network = (
        declared.preparation(shape, settings),
        declared.untrained(shape, settings),
    )
    if not isinstance(network, Network):
        return
    frozen, side = network.frozen(), 1
    padded = side + 2 * network.radius
    features = torch.rand(4, padded, padded, sum(preparation.channels))
    crops = Crops(features, torch.zeros(4, side, side, dtype=torch.long), preparation.channels)
    with torch.autocast("cpu", torch.bfloat16):
        loss, _ = network.loss(crops.batch(), torch.ones(3))
    loss.backward()
    assert next(network.parameters()).grad.isfinite().all()

    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        crops = crops.to(CUDA)
        batch = Augmenter(settings, crops)(crops.take(torch.arange(4))).batch()
        with mixed_precision(CUDA):
            assert torch.is_autocast_enabled("cuda")
            loss, _ = on_cuda(network).loss(batch, torch.ones(3, device=CUDA))
        assert loss.device == CUDA

        wide = 2 + 2 * network.radius
        block = [torch.empty(1, bands, wide, wide, device=CUDA) for bands in shape.counts]
        sources, pixels = on_cuda(preparation)(block, [1.0] * len(block)), torch.arange(2)
        with mixed_precision(CUDA):
            logits = on_cuda(frozen).at(sources, pixels, pixels)
        assert logits.shape == (2, 3) and logits.device == CUDA
    print(name)


def watch_domains():
    """Table 6 watches a network on the card, with crops that stay on the processor."""
    network = MODELS["qie-paper"].untrained(Shape((14, 1), 3), Settings.of("qie-paper", **SMALL))
    crops = Crops(torch.rand(4, 15, 15, 15), torch.zeros(4, 1, 1, dtype=torch.long), (14, 1))
    pixels, watcher = crops.pixels(), DomainWatcher()
    with (
        patch.object(Crops, "pixels", lambda _: pixels),  # both need values
        patch.object(FakeTensor, "item", lambda tensor: tensor.device),
        FakeTensorMode(allow_non_fake_inputs=True),
        torch.no_grad(),
    ):
        watcher(on_cuda(network), crops)
    assert list(watcher.curves.values()) == [[CUDA]] * 4


def on_cuda(module):
    def moved(tensor):
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=CUDA)

    for layer in module.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            layer.register_parameter(name, torch.nn.Parameter(moved(parameter)))
        for name, buffer in layer.named_buffers(recurse=False):
            setattr(layer, name, moved(buffer))
    return module


if __name__ == "__main__":
    pretend_to_have_cuda()
    for name in MODELS:
        run(name, SMALL if MODELS[name].follows_paper else {})
    run("qie", {"context": "smoothing"})
    watch_domains()
    for options in PAPER_OPTIONS:
        run("qie-paper", SMALL | options)
