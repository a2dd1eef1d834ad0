"""Changes to a batch that leave its labels true."""

import torch
from torch import Tensor
from torch.nn import functional as F

from qiemamba.settings import TrainingSettings
from qiemamba.training.fitting.crops import Crops

SPARE_NOISE = 100_003
PATCHES_A_SIDE = 5


class Augmenter:
    def __init__(self, settings: TrainingSettings, largest: Crops) -> None:
        self.settings = settings
        # Drawing fresh normal numbers would cost as much as the network, so batches cut theirs
        # from one pool, each at its own offset.
        size = largest.features.numel() + SPARE_NOISE if settings.noise else 0
        self.pool = settings.noise * torch.randn(size, device=largest.features.device)

    def __call__(self, crops: Crops) -> Crops:
        """`crops` is a copy, and may be changed in place."""
        features, targets = crops.features, crops.targets
        if self.settings.turns:
            turn = torch.randint(8, (len(features),), device=features.device)
            features, targets = _turned(features, turn), _turned(targets, turn)
        if self.settings.cut_mix and targets.shape[1] > 1:
            features, targets = _cut_mixed(features, targets, crops.radius)
        if self.settings.jitter and crops.bands:
            features[..., : crops.bands] = _jittered(features[..., : crops.bands])
        if self.settings.noise:
            spectra, start = features[..., : crops.bands], int(torch.randint(SPARE_NOISE, ()))
            spectra += self.pool[start : start + spectra.numel()].view(spectra.shape)
        return Crops(features, targets, crops.channels)


def _turned(squares: Tensor, turn: Tensor) -> Tensor:
    """Each square under one of its eight symmetries."""
    count, side = squares.shape[:2]
    plain = torch.arange(side * side, device=turn.device).view(side, side)
    orders = torch.stack([grid.rot90(k) for grid in (plain, plain.T) for k in range(4)])
    sources = orders[turn] + side * side * torch.arange(count, device=turn.device)[:, None, None]
    return squares.flatten(0, 2).index_select(0, sources.flatten()).view(squares.shape)


def _cut_mixed(features: Tensor, targets: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """Random blobs of each crop replaced by the next crop's, so that neighbours are no clue."""
    count, side = features.shape[:2]
    coarse = torch.randn(count, 1, PATCHES_A_SIDE, PATCHES_A_SIDE, device=features.device)
    own = F.interpolate(coarse, side, mode="bilinear")[:, 0] > 0
    own_targets = own[:, radius : side - radius, radius : side - radius]
    mixed = torch.where(own_targets, targets, targets.roll(1, 0))
    unlabelled = (mixed < 0).all()  # such a mix would teach nothing, so the crops stay whole
    features = torch.where((own | unlabelled)[..., None], features, features.roll(1, 0))
    return features, torch.where(unlabelled, targets, mixed)


def _jittered(squares: Tensor) -> Tensor:
    """Each pixel replaced by one of its 3x3 window, so that no texture of noise is memorised.

    A neighbour that differs far more than most do lies across an edge, and is not taken. Thin
    and small things keep their own spectra.
    """
    side, device = squares.shape[1], squares.device
    places = torch.stack(torch.meshgrid(*[torch.arange(side, device=device)] * 2, indexing="ij"))
    rows, cols = (places + torch.randint(-1, 2, places.shape, device=device)).clamp(0, side - 1)
    neighbours = squares[:, rows, cols]
    gaps = (neighbours - squares).square().sum(dim=-1, keepdim=True)
    return torch.where(gaps <= 2 * gaps.median(), neighbours, squares)
