"""What `trees` found, as people and programs read it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from qiemamba.crowns.sizes import SizeScore, figure
from qiemamba.crowns.stands import Stand, StemCount
from qiemamba.formats.vectors.frames import frame_of_geopackage
from qiemamba.labels.classes import Classes
from qiemamba.rules.result import Result, Table
from qiemamba.wording import counted

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from qiemamba.assessment.stems import CrownEvidence
    from qiemamba.crowns.partners import Paired

NOTABLY_UNMAPPED = 0.01  # of a zone


@dataclass(frozen=True, repr=False)
class Trees(Result):
    """What `trees` returns: the `count` of crowns, their `area_m2`, and the `path` of any file.

    `whole` has the figures of all the ground, and `zones` those of each zone.

    >>> crowns.count > 100, crowns.path, 0 < crowns.whole.canopy_cover < 1
    (True, None, True)
    """

    path: Path | None
    count: int
    area_m2: float
    min_height: float
    classes: Classes | None
    whole: Stand
    zones: Sequence[Stand]
    evidence: "CrownEvidence | None"
    sizes: Sequence[SizeScore]
    paired: "Paired | None"  # the field trees that sizes were learned from
    beyond_measured: int  # crowns lower or taller than all of those
    _file: Path | bytes  # the GeoPackage, or its content if it has no path
    notes: tuple[str, ...] = ()

    def to_geopandas(self) -> "GeoDataFrame":
        """Return the crowns as a GeoDataFrame. It needs the extra `geopandas`.

        >>> bool(crowns.to_geopandas().height_m.max() > 15)
        True
        """
        return frame_of_geopackage(self._file)

    @property
    def stems(self) -> list[StemCount]:
        """Each class's crowns as `mapped`, and any `estimate` of its count with an `interval`.

        >>> crowns.stems  # these were outlined without a run
        []
        """
        return self.whole.stems

    def _data(self) -> dict[str, object]:
        figures = asdict(self.whole)
        del figures["name"], figures["unmapped_hectares"]
        return {
            "path": self.path and str(self.path),
            **figures,
            "area_m2": round(self.area_m2, 2),
            "min_height_m": self.min_height,
            "zones": list(map(vars, self.zones)),
            "paired": self.paired and asdict(self.paired),
            "sizes": [size.data() for size in self.sizes],
            "notes": list(self.notes),
        }

    def tables(self) -> list[Table]:
        tables = [self.species_table()] if self.classes else []
        tables.append(self.stand_table())
        return [*tables, self.zone_species_table()] if self.classes and self.zones else tables

    def species_table(self) -> Table:
        rows = [["Class", "Crowns mapped", *(["Stems", "95% interval"] if self.evidence else [])]]
        for row in self.stems:
            rows.append([row["name"], f"{row['mapped']:,}"])
            if row["interval"]:
                rows[-1] += [f"{row['estimate']:,}", "{:,} to {:,}".format(*row["interval"])]
        return Table(rows)

    def stand_table(self) -> Table:
        header = ["Zone", "Area, ha", "Stems", "Stems / ha", "Canopy cover"]
        header += ["Mean height, m", "Top height, m"]
        for size in self.sizes:
            totals = [f"Total estimated {size.column}", f"{size.column} / ha"]
            header += totals if size.adds_up else [f"Mean estimated {size.column}"]
        return Table([header, *map(self._stand_row, [*self.zones, self.whole])])

    def _stand_row(self, stand: Stand) -> list[str]:
        if not stand.hectares:
            return [stand.name, "no data", *[""] * (len(self._stand_row(self.whole)) - 2)]
        row = [
            stand.name,
            figure(stand.hectares),
            f"{stand.crowns:,}",
            f"{stand.stems_per_ha:,.0f}",
        ]
        row.append(f"{stand.canopy_cover:.0%}")
        row += [f"{own:.1f}" if own else "" for own in (stand.mean_height_m, stand.top_height_m)]
        for size in self.sizes:
            amount = stand.amounts[size.column]
            shown = [amount["total"], amount["per_ha"]] if size.adds_up else [amount["mean"]]
            row += map(figure, shown)
        return row

    def zone_species_table(self) -> Table:
        return species_by_zone([(zone.name, zone.stems) for zone in self.zones], "mapped")

    def summary(self) -> str:
        found = (
            f"Outlined {counted(self.count, 'crown')} of {self.min_height:g} m or more, on "
            f"{figure(self.whole.hectares)} ha. Only canopy trees are seen."
        )
        return "\n".join([found, *self.on_species(), *self.on_zones(), *self.on_sizes()])

    def on_species(self) -> list[str]:
        if not self.classes:
            return ["Anything as tall, such as a roof, is outlined too."]
        lines = []
        if unnamed := self.count - sum(row["mapped"] for row in self.stems):
            lines.append(f"The model lacks data for {counted(unnamed, 'crown')}, so gave no class.")
        if self.evidence:
            matrix = np.array(self.evidence.confusion_matrix)
            lines.append(
                f"Stems add up each crown's chances of a class, as calibrated on {matrix.sum():,} "
                f"held-out {self.evidence.units}, of which the model named "
                f"{matrix.trace() / matrix.sum():.0%} rightly. The intervals do not cover crowns "
                "that were missed, joined or split, nor species that were never labelled."
            )
        return lines

    def on_zones(self) -> list[str]:
        partly = sum(
            zone.unmapped_hectares is None
            or zone.unmapped_hectares > NOTABLY_UNMAPPED * zone.hectares
            for zone in self.zones
            if zone.hectares
        )
        if not partly:
            return []
        return [f"Data covers only part of {counted(partly, 'zone')}. Figures are for that part."]

    def on_sizes(self) -> list[str]:
        lines = [str(self.paired), *map(str, self.sizes)] if self.sizes else []
        if self.beyond_measured:
            lines.append(
                f"Estimates are untested for {counted(self.beyond_measured, 'crown')} lower or "
                "taller than any that was measured."
            )
        return lines


def with_interval(row: StemCount) -> str:
    """Such as "19 (12 to 25)". It is empty without an estimate."""
    return (
        "{:,} ({:,} to {:,})".format(row["estimate"], *row["interval"]) if row["interval"] else ""
    )


def species_by_zone(
    zones: Sequence[tuple[str, list[StemCount]]], count: Literal["mapped", "estimate"]
) -> Table:
    """One line for each zone, with its commonest class first, since classes may be many."""
    heading = "Crowns mapped as each class" if count == "mapped" else "Stems, with 95% intervals"
    rows = [["Zone", heading]]
    for name, stems in zones:
        present = sorted((row for row in stems if row[count]), key=lambda row: -(row[count] or 0))
        texts = (
            f"{row['mapped']:,}" if count == "mapped" else with_interval(row) for row in present
        )
        cells = (f"{row['name']}: {text}" for row, text in zip(present, texts, strict=True))
        rows.append([name, "; ".join(cells)])
    return Table(rows, numbers=False)
