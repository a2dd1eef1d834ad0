"""The training loop. A patch network's crop is one window; a dense network's holds many labels."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from qiemamba.cache import digest
from qiemamba.errors import QiemambaError
from qiemamba.guard import finished
from qiemamba.models.base import Network, PatchNetwork
from qiemamba.models.classical import Classical
from qiemamba.models.layers import BatchNorm
from qiemamba.progress import note, track
from qiemamba.settings import Settings
from qiemamba.training.augment import Augmenter
from qiemamba.training.crops import Crops
from qiemamba.training.device import mixed_precision, reuse_freed_memory
from qiemamba.training.schedule import optimisers_for, rate

CROP_PIXELS = 34 * 34  # what one unit of `batch_size` buys a dense network
FIX_NORMS_AT = 0.9  # of the way through training
CHECKPOINT_SECONDS = 15.0
POINTS_A_CURVE = 50

Watcher = Callable[[Network, Crops], None]


@dataclass
class History:
    """Means over each period of training: an epoch, or a fiftieth of the run if that is shorter."""

    step: list[int] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)
    gradient_norm: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)
    seconds: float = 0.0


def default_steps(labelled: int, classes: int) -> int:
    """More labels and more classes take longer to learn, though less than in proportion."""
    return int(min(max(3 * labelled**0.5, 300) * max(classes / 8, 1) ** 0.6, 1500))


def fit(
    network: Network,
    crops: Crops,
    settings: Settings,
    device: torch.device,
    checkpoints: Path | None = None,
    watch: Watcher | None = None,
) -> History:
    """Train `network` in place. With `checkpoints`, the same call resumes after an interruption."""
    if not isinstance(network, Classical):
        return Trainer(network, crops, settings, device).run(checkpoints, watch)
    started, labelled = time.perf_counter(), crops.targets >= 0
    parts = crops.batches(torch.arange(len(labelled)), 64)
    features = torch.cat([network.features(b.hsi, b.lidar)[b.targets >= 0] for b in parts])
    targets, crop = crops.targets[labelled].numpy(), crops.pixels()[:, 0].numpy()
    network.learn(features.numpy(), targets, crop, settings.seed)
    return History(seconds=time.perf_counter() - started)


class Trainer:
    def __init__(
        self, network: Network, crops: Crops, settings: Settings, device: torch.device
    ) -> None:
        reuse_freed_memory()
        self.network, self.settings, self.device = network.to(device), settings, device
        self.crops = crops.to(device)
        pixels = self.crops.pixels()
        self.items, self.size = pixels, settings.batch_size
        if not isinstance(network, PatchNetwork):
            self.items = torch.arange(len(crops.targets), device=device)
            self.size = max(round(self.size * CROP_PIXELS / crops.features.shape[1] ** 2), 2)
        self.validation = self.items[:0]
        if settings.schedule == "plateau":
            shuffled, held = self.items[torch.randperm(len(self.items))], len(self.items) // 20
            self.validation, self.items = shuffled[:held], shuffled[held:]
        self.size = min(self.size, max(len(self.items), 2))
        self.epoch_steps = math.ceil(len(self.items) / self.size)
        classes = len(crops.targets[crops.targets >= 0].unique())
        self.steps = settings.epochs * self.epoch_steps or default_steps(len(pixels), classes)
        self.steps = min(self.steps, settings.max_steps or self.steps)
        self.optimisers = optimisers_for(network, settings)
        self.scaler = torch.amp.GradScaler(enabled=device.type == "cuda")
        self.augment = Augmenter(settings, self.crops.take(self.items[[0] * self.size]))
        self.history, self.queue = History(), self.items[:0]
        self.best: dict[str, Tensor] = {}
        self.norms = [layer for layer in network.modules() if isinstance(layer, BatchNorm)]

    def run(self, checkpoints: Path | None, watch: Watcher | None) -> History:
        path = checkpoints and checkpoints / f"{self._key()}.pt"
        if path and path.exists():
            self._restore(torch.load(path, "cpu", weights_only=True))
            note(f"Resumed training at step {self.history.step[-1]} of {self.steps}.")
        history, saved = self.history, self.history.seconds
        weights = self._class_weights()
        period = max(min(self.epoch_steps, self.steps // POINTS_A_CURVE), 1)
        if self.settings.keep == "best" or len(self.validation):
            period = self.epoch_steps
        started, records = time.perf_counter() - history.seconds, []
        for step in track(range((history.step or [0])[-1], self.steps), "Training"):
            spent = (time.perf_counter() - started) / (self.settings.max_seconds or math.inf)
            records.append(self._step(step, min(max(step / self.steps, spent), 1), weights))
            last = step + 1 == self.steps or spent >= 1
            if len(records) == period or last:
                self._record(step + 1, torch.stack(records).mean(dim=0), watch)
                history.seconds, records = time.perf_counter() - started, []
                if path and (history.seconds > saved + CHECKPOINT_SECONDS or (last and saved)):
                    with finished(path) as partial:
                        torch.save(self._state(), partial)
                    saved = history.seconds
            if last:
                break
        if self.best:
            self.network.load_state_dict(self.best)
        with torch.no_grad():
            self.network.eval().finish(self.crops.batches(self.items, 256))
        self.network.cpu().zero_grad()
        return history

    def _class_weights(self) -> Tensor:
        with torch.no_grad():
            hsi, lidar, _ = self.crops.take(self.items[:1]).batch()
            classes = self.network.eval().learned(hsi, lidar).shape[1]
        counts = self.crops.targets[self.crops.targets >= 0].bincount(minlength=classes)
        return counts.clamp(min=1).float() ** -self.settings.class_weight_power

    def _draw(self) -> Crops:
        """The next batch of an endless run of shuffles, so that no batch is ever short."""
        while len(self.queue) < self.size:
            self.queue = torch.cat([self.queue, self.items[torch.randperm(len(self.items))]])
        chosen, self.queue = self.queue[: self.size], self.queue[self.size :]
        return self.augment(self.crops.take(chosen))

    def _step(self, step: int, progress: float, class_weights: Tensor) -> Tensor:
        """One update. Returns its loss, accuracy and gradient norm."""
        schedule, held_out = self.settings.schedule, self.history.held_out
        for group in (optimiser.param_groups[0] for optimiser in self.optimisers):
            group["lr"] = rate(schedule, group["peak"], progress, step, held_out)
        batch = self._draw().batch()
        if not self.network.training:
            self.network.train()
        # A few crops make a poor sample of the scene, so the network finishes with the fixed
        # statistics that it will predict with.
        for norm in self.norms:
            norm.training = progress < FIX_NORMS_AT
        with mixed_precision(self.device):
            loss, logits = self.network.loss(batch, class_weights)
        self.network.zero_grad()
        self.scaler.scale(loss).backward()
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        length = torch.nn.utils.get_total_norm(gradients, foreach=True)
        length = (length / self.scaler.get_scale()).nan_to_num(0, 0)
        for optimiser in self.optimisers:
            self.scaler.step(optimiser)
        self.scaler.update()
        accuracy = (logits.argmax(dim=1) == batch.targets).sum() / (batch.targets >= 0).sum()
        return torch.stack([loss.detach().float(), accuracy, length])

    @torch.no_grad()
    def _record(self, step: int, means: Tensor, watch: Watcher | None) -> None:
        history, (loss, accuracy, norm) = self.history, means.tolist()
        if not math.isfinite(loss):
            raise QiemambaError(f"Training diverged at step {step}. Lower the learning_rate.")
        if self.settings.keep == "best" and accuracy > max(history.accuracy, default=-1):
            self.best = copy.deepcopy(self.network.state_dict())
        history.step.append(step)
        history.loss.append(loss)
        history.accuracy.append(accuracy)
        history.gradient_norm.append(norm)
        if len(self.validation):
            hits = [
                (self.network.eval().learned(hsi, lidar).argmax(dim=1) == targets)[targets >= 0]
                for hsi, lidar, targets in self.crops.batches(self.validation, 256)
            ]
            history.held_out.append(torch.cat(hits).float().mean().item())
        if watch:
            watch(self.network.eval(), self.crops)

    def _key(self) -> str:
        tensors = self.crops.features, self.crops.targets, *self.network.state_dict().values()
        contents = (tensor.cpu().contiguous().numpy().data for tensor in tensors)
        return digest(self.settings, self.device, torch.__version__, *contents)

    def _parts(self) -> list[Any]:
        return [self.network, self.scaler, *self.optimisers]

    def _state(self) -> dict[str, Any]:
        return {
            "parts": [part.state_dict() for part in self._parts()],
            "history": vars(self.history),
            "queue": self.queue,
            "best": self.best,
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state_all() if self.device.type == "cuda" else [],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
        self.history, self.best = History(**state["history"]), state["best"]
        self.queue = state["queue"].to(self.device)
        torch.set_rng_state(state["random"])
        torch.cuda.set_rng_state_all(state["cuda_random"])
