"""What the cells and the names of a user's columns mean."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

Cell = int | float | str | None

QGIS_NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"  # what its drop-down lists store for NULL
BLANKS = {
    "", "-", "nan", "NaN", "NaT", "NA", "N/A", "n/a", "<NA>", "NULL", "Null", "null", "(null)",
    "<Null>", "<NULL>", "<null>", "\\N", "#N/A", "#NV", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!",
    QGIS_NULL,
}  # fmt: skip
DECIMAL = re.compile(r"[-+]?\d+[.,]\d+")
LIST_OF_ONE = re.compile(r"""[\[{](["'])([^"']+)\1[\]}]""")  # from a form of multiple choice
SHAPEFILE_LETTERS = 10  # it cuts longer names of columns
WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.0*|,0{0,2})?")  # but 1,000 may be a thousand

# What the words in a column's name say that it holds.
CLASS_WORDS = re.compile("class|klass|label|taxon|species|genus|cover|landuse|categor|truth")
GENERIC_CLASS_NAMES = {"type", "kind", "code", "value", "dn"}
ID_WORDS = {"no", "nr", "num", "number", "tag", "index", "idx", "row", "key", "rank"}
PLACE_WORDS = {"site", "plot", "subplot", "tile", "stand", "transect", "block", "zone"}
MEASURE_WORDS = {
    "height", "dbh", "diameter", "age", "area", "length", "width", "radius", "count", "percent",
    "pct", "elevation", "ele", "altitude", "accuracy", "precision", "x", "y", "z",
}  # fmt: skip
REMARK_WORDS = {
    "date", "time", "year", "note", "notes", "comment", "comments", "remarks", "photo", "sym",
    "observer", "surveyor", "operator", "crew", "user", "creator", "editor", "author", "source",
    "confidence", "certainty", "quality", "checked", "verified", "split", "fold",
}  # fmt: skip
COUNTERS = {
    "id", "fid", "gid", "oid", "objectid", "ogc fid", "orig fid", "cat", "n", "no", "nr", "num",
    "number", "row", "index", "unnamed", "system index",
}  # fmt: skip


def cleaned(values: Iterable[object]) -> list[Cell]:
    """Each value as None, a whole number, a fraction or trimmed text."""
    seen: dict[str, Cell] = {}
    cells: list[Cell] = []
    for value in values:
        if isinstance(value, float | np.floating) and np.isfinite(value):
            cells.append(int(value) if value % 1 == 0 else float(value))
            continue
        text = "" if value is None else str(value)
        if text not in seen:
            seen[text] = _from_text(text)
        cells.append(seen[text])
    return cells


def _from_text(text: str) -> Cell:
    text = re.sub(r"[\s\x00-\x1f]+", " ", re.sub("[\u200b\ufeff]", "", text)).strip()
    if item := LIST_OF_ONE.fullmatch(text):
        text = item[2]
    if number := WHOLE_NUMBER.fullmatch(text):
        return int(number[1])
    return None if text in BLANKS else unicodedata.normalize("NFC", text)


def words(column: str) -> list[str]:
    """Such as ["taxon", "id"] for taxonID or TAXON_ID."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", column)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def plain_name(column: str) -> str:
    """What "Tree ID", "tree_id" and R's "Tree.ID" have in common."""
    return re.sub(r"[\s_.-]", "", column.lower())


def named_as_id(column: str) -> bool:
    return any(word.endswith("id") or word in ID_WORDS for word in words(column))


def named_as_counter(column: str) -> bool:
    """Whether this is what programs call the numbers that they give to rows."""
    return " ".join(words(column)) in COUNTERS


def named_as_class(column: str) -> bool:
    joined = "".join(words(column))
    return bool(CLASS_WORDS.search(joined)) or joined.removesuffix("id") in GENERIC_CLASS_NAMES


def named_with(column: str, vocabulary: set[str]) -> bool:
    """Whether a column has one of these words, and none that says it holds classes."""
    return not vocabulary.isdisjoint(words(column)) and not named_as_class(column)


def is_fraction(cell: Cell) -> bool:
    """Whether this is a number with decimals, which a table holds as text."""
    return isinstance(cell, float) or bool(DECIMAL.fullmatch(str(cell)))
