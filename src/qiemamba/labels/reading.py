"""The one way in for labels: any mix of rasters, polygons and points, read a window at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.vectors import off_scene
from qiemamba.formats.vectors.values import named_as_class
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.indexing import connected_components
from qiemamba.labels.class_column import BY_TITLE, CLASS
from qiemamba.labels.classes import Classes
from qiemamba.labels.from_rasters import READ_SIDE, Painted, painted_labels
from qiemamba.labels.from_vectors import Drawn, group_names
from qiemamba.labels.inputs import open_files
from qiemamba.labels.pixels import Labels, class_counts
from qiemamba.progress import note, stop_if_cancelled
from qiemamba.rules.declared import leave_out
from qiemamba.rules.given import refuse_unused
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import listed

NO_FEATURE = -1  # of a raster's pixel
MOST_UNNAMED_CLASSES = 150
RASTER_COLUMNS = (CLASS, "value")  # as a label field, these ask for what a raster gives anyway


def read_labels(
    given: Any,
    tiles: Sequence[Tile],
    field: str | None = None,
    group_field: str | None = None,
    usual_field: str | None = None,
    redraw: "Callable[[LabelFiles], LabelFiles] | None" = None,
) -> Labels:
    """`usual_field` is tried for the class, if `field` is not given, before a column is guessed.

    `redraw` may change the ground that features label. Their own shapes stay in `features`.
    """
    if isinstance(given, Labels):
        return given
    files = LabelFiles.open(given, tiles, field, usual_field)
    labels = (redraw(files) if redraw else files).whole(group_field)
    _refuse_hundreds_of_classes(labels)
    return replace(labels, features=files.drawn.features) if files.drawn else labels


def refuse_unused_field(field: str | None, *read: "Labels | LabelFiles | None") -> None:
    """Stop at a `--label-field` for which none of the labels that a call has `read` has columns."""
    asks = field and field.lower() not in (*BY_TITLE, *RASTER_COLUMNS)
    if asks and not any(labels.field for labels in read if labels is not None):
        refuse_unused([f"--label-field {field}"], "the labels are a raster, which has no columns")


def no_group_column(raster: str) -> InputError:
    return InputError(f"{raster} is a raster, which has no columns. Leave out --group-field.")


def _refuse_hundreds_of_classes(labels: Labels) -> None:
    """So many are believed only of a raster that names them, or a column that is named for them."""
    present = np.flatnonzero(labels.counts).tolist()
    if len(present) <= MOST_UNNAMED_CLASSES:
        return
    names = listed([labels.classes.names[at] for at in present], 3)
    if labels.field and not named_as_class(labels.field):
        raise implausible(
            f"The column {labels.field} of {labels.name} gives {len(present):,} classes: {names}.",
            "it holds ids or measurements",
            f"Choose another --label-field. If these are classes, rename the column to {CLASS}.",
        )
    if not labels.field and not any(map(labels.classes.is_named, present)):
        raise implausible(
            f"{labels.name} has {len(present):,} classes: {names}.",
            "it is an image, or holds heights or the ids of segments",
            "Give a raster of class codes. If these are classes, name them in the raster.",
        )


def in_groups_of(labels: Labels, given: Any, group_field: str) -> np.ndarray:
    """Which labels share a group with some feature of the other labels, which are `given`."""
    if labels.feature_group_names is None or isinstance(given, Labels):
        return np.zeros(len(labels), bool)
    layers, _ = open_files(Source.of(given), labels.tiles)
    grouped = [layer for layer in layers if layer.find(group_field)]
    if not grouped:
        columns = listed(list(dict.fromkeys(name for layer in layers for name in layer.fields)), 30)
        raise InputError(
            f"{Source.of(given)} has no column {group_field} ({columns or 'it has none'}), so its "
            "groups cannot be kept out of training. Add that column, or leave out --group-field."
        )
    theirs = {name for layer in grouped for name in group_names(layer.column(group_field))} - {""}
    shared = np.array([name in theirs for name in labels.feature_group_names])
    return np.isin(labels.group, labels.group[shared[labels.feature]])


@dataclass(frozen=True, eq=False)
class LabelledWindow:
    """The labels in one window of a tile."""

    labels: Labels
    tile: int
    window: Window
    twins: np.ndarray  # (2, n): features that give a pixel the same class
    disputed: int  # pixels that two classes claim, and that are left out


@dataclass(frozen=True, eq=False)
class LabelFiles:
    """Labels whose classes are known, and whose pixels are still to be read."""

    name: str
    classes: Classes
    tiles: Sequence[Tile]
    drawn: Drawn | None
    painted: Sequence[Painted]

    @classmethod
    def open(
        cls,
        given: Any,
        tiles: Sequence[Tile],
        field: str | None = None,
        usual_field: str | None = None,
    ) -> "LabelFiles":
        with open_input(given, "labels") as source:
            name = str(source)
            layers, rasters = open_files(source, tiles)
            drawn = Drawn.of(name, layers, tiles, field, usual_field) if layers else None
            painted = painted_labels(rasters, tiles, by_title=str(field).lower() in BY_TITLE)
            if drawn:
                drawn.refuse_stacked_points()
                if drawn.has_codes:
                    for item in source.items:
                        item.use("ignore")  # it came with each layer
        parts = [part for part in (*painted, drawn) if part and len(part.classes)]
        if not parts and drawn:
            raise InputError(
                f"The column {drawn.field} of {name} holds nothing. Fill it in, or choose a "
                "column of names or class codes with --label-field."
            )
        if not parts:
            raise InputError(f"{name} has no labelled pixel. Give classes codes of 1 or more.")
        parts.sort(key=lambda part: part.classes.textual)  # the user's own codes come first
        classes, codes = parts[0].classes, {parts[0]: np.array(parts[0].classes.codes)}
        for part in parts[1:]:
            classes, positions = classes.joined(part.classes, name)
            codes[part] = np.array(classes.codes)[positions]
        places = {part: classes.positions(own).tolist() for part, own in codes.items()}
        return cls(
            name,
            classes,
            tiles,
            drawn and drawn.numbered(classes, places.get(drawn, [])),
            [part.numbered(classes, places[part]) for part in painted if part in places],
        )

    def whole(self, group_field: str | None = None) -> Labels:
        if group_field and not self.drawn:
            raise no_group_column(self.name)
        return self.gathered(self.pieces(), group_field)

    @property
    def field(self) -> str | None:
        """The column that held the classes."""
        return self.drawn.field if self.drawn else None

    @property
    def suggested(self) -> bool:
        return self.drawn is not None and self.drawn.suggested

    @property
    def corrected(self) -> int:
        return self.drawn.features.corrected if self.drawn else 0

    def within(self, tile: int, window: Window) -> Labels:
        return self._piece(tile, window, self._claims(tile, window)).labels

    def pieces(self) -> Iterator[LabelledWindow]:
        """Every window that has labels. What was left out is noted at the end."""
        disputed, found = 0, False
        claimed, kept = np.zeros((2, len(self.classes)), bool)
        met = np.zeros(len(self.drawn.features) + 1 if self.drawn else 1, bool)
        for index, tile in enumerate(self.tiles):
            for window in tile.grid.window.pieces(READ_SIDE, READ_SIDE):
                stop_if_cancelled()
                claims = self._claims(index, window)
                if claims.size:
                    found, met[claims[3]] = True, True
                    piece = self._piece(index, window, claims)
                    disputed += piece.disputed
                    claimed[claims[2]], kept[piece.labels.target] = True, True
                    yield piece
        if not found:
            raise self._off_scene()
        self._note_strays(met[:-1])
        if disputed:
            note(f"Left {disputed} pixels unlabelled that two classes claim.")
        lost = [self.classes.names[at] for at in np.flatnonzero(claimed & ~kept)]
        leave_out("classes whose every pixel another class claims too", lost)

    def gathered(self, pieces: Iterable[LabelledWindow], group_field: str | None = None) -> Labels:
        """Pieces as one list, in reading order, with their groups."""
        pieces = list(pieces)
        labels = Labels.joined([piece.labels for piece in pieces])
        labels = labels[np.argsort(labels.squares(1), kind="stable")]
        if not self.drawn:
            return replace(labels, feature=None)
        feature, count = np.array(labels.feature), len(self.drawn.features)
        if np.any(painted := feature == NO_FEATURE):  # each region counts as one more feature
            feature[painted] = count + labels[painted].group
        regions = max(feature.max(initial=0) + 1 - count, 0)
        pairs = [piece.twins for piece in pieces]  # overlapping twins are one group
        names = None
        if group_field:
            names = np.append(group_names(self.drawn.features.require(group_field)), [""] * regions)
            pairs.append(namesakes(names))
        return replace(
            labels,
            feature=feature,
            features=self.drawn.features,
            feature_groups=connected_components(count + regions, *np.concatenate(pairs, axis=1)),
            feature_points=np.pad(self.drawn.features.are_points, (0, regions)),
            feature_group_names=names,
            suggested=self.suggested,
            field=self.drawn.field,
        )

    def _claims(self, tile: int, window: Window) -> np.ndarray:
        """A window's labelled pixels as (4, n): row, col, target and feature. They may repeat."""
        grid = self.tiles[tile].grid.part(window)
        claims = [self.drawn.claims(grid)] if self.drawn else []
        for part in self.painted:
            for targets in part.targets(grid):
                rows, cols = np.nonzero(targets >= 0)
                columns = rows, cols, targets[rows, cols], np.full(len(rows), NO_FEATURE)
                claims.append(np.stack(columns, dtype="int32"))
        return np.concatenate(claims, axis=1) if claims else np.zeros((4, 0), int)

    def _piece(self, tile: int, window: Window, claims: np.ndarray) -> LabelledWindow:
        """The labels with each pixel once. One that is claimed by two classes is left out."""
        row, col, target, feature = claims.astype("int32", copy=False)
        place = row * window.cols + col
        columns = np.full_like(row, tile), row + window.row, col + window.col, target, feature
        labels = Labels(self.name, self.classes, self.tiles, *columns)
        if not len(place) or np.all(np.diff(np.sort(place))):
            return LabelledWindow(labels, tile, window, np.zeros((2, 0), int), 0)
        _, first, pixel = np.unique(place, return_index=True, return_inverse=True)
        leader = first[pixel]
        agrees = target == target[leader]
        kept = first[np.bincount(pixel, ~agrees) == 0]
        twins = agrees & (feature != feature[leader]) & (feature != NO_FEATURE)
        pairs = np.unique(np.stack([feature[twins], feature[leader[twins]]]), axis=1)
        return LabelledWindow(labels[kept], tile, window, pairs, len(first) - len(kept))

    def _note_strays(self, met: np.ndarray) -> None:
        if self.drawn:
            drawn = ~shapely.is_missing(self.drawn.features.geometries)
            strays = self.drawn.targets[drawn & ~met & (self.drawn.targets >= 0)]
            if len(strays):
                note(f"Dropped features off the scene ({class_counts(self.classes, strays)}).")

    def _off_scene(self) -> InputError:
        tile = self.tiles[0]
        if self.drawn and not self.painted:
            return off_scene(self.drawn.features, tile)
        return InputError(
            f"No label of {self.name} lies on the scene: it covers "
            f"{self.painted[0].rasters[0].grid}, and {tile.name} covers {tile.grid}. "
            "Give labels of the same ground."
        )


def namesakes(names: np.ndarray) -> np.ndarray:
    """Pairs of features, as (2, n), that link all those with one name."""
    named = np.flatnonzero(names != "")
    _, first, name = np.unique(names[named], return_index=True, return_inverse=True)
    return np.stack([named, named[first[name]]])
