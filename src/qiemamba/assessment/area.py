"""Area and accuracy from a stratified random sample.

Where the strata are the map's classes, the estimates and margins are those of Olofsson et al.
(2014). With other strata they are the ratio estimates of Stehman (2014).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Z = 1.96
DRAWS = 2000
MANY_CLASSES = 50
FEWEST_A_CLASS, ENOUGH_A_CLASS = 2, 50


class Estimate(NamedTuple):
    value: np.ndarray  # NaN where it is undefined
    margin: np.ndarray  # 1.96 standard errors


@dataclass(frozen=True, eq=False)
class Sample:
    """A stratified sample. `count` points share each row of `stratum`, `mapped` and `truth`.

    `mapped` is -1 where the map has no class. Every stratum has at least one point.
    """

    stratum: np.ndarray
    mapped: np.ndarray
    truth: np.ndarray
    count: np.ndarray
    areas: np.ndarray  # of the strata
    classes: int

    @classmethod
    def by_map_class(cls, counts: np.ndarray, areas: np.ndarray) -> "Sample":
        """`counts[i, j]` points of map class i, whose area is `areas[i]`, are truly of class j."""
        mapped, truth = np.nonzero(counts)
        present, stratum = np.unique(mapped, return_inverse=True)
        return cls(stratum, mapped, truth, counts[mapped, truth], areas[present], len(counts))

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.stratum, self.count)

    @property
    def _weights(self) -> np.ndarray:
        """The area that each point of a group stands for."""
        return (self.areas / self.sizes)[self.stratum]

    def matrix(self) -> np.ndarray:
        """The estimated area of each true class (rows) within each map class (columns)."""
        matrix = np.zeros((self.classes, self.classes + 1))
        np.add.at(matrix, (self.truth, self.mapped), self.count * self._weights)
        return matrix[:, :-1]

    def estimates(self) -> dict[str, Estimate]:
        right = self._shares(self.truth, self.truth == self.mapped)
        truth = self._shares(self.truth, self.mapped >= 0)
        mapped = self._shares(self.mapped.clip(0), self.mapped >= 0)
        share = self._ratio(truth, np.ones_like(truth))
        overall = self._ratio(right.sum(axis=1, keepdims=True), mapped.sum(axis=1, keepdims=True))
        return {
            "area": Estimate(share.value * self.areas.sum(), share.margin * self.areas.sum()),
            "overall_accuracy": Estimate(overall.value[0], overall.margin[0]),
            "users_accuracy": self._ratio(right, mapped),
            "producers_accuracy": self._ratio(right, truth),
        }

    def bounds_with(self, blank: np.ndarray) -> list[float]:
        """Overall accuracy if each stratum's `blank` points were all wrong, and if all right."""
        weights = self.areas / (self.sizes + blank)
        right = weights[self.stratum] @ (self.count * (self.mapped == self.truth))
        answered = weights[self.stratum] @ (self.count * (self.mapped >= 0))
        unknown = weights @ blank
        return [
            float(right / (answered + unknown)),
            float((right + unknown) / (answered + unknown)),
        ]

    def interval_with(self, blank: np.ndarray) -> list[float]:
        """The 95% interval of overall accuracy, from all `blank` points wrong to all right."""
        ends = []
        for blanks_are_wrong in (1, 0):
            filled = Sample(
                stratum=np.r_[self.stratum, np.arange(len(blank))],
                mapped=np.r_[self.mapped.clip(max=0), np.zeros(len(blank), int)],
                truth=np.r_[self.mapped != self.truth, np.full(len(blank), blanks_are_wrong)],
                count=np.r_[self.count, blank],
                areas=self.areas,
                classes=2,
            )
            ends += filled.overall_interval().tolist()
        ends += self.overall_interval().tolist()
        return [min(ends), max(ends)]

    def most_on_map(self) -> float:
        """How much of the sampled ground the map may cover: the top of the 95% interval."""
        on_map = self._shares(np.zeros_like(self.mapped), self.mapped >= 0)[:, :1]
        share = self._ratio(on_map, np.ones_like(on_map))
        return float(min(share.value[0] + share.margin[0], 1) * self.areas.sum())

    def overall_interval(self) -> np.ndarray:
        return _wilson(self.estimates()["overall_accuracy"], self._effective_size(self.mapped >= 0))

    def accuracy_within(self, inside: np.ndarray) -> tuple[float, list[float]]:
        """The accuracy of the ground that holds `inside` of each group's points, and its interval.

        That ground need not be a stratum: this is the estimate for a domain.
        """
        domain = Sample(
            stratum=np.tile(self.stratum, 2),
            mapped=np.r_[self.mapped.clip(max=0), np.full(len(inside), -1)],
            truth=np.tile(self.mapped != self.truth, 2).astype(int),
            count=np.r_[inside, self.count - inside],
            areas=self.areas,
            classes=2,
        )
        accuracy = domain.estimates()["overall_accuracy"].value
        return float(accuracy), domain.overall_interval().tolist()

    def _shares(self, column: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The share of each stratum's points that are `chosen`, by class: (strata, classes)."""
        tally = np.zeros((len(self.areas), self.classes))
        np.add.at(tally, (self.stratum, column), self.count * chosen)
        return tally / self.sizes[:, None]

    def _ratio(self, part: np.ndarray, whole: np.ndarray) -> Estimate:
        """The ratio estimate of `part` over `whole`, each given as its share of every stratum."""
        total = self.areas @ whole
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio = self.areas @ part / total
            mean_square = part * (1 - ratio) ** 2 + (whole - part) * ratio**2
            spread = (mean_square - (part - ratio * whole) ** 2).clip(0)
            variance = self.areas**2 / (self.sizes - 1).clip(1) @ spread / total**2
        return Estimate(ratio, Z * np.sqrt(variance))

    def intervals(self) -> dict[str, np.ndarray]:
        """95% intervals, each (..., 2), which also hold for rare classes and accurate maps.

        An estimate plus or minus its margin does not: an error that no point happened to meet
        adds nothing to the margin, however large the stratum that it could hide in.
        """
        found = self.estimates()
        right, truth = self._posterior_areas()
        with np.errstate(invalid="ignore", divide="ignore"):
            producers = right / truth
        area, finding = found["area"], found["producers_accuracy"]
        is_split = len(self.areas) > self.classes  # then strata are thin, and draws too alike
        sizes = [self._effective_size(self.mapped == kind) for kind in range(self.classes)]
        return {
            "area": _central(truth, area.value, is_split * area.margin).clip(0, self.areas.sum()),
            "overall_accuracy": self.overall_interval(),
            "users_accuracy": _wilson(found["users_accuracy"], np.array(sizes)),
            "producers_accuracy": _central(
                producers, finding.value, is_split * finding.margin
            ).clip(0, 1),
        }

    def _effective_size(self, chosen: np.ndarray) -> float:
        """How many points of equal weight the chosen ones are worth (Kish's effective size)."""
        weight, count = self._weights[chosen], self.count[chosen]
        return (count @ weight) ** 2 / (count @ weight**2) if chosen.any() else np.nan

    def _posterior_areas(self) -> tuple[np.ndarray, np.ndarray]:
        """Draws of each class's rightly mapped area and true area, both (draws, classes).

        Each stratum has a Dirichlet. Its prior is half a point that is right, and one point that
        is wrong, shared among the other classes. Among many, nearly all of that point would fall
        to one or two in any draw, so it is given to one, at random. Strata of one class, as in
        different zones, share one such prior by their areas.
        """
        random = np.random.default_rng(0)
        areas = np.zeros((2 * self.classes + 1, DRAWS))  # right, wrong, and then off the map
        agrees, on_map = self.mapped == self.truth, self.mapped >= 0
        mapped = self._shares(self.mapped.clip(0), on_map)
        commonest, covered = mapped.argmax(axis=1), self.areas * mapped.any(axis=1)
        for stratum, area in enumerate(self.areas):
            count = self.count * (self.stratum == stratum)
            hits = np.bincount(self.truth, count * agrees, self.classes)
            misses = np.bincount(self.truth, count * (on_map & ~agrees), self.classes)
            if count @ on_map:
                usual = np.arange(self.classes) == commonest[stratum]
                prior = area / covered[commonest == commonest[stratum]].sum()
                hits += prior * usual / 2
                if self.classes <= MANY_CLASSES:
                    misses += prior * ~usual / max(self.classes - 1, 1)
            shape = np.r_[hits, misses, count @ ~on_map]
            cells = np.flatnonzero(shape)
            parts = random.standard_gamma(shape[cells], (DRAWS, len(cells)))
            has_stray = self.classes > MANY_CLASSES and count @ on_map > 0
            stray = random.standard_gamma(prior, DRAWS) if has_stray else np.zeros(DRAWS)
            scale = area / (parts.sum(axis=1) + stray)
            for cell, part in zip(cells, parts.T * scale, strict=True):
                areas[cell] += part
            if has_stray:
                others = random.choice(np.flatnonzero(~usual), DRAWS)
                areas[self.classes + others, np.arange(DRAWS)] += stray * scale
        right = areas[: self.classes].T
        true = right + areas[self.classes : -1].T
        return right, true


def _central(draws: np.ndarray, estimate: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The middle 95% of the draws, widened if need be to `reach` on each side of the estimate."""
    low, high = np.percentile(draws, [2.5, 97.5], axis=0)
    return np.stack(
        [np.minimum(low, estimate - reach), np.maximum(high, estimate + reach)], axis=-1
    )


def _wilson(share: Estimate, points: np.ndarray | float) -> np.ndarray:
    """Wilson's interval, for a simple random sample with that margin and at most `points`."""
    spread = share.value * (1 - share.value)
    with np.errstate(invalid="ignore", divide="ignore"):
        slack = np.maximum(share.margin**2 / spread.clip(1e-12), Z**2 / points)
        centre = (share.value + slack / 2) / (1 + slack)
        reach = np.sqrt(slack * spread + slack**2 / 4) / (1 + slack)
    return np.stack([centre - reach, centre + reach], axis=-1).clip(0, 1)


def allocate(
    count: int, areas: np.ndarray, pixels: np.ndarray, fewest: np.ndarray | int = 0
) -> np.ndarray:
    """Points for each class: in proportion to its area, with a floor for rare ones.

    Olofsson et al. (2014) advise 50 to 100 points for a rare class, and proportion for the rest.
    In a small sample the floors take at most two thirds. No class gets more than its `pixels`.
    Zones are given points in the same way, with at least the `fewest` that their classes need.
    """
    floor = np.clip(2 * count // (3 * len(areas)), FEWEST_A_CLASS, ENOUGH_A_CLASS)
    least = np.minimum(np.maximum(floor, fewest), pixels)
    if least.sum() > count:
        least = np.minimum(fewest, pixels)
    low, high = 0.0, count / areas.min()
    for _ in range(80):  # bisect for the points to a unit of area that spend the whole count
        density = (low + high) / 2
        spent = np.clip(density * areas, least, pixels).sum()
        low, high = (density, high) if spent < count else (low, density)
    wanted = np.clip(high * areas, least, pixels)
    points = np.floor(wanted).astype(int)
    points[np.argsort(points - wanted, kind="stable")[: count - points.sum()]] += 1
    return points
