"""A scene with labels of amounts: measurements, or spectra that are taken for pure."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from qiemamba.balancing import balanced_draw
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes
from qiemamba.labels.footprint import SplitRecipe
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.measurements import Measurements, Target, read_measurements
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import Split, thinned
from qiemamba.progress import note
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.joining import joined, moved_back, moved_onto
from qiemamba.scene.labelled import READ_SIDE, on_data, settled_by
from qiemamba.scene.library import Library, is_library, read_library
from qiemamba.scene.min_height import above
from qiemamba.scene.offset import aligned
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import HSI, View
from qiemamba.settings import ProtocolSettings, SettingValue
from qiemamba.training.amounts.mixing import Endmembers, true_values_at
from qiemamba.training.protocol.idle_settings import changed
from qiemamba.training.protocol.study import Study, apart_from_test, refuse_second_split
from qiemamba.wording import counted

FEWEST_PLOTS, MOST_PLOTS = 8, 200_000
PURE_FROM = 0.9  # a pixel with this much of one class
LEAST_MIXED, AMPLE_MIXED = 0.1, 50  # a share and a count. Under both, mixtures have to be made
MOST_ENDMEMBERS = 3000
GROUND_PIXELS = 300  # that stand for the scene, where a library gives no places
OF_CLASSES = ("discriminants", "class_weight_power", "train_per_class", "points")
OF_HOLDING_OUT = ("folds", "group_field", "train_fraction", "noise")


@dataclass(frozen=True, eq=False, kw_only=True)
class AmountStudy(Study):
    """A study of fractions or of a number, whose `labels` and `test` are `Measurements`.

    With `pure` spectra, `labels` are the pure pixels or, for a library, a sample of the scene.
    """

    pure: Endmembers | None = None
    library: Library | None = None

    @classmethod
    def read(
        cls, scene: Scene, labels: LabelInput, test_labels: LabelInput | None, settings: Settings
    ) -> "AmountStudy":
        refuse_second_split(test_labels, settings)
        library = None
        if settings.target == "fractions" and is_library(labels, scene):
            library = read_library(labels, scene.announced(), settings.label_field or None)
        scene = library.scene if library else settled_by(scene, labels).announced()
        sensor = Sensor.of(scene, settings.heights)
        view = aligned(sensor.conform(scene), settings.offset, None)
        asked = settings.min_height
        height = 0.0 if isinstance(asked, str) else sensor.min_height(asked)
        reader = _Reader(view, settings, height)

        known = _any_ground(view, library) if library else reader.to_learn_from(labels)
        test = None if test_labels is None else reader.to_test_on(test_labels, known, library)
        if test_labels is not None and test is not None and not library:
            known = _whole(apart_from_test(known, test, test_labels, settings))
        pure = _of_library(library) if library else _pure_among(known, view)
        _require_enough(known, pure)
        return cls(
            scene=scene,
            sensor=sensor,
            view=view,
            labels=known,
            test=test,
            min_height=height,
            pure=pure,
            library=library,
        )

    def refuse_idle(self, given: Mapping[str, SettingValue]) -> None:
        """Stop at those of a call's own settings that these labels give no effect."""
        refuse_unused(changed(given, *OF_CLASSES), "it is for learning classes, and not amounts")
        if self.pure:
            idle = changed(given, *OF_HOLDING_OUT)
            idle += ["--split random"] * (given.get("split") == "random")
            refuse_unused(idle, "pure spectra are all mixed, and none is held out")
            if given.get("window") not in (None, 1, Settings.window):
                refuse_unused(["window"], "a model of pure spectra reads the pixel alone")

    def splits(
        self, settings: ProtocolSettings, radius: int, quarters_held: int = 1
    ) -> list[Split]:
        if self.pure:  # how well pure pixels are told apart says nothing of mixed ones
            return [] if self.test is None else [Split(self.labels, self.test)]
        return super().splits(settings, radius, quarters_held)

    def blocks(self, settings: ProtocolSettings, radius: int, quarters_held: int) -> list[Split]:
        """Only of whole plots, and only those that leave enough to learn from."""
        splits = [] if self.pure else super().blocks(settings, radius, quarters_held)
        splits = [Split(_whole(split.train), _whole(split.test)) for split in splits]
        return [s for s in splits if len(s.test) and _plots(s.train) >= FEWEST_PLOTS // 2]

    def _drawn(self, recipe: SplitRecipe) -> Iterable[Split]:
        if recipe.split != "random":
            return super()._drawn(recipe)
        labels = self.labels
        assert isinstance(labels, Measurements)
        units = np.unique(labels.group if labels.grouped else labels.plot, return_inverse=True)[1]
        order = np.random.default_rng(recipe.seed).permutation(units.max() + 1)
        chosen = order[units] < max(recipe.fraction * len(order), 2)
        return [Split(labels[chosen], labels[~chosen])]


@dataclass(frozen=True)
class _Reader:
    view: View
    settings: Settings
    min_height: float

    def to_learn_from(self, given: LabelInput) -> Labels:
        """Measurements or, where the labels only say which class a pixel is, plain labels."""
        field, group_field = self.settings.label_field or None, self.settings.group_field or None
        measured = self._measured(given, field, group_field)
        if measured is None:
            return self._by_pixel_centres(given)
        if _few_are_mixed(measured) and not measured.values.any(axis=0).all():
            with suppress(InputError):  # polygons of a class that are narrower than a pixel
                return self._by_pixel_centres(given)
        if len(measured.leaders) > MOST_PLOTS:
            note(f"Drew {MOST_PLOTS:,} of the {len(measured):,} measured pixels, in squares.")
            return _whole(thinned(measured, MOST_PLOTS, self.settings.seed))
        return measured

    def _by_pixel_centres(self, given: LabelInput) -> Labels:
        labels = read_labels(given, self.view.tiles, self.settings.label_field or None)
        return self._usable(labels).present()

    def to_test_on(self, given: LabelInput, known: Labels, library: Library | None) -> Measurements:
        """Test measurements, from the column that `known` came from if the file has it."""
        try:
            test = self._measured(given, self.settings.label_field or known.field)
        except InputError:
            if self.settings.label_field and not library:
                raise
            test = self._measured(given, None)
        if test is None:
            raise InputError(
                "--test-labels only say which class a pixel is, and fractions are scored on true "
                "shares. Give finer polygons, a finer class map or columns of shares."
            )
        return test

    def _measured(
        self, given: LabelInput, field: str | None, group_field: str | None = None
    ) -> Measurements | None:
        target: Target = "number" if self.settings.target == "number" else "fractions"
        measured = read_measurements(given, self.view.tiles, target, field, group_field)
        usable = measured and _whole(self._usable(measured))
        assert usable is None or isinstance(usable, Measurements)
        return usable

    def _usable(self, labels: Labels) -> Labels:
        whole = joined(self.view)  # so that no draw depends on how the ground is cut
        labels = moved_back(whole, moved_onto(whole, on_data(labels, self.view)))
        return above(self.min_height, labels, self.view)


def _whole(labels: Labels) -> Labels:
    return labels.whole() if isinstance(labels, Measurements) and len(labels) else labels


def _plots(labels: Labels) -> int:
    return len(labels.leaders) if isinstance(labels, Measurements) else len(labels)


def _few_are_mixed(measured: Measurements) -> bool:
    is_mixed = measured.values.max(axis=1) < PURE_FROM
    enough = min(LEAST_MIXED * len(is_mixed), AMPLE_MIXED)
    return len(measured.classes) > 1 and is_mixed.sum() < enough


def _are_pure(measured: Measurements) -> bool:
    """Whether few are mixed, and each class is pure somewhere. A sparse cover never is."""
    return _few_are_mixed(measured) and bool(measured.values.max(axis=0).min() >= PURE_FROM)


def _pure_among(labels: Labels, view: View) -> Endmembers | None:
    """The labelled pixels' values, unless enough of them are measured mixtures."""
    if isinstance(labels, Measurements) and not _are_pure(labels):
        return None
    if not view.counts[HSI]:
        raise InputError(f"{labels.name} gives pure pixels, whose mixing needs a cube. Give --hsi.")
    note(f"Took {counted(len(labels), 'labelled pixel')} as pure, and learned from their mixtures.")
    labels = labels[balanced_draw(labels.target, seed=0)[:MOST_ENDMEMBERS]]
    values = np.empty((len(labels), sum(view.counts.values())), "float32")
    for tile, window, members in labels.windows(READ_SIDE):
        block, places = view.read(tile, window), labels.places(members, window)
        assert block
        values[members] = true_values_at(block, view, *places)
    shares = _one_hot(labels.target, labels.classes)
    if isinstance(labels, Measurements):
        shares = labels.value
    return Endmembers(labels.name, labels.classes, values, shares, view.counts[HSI], True)


def _of_library(library: Library) -> Endmembers:
    spectra, shares = library.spectra, _one_hot(library.target, library.classes)
    return Endmembers(library.name, library.classes, spectra, shares, spectra.shape[1], False)


def _one_hot(target: np.ndarray, classes: Classes) -> np.ndarray:
    return np.eye(len(classes), dtype="float32")[target]


def _any_ground(view: View, library: Library) -> Labels:
    """Pixels from all over the scene's sample, whose classes are not known."""
    places = [
        (part.tile, part.window.row + row, part.window.col + col)
        for part in view.sample
        for row, col in np.argwhere(part.valid)
    ]
    tile, row, col = np.array(places[:: len(places) // GROUND_PIXELS + 1]).T
    classes, field = library.classes, library.field
    return Labels(library.name, classes, view.tiles, tile, row, col, 0 * row, field=field)


def _require_enough(labels: Labels, pure: Endmembers | None) -> None:
    if pure:
        if len(pure.classes) < 2 or not len(pure.values):
            raise InputError(
                f"{pure.name} leaves fewer than two classes to mix. Fractions are shares of a "
                'whole, so add the other kinds of ground, even as one class such as "other".'
            )
        return
    assert isinstance(labels, Measurements)
    if _plots(labels) < FEWEST_PLOTS:
        raise InputError(
            f"{labels.name} leaves {counted(_plots(labels), 'measured place')} to learn from, and "
            f"{FEWEST_PLOTS} are needed. Measure more, on ground that the scene has data for."
        )
    if not np.ptp(labels.values, axis=0).any():
        raise InputError(
            f"Every measurement of {labels.name} is the same, so there is nothing to learn. "
            "Choose another --label-field, or measure other ground too."
        )
