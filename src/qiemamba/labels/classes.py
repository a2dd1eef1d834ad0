"""The legend of a map: each class's code, name and colour."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qiemamba.errors import InputError
from qiemamba.labels.class_matching import matches
from qiemamba.labels.colours import colours_for, spare_colours
from qiemamba.progress import note
from qiemamba.wording import listed

LOWEST_CODE = -98  # only other programs' maps have negative classes; -99 and below mark no class
HIGHEST_CODE = 2**32 - 2  # a map holds 32 bits, and needs a nodata value


def positions_among(values: np.ndarray, codes: Sequence[int]) -> np.ndarray:
    """Where each value stands among sorted `codes`; -1 if it is not one of them."""
    if values.dtype.kind == "u" and values.itemsize <= 2 and values.size > 2**16:
        return positions_among(np.arange(2 ** (8 * values.itemsize)), codes)[values]
    known = np.array(codes)
    found = np.searchsorted(known, values).clip(max=len(known) - 1)
    return np.where(known[found] == values, found, -1)


@dataclass(frozen=True)
class Classes:
    """Classes in code order. Arrays of labels hold positions in this order, -1 for none."""

    codes: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[str, ...]
    textual: bool = False  # the user gave names, and the codes are ours
    chosen_by_code: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise InputError(f"The list of classes is unusable: {fault}.")

    def _fault(self) -> str | None:
        columns = self.codes, self.names, self.colours
        if not all(isinstance(column, tuple) for column in columns):
            return "its codes, names and colours must each be a tuple"
        if len(set(map(len, columns))) > 1:
            return "it has {} codes, {} names and {} colours".format(*map(len, columns))
        if not isinstance(self.textual, bool):
            return f"`textual` is {self.textual!r}, and must be true or false"
        for code, name, colour in self.legend:
            if type(code) is not int or not LOWEST_CODE <= code <= HIGHEST_CODE:
                allowed = f"from {LOWEST_CODE} to {HIGHEST_CODE:,}"
                return f"the code {code!r} must be a whole number {allowed}"
            if not isinstance(name, str):
                return f"the name {name!r} must be text"
            if not re.fullmatch("#[0-9a-fA-F]{6}", str(colour)):
                return f"the colour {colour!r} must be written as in #2e8b57"
        if any(first >= second for first, second in itertools.pairwise(self.codes)):
            return "its codes must rise, with none repeated"
        return None

    @classmethod
    def from_codes(
        cls,
        codes: Sequence[int],
        names: Mapping[int, str] | None = None,
        colours: Mapping[int, str] | None = None,
        counts: Sequence[int] | np.ndarray | None = None,
    ) -> "Classes":
        """`counts` are the classes' sizes, so that the commonest get the best default colours."""
        names, colours = names or {}, colours or {}
        named = [names.get(code) or str(code) for code in codes]
        given = {index: colours[code] for index, code in enumerate(codes) if code in colours}
        return cls(tuple(map(int, codes)), tuple(named), tuple(colours_for(named, given, counts)))

    @classmethod
    def from_names(cls, names: Sequence[str], colours: Sequence[str] = ()) -> "Classes":
        colours = colours or colours_for(names)
        return cls(tuple(range(1, len(names) + 1)), tuple(names), tuple(colours), textual=True)

    @classmethod
    def from_legend(cls, legend: Sequence[tuple[int, str, str]], textual: bool) -> "Classes":
        """From rows of code, name and colour, in any order."""
        codes, names, colours = zip(*sorted(legend), strict=True) if legend else ((), (), ())
        return cls(codes, names, colours, textual)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def legend(self) -> list[tuple[int, str, str]]:
        return list(zip(self.codes, self.names, self.colours, strict=True))

    def is_named(self, index: int) -> bool:
        return self.textual or self.names[index] != str(self.codes[index])

    def joined(self, other: "Classes", file: object = "the labels") -> tuple["Classes", list[int]]:
        """These classes and those that only `other` has, and where each of `other`'s stands.

        These keep their codes, names and colours. A new class keeps its code if the user chose
        it and it is free, so it may come first: `positions_of` says where these then stand.
        """
        pairs = matches(self, other, file)
        codes = {index: self.codes[at] for index, at in pairs.items()}
        new = [index for index in range(len(other)) if index not in pairs]
        if not other.textual:
            codes |= {i: other.codes[i] for i in new if other.codes[i] not in self.codes}
        fresh = itertools.count(max([0, *self.codes, *codes.values()]) + 1)
        codes |= {index: next(fresh) for index in new if index not in codes}

        spare = spare_colours({*self.colours, *(other.colours[index] for index in new)})
        legend = self.legend
        for index in new:
            colour = next(spare) if other.colours[index] in self.colours else other.colours[index]
            legend.append((codes[index], other.names[index], colour))
        both = Classes.from_legend(legend, self.textual)
        return both, [both.codes.index(codes[index]) for index in range(len(other))]

    def met_with(
        self, other: "Classes", file: object, all_new: bool = False
    ) -> tuple["Classes", list[int]]:
        """As `joined`, where `other` is expected to have these classes, and new ones are noted.

        Names of which none matches are a stop, unless `all_new` allows them, as in adapting.
        """
        both, positions = self.joined(other, file)
        met = [both.codes[at] for at in positions]
        new = [name for name, code in zip(other.names, met, strict=True) if code not in self.codes]
        if len(new) == len(other) and any(map(other.is_named, range(len(other)))) and not all_new:
            raise InputError(
                f"{file} has the classes {listed(new)}, and none of them is among "
                f"{listed(self.names)}. Choose the right --label-field, or name them alike."
            )
        if new:
            absent = [name for code, name, _ in self.legend if code not in met]
            others = f" It has no {listed(absent)}." if absent else ""
            note(f"These classes of {file} match no known one: {', '.join(new)}.{others}")
        return both, positions

    def only(self, kept: Sequence[int]) -> "Classes":
        legend = self.legend
        return Classes.from_legend([legend[index] for index in kept], self.textual)

    def positions(self, codes: np.ndarray) -> np.ndarray:
        return positions_among(codes, self.codes)

    def positions_of(self, earlier: "Classes") -> np.ndarray:
        """The positions here of an `earlier` list's classes, by code. -1 for one that has gone."""
        return self.positions(np.array(earlier.codes))

    def paint(self, positions: np.ndarray) -> np.ndarray:
        """RGBA colours, transparent where there is no class."""
        colours = [[*bytes.fromhex(colour[1:]), 255] for colour in self.colours]
        return np.array([*colours, [0, 0, 0, 0]], "uint8")[positions]

    @property
    def dtype(self) -> str:
        """The smallest type that holds every code and a nodata value besides."""
        highest = np.min_scalar_type(max(*self.codes, 0) + 1)
        return (np.result_type(highest, "int16") if self.codes[0] < 0 else highest).name

    @property
    def fits_colour_table(self) -> bool:
        """Whether the codes fit a TIFF's colour table, which runs from 0 to 65,535."""
        return self.dtype in ("uint8", "uint16")

    @property
    def nodata(self) -> int:
        return int(np.iinfo(self.dtype).max) if 0 in self.codes else 0


class ChosenByCode(Classes):
    """Classes from a column of codes, whose names were only found beside them."""

    chosen_by_code = True
