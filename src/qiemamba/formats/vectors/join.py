"""`#join=TABLE`: giving features the columns of a field table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.files import File
from qiemamba.formats.table import Table, heading, only_table
from qiemamba.formats.vectors.features import Features
from qiemamba.formats.vectors.values import Cell, cleaned, named_as_id
from qiemamba.progress import note
from qiemamba.wording import counted, listed

SHAPEFILE_LETTERS = 10  # it cuts longer names of columns


def joined(layers: Sequence[Features], file: File, on: str | None) -> list[Features]:
    """Rows may repeat. Where they differ in a column, the feature gets no value in it."""
    table = _table(layers, file, on)
    key = table.find(on) if on else _shared_id(layers, table)
    if key is None or not any(_own_name(layer, key) for layer in layers):
        raise InputError(f"#on={on} must name a column of both {layers[0].name} and {table.name}.")
    rows = defaultdict(list)
    for row, value in enumerate(_keys(table.columns[key])):
        rows[value].append(row)
    rows.pop(None, None)

    result, ids = [], []
    for layer in layers:
        if own := _own_name(layer, key):
            own_ids = _keys(layer.fields[own])
            layer = _with_columns(layer, table, key, [rows.get(value, []) for value in own_ids])
            ids += own_ids
        result.append(layer)
    unmatched = [value for value in ids if value not in rows]
    if len(unmatched) == len(ids):
        raise InputError(
            f"No {key} of {layers[0].name} ({listed(ids, 3)}) is in {table.name} "
            f"({listed(list(rows), 3)}). Name the column that they share with #on=COLUMN."
        )
    note(
        f"Joined {table.name} on {key}: {counted(len(ids) - len(unmatched), 'feature')} matched "
        f"and {len(unmatched):,} had no row; {counted(len(rows.keys() - ids), 'id')} of the table "
        "had no feature."
    )
    return result


def _table(layers: Sequence[Features], file: File, on: str | None) -> Table:
    own = [on] if on else list(dict.fromkeys(name for layer in layers for name in layer.fields))
    wanted = set(map(heading, own)) - {""}

    def is_header(names: set[str]) -> bool:
        return not wanted.isdisjoint(names | {name[:SHAPEFILE_LETTERS] for name in names})

    return only_table(file, is_header, f"a column of the features ({listed(own)})")


def _keys(values: np.ndarray) -> list[Cell]:
    return [str(cell) if isinstance(cell, float) else cell for cell in cleaned(values)]


def _own_name(layer: Features, column: str) -> str | None:
    """The layer's column of that name, unless it is blank."""
    own = layer.find(column) or layer.find(column[:SHAPEFILE_LETTERS])
    return own if own and any(cell is not None for cell in cleaned(layer.fields[own])) else None


def _shared_id(layers: Sequence[Features], table: Table) -> str:
    shared = [name for name in table.columns if any(_own_name(layer, name) for layer in layers)]
    choices = [name for name in shared if named_as_id(name)] or shared
    if len(choices) != 1:
        raise InputError(
            f"{layers[0].name} and {table.name} share the columns {listed(shared) or '(none)'}. "
            "Name the one to join on with #on=COLUMN."
        )
    return choices[0]


def _with_columns(layer: Features, table: Table, key: str, rows: list[list[int]]) -> Features:
    """`rows` are those of each feature. A column that both have is filled in from the table."""
    fields, conflicts = dict(layer.fields), {}
    for name in (name for name in table.columns if name != key):
        cells, own = cleaned(table.columns[name]), cleaned(layer.column(name))
        found = [{cells[row] for row in its_rows} for its_rows in rows]
        found = [(values | {cell}) - {None} for values, cell in zip(found, own, strict=True)]
        name = layer.find(name) or name
        conflicts[name] = sum(len(values) > 1 for values in found)
        fields[name] = np.array([v.pop() if len(v) == 1 else None for v in found], object)
    return replace(layer, fields=fields, conflicts=conflicts)
