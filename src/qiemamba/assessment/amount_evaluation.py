"""What `evaluate` returns for a map of fractions or of a number, in words and tables."""

import math
from typing import Any

import numpy as np

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.amount_verdict import MEASURE_SOME, amount_text, judge_amounts
from qiemamba.assessment.evaluation import MOST_COLUMNS, size_of, unit_for
from qiemamba.rules.result import Table
from qiemamba.wording import AreaUnit


class AmountEvaluation(AmountScores):
    """What `evaluate` returns for fractions or a number: a dict whose keys are also attributes.

    `area` has each band's `mean` and, for fractions, the `hectares` that the class covers. Each of
    the `zones` has its own. With labels, `mae`, `rmse`, `r2` and `bias` are the map's errors,
    `baseline` has those of always giving the mean, and `per_class` has both for each class.

    >>> import numpy as np
    >>> qiemamba.evaluate(np.full((20, 30), 2.5)).area[0]["mean"]
    2.5
    """

    def verdict_lines(self) -> list[str]:
        """Return what the figures may claim. Without labels, that is the score of the map's run.

        >>> import numpy as np
        >>> qiemamba.evaluate(np.full((20, 30), 2.5)).verdict_lines()[0]
        'No measurements were given, so there is no accuracy.'
        """
        if self["plots"]:
            return judge_amounts(self).brief
        said = ["No measurements were given, so there is no accuracy."]
        score = self["made_by"] and self["made_by"]["run_score"]
        if not score:
            return [*said, MEASURE_SOME]
        return [*said, "The run that made this map gave its own verdict:", *score["verdict"]]

    def summary(self) -> str:
        figures = self.headline() if self["plots"] else f"Mapped {self.mapped_area()}."
        return "\n".join([*self.verdict_lines(), figures])

    def tables(self) -> list[Table]:
        return [self.area_table(), *super().tables(), *self.zone_tables()]

    def mapped_area(self) -> str:
        return unit_for([self]).text(size_of(self))

    def area_table(self) -> Table:
        rows, unit = self["area"], unit_for([self])
        is_share = self["target"] == "fractions"
        columns = [
            ["Class" if is_share else "Quantity", *(row["name"] for row in rows)],
            ["Mapped cover" if is_share else "Mapped mean", *(self._mean(r["mean"]) for r in rows)],
        ]
        if is_share:
            columns.append(["Area", *(unit.text(row["mean"] * size_of(self)) for row in rows)])
        if any("estimate" in row for row in rows):
            heading = "Estimated cover" if is_share else "Estimated mean"
            columns.append([heading, *map(self._estimate, rows)])
        return Table(zip(*columns, strict=True))

    def zone_tables(self) -> list[Table]:
        """A row for each zone. Classes that do not fit on a page go to further tables."""
        zones = self.get("zones")
        if not zones:
            return []
        unit = unit_for([max(zones, key=size_of)])
        names = ["Zone", *(zone["name"] for zone in zones)]
        facts = [["Mapped area", *(unit.text(size_of(zone)) for zone in zones)]]
        if any(unmapped := [zone["unmapped_hectares"] or 0 for zone in zones]):
            own = AreaUnit.suiting(max(unmapped))
            facts.append(["Not mapped", *(own.text(size) if size else "" for size in unmapped)])
        if judge_amounts(self).quotable:
            facts.append(["Places checked", *(f"{zone['plots']:,}" for zone in zones)])
            facts.append(["MAE", *map(self._zone_error, zones)])
        means = [
            [row["name"], *(self._mean(zone["area"][at]["mean"]) for zone in zones)]
            for at, row in enumerate(self["area"])
        ]
        room = MOST_COLUMNS - 1  # beside the names
        if len(facts) + len(means) <= room:
            return [Table(zip(names, *means, *facts, strict=True))]
        parts = np.array_split(range(len(means)), math.ceil(len(means) / room))
        groups = [*([means[at] for at in part] for part in parts), facts]
        return [Table(zip(names, *columns, strict=True)) for columns in groups]

    def _mean(self, mean: float | None) -> str:
        if mean is None:
            return ""
        if self["target"] == "fractions":
            return f"{mean:.1%}"
        as_whole_map = {"target": "number", "mae": abs(self["area"][0]["mean"])}
        return f"{amount_text(as_whole_map, mean)} {self['unit'] or ''}".strip()

    def _estimate(self, row: dict[str, Any]) -> str:
        if not row.get("interval"):
            return "not tested"
        return "{} ({} to {})".format(*map(self._mean, (row["estimate"], *row["interval"])))

    def _zone_error(self, zone: dict[str, Any]) -> str:
        if zone["mae"] is None:
            return "too little tested" if zone["plots"] else "not checked"
        return amount_text(self, zone["mae"])
