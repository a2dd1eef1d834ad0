"""The training set, as equal squares of prepared pixels, and batches drawn from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from qiemamba.models.base import Batch
from qiemamba.models.parts.means import window_means

CROPS_AT_ONCE = 64


class Batches(ABC):
    """Crops that can at least be gone through in order."""

    @property
    @abstractmethod
    def radius(self) -> int: ...

    @abstractmethod
    def in_batches(self) -> Iterator[Batch]: ...

    def labelled_means(self, chosen: np.ndarray | None = None) -> Tensor:
        """Window means (pixels, radii, channels) of all labelled pixels, or of some in order."""
        found, start = [], 0
        for sources, targets in self.in_batches():
            means = window_means(sources)[targets >= 0]
            stop = start + len(means)
            if chosen is not None:
                means = means[chosen[(start <= chosen) & (chosen < stop)] - start]
            found.append(means)
            start = stop
        return torch.cat(found)


@dataclass(frozen=True, eq=False)
class Crops(Batches):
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
