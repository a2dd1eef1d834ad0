"""What `trees` found, as people and programs read it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from qiemamba.formats.vectors.frames import frame_of_geopackage
from qiemamba.labels.classes import Classes
from qiemamba.rules.result import Result, Table
from qiemamba.wording import M2_A_HECTARE, counted

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from qiemamba.assessment.stems import CrownEvidence


class StemCount(TypedDict):
    """A class's crowns as mapped, and their count when corrected for the model's confusions."""

    code: int
    name: str
    mapped: int
    estimate: int | None
    interval: list[int] | None


@dataclass(frozen=True, repr=False)
class Trees(Result):
    """What `trees` returns: the `count` of crowns, their `area_m2`, and the `path` of any file.

    >>> crowns.count > 100, crowns.path
    (True, None)
    """

    path: Path | None
    count: int
    area_m2: float
    min_height: float
    classes: Classes | None
    mapped: np.ndarray  # crowns of each class
    evidence: "CrownEvidence | None"
    _file: Path | bytes  # the GeoPackage, or its content if it has no path
    notes: tuple[str, ...] = ()

    def to_geopandas(self) -> "GeoDataFrame":
        """Return the crowns as a GeoDataFrame. It needs the extra `geopandas`.

        >>> bool(crowns.to_geopandas().height_m.max() > 15)
        True
        """
        return frame_of_geopackage(self._file)

    @cached_property
    def stems(self) -> list[StemCount]:
        """For each class: its crowns `mapped`, and any corrected `estimate` and `interval`.

        >>> crowns.stems  # these were outlined without a run
        []
        """
        """For each class, the crowns mapped as it, and the corrected count if there is one."""
        corrected = self.evidence.stems(self.mapped) if self.evidence else None
        rows = []
        for index, (code, name, _) in enumerate(self.classes.legend if self.classes else ()):
            mapped = int(self.mapped[index])
            row = StemCount(code=code, name=name, mapped=mapped, estimate=None, interval=None)
            if corrected:
                estimate, low, high = (round(float(values[index])) for values in corrected)
                row["estimate"], row["interval"] = estimate, [low, high]
            rows.append(row)
        return rows

    def _data(self) -> dict[str, object]:
        return {
            "path": self.path and str(self.path),
            "crowns": self.count,
            "area_m2": round(self.area_m2, 2),
            "min_height_m": self.min_height,
            "stems": self.stems,
            "notes": list(self.notes),
        }

    def tables(self) -> list[Table]:
        rows = [["Class", "Crowns mapped", *(["Stems", "95% interval"] if self.evidence else [])]]
        for row in self.stems:
            rows.append([row["name"], f"{row['mapped']:,}"])
            if row["interval"]:
                rows[-1] += [f"{row['estimate']:,}", "{:,} to {:,}".format(*row["interval"])]
        return [Table(rows)] if self.classes else []

    def summary(self) -> str:
        lines = [
            f"Outlined {counted(self.count, 'crown')} of {self.min_height:g} m or more, over "
            f"{self.area_m2 / M2_A_HECTARE:,.2f} ha. Only canopy trees are seen."
        ]
        if not self.classes:
            lines.append("Anything as tall, such as a roof, is outlined too.")
        unnamed = self.count - int(self.mapped.sum())
        if self.classes and unnamed:
            lines.append(f"The model lacks data for {counted(unnamed, 'crown')}, so gave no class.")
        if self.evidence:
            lines.append(
                "Stems are corrected for the model's confusions on "
                f"{np.sum(self.evidence.confusion_matrix):,} held-out {self.evidence.units}. The "
                "intervals do not cover crowns that were missed, joined or split."
            )
        return "\n".join(lines)
