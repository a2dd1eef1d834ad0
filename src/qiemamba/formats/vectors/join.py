"""`#join=TABLE`: giving features the columns of a field table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.table import TextTable, heading, only_table
from qiemamba.formats.vectors.features import Features
from qiemamba.formats.vectors.values import (
    MEASURE_WORDS,
    PLACE_WORDS,
    REMARK_WORDS,
    SHAPEFILE_LETTERS,
    Cell,
    cleaned,
    is_fraction,
    named_as_class,
    named_as_counter,
    named_as_id,
    named_with,
    plain_name,
)
from qiemamba.progress import note
from qiemamba.wording import counted, listed

Key = tuple[Cell, ...]  # a row's values in the columns that are joined on


def joined(
    layers: Sequence[Features], given: File | Source, on: str | Sequence[str] | None
) -> list[Features]:
    """Rows may repeat. Where they differ in a column, the feature gets no value in it."""
    asked = on.split(",") if isinstance(on, str) else list(on or ())
    table = _table(layers, given, asked)
    keys = [_key_column(layers, table, name) for name in asked] or [_shared_id(layers, table)]
    rows = _rows_by_key(table, keys)

    result, ids = [], []
    for layer in layers:
        if all(_own_name(layer, key) for key in keys):
            own_ids = _spelt_as_in(rows, _keys([layer.column(key) for key in keys]))
            own_rows = [rows.get(value, []) for value in own_ids]
            _refuse_contradictions(layer, table, keys, own_rows, was_asked=bool(asked))
            layer = _with_columns(layer, table, keys, own_rows)
            ids += own_ids
        result.append(layer)
    unmatched = [value for value in ids if value not in rows]
    if len(unmatched) == len(ids):
        raise InputError(
            f"No {','.join(keys)} of {layers[0].name} ({_shown(ids)}) is in {table.name} "
            f"({_shown(list(rows))}). Name the column that they share with #on=COLUMN."
        )
    note(
        f"Joined {table.name} on {','.join(keys)}: {counted(len(ids) - len(unmatched), 'feature')} "
        f"matched and {len(unmatched):,} had no row; {counted(len(rows.keys() - ids), 'id')} of "
        "the table had no feature."
    )
    return result


def _table(layers: Sequence[Features], given: File | Source, asked: list[str]) -> TextTable:
    own = asked or list(dict.fromkeys(name for layer in layers for name in layer.fields))
    wanted = {plain_name(heading(name)) for name in own} - {""}

    def is_header(names: set[str]) -> bool:
        cut = {name[:SHAPEFILE_LETTERS] for name in names}
        return not wanted.isdisjoint(map(plain_name, names | cut))

    return only_table(given, is_header, f"a column of the features ({listed(own)})")


def _key_column(layers: Sequence[Features], table: TextTable, name: str) -> str:
    """The table's column that `#on=` means, perhaps by the name that a shapefile has cut."""
    whole = {plain_name(own): own for own in table.columns}
    cut = {plain_name(own[:SHAPEFILE_LETTERS]): own for own in table.columns}
    key = table.find(name) or (cut | whole).get(plain_name(name))
    if key is None or not any(_own_name(layer, key) for layer in layers):
        raise InputError(
            f"#on={name} must name a column of both {layers[0].name} and {table.name}."
        )
    return key


def _own_name(layer: Features, column: str) -> str | None:
    """The layer's column of that name, unless it is blank."""
    own = layer.find(column)
    return own if own and any(cell is not None for cell in cleaned(layer.fields[own])) else None


def _shared_id(layers: Sequence[Features], table: TextTable) -> str:
    shared = [name for name in table.columns if any(_own_name(layer, name) for layer in layers)]
    choices = [name for name in shared if named_as_id(name)] or shared
    if len(choices) != 1:
        raise InputError(
            f"{layers[0].name} and {table.name} share the columns {listed(shared) or '(none)'}. "
            "Name the one to join on with #on=COLUMN, or several, as in #on=plot,tree."
        )
    return choices[0]


def _comparable(values: np.ndarray) -> list[Cell]:
    """Cells that are equal whether they were stored as numbers or as text."""
    return [str(cell) if isinstance(cell, float) else cell for cell in cleaned(values)]


def _keys(columns: Sequence[np.ndarray]) -> list[Key]:
    return list(zip(*map(_comparable, columns), strict=True))


def _rows_by_key(table: TextTable, keys: Sequence[str]) -> dict[Key, list[int]]:
    rows = defaultdict(list)
    for row, value in enumerate(_keys([table.columns[key] for key in keys])):
        if None not in value:
            rows[value].append(row)
    return dict(rows)


def _spelt_as_in(rows: dict[Key, list[int]], ids: Sequence[Key]) -> list[Key]:
    """An id that the table has only in another letter case takes that spelling."""
    own = set(ids)
    spare = {str(key).casefold(): key for key in rows if key not in own}
    return [key if key in rows else spare.get(str(key).casefold(), key) for key in ids]


def _shown(ids: Sequence[Key]) -> str:
    return listed(["/".join(map(str, key)) for key in ids], 3)


def _refuse_contradictions(
    layer: Features, table: TextTable, keys: list[str], rows: list[list[int]], was_asked: bool
) -> None:
    """Stop if another column that both have says that features were given others' rows."""
    for name in (name for name in table.columns if name not in keys and layer.find(name)):
        own, theirs = _comparable(layer.column(name)), _comparable(table.columns[name])
        if not _bears_on_join(name, own, theirs) or (was_asked and named_as_counter(name)):
            continue
        compared = [
            (cell, theirs[row])
            for cell, its_rows in zip(own, rows, strict=True)
            for row in its_rows
            if cell is not None and theirs[row] is not None
        ]
        unequal = [(a, b) for a, b in compared if str(a).casefold() != str(b).casefold()]
        mostly = not was_asked and len(unequal) > len(compared) / 2
        if unequal and (mostly or _identifies(name, own)):
            raise InputError(
                f"Joined on {','.join(keys)}, {layer.name} and {table.name} disagree on {name} in "
                f"{len(unequal):,} of {len(compared):,} rows, such as {unequal[0][0]} against "
                f"{unequal[0][1]}. Name the columns that tell one feature from all others, as in "
                f"#on={name} or #on={name},{','.join(keys)}."
            )


def _bears_on_join(name: str, own: list[Cell], theirs: list[Cell]) -> bool:
    """Whether a column that both sides have can show that the join is wrong."""
    # Measurements and remarks may differ, and columns with no value in common are unrelated.
    if named_with(name, MEASURE_WORDS | REMARK_WORDS) or any(map(is_fraction, own)):
        return False
    return bool(set(own).intersection(theirs) - {None})


def _identifies(name: str, cells: list[Cell]) -> bool:
    """Whether a column says which feature this is, or where. Two files cannot differ on that."""
    if named_as_class(name):
        return False
    return named_as_id(name) or named_with(name, PLACE_WORDS) or len(set(cells)) == len(cells)


def _with_columns(
    layer: Features, table: TextTable, keys: list[str], rows: list[list[int]]
) -> Features:
    """The layer with the table's columns, from each feature's `rows`. Shared ones are filled in."""
    fields, conflicts = dict(layer.fields), {}
    for name in (name for name in table.columns if name not in keys):
        shared = layer.find_whole(name)
        cells = cleaned(table.columns[name])
        own = cleaned(layer.fields[shared]) if shared else [None] * len(layer)
        found = [{cells[row] for row in its_rows} for its_rows in rows]
        found = [(values | {cell}) - {None} for values, cell in zip(found, own, strict=True)]
        name = shared or name
        conflicts[name] = sum(len(values) > 1 for values in found)
        fields[name] = np.array([v.pop() if len(v) == 1 else None for v in found], object)
    return replace(layer, fields=fields, conflicts=conflicts)
