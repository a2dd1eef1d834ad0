"""Finding and reading the columns that hold measured values, or measured shares."""

import re
from collections.abc import Sequence

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.formats.vectors.notation import parse_coordinate, thousands_mark
from qiemamba.formats.vectors.values import (
    PLACE_WORDS,
    REMARK_WORDS,
    cleaned,
    is_fraction,
    named_as_class,
    named_as_counter,
    named_as_id,
    named_with,
    words,
)
from qiemamba.labels.class_column import MEASURES
from qiemamba.labels.class_matching import folded
from qiemamba.progress import note
from qiemamba.wording import counted, listed

OTHER = "other"  # the class of whatever the given shares leave over
MARKS_OF_MISSING = (-99, -999, -9999, -32768, -99999)
COORDINATES = {"x", "y", "lon", "lat", "long", "longitude", "latitude", "easting", "northing"}
SHARE_WORDS = r"(share|fraction|frac|cover|percent|perc|pct|%)"
CODE_WORDS = {"land", "class", "code", "type", "id", "label", "category"}
ROUNDING = 0.1  # by which estimated shares may miss their total


def value_column(features: Features, field: str | None) -> str:
    """The column that the user named, or else the only one that holds measurements."""
    if field:
        features.require(field)
        return str(features.find(field))
    found = _numeric_columns(features)
    found = [name for name in found if not _holds_codes(features, name)] or found
    if len(found) != 1 or _holds_codes(features, found[0]):
        raise InputError(
            f"{features.name} has no single column of measurements. Choose one with "
            f"--label-field: {', '.join(found or features.fields) or '(it has none)'}. "
            "If they are in another table, add #join=TABLE.csv to the name of the labels."
        )
    note(f"Took the column {found[0]} as the measured value.")
    return found[0]


def share_columns(features: Features, field: str | None) -> list[str]:
    """Those that `field` lists with commas, or else those that add up to 1 or 100 in each row.

    Where no column is named for classes, those that are named as shares will do.
    Empty if the features have a class each, and no shares.
    """
    if field and not features.find_whole(field) and "," in field:
        names = filter(None, map(str.strip, field.split(",")))
        return list(dict.fromkeys(value_column(features, name) for name in names))
    numeric = _numeric_columns(features)
    if field:
        name = features.find(field)
        return [name] if name in numeric and _is_one_share(features, str(name)) else []
    found = _adding_up(np.array([numbers_in(features, name) for name in numeric]).T, numeric)
    named = [name for name in numeric if _named_as_share(name)]
    if not any(named_as_class(name) for name in features.fields if name not in named):
        found = found or named
    if found:
        note(f"Took the columns {', '.join(found)} as the classes' shares.")
    return found


def numbers_in(features: Features, column: str, nodata: float | None = None) -> np.ndarray:
    """A column as floats, with NaN for a blank, for `nodata`, and for a mark such as -9999."""
    numbers = _parsed(features, column)
    is_mark = np.isin(numbers, MARKS_OF_MISSING)
    if is_mark.any() and not (numbers[~is_mark] < max(MARKS_OF_MISSING) / 2).any():
        note(f"Took {numbers[is_mark][0]:g} in the column {column} to mean not measured.")
        numbers[is_mark] = np.nan
    return np.where((numbers == nodata) | np.isinf(numbers), np.nan, numbers)


def whole_of(values: np.ndarray) -> int:
    """What shares (n, classes) are out of: 1, or 100 for percent."""
    return 1 if np.nanmax(values, initial=0) <= 1 + ROUNDING else 100


def leaves_a_rest(shares: np.ndarray) -> bool:
    """Whether shares from 0 to 1 are of only some classes, such as tree cover alone."""
    if shares.shape[1] == 1:
        return True
    totals = np.nansum(shares[np.isfinite(shares).any(axis=1)], axis=1)
    return bool(len(totals) and np.mean(totals < 1 - ROUNDING) > 0.25)


def completed(shares: np.ndarray, with_rest: bool) -> np.ndarray:
    """Rows that sum to 1 exactly, with a last column for the rest. NaN for a row that cannot.

    A blank is 0 where the others add up without it.
    """
    total = np.nansum(shares, axis=1, keepdims=True)
    if with_rest:
        rest = (1 - shares.sum(axis=1, keepdims=True)).clip(0)
        shares, total = np.hstack([shares, rest]), total + np.nan_to_num(rest)
    is_sound = (np.abs(total - 1) <= ROUNDING + 1e-9) & ~(shares < 0).any(axis=1, keepdims=True)
    return np.where(is_sound, np.nan_to_num(shares) / total.clip(1e-9), np.nan)


def class_names(columns: Sequence[str], with_rest: bool) -> list[str]:
    """Such as "tree" for tree_pct or "Tree cover (%)"."""
    marks = rf"^{SHARE_WORDS}[\s_.-]+|([\s_.(\[-]+{SHARE_WORDS}[)\]]?)+$"
    names = [re.sub(marks, "", column, flags=re.IGNORECASE) for column in columns]
    if len(set(map(folded, names)) - {""}) < len(columns):
        names = list(columns)
    if not with_rest:
        return names
    if len(names) == 1:
        return [*names, f"not {names[0]}"]
    return [*names, "the rest" if OTHER in map(folded, names) else OTHER]


def shares_in(
    features: Features, columns: Sequence[str], nodata: float | None = None
) -> tuple[list[str], np.ndarray]:
    """The classes' names, and shares (features, classes) that sum to 1. NaN where not measured."""
    given = np.array([numbers_in(features, name, nodata) for name in columns]).T
    whole = whole_of(given)
    with_rest = leaves_a_rest(given / whole)
    shares, names = completed(given / whole, with_rest), class_names(columns, with_rest)
    is_measured = np.isfinite(given).any(axis=1)
    unsound = is_measured & np.isnan(shares[:, 0])
    if unsound.sum() > is_measured.sum() / 4:
        raise InputError(
            f"The columns {listed(columns)} of {features.name} are no shares of a whole: in "
            f"{counted(unsound.sum(), 'row')} they have blanks, or add up to such as "
            f"{np.nansum(given[unsound][0]):g}. Give shares of 1 or of 100, or map one column "
            "with --target number."
        )
    if unsound.any():
        note(f"Left out {counted(unsound.sum(), 'row')} whose shares do not add up to {whole}.")
    if with_rest:
        note(f"Called what {listed(columns)} leave of {whole} the class {names[-1]!r}.")
    return names, shares


def _parsed(features: Features, column: str) -> np.ndarray:
    cells = cleaned(features.column(column))
    thousands = thousands_mark(cell for cell in cells if isinstance(cell, str))
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        try:
            if isinstance(cell, str):
                numbers[row] = parse_coordinate(cell.removesuffix("%").strip(), thousands)
            elif cell is not None:
                numbers[row] = cell
        except ValueError:
            raise InputError(
                f"The column {column} of {features.name} holds {cell!r}, which is no number. "
                "Write a plain number or leave the cell empty, or choose another column."
            ) from None
    return numbers


def _numeric_columns(features: Features) -> list[str]:
    """Those of varying numbers, which do not count, place or date the features."""
    found = []
    for name in features.fields:
        spoken = " ".join(words(name))
        if named_as_counter(name) or spoken in (*MEASURES, *COORDINATES, *PLACE_WORDS):
            continue
        try:
            numbers = _parsed(features, name)
        except InputError:
            continue
        numbers = numbers[np.isfinite(numbers)]
        tells_apart = named_as_id(name) or named_with(name, REMARK_WORDS)
        if len(numbers) and np.ptp(numbers) > 0 and not (tells_apart and not (numbers % 1).any()):
            found.append(name)
    return found


def _holds_codes(features: Features, column: str) -> bool:
    return named_as_class(column) and not _is_one_share(features, column)


def _is_one_share(features: Features, column: str) -> bool:
    """Whether a column of numbers is a share, such as tree_cover, rather than class codes."""
    return _named_as_share(column) or any(map(is_fraction, cleaned(features.column(column))))


def _named_as_share(column: str) -> bool:
    """As tree_cover and sealed_pct are, but not cover, land_cover or cover_code."""
    said = re.findall(r"%", column) + words(column)
    says_share = any(re.fullmatch(SHARE_WORDS, word) for word in said)
    return says_share and said != ["cover"] and CODE_WORDS.isdisjoint(said)


def _adding_up(numbers: np.ndarray, names: list[str]) -> list[str]:
    """Least squares gives each share the same weight in the whole, and other columns none."""
    if len(names) < 2:
        return []
    numbers = np.nan_to_num(numbers[np.isfinite(numbers).any(axis=1)])
    weights = np.linalg.lstsq(numbers, np.ones(len(numbers)))[0]
    for whole in (1, 100):
        for chosen in (np.abs(weights * whole - 1) < 0.5, np.ones(len(names), bool)):
            adds_up = np.abs(numbers[:, chosen].sum(axis=1) / whole - 1) <= ROUNDING / 2
            if chosen.sum() > 1 and adds_up.mean() >= 0.75:
                return [name for name, is_share in zip(names, chosen, strict=True) if is_share]
    return []
