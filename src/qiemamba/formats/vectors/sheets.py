"""Features in the rows of a table: as columns of coordinates, or as a column of geometries."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.table import TextTable, heading, read_tables
from qiemamba.formats.vectors.features import CoordinatePair, Features, NoFeatures
from qiemamba.formats.vectors.notation import (
    DEGREES,
    looks_like_geometry,
    parse_coordinate,
    parse_geometry,
    thousands_mark,
)
from qiemamba.formats.vectors.ogr import chosen_layers
from qiemamba.formats.vectors.values import BLANKS
from qiemamba.geo.crs import convert, is_geographic, usable_crs
from qiemamba.progress import note

# Two columns are a pair if their names differ only in these, as do POINT_X and POINT_Y.
AXES = (
    ("x", "y"), ("easting", "northing"), ("east", "north"), ("e", "n"), ("coords.x1", "coords.x2"),
    ("rechts", "hoch"), ("ost", "nord"), ("est", "nord"), ("este", "norte"),
    ("lon", "lat"), ("long", "lat"), ("lng", "lat"), ("longitud", "latitud"),
)  # fmt: skip
BOX = ("xmin", "ymin", "xmax", "ymax")
GEOMETRY_NAME = re.compile(
    r"([\w/-]*[-_./])?(wkt|wkb|geo|geom|geometry|geojson|geo(point|trace|shape))"
    r"|coordinates|lat\W?_?(lon|long|lng)"
)
CRS_NAME = re.compile(r"(.*[-_ ])?(crs|srs|srid|epsg)([-_ ]?code)?")
DATUM_NAME = re.compile(r"(geodetic)?[-_ ]?datum")


def read(file: File, source: Source) -> list[Features]:
    is_header = partial(names_places, xy=_named_pair(source))
    tables = {table.sheet or file.stem: table for table in read_tables(file, is_header)}
    if not tables:
        raise _no_places(file.name)
    layers = []
    for name in chosen_layers(file, list(tables), source):
        title = name if len(tables) > 1 else file.stem
        layer = table_features(tables[name], source)
        layers.append(replace(layer, title=title, stands_alone=source.name is None))
    return layers


def is_table(file: File) -> bool:
    """Whether a text file has a header of three columns or more. A grid of numbers has none."""
    return bool(read_tables(file, lambda names: len(names) > 2 and not _has_numbers(names)))


def table_features(table: TextTable, source: Source) -> Features:
    """A column of geometries comes before coordinates, which may only be their centres."""
    xy = _named_pair(source)
    pairs = _pairs_among(table.columns, xy)
    named = [] if xy else [name for name in table.columns if GEOMETRY_NAME.fullmatch(heading(name))]
    written = [name for name in named if any(map(looks_like_geometry, table.columns[name]))]
    places = [_from_geometries(table, name) for name in written]
    places = [place for place in places if shapely.get_num_coordinates(place.geometries).any()]
    if not places and pairs:
        table = _without_units(table, pairs[0])
        places = _from_pairs(table, pairs)
    if not places and pairs:
        raise NoFeatures(f"{table.name} has no numbers in {','.join(pairs[0])}. Fill them in.")
    if not places:
        raise _no_places(table.name)
    first, used = places[0], {*written, *places[0].columns.split(",")}
    fields = {name: values for name, values in table.columns.items() if name not in used}
    return Features(table.name, first.geometries, fields, first.crs, table.name, pairs=places)


def _no_places(name: str) -> NoFeatures:
    return NoFeatures(
        f"{name} has no columns of coordinates, such as x,y or lon,lat, and none of geometries. "
        f"Name the coordinate columns, as in {Path(name).name}#xy=EAST,NORTH."
    )


def _has_numbers(cells: Collection[str]) -> bool:
    return any(re.fullmatch(r"[-+\d.,]+", cell) for cell in cells)


def _named_pair(source: Source) -> Sequence[str] | None:
    xy = source.use("xy")
    if xy and len(xy) != 2:
        raise InputError(f"{source}: name two coordinate columns, as in #xy=EAST,NORTH.")
    return xy


def names_places(names: set[str], xy: Sequence[str] | None = None) -> bool:
    """Whether a header has columns of coordinates, or one of geometries."""
    return bool(_pairs_among(names, xy)) or (not xy and any(map(GEOMETRY_NAME.fullmatch, names)))


def _pairs_among(columns: Collection[str], xy: Sequence[str] | None) -> list[tuple[str, ...]]:
    """The columns that `xy` names, or else all that are named as coordinates, plainest first."""
    spellings: dict[str, list[str]] = {}
    for name in columns:
        spellings.setdefault(heading(name), []).append(name)
    if xy:
        east, north = ([n] if n in columns else spellings.get(heading(n), []) for n in xy)
        return [(x, y) for x in east for y in north]
    pairs: list[tuple[str, ...]] = []
    for name in sorted(spellings, key=len):
        for partner in _northings_of(name):
            pairs += [(x, y) for x in spellings[name] for y in spellings.get(partner, [])]
    if set(BOX) <= set(spellings):
        corners = tuple(spellings[name][0] for name in BOX)
        pairs = [corners, *(pair for pair in pairs if pair[0] not in corners)]
    return list(dict.fromkeys(pairs))


def _northings_of(name: str) -> list[str]:
    """What the second column of a pair would be called, if this is the first."""
    return [
        name[: found.start()] + north + name[found.end() :]
        for east, north in AXES
        for found in re.finditer(east, name)
    ]


def _from_pairs(table: TextTable, pairs: Sequence[tuple[str, ...]]) -> list[CoordinatePair]:
    """The places that each pair of numeric columns gives. Only the first pair refuses text."""
    places: list[CoordinatePair] = []
    filled = [p for p in pairs if all(any(map(_has_digit, table.columns[name])) for name in p)]
    for pair in filled:
        thousands = thousands_mark(cell for name in pair for cell in table.columns[name])
        numbers = [_coordinates(table, name, thousands, strict=not places) for name in pair]
        geometries = shapely.box(*numbers) if len(pair) == len(BOX) else shapely.points(*numbers)
        in_degrees = "lon" in pair[0].lower() or "lng" in pair[0].lower()
        systems = _stated_systems(table, in_degrees)
        places.append(CoordinatePair(",".join(pair), *_in_one_crs(geometries, systems)))
    return places


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _coordinates(table: TextTable, column: str, thousands: str | None, strict: bool) -> np.ndarray:
    numbers = np.full(len(table.lines), np.nan)
    for row, text in enumerate(table.columns[column]):
        try:
            if text not in BLANKS:
                numbers[row] = parse_coordinate(text, thousands)
        except ValueError:
            if strict:
                raise InputError(
                    f"{table.name}, line {table.lines[row]}: {text!r} is not a coordinate. "
                    "Write a plain number, or leave the cell empty."
                ) from None
    return numbers


def _without_units(table: TextTable, columns: Sequence[str]) -> TextTable:
    """The table without a first row of units, such as "m": one with no digit in a coordinate."""
    first = [cell for name in columns for cell in table.columns[name][:1]]
    if not first or any(cell in BLANKS or _has_digit(cell) for cell in first):
        return table
    note(f"Took line {table.lines[0]} of {Path(table.name).name} to be part of the header.")
    rest = {name: cells[1:] for name, cells in table.columns.items()}
    return replace(table, columns=rest, lines=table.lines[1:])


def _from_geometries(table: TextTable, column: str) -> CoordinatePair:
    geometries, systems = np.full(len(table.lines), None), _stated_systems(table, in_degrees=False)
    for row, text in enumerate(table.columns[column]):
        if text in BLANKS:
            continue
        where = f"{table.name}, line {table.lines[row]}"
        geometries[row], own_crs = parse_geometry(text, where)
        systems[row] = own_crs or systems[row]
        if geometries[row] is None:
            raise InputError(
                f"{where}: {text[:40]!r} is not a whole geometry in WKT or GeoJSON. "
                "Put it in quotation marks, or export it again: a spreadsheet may have cut it."
            )
    return CoordinatePair(column, *_in_one_crs(shapely.force_2d(geometries), systems))


def _stated_systems(table: TextTable, in_degrees: bool) -> list[str | None]:
    """Each row's CRS, from a column that states it. Degrees can only be in a geographic one."""
    forms = (CRS_NAME, DATUM_NAME) if in_degrees else (CRS_NAME,)
    names = (name for form in forms for name in table.columns if form.fullmatch(heading(name)))
    cells = table.columns.get(next(names, ""), [""] * len(table.lines))
    systems = {cell: usable_crs(cell.removesuffix(".0")) if cell else None for cell in set(cells)}
    if in_degrees:
        systems = {cell: crs if is_geographic(crs) else DEGREES for cell, crs in systems.items()}
    return [systems[cell] for cell in cells]


def _in_one_crs(
    geometries: np.ndarray, systems: Sequence[str | None]
) -> tuple[np.ndarray, str | None]:
    """All rows in the first CRS that is stated. A row that states none is in that one already."""
    first, *others = list(dict.fromkeys(filter(None, systems))) or [""]
    for crs in others:
        rows = np.array(systems, object) == crs
        to_first = partial(convert, source=crs, target=first)
        geometries[rows] = shapely.transform(geometries[rows], to_first, interleaved=False)
    return geometries, first or None
