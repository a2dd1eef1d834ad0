"""What a file of labels holds at one moment, read as `train` will read it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from qiemamba.cache import digest
from qiemamba.errors import InputError, reading
from qiemamba.formats.vectors import SUGGESTED, Features
from qiemamba.formats.vectors.features import DOUBTED
from qiemamba.formats.vectors.values import cleaned
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labeller.geopackage import FeatureTable, all_decoded
from qiemamba.labeller.history import Legend
from qiemamba.labels import design
from qiemamba.labels.class_matching import folded
from qiemamba.labels.colours import COLOUR_COLUMNS, RGB_COLUMNS, spare_colours
from qiemamba.labels.from_vectors import Drawn
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import LabelFiles


def layer_of(table: FeatureTable, path: Path, columns: Sequence[str]) -> Features:
    """With the key first among the fields, and those of `columns` that the table has."""
    names = list(dict.fromkeys([table.key, *filter(None, map(table.find, columns))]))
    rows = table.select([table.geometry, *names])
    blobs, *cells = np.array(rows, object).reshape(len(rows), len(names) + 1).T
    with reading(path, "polygons or points"):
        shapes = shapely.force_2d(all_decoded(blobs))
    return Features(str(path), shapes, dict(zip(names, cells, strict=True)), table.crs, table.name)


def class_key(name: str) -> str:
    """What is the same for all the names that are read as one class, such as 007 and 7."""
    return folded(str(cleaned([name])[0]))


@dataclass(frozen=True, eq=False)
class Contents:
    tiles: Sequence[Tile]
    keys: np.ndarray  # of each feature's row
    drawn: Drawn
    spellings: list[str]  # of each of `drawn.classes`, as the file writes it
    legend: Legend
    checksums: dict[int, set[str]]  # of the rows that the page drew, by key

    @classmethod
    def read(
        cls, table: FeatureTable, path: Path, column: str, tiles: Sequence[Tile]
    ) -> "Contents":
        designs = [name for name in table.types if design.COLUMN in name.lower()]
        marks = [SUGGESTED, DOUBTED, *designs]
        layer = layer_of(table, path, [column, *marks, *COLOUR_COLUMNS, *RGB_COLUMNS])
        layer.fields.setdefault(column, layer.column(column))  # the first edit will add it
        drawn = Drawn.of(str(path), [layer], tiles, column, None)
        spellings = _spellings(drawn, layer.fields[column])
        legend = _legend(table.legend(), spellings, drawn.classes.colours)
        classes = replace(drawn.classes, colours=tuple(legend[name] for name in spellings))
        keys = layer.fields[table.key]
        return cls(tiles, keys, replace(drawn, classes=classes), spellings, legend, table.drawn())

    @property
    def features(self) -> Features:
        return self.drawn.features

    @cached_property
    def names(self) -> np.ndarray:
        """Each feature's class, or None."""
        return np.array([*self.spellings, None], object)[self.drawn.targets]

    @cached_property
    def feature_counts(self) -> Counter[str | None]:
        return Counter(self.names)

    @cached_property
    def has_surveyed(self) -> bool:
        """Whether it has features that the page did not draw."""
        return not self.checksums.keys() >= set(self.keys)

    def feature(self, key: int) -> int:
        """The position of a row among the features."""
        found = np.flatnonzero(self.keys == key)
        if not len(found):
            raise InputError("That feature is no longer in the file.")
        return int(found[0])

    def class_at(self, pixel: Grid) -> str | None:
        """The label of a grid's one pixel."""
        names = (self.names[feature] for feature, *_ in self.features.cover(pixel))
        return next(filter(None, names), None)

    @cached_property
    def point_numbers(self) -> dict[int, int]:
        """By feature, the number of each point that `sample` drew."""
        tickets = design.read_tickets(self.features)
        return {feature: ticket.point for feature, ticket in tickets.items()}

    @property
    def is_sample(self) -> bool:
        """Whether `sample` drew these points, so that they must be filled in blind."""
        return bool(self.point_numbers)

    @cached_property
    def labels(self) -> Labels | None:
        """None if no label lies on the scene."""
        files = LabelFiles(self.features.name, self.drawn.classes, self.tiles, self.drawn, [])
        near = (self.features.near(tile.grid) for tile in self.tiles)
        if not any(np.any(self.drawn.targets[features] >= 0) for features in near):
            return None
        return files.whole() or None

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any pixel's class, and with nothing else."""
        if not self.labels:
            return ""
        columns = np.stack([self.labels.tile, self.labels.row, self.labels.col, self.labels.target])
        return digest(columns[:, np.lexsort(columns)].tobytes(), self.labels.classes.names)

    @cached_property
    def counts(self) -> dict[str, int]:
        """Labelled pixels by class."""
        counts = dict.fromkeys(self.legend, 0)
        if self.labels:
            counts.update(zip(self.spellings, self.labels.once().counts.tolist(), strict=True))
        return counts


def _spellings(drawn: Drawn, cells: np.ndarray) -> list[str]:
    """The classes' names. A code that is written as text, such as 007, keeps its zeros."""
    first = dict(zip(drawn.targets[::-1].tolist(), cells[::-1], strict=True))
    return [
        first[at] if isinstance(first.get(at), str) and name.isdecimal() else name
        for at, name in enumerate(drawn.classes.names)
    ]


def _legend(saved: Legend, names: Sequence[str], colours: Sequence[str]) -> Legend:
    """The classes that were saved, spelt as the rows spell them, and then the rows' others."""
    spelt = {class_key(name): name for name in names}
    legend = {spelt.get(class_key(name), name): colour for name, colour in saved.items()}
    for name, colour in zip(names, colours, strict=True):
        taken = legend.values()
        legend.setdefault(name, next(spare_colours(taken)) if colour in taken else colour)
    return legend
