"""Labels from polygons and points."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.vectors import SUGGESTED, Features, placed
from qiemamba.formats.vectors.values import MEASURE_WORDS, Cell, cleaned, is_fraction, named_with
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.class_column import (
    CLASS,
    TO_MAP_AMOUNTS,
    ClassCells,
    are_measurements,
    class_cells,
)
from qiemamba.labels.class_matching import NO_CLASS, folded, require_distinct
from qiemamba.labels.classes import HIGHEST_CODE, ChosenByCode, Classes
from qiemamba.labels.colours import COLOUR_COLUMNS, RGB_COLUMNS, colours_for, parse_colour
from qiemamba.labels.paired_columns import CodeNames, code_names
from qiemamba.limits import check_limit
from qiemamba.progress import note
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import listed

NOT_SUGGESTED = {None, 0, "False", "FALSE", "false", "no"}
PLACEHOLDERS = {"?", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "{}"}  # typed where no class is known
MOST_DECIMAL_CODES = 32  # such as CORINE's 3.1 and 3.2
FEWEST_STACKED = 6


@dataclass(frozen=True, eq=False)
class Drawn:
    """Features with a class each. `targets` are positions in `classes`, or -1."""

    features: Features
    classes: Classes
    targets: np.ndarray
    field: str | None
    has_codes: bool  # whether the user gave any, so that `#ignore=` can mean them

    @classmethod
    def of(
        cls,
        name: str,
        layers: Sequence[Features],
        tiles: Sequence[Tile],
        field: str | None,
        usual_field: str | None,
    ) -> "Drawn":
        """Without `tiles`, the features have no place, as the rows of a spectral library."""
        chosen = class_cells(name, layers, field, usual_field)
        features = Features.merged(name, [placed(one, tiles) if tiles else one for one in layers])
        paired = code_names(layers, chosen.field) if chosen.field else {}
        cells = _class_of_each(layers, chosen, paired)
        legend = _legend(_distinct(name, chosen.field, cells), paired)
        positions = {value: index for index, value in enumerate(legend.values())}
        targets = np.array([positions.get(cell, -1) for cell in cells], int)
        if unlabelled := np.sum(targets < 0):
            note(f"Skipped {unlabelled} features that have no class.")

        names = [str(value) for value in legend.values()]
        pixel_area = _pixel_area(tiles[0].grid) if tiles else 1
        pixels = np.nan_to_num(shapely.area(features.geometries)) / pixel_area
        sizes = np.bincount(targets + 1, pixels.clip(1), len(names) + 1)[1:]
        colours = colours_for(names, _own_colours(features, targets), sizes)
        textual = not paired and any(isinstance(value, str) for value in legend.values())
        chose_codes = any(isinstance(cell, int) for own in chosen.cells for cell in own)
        kind = ChosenByCode if paired and chose_codes else Classes
        classes = kind(tuple(legend), tuple(names), tuple(colours), textual)
        return cls(features, classes, targets, chosen.field, chose_codes or bool(paired))

    def refuse_stacked_points(self) -> None:
        """Stop if most points lie exactly on one of another class, as no two stems can."""
        points = self.features.are_points & (self.targets >= 0)
        if points.sum() < FEWEST_STACKED:
            return
        x, y = shapely.get_coordinates(self.features.geometries[points]).T
        targets = self.targets[points]
        _, first, place = np.unique(x + 1j * y, return_index=True, return_inverse=True)
        is_mixed = np.bincount(place, targets != targets[first[place]]) > 0
        if is_mixed[place].mean() > 0.5:
            raise implausible(
                f"Of the {len(place):,} points of {self.features.name}, {is_mixed[place].sum():,} "
                "have exactly the coordinates of a point of another class.",
                "these are their plots' coordinates, or each place is listed for several dates",
                "Give each its own place, or keep one row for each place.",
            )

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


def means_no_class(cell: Cell) -> bool:
    """Whether this is a blank, a negative code, or a word such as "Unclassified"."""
    if isinstance(cell, str):
        return folded(cell) in NO_CLASS or cell in PLACEHOLDERS
    return cell is None or (isinstance(cell, int) and cell < 0)


def group_names(values: np.ndarray) -> np.ndarray:
    """What a group column says of each feature, in one spelling. Empty where it says nothing."""
    return np.array(["" if cell is None else folded(str(cell)) for cell in cleaned(values)], object)


def _pixel_area(grid: Grid) -> float:
    return abs(grid.transform.determinant)


def _class_of_each(layers: Sequence[Features], chosen: ClassCells, paired: CodeNames) -> list[Cell]:
    """Each feature's class, by its name where it has one. None where it is unlabelled."""
    by_layer = []
    for layer, cells in zip(layers, chosen.cells, strict=True):
        ignored = {folded(paired.get(code, str(code))) for code in layer.ignored}
        codes = {cell for cell in cells if isinstance(cell, int) and cell > 0}
        if paired and codes.issubset(paired):
            ignored.add("0")  # a shapefile's blank, where it is the one code without a name
        meanings = {cell: _meaning(cell, paired, ignored) for cell in set(cells)}
        by_layer.append([meanings[cell] for cell in cells])
    if not paired:
        _refuse_codes_beside_names(layers, by_layer)
    return _spelt_alike(layers, by_layer)


def _meaning(cell: Cell, paired: CodeNames, ignored: set[str]) -> Cell:
    if isinstance(cell, int):
        cell = paired.get(cell, cell)
    return None if means_no_class(cell) or folded(str(cell)) in ignored else cell


def _refuse_codes_beside_names(layers: Sequence[Features], by_layer: list[list[Cell]]) -> None:
    """Nothing says which code of one file is which name of another."""
    files: dict[type, str] = {}
    for layer, cells in zip(layers, by_layer, strict=True):
        values = set(cells) - {None}
        kinds = set(map(type, values))
        if len(kinds) == 1 and len(values) > 1 and not layer.find(SUGGESTED):
            files[kinds.pop()] = f"{layer.name} ({listed(sorted(map(str, values)), 3)})"
    if int in files and str in files:
        raise InputError(
            f"{files[int]} has codes and {files[str]} has names, so their classes cannot be "
            "matched. Use codes in both, or names in both."
        )


def _spelt_alike(layers: Sequence[Features], by_layer: list[list[Cell]]) -> list[Cell]:
    """All layers' cells end to end, with each name spelt as the first file spells it."""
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
    """Sorted names, or codes."""
    distinct: list[Any] = sorted(set(cells) - {None})
    unfit = [v for v in distinct if not isinstance(v, str) and (v % 1 or v > HIGHEST_CODE)]
    decimals = [value for value in distinct if is_fraction(value)]
    if len(decimals) > MOST_DECIMAL_CODES or named_with(field or "", MEASURE_WORDS):
        unfit += decimals  # a table holds its measurements as text
    if unfit:
        raise InputError(
            f"The column {field} of {name} holds fractions or huge numbers, such as {unfit[0]}. "
            f"Choose a column of names or class codes with --label-field. {TO_MAP_AMOUNTS}"
        )
    if field and are_measurements(field, cells):
        raise InputError(
            f"The column {field} of {name} holds {len(distinct):,} different numbers, which look "
            f"like measurements. {TO_MAP_AMOUNTS} If they are classes, rename it to {CLASS}."
        )
    check_limit(name, "classes", len(distinct), "Choose another --label-field.")
    return distinct


def _legend(distinct: list[Any], paired: CodeNames) -> dict[int, Any]:
    """Each class by its code, in order. A name that was given no code takes the next one."""
    if not any(isinstance(value, str) for value in distinct):
        return {code: code for code in distinct}
    known = {folded(name): code for code, name in paired.items()}
    if paired:
        known |= {name: int(name) for name in distinct if name.isdecimal()}
    fresh = itertools.count(max(known.values(), default=0) + 1)
    codes = [known[folded(name)] if folded(name) in known else next(fresh) for name in distinct]
    return dict(sorted(zip(codes, distinct, strict=True)))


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
