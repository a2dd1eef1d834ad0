"""What a file of labels holds at one moment, read as `train` will read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from qiemamba.errors import reading
from qiemamba.formats.vectors import SUGGESTED, Features
from qiemamba.geo.grid import Tile
from qiemamba.labeller.geopackage import FeatureTable, all_decoded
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


@dataclass(frozen=True, eq=False)
class Contents:
    tiles: Sequence[Tile]
    keys: np.ndarray  # of each feature's row
    drawn: Drawn
    legend: dict[str, str]  # colours by name, in the order that the page lists them

    @classmethod
    def read(
        cls, table: FeatureTable, path: Path, column: str, tiles: Sequence[Tile]
    ) -> "Contents":
        wanted = [column, SUGGESTED, design.COLUMN, *COLOUR_COLUMNS, *RGB_COLUMNS]
        layer = layer_of(table, path, wanted)
        layer.fields.setdefault(column, layer.column(column))  # the first edit will add it
        drawn = Drawn.of(str(path), [layer], tiles, column, None)
        spelt = {folded(name): name for name in drawn.classes.names}  # the rows' spelling holds
        legend = {spelt.get(folded(name), name): own for name, own in table.legend().items()}
        for _, name, colour in drawn.classes.legend:
            taken = legend.values()
            legend.setdefault(name, next(spare_colours(taken)) if colour in taken else colour)
        classes = replace(
            drawn.classes, colours=tuple(map(legend.__getitem__, drawn.classes.names))
        )
        return cls(tiles, layer.fields[table.key], replace(drawn, classes=classes), legend)

    @property
    def features(self) -> Features:
        return self.drawn.features

    @cached_property
    def names(self) -> np.ndarray:
        """Each feature's class, or None."""
        return np.array([*self.drawn.classes.names, None], object)[self.drawn.targets]

    @cached_property
    def is_sample(self) -> bool:
        """Whether `sample` drew these points, so that they must be filled in blind."""
        return bool(design.read_tickets(self.features))

    @cached_property
    def labels(self) -> Labels | None:
        """None if no label lies on the scene."""
        files = LabelFiles(self.features.name, self.drawn.classes, self.tiles, self.drawn, [])
        near = (self.features.near(tile.grid) for tile in self.tiles)
        if not any(np.any(self.drawn.targets[features] >= 0) for features in near):
            return None
        return files.whole() or None

    @cached_property
    def counts(self) -> dict[str, int]:
        """Labelled pixels by class."""
        counts = dict.fromkeys(self.legend, 0)
        if self.labels:
            counts.update(
                zip(self.drawn.classes.names, self.labels.once().counts.tolist(), strict=True)
            )
        return counts
