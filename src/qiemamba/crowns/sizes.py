"""How well a tree's size was estimated, and the words for it."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from qiemamba.formats.vectors.values import words
from qiemamba.wording import counted

if TYPE_CHECKING:
    from qiemamba.assessment.regression import RegressionScore

# Columns whose names hold one of these add up over a stand. Any other is averaged.
AMOUNT_WORDS = {
    "biomass", "agb", "carbon", "co", "mass", "weight", "kg", "t", "tonnes", "volume", "vol",
    "basal", "ba", "value", "yield",
}  # fmt: skip
LEAST_GAIN = 0.02  # on the error of the mean, for an estimate to be worth more than that


@dataclass(frozen=True, eq=False)
class SizeScore:
    """On paired trees, each predicted by a law that was fitted to those of other ground."""

    column: str
    held_out: "RegressionScore"
    of_the_mean: "RegressionScore"  # had each been given the others' mean
    coverage: float | None  # of the 90% intervals; None from too few trees
    heights_m: tuple[float, float]  # of the lowest and the tallest of their crowns
    measured: np.ndarray
    predicted: np.ndarray

    @property
    def adds_up(self) -> bool:
        return not AMOUNT_WORDS.isdisjoint(words(self.column))

    def data(self) -> dict[str, object]:
        return {
            "column": self.column,
            "held_out": asdict(self.held_out),
            "of_the_mean": asdict(self.of_the_mean),
            "coverage": self.coverage,
            "heights_m": self.heights_m,
        }

    def __str__(self) -> str:
        ours, mean = self.held_out.rmse, self.of_the_mean.rmse
        trees = counted(self.held_out.count, "held-out tree")
        text = f"The estimate of {self.column} has an RMSE of {figure(ours)} on {trees}, "
        text += f"against {figure(mean)} for their mean."
        if self.coverage is not None:
            text += f" Its 90% intervals held {self.coverage:.0%} of them."
        if ours > (1 - LEAST_GAIN) * mean:
            text += " So a crown says little or nothing of it: use the mean of the field trees."
        return text


def figure(value: float | None) -> str:
    """With three digits, or all that stand before the point."""
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
