"""Finding where features keep their class: in a column, or in the name of their file or layer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from qiemamba.errors import InputError
from qiemamba.formats.vectors import SUGGESTED, Features, require_one_layer
from qiemamba.formats.vectors.values import Cell, cleaned, named_as_id, words
from qiemamba.labels.class_matching import folded
from qiemamba.labels.colours import COLOUR_COLUMNS, RGB_COLUMNS
from qiemamba.progress import note
from qiemamba.wording import listed

CLASS = "class"  # the column that our own commands write
BY_TITLE = ("file", "layer", "folder")  # as a label field, these ask for a class for each
CLASS_WORDS = re.compile(
    "class|klass|label|taxon|species|genus|cover|landuse|categor|^(type|kind|code|value|dn)$"
)
PLACE_WORDS = {"site", "plot", "tile", "stand", "transect"}  # never guessed to be the class
REMARK_WORDS = {"date", "time", "year", "observer", "note", "notes", "comment", "comments"}
COUNTERS = {
    "id", "fid", "gid", "oid", "objectid", "ogc fid", "orig fid", "cat", "n", "no", "nr", "num",
    "number", "row", "index", "unnamed",
}  # fmt: skip
MEASURES = {"shape length", "shape leng", "shape area"}  # ArcGIS adds these to every layer
DEFAULT_NAMES = re.compile("(untitled|unnamed)?(polygon|placemark|point|path|roi)?")
# A column whose values hardly repeat is taken for classes only if it has at most this many.
MOST_UNREPEATED = {"numbers": 4, "words": 16, "said to be classes": 32}
JOIN = "If the classes are in another table, add #join=TABLE.csv to the name of the labels."


@dataclass(frozen=True)
class Chosen:
    cells: list[list[Cell]]  # the class of each feature of each layer
    field: str | None


def class_cells(
    name: str, layers: Sequence[Features], field: str | None, usual: str | None
) -> Chosen:
    """`field` is the column that the user named, and `usual` the one to try before guessing."""
    if field is None and usual and any(layer.find(usual) for layer in layers):
        field = usual
    if field and not any(layer.find(field) for layer in layers):
        if field.lower() in BY_TITLE:
            return Chosen([_title_cells(layer) for layer in layers], None)
        raise InputError(f"{name} has no column {field!r}. Choose from: {_listing(layers)}. {JOIN}")
    ours = [layer for layer in layers if layer.find(CLASS)]
    others = [layer for layer in layers if not layer.find(CLASS)]
    if field is None and _one_class_each(others, beside=ours):
        require_one_layer(ours)
        titles = list(dict.fromkeys(layer.title for layer in others))
        note(f"Took each file, layer or folder as one class: {listed(titles)}.")
        cells = {layer: _title_cells(layer) for layer in others}
        cells |= {layer: _column_cells(layer, CLASS) for layer in ours}
        return Chosen([cells[layer] for layer in layers], None)
    require_one_layer(layers)
    if field is None:
        field = _only_candidate(name, others) if others else CLASS
    return Chosen([_column_cells(layer, field) for layer in layers], field)


def _column_cells(layer: Features, field: str) -> list[Cell]:
    """A layer without that column may have the one that our own commands write."""
    column = layer.find(field) or layer.find(CLASS) or field
    if conflicts := layer.conflicts.get(column):
        note(f"Left out {conflicts} features of {layer.title} whose rows differ in {column}.")
    return cleaned(layer.column(column))


def _listing(layers: Sequence[Features]) -> str:
    return ", ".join(dict.fromkeys(name for layer in layers for name in layer.fields)) or "(none)"


def _title_cells(layer: Features) -> list[Cell]:
    return cleaned([layer.title]) * len(layer)


def _one_class_each(layers: Sequence[Features], beside: Sequence[Features]) -> bool:
    """Whether layers say nothing but their titles. Those `beside` them have a class column."""
    if not layers or any(_telling_columns(layer) for layer in layers):
        return False
    titles = {folded(layer.title) for layer in layers}
    for layer in beside:  # a boundary that lies beside a file of labels is not a class
        names = {folded(str(cell)) for cell in cleaned(layer.column(CLASS)) if cell is not None}
        if names and titles.isdisjoint(names) and not layer.find(SUGGESTED):
            return False
    return len(titles) > 1 or bool(beside)


def _telling_columns(layer: Features) -> dict[str, list[Cell]]:
    """The columns that do more than count rows, measure shapes or give colours."""
    telling = {}
    for name, values in layer.fields.items():
        spoken, cells = " ".join(words(name)), cleaned(values)
        filled = [cell for cell in cells if cell is not None]
        if not filled or spoken in (SUGGESTED, *MEASURES, *COLOUR_COLUMNS, *RGB_COLUMNS):
            continue
        numbers = all(isinstance(cell, int) for cell in filled)
        if spoken in COUNTERS and numbers and len(set(filled)) in (1, len(filled)):
            continue
        if spoken == "name" and _default_names(layer, filled):
            continue
        telling[name] = cells
    return telling


def _default_names(layer: Features, names: Sequence[Cell]) -> bool:
    """Such as Google Earth's "Untitled Polygon", or "oak 1" and "oak 2" in the folder "oak"."""
    if all(isinstance(name, int) for name in names):
        return len(set(names)) == len(names)
    stems = set(map(_stem, names))
    return all(stem == _stem(layer.title) or DEFAULT_NAMES.fullmatch(stem) for stem in stems)


def _stem(cell: Cell) -> str:
    return "".join(words(folded(str(cell))))


@dataclass(frozen=True)
class _Column:
    name: str
    by_layer: list[list[Cell]]  # without blanks

    @property
    def values(self) -> set[Cell]:
        return set().union(*self.by_layer)

    @property
    def repeats(self) -> bool:
        return any(len(set(cells)) < len(cells) for cells in self.by_layer)

    @property
    def said_to_be_classes(self) -> bool:
        return bool(CLASS_WORDS.search("".join(words(self.name)).removesuffix("id")))

    @property
    def measures(self) -> bool:
        if any(isinstance(value, float) for value in self.values):
            return True
        decimals = (re.fullmatch(r"-?\d+[.,]\d+", str(value)) for value in self.values)
        return any(decimals) and not self.said_to_be_classes

    @property
    def remarks(self) -> bool:
        return not REMARK_WORDS.isdisjoint(words(self.name)) and not self.said_to_be_classes

    @property
    def identifies(self) -> bool:
        """Whether it tells features apart, by its name or by its values."""
        distinct, stems = len(self.values), len(set(map(_stem, self.values)))
        if self.said_to_be_classes:
            most = MOST_UNREPEATED["said to be classes"]
        elif named_as_id(self.name):
            return True
        elif all(isinstance(value, int) for value in self.values):
            most = MOST_UNREPEATED["numbers"] if len(self.by_layer) == 1 else 0
        elif 2 * stems <= distinct:  # such as T001, T002 and T003
            return True
        else:
            most = MOST_UNREPEATED["words"]
        unrepeated = sum(len(set(cells)) for cells in self.by_layer)
        return distinct > most and unrepeated > 0.75 * sum(map(len, self.by_layer))


def _only_candidate(name: str, layers: Sequence[Features]) -> str:
    found: dict[str, _Column] = {}
    for layer in layers:
        for own, cells in _telling_columns(layer).items():
            column = found.setdefault(own.lower(), _Column(own, []))
            column.by_layer.append([cell for cell in cells if cell is not None])
    plausible = [c for c in found.values() if not c.measures and not c.identifies]
    plausible = [c for c in plausible if not c.remarks]
    plausible = [c for c in plausible if len(c.values) > 1] or plausible
    if any(column.repeats for column in plausible):
        plausible = [c for c in plausible if c.repeats or c.said_to_be_classes]
    names = [column.name for column in plausible]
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
    raise InputError(
        f"No column of {listed(files, 2)} looks like classes. There are only: "
        f"{_listing(layers)}. {JOIN} If a column does hold them, name it with "
        f"--label-field.{by_title}"
    )
