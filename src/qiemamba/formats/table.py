"""Points from a table, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer
import numpy as np
import shapely

from qiemamba.errors import InputError

COLUMN_PAIRS = (
    ("x", "y"),
    ("easting", "northing"),
    ("lon", "lat"),
    ("long", "lat"),
    ("lng", "lat"),
    ("longitude", "latitude"),
)
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_points(
    path: Path, xy: Sequence[str] | None
) -> tuple[np.ndarray, dict[str, np.ndarray], str | None]:
    """The points, the other columns as text, and a CRS if the coordinates are in degrees."""
    text = str(charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1).best())
    header, pair, rows = _find_header(path, text, xy)
    keys = [_key(name) for name in header]
    rows = {line: row for line, row in rows.items() if any(row) and row[: len(header)] != header}
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise InputError(f"{path}, line {line}: more values than column names. Quote them.")
    table = np.array([(row + [""] * len(header))[: len(header)] for row in rows.values()], object)
    table = table.reshape(-1, len(header))
    x, y = (
        np.array([_number(path, *cell) for cell in zip(rows, table[:, keys.index(k)], strict=True)])
        for k in pair
    )
    points = shapely.points(x, y)
    points[~np.isfinite(x + y)] = None
    fields = {name: table[:, i] for i, name in enumerate(header) if name and keys[i] not in pair}
    return points, fields, "EPSG:4326" if pair[1].startswith("lat") else None


def _key(name: str) -> str:
    """A column's name without its case or a unit in brackets."""
    return re.sub(r"\s*[(\[].*", "", name).strip().lower()


def _find_header(
    path: Path, text: str, xy: Sequence[str] | None
) -> tuple[list[str], tuple[str, ...], dict[int, list[str]]]:
    """The first row that names coordinate columns, their names, and the later rows by line."""
    pairs = [tuple(map(_key, xy))] if xy else COLUMN_PAIRS
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)
        for row in reader:
            found = [pair for pair in pairs if set(pair) <= set(map(_key, row))]
            if len(found) > 1:
                names = " and ".join(",".join(pair) for pair in found)
                raise InputError(f"{path} has the coordinates {names}. Choose, as in #xy=X,Y.")
            if found and len(found[0]) == 2:
                rest = dict((reader.line_num, [cell.strip() for cell in r]) for r in reader)  # noqa: C402
                return [cell.strip() for cell in row], found[0], rest
    raise InputError(
        f"{path} has no header with the columns {' or '.join(','.join(p) for p in pairs)}. "
        f"Name the coordinate columns, as in {path.name}#xy=EAST,NORTH."
    )


def _number(path: Path, line: int, text: str) -> float:
    try:
        return float(text.replace(",", ".") or "nan")
    except ValueError:
        raise InputError(
            f"{path}, line {line}: {text!r} is not a coordinate. "
            "Write plain numbers, without thousands separators."
        ) from None
