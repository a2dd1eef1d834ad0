"""What `evaluate` finds of a layer of crowns, as people and programs read it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from qiemamba.assessment.verdict import LITTLE_LEAKAGE, share_within
from qiemamba.crowns.detection import FURTHEST_M, Detection
from qiemamba.crowns.stands import StemCount
from qiemamba.crowns.tally import species_by_zone, with_interval
from qiemamba.labels.classes import Classes
from qiemamba.rules.result import Result, Table
from qiemamba.wording import counted

FEWEST_FOR_A_SHARE = 30
TRAINED_ON = "These trees trained the model, so they cannot say how good its species are."
DRAW_CROWNS = "For the whole layer's species, visit the crowns that `qiemamba sample` draws."


@dataclass(frozen=True)
class Naming:
    """Of the crowns whose true class is known. From a sample, `accuracy` is weighted."""

    crowns: int
    right: int
    accuracy: float | None
    interval: list[float] | None

    @property
    def is_firm(self) -> bool:
        """A percentage of a handful would look firmer than it is."""
        return self.crowns >= FEWEST_FOR_A_SHARE and self.interval is not None

    def __str__(self) -> str:
        counts = f"{self.right:,} of {self.crowns:,}"
        return _share(self.accuracy, self.interval) if self.is_firm else counts


@dataclass(frozen=True)
class CheckedStand:
    """A zone, or the whole layer. What the labels do not tell is None."""

    name: str
    crowns: int
    stems: list[StemCount]
    detection: Detection | None
    species: Naming | None


@dataclass(frozen=True, eq=False, repr=False)
class CrownCheck(Result):
    """What `evaluate` returns for crowns: the figures of the `whole` layer, and of its `zones`.

    >>> qiemamba.evaluate(crowns, "demo/wood/crowns.gpkg").whole.detection.recall > 0.9
    True
    """

    whole: CheckedStand
    zones: Sequence[CheckedStand]
    classes: Classes | None  # the layer's, and any that only the labels have
    confusion_matrix: np.ndarray | None = None  # rows are true classes, and columns the layer's
    paired_by: str | None = None
    found_by_chance: float | None = None  # of the stems, had each stood anywhere in its plot
    trained_share: float | None = None  # of the labels, that the layer's run learned from
    sample: dict[str, int] | None = None  # the crowns drawn, answered, and that they stand for
    estimated_matrix: np.ndarray | None = None  # from a sample: the confusions of all crowns
    notes: tuple[str, ...] = ()

    def _data(self) -> dict[str, object]:
        whole, matrix = asdict(self.whole), self.confusion_matrix
        del whole["name"]
        return whole | {
            "confusion_matrix": None if matrix is None else matrix.tolist(),
            "paired_by": self.paired_by,
            "found_by_chance": self.found_by_chance,
            "trained_share": self.trained_share,
            "sample": self.sample,
            "zones": list(map(asdict, self.zones)),
            "notes": list(self.notes),
        }

    @property
    def is_trained_on(self) -> bool:
        return (self.trained_share or 0) >= LITTLE_LEAKAGE

    def tables(self) -> list[Table]:
        tables = [self.species_table()] if self.classes else []
        if self.zones or self.whole.detection:
            tables.append(self.stand_table())
        return [*tables, self.zone_species_table()] if self.classes and self.zones else tables

    def species_table(self) -> Table:
        stems, matrix = self.whole.stems, self.confusion_matrix
        columns = {"Class": [row["name"] for row in stems]}
        if any(row["mapped"] for row in stems):
            columns["Crowns mapped"] = [f"{row['mapped']:,}" for row in stems]
        if self.sample:
            columns["Stems"] = list(map(with_interval, stems))
        if matrix is not None:
            for heading, totals in (
                ("Right where mapped", matrix.sum(0)),
                ("Found", matrix.sum(1)),
            ):
                pairs = zip(matrix.diagonal(), totals, strict=True)
                columns[heading] = [f"{right:,} of {of:,}" if of else "" for right, of in pairs]
        title = TRAINED_ON if self.is_trained_on and matrix is not None else ""
        return Table([list(columns), *zip(*columns.values(), strict=True)], title)

    def stand_table(self) -> Table:
        rows = [self._stand_row(stand) for stand in (*self.zones, self.whole)]
        return Table([list(rows[-1]), *([row.get(key, "") for key in rows[-1]] for row in rows)])

    def _stand_row(self, stand: CheckedStand) -> dict[str, str]:
        row = {"Zone": stand.name, "Crowns": f"{stand.crowns:,}"}
        if found := stand.detection:
            counts = {"Found": found.found, "Missed": found.missed, "Extra": found.extra}
            if self.whole.detection and self.whole.detection.hidden:
                counts["Hidden"] = found.hidden
            row |= {name: f"{count:,}" for name, count in counts.items()}
        if (named := stand.species) and named.crowns:
            row["Species agree" if self.is_trained_on else "Species right"] = str(named)
        return row

    def zone_species_table(self) -> Table:
        counts = [(zone.name, zone.stems) for zone in self.zones]
        is_estimated = any(row["interval"] for _, stems in counts for row in stems)
        return species_by_zone(counts, "estimate" if is_estimated else "mapped")

    def summary(self) -> str:
        lines = [*self.on_sample(), *self.on_detection(), *self.on_species()]
        unchecked = f"The layer has {counted(self.whole.crowns, 'crown')}. No labels were given."
        return "\n".join(lines or [unchecked])

    def on_detection(self) -> list[str]:
        found = self.whole.detection
        if not found:
            return []
        trees, crowns = found.found + found.missed, found.found + found.extra
        lines = [
            f"Found {found.found:,} of {counted(trees, 'reference tree')}, one to one by "
            f"{self.paired_by}: {_share(found.recall, found.recall_interval)}.",
            f"Of {counted(crowns, 'crown')} among them, {found.extra:,} had no tree, so "
            f"{_share(found.precision, found.precision_interval)} are confirmed. That is too low "
            "if only some of the trees there were recorded.",
        ]
        if (self.found_by_chance or 0) > (found.recall or 1) / 2:
            chance = (
                f"Stems at random places would find {self.found_by_chance:.0%}, as a crown is "
                "mostly within reach. So these stems test the count more than each outline."
            )
            lines.insert(1, chance)
        unscored = {
            f"{counted(found.hidden, 'stem')} hidden under taller trees": found.hidden,
            f"{counted(found.beyond, 'reference tree')} outside the layer or over {FURTHEST_M} m "
            "from any crown": found.beyond,
            f"{counted(found.unchecked, 'crown')} away from the reference": found.unchecked,
        }
        if parts := [text for text, count in unscored.items() if count]:
            lines.append(f"Not scored: {'; '.join(parts)}.")
        if self.paired_by == "distance" and found.missed:
            lines.append("The stems have no heights or diameters, so hidden ones count as missed.")
        return lines

    def on_species(self) -> list[str]:
        named = self.whole.species
        if not (named and named.crowns):
            return []
        if self.is_trained_on:
            return [
                f"{TRAINED_ON} It agrees with {named.right:,} of {named.crowns:,}.",
                DRAW_CROWNS,
            ]
        if self.sample:
            crowns = "of all crowns, as estimated" if named.is_firm else "visited crowns"
            return [f"The species is right for {named} {crowns}."]
        trees = "of the found trees" if named.is_firm else "found trees"
        return [f"The species is right for {named} {trees}, and may differ elsewhere.", DRAW_CROWNS]

    def on_sample(self) -> list[str]:
        if not self.sample:
            return []
        drawn, answered, population = (self.sample[key] for key in ("drawn", "answered", "crowns"))
        lines = [
            f"Stems are estimated from a random sample of {answered:,} of "
            f"{counted(population, 'crown')}, with 95% intervals. They count crowns, so a tree "
            "that has none is not among them."
        ]
        if answered < drawn:
            lines.append(
                f"Another {drawn - answered:,} had no answer, and are taken to be like the others "
                "of their class. If they were the hard ones, the intervals are too narrow."
            )
        if population != self.whole.crowns:
            lines.append(
                f"This layer has {counted(self.whole.crowns, 'crown')}, so it is not the one that "
                "was sampled. The estimates are for that one."
            )
        return lines


def _share(value: float | None, interval: list[float] | None) -> str:
    return "none" if value is None else share_within(value, interval)
