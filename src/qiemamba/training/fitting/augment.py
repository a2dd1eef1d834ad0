"""Data augmentation: random changes to a batch of windows that leave its labels true."""

import torch
from torch import Tensor

from qiemamba.settings import TrainingSettings
from qiemamba.training.fitting.crops import Crops

SPARE_NOISE = 100_003


class Augmenter:
    """Flips, turns and spectral noise, for batches no larger than `largest`."""

    def __init__(self, settings: TrainingSettings, largest: Crops) -> None:
        self.settings = settings
        # Drawing fresh normal numbers would cost as much as the network, so batches cut theirs
        # from one pool, each at its own offset.
        size = largest.features.numel() + SPARE_NOISE if settings.noise else 0
        self.pool = settings.noise * torch.randn(size, device=largest.features.device)

    def __call__(self, windows: Crops) -> Crops:
        """`windows` is a copy, and may be changed in place."""
        features = windows.features
        if self.settings.turns:
            features = _turned(features, torch.randint(8, (len(features),), device=features.device))
        if self.settings.noise:
            spectra, start = features[..., : windows.bands], int(torch.randint(SPARE_NOISE, ()))
            spectra += self.pool[start : start + spectra.numel()].view(spectra.shape)
        return Crops(features, windows.targets, windows.channels)


def _turned(squares: Tensor, turn: Tensor) -> Tensor:
    """Each square under one of its eight symmetries."""
    count, side = squares.shape[:2]
    plain = torch.arange(side * side, device=turn.device).view(side, side)
    orders = torch.stack([grid.rot90(k) for grid in (plain, plain.T) for k in range(4)])
    sources = orders[turn] + side * side * torch.arange(count, device=turn.device)[:, None, None]
    return squares.flatten(0, 2).index_select(0, sources.flatten()).view(squares.shape)
