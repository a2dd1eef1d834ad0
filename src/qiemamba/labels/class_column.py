"""Finding where features keep their class: in a column, or in the name of their file or layer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from qiemamba.errors import InputError
from qiemamba.formats.vectors import SUGGESTED, Features, require_one_layer
from qiemamba.formats.vectors.features import DOUBTED
from qiemamba.formats.vectors.values import (
    CLASS_WORDS,
    MEASURE_WORDS,
    PLACE_WORDS,
    REMARK_WORDS,
    Cell,
    cleaned,
    is_fraction,
    named_as_class,
    named_as_counter,
    named_as_id,
    named_with,
    words,
)
from qiemamba.labels.class_matching import folded
from qiemamba.labels.colours import COLOUR_COLUMNS, RGB_COLUMNS
from qiemamba.labels.paired_columns import partner_of
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import listed

CLASS = "class"  # the column that our own commands write
BY_TITLE = ("file", "layer", "folder")  # as a label field, these ask for a class for each
MEASURES = {"shape length", "shape leng", "shape area"}  # ArcGIS adds these to every layer
MAPPED_WORDS = {"classified", "predicted", "prediction", "pred", "mapped"}  # a map's own answers
SPLIT_WORDS = {"train", "training", "test", "testing", "val", "valid", "validation"}
DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d.*|\d\d?[-/.]\d\d?[-/.]\d{4}.*")
DEFAULT_NAMES = re.compile("(untitled|unnamed)?(polygon|placemark|point|path|roi)?")
# A column whose values hardly repeat is taken for classes only if it has at most this many.
MOST_UNREPEATED = {"numbers": 4, "words": 16, "said to be classes": 32}
JOIN = "If the classes are in another table, add #join=TABLE.csv to the name of the labels."
TO_MAP_AMOUNTS = (
    "To map measurements, train with --target number, or --target fractions for shares."
)
MOST_CODES_OF_A_MEASURE = 12  # in a column that is named like one, such as age or height
MOST_SCATTERED_CODES = 16


@dataclass(frozen=True)
class ClassCells:
    cells: list[list[Cell]]  # the class of each feature of each layer
    field: str | None


def class_cells(
    name: str, layers: Sequence[Features], field: str | None, usual: str | None
) -> ClassCells:
    """`field` is the column that the user named, and `usual` the one to try before guessing."""
    if field is None and usual and any(layer.find(usual) for layer in layers):
        field = usual
    if field and not any(layer.find(field) for layer in layers):
        if field.lower() in BY_TITLE:
            return ClassCells([_title_cells(layer) for layer in layers], None)
        raise InputError(f"{name} has no column {field!r}. Choose from: {_listing(layers)}. {JOIN}")
    ours = [layer for layer in layers if _has_our_column(layer)]
    others = [layer for layer in layers if not _has_our_column(layer)]
    if field is None and _one_class_each(others, beside=ours):
        require_one_layer(ours)
        take_as_classes([layer.title for layer in others], "file, layer or folder")
        cells = {layer: _title_cells(layer) for layer in others}
        cells |= {layer: _column_cells(layer, CLASS) for layer in ours}
        return ClassCells([cells[layer] for layer in layers], None)
    if field is None:
        require_one_layer(layers)
        field = _only_candidate(name, others) if others else CLASS
    require_one_layer([layer for layer in layers if layer.find(field)])
    by_layer = [_column_cells(layer, field) for layer in layers]
    _account_for_layers_without(field, layers, by_layer)
    return ClassCells(by_layer, field)


def take_as_classes(titles: Sequence[str], kind: str) -> None:
    """Note that each file is one class, or stop if they are named like parts of one set."""
    titles = list(dict.fromkeys(titles))
    stems = [stem for stem in map(_stem, titles) if stem and not named_as_class(stem)]
    is_numbered = len(set(stems)) < len(stems)  # such as plot1 and plot2
    splits = {frozenset(SPLIT_WORDS.intersection(words(title))) for title in titles}
    if is_numbered or len(splits - {frozenset()}) > 1:
        raise InputError(
            f"Nothing tells classes apart in {listed(titles)}, and those names do not look like "
            f"classes. If each {kind} is one class, say --label-field file. Otherwise give each "
            f"class a code or a name of its own. {JOIN}"
        )
    note(f"Took each {kind} as one class: {listed(titles)}.")


def are_measurements(column: str, cells: Sequence[Cell]) -> bool:
    """Whether whole numbers are amounts: by their name, or as many that seldom repeat."""
    numbers = [cell for cell in cells if cell is not None]
    if named_as_class(column) or named_as_id(column) or any(isinstance(n, str) for n in numbers):
        return False
    distinct = set(numbers)
    if named_with(column, MEASURE_WORDS):
        return len(distinct) > MOST_CODES_OF_A_MEASURE
    is_numbering = distinct <= set(range(len(distinct) + 2))  # as when each class has one polygon
    return len(distinct) > max(MOST_SCATTERED_CODES, len(numbers) / 3) and not is_numbering


def _has_our_column(layer: Features) -> bool:
    """Whether the layer has `class`, other than as a rank beside `phylum`, as in GBIF's records."""
    return bool(layer.find(CLASS)) and not layer.find("phylum")


def _column_cells(layer: Features, field: str) -> list[Cell]:
    """The cells of the column `field` or, in a layer without it, of the column `class`."""
    column = layer.find(field) or layer.find(CLASS) or field
    conflicts = layer.conflicts.get(column, 0)
    if conflicts > len(layer) / 2:
        raise implausible(
            f"{conflicts:,} of the {len(layer):,} features of {layer.name} were joined to rows "
            f"that differ in {column}.",
            "the ids repeat, as where trees are numbered within plots",
            "Join on columns that together are unique, as in #on=plot,tree.",
        )
    if conflicts:
        note(f"Left out {conflicts} features of {layer.title} whose rows differ in {column}.")
    return cleaned(layer.column(column))


def _account_for_layers_without(
    field: str, layers: Sequence[Features], by_layer: list[list[Cell]]
) -> None:
    """List the layers that lack the class column. Stop if one has it under another name."""
    lacking = [layer for layer in layers if not (layer.find(field) or layer.find(CLASS))]
    if not lacking:
        return
    classes = {folded(str(cell)) for cells in by_layer for cell in set(cells) - {None}}
    for layer in lacking:
        for column, cells in _telling_columns(layer).items():
            values = {folded(str(cell)) for cell in set(cells) - {None}}
            is_text = any(isinstance(cell, str) for cell in cells)
            if (is_text or named_as_class(column)) and not classes.isdisjoint(values):
                raise InputError(
                    f"{layer.name} has no column {field}, but its column {column} holds the same "
                    "classes. Give the column one name in all files, or leave this one out."
                )
    leave_out(f"layers that have no column {field}", [layer.title for layer in lacking])


def _listing(layers: Sequence[Features]) -> str:
    return ", ".join(dict.fromkeys(name for layer in layers for name in layer.fields)) or "(none)"


def _title_cells(layer: Features) -> list[Cell]:
    return cleaned([layer.title]) * len(layer)


def _one_class_each(layers: Sequence[Features], beside: Sequence[Features]) -> bool:
    """Whether each layer is a class, named by its title. Those `beside` have a class column."""
    if not layers or any(_telling_columns(layer) for layer in layers):
        return False
    titles = {folded(layer.title) for layer in layers}
    for layer in beside:  # a boundary that lies beside a file of labels is not a class
        names = {folded(str(cell)) for cell in cleaned(layer.column(CLASS)) if cell is not None}
        if names and titles.isdisjoint(names) and not layer.find(SUGGESTED):
            return False
    return len(titles) > 1 or bool(beside)


def _telling_columns(layer: Features) -> dict[str, list[Cell]]:
    """The columns that do more than count rows, place or measure shapes, or give colours."""
    telling = {}
    coordinates = {name for pair in layer.pairs for name in pair.columns.split(",")}
    for name, values in layer.fields.items():
        spoken, cells = " ".join(words(name)), cleaned(values)
        filled = [cell for cell in cells if cell is not None]
        if not filled or name in coordinates:
            continue
        if spoken in (SUGGESTED, DOUBTED, *MEASURES, *COLOUR_COLUMNS, *RGB_COLUMNS):
            continue
        numbers = all(isinstance(cell, int) for cell in filled)
        if named_as_counter(name) and numbers and len(set(filled)) in (1, len(filled)):
            continue
        if spoken == "name" and _default_names(layer, filled):
            continue
        telling[name] = cells
    return telling


def _default_names(layer: Features, names: Sequence[Cell]) -> bool:
    """Whether the names say nothing, as "Untitled Polygon" does, or "oak 1" in the folder "oak"."""
    if all(isinstance(name, int) for name in names):
        return len(set(names)) == len(names)
    stems = set(map(_stem, names))
    return all(stem == _stem(layer.title) or DEFAULT_NAMES.fullmatch(stem) for stem in stems)


def _stem(cell: Cell) -> str:
    return "".join(words(folded(str(cell))))


@dataclass(frozen=True)
class _Candidate:
    """A column that may hold the classes."""

    name: str
    by_layer: list[list[Cell]]  # without blanks

    @property
    def values(self) -> set[Cell]:
        return set().union(*self.by_layer)

    @property
    def repeats(self) -> bool:
        return any(len(set(cells)) < len(cells) for cells in self.by_layer)

    @property
    def measures(self) -> bool:
        if any(isinstance(value, float) for value in self.values):
            return True
        if all(isinstance(value, int) for value in self.values):
            return named_with(self.name, MEASURE_WORDS)
        return any(map(is_fraction, self.values)) and not named_as_class(self.name)

    @property
    def remarks(self) -> bool:
        """Whether it says who recorded a feature, when or how well, or what a map says there."""
        are_dates = all(DATE.fullmatch(str(value)) for value in self.values)
        is_mapped = not MAPPED_WORDS.isdisjoint(words(self.name))
        return are_dates or is_mapped or named_with(self.name, REMARK_WORDS)

    @property
    def identifies(self) -> bool:
        """Whether it tells features apart, by its name or by its values."""
        distinct, stems = len(self.values), len(set(map(_stem, self.values)))
        if named_as_class(self.name):
            most = MOST_UNREPEATED["said to be classes"]
        elif named_as_id(self.name):
            return True
        elif all(isinstance(value, int) for value in self.values):
            most = MOST_UNREPEATED["numbers"] if len(self.by_layer) == 1 else 0
        elif 2 * stems <= distinct or (stems < distinct and not self.repeats):
            return True  # such as T001, T002 and T003, or oak 1, oak 2 and pine 1
        else:
            most = MOST_UNREPEATED["words"]
        unrepeated = sum(len(set(cells)) for cells in self.by_layer)
        return distinct > most and unrepeated > 0.75 * sum(map(len, self.by_layer))


def _plausible_columns(layers: Sequence[Features]) -> list[str]:
    found: dict[str, _Candidate] = {}
    for layer in layers:
        for own, cells in _telling_columns(layer).items():
            column = found.setdefault(own.lower(), _Candidate(own, []))
            column.by_layer.append([cell for cell in cells if cell is not None])
    plausible = [c for c in found.values() if not (c.measures or c.identifies or c.remarks)]
    if any(len(c.values) > 1 for c in plausible):
        plausible = [c for c in plausible if len(c.values) > 1 or _says_class(c.name)]
    if any(column.repeats for column in plausible):
        plausible = [c for c in plausible if c.repeats or named_as_class(c.name)]
    names = [column.name for column in plausible]
    return [c.name for c in plausible if not _are_codes_of_another(c, names, layers)]


def _says_class(column: str) -> bool:
    """Like `named_as_class`, but without vague words such as "type"."""
    return bool(CLASS_WORDS.search("".join(words(column))))


def _are_codes_of_another(column: _Candidate, names: list[str], layers: Sequence[Features]) -> bool:
    """Whether this column holds the codes that go with one of the columns `names`."""
    if not all(isinstance(value, int) for value in column.values):
        return False
    having = [layer for layer in layers if column.name in layer.fields]
    return all(
        any(partner_of(layer, name) == column.name for name in names if name in layer.fields)
        for layer in having
    )


def _is_blank(layer: Features, column: str) -> bool:
    return all(cell is None for cell in cleaned(layer.fields[column]))


def _only_candidate(name: str, layers: Sequence[Features]) -> str:
    names = _plausible_columns(layers)
    if len(names) == 1 and not _says_class(names[0]):  # the class column may be still to fill in
        blank = (own for layer in layers for own in layer.fields if _is_blank(layer, own))
        names += [f"{own} (which is empty)" for own in dict.fromkeys(blank) if _says_class(own)]
    if len(names) == 1 and not PLACE_WORDS.issuperset(words(names[0]) or [""]):
        note(f"Took the column {names[0]} as the class.")
        return names[0]
    if len(names) > 1:
        raise InputError(
            f"{name} has no single column that could be the class. Choose one with "
            f"--label-field: {', '.join(names)}."
        )
    by_title = " For one class for each file or layer, say --label-field file." * (len(layers) > 1)
    files = list(dict.fromkeys(layer.name for layer in layers))
    measured = listed(_measured_columns(layers))
    amounts = f"There are measurements in {measured}. {TO_MAP_AMOUNTS} " if measured else ""
    raise InputError(
        f"No column of {listed(files, 2)} looks like classes. There are only: "
        f"{_listing(layers)}. {amounts}{JOIN} If a column does hold them, name it with "
        f"--label-field.{by_title}"
    )


def _measured_columns(layers: Sequence[Features]) -> list[str]:
    columns = {name: cells for layer in layers for name, cells in _telling_columns(layer).items()}
    return [
        name
        for name, cells in columns.items()
        if any(map(is_fraction, cells)) or are_measurements(name, cells)
    ]
