"""What a model maps: classes, their fractions, or a number.

The tile engine, the writers and the export know a model's outputs only through its `MapTarget`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from qiemamba.labels.classes import Classes
from qiemamba.mapping.products import PRODUCTS
from qiemamba.mapping.writing import styles
from qiemamba.mapping.writing.writer import Layout

if TYPE_CHECKING:
    from torch import Tensor

Outputs = TypeVar("Outputs", "Tensor", np.ndarray)

TARGET_TAG = "TARGET"
SHARE_STEPS = 250  # of a whole pixel. A share fits in a byte, far finer than any is known
STEPS_A_SPREAD = 1000  # a number is stored no finer than this, so that its map compresses
VIRIDIS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")


@dataclass(frozen=True)
class MapTarget(ABC):
    """What a model's outputs stand for, and how a map stores and shows them."""

    name: ClassVar[str]  # as `--target` takes it
    noun: ClassVar[str]  # for a sentence
    products: ClassVar[tuple[str, ...]] = ("applicability",)  # the layers that can go beside it
    classes: Classes  # one for each output. A number's only one is named after the quantity

    @abstractmethod
    def answers(self, outputs: "Tensor") -> "Tensor":
        """Probabilities, fractions or the number, from a model's outputs (..., classes)."""

    @abstractmethod
    def stored(self, outputs: np.ndarray) -> np.ndarray:
        """The map's (bands, rows, cols), from a model's outputs (classes, rows, cols)."""

    @abstractmethod
    def layout(self, layer: str = "map") -> Layout:
        """Of the map, or of a layer beside it."""

    @abstractmethod
    def has_data(self, stored: np.ndarray) -> np.ndarray:
        """Which pixels of a map's (bands, rows, cols) are not nodata."""

    @abstractmethod
    def tally(self, stored: np.ndarray) -> np.ndarray:
        """What a summary needs of a part of the map. The tallies of its parts add up."""

    @abstractmethod
    def style(self) -> bytes:
        """The file that makes QGIS show the map."""

    @property
    def contents(self) -> str:
        """What is mapped, for a sentence."""
        return f"{len(self.classes)} classes"

    @property
    def tags(self) -> dict[str, str]:
        return {}

    @property
    def empty_tally(self) -> np.ndarray:
        layout = self.layout()
        return self.tally(np.empty((layout.count, 0, 0), layout.dtype))


@dataclass(frozen=True)
class ClassTarget(MapTarget):
    """One class a pixel, stored as its code. A tally is the pixels of each class."""

    name = noun = "classes"
    products = tuple(PRODUCTS)

    def answers(self, outputs: "Tensor") -> "Tensor":
        return outputs.softmax(dim=-1)

    def stored(self, outputs: np.ndarray) -> np.ndarray:
        best, codes = outputs.max(axis=0), np.zeros(outputs.shape[1:], self.classes.dtype)
        for code, own in zip(self.classes.codes[::-1], outputs[::-1], strict=True):
            np.putmask(codes, own == best, code)  # several times faster than argmax
        return codes[None]

    def layout(self, layer: str = "map") -> Layout:
        return Layout.of(layer, self.classes)

    def has_data(self, stored: np.ndarray) -> np.ndarray:
        return stored[0] != self.classes.nodata

    def tally(self, stored: np.ndarray) -> np.ndarray:
        if stored.dtype == "uint8":  # counting every value is quicker than looking each one up
            return np.bincount(stored.ravel(), minlength=256)[list(self.classes.codes)]
        positions = self.classes.positions(stored)
        return np.bincount(positions[positions >= 0], minlength=len(self.classes))

    def style(self) -> bytes:
        return styles.raster_style(self.classes)


@dataclass(frozen=True)
class AmountTarget(MapTarget):
    """A band for each output. A tally is the mapped pixels, and then each band's sum."""

    @property
    def tags(self) -> dict[str, str]:
        return {TARGET_TAG: self.name}

    def tally(self, stored: np.ndarray) -> np.ndarray:
        has_data = self.has_data(stored)
        sums = stored.sum(axis=(1, 2), dtype=float, where=has_data) * self.layout().scale
        return np.append(has_data.sum(), sums)


@dataclass(frozen=True)
class FractionTarget(AmountTarget):
    """Each class's share of a pixel. The shares sum to 1, as they are stored too."""

    name = noun = "fractions"
    usual: tuple[float, ...]  # each class's mean share in training, which decides what is shown

    @property
    def contents(self) -> str:
        return f"the fractions of {super().contents}"

    def answers(self, outputs: "Tensor") -> "Tensor":
        return outputs.softmax(dim=-1)

    def stored(self, outputs: np.ndarray) -> np.ndarray:
        totals = np.exp(outputs - outputs.max(axis=0)).cumsum(axis=0)
        # Rounding the running totals, and not the shares, keeps their sum exact.
        totals = (totals * (SHARE_STEPS / totals[-1])).round().astype("uint8")
        return np.diff(totals, axis=0, prepend=np.uint8(0))

    def layout(self, layer: str = "map") -> Layout:
        if layer != "map":
            return Layout.of(layer, self.classes)
        return Layout("uint8", 255, self.classes.names, 1 / SHARE_STEPS)

    def has_data(self, stored: np.ndarray) -> np.ndarray:
        return stored[0] != self.layout().nodata

    @property
    def primaries(self) -> list[int]:
        """The three largest classes, as red, green and blue: each is nearest to its own colour."""
        largest = np.argsort(self.usual, kind="stable")[::-1][:3].tolist()
        return styles.as_primaries({at: self.classes.colours[at] for at in largest})

    def style(self) -> bytes:
        if len(self.classes) == 2:  # the second band is what the first leaves
            return styles.ramp_style(0, 1, self.classes.colours[::-1])
        return styles.composite_style(self.primaries)


@dataclass(frozen=True)
class NumberTarget(AmountTarget):
    """One measured quantity. The model's output is in spreads from the mean."""

    name, noun = "number", "a number"
    products = ("applicability", "interval")
    mean: float
    spread: float  # the measurements' standard deviation
    limits: tuple[float, float]  # that no prediction passes
    shown: tuple[float, float]  # the ends of its colour ramp
    unit: str | None = None

    @property
    def contents(self) -> str:
        return f"the number {self.classes.names[0]}"

    def answers(self, outputs: Outputs) -> Outputs:
        return (self.mean + self.spread * outputs).clip(*self.limits)

    def stored(self, outputs: np.ndarray) -> np.ndarray:
        step = 2.0 ** math.floor(math.log2(self.spread / STEPS_A_SPREAD))
        rounded = (self.answers(outputs) / step).round() * step
        return rounded.clip(*self.limits)

    def layout(self, layer: str = "map") -> Layout:
        (quantity,) = self.classes.names
        if layer == "map":
            return Layout("float32", np.nan, (quantity,), unit=self.unit)
        if layer == "interval":
            ends = tuple(f"{quantity}: {end} end of the 90% interval" for end in ("low", "high"))
            return Layout("float32", np.nan, ends, unit=self.unit)
        return Layout.of(layer, self.classes)

    def has_data(self, stored: np.ndarray) -> np.ndarray:
        return ~np.isnan(stored[0])

    def style(self) -> bytes:
        return styles.ramp_style(*self.shown, VIRIDIS)


TARGETS: dict[str, type[MapTarget]] = {
    target.name: target for target in (ClassTarget, FractionTarget, NumberTarget)
}
