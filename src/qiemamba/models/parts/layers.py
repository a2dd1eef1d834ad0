"""Small layers on tensors whose last axis is channels."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qiemamba.models.windows import running_sums


def pointwise(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the fastest route for images of shape (batch, rows, cols, channels)."""
    if x.ndim != 4 or not x.is_cpu:
        return F.linear(x, weight, bias)
    if x.requires_grad and len(x) > 1 and x.shape[1:3] == (1, 1):
        # Single pixels train several times faster as one tall image.
        return pointwise(x.transpose(0, 1), weight, bias).transpose(0, 1)
    # oneDNN's convolution is twice as fast as the BLAS call. Dilation means nothing to a 1x1
    # kernel, but without it torch skips oneDNN whenever it runs on one thread.
    x = x.reshape(-1).view(x.shape)  # an odd stride on a batch of one would hide the layout
    images = F.conv2d(x.permute(0, 3, 1, 2), weight[:, :, None, None], bias, dilation=2)
    return images.permute(0, 2, 3, 1)


def depthwise(
    x: Tensor, kernel: Tensor, bias: Tensor | None = None, padding: int = 0, dilation: int = 1
) -> Tensor:
    """Filter each channel of (batch, rows, cols, channels) with a (channels, 1, h, w) kernel."""
    images = F.conv2d(x.permute(0, 3, 1, 2), kernel, bias, 1, padding, dilation, len(kernel))
    return images.permute(0, 2, 3, 1)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return pointwise(x, self.weight, self.bias)

    def absorb(self, norm: nn.Module) -> nn.Module:
        """Fold in a BatchNorm that comes just before. Returns what remains of the norm."""
        if not isinstance(norm, BatchNorm):
            return norm
        gain, shift = norm.affine_map()
        self.bias = nn.Parameter(F.linear(shift, self.weight, self.bias), requires_grad=False)
        self.weight.mul_(gain)
        return nn.Identity()

    def rescale(self, gain: Tensor, shift: Tensor | float = 0.0) -> None:
        """Fold `gain * output + shift` into the weights."""
        self.weight.mul_(gain[:, None])
        self.bias.mul_(gain).add_(shift)

    def then(self, second: "Linear") -> "Linear":
        """One frozen layer that does the work of both."""
        return Linear.frozen(second.weight @ self.weight, second(self.bias))

    @classmethod
    def frozen(cls, weight: Tensor, bias: Tensor) -> "Linear":
        layer = cls(weight.shape[1], len(weight), device="meta")
        layer.weight = nn.Parameter(weight, requires_grad=False)
        layer.bias = nn.Parameter(bias, requires_grad=False)
        return layer


class Shortcut(nn.Module):
    """`rest(first(x)) + shortcut(x)`, frozen. One product serves both layers that read `x`."""

    def __init__(self, first: Linear, rest: nn.Module, shortcut: Linear) -> None:
        super().__init__()
        self.rest, self.widths = rest, (first.out_features, shortcut.out_features)
        weight, bias = (first.weight, shortcut.weight), (first.bias, shortcut.bias)
        self.both = Linear.frozen(torch.cat(weight), torch.cat(bias))

    def forward(self, x: Tensor) -> Tensor:
        both, (hidden, outputs) = self.both(x), self.widths
        return self.rest(both.narrow(-1, 0, hidden)).add_(both.narrow(-1, hidden, outputs))


class BatchNorm(nn.BatchNorm1d):
    """For (..., channels). Once trained it is a fixed affine map of each pixel."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view(x.shape)

    def affine_map(self) -> tuple[Tensor, Tensor]:
        assert self.running_mean is not None and self.running_var is not None
        gain = self.weight * torch.rsqrt(self.running_var + self.eps)
        return gain, self.bias - gain * self.running_mean


def mlp(inputs: int, hidden: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(Linear(inputs, hidden), activation, Linear(hidden, outputs))


def box_mean(x: Tensor, radius: int) -> Tensor:
    """The mean of each square window that lies wholly inside the image."""
    side = 2 * radius + 1
    if not radius:
        return x
    if x.is_cpu and not torch.compiler.is_exporting():
        return running_sums(running_sums(x, side, 1), side, 2).div_(side**2)
    down = F.avg_pool2d(x.permute(0, 3, 1, 2), (side, 1), stride=1)
    return F.avg_pool2d(down, (1, side), stride=1).permute(0, 2, 3, 1)


def initialise(
    network: nn.Module, weights: Callable[[Tensor], object], biases: Callable[[Tensor], object]
) -> None:
    """Start every linear and convolutional layer afresh."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            weights(layer.weight)
            if layer.bias is not None:
                biases(layer.bias)
