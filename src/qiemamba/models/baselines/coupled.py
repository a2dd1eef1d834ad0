"""Coupled CNN: Hang, Li, Ghamisi, Hong, Xia and Liu, IEEE TGRS, 2020."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.models.base import Batch, PatchNetwork
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration, of_two_sources
from qiemamba.models.prepare import Components, Steps


def conv_block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def pooled_block(inputs: int, outputs: int) -> nn.Sequential:
    return conv_block(inputs, outputs).append(nn.MaxPool2d(2))


class DecisionFusion(PatchNetwork):
    """Three heads, each weighted for each class by how many training pixels it gets right."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.trust = nn.Buffer(torch.full((3, classes), 1 / 3))

    def heads(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        """Scores of shape (batch, 3, classes)."""
        raise NotImplementedError

    def classify(self, *sources: Tensor) -> Tensor:
        return (self.heads(*sources) * self.trust).sum(dim=1)

    def finish(self, batches: Iterable[Batch]) -> None:
        right = torch.zeros_like(self.trust)
        for sources, targets in batches:
            hits = self.heads(*sources).argmax(dim=2) == targets[:, 0]
            right.index_add_(1, targets.flatten(), hits.T.float())
        self.trust.copy_(right / (right.sum(dim=0) + 1e-5))


class CoupledCnn(DecisionFusion):
    """`bands` are principal components."""

    radius = 5

    def __init__(self, bands: int, lidar_bands: int, classes: int) -> None:
        super().__init__(classes)
        self.hsi, self.lidar = pooled_block(bands, 32), pooled_block(lidar_bands, 32)
        self.shared = nn.Sequential(
            *(pooled_block(32, 64), nn.Dropout(0.5)),
            *(pooled_block(64, 128), nn.Dropout(0.5), nn.Flatten()),
        )
        self.outputs = nn.ModuleList(nn.Linear(128, classes) for _ in range(3))

    def heads(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        first, second = self.shared(self.hsi(hsi)), self.shared(self.lidar(lidar))
        pairs = zip(self.outputs, (first, second, first + second), strict=True)
        return torch.stack([output(features) for output, features in pairs], dim=1)

    def loss(self, batch: Batch, class_weights: Tensor) -> tuple[Tensor, Tensor]:
        heads = self.heads(*batch.sources)[..., None, None].unbind(1)
        hsi, lidar, both = (F.cross_entropy(head, batch.targets, class_weights) for head in heads)
        return both + 0.01 * (hsi + lidar), heads[2]


MODEL = Declaration(
    "coupled-cnn",
    "Coupled CNN (Hang 2020)",
    of_two_sources(CoupledCnn),
    Steps(cube=lambda bands, _, settings: Components(bands, settings.components)),
    reads=lambda _: ("components", *TRAINING),
    recipe=PLAIN_RECIPE | {"components": 20, "epochs": 200},
    fewest_bands=1,
    needs_lidar=True,
    preview_pixels=150_000,
)
