"""Optimisers, and their learning rates as training goes on."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.optim import Optimizer, lr_scheduler

from qiemamba.models.base import Network
from qiemamba.settings import TrainingSettings

FINAL_RATE = 1e-6
WARM_UP = 0.15  # of the steps
DISTILLING_BETAS = (0.9, 0.95)  # in a few hundred steps, Adam must forget its first gradients soon
PATIENCE = 25  # epochs
OPTIMISERS: dict[str, Callable[..., Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "sgd": torch.optim.SGD,
}


def optimisers_for(network: Network, settings: TrainingSettings) -> list[Optimizer]:
    """One for each learning rate: the quantum layers may have their own (the paper's 4.1.2)."""
    quantum = {parameter for layer in network.quantum_layers() for parameter in layer.parameters()}
    encoder_rate = settings.encoder_learning_rate or settings.learning_rate
    by_rate: dict[float, list[nn.Parameter]] = defaultdict(list)
    for parameter in network.parameters():
        by_rate[settings.learning_rate if parameter in quantum else encoder_rate].append(parameter)
    optimiser = partial(OPTIMISERS[settings.optimiser], weight_decay=settings.weight_decay)
    if network.distilled and settings.optimiser != "sgd":
        optimiser = partial(optimiser, betas=DISTILLING_BETAS)
    return [optimiser(parameters, rate) for rate, parameters in by_rate.items()]


def _one_cycle(optimiser: Optimizer, steps: int) -> lr_scheduler.LRScheduler:
    rising = max(round(WARM_UP * steps), 1)
    phases: list[lr_scheduler.LRScheduler] = [
        lr_scheduler.LinearLR(optimiser, 0.04, total_iters=rising),
        lr_scheduler.CosineAnnealingLR(optimiser, max(steps - rising, 1), _final(optimiser)),
    ]
    return lr_scheduler.SequentialLR(optimiser, phases, [rising])


def _final(optimiser: Optimizer) -> float:
    return min(FINAL_RATE, optimiser.defaults["lr"])


SCHEDULES: dict[str, Callable[[Optimizer, int], lr_scheduler.LRScheduler]] = {
    "one-cycle": _one_cycle,
    "cosine": lambda o, steps: lr_scheduler.CosineAnnealingLR(o, steps, _final(o)),
    "constant": lambda o, steps: lr_scheduler.ConstantLR(o, 1.0),
    "steps": lambda o, steps: lr_scheduler.StepLR(o, max(steps // 10, 1), 0.9),  # as MFT's
    "inverse": lambda o, steps: lr_scheduler.LambdaLR(o, lambda step: 1 / (1 + 1e-6 * step)),
    "plateau": lambda o, steps: lr_scheduler.ReduceLROnPlateau(o, "max", 0.1, PATIENCE, 0),
}


class Schedule:
    """The optimisers' rates over `steps`. A time limit may hurry it through them."""

    def __init__(self, name: str, optimisers: list[Optimizer], steps: int) -> None:
        self.schedulers = [SCHEDULES[name](optimiser, steps) for optimiser in optimisers]
        self.needs_validation = isinstance(self.schedulers[0], lr_scheduler.ReduceLROnPlateau)

    def advance_to(self, step: int) -> None:
        for scheduler in () if self.needs_validation else self.schedulers:
            for _ in range(step - scheduler.last_epoch):
                scheduler.step()

    def validated(self, accuracy: float) -> None:
        for scheduler in self.schedulers:
            assert isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
            scheduler.step(accuracy)
