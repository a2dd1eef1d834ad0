"""Points, or geometries written as WKT, in the rows of a table."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.table import Table, heading, read_tables
from qiemamba.formats.vectors.features import Features, NoFeatures
from qiemamba.formats.vectors.ogr import chosen_layers
from qiemamba.formats.vectors.values import BLANKS
from qiemamba.limits import check_limit
from qiemamba.progress import note

Pair = tuple[str, ...]

COLUMN_PAIRS = (
    ("x", "y"),
    ("easting", "northing"),
    ("lon", "lat"),
    ("long", "lat"),
    ("lng", "lat"),
    ("longitude", "latitude"),
    ("decimallongitude", "decimallatitude"),
)
WKT_COLUMNS = ("wkt", "wkt_geom", "geometry", "geom", "the_geom")
GROUPED = re.compile(r"-?\d{1,3}(?P<mark>[ ',.])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
WKT = re.compile(r"(?:SRID=(\d+);)?\s*((?:MULTI|POINT|LINE|POLYGON|GEOMETRY).*)", re.I | re.S)


def read(file: File, source: Source) -> list[Features]:
    xy = source.use("xy")
    if xy and len(xy) != 2:
        raise InputError(f"{file.name}: name two coordinate columns, as in #xy=EAST,NORTH.")
    pairs = [tuple(map(heading, xy))] if xy else COLUMN_PAIRS
    wkt_columns = () if xy else WKT_COLUMNS

    def is_header(names: set[str]) -> bool:
        return any(map(names.issuperset, pairs)) or not names.isdisjoint(wkt_columns)

    tables = {table.sheet or file.stem: table for table in read_tables(file, is_header)}
    if not tables:
        raise NoFeatures(
            f"{file.name} has no header with the columns {' or '.join(map(','.join, pairs[:3]))}, "
            f"or WKT. Name the coordinate columns, as in {file.basename}#xy=EAST,NORTH."
        )
    layers = []
    for name in chosen_layers(file, list(tables), source):
        layer = _features(tables[name], pairs, wkt_columns)
        title = name if len(tables) > 1 else file.stem
        layers.append(replace(layer, title=title, stands_alone=source.name is None))
    return layers


def _features(table: Table, pairs: Sequence[Pair], wkt_columns: Sequence[str]) -> Features:
    wkt = table.find(*wkt_columns)
    found = [pair for pair in pairs if all(map(table.find, pair))]
    if wkt and (not found or any(map(WKT.fullmatch, table.columns[wkt]))):
        used: list[str] = [wkt]
        geometries, crs = _from_wkt(table, wkt)
    elif len(found) == 1:
        used = [str(table.find(name)) for name in found[0]]
        table = _without_units(table, used)
        geometries = shapely.points(*(_coordinates(table, name) for name in used))
        crs = "EPSG:4326" if re.match("(decimal)?lat", found[0][1]) else None
    else:
        names = " and ".join(map(",".join, found))
        raise InputError(f"{table.name} has the coordinates {names}. Choose, as in #xy=X,Y.")
    fields = {name: values for name, values in table.columns.items() if name not in used}
    return Features(table.name, geometries, fields, crs or _stated_crs(table))


def _stated_crs(table: Table) -> str | None:
    name = table.find("crs", "epsg")
    stated = set(table.columns[name]) - BLANKS if name else set()
    if len(stated) > 1:
        raise InputError(f"{table.name} has several values of {name}. Give a file for each CRS.")
    return re.sub(r"^(?=\d+$)", "EPSG:", stated.pop()) if stated else None


def _coordinates(table: Table, column: str) -> np.ndarray:
    numbers = np.full(len(table.lines), np.nan)
    for row, text in enumerate(table.columns[column]):
        try:
            if text not in BLANKS:
                numbers[row] = _number(text)
        except ValueError:
            raise InputError(
                f"{table.name}, line {table.lines[row]}: {text!r} is not a coordinate. "
                "Write a plain number, or leave the cell empty."
            ) from None
    return numbers


def _number(text: str) -> float:
    """With a decimal point or comma. Thousands may be set apart, where that is beyond doubt."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    grouped = GROUPED.fullmatch(text)
    if grouped and not re.fullmatch(r"-?\d+[.,]\d+", text):
        text = text.replace(grouped["mark"], "")
    return float(text.replace(",", "."))


def _without_units(table: Table, columns: Sequence[str]) -> Table:
    """A first row with no digit in its coordinates, such as "m", continues the header."""
    first = [cell for name in columns for cell in table.columns[name][:1]]
    if not first or any(cell in BLANKS or re.search(r"\d", cell) for cell in first):
        return table
    note(f"Took line {table.lines[0]} of {Path(table.name).name} to be part of the header.")
    rest = {name: cells[1:] for name, cells in table.columns.items()}
    return replace(table, columns=rest, lines=table.lines[1:])


def _from_wkt(table: Table, column: str) -> tuple[np.ndarray, str | None]:
    geometries, systems = np.full(len(table.lines), None), set()
    for row, text in enumerate(table.columns[column]):
        if text in BLANKS:
            continue
        where = f"{table.name}, line {table.lines[row]}"
        check_limit(where, "levels of nesting", text.upper().count("COLLECTION"))
        if written := WKT.fullmatch(text):
            geometries[row] = shapely.from_wkt(written[2], on_invalid="fix")
            systems.add(written[1] and f"EPSG:{written[1]}")
        if geometries[row] is None:
            raise InputError(
                f"{where}: {text[:40]!r} is not a whole geometry in WKT. "
                "Put it in quotation marks, or export it again: a spreadsheet may have cut it."
            )
    if len(systems) > 1:
        raise InputError(f"{table.name} has several values of SRID. Give a file for each CRS.")
    return shapely.force_2d(geometries), systems.pop() if systems else None
