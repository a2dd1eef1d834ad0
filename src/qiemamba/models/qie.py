"""`qie`: the paper's pipeline, fully convolutional, so that neighbouring pixels share their work.

A pixel's class depends on its 15x15 window and nothing else: the encoders reach 1 pixel, the
tokens 3 more, and smoothing the last 3. Batch normalisation stands where the paper has layer
normalisation: once trained it is a fixed map, which folds into the next layer.
"""

from functools import partial

import torch
from torch import Tensor, nn

from qiemamba.models.base import Freezable, Network, present
from qiemamba.models.convnext import ConvNeXtBlock
from qiemamba.models.fusion import ConfidenceFusion, Head, joiner
from qiemamba.models.layers import BatchNorm, Linear, depthwise, inner
from qiemamba.models.smoothing import guide_from, smoothed
from qiemamba.models.statespace import Scan
from qiemamba.settings import Settings

RADIUS = 7
LEAST_PROBABILITY = 1e-12  # keeps roots and logarithms finite, and products from going subnormal
TOKEN_REACH = 3  # a pixel's 16 tokens lie at row and column offsets -3, -1, 1 and 3
DILATIONS = {"smoothing": (1,), "blocks": (1, 1, 2)}  # of the encoders' blocks, by `context`


class Encoder(Freezable):
    """An image (batch, bands, rows, cols) to a token for each pixel, less the blocks' reach."""

    def __init__(self, bands: int, width: int, dim: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = Linear(bands, width)
        block = partial(ConvNeXtBlock, width, 3, 2, padded=False, norm=BatchNorm, layer_scale=0.5)
        self.blocks = nn.Sequential(*(block(dilation=step) for step in dilations))
        self.project = Linear(width, dim)
        self.norm: nn.Module = BatchNorm(dim)

    def forward(self, image: Tensor) -> Tensor:
        stem = self.stem(image.permute(0, 2, 3, 1).contiguous())
        return self.norm(self.project(self.blocks(stem)))

    def freeze(self) -> None:
        assert isinstance(self.norm, BatchNorm)
        self.project.rescale(*self.norm.affine_map())
        self.norm = nn.Identity()


class CollapsedScan(Freezable):
    """Eq. (16) to (23), (31) and (39) for every pixel at once.

    The scan is linear, so scan, real measurement and mean are exactly one 4x4 filter a channel.
    """

    def __init__(self, s: Settings) -> None:
        super().__init__()
        channels = int(s.dim * s.expansion)
        self.norm: nn.Module = BatchNorm(s.dim)  # Eq. (16)
        self.enter, self.out = Linear(s.dim, channels), Linear(channels, s.dim)
        self.scan = Scan(
            channels, s.state_size, 16, s.decoherence, s.decoherence_rate, s.learn_decoherence
        )
        self.fixed: Tensor | None
        self.register_buffer("fixed", None)

    def kernel(self) -> Tensor:
        return self.scan.weights().mean(dim=1).reshape(-1, 1, 4, 4)

    def forward(self, real: Tensor) -> Tensor:
        z = self.enter(self.norm(real))  # Eq. (17)
        # In half precision, the gradient of a dilated depthwise filter can be silently wrong.
        with torch.autocast("cuda" if z.is_cuda else "cpu", enabled=False):
            kernel = self.kernel() if self.fixed is None else self.fixed
            y = depthwise(z.to(kernel.dtype), kernel, dilation=2)
        return self.out(y)  # Eq. (23)

    def freeze(self) -> None:
        self.norm, self.fixed = self.enter.absorb(self.norm), self.kernel()


class Qie(Network):
    """Logits (batch, classes, rows, cols) from inputs (batch, bands, rows + 14, cols + 14)."""

    radius = RADIUS

    def __init__(
        self, bands: int, lidar_bands: int, classes: int, settings: Settings | None = None
    ) -> None:
        super().__init__()
        s = settings or Settings()
        counts = [count for count in (bands, lidar_bands) if count]
        self.unlearned = RADIUS - TOKEN_REACH - sum(DILATIONS[s.context])
        self.encoders = nn.ModuleList(
            Encoder(count, width, s.dim, DILATIONS[s.context])
            for count, width in zip(counts, (s.dim, s.dim // 2), strict=False)
        )
        self.join = joiner(len(counts), s)
        self.blocks = nn.Sequential(CollapsedScan(s))
        self.fusion = ConfidenceFusion(len(counts), s.dim, learned=s.variant == "full")
        self.head = Head(s.dim, s.dim, classes, s.dropout, BatchNorm)

    def _encode(self, hsi: Tensor, lidar: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each source's tokens, and the pixels' own ones, which stand for the means of Eq. (37)."""
        pairs = zip(self.encoders, present(hsi, lidar), strict=True)
        tokens = [encoder(image) for encoder, image in pairs]
        return tokens, [inner(source, TOKEN_REACH).contiguous() for source in tokens]

    def learned(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        tokens, own = self._encode(hsi, lidar)
        measured = self.blocks(self.join(tokens, real_only=True).real)
        return self.head(self.fusion(measured, own)).permute(0, 3, 1, 2)

    def forward(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        logits, reach = self.learned(hsi, lidar), self.radius - self.unlearned
        if not self.unlearned:
            return logits
        guide = guide_from(hsi, lidar)[..., reach:-reach, reach:-reach].contiguous()
        return smoothed(logits.contiguous().softmax(dim=1) + LEAST_PROBABILITY, guide).log()

    def hsi_weight(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        """The first source's weight in Eq. (40): (batch, rows, cols)."""
        return inner(self.fusion.first_weight(self._encode(hsi, lidar)[1]), self.unlearned)[..., 0]
