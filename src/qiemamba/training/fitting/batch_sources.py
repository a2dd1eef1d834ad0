"""What the training loop draws its batches from: crops of labelled ground, or lessons."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from qiemamba.models.base import Batch, Network
from qiemamba.settings import TrainingSettings
from qiemamba.training.fitting.augment import Augmenter
from qiemamba.training.fitting.crops import Crops
from qiemamba.training.fitting.loop import Marked, default_steps

PIXELS_A_LOT = 64  # and what it buys one that is taught
VALIDATION_SHARE = 0.05
ITEMS_AT_ONCE = 256
LESSON_ITEMS = 400_000


class Lessons(NamedTuple):
    means: Tensor  # (pixels, radii, channels)
    shares: Tensor  # (pixels, classes)
    chances: Tensor  # (pixels,): how often each is drawn


def planned_steps(settings: TrainingSettings, epoch_steps: int, usual: int) -> int:
    steps = settings.epochs * epoch_steps or usual
    return min(steps, settings.max_steps or steps)


def _kept_back(items: Tensor, settings: TrainingSettings) -> tuple[Tensor, Tensor]:
    if settings.schedule != "plateau":
        return items, items[:0]
    shuffled, held = items[torch.randperm(len(items))], int(VALIDATION_SHARE * len(items))
    return shuffled[held:], shuffled[:held]


class CropCourse:
    """A patch network's item is one labelled pixel's window. A dense network's is a whole crop."""

    def __init__(
        self, crops: Crops, classes: int, settings: TrainingSettings, adapting: bool = False
    ) -> None:
        self.crops, self.settings, self.adapting = crops, settings, adapting
        self.counts = crops.targets[crops.targets >= 0].bincount(minlength=classes)

    def begin(self, network: Network, device: torch.device) -> None:
        crops, settings = self.crops, self.settings
        items, size = crops.pixels(), settings.batch_size
        self.items, self.validation = _kept_back(items, settings)
        self.size = min(size, max(len(self.items), 2))
        self.epoch_steps = -(-len(self.items) // self.size)
        self.steps = planned_steps(settings, self.epoch_steps, self._usual_steps())
        self.crops = crops.to(device)
        self.augment = Augmenter(settings, self.crops.take(self.items[[0] * self.size]))
        self.class_weights = (self.counts.clamp(min=1) ** -settings.class_weight_power).to(device)

    def _usual_steps(self) -> int:
        labelled = int(self.counts.sum())
        if self.adapting:  # for longer, it would forget what it knew
            return max(int(3 * labelled**0.5), 50)
        return default_steps(labelled, int(self.counts.count_nonzero()))

    def mark(self, network: Network, items: Tensor) -> Marked:
        batch = self.augment(self.crops.take(items)).batch()
        loss, logits = network.loss(batch, self.class_weights)
        right = (logits.argmax(dim=1) == batch.targets).sum()
        return Marked(loss, right / (batch.targets >= 0).sum())

    def validate(self, network: Network) -> float:
        hits = []
        for sources, targets in self.crops.batches(self.validation, ITEMS_AT_ONCE):
            hits.append((network(*sources).argmax(dim=1) == targets)[targets >= 0])
        return torch.cat(hits).float().mean().item()

    def batches(self) -> Iterator[Batch]:
        return self.crops.batches(self.items, ITEMS_AT_ONCE)

    def contents(self) -> Sequence[Tensor]:
        return self.crops.features, self.crops.targets


class LessonCourse:
    """An item is one pixel's window means. Accuracy is agreement with what is taught."""

    def __init__(self, lessons: Lessons, settings: TrainingSettings, steps: int) -> None:
        self.lessons, self.settings, self.steps = lessons, settings, steps
        self.size = settings.batch_size * PIXELS_A_LOT

    def begin(self, network: Network, device: torch.device) -> None:
        count = min(self.steps * self.size, LESSON_ITEMS)
        drawn = torch.multinomial(self.lessons.chances, count, replacement=True)
        self.items, self.validation = _kept_back(drawn, self.settings)
        self.epoch_steps = -(-len(self.lessons.means) // self.size)
        self.means, self.shares = self.lessons.means.to(device), self.lessons.shares.to(device)

    def mark(self, network: Network, items: Tensor) -> Marked:
        logits, shares = network.from_means(self.means[items]), self.shares[items]
        agreed = logits.argmax(dim=1) == shares.argmax(dim=1)
        return Marked(F.cross_entropy(logits, shares), agreed.float().mean())

    def validate(self, network: Network) -> float:
        return self.mark(network, self.validation).accuracy.item()

    def batches(self) -> Iterator[Batch]:
        return iter(())

    def contents(self) -> Sequence[Tensor]:
        return self.lessons
