"""Looking inside a trained `qie-paper`, on a batch of test windows. Results are plain JSON."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qiemamba.models.base import Batch, Model
from qiemamba.models.parts.quantum import Entangled, State
from qiemamba.models.parts.statespace import QuantumMambaBlock, Scan
from qiemamba.models.qie_paper import QiePaper
from qiemamba.research.paper_statistics import (
    gaussian_information,
    mean_cosine,
    squared_mmd,
    von_neumann_entropy,
)
from qiemamba.training.fitting.crops import Crops

SOURCES = ("HSI", "LiDAR")
SEQUENCE_LENGTHS = (8, 16, 24, 32)


def _inside(network: Model, batch: Batch) -> tuple[QiePaper, Entangled, list[Tensor]]:
    assert isinstance(network, QiePaper) and isinstance(network.join, Entangled)
    return network, network.join, network.encode(batch.sources)


@torch.no_grad()
def amplitudes(network: Model, batch: Batch) -> dict[str, Any]:
    """Table 4: Eq. (7) for each source, and their combined length."""
    _, join, tokens = _inside(network, batch)
    each = torch.stack(join.superposition.amplitudes(tokens)).flatten(1)
    named = dict(zip((*SOURCES, "Combined"), (*each, each.norm(dim=0)), strict=True))
    return {
        "summary": {
            k: [f(v).item() for f in (torch.mean, torch.std, torch.min, torch.max)]
            for k, v in named.items()
        },
        "histogram": {k: (v.histc(60, 0, 1.5) / len(v)).tolist() for k, v in named.items()},
        "near_zero": (named["Combined"] < join.superposition.epsilon).float().mean().item(),
    }


class DomainWatcher:
    """Table 6. A source's pseudomodality is the real part of its term in Eq. (10)."""

    def __init__(self) -> None:
        self.curves: dict[str, list[float]] = {}

    def __call__(self, network: Model, crops: Crops) -> None:
        assert isinstance(network, QiePaper)
        pixels, device = crops.pixels(), network.head.out.weight.device
        windows = crops.take(pixels[:: len(pixels) // 128 + 1]).to(device)
        _, join, tokens = _inside(network, windows.batch())
        for name, real, term in zip(SOURCES, tokens, join.superposition.terms(tokens), strict=True):
            pair = real.mean(dim=1), term.real.mean(dim=1)
            self.curves.setdefault(f"{name} cosine", []).append(mean_cosine(*pair))
            self.curves.setdefault(f"{name} MMD", []).append(squared_mmd(*pair))


@torch.no_grad()
def embeddings(network: Model, batch: Batch) -> dict[str, Any]:
    """Figure 17: t-SNE of the inputs, the encoders' features and the fused features."""
    from sklearn.manifold import TSNE

    assert isinstance(network, QiePaper)
    tokens, centre = network.encode(batch.sources), network.radius
    stages = {
        "Input": torch.cat(list(batch.sources), dim=1)[:, :, centre, centre],
        "ConvNeXt": torch.cat([source.mean(dim=1) for source in tokens], dim=1),
        "Fused": network.fuse(tokens),
    }
    tsne = TSNE(perplexity=min(30, len(batch.targets) / 4), init="random", random_state=0)
    points = {name: tsne.fit_transform(x.numpy()).tolist() for name, x in stages.items()}
    return {"targets": batch.targets.flatten().tolist(), "points": points}


@torch.no_grad()
def theory(network: Model, batch: Batch) -> dict[str, Any]:
    """Table 15's quantities."""
    paper, join, tokens = _inside(network, batch)
    real = [source.mean(dim=1) for source in tokens]
    terms = [
        torch.view_as_real(term.complex()).flatten(1) for term in join.superposition.terms(real)
    ]
    states = {"real": torch.cat(real, dim=1), "complex": join.superposition(real).complex()}
    pure = {kind: round(von_neumann_entropy(state[:1]), 9) for kind, state in states.items()}
    mixed = {kind: von_neumann_entropy(state) for kind, state in states.items()}
    block = paper.blocks[0]
    assert isinstance(block, QuantumMambaBlock) and isinstance(block.scan, Scan)
    quantum = [*join.parameters(), *paper.blocks.parameters()]
    found = {
        "Classical mutual information (bits)": gaussian_information(real[0], real[1]),
        "Quantum mutual information (bits)": gaussian_information(terms[0], terms[1]),
        **{f"Pure-state entropy, {kind} (bits)": bits for kind, bits in pure.items()},
        **{f"Mixed-state entropy, {kind} (bits)": bits for kind, bits in mixed.items()},
        **_stability(block.scan, block.paths[0](join(tokens, True).real[:64])),
        "Parameters": sum(p.numel() for p in paper.parameters()),
        "Parameters of the quantum layers": sum(p.numel() for p in quantum),
    }
    return found | _run_times(block.scan, real[0].shape[1])


def _stability(scan: Scan, z: Tensor) -> dict[str, float]:
    """The states of Eq. (19) against the bound of Theorem 2, unrolled."""
    h, bound, norms, ratios = torch.zeros(()), torch.zeros(()), [], []
    for token, decay in zip(z.expand(-1, scan.length, -1).unbind(1), scan.decay(), strict=True):
        drive = scan.b * token[..., None]
        h, bound = decay * scan.log_a.exp() * h + drive, decay * bound + drive.norm(dim=(1, 2))
        norms.append(h.norm(dim=(1, 2)))
        ratios.append(norms[-1] / bound)
    return {
        "Largest state norm": torch.stack(norms).max().item(),
        "Largest state norm over its bound": torch.stack(ratios).max().item(),
    }


def _run_times(like: Scan, dim: int) -> dict[str, float]:
    times = []
    for length in SEQUENCE_LENGTHS:
        block = QuantumMambaBlock(
            dim, Scan(len(like.a), like.a.shape[1], length, like.model, 0.0, False), False
        )
        times.append(best_time(block, State(*torch.randn(2, 64, length, dim))) * 1000)
    fits = (np.polyval(np.polyfit(SEQUENCE_LENGTHS, times, n), SEQUENCE_LENGTHS) for n in (1, 2))
    linear, quadratic = (float(np.corrcoef(fit, times)[0, 1] ** 2) for fit in fits)
    return {
        **{f"Run time at L = {n} (ms)": ms for n, ms in zip(SEQUENCE_LENGTHS, times, strict=True)},
        "Run time against L, linear r2": linear,
        "Run time against L, quadratic r2": quadratic,
    }


def best_time(function: Callable[..., object], *arguments: object) -> float:
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - started)
    return min(seconds)


PROBES = {"amplitudes": amplitudes, "embeddings": embeddings, "theory": theory}
