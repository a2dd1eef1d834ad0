"""Merging, renaming and recolouring a map's classes by a legend table."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.table import TextTable, read_table
from qiemamba.labels.class_matching import folded, matches, require_distinct
from qiemamba.labels.classes import Classes
from qiemamba.labels.colours import parse_colour
from qiemamba.mapping.provenance import EarlierLegend
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.wording import listed

CODE = re.compile(r"(-?\d+)([.,]0*)?")  # as a spreadsheet may write it


class _Row(NamedTuple):
    line: int
    old: str  # a code or a name
    name: str  # empty to keep the old one
    colour: str | None


@dataclass(frozen=True, eq=False)
class Reclassing:
    old: Classes
    new: Classes
    successors: np.ndarray  # where each old class stands among the new

    @classmethod
    def none(cls, classes: Classes) -> "Reclassing":
        return cls(classes, classes, np.arange(len(classes)))

    @classmethod
    def read(cls, legend: Any, old: Classes) -> "Reclassing":
        """Classes that end up with one name merge. Those that the table does not list stay."""
        table = read_table(legend, required=("class", "name"))
        rows = _by_class(_rows(table), old, table.name)
        require_distinct((row.name for row in rows.values() if row.name), table.name)
        groups = _namesakes(old, rows)
        entries = [_merged(group, old, rows, table.name) for group in groups]
        new = Classes.from_legend(entries, old.textual)
        successors = np.empty(len(old), int)
        for group, (code, _, _) in zip(groups, entries, strict=True):
            successors[group] = new.codes.index(code)
        return cls(old, new, successors)

    @property
    def change(self) -> EarlierLegend | None:
        """The old legend, for the finished map's tags. None if no class is merged or renamed."""
        if self.old.names == self.new.names:
            return None
        return EarlierLegend(self.old, [self.new.codes[at] for at in self.successors])

    def remarks(self) -> tuple[str, ...]:
        """Which classes have merged or been renamed, so that a slip in the table shows."""
        changes = []
        for at, name in enumerate(self.new.names):
            parts = [self.old.names[old] for old in np.flatnonzero(self.successors == at)]
            if parts != [name]:
                changes.append(f"{name} = {' + '.join(parts)}")
        return (f"New classes: {listed(changes, 20)}.",) if changes else ()


def _rows(table: TextTable) -> list[_Row]:
    def cells(*headings: str) -> list[str]:
        column = table.column(*headings)
        return [""] * len(table.lines) if column is None else column.tolist()

    used = {table.find("class"), table.find("name"), table.find("colour", "color")}
    leave_out(f"columns of {table.name}", [name for name in table.columns if name not in used])
    rows = []
    columns = table.lines, cells("class"), cells("name"), cells("colour", "color")
    for line, old, name, colour in zip(*columns, strict=True):
        if not (old or name or colour):
            continue
        if not old:
            raise InputError(
                f"{table.name}, line {line}: the class is empty. Give its code or name in the map."
            )
        if colour and not parse_colour(colour):
            raise InputError(
                f"{table.name}, line {line}: {colour!r} is not a colour. Write it as in #2e8b57."
            )
        name = unicodedata.normalize("NFC", " ".join(name.split()))
        rows.append(_Row(line, old, name, parse_colour(colour) if colour else None))
    if not rows:
        raise InputError(f"{table.name} lists no classes. Add a row for each one to change.")
    return rows


def _by_class(rows: list[_Row], old: Classes, file: str) -> dict[int, _Row]:
    """The table's rows, by the position of the class that each names. Names come before codes."""
    cells = dict.fromkeys(row.old for row in rows)
    texts = [cell for cell in cells if cell in old.names or not CODE.fullmatch(cell)]
    by_name = _named(texts, old, file)
    found: dict[int, _Row] = {}
    unknown = []
    for row in rows:
        positions = by_name.get(row.old) or _coded(row.old, old)
        if not positions:
            unknown.append(row)
        for at in positions:
            first = found.setdefault(at, row)
            if (first.name, first.colour) != (row.name, row.colour):
                raise InputError(
                    f"{file}, lines {first.line} and {row.line}: the class {old.names[at]!r} is "
                    "listed twice, with different names or colours. Keep one."
                )
    _report_unknown(unknown, bool(found), old, file)
    return found


def _named(texts: list[str], old: Classes, file: str) -> dict[str, list[int]]:
    """The positions of the classes that each text names. Several codes may share a name."""
    namesakes = defaultdict(list)
    for at, name in enumerate(old.names):
        namesakes[name].append(at)
    distinct = old.only([positions[0] for positions in namesakes.values()])
    pairs = matches(distinct, Classes.from_names(texts), file)
    return {texts[index]: namesakes[distinct.names[at]] for index, at in pairs.items()}


def _coded(text: str, classes: Classes) -> list[int]:
    code = CODE.fullmatch(text)
    return [at for at, own in enumerate(classes.codes) if code and own == int(code[1])]


def _report_unknown(unknown: list[_Row], others_matched: bool, old: Classes, file: str) -> None:
    """Stop at rows for classes that the map lacks. For a map without names, a note may do."""
    if not unknown:
        return
    has_names = any(old.is_named(index) for index in range(len(old)))
    all_codes = all(CODE.fullmatch(row.old) for row in unknown)
    if others_matched and all_codes and not has_names:
        note(
            f"The map has no pixels of {listed([row.old for row in unknown])}, which {file} lists."
        )
        return
    known = listed([f"{code} = {name}" for code, name, _ in old.legend], 40)
    raise InputError(
        f"{file}, line {unknown[0].line}: the map has no class "
        f"{listed([repr(row.old) for row in unknown])}. Correct or remove the row. "
        f"The map has {known}."
    )


def _namesakes(old: Classes, rows: dict[int, _Row]) -> list[list[int]]:
    """The old classes' positions, in groups that merge because the table gives them one name."""
    given = {folded(row.name) for row in rows.values() if row.name}
    groups = defaultdict(list)
    for at, name in enumerate(old.names):
        key = folded(rows[at].name or name) if at in rows else folded(name)
        groups[key if key in given else at].append(at)
    return list(groups.values())


def _merged(
    group: list[int], old: Classes, rows: dict[int, _Row], file: str
) -> tuple[int, str, str]:
    """A group's code, name and colour. The class that had the name, or else the first, leads."""
    own_rows = [rows[at] for at in group if at in rows]
    name = next((row.name for row in own_rows if row.name), old.names[group[0]])
    heir = next((at for at in group if folded(old.names[at]) == folded(name)), group[0])
    lines = {row.colour: row.line for row in own_rows if row.colour}
    if len(lines) > 1:
        raise InputError(
            f"{file}, lines {listed(sorted(lines.values()))}: {name!r} has the colours "
            f"{listed(list(lines))}. Classes with one name merge, so give them one colour."
        )
    return old.codes[heir], name, next(iter(lines), old.colours[heir])
