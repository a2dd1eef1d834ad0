"""The named arrays of a file or an xarray object, and choosing the one that is meant."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.stores import Axes
from qiemamba.geo.store import Store
from qiemamba.progress import note

SIDE_NAME = re.compile(r"uncert|(?<![a-z])(unc|err|error|mask|flags?|quality|qa)(?![a-z])", re.I)
POSITION_NAME = re.compile(r"lat|lon|latitude|longitude|.*_bnds", re.IGNORECASE)
MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class Variable:
    name: str  # with its groups in front, joined by dots
    array: Any  # slices like an array while its file is open
    store: Callable[[Axes], Store]
    dims: tuple[str, ...] = ()  # names of the axes, if the file has any
    attrs: Mapping[str, Any] = field(default_factory=dict)
    chunks: tuple[int, ...] | None = None  # values that can only be decoded together
    reverse: bool = False  # whether users know its axes in the opposite order

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def shape(self) -> tuple[int, ...]:
        """In the order that users know, which some files store reversed."""
        return tuple(self.array.shape[:: -1 if self.reverse else 1])

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self.array[...])

    def attribute(self, *names: str) -> Any:
        return attribute(self.attrs, *names)


def attribute(attrs: Mapping[str, Any], *names: str) -> Any:
    """The first of these attributes: text, a number, or an array of several. Else None."""
    for name in filter(attrs.__contains__, names):
        value = np.asarray(attrs[name])
        if value.size != 1:
            return value
        item = value.item()
        return item.decode(errors="replace") if isinstance(item, bytes) else item
    return None


@dataclass(frozen=True, eq=False)
class Variables(Mapping[str, Variable]):
    """All the variables of one file, and the file's own attributes."""

    name: str
    by_name: Mapping[str, Variable]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    files: tuple[File, ...] = ()

    def __getitem__(self, name: str) -> Variable:
        if name not in self.by_name:
            raise InputError(f"{self.name} lacks its variable {name}. Give the file as delivered.")
        return self.by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self.by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)

    def numbers(self, key: str, *counts: int, of: Variable | None = None) -> np.ndarray:
        """The numbers in an attribute of the file or `of` a variable. Empty if it is absent.

        `counts` are how many it may hold, with 0 among them if it may be absent.
        """
        value = attribute(of.attrs if of else self.attrs, key)
        if isinstance(value, str):
            value = value.replace(",", " ").split()
        try:
            numbers = np.ravel([] if value is None else value).astype(float)
        except (TypeError, ValueError):
            numbers = None
        if numbers is None or len(numbers) not in counts:
            wanted = " or ".join(dict.fromkeys(str(count) for count in counts if count))
            raise InputError(
                f"{self.name} has {str(value)[:60]} as its attribute {key}, which should be "
                f"{wanted} numbers. Correct it, or give the file as delivered."
            )
        return numbers

    def number(self, key: str) -> float:
        """An attribute of the file that a product cannot do without."""
        (number,) = self.numbers(key, 1)
        if not np.isfinite(number):
            raise InputError(f"{self.name} has {number} as its {key}. Give it as delivered.")
        return float(number)

    def around(self, variable: Variable) -> list[Variable]:
        """The other variables: those in its own group first, and those furthest away last."""
        groups = variable.name.split(".")[:-1]

        def distance(other: Variable) -> tuple[int, int]:
            theirs = other.name.split(".")[:-1]
            shared = sum(theirs[:depth] == groups[:depth] for depth in range(1, len(groups) + 1))
            return len(theirs) - shared, -shared

        return sorted((other for other in self.values() if other is not variable), key=distance)

    def nearest(self, variable: Variable, name: str) -> Variable | None:
        leaf = name.rpartition("/")[2]
        return next((other for other in self.around(variable) if other.leaf == leaf), None)

    def choose(self, name: str | None, expected: Expected, usual: str = "") -> Variable:
        """The variable that is named, or a product's `usual` cube, or the only one that fits."""
        if not name and usual in self and expected.is_image:
            return self[usual]
        fitting = self._named(name, usual) if name else self._fitting(expected)
        if len(fitting) != 1:
            listed = (fitting or list(self.values()))[:MOST_LISTED]
            listing = ", ".join(f"{variable.name} {variable.shape}" for variable in listed)
            lacking = f"no array {name or 'that fits'} for"
            raise InputError(
                f"{self.name} holds {'several arrays that could be' if fitting else lacking} the "
                f"{expected.role}: {listing or 'nothing'}. "
                f"Name one, as in {self.name.rpartition('/')[2]}#NAME."
            )
        if len(self) > 1 and not name:
            note(f"Took the variable {fitting[0].name} as the {expected.role}.")
        return fitting[0]

    def _named(self, name: str, usual: str) -> list[Variable]:
        name = name.strip("/").replace("/", ".")
        if name in self:
            return [self[name]]
        ending = [variable for variable in self.values() if variable.name.endswith(f".{name}")]
        return [variable for variable in ending if variable.name == usual] or ending

    def _fitting(self, expected: Expected) -> list[Variable]:
        images = [v for v in self.values() if sum(side > 1 for side in v.shape) > 1]
        clues: list[Callable[[Variable], bool]] = [
            lambda v: not POSITION_NAME.fullmatch(v.leaf),
            lambda v: v.shape[:2] in expected.shapes or v.shape[-2:] in expected.shapes,
            lambda v: _suits(expected, v),
            lambda v: expected.is_classes or not SIDE_NAME.search(v.leaf),
        ]
        for clue in clues:
            images = list(filter(clue, images)) or images
        return images


def _suits(expected: Expected, variable: Variable) -> bool:
    sides = [side for side in variable.shape if side > 1]
    if expected.role == "cube":
        return len(sides) == 3 and min(sides) > 4
    if expected.role == "LiDAR":
        return len(sides) == 2 or min(sides) <= 4
    if expected.role in ("extra", "measurements"):
        return True
    return len(variable.shape) == 2 and not (np.nan_to_num(variable.array[:256, :256]) % 1).any()
