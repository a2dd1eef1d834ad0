"""Splitting labels as the settings ask, and scoring with the checks that keep a score honest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiemamba.assessment.intervals import block_intervals, leakage
from qiemamba.assessment.metrics import Metrics
from qiemamba.errors import InputError
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import (
    BOOTSTRAP_SIDE,
    Split,
    block_splits,
    nearest,
    random_split,
    spatial_blocks,
    thinned,
)
from qiemamba.progress import note
from qiemamba.scene.labelled import on_data, settled_by
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene
from qiemamba.settings import Settings

MOST_LABELS = 1_000_000


@dataclass(frozen=True, eq=False)
class Study:
    """A scene with its labels, which share one list of classes."""

    scene: Scene
    labels: Labels
    test: Labels | None = None

    @classmethod
    def of(cls, scene: Scene, labels: Any, test_labels: Any, settings: Settings) -> "Study":
        scene = aligned(settled_by(Scene.of(scene), labels).announced(), settings.offset)
        fields = settings.label_field or None, settings.group_field or None
        known = on_data(read_labels(labels, scene.tiles, *fields), scene)
        if len(known) > MOST_LABELS:
            note(f"Drew {MOST_LABELS:,} of the {len(known):,} labelled pixels, in squares.")
            known = thinned(known, MOST_LABELS, settings.seed)
        test = None
        if test_labels is not None:
            if settings.split == "random" or settings.folds > 1:
                raise InputError(
                    "--test-labels is a split of its own. Leave out --split and --folds."
                )
            test = on_data(read_labels(test_labels, scene.tiles, fields[0]), scene)
            if np.any(shared := nearest(known, test)[0] == 0):
                note(f"Left {shared.sum():,} pixels out of training that are also test labels.")
                known = known[~shared]
        known = known.present()
        if len(known.classes) < 2:
            raise InputError(
                f"{known.name} leaves {len(known.classes)} classes to learn on this scene, and two "
                "are needed. Check --label-field, and that no test label is a training label."
            )
        return cls(scene, known, test and test.among(known.classes))

    def splits(self, settings: Settings, radius: int) -> list[Split]:
        """Empty where nothing can be held out."""
        if self.test is not None:
            return [Split(self.labels, self.test)]
        if settings.split == "random":
            draw = settings.seed, settings.train_fraction, settings.train_per_class
            split = random_split(self.labels, *draw)
            return [split] if len(split.test) else []
        return [] if settings.split == "none" else self.blocks(settings, radius)

    def blocks(self, settings: Settings, radius: int, rest: bool = False) -> list[Split]:
        folds = settings.folds if settings.folds > 1 else None
        return block_splits(self.labels, 2 * radius, settings.seed, folds, rest)


def bootstrap_blocks(splits: Sequence[Split]) -> np.ndarray:
    """A block for each test pixel of the splits, in order. One place is one block in all."""
    return spatial_blocks(Labels.joined([split.test for split in splits]), BOOTSTRAP_SIDE)


def score(splits: Sequence[Split], mapped: Sequence[np.ndarray], radius: int) -> Metrics:
    """Metrics pooled over the splits, with intervals, leakage and the coordinates-only guess."""
    classes = splits[0].test.classes
    truth, guess = np.concatenate([split.test.target for split in splits]), np.concatenate(mapped)
    distances, neighbours = zip(*(nearest(s.test, s.train) for s in splits), strict=True)
    copied = np.concatenate([s.train.target[i] for s, i in zip(splits, neighbours, strict=True)])
    blocks = bootstrap_blocks(splits)
    metrics = Metrics.of(truth, guess, classes)
    metrics["intervals"] = block_intervals(truth, guess, blocks)
    metrics["test_blocks"] = int(blocks.max()) + 1
    metrics["leakage"] = leakage(np.concatenate(distances), radius)
    metrics["coordinates_only_accuracy"] = float(np.mean(copied == truth))
    metrics["folds"] = [
        {
            "train_pixels": len(split.train),
            "test_pixels": len(split.test),
            "overall_accuracy": float(np.mean(split.test.target == own)),
        }
        for split, own in zip(splits, mapped, strict=True)
    ]
    return metrics
