"""ConvNeXt (Liu et al., CVPR 2022) as the paper uses it. Images are (batch, rows, cols, channels).

Equation numbers throughout `models` are those of Myagmarsuren et al., Remote Sensing 17:4065, 2025.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.models.base import Freezable
from qiemamba.models.parts.layers import Linear, depthwise, pointwise
from qiemamba.models.windows import inner

WIDTHS = (64, 128, 256, 384)


class ConvNeXtBlock(Freezable):
    """Eq. (5). Unless `padded`, the image shrinks by the kernel's reach on each side.

    A kernel of 1 leaves the filter out, for pixels whose windows have been pooled already.
    """

    def __init__(
        self,
        width: int,
        kernel: int = 7,
        expansion: int = 4,
        *,
        dilation: int = 1,
        padded: bool = True,
        norm: Callable[[int], nn.Module] = nn.LayerNorm,
        layer_scale: float = 1e-6,
    ) -> None:
        super().__init__()
        self.padded, self.dilation, self.reach = padded, dilation, dilation * (kernel // 2)
        self.spatial = nn.Conv2d(width, width, kernel, groups=width) if kernel > 1 else None
        self.norm = norm(width)
        self.expand = Linear(width, expansion * width)
        self.project = Linear(expansion * width, width)
        self.scale: Tensor | None = nn.Parameter(torch.full((width,), layer_scale))

    def forward(self, x: Tensor) -> Tensor:
        update = self.project(F.gelu(self.expand(self.norm(self._filter(x)))))
        update = update if self.scale is None else self.scale * update
        return update.add_(x if self.padded else inner(x, self.reach))

    def _filter(self, x: Tensor) -> Tensor:
        if self.spatial is None:
            return x
        kernel, bias = self.spatial.weight, self.spatial.bias
        if not self.padded:
            return depthwise(x, kernel, bias, dilation=self.dilation)
        # On a small image the outer taps only ever meet padding.
        reach = min(self.reach, max(x.shape[1:3]) - 1)
        taps = slice(self.reach - reach, self.reach + reach + 1)
        if reach == 0 and bias is not None:
            return x * kernel[:, 0, self.reach, self.reach] + bias
        return depthwise(x, kernel[:, :, taps, taps], bias, padding=reach)

    def freeze(self) -> None:
        assert self.scale is not None
        self.norm = self.expand.absorb(self.norm)
        self.project.rescale(self.scale)
        self.scale = None


class Patchify(nn.Conv2d):
    """A convolution whose stride is its size, as a matrix product."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, size)

    def forward(self, x: Tensor) -> Tensor:
        size = self.stride[0]
        squares = x.unfold(1, size, size).unfold(2, size, size).movedim(3, -1).flatten(3)
        return pointwise(squares, self.weight.movedim(1, -1).flatten(1), self.bias)


class PatchEncoder(nn.Module):
    """Eq. (1) to (6): a patch to a sequence of tokens."""

    def __init__(self, bands: int, depths: Sequence[int], dim: int, tokens: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(Patchify(bands, WIDTHS[0], 2), nn.LayerNorm(WIDTHS[0]))  # Eq. (1)
        self.stages = nn.Sequential()
        for stage, (width, depth) in enumerate(zip(WIDTHS, depths, strict=True)):
            before, stride = WIDTHS[stage - 1], 1 if stage == 3 else 2
            entry = [nn.LayerNorm(before), Patchify(before, width, stride)]  # Eq. (3)
            blocks = [ConvNeXtBlock(width) for _ in range(depth)]  # Eq. (4)
            self.stages.append(nn.Sequential(*(entry if stage else []), *blocks))
        self.reduce, self.norm = nn.Linear(WIDTHS[-1], dim), nn.LayerNorm(dim)
        rows = max(n for n in range(1, math.isqrt(tokens) + 1) if tokens % n == 0)
        self.layout = (rows, tokens // rows)

    def forward(self, patches: Tensor) -> Tensor:
        """Tokens (batch, L, dim), or (batch, 1, dim) where all L would be equal."""
        features = self.reduce(self.stages(self.stem(patches)))
        if features.shape[1:3] != (1, 1):
            features = F.adaptive_avg_pool2d(features.movedim(-1, 1), self.layout).movedim(1, -1)
        return self.norm(features.flatten(1, 2))  # Eq. (6)
