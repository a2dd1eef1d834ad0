"""The training loop: optimiser steps on batches, with a history and checkpoints."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from qiemamba.cache import digest
from qiemamba.errors import QiemambaError
from qiemamba.models.base import Batch, Network
from qiemamba.models.device import Seeded, mixed_precision
from qiemamba.models.parts.layers import BatchNorm
from qiemamba.progress import note, track
from qiemamba.settings import TrainingSettings
from qiemamba.training.fitting.checkpoint import Checkpoint
from qiemamba.training.fitting.schedule import Schedule, optimisers_for
from qiemamba.training.together import turn_to_train

FIX_NORMS_AT = 0.9  # of the way through training, batch normalisation's statistics are fixed
POINTS_A_CURVE = 50

Observer = Callable[[Network], None]  # called at each point of the curve


@dataclass
class History:
    """Means over each period of training: an epoch, or a fiftieth of the run if that is shorter."""

    step: list[int] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)
    gradient_norm: list[float] = field(default_factory=list)
    seconds: float = 0.0
    cut_short: bool = False  # by `max_seconds`


class BatchLoss(NamedTuple):
    loss: Tensor
    accuracy: Tensor


class BatchSource(Protocol):
    """The training data, as items to make batches of.

    Call `set_up` first. It and `loss` may draw random numbers.
    """

    items: Tensor  # what batches are drawn from
    validation: Tensor  # items that are held out, to tell when accuracy has stopped rising
    batch_size: int
    epoch_steps: int
    steps: int

    def set_up(self, device: torch.device) -> None: ...

    def loss(self, network: Network, items: Tensor) -> BatchLoss:
        """The network's loss and accuracy on a batch of these items."""

    def validate(self, network: Network) -> float:
        """Its accuracy on the validation items."""

    def labelled_windows(self) -> Iterator[Batch]:
        """The labelled windows, for `Network.finish`."""

    def tensors(self) -> Sequence[Tensor]:
        """The data itself. A checkpoint is resumed only on the same data."""


def default_steps(labelled: int, classes: int) -> int:
    """More labels and more classes take longer to learn, though less than in proportion."""
    for_labels, for_classes = max(3 * labelled**0.5, 300), max(classes / 8, 1) ** 0.6
    return int(min(for_labels * for_classes, 1500))


class Trainer:
    """Trains `network` in place, on batches from `source`."""

    def __init__(
        self,
        network: Network,
        source: BatchSource,
        settings: TrainingSettings,
        device: torch.device,
        seeded: Seeded,
    ) -> None:
        self.network, self.source = network.to(device), source
        self.settings, self.device, self.seeded = settings, device, seeded
        with seeded.turn():
            source.set_up(device)
        self.steps, self.parameters = source.steps, list(network.parameters())
        self.optimisers = optimisers_for(network, settings)
        self.schedule = Schedule(settings.schedule, self.optimisers, self.steps)
        self.scaler = torch.amp.GradScaler(enabled=device.type == "cuda")
        self.history, self.queue = History(), source.items[:0]
        self.best: dict[str, Tensor] = {}
        self.norms = [layer for layer in network.modules() if isinstance(layer, BatchNorm)]

    @property
    def _period(self) -> int:
        """Steps from one point of the curve to the next."""
        if self.settings.keep == "best" or len(self.source.validation):
            return self.source.epoch_steps
        return max(min(self.source.epoch_steps, self.steps // POINTS_A_CURVE), 1)

    def run(self, checkpoints: Path | None = None, observe: Observer | None = None) -> History:
        """With `checkpoints`, the same call resumes after an interruption."""
        checkpoint = self._resume(checkpoints) if checkpoints else None
        with turn_to_train():
            self._loop(checkpoint, observe)
        self._finish()
        return self.history

    def _loop(self, checkpoint: Checkpoint | None, observe: Observer | None) -> None:
        history, records = self.history, []
        first = self.steps if history.cut_short else max(history.step, default=0)
        started = time.perf_counter() - history.seconds
        for step in track(range(first, self.steps), "Training"):
            spent = (time.perf_counter() - started) / (self.settings.max_seconds or math.inf)
            with self.seeded.turn():
                records.append(self._step(max(step, int(min(spent, 1) * (self.steps - 1)))))
            history.cut_short = spent >= 1 and step + 1 < self.steps
            last = step + 1 == self.steps or history.cut_short
            if len(records) == self._period or last:
                self._record(step + 1, torch.stack(records).mean(dim=0), observe)
                history.seconds, records = time.perf_counter() - started, []
                if checkpoint and checkpoint.is_due(history.seconds, last):
                    checkpoint.save(self._state(), history.seconds)
            if last:
                break

    def _finish(self) -> None:
        if self.best:
            self.network.load_state_dict(self.best)
        with torch.no_grad():
            self.network.eval().finish(self.source.labelled_windows())
        self.network.cpu().zero_grad()

    def _draw(self) -> Tensor:
        """The next batch of an endless run of shuffles, so that no batch is ever short."""
        items, size = self.source.items, self.source.batch_size
        while len(self.queue) < size:
            self.queue = torch.cat([self.queue, items[torch.randperm(len(items))]])
        chosen, self.queue = self.queue[:size], self.queue[size:]
        return chosen

    def _step(self, step: int) -> Tensor:
        """One update, at this step of the schedule: its loss, accuracy and gradient norm."""
        if not self.network.training:
            self.network.train()
        # One batch makes a poor sample of the scene, so the network finishes with the fixed
        # statistics that it will predict with.
        for norm in self.norms:
            norm.training = step < FIX_NORMS_AT * self.steps
        with mixed_precision(self.device):
            loss, accuracy = self.source.loss(self.network, self._draw())
        for parameter in self.parameters:
            parameter.grad = None
        self.scaler.scale(loss).backward()
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        scale = self.scaler.get_scale()
        length = torch.nn.utils.get_total_norm(gradients, foreach=True) / scale
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
        self.scaler.update()
        if self.scaler.get_scale() >= scale:  # or the gradients overflowed, and were not applied
            self.schedule.advance_to(step + 1)
        return torch.stack([loss.detach().float(), accuracy, length.nan_to_num(0, 0)])

    @torch.no_grad()
    def _record(self, step: int, means: Tensor, observe: Observer | None) -> None:
        history, (loss, accuracy, norm) = self.history, means.tolist()
        if not math.isfinite(loss):
            raise QiemambaError(f"Training diverged at step {step}. Lower the learning_rate.")
        if self.settings.keep == "best" and accuracy > max(history.accuracy, default=-1):
            self.best = copy.deepcopy(self.network.state_dict())
        history.step.append(step)
        history.loss.append(loss)
        history.accuracy.append(accuracy)
        history.gradient_norm.append(norm)
        if len(self.source.validation):
            self.schedule.validated(self.source.validate(self.network.eval()))
        if observe:
            observe(self.network.eval())

    def _resume(self, folder: Path) -> Checkpoint:
        tensors = *self.source.tensors(), *self.network.state_dict().values()
        contents = (tensor.cpu().contiguous().numpy().data for tensor in tensors)
        key = digest(self.settings, self.device, torch.__version__, *contents)
        checkpoint = Checkpoint(folder / f"{key}.pt")
        if state := checkpoint.load():
            for part, saved in zip(self._parts(), state["parts"], strict=True):
                part.load_state_dict(saved)
            self.history, self.best = History(**state["history"]), state["best"]
            self.queue, self.seeded.states = state["queue"], state["random"]
            checkpoint.saved_at = self.history.seconds
            note(f"Resumed training at step {self.history.step[-1]} of {self.steps}.")
        return checkpoint

    def _parts(self) -> list[Any]:
        return [self.network, self.scaler, *self.optimisers, *self.schedule.schedulers]

    def _state(self) -> dict[str, Any]:
        return {
            "parts": [part.state_dict() for part in self._parts()],
            "history": vars(self.history),
            "queue": self.queue,
            "best": self.best,
            "random": self.seeded.states,
        }
