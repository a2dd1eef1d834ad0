"""Tables as spreadsheets save them: CSV of any dialect, and workbooks. Also data frames."""

import csv
import io
import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyogrio

from qiemamba.errors import InputError, reading
from qiemamba.formats.columns import list_layers, read_layer
from qiemamba.formats.files import File
from qiemamba.formats.literal_paths import on_path
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.text import decode_text
from qiemamba.formats.zipped import checked_path
from qiemamba.limits import check_limit
from qiemamba.progress import note

WORKBOOKS = {".xlsx", ".xlsm", ".ods"}
DATABASES = {".dbf", ".gpkg"}  # read as a table only where one is asked for by name
TABLES = {".csv", ".tsv", *WORKBOOKS}
MOST_TITLE_ROWS = 1000
AS_TEXT = {"HEADERS": "DISABLE", "FIELD_TYPES": "STRING"}
DELIMITERS = ",;\t|"

Rows = Iterator[tuple[int, list[str]]]  # each with the number of its line
IsHeader = Callable[[set[str]], bool]  # is given the `heading` of each cell of a row


def heading(name: str) -> str:
    """A column's name without its case or a unit in brackets."""
    return re.split(r"[(\[]", name)[0].strip().lower()


@dataclass(frozen=True, eq=False)
class TextTable:
    """Columns of trimmed text."""

    name: str
    sheet: str | None
    columns: dict[str, np.ndarray]
    lines: list[int]  # of the rows

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that there is, as the table spells it."""
        for name in names:
            found = [own for own in self.columns if own.lower() == name.lower()]
            found = found or [own for own in self.columns if heading(own) == heading(name)]
            if len(found) > 1:
                raise InputError(f"{self.name} has the columns {' and '.join(found)}. Rename one.")
            if found:
                return found[0]
        return None

    def column(self, *names: str) -> np.ndarray | None:
        found = self.find(*names)
        return None if found is None else self.columns[found]


def read_table(given: Any, required: Collection[str]) -> TextTable:
    """The table whose header has the `required` columns."""
    is_header = set(map(heading, required)).issubset
    return only_table(table_input(given), is_header, f"the columns {' and '.join(required)}")


def only_table(given: File | Source, is_header: IsHeader, sought: str) -> TextTable:
    """The one table of a file or a data frame. `sought` says what `is_header` looks for."""
    if isinstance(given, File):
        tables = read_tables(given, is_header)
    else:
        table = frame_table(given.data, str(given))
        tables = [table] if is_header(set(map(heading, table.columns))) else []
    if not tables:
        raise InputError(f"{given} has no header with {sought}. Add one.")
    if len(tables) > 1:
        sheets = ", ".join(str(table.sheet) for table in tables)
        raise InputError(f"{given} has such tables in {sheets}. Save one sheet on its own.")
    return tables[0]


def table_input(given: Any) -> File | Source:
    """The one file that `given` means, or else its data frame."""
    with open_input(given, "a table") as source:
        if source.is_frame:
            return source
        files = source.entries(TABLES)
    if len(files) != 1:
        raise InputError(f"{source} is {len(files)} files. Name one table.")
    return files[0]


def frame_table(frame: Any, name: str) -> TextTable:
    """A data frame as the text that its CSV file would hold."""
    columns = {
        column: np.array(["" if cell is None else str(cell).strip() for cell in cells], object)
        for column, cells in frame_columns(frame).items()
    }
    return TextTable(name, None, columns, list(range(2, len(frame) + 2)))


def frame_columns(frame: Any) -> dict[str, np.ndarray]:
    """The columns of a data frame, and its index if that has a name. A missing value is None."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = {}
    for name, column in (frame.reset_index(named) if named else frame).items():
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype != object
        if is_plain and not column.hasnans:
            columns[str(name)] = column.to_numpy()
        else:
            columns[str(name)] = np.where(column.isna(), np.array(None), column.astype(object))
    return columns


def read_tables(file: File, is_header: IsHeader) -> list[TextTable]:
    """The table of a text file, or of each sheet, from the first row that `is_header`."""
    with reading(file.name, "a table"):
        if file.suffix in WORKBOOKS | DATABASES:
            sheets = _sheets(file) if file.suffix in WORKBOOKS else _attribute_tables(file)
            found = [(sheet, _header(rows, is_header), rows) for sheet, rows in sheets]
            return [_table(file, sheet, header, rows) for sheet, header, rows in found if header]
        text = _text(file)
        with _cells_as_long_as(text):
            for delimiters in (DELIMITERS, " "):  # a space is more often part of a name
                readings = [_text_rows(text, delimiter) for delimiter in delimiters]
                found_in = {rows: _header(rows, is_header) for rows in readings}
                rows = max(readings, key=lambda rows: len(found_in[rows]))
                if found_in[rows]:
                    return [_table(file, None, found_in[rows], rows)]
        return []


def _sheets(file: File) -> Iterator[tuple[str, Rows]]:
    path = checked_path(file)
    for sheet in list_layers(path):
        meta, _, _, columns = on_path(pyogrio.raw.read, path, layer=sheet, **AS_TEXT)
        rows = list(zip(*columns, strict=True))
        if len(columns) and meta["fields"][0] != "Field1":  # GDAL took a header all the same
            rows.insert(0, meta["fields"])
        yield sheet, enumerate(([str(cell or "").strip() for cell in row] for row in rows), 1)


def _attribute_tables(file: File) -> Iterator[tuple[str, Rows]]:
    """The layers that have no shapes or, if all have some, all of them."""
    path = file.local(".cpg")
    layers = list_layers(path)
    for name in [name for name, kind in layers.items() if not kind] or layers:
        fields = read_layer(path, layer=name, read_geometry=False).fields
        rows = [list(fields), *zip(*fields.values(), strict=True)]
        yield (
            name,
            enumerate((["" if c is None else str(c).strip() for c in row] for row in rows), 1),
        )


def _text(file: File) -> str:
    check_limit(file.name, "bytes to load at once", file.size, "Split the table.")
    return decode_text(file.head(file.size)).replace("\0", "")


def _text_rows(text: str, delimiter: str) -> Rows:
    lines = io.StringIO(f"{text}\n\0", newline=None)  # a quote left open would take in the \0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if row != ["\0"]:
            yield line, [cell.strip() for cell in row]
        line = reader.line_num + 1


_cell_limit = threading.Lock()


@contextmanager
def _cells_as_long_as(text: str) -> Iterator[None]:
    """A polygon's WKT can pass the limit of `csv`, which is one setting for the whole process."""
    with _cell_limit:
        usual = csv.field_size_limit(max(csv.field_size_limit(), len(text) + 2))
        try:
            yield
        finally:
            csv.field_size_limit(usual)


def _header(rows: Rows, is_header: IsHeader) -> list[str]:
    """Consume `rows` up to the header, and return that. Empty if there is none."""
    candidates = (row for _, row in islice(rows, MOST_TITLE_ROWS))
    return next((row for row in candidates if is_header(set(map(heading, row)))), [])


def _table(file: File, sheet: str | None, header: list[str], rows: Rows) -> TextTable:
    body = {}
    for line, row in rows:
        if row and row[-1].endswith("\0"):
            raise InputError(f"{file.name}, line {line}: a quotation mark is left open. Close it.")
        if any(row[len(header) :]):
            raise InputError(f"{file.name}, line {line}: more values than columns. Quote them.")
        cells = (row + [""] * len(header))[: len(header)]
        if any(cells) and cells != header:
            body[line] = cells
    cells_by_row = np.array(list(body.values()), object).reshape(-1, len(header))
    columns: dict[str, np.ndarray] = {}
    for number, (name, column) in enumerate(zip(header, cells_by_row.T, strict=True), 1):
        if name in columns and (column != columns[name]).any():
            name = f"{name} (column {number})"
            note(f"{file.basename} has two columns of one name; called the second {name!r}.")
        if name:
            columns[name] = column
    return TextTable(file.name, sheet, columns, list(body))
