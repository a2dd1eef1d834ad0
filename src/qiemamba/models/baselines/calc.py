"""CALC: Lu, Ding, Fu, Li and Guo, Information Fusion 93:118-131, 2023."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.models.base import Batch, count_parameters
from qiemamba.models.baselines.coupled import DecisionFusion, conv_block, pooled_block
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration, of_two_sources


class Discriminator(nn.Module):
    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()
        self.attention = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.layers = nn.Sequential()
        for index, (inputs, outputs) in enumerate(pairwise([bands, 32, 32, 64, 64, 128, 128])):
            self.layers.append(nn.Conv2d(inputs, outputs, 3, stride=1 + index % 2, padding=1))
            self.layers.append(nn.BatchNorm2d(outputs) if index else nn.Identity())
            self.layers.append(nn.LeakyReLU(0.2))
        self.out = nn.Linear(128, classes)

    def forward(self, x: Tensor) -> Tensor:
        """How real the batch looks, as one number."""
        summary = torch.stack([x.mean(dim=1), x.amax(dim=1)], dim=1)
        features = self.layers(x * self.attention(summary).sigmoid())
        return self.out(features.mean(dim=(2, 3))).sigmoid().mean()


def _head(widths: tuple[int, int, int], classes: int) -> nn.Sequential:
    return nn.Sequential(
        *(conv_block(inputs, outputs, kernel=1) for inputs, outputs in pairwise(widths)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes), nn.Softmax(dim=1)),
    )


class Calc(DecisionFusion):
    radius = 8  # the window runs from -8 to +7

    def __init__(self, bands: int, lidar_bands: int, classes: int) -> None:
        super().__init__(classes)
        counts = bands, lidar_bands
        self.stems = nn.ModuleList(pooled_block(count, 32) for count in counts)
        self.stages = nn.ModuleList([nn.Identity(), pooled_block(32, 64), pooled_block(64, 128)])
        self.mix = nn.Parameter(torch.full((2,), 0.5))
        widths = (32, 16, 16), (64, 32, 16), (128, 64, 32)
        self.outputs = nn.ModuleList(_head(level, classes) for level in widths)
        up = nn.Upsample(scale_factor=2)
        self.decoder = nn.Sequential(up, conv_block(128, 64), up, conv_block(64, 32), up)
        self.painters = nn.ModuleList(nn.Conv2d(32, count, 3, padding=1) for count in counts)
        self.discriminators = nn.ModuleList(Discriminator(count, classes) for count in counts)

    def parameter_count(self) -> int:
        """Without the discriminators, which only training uses."""
        return count_parameters(self) - count_parameters(self.discriminators)

    def _encode(self, *sources: Tensor) -> tuple[Tensor, Tensor]:
        """The three heads' probabilities, and the deepest fused features."""
        maps = [stem(x[..., :-1, :-1]) for stem, x in zip(self.stems, sources, strict=True)]
        heads = []
        for stage, output in zip(self.stages, self.outputs, strict=True):
            maps = [stage(x) for x in maps]
            fused = self.mix[0] * maps[0] + self.mix[1] * maps[1]
            heads.append(output(fused))
        return torch.stack(heads, dim=1), fused

    def heads(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        return self._encode(hsi, lidar)[0]

    def loss(self, batch: Batch, class_weights: Tensor) -> tuple[Tensor, Tensor]:
        """The original's three losses, summed. One Adam then steps as its three do."""
        heads, fused = self._encode(*batch.sources)
        shallow, middle, deep = heads[..., None, None].unbind(1)
        loss = F.cross_entropy(deep, batch.targets, class_weights)  # softmax twice, as published
        loss = loss + F.mse_loss(deep, middle) + F.mse_loss(deep, shallow)
        decoded = self.decoder(fused)
        contests = zip(batch.sources, self.painters, self.discriminators, strict=True)
        for real, painter, judge in contests:
            fake = painter(decoded).sigmoid()
            # The judge's own loss, 1 - D(real) + D(fake), must not reach the generator. Reversing
            # and scaling the gradient into `fake` gives it 0.005 (1 - D(fake)) from the same pass.
            fake = fake.detach() - 0.005 / 0.995 * (fake - fake.detach())
            loss = loss + 1.005 - judge(real[..., :-1, :-1]) + 0.995 * judge(fake)
        return loss, deep


MODEL = Declaration(
    "calc",
    "Coupled adversarial CNN (Lu 2023)",
    of_two_sources(Calc),
    reads=lambda _: TRAINING,
    recipe=PLAIN_RECIPE | {"epochs": 250},
    fewest_bands=1,
    needs_lidar=True,
)
