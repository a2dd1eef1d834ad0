"""From a scene and labels to a trained model. Only the windows around labels are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from qiemamba.assessment.applicability import Applicability
from qiemamba.classifier.file import Model, as_batch, descriptors
from qiemamba.classifier.predictor import Predictor
from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import spatial_blocks, thinned
from qiemamba.models.base import Batch, Network
from qiemamba.models.catalogue import Factory, kind_of
from qiemamba.models.prepare import Examples, Preparation
from qiemamba.progress import note, track
from qiemamba.scene.scene import Block, Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.settings import Settings
from qiemamba.training.crops import Crops
from qiemamba.training.device import seeded
from qiemamba.training.loop import History, Watcher, fit

CROP_SIDES = (1, 4, 8, 12, 16, 20, 24)
MOST_CROP_BYTES = 2**30
MOST_EXAMPLE_VALUES = 8_000_000
MOST_WINDOWS = 1000
SCORING_SIDE = 96
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Fitter:
    """Trains one kind of model on one scene, which `sensor` has already been applied to."""

    scene: Scene
    sensor: Sensor
    settings: Settings
    device: torch.device = CPU
    factory: Factory | None = None
    start: Model | None = None  # a trained model to adapt
    checkpoints: Path | None = None

    def radius(self) -> int:
        with torch.random.fork_rng([]):
            return self._build(2)[1].radius

    def _build(self, classes: int) -> tuple[Preparation, Network]:
        kind = kind_of(self.settings.model, self.factory)
        return kind.build(*self.scene.counts, classes, self.settings)

    def fit(self, labels: Labels, watch: Watcher | None = None) -> tuple[Model, History]:
        seed = self.settings.seed
        with seeded(seed):
            preparation, network = self._build(len(labels.classes))
            radius = network.radius - network.unlearned
            labels, side = _affordable(labels, radius, sum(preparation.channels), seed)
            if self.start:
                preparation = self.start.preparation
                build = kind_of(self.settings.model).network
                network = build(*preparation.channels, len(labels.classes), self.settings)
                adapt(network, self.start, labels.classes.names)
            else:
                preparation.fit(self._examples(labels, side, radius))
            crops, order = self._crops(labels, side, radius, preparation)
            history = fit(network, crops, self.settings, self.device, self.checkpoints, watch)
        applicability = _applicability(crops, labels[order], seed)
        parts = self.settings, labels.classes, self.sensor, preparation, network.eval()
        return Model(*parts, applicability=applicability), history

    def windows(self, model: Model, labels: Labels) -> Batch:
        """The prepared windows of an even sample of the labels."""
        sample = labels.evenly(MOST_WINDOWS)
        return self._crops(sample, 1, model.radius, model.preparation)[0].batch()

    def _squares(
        self, labels: Labels, side: int, radius: int, most: int | None = None
    ) -> Iterator[tuple[Block, np.ndarray]]:
        """Blocks of side + 2 radius, each with its pixels' indices in `labels`, or -1."""
        windows = list(labels.windows(side))
        if most:
            order = np.random.default_rng(0).permutation(len(windows))
            kinds = [labels.target[windows[i][2][0]] for i in order]
            _, firsts = np.unique(kinds, return_index=True)  # so that no class is left out
            windows = [windows[i] for i in sorted({*order[:most], *order[firsts]})]
        for tile, tight, members in track(windows, "Reading labelled ground"):
            grid = self.scene.tiles[tile].grid
            row, col = min(tight.row, grid.rows - side), min(tight.col, grid.cols - side)
            window = Window(max(row, 0), max(col, 0), side, side)
            block = self.scene.read(tile, window, radius)
            assert block is not None
            indices = np.full((side, side), -1)
            indices[labels.places(members, window)] = members
            yield block, indices

    def _examples(self, labels: Labels, side: int, radius: int) -> Examples:
        most = MOST_EXAMPLE_VALUES * 4 // (sum(self.scene.counts) * (side + 2 * radius) ** 2)
        blocks, indices = zip(*self._squares(labels, side, radius, most + 1), strict=True)
        hsi, lidar = (torch.cat([as_batch(block[i], CPU) for block in blocks]) for i in (0, 1))
        index = np.stack(indices)
        targets = torch.from_numpy(np.where(index >= 0, labels.target[index], -1))
        return Examples(hsi.mul_(self.scene.scale), lidar, targets)

    def _crops(
        self, labels: Labels, side: int, radius: int, preparation: Preparation
    ) -> tuple[Crops, np.ndarray]:
        """The crops, and the index in `labels` of each of their labelled pixels."""
        count, wide = len(np.unique(labels.squares(side))), side + 2 * radius
        features = torch.empty(count, wide, wide, sum(preparation.channels))
        indices = np.empty((count, side, side), int)
        for at, (block, indices[at]) in enumerate(self._squares(labels, side, radius)):
            sources = as_batch(block.hsi, CPU), as_batch(block.lidar, CPU)
            features[at] = torch.cat(preparation(*sources, self.scene.scale), 1)[0].permute(1, 2, 0)
        targets = torch.from_numpy(np.where(indices >= 0, labels.target[indices], -1)).long()
        return Crops(features, targets, preparation.channels[0]), indices[indices >= 0]


def _affordable(labels: Labels, radius: int, channels: int, seed: int) -> tuple[Labels, int]:
    """The crop side that reads fewest pixels, with the labels thinned if memory needs it."""
    pixels = {n: len(np.unique(labels.squares(n))) * (n + 2 * radius) ** 2 for n in CROP_SIDES}
    side = min(pixels, key=lambda n: pixels[n])
    if (excess := 4 * channels * pixels[side] / MOST_CROP_BYTES) > 1:
        labels = thinned(labels, int(len(labels) / excess), seed)
        note(f"To bound memory, this model learns from {len(labels):,} labelled pixels.")
    return labels, side


def _applicability(crops: Crops, labels: Labels, seed: int) -> Applicability:
    parts = zip(crops.features.split(64), crops.targets.split(64), strict=True)
    features = torch.cat([descriptors(x, crops.radius)[targets >= 0] for x, targets in parts])
    return Applicability.fit(features.numpy(), labels.target, spatial_blocks(labels, 32), seed)


def adapt(network: Network, start: Model, names: tuple[str, ...]) -> None:
    """Copy a trained network's weights. Its output rows go to the classes of the same name."""
    weights, old = network.state_dict(), start.classes.names
    pairs = [(new, old.index(name)) for new, name in enumerate(names) if name in old]
    for key, value in start.network.state_dict().items():
        if key.startswith("head.out."):
            for new, was in pairs:
                weights[key][new] = value[was]
        elif value.shape == weights[key].shape:
            weights[key].copy_(value)


def labelled_logits(model: Model, scene: Scene, labels: Labels, device: torch.device) -> np.ndarray:
    """Logits (n, classes) at the labelled pixels, and nowhere else."""
    predictor = Predictor(model, device)
    logits = np.empty((len(labels), len(model.classes)), "float32")
    for tile, window, members in track(list(labels.windows(SCORING_SIDE)), "Scoring"):
        block = scene.read(tile, window, model.radius)
        assert block is not None
        rows, cols = labels.places(members, window)
        logits[members] = predictor.logits_at(block, scene.scale, rows, cols)
    return logits
