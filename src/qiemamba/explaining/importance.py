"""Each group of bands' share of a model's accuracy: its Shapley value (Shapley 1953).

Neighbouring bands repeat each other, so removing one group from a whole spectrum costs nearly
nothing. Instead all are removed and put back in many orders, and a group is credited with what it
adds on average. Groups that say the same thing share the credit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from qiemamba.assessment.metrics import confusion_matrix
from qiemamba.balancing import balanced_draw
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.predictor import Predictor
from qiemamba.explaining.filling import Filling, Step
from qiemamba.labels.pixels import Labels
from qiemamba.models.base import Batch
from qiemamba.progress import track
from qiemamba.scene.joining import joined, moved_onto
from qiemamba.scene.view import HSI, Block, View
from qiemamba.training.fitting.cropping import Cropping

ORDERS = 128
PART_OF_A_PREVIEW = 200  # each order reads this part of what a model maps in a few seconds
CROP_SIDES = (1, 4, 8)  # small, so that even a small draw holds every class
MOST_READ_VALUES = 16_000_000  # for each model
STRIP_PIXELS = 8000


@dataclass(frozen=True, eq=False)
class Importance:
    """The groups' Shapley values: what each adds to a confusion matrix whose rows sum to one."""

    shares: np.ndarray  # (groups, classes, classes)
    without_any: np.ndarray  # that matrix with no band known
    tested: np.ndarray  # which classes have labels

    @property
    def overall(self) -> np.ndarray:
        """What each group adds to the average accuracy over classes: (groups,)."""
        return self._found(self.shares).mean(axis=-1)

    @property
    def accuracy_without_any(self) -> float:
        return float(self._found(self.without_any).mean())

    @property
    def by_class(self) -> np.ndarray:
        """What each group adds to a class's recall, less its false positives: (groups, tested).

        Finding alone would credit nothing to a class that the model falls back on.
        """
        found, mapped = self._found(self.shares), self.shares.sum(axis=1)[:, self.tested]
        return found - (mapped - found) / max(self.tested.sum() - 1, 1)

    def _found(self, matrices: np.ndarray) -> np.ndarray:
        return matrices.diagonal(axis1=-2, axis2=-1)[..., self.tested]


def importance(
    tests: Sequence[tuple[Classifier, Labels]],
    view: View,
    groups: Sequence[np.ndarray],
    seed: int,
    device: str,
) -> Importance:
    """`tests` are models, each with labels of its own classes that it has not learned from."""
    view = joined(view)
    random, filling = np.random.default_rng(seed), Filling.of(view.sample_of(HSI))
    labelled = np.sum([labels.counts for _, labels in tests], axis=0)
    shares = np.zeros((len(groups), len(labelled), len(labelled)))
    without_any = np.zeros(shares.shape[1:])
    for model, labels in track(tests, "Explaining"):
        trial = _BandRemoval(model, view, moved_onto(view, labels), seed, device)
        orders = _balanced_orders(len(groups), ORDERS / len(tests), random)
        weights = labels.counts / labelled.clip(1) / len(orders)
        for order in track(orders, "Putting bands back"):
            steps = filling.steps([groups[at] for at in order])
            counts = trial.matrices(filling, steps, seed=int(random.integers(2**32)))
            stages = weights[:, None] * counts / counts.sum(axis=2, keepdims=True).clip(1)
            shares[order] += np.diff(stages, axis=0)
            without_any += stages[0]
    return Importance(shares, without_any, tested=labelled > 0)


def _balanced_orders(count: int, least: float, random: np.random.Generator) -> np.ndarray:
    """Orders of the groups to estimate Shapley values by: Latin squares and their mirror images.

    The first places gain the most, so each group takes each place equally often, and comes before
    each other group as often as after it.
    """
    orders = []
    for _ in range(math.ceil(least / (2 * count))):
        square = np.add.outer(np.arange(count), random.permutation(count)) % count
        square = random.permutation(count)[square]
        orders += [square, square[:, ::-1]]
    return np.concatenate(orders)


class _BandRemoval:
    """Scores one model on crops around its labels, as groups of bands are removed and put back."""

    def __init__(
        self, model: Classifier, view: View, labels: Labels, seed: int, device: str
    ) -> None:
        self.predictor, self.names = Predictor(model, device), list(view.readers)
        radius, patchwise = self.predictor.radius, self.predictor.patchwise
        sides = [1] if patchwise else CROP_SIDES
        whole = min((Cropping(view, labels, side, radius) for side in sides), key=Cropping.pixels)
        area, squares = whole.padded_side**2, labels.squares(whole.side)
        pixels = model.declared.preview_pixels // PART_OF_A_PREVIEW
        self.drawn = pixels if patchwise else pixels // area
        affordable = MOST_READ_VALUES // (area * sum(view.counts.values()))
        read = np.isin(squares, _of_every_class(squares, labels.target, affordable, seed))
        self.crops = Cropping(view, labels[read], whole.side, radius).examples()
        self.at_once = max(STRIP_PIXELS // area, 1)

    def matrices(self, filling: Filling, steps: Sequence[Step], seed: int) -> np.ndarray:
        """The confusion matrix at each stage of putting the bands back."""
        sources, targets = self.crops
        crop = (targets >= 0).nonzero()[:, 0].numpy()
        drawn = _of_every_class(crop, targets[targets >= 0].numpy(), self.drawn, seed)
        strips = (
            Batch([source[part] for source in sources], targets[part])
            for part in torch.tensor(drawn).split(self.at_once)
        )
        return np.sum([self._on_strip(strip, filling, steps) for strip in strips], axis=0)

    def _on_strip(self, crops: Batch, filling: Filling, steps: Sequence[Step]) -> np.ndarray:
        """The confusion matrix at each stage. Crops are stacked, to run the model once a stage."""
        side, classes = crops.sources[0].shape[-1], len(self.predictor.target.classes)
        strips = {
            name: source.permute(0, 2, 3, 1).flatten(0, 1).contiguous()
            for name, source in zip(self.names, crops.sources, strict=True)
        }
        crop, row, col = (crops.targets >= 0).nonzero().numpy().T
        truth, cube = crops.targets[crop, row, col].numpy(), strips[HSI]
        valid = np.ones(np.subtract(cube.shape[:2], 2 * self.predictor.radius), bool)
        matrices = []
        for spectra in filling.stages(cube.flatten(0, 1), steps):
            strips[HSI] = spectra.view_as(cube)
            block = Block({name: x.permute(2, 0, 1).numpy() for name, x in strips.items()}, valid)
            scales = dict.fromkeys(strips, 1.0)
            logits = self.predictor.logits_at(block, scales, crop * side + row, col)
            matrices.append(confusion_matrix(truth, logits.argmax(axis=1), classes))
        return np.array(matrices)


def _of_every_class(crop: np.ndarray, targets: np.ndarray, count: int, seed: int) -> np.ndarray:
    """About `count` crops, by a class-balanced draw of their pixels. Every class is among them."""
    chosen = crop[balanced_draw(targets, seed)]
    firsts = np.sort(np.unique(chosen, return_index=True)[1])
    return np.union1d(chosen[firsts[:count]], chosen[: len(np.unique(targets))])
