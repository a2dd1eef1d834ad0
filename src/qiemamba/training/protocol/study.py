"""A scene with its labels, and the ways to hold some of them out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.configuration import Settings
from qiemamba.crowns.stem_labels import StemReader
from qiemamba.errors import InputError
from qiemamba.labels.footprint import Footprint, SplitRecipe
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import in_groups_of, read_labels
from qiemamba.labels.splits import (
    Split,
    block_side,
    block_splits,
    cut_up,
    nearest,
    quarters,
    random_split,
    thinned,
)
from qiemamba.progress import note
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.joining import joined, moved_back, moved_onto
from qiemamba.scene.labelled import on_data, settled_by
from qiemamba.scene.matching import matched
from qiemamba.scene.min_height import above, chosen_height
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.settings import ProtocolSettings
from qiemamba.wording import listed

MOST_LABELS = 1_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    """A scene as the model will read it, with the labels to learn from and any to test on."""

    scene: Scene
    sensor: Sensor
    view: View
    labels: Labels
    test: Labels | None = None  # its classes are those of `labels`, and perhaps more
    all_counts: dict[str, int] | None = None  # by class name, where `labels` are only a draw
    min_height: float = 0.0
    start: Classifier | None = None  # the one that is adapted
    is_matched: bool = False  # the view's spectra were brought to that one's flight

    @classmethod
    def of(
        cls,
        scene: SceneInput,
        labels: LabelInput,
        test_labels: LabelInput | None,
        settings: Settings,
        start: Classifier | None = None,
    ) -> "Study":
        """Open and align the scene, and read the labels that can be learned from and tested on."""
        if settings.target != "classes":
            raise InputError(
                f"Only `train` takes --target {settings.target}. This command works with the class "
                "of each pixel, and its models and scores know no amounts."
            )
        refuse_second_split(test_labels, settings)

        scene = settled_by(Scene.of(scene), labels).announced()
        sensor = start.sensor if start else Sensor.of(scene, settings.heights)
        view = sensor.conform(scene)  # as `predict` will, so that it refuses nothing later
        unmatched = aligned(view, settings.offset, start.offset if start else None)
        view = matched(unmatched, start.reference).view if start else unmatched

        known = _read(labels, view, sensor, settings, start, settings.group_field or None)
        _require_two_classes(known)
        whole = joined(view)  # so that no draw of labels depends on how the ground is cut
        known, all_counts = _within_limit(moved_onto(whole, known), settings.seed)
        known = moved_back(whole, known)

        test = None
        if test_labels is not None:
            test = _read(test_labels, view, sensor, settings, start)
            test = moved_back(whole, moved_onto(whole, test))  # into the whole's reading order
            known = apart_from_test(known, test, test_labels, settings)
        known = _learnable(known, "The rest are test labels too: give other ground for each.")

        height = chosen_height(settings.min_height, known, view, sensor)
        known = _learnable(above(height, known, view), "The rest are too low: lower --min-height.")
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
            all_counts=all_counts,
            min_height=height,
            start=start,
            is_matched=view is not unmatched,
        )

    def kind_of_split(self, settings: ProtocolSettings) -> str:
        return settings.split if self.test is None else "test-labels"

    def splits(
        self, settings: ProtocolSettings, radius: int, quarters_held: int = 1
    ) -> list[Split]:
        """The splits that give the score. Empty where nothing can be held out."""
        if self.test is not None:
            return list(self._scorable([Split(self.labels, self.test)], settings, radius))
        if settings.split == "random":
            _note_small_classes(self.labels, settings.train_per_class)
            return list(
                self._scorable(self._drawn(SplitRecipe.of(settings, radius)), settings, radius)
            )
        return [] if settings.split == "none" else self.blocks(settings, radius, quarters_held)

    def blocks(self, settings: ProtocolSettings, radius: int, quarters_held: int) -> list[Split]:
        """Buffered spatial blocks: the first `quarters_held` quarters, or else `folds` folds."""
        if settings.folds == 1:
            each = self._drawn(SplitRecipe("blocks", settings.seed, radius))
            return list(islice(self._scorable(each, settings, radius), quarters_held))
        labels = cut_up(self.labels, block_side(2 * radius))
        dealt = block_splits(labels, 2 * radius, settings.seed, settings.folds)
        folds = list(self._scorable(dealt, settings, radius))
        if 0 < len(folds) < settings.folds:
            note(f"Only {len(folds)} of the {settings.folds} folds have labels to score.")
        return folds

    def _drawn(self, recipe: SplitRecipe) -> Iterable[Split]:
        """The random split, or each quarter of the blocks in turn."""
        if recipe.split == "random":
            return [random_split(self.labels, recipe.seed, recipe.fraction, recipe.per_class)]
        buffer = 2 * recipe.radius
        return quarters(cut_up(self.labels, block_side(buffer)), buffer, recipe.seed)

    def _scorable(
        self, splits: Iterable[Split], settings: ProtocolSettings, radius: int
    ) -> Iterator[Split]:
        """The splits with each test place once, and none that was tuned on or learned before."""
        selections = [
            (footprint, self._recovered(footprint))
            for footprint in Footprint.all_in(settings.selected_on)
        ]
        for split in splits:
            if len(split.test):
                test = split.test.once()
                test = test[~_selected(test, selections) & ~self._learned(test, 2 * radius)]
                if len(test):
                    yield Split(split.train, test)

    def _recovered(self, footprint: Footprint) -> Labels | None:
        """The very labels that `tune` selected on, if repeating its split here gives them."""
        if not footprint.fingerprint or not footprint.can_place(self.labels):
            return None
        drawn = (split.train for split in self._drawn(footprint.recipe)) if footprint.recipe else ()
        return next(filter(footprint.is_of, chain([self.labels], drawn)), None)

    def _learned(self, test: Labels, buffer: int) -> np.ndarray:
        """Which test pixels the first model may have learned: all, where that cannot be told."""
        if self.start is None:
            return np.zeros(len(test), bool)
        learned = np.full(len(test), self.start.learned_on is None)
        seen = f"{self.start.learned_on or ''} {self.start.settings.selected_on}"
        for footprint in Footprint.all_in(seen):
            learned |= footprint.near(test, buffer) if footprint.can_place(test) else True
        if learned.any():
            note("Ground that the first model may have learned from is not scored.")
        return learned


def _read(
    given: LabelInput,
    view: View,
    sensor: Sensor,
    settings: ProtocolSettings,
    start: Classifier | None,
    group_field: str | None = None,
) -> Labels:
    usual = start.settings.label_field if start else None
    field = settings.label_field or None
    as_crowns = StemReader(view, sensor, settings).as_crowns
    return on_data(read_labels(given, view.tiles, field, group_field, usual, as_crowns), view)


def _within_limit(labels: Labels, seed: int) -> tuple[Labels, dict[str, int] | None]:
    """At most MOST_LABELS pixels and, if some were dropped, each class's count before that."""
    if len(labels) <= MOST_LABELS:
        return labels, None
    note(f"Drew {MOST_LABELS:,} of the {len(labels):,} labelled pixels, in squares.")
    counts = dict(zip(labels.classes.names, labels.counts.tolist(), strict=True))
    return thinned(labels, MOST_LABELS, seed), counts


def refuse_second_split(test_labels: LabelInput | None, settings: ProtocolSettings) -> None:
    asked = {"--split random": settings.split == "random", "--folds": settings.folds > 1}
    idle = [flag for flag, is_asked in asked.items() if is_asked and test_labels is not None]
    refuse_unused(idle, "--test-labels is a split of its own")


def apart_from_test(
    labels: Labels, test: Labels, test_labels: LabelInput, settings: ProtocolSettings
) -> Labels:
    """The labels without the test's pixels, and without any group that has test labels."""
    return _without_groups(_without(labels, test), test_labels, settings.group_field)


def _without(labels: Labels, test: Labels) -> Labels:
    shared = nearest(labels, test)[0] == 0
    if shared.any():
        note(f"Left {shared.sum():,} pixels out of training that are also test labels.")
    return labels[~shared]


def _without_groups(labels: Labels, test_labels: LabelInput, group_field: str) -> Labels:
    shared = in_groups_of(labels, test_labels, group_field)
    if shared.any():
        note(f"Left {shared.sum():,} pixels out of training whose {group_field} has test labels.")
    return labels[~shared]


def _selected(test: Labels, selections: Iterable[tuple[Footprint, Labels | None]]) -> np.ndarray:
    """Test pixels that `tune` selected on or, where those are not known, that it may have."""
    selected = np.zeros(len(test), bool)
    for footprint, exactly in selections:
        if exactly is not None:
            selected |= nearest(test, exactly)[0] == 0
        elif footprint.can_place(test):
            selected |= footprint.near(test)
    if selected.any():
        note("Ground that `tune` chose these settings on is not scored.")
    return selected


def _note_small_classes(labels: Labels, per_class: int) -> None:
    small = np.flatnonzero(labels.once().counts <= per_class)
    if len(small):
        names = listed([labels.classes.names[at] for at in small])
        note(f"Classes with {per_class:,} pixels or fewer train on half of them: {names}.")


def _require_two_classes(labels: Labels) -> None:
    names = labels.present().classes.names
    if len(names) == 1:
        column = f" If {labels.field} is not the class, give --label-field." if labels.field else ""
        raise InputError(
            f"{labels.name} has only one class on this scene: {names[0]}. A model learns to tell "
            'classes apart, so label other ground too, even as one class such as "other".' + column
        )


def _learnable(labels: Labels, lost: str) -> Labels:
    """The labels without their empty classes. Stops if under two are left, and `lost` says why."""
    labels = labels.present()
    if len(labels.classes) < 2:
        left = f"only {labels.classes.names[0]}" if len(labels) else "no classes"
        raise InputError(
            f"{labels.name} leaves {left} to learn, and two classes are needed. {lost}"
        )
    return labels
