"""What the cells and the names of a user's columns mean."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

Cell = int | float | str | None

BLANKS = {"", "nan", "NaN", "NaT", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "<Null>"}
WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.0*|,0{0,2})?")  # but 1,000 may be a thousand
ID_WORDS = {"no", "nr", "num", "number", "tag", "index", "idx", "row", "key", "rank"}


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
    if number := WHOLE_NUMBER.fullmatch(text):
        return int(number[1])
    return None if text in BLANKS else unicodedata.normalize("NFC", text)


def words(column: str) -> list[str]:
    """Such as ["taxon", "id"] for taxonID or TAXON_ID."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", column)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def named_as_id(column: str) -> bool:
    return any(word.endswith("id") or word in ID_WORDS for word in words(column))
