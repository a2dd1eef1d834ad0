"""Planning a stratified sample: how many points a margin takes, and where they go."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qiemamba.assessment.area import FEWEST_A_CLASS, Z, allocate

HARDEST_ACCURACY = 0.5  # where an accuracy's margin is widest


@dataclass(frozen=True, eq=False)
class Strata:
    """The ground of each class in each zone, in order of zone. Without zones, the map is one."""

    zone: np.ndarray
    kind: np.ndarray
    pixels: np.ndarray
    areas: np.ndarray

    @cached_property
    def by_zone(self) -> list[np.ndarray]:
        return np.split(np.arange(len(self.zone)), np.flatnonzero(np.diff(self.zone)) + 1)

    @property
    def fewest(self) -> np.ndarray:
        """The points that each stratum needs for an interval."""
        return np.minimum(self.pixels, FEWEST_A_CLASS)

    def quotas(self, count: int) -> np.ndarray:
        """Share the points among the zones, and each zone's among its classes."""
        areas, pixels, fewest = (
            np.array([values[own].sum() for own in self.by_zone])
            for values in (self.areas, self.pixels, self.fewest)
        )
        zones = zip(allocate(count, areas, pixels, fewest), self.by_zone, strict=True)
        return np.concatenate([allocate(n, self.areas[own], self.pixels[own]) for n, own in zones])

    def count_for(self, margin: float, most: int) -> int | None:
        """The fewest points that give this margin to any map, or None if `most` do not."""

        def suffices(count: int) -> bool:
            return expected_margin(self.areas, self.quotas(count)) <= margin

        counts = range(self.fewest.sum(), most + 1)
        return counts[bisect_left(counts, True, key=suffices)] if suffices(most) else None


def expected_margin(
    areas: np.ndarray, points: np.ndarray, accuracy: float = HARDEST_ACCURACY
) -> float:
    """The 95% margin of overall accuracy, where every stratum is this accurate."""
    weights = areas / areas.sum()
    return float(Z * np.sqrt(accuracy * (1 - accuracy) * np.sum(weights**2 / (points - 1).clip(1))))
