"""One layer of a GeoPackage, edited row by row.

pyogrio can only write a layer anew. In SQLite's own transactions, everything that an edit does not
touch stays as it is, a kill leaves the edit whole or absent, and a GIS may have the file open.
"""

import os
import re
import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import numpy as np
import shapely

from qiemamba.errors import InputError, OutputError
from qiemamba.formats.columns import without_curves
from qiemamba.geo.crs import usable_crs
from qiemamba.wording import listed

Row = dict[str, Any]

PATIENCE_S = 5  # for another program's lock
HEADER = struct.Struct("<2sBBi")  # "GP", version, flags, CRS (GeoPackage 1.3, clause 2.1.3)
LITTLE_ENDIAN, ENVELOPE_BYTES = 1, (0, 32, 48, 48, 64)
SINGLE_KINDS = ("POINT", "POLYGON", "CURVEPOLYGON", "SURFACE")
EDITABLE = ("GEOMETRY", "MULTIPOINT", "MULTIPOLYGON", "MULTISURFACE", *SINGLE_KINDS)
PROHIBITED, MANDATORY = 0, 1  # what a layer says of Z and M values
LEGEND = "gpkgext_qiemamba_classes"  # a GIS does not offer tables with this prefix as layers
DRAWN = "gpkgext_qiemamba_drawn"  # the rows that the page drew, each with a checksum


def sqlite_uri(path: PurePath) -> str:
    """For an absolute path. SQLite refuses a host, so a network share's goes into the path."""
    text = path.as_posix()
    rooted = text if text.startswith("/") else f"/{text}"
    return f"file://{quote(os.fsencode(rooted), safe='/:')}?mode=rw"


@contextmanager
def opened(path: Path, layer: str | None, write: bool = False) -> Iterator["FeatureTable"]:
    """The layer inside one transaction, which is kept only if the block completes."""
    try:
        address = sqlite_uri(path.absolute())
        connection = sqlite3.connect(address, timeout=PATIENCE_S, uri=True)
        with closing(connection), connection:
            _add_index_functions(connection)
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield FeatureTable(connection, path, layer)
    except sqlite3.Error as error:
        if write:
            raise OutputError(
                f"That edit could not be saved to {path}: {error}. Check that the file is still "
                "there, that it may be written, and that no other program has it locked."
            ) from error
        raise InputError(f"{path} cannot be read as a GeoPackage: {error}.") from error


def _add_index_functions(connection: sqlite3.Connection) -> None:
    """The triggers that keep a layer's spatial index true call these."""
    connection.create_function("ST_IsEmpty", 1, lambda blob: _bound(0, blob) is None)
    for position, name in enumerate(("ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY")):
        connection.create_function(name, 1, partial(_bound, position))


def _bound(position: int, blob: bytes | None) -> float | None:
    shape = decoded(blob)
    return None if shape is None or shape.is_empty else shape.bounds[position]


def all_decoded(blobs: Iterable[bytes | None]) -> np.ndarray:
    wkb = [
        blob[HEADER.size + ENVELOPE_BYTES[blob[3] >> 1 & 7] :] if blob else None for blob in blobs
    ]
    try:
        return shapely.from_wkb(np.array(wkb, object), on_invalid="fix")
    except NotImplementedError:  # some are curved
        return without_curves([own.hex() if own else "" for own in wkb])


def decoded(blob: bytes | None) -> shapely.Geometry | None:
    return all_decoded([blob])[0]


def _with_measures(shape: shapely.Geometry) -> shapely.Geometry:
    """With an M value of 0 at every corner. Shapely can only read them, so this goes by text."""
    kind, _, corners = shapely.to_wkt(shape, rounding_precision=-1).partition(" (")
    kind += "M" if shape.has_z else " M"
    corners = re.sub(r"(?<=\d)(?=[,)])", " 0", corners)
    return shapely.from_wkt(f"{kind} ({corners}")


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


class FeatureTable:
    """A layer's rows, and what the page keeps beside them: its classes, and what it drew."""

    def __init__(self, connection: sqlite3.Connection, path: Path, layer: str | None) -> None:
        self.execute = connection.execute
        query = """SELECT table_name, column_name, upper(geometry_type_name), srs_id, z, m
                   FROM gpkg_geometry_columns"""
        layers = {name: facts for name, *facts in self.execute(query)}
        if layer is None and len(layers) == 1:
            (layer,) = layers
        if layer is None or layer not in layers:
            raise InputError(
                f"{path} has the layers {listed(list(layers), 30) or '(none)'}. "
                f"Name one, as in {path.name}#NAME."
            )
        self.name, self._sql_name = layer, _quoted(layer)
        self.geometry, self.kind, self._srs, self._z, self._m = layers[layer]
        if self.kind not in EDITABLE:
            raise InputError(
                f"{path} holds shapes of the kind {self.kind}, to which labels cannot be added. "
                "Give a layer of polygons or points, or the name of a new file."
            )
        columns = self.execute(f"PRAGMA table_info({self._sql_name})").fetchall()
        self.types = {name: kind.upper() for _, name, kind, *_ in columns}
        self.key = next((name for _, name, *_, is_key in columns if is_key), "rowid")

    @property
    def crs(self) -> str | None:
        query = """SELECT upper(organization), organization_coordsys_id, definition
                   FROM gpkg_spatial_ref_sys WHERE srs_id = ?"""
        authority, code, wkt = self.execute(query, [self._srs]).fetchone() or (None, None, "")
        return usable_crs(f"EPSG:{code}" if authority == "EPSG" else wkt)

    def find(self, column: str) -> str | None:
        """A column's name as it is spelt here."""
        return next((own for own in self.types if own.lower() == column.lower()), None)

    def ensure(self, column: str, kind: str) -> str:
        """As `find`, but a column that is missing is added."""
        if self.find(column) is None:
            self.execute(f"ALTER TABLE {self._sql_name} ADD COLUMN {_quoted(column)} {kind}")
            self.types[column] = kind
        return self.find(column) or column

    def select(self, columns: Sequence[str]) -> list[tuple]:
        """These columns of every row, in the order of their keys."""
        names = ", ".join(map(_quoted, columns))
        query = f"SELECT {names} FROM {self._sql_name} ORDER BY {_quoted(self.key)}"
        return self.execute(query).fetchall()

    def get(self, key: int) -> Row | None:
        """A row without its key."""
        names = [name for name in self.types if name != self.key]
        query = f"SELECT {', '.join(map(_quoted, names))} FROM {self._sql_name} {self._where}"
        values = self.execute(query, [key]).fetchone()
        return values and dict(zip(names, values, strict=True))

    def insert(self, row: Row, key: int | None = None) -> int:
        names, marks = ", ".join(map(_quoted, [self.key, *row])), ", ?" * len(row)
        statement = f"INSERT INTO {self._sql_name} ({names}) VALUES (?{marks})"
        inserted = self.execute(statement, [key, *row.values()]).lastrowid
        assert inserted is not None
        self._touch(row)
        return inserted

    def update(self, key: int, cells: Row) -> None:
        settings = ", ".join(f"{_quoted(name)} = ?" for name in cells)
        statement = f"UPDATE {self._sql_name} SET {settings} {self._where}"
        self.execute(statement, [*cells.values(), key])
        self._touch(cells)

    def delete(self, key: int) -> None:
        self.execute(f"DELETE FROM {self._sql_name} {self._where}", [key])
        self._touch({})

    @property
    def _where(self) -> str:
        return f"WHERE {_quoted(self.key)} = ?"

    def _touch(self, cells: Row) -> None:
        """Keep true what the file says of the layer: its last change, and its extent."""
        shape = decoded(cells.get(self.geometry))
        bounds = [None] * 4 if shape is None else shape.bounds
        self.execute(
            """UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ', 'now'),
               min_x = min(min_x, coalesce(?, min_x)), min_y = min(min_y, coalesce(?, min_y)),
               max_x = max(max_x, coalesce(?, max_x)), max_y = max(max_y, coalesce(?, max_y))
               WHERE table_name = ?""",
            [*bounds, self.name],
        )

    def encoded(self, parts: Sequence[shapely.Geometry]) -> list[bytes]:
        """Polygons or points as the cell of one row or, if the layer cannot group them, of many."""
        lone = self.kind == "GEOMETRY" and len(parts) == 1
        if self.kind not in SINGLE_KINDS and not lone:
            group = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)
            parts = [group[shapely.get_dimensions(parts[0])](parts)]
        if self._z == PROHIBITED:
            parts = shapely.force_2d(parts)
        elif self._z == MANDATORY:
            parts = shapely.force_3d(parts)
        if self._m == MANDATORY:
            parts = [part if part.has_m else _with_measures(part) for part in parts]
        header = HEADER.pack(b"GP", 0, LITTLE_ENDIAN, self._srs)
        return [header + wkb for wkb in shapely.to_wkb(parts, flavor="iso")]

    def legend(self) -> dict[str, str]:
        """The colour of each class by name, even of those that have no label yet."""
        if not self._has_table(LEGEND):
            return {}
        query = f"SELECT class, colour FROM {LEGEND} WHERE layer = ? ORDER BY rowid"
        return dict(self.execute(query, [self.name]))

    def set_legend(self, legend: Mapping[str, str]) -> None:
        self.execute(f"CREATE TABLE IF NOT EXISTS {LEGEND} (layer TEXT, class TEXT, colour TEXT)")
        self.execute(f"DELETE FROM {LEGEND} WHERE layer = ?", [self.name])
        for entry in legend.items():
            self.execute(f"INSERT INTO {LEGEND} VALUES (?, ?, ?)", [self.name, *entry])

    def drawn(self) -> dict[int, set[str]]:
        """By key, the checksum of each state in which the page has left a row that it drew."""
        checksums: dict[int, set[str]] = {}
        query = f"SELECT feature, checksum FROM {DRAWN} WHERE layer = ?"
        for key, checksum in self.execute(query, [self.name]) if self._has_table(DRAWN) else ():
            checksums.setdefault(key, set()).add(checksum)
        return checksums

    def mark_drawn(self, key: int, checksum: str) -> None:
        columns = "layer TEXT, feature INTEGER, checksum TEXT"
        self.execute(f"CREATE TABLE IF NOT EXISTS {DRAWN} ({columns})")
        self.execute(f"INSERT INTO {DRAWN} VALUES (?, ?, ?)", [self.name, key, checksum])

    def _has_table(self, name: str) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())
