"""Scoring held-out labels, with the checks that keep a score honest."""

from collections.abc import Sequence

import numpy as np

from qiemamba.assessment.intervals import block_intervals, leakage
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.verdict import shortcomings
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split, interval_blocks, nearest


def held_out(splits: Sequence[Split]) -> Labels:
    return Labels.joined([split.test for split in splits])


def bootstrap_blocks(splits: Sequence[Split]) -> np.ndarray:
    """A block for each test pixel of the splits, in order. One place is one block in all."""
    return interval_blocks(held_out(splits))


def among_test_classes(split: Split, positions: np.ndarray) -> np.ndarray:
    """Positions among the training side's classes, as positions among the test side's."""
    return split.test.classes.positions_of(split.train.classes)[positions]


def score(splits: Sequence[Split], mapped: Sequence[np.ndarray], radius: int) -> Metrics:
    """Metrics pooled over the splits, with intervals, leakage and the coordinates-only guess.

    `mapped` holds positions among the test side's classes.
    """
    test, guess, blocks = held_out(splits), np.concatenate(mapped), bootstrap_blocks(splits)
    distances, copied = [], []
    for split in splits:
        distance, neighbour = nearest(split.test, split.train)
        distances.append(distance)
        copied.append(among_test_classes(split, split.train.target[neighbour]))
    metrics = Metrics.of(test.target, guess, test.classes)
    metrics["intervals"] = block_intervals(test.target, guess, blocks)
    metrics["test_blocks"] = int(blocks.max()) + 1
    metrics["leakage"] = leakage(np.concatenate(distances), radius)
    metrics["coordinates_only_accuracy"] = float(np.mean(np.concatenate(copied) == test.target))
    metrics["folds"] = [
        {
            "train_pixels": len(split.train.once()),
            "test_pixels": len(split.test),
            "overall_accuracy": float(np.mean(split.test.target == own)),
        }
        for split, own in zip(splits, mapped, strict=True)
    ]
    return metrics


def count_labels(metrics: Metrics, labels: Labels) -> None:
    """Add how many of `labels` each class has, which says whether its test was a fair share."""
    counts = dict(zip(labels.classes.codes, labels.once().counts.tolist(), strict=True))
    for row in metrics["per_class"]:
        row["train_pixels"] = counts.get(row["code"], 0)
    metrics["train_pixels"] = sum(counts.values())


def stand_for(splits: Sequence[Split], labels: Labels) -> bool:
    """Whether these blocks' test sides are enough to score even a perfect map of `labels`."""
    test = held_out(splits)
    perfect = Metrics.of(test.target, test.target, test.classes)
    count_labels(perfect, labels)
    return not shortcomings(perfect | {"split": "blocks"})
