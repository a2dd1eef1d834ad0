"""What the training loop draws its batches from: labelled windows, or soft targets."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from qiemamba.models.base import Batch, Network
from qiemamba.settings import TrainingSettings
from qiemamba.training.fitting.augment import Augmenter
from qiemamba.training.fitting.crops import Crops
from qiemamba.training.fitting.loop import BatchLoss, default_steps

PIXELS_A_LOT = 64  # of soft targets, for each unit of `batch_size`
VALIDATION_SHARE = 0.05
WINDOWS_AT_ONCE = 256
MOST_DRAWN = 400_000  # soft targets. A longer training goes through them again


class SoftTargets(NamedTuple):
    """Pixels' window means, each with the class probabilities that a network should give for it."""

    means: Tensor  # (pixels, radii, channels)
    probabilities: Tensor  # (pixels, classes)
    sampling_weights: Tensor  # (pixels,): how often each is drawn

    @classmethod
    def of(cls, *columns: np.ndarray) -> "SoftTargets":
        return cls(*(torch.from_numpy(column).float() for column in columns))


def planned_steps(settings: TrainingSettings, epoch_steps: int, usual: int) -> int:
    """The steps that `epochs` asks for, or else the `usual`, within `max_steps`."""
    steps = settings.epochs * epoch_steps or usual
    return min(steps, settings.max_steps or steps)


def _validation_split(items: Tensor, settings: TrainingSettings) -> tuple[Tensor, Tensor]:
    """Items to train on and to validate on. Only the plateau schedule needs any of the latter."""
    if settings.schedule != "plateau":
        return items, items[:0]
    shuffled, held = items[torch.randperm(len(items))], int(VALIDATION_SHARE * len(items))
    return shuffled[held:], shuffled[:held]


class WindowBatches:
    """A `BatchSource` whose item is one labelled pixel's window, augmented."""

    def __init__(
        self, crops: Crops, classes: int, settings: TrainingSettings, adapting: bool = False
    ) -> None:
        self.crops, self.settings, self.adapting = crops, settings, adapting
        self.counts = crops.targets[crops.targets >= 0].bincount(minlength=classes)

    def set_up(self, device: torch.device) -> None:
        settings = self.settings
        self.items, self.validation = _validation_split(self.crops.pixels(), settings)
        self.batch_size = min(settings.batch_size, max(len(self.items), 2))
        self.epoch_steps = -(-len(self.items) // self.batch_size)
        self.steps = planned_steps(settings, self.epoch_steps, self._usual_steps())
        self.crops = self.crops.to(device)
        self.augment = Augmenter(settings, self.crops.take(self.items[[0] * self.batch_size]))
        self.class_weights = (self.counts.clamp(min=1) ** -settings.class_weight_power).to(device)

    def _usual_steps(self) -> int:
        labelled = int(self.counts.sum())
        if self.adapting:  # for longer, it would forget what it knew
            return max(int(3 * labelled**0.5), 50)
        return default_steps(labelled, int(self.counts.count_nonzero()))

    def loss(self, network: Network, items: Tensor) -> BatchLoss:
        batch = self.augment(self.crops.take(items)).batch()
        loss, logits = network.loss(batch, self.class_weights)
        return BatchLoss(loss, (logits.argmax(dim=1) == batch.targets).float().mean())

    def validate(self, network: Network) -> float:
        batches = self.crops.batches(self.validation, WINDOWS_AT_ONCE)
        hits = [network(*sources).argmax(dim=1) == targets for sources, targets in batches]
        return torch.cat(hits).float().mean().item()

    def labelled_windows(self) -> Iterator[Batch]:
        return self.crops.batches(self.items, WINDOWS_AT_ONCE)

    def tensors(self) -> Sequence[Tensor]:
        return self.crops.features, self.crops.targets


class SoftTargetBatches:
    """A `BatchSource` whose item is one pixel's window means, with its soft target.

    Its accuracy is how often the network's likeliest class is the target's.
    """

    def __init__(self, targets: SoftTargets, settings: TrainingSettings, steps: int) -> None:
        self.targets, self.settings, self.steps = targets, settings, steps
        self.batch_size = settings.batch_size * PIXELS_A_LOT

    def set_up(self, device: torch.device) -> None:
        means, probabilities, weights = self.targets
        count = min(self.steps * self.batch_size, MOST_DRAWN)
        drawn = torch.multinomial(weights, count, replacement=True)
        self.items, self.validation = _validation_split(drawn, self.settings)
        self.epoch_steps = -(-len(means) // self.batch_size)
        self.means, self.probabilities = means.to(device), probabilities.to(device)

    def drawn(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """The items' means and targets. Plain indexing takes four times as long."""
        items = items.to(self.means.device)
        return self.means.index_select(0, items), self.probabilities.index_select(0, items)

    def loss(self, network: Network, items: Tensor) -> BatchLoss:
        means, wanted = self.drawn(items)
        logits = network.from_means(means)
        agreed = logits.argmax(dim=1) == wanted.argmax(dim=1)
        return BatchLoss(F.cross_entropy(logits, wanted), agreed.float().mean())

    def validate(self, network: Network) -> float:
        return self.loss(network, self.validation).accuracy.item()

    def labelled_windows(self) -> Iterator[Batch]:
        return iter(())

    def tensors(self) -> Sequence[Tensor]:
        return self.targets
