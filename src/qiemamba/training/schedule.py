"""Optimisers, and learning rates as training goes on."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from qiemamba.settings import Settings

QUANTUM_LAYERS = ("join.", "blocks.", "measure.")
FINAL_RATE = 1e-6
WARM_UP = 0.15
PATIENCE = 25  # epochs
OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "muon": partial(torch.optim.Muon, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "sgd": torch.optim.SGD,
}


def optimisers_for(network: nn.Module, settings: Settings) -> list[torch.optim.Optimizer]:
    """Each group of parameters notes its "peak" rate.

    The quantum layers and the rest are two groups, as in the paper's section 4.1.2. Muon takes
    the hidden matrices, and leaves the first and last layers and all else to AdamW.
    """
    groups: dict[tuple[str, float], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        kind, peak = settings.optimiser, settings.learning_rate
        hidden = parameter.ndim == 2 and min(parameter.shape) > 1 and name.endswith(".weight")
        if kind == "muon" and (not hidden or "stem" in name or "head.out" in name):
            kind = "adamw"
        if not name.startswith(QUANTUM_LAYERS):
            peak = settings.encoder_learning_rate or peak
        groups.setdefault((kind, peak), []).append(parameter)
    return [
        OPTIMISERS[kind](
            [{"params": group, "peak": peak}], peak, weight_decay=settings.weight_decay
        )
        for (kind, peak), group in groups.items()
    ]


def rate(schedule: str, peak: float, progress: float, step: int, held_out: list[float]) -> float:
    """`progress` runs from 0 to 1. `held_out` is each past epoch's validation accuracy."""
    if schedule == "one-cycle" and progress < WARM_UP:
        return peak * (0.04 + 0.96 * progress / WARM_UP)
    if schedule in ("one-cycle", "cosine"):
        start = WARM_UP * (schedule == "one-cycle")
        falling = (1 + math.cos(math.pi * (progress - start) / (1 - start))) / 2
        return FINAL_RATE + (peak - FINAL_RATE) * falling
    if schedule == "steps":  # every 50 of MFT's 500 epochs
        return peak * 0.9 ** int(10 * progress)
    if schedule == "inverse":
        return peak / (1 + 1e-6 * step)
    return peak * 0.1 ** _stalls(held_out)


def _stalls(accuracies: list[float]) -> int:
    stalls, best, waited = 0, -1.0, 0
    for accuracy in accuracies:
        best, waited = max(best, accuracy), 0 if accuracy > best else waited + 1
        if waited > PATIENCE:
            stalls, waited = stalls + 1, 0
    return stalls
