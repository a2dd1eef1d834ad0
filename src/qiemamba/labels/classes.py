"""The legend of a map: each class's code, name and colour."""

import colorsys
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

PALETTE = (
    "#2e8b57", "#e69f00", "#56b4e9", "#cc3311", "#8856a7", "#f0e442", "#0060a8", "#cc79a7",
    "#8c510a", "#99d594", "#00b3a4", "#555555", "#fdbf9f", "#7a8b00", "#c2c2f0", "#7f0040",
)  # fmt: skip
WORDS = {  # positions in PALETTE
    "tree": 0, "forest": 0, "broadleaf": 0, "conifer": 13, "grass": 9, "soil": 8, "sand": 12,
    "water": 2, "road": 11, "roof": 3, "building": 3,
}  # fmt: skip


def default_colour(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    rgb = colorsys.hls_to_rgb(index * 0.618034 % 1, (0.35, 0.55, 0.75)[index % 3], 0.65)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


def colours_for(names: Sequence[str]) -> list[str]:
    """Water is blue and grass is green, if the names say so. No two classes look alike."""
    colours: dict[int, str] = {}
    for index, name in enumerate(names):
        fitting = [PALETTE[at] for word, at in WORDS.items() if re.search(rf"\b{word}", name, re.I)]
        if free := [colour for colour in fitting if colour not in colours.values()]:
            colours[index] = free[-1]
    spare = (c for c in map(default_colour, itertools.count()) if c not in colours.values())
    return [colours.get(index) or next(spare) for index in range(len(names))]


def positions_among(values: np.ndarray, codes: Sequence[int]) -> np.ndarray:
    """Where each value stands among sorted `codes`; -1 if it is not one of them."""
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

    @classmethod
    def from_codes(
        cls,
        codes: Sequence[int],
        names: Mapping[int, str] | None = None,
        colours: Mapping[int, str] | None = None,
    ) -> "Classes":
        return cls(
            tuple(codes),
            tuple((names or {}).get(code, str(code)) for code in codes),
            tuple((colours or {}).get(code, default_colour(i)) for i, code in enumerate(codes)),
        )

    @classmethod
    def from_names(cls, names: Sequence[str], colours: Sequence[str] = ()) -> "Classes":
        colours = colours or colours_for(names)
        return cls(tuple(range(1, len(names) + 1)), tuple(names), tuple(colours), textual=True)

    def __len__(self) -> int:
        return len(self.codes)

    def joined(self, other: "Classes") -> tuple["Classes", list[int]]:
        """These classes followed by those only `other` has, and where each of `other`'s is."""
        codes, names, colours = list(self.codes), list(self.names), list(self.colours)
        positions = []
        for code, name in zip(other.codes, other.names, strict=True):
            if name not in names if other.textual else code not in codes:
                codes.append(max(codes) + 1 if other.textual else code)
                names.append(name)
                colours.append(default_colour(len(colours)))
            positions.append(names.index(name) if other.textual else codes.index(code))
        return Classes(tuple(codes), tuple(names), tuple(colours), self.textual), positions

    def only(self, kept: Sequence[int]) -> "Classes":
        codes, names, colours = (
            zip(*(self.legend[index] for index in kept), strict=True) if kept else ((), (), ())
        )
        return Classes(codes, names, colours, self.textual)

    @property
    def legend(self) -> list[tuple[int, str, str]]:
        return list(zip(self.codes, self.names, self.colours, strict=True))

    def positions(self, codes: np.ndarray) -> np.ndarray:
        return positions_among(codes, self.codes)

    def paint(self, positions: np.ndarray) -> np.ndarray:
        """RGBA colours, transparent where there is no class."""
        colours = [[*bytes.fromhex(colour[1:]), 255] for colour in self.colours]
        return np.array([*colours, [0, 0, 0, 0]], "uint8")[positions]

    @property
    def dtype(self) -> str:
        """The smallest type that holds every code and a nodata value besides."""
        top = max(self.codes)
        return "uint8" if top < 255 else "uint16" if top < 65535 else "uint32"

    @property
    def nodata(self) -> int:
        return 2 ** int(self.dtype.removeprefix("uint")) - 1 if 0 in self.codes else 0
