"""The networks alone, on random inputs of Houston's shapes. It needs only torch and NumPy.

PYTHONPATH=src python benchmarks/networks.py [cpu|cuda]
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracle

from qiemamba import Settings
from qiemamba.classifier.on_torch import OnTorch
from qiemamba.classifier.weights import Modules
from qiemamba.mapping.threads import thread_pool
from qiemamba.models.catalogue import MODELS
from qiemamba.models.declaration import Shape
from qiemamba.models.device import Seeded, choose_device
from qiemamba.training.fitting.batch_sources import WindowBatches
from qiemamba.training.fitting.crops import Crops
from qiemamba.training.fitting.loop import Trainer

DEVICE = choose_device(sys.argv[1] if sys.argv[1:] else "auto")
HOUSTON = Shape((144, 1), 15)
HOUSTON_TRAINING_PIXELS = 2998
PIECES = 16


def seconds(function, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        function()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def dense() -> float:
    """Pixels a second for `qie` with its preparation, a piece a thread as in the tile engine."""
    qie = MODELS["qie"]
    modules = Modules(qie.preparation(HOUSTON, Settings()), qie.untrained(HOUSTON, Settings()))
    backend = modules.traced if DEVICE.type == "cpu" else OnTorch(modules, DEVICE)
    side, random = backend.piece_side, np.random.default_rng(0)
    images = (random.integers(1, 9999, (side + 14, side + 14, n), "int16") for n in HOUSTON.counts)
    sources, wanted = [x.transpose(2, 0, 1) for x in images], np.ones((side, side), bool)

    def classify(_: int) -> None:
        backend.logits(backend.prepared(sources, (1.0, 1.0)), wanted)

    with thread_pool() as (pool, _):
        speed = PIECES * side**2 / seconds(lambda: list(pool.map(classify, range(PIECES))))
    print(f"qie maps {speed:,.0f} pixels a second")
    return speed


def main() -> None:
    fast, settings = dense(), Settings.of("qie-paper")
    network = MODELS["qie-paper"].untrained(HOUSTON, settings).to(DEVICE)
    frozen, optimiser = network.frozen(), torch.optim.AdamW(network.parameters(), fused=True)
    with DEVICE:
        hsi, lidar = (torch.rand(256, 15, 15, n).permute(0, 3, 1, 2) for n in (144, 1))
        targets = torch.randint(15, (256,))

        def step(logits) -> None:
            optimiser.zero_grad()
            oracle.loss(logits(), targets).backward()
            optimiser.step()

        def literal() -> torch.Tensor:
            return oracle.logits(network, hsi, lidar, settings)

        with torch.no_grad():
            maps = seconds(lambda: frozen.classify(hsi, lidar)), seconds(literal, 1)
        trains = (
            seconds(lambda: step(lambda: network.classify(hsi, lidar))),
            seconds(lambda: step(literal), 1),
        )
    for verb, (ours, slow) in (("maps", maps), ("trains", trains)):
        print(
            f"qie-paper {verb} {256 / ours:,.0f} pixels a second: "
            f"{slow / ours:.1f}x the literal network"
        )
    print(f"qie maps {fast * maps[1] / 256:,.0f}x as fast as the literal network")
    if DEVICE.type == "cuda":
        targets = torch.randint(15, (HOUSTON_TRAINING_PIXELS, 1, 1))
        crops = Crops(torch.rand(len(targets), 15, 15, 145), targets, HOUSTON.counts)
        history = Trainer(
            network, WindowBatches(crops, 15, settings), settings, DEVICE, Seeded(0, DEVICE)
        ).run()
        print(f"100 epochs at Houston's size: {history.seconds:.0f} s")


if __name__ == "__main__":
    main()
