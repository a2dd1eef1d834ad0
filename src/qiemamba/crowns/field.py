"""Trees as a survey gives them: stems as points or crowns as polygons, with their measurements."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.source import Z_UNITS
from qiemamba.formats.vectors import Features
from qiemamba.formats.vectors.values import words
from qiemamba.geo.grid import Tile
from qiemamba.labels.measured_columns import numbers_in
from qiemamba.rules.declared import leave_out
from qiemamba.wording import counted

HEIGHT_WORDS = {"height", "ht", "h", "hgt"}
DIAMETER_WORDS = {"dbh", "diameter", "diam", "dia", "bhd", "girth", "gbh"}
METRES_A_UNIT = Z_UNITS | dict.fromkeys(["feet", "foot"], Z_UNITS["ft"])
# Only these may stand beside them, since a crown, a crown's base and an antenna have heights too.
QUALIFIERS = {
    "tree", "stem", "total", "tot", "top", "field", "in", "inch", "inches", "metres", "meters",
    *METRES_A_UNIT,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class FieldTrees:
    """What was not measured is NaN."""

    features: Features
    height_column: str | None
    height_m: np.ndarray
    diameter: np.ndarray  # in any unit

    @classmethod
    def of(cls, features: Features, predicted: Collection[str] = ()) -> "FieldTrees":
        """A height that is to be `predicted` is not read: pairs chosen by it would flatter it."""
        height = _column_of(features, HEIGHT_WORDS)
        height = None if height in predicted else height
        unit = next(filter(None, map(METRES_A_UNIT.get, words(height or ""))), 1.0)
        diameter = _column_of(features, DIAMETER_WORDS)
        return cls(features, height, unit * _sizes(features, height), _sizes(features, diameter))

    def on(self, tiles: Sequence[Tile]) -> np.ndarray:
        """Which of the trees stand on the tiles."""
        inside = np.zeros(len(self.features), bool)
        for tile in tiles:
            inside[self.features.covered(tile.grid).feature] = True
        return inside

    @cached_property
    def distinct(self) -> np.ndarray:
        """One row for each point or polygon: of a tree's several stems or visits, the largest."""
        features = self.features
        dimensions = shapely.get_dimensions(features.geometries)
        is_tree = features.are_points | (dimensions == 2)
        if not is_tree.any():
            raise InputError(
                f"{features.name} has no single point and no polygon. Give each tree a row of its "
                "own, with its stem as a point or its crown as a polygon."
            )
        if others := np.sum(~is_tree & (dimensions >= 0)):
            leave_out("lines and groups of points, which are no tree", [counted(others, "row")])
        largest_first = np.lexsort([-self.height_m, -self.diameter])  # and NaN last
        rows = largest_first[is_tree[largest_first]]
        written = shapely.to_wkb(features.geometries[rows])
        return np.sort(rows[np.unique(written, return_index=True)[1]])


def has_tree_sizes(features: Features) -> bool:
    return any(_column_of(features, names) for names in (HEIGHT_WORDS, DIAMETER_WORDS))


def _column_of(features: Features, names: set[str]) -> str | None:
    named = (column for column in features.fields if set(words(column)) - QUALIFIERS)
    return next((column for column in named if set(words(column)) - QUALIFIERS <= names), None)


def _sizes(features: Features, column: str | None) -> np.ndarray:
    """They only help in pairing, so a column that cannot be read is no reason to stop."""
    values = np.full(len(features), np.nan)
    try:
        values = numbers_in(features, column) if column else values
    except InputError:
        leave_out("sizes that are not all plain numbers", [f"the column {column}"])
    return np.where(values > 0, values, np.nan)
