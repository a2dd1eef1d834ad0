"""The training set, as equal squares of prepared pixels, and batches drawn from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qiemamba.models.base import Batch

CROPS_AT_ONCE = 64


class CropSet(ABC):
    """Prepared crops that can be gone through in order, whether or not they are in memory."""

    @property
    @abstractmethod
    def radius(self) -> int: ...

    @abstractmethod
    def in_batches(self) -> Iterator[Batch]: ...


@dataclass(frozen=True, eq=False)
class Crops(CropSet):
    """Prepared crops, held in memory so that batches can be drawn from them at random."""

    features: Tensor  # (n, side + 2 radius, side + 2 radius, channels), the cube's channels first
    targets: Tensor  # (n, side, side), -1 where unlabelled
    channels: tuple[int, ...]  # how many are each source's

    @property
    def bands(self) -> int:
        """How many channels are the cube's."""
        return self.channels[0]

    @property
    def radius(self) -> int:
        return (self.features.shape[1] - self.targets.shape[1]) // 2

    def to(self, device: torch.device) -> "Crops":
        return replace(self, features=self.features.to(device), targets=self.targets.to(device))

    def pixels(self) -> Tensor:
        """(crop, row, col) of every labelled pixel."""
        return (self.targets >= 0).nonzero()

    def take(self, items: Tensor) -> "Crops":
        """Whole crops by their index, or the windows of rows of `pixels()`."""
        if items.ndim == 1:
            return Crops(self.features[items], self.targets[items], self.channels)
        side, at = 2 * self.radius + 1, tuple(items.T)
        windows = self.features.unfold(1, side, 1).unfold(2, side, 1).movedim(3, -1)
        return Crops(windows[at], self.targets[at][:, None, None], self.channels)

    def batch(self) -> Batch:
        images = self.features.permute(0, 3, 1, 2)
        return Batch(images.split(list(self.channels), dim=1), self.targets)

    def batches(self, items: Tensor, size: int) -> Iterator[Batch]:
        return (self.take(part).batch() for part in items.split(size))

    def in_batches(self) -> Iterator[Batch]:
        return self.batches(torch.arange(len(self.targets)), CROPS_AT_ONCE)
