"""A column of class names beside its column of codes, as ArcGIS, SCP and our own outputs have."""

import re
from collections.abc import Sequence

from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.formats.vectors.values import (
    Cell,
    cleaned,
    named_as_class,
    named_as_counter,
    words,
)
from qiemamba.labels.class_matching import folded
from qiemamba.labels.classes import HIGHEST_CODE
from qiemamba.progress import note

CodeNames = dict[int, str]
# What tells the two columns apart, as in Classname and Classvalue. ArcGIS puts "d_" before names.
ROLE = re.compile(r"^d | ?(names?|nam|value|val|id|code|no|nr|num|number|label|desc\w*|text)$")


def code_names(layers: Sequence[Features], field: str) -> CodeNames:
    """The name of each code, where `field` holds one of the two and its partner the other."""
    names: CodeNames = {}
    for layer in layers:
        column = layer.find(field)
        partner = partner_of(layer, column) if column else None
        if column is None or partner is None:
            continue
        cells = cleaned(layer.fields[column])
        own = _one_to_one(cells, cleaned(layer.fields[partner]))
        clashes = [code for code in own if folded(names.get(code, own[code])) != folded(own[code])]
        if clashes and _are_codes(cells):
            raise InputError(
                f"{field} {clashes[0]} is {own[clashes[0]]} in {layer.name}, but "
                f"{names[clashes[0]]} in another file. Say --label-field {partner} to go by the "
                "names, or spell them alike if they are one class."
            )
        names = own | names
        if clashes or len(set(map(folded, names.values()))) < len(names):
            return {}  # each file numbers its classes in its own way
        note(f"Kept the classes' codes and names, from the columns {column} and {partner}.")
    return names


def partner_of(layer: Features, column: str) -> str | None:
    """The column that has a name for each code of this one, or a code for each name.

    Of several, it is the one with a like name. If that leaves several, there is none.
    """
    cells = cleaned(layer.fields[column])
    filled = [cell for cell in cells if cell is not None]
    repeats = 1 < len(set(filled)) < len(filled)
    partners = [
        other
        for other, values in layer.fields.items()
        if _could_pair(column, other, repeats) and _one_to_one(cells, cleaned(values))
    ]
    alike = [other for other in partners if _subject(other) == _subject(column)]
    return (alike or partners)[0] if len(alike or partners) == 1 else None


def _subject(column: str) -> str:
    return ROLE.sub("", " ".join(words(column)))


def _could_pair(column: str, other: str, repeats: bool) -> bool:
    """Whether the names of two columns allow them to be a class's code and its name."""
    # Where no class `repeats`, any column is one to one with it, so the names must say more.
    if named_as_counter(other) or words(other) == ["name"]:
        return repeats
    is_kin = bool(words(other)) and _subject(other) in (_subject(column), "", "class")
    return is_kin or (repeats and named_as_class(other))


def _are_codes(cells: Sequence[Cell]) -> bool:
    return all(isinstance(cell, int | None) for cell in cells)


def _one_to_one(first: Sequence[Cell], second: Sequence[Cell]) -> CodeNames:
    """Empty unless one column has codes and the other names, and each says which the other is."""
    codes, names = (first, second) if _are_codes(first) else (second, first)
    if not _are_codes(codes) or _are_codes(names):
        return {}
    found: CodeNames = {}
    for code, name in dict.fromkeys(zip(codes, names, strict=True)):
        if not isinstance(code, int) or code < 0 or name is None:
            continue
        if not isinstance(name, str) or code > HIGHEST_CODE:
            return {}
        if folded(found.setdefault(code, name)) != folded(name):
            return {}
    return found if len(set(map(folded, found.values()))) == len(found) else {}
