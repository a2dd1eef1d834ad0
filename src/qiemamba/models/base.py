"""What the trainer and the tile engine need of a network.

Networks take prepared `hsi` and `lidar` of shape (batch, bands, rows, cols). A source that is
left out has no bands. Targets are class positions, and -1 marks an unlabelled pixel.
"""

import copy
from collections.abc import Iterable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PATCHES_AT_ONCE = 256


class Batch(NamedTuple):
    hsi: Tensor
    lidar: Tensor
    targets: Tensor  # (batch, rows, cols), without the padding


class Network(nn.Module):
    """Maps a block padded by `radius` to logits of shape (batch, classes, rows, cols)."""

    radius: int
    unlearned = 0  # how much of the radius belongs to a last step that training leaves out

    def learned(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        """Logits without that step, for a block padded by `radius - unlearned`."""
        return self(hsi, lidar)

    def at(self, hsi: Tensor, lidar: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
        """Logits (n, classes) for some pixels of a single padded block."""
        return self(hsi, lidar)[0, :, rows, cols].T

    def loss(self, batch: Batch, class_weights: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the logits that it came from."""
        logits = self.learned(batch.hsi, batch.lidar)
        loss = F.cross_entropy(logits, batch.targets, class_weights, ignore_index=-1)  # Eq. (44)
        return loss, logits

    def finish(self, batches: Iterable[Batch]) -> None:
        """Called once after training, in evaluation mode, with the training pixels."""

    def frozen(self) -> Self:
        """A copy for prediction only, with whatever depends on weights alone worked out."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for module in reversed(list(network.modules())):
            if isinstance(module, Freezable):
                module.freeze()
        return network


class Freezable(nn.Module):
    def freeze(self) -> None:
        raise NotImplementedError


class PatchNetwork(Network):
    """A network that runs once for each pixel, on the window around it."""

    def classify(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        """Logits (batch, classes) for windows of side 2 * radius + 1."""
        raise NotImplementedError

    def forward(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        shape = [side - 2 * self.radius for side in hsi.shape[2:]]
        if shape == [1, 1]:
            return self.classify(hsi, lidar)[:, :, None, None]
        rows, cols = torch.ones(shape, device=hsi.device).nonzero().T
        blocks = zip(hsi.split(1), lidar.split(1), strict=True)
        return torch.stack([self.at(*pair, rows, cols).T.unflatten(1, shape) for pair in blocks])

    def at(self, hsi: Tensor, lidar: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
        side = 2 * self.radius + 1
        views = [
            x[0].unfold(1, side, 1).unfold(2, side, 1).permute(1, 2, 3, 4, 0) for x in (hsi, lidar)
        ]
        parts = zip(rows.split(PATCHES_AT_ONCE), cols.split(PATCHES_AT_ONCE), strict=True)
        return torch.cat(
            [self.classify(*(view[at].permute(0, 3, 1, 2) for view in views)) for at in parts]
        )


class UserNetwork(PatchNetwork):
    """Any module with a `radius`, whose `forward(hsi, lidar)` classifies windows."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.radius = module, int(getattr(module, "radius", 0))

    def classify(self, hsi: Tensor, lidar: Tensor) -> Tensor:
        return self.module(hsi.contiguous(), lidar.contiguous()).flatten(1)


def present(*sources: Tensor) -> list[Tensor]:
    return [source for source in sources if source.shape[1]]
