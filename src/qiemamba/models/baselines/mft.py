"""MFT with the channel tokeniser: Roy et al., IEEE TGRS 61, 2023."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.models.base import PatchNetwork
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration, of_two_sources

WIDTH, HEADS = 64, 8


def _xavier(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.normal_(layer.bias, std=1e-6)
    return layer


class Tokeniser(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.attend, self.value = (
            nn.Parameter(torch.randn(rows, WIDTH) * (2 / (WIDTH * (rows + 1))) ** 0.5)
            for rows in (tokens, WIDTH)
        )

    def forward(self, image: Tensor) -> Tensor:
        """(batch, WIDTH, rows, cols) to (batch, tokens, WIDTH)."""
        pixels = image.flatten(2)
        return (self.attend @ pixels).softmax(dim=-1) @ pixels.mT @ self.value


class CrossAttentionBlock(nn.Module):
    """The first token, LiDAR's, asks; the answer is added to every token."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.query, self.key, self.value = (
            nn.Linear(WIDTH // HEADS, WIDTH, bias=False) for _ in range(3)
        )
        self.join = nn.Sequential(nn.Linear(HEADS * WIDTH, WIDTH), nn.Dropout(0.1))
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH, eps=1e-6),
            *(_xavier(WIDTH, 512), nn.GELU(), nn.Dropout(0.1)),
            *(_xavier(512, WIDTH), nn.Dropout(0.1)),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.norm(tokens).unflatten(2, (HEADS, -1)).transpose(1, 2)
        scores = self.query(heads[:, :, :1]) @ self.key(heads).mT / (WIDTH // HEADS) ** 0.5
        answer = self.join((scores.softmax(dim=-1) @ self.value(heads)).flatten(1))
        tokens = tokens + answer[:, None]
        return tokens + self.mlp(tokens)


class Mft(PatchNetwork):
    radius = 5

    def __init__(self, bands: int, lidar_bands: int, classes: int) -> None:
        super().__init__()
        merged = 8 * (bands - 8)
        self.spectral = nn.Sequential(
            nn.Conv3d(1, 8, (9, 3, 3), padding=(0, 1, 1)), nn.BatchNorm3d(8), nn.ReLU(True)
        )
        self.grouped = nn.Conv2d(merged, WIDTH, 3, padding=1, groups=8 if bands % 2 else 16)
        self.ungrouped = nn.Conv2d(merged, WIDTH, 1)
        self.hsi = nn.Sequential(nn.BatchNorm2d(WIDTH), nn.ReLU(), Tokeniser(4))
        self.lidar = nn.Sequential(
            nn.Conv2d(lidar_bands, WIDTH, 3, padding=1),
            *(nn.BatchNorm2d(WIDTH), nn.GELU(), Tokeniser(1)),
        )
        self.position = nn.Parameter(torch.randn(5, WIDTH))
        self.encoder = nn.Sequential(
            nn.Dropout(0.1),
            *(CrossAttentionBlock(), CrossAttentionBlock()),
            nn.LayerNorm(WIDTH, eps=1e-6),
        )
        self.head = _xavier(WIDTH, classes)

    def _merged(self, hsi: Tensor) -> Tensor:
        """`spectral`, with its filters and bands as one axis. Bands go last, which is faster."""
        filters = self.spectral[0]
        assert isinstance(filters, nn.Conv3d)
        cube, kernel = hsi.movedim(1, -1)[:, None].contiguous(), filters.weight.movedim(2, -1)
        filtered = F.conv3d(cube, kernel.contiguous(), filters.bias, padding=(1, 1, 0))
        return self.spectral[1:](filtered).movedim(1, 3).flatten(3).movedim(-1, 1)

    def classify(self, *sources: Tensor) -> Tensor:
        hsi, lidar = sources
        merged = self._merged(hsi)
        tokens = [self.lidar(lidar), self.hsi(self.grouped(merged) + self.ungrouped(merged))]
        return self.head(self.encoder(torch.cat(tokens, dim=1) + self.position)[:, 0])


MODEL = Declaration(
    "mft",
    "Fusion transformer (Roy 2023)",
    of_two_sources(Mft),
    reads=lambda _: TRAINING,
    recipe=PLAIN_RECIPE
    | {"epochs": 500, "learning_rate": 5e-4, "weight_decay": 5e-3, "schedule": "steps"},
    fewest_bands=9,
    needs_lidar=True,
)
