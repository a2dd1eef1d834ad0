"""Labels from polygons and points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.vectors import SUGGESTED, Features, placed
from qiemamba.formats.vectors.values import Cell, cleaned
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.class_column import class_cells
from qiemamba.labels.class_matching import folded, require_distinct
from qiemamba.labels.classes import HIGHEST_CODE, Classes
from qiemamba.labels.colours import COLOUR_COLUMNS, RGB_COLUMNS, colours_for, parse_colour
from qiemamba.limits import check_limit
from qiemamba.progress import note

NOT_SUGGESTED = {None, 0, "False", "FALSE", "false", "no"}


@dataclass(frozen=True, eq=False)
class Drawn:
    """Features with a class each. `targets` are positions in `classes`, or -1."""

    features: Features
    classes: Classes
    targets: np.ndarray
    field: str | None

    @classmethod
    def of(
        cls,
        name: str,
        layers: Sequence[Features],
        tiles: Sequence[Tile],
        field: str | None,
        usual_field: str | None,
    ) -> "Drawn":
        chosen = class_cells(name, layers, field, usual_field)
        features = Features.merged(name, [placed(layer, tiles) for layer in layers])
        cells = _spelt_alike(layers, chosen.cells)
        distinct = _distinct(name, chosen.field, cells)
        positions = {value: index for index, value in enumerate(distinct)}
        targets = np.array([positions.get(cell, -1) for cell in cells], int)
        if unlabelled := np.sum(targets < 0):
            note(f"Skipped {unlabelled} features that have no class.")

        names = [str(value) for value in distinct]
        pixels = np.nan_to_num(shapely.area(features.geometries)) / _pixel_area(tiles[0].grid)
        sizes = np.bincount(targets + 1, pixels.clip(1), len(names) + 1)[1:]
        colours = colours_for(names, _own_colours(features, targets), sizes)
        if any(isinstance(value, str) for value in distinct):
            classes = Classes.from_names(names, colours)
        else:
            classes = Classes(tuple(distinct), tuple(names), tuple(colours))
        return cls(features, classes, targets, chosen.field)

    def numbered(self, classes: Classes, positions: Sequence[int]) -> "Drawn":
        """With each class at its place among `classes`."""
        return replace(self, classes=classes, targets=np.array([*positions, -1])[self.targets])

    def claims(self, grid: Grid) -> np.ndarray:
        """Rows of row, col, target and feature, with a column for each labelled pixel."""
        feature, row, col = self.features.covered(grid)
        claims = np.stack([row, col, self.targets[feature], feature], dtype="int32")
        return claims.compress(claims[2] >= 0, axis=1)

    @property
    def suggested(self) -> bool:
        marks = self.features.column(SUGGESTED)[self.targets >= 0]
        return not NOT_SUGGESTED.issuperset(cleaned(set(marks)))


def group_names(values: np.ndarray) -> np.ndarray:
    """What a group column says of each feature, in one spelling. Empty where it says nothing."""
    return np.array(["" if cell is None else folded(str(cell)) for cell in cleaned(values)], object)


def _pixel_area(grid: Grid) -> float:
    return abs(grid.transform.determinant)


def _spelt_alike(layers: Sequence[Features], by_layer: list[list[Cell]]) -> list[Cell]:
    """The cells end to end. Among names, numbers are names, and the first file's spelling holds."""
    cells = [cell for own in by_layer for cell in own]
    if not any(isinstance(cell, str) for cell in cells):
        return cells
    by_file: dict[str, dict[str, None]] = {}
    for layer, own in zip(layers, by_layer, strict=True):
        by_file.setdefault(layer.name, {}).update({str(c): None for c in own if c is not None})
    first: dict[str, str] = {}
    spelling: dict[str, str] = {}
    for file, names in by_file.items():
        require_distinct(names, file)
        spelling |= {name: first.setdefault(folded(name), name) for name in names}
    if pairs := [f"{name} = {usual}" for name, usual in spelling.items() if name != usual]:
        note(f"Matched classes across case and spacing: {', '.join(pairs)}.")
    return [None if cell is None else spelling[str(cell)] for cell in cells]


def _distinct(name: str, field: str | None, cells: list[Cell]) -> list[Any]:
    """Sorted names, or codes. A negative code is no class."""
    distinct: list[Any] = sorted(set(cells) - {None})
    check_limit(name, "classes", len(distinct), "Choose another --label-field.")
    if any(isinstance(value, str) for value in distinct):
        return distinct
    if unfit := [value for value in distinct if isinstance(value, float) or value > HIGHEST_CODE]:
        raise InputError(
            f"The column {field} of {name} holds fractions or huge numbers, such as {unfit[0]}. "
            "Choose a column of names or class codes with --label-field."
        )
    return [code for code in distinct if code >= 0]


def _own_colours(features: Features, targets: np.ndarray) -> dict[int, str]:
    """The first colour that each class is given, unless an earlier class has taken it."""
    name = next(filter(None, map(features.find, COLOUR_COLUMNS)), None)
    if name:
        written = [str(value) for value in features.fields[name]]
    elif all(map(features.find, RGB_COLUMNS)):
        parts = zip(*(cleaned(features.column(part)) for part in RGB_COLUMNS), strict=True)
        written = [",".join(map(str, rgb)) for rgb in parts]
    else:
        return {}
    colours: dict[int, str] = {}
    for target, text in dict.fromkeys(zip(targets.tolist(), written, strict=True)):
        colour = parse_colour(text)
        if colour and target >= 0 and colour not in colours.values():
            colours.setdefault(target, colour)
    return colours
