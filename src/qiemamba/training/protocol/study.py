"""A scene with its labels, and the ways to hold some of them out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import in_groups_of, read_labels
from qiemamba.labels.splits import Split, block_splits, nearest, quarters, random_split, thinned
from qiemamba.progress import note
from qiemamba.scene.labelled import on_data, settled_by
from qiemamba.scene.matching import matched
from qiemamba.scene.min_height import above, chosen_height
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.settings import ProtocolSettings
from qiemamba.training.protocol.footprint import Footprint

MOST_LABELS = 1_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    scene: Scene
    sensor: Sensor
    view: View
    labels: Labels
    test: Labels | None = None  # its classes are those of `labels`, and perhaps more
    min_height: float = 0.0
    start: Classifier | None = None  # the one that is adapted
    is_matched: bool = False  # the view's spectra were brought to that one's flight

    @classmethod
    def of(
        cls,
        scene: Scene,
        labels: Any,
        test_labels: Any,
        settings: Settings,
        start: Classifier | None = None,
    ) -> "Study":
        if test_labels is not None and (settings.split == "random" or settings.folds > 1):
            raise InputError("--test-labels is a split of its own. Leave out --split and --folds.")
        scene = settled_by(Scene.of(scene), labels).announced()
        sensor = start.sensor if start else Sensor.of(scene, settings.heights)
        view = sensor.conform(scene) if start else sensor.view(scene)
        view = aligned(view, settings.offset, start.offset if start else None)
        flown = view
        if start:
            view = matched(view, start.reference).view
        known = _read(labels, view, settings, start, settings.group_field or None)
        if len(known) > MOST_LABELS:
            note(f"Drew {MOST_LABELS:,} of the {len(known):,} labelled pixels, in squares.")
            known = thinned(known, MOST_LABELS, settings.seed)
        test = None if test_labels is None else _read(test_labels, view, settings, start)
        if test is not None:
            known = _without_groups(_without(known, test), test_labels, settings.group_field)
        height = chosen_height(settings.min_height, _learnable(known), view, sensor)
        known = _learnable(above(height, known, view))
        if start:
            known = known.among(start.classes, all_new=True).present()
        if test is not None:
            test = above(height, test, view).among(known.classes)
        return cls(
            scene=scene,
            sensor=sensor,
            view=view,
            labels=known,
            test=test,
            min_height=height,
            start=start,
            is_matched=view is not flown,
        )

    def splits(
        self, settings: ProtocolSettings, radius: int, quarters_held: int = 1
    ) -> list[Split]:
        """Those that give the score. Empty where nothing can be held out."""
        if self.test is not None:
            return list(self._scorable([Split(self.labels, self.test)], settings, radius))
        if settings.split == "random":
            split = random_split(
                self.labels, settings.seed, settings.train_fraction, settings.train_per_class
            )
            return list(self._scorable([split], settings, radius))
        return [] if settings.split == "none" else self.blocks(settings, radius, quarters_held)

    def blocks(self, settings: ProtocolSettings, radius: int, quarters_held: int) -> list[Split]:
        if settings.folds > 1:
            folds = block_splits(self.labels, 2 * radius, settings.seed, settings.folds)
            return list(self._scorable(folds, settings, radius))
        each = quarters(self.labels, 2 * radius, settings.seed)
        return list(islice(self._scorable(each, settings, radius), quarters_held))

    def _scorable(
        self, splits: Iterable[Split], settings: ProtocolSettings, radius: int
    ) -> Iterator[Split]:
        """With each test place once, and none that was chosen on or learned from before."""
        for split in splits:
            if len(split.test):
                test = split.test.once()
                test = test[~self._chosen_on(test, settings) & ~self._learned(test, 2 * radius)]
                if len(test):
                    yield Split(split.train, test)

    def _chosen_on(self, test: Labels, settings: ProtocolSettings) -> np.ndarray:
        chosen = np.zeros(len(test), bool)
        for footprint in Footprint.all_in(settings.selected_on):
            if footprint.can_place(test):
                chosen |= footprint.near(test)
        if chosen.any():
            note("Labels that `tune` chose these settings on are not scored.")
        return chosen

    def _learned(self, test: Labels, buffer: int) -> np.ndarray:
        """Ground that the adapted model may have learned: all of it, where that cannot be told."""
        if self.start is None:
            return np.zeros(len(test), bool)
        learned = np.full(len(test), self.start.learned_on is None)
        for footprint in Footprint.all_in(self.start.learned_on or ""):
            learned |= footprint.near(test, buffer) if footprint.can_place(test) else True
        if learned.any():
            note("Ground that the first model may have learned from is not scored.")
        return learned


def _read(
    given: Any,
    view: View,
    settings: ProtocolSettings,
    start: Classifier | None,
    group_field: str | None = None,
) -> Labels:
    usual = start.settings.label_field if start else None
    field = settings.label_field or None
    return on_data(read_labels(given, view.tiles, field, group_field, usual), view)


def _without(labels: Labels, test: Labels) -> Labels:
    shared = nearest(labels, test)[0] == 0
    if shared.any():
        note(f"Left {shared.sum():,} pixels out of training that are also test labels.")
    return labels[~shared]


def _without_groups(labels: Labels, test_labels: Any, group_field: str) -> Labels:
    shared = in_groups_of(labels, test_labels, group_field)
    if shared.any():
        note(f"Left {shared.sum():,} pixels out of training whose {group_field} has test labels.")
    return labels[~shared]


def _learnable(labels: Labels) -> Labels:
    labels = labels.present()
    if len(labels.classes) < 2:
        raise InputError(
            f"{labels.name} leaves {len(labels.classes)} classes to learn on this scene, and two "
            "are needed. Check --label-field, and that no test label is a training label."
        )
    return labels
