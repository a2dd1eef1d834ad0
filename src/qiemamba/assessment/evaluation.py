"""What `evaluate` returns, and how it reads in words and tables."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from qiemamba.assessment.area import Sample
from qiemamba.assessment.metrics import SUMMARY, Metrics
from qiemamba.assessment.verdict import DRAW_A_SAMPLE, Claim, judge, share_within, zone_accuracy
from qiemamba.rules.result import Table
from qiemamba.wording import M2_A_HECTARE, AreaUnit, counted, listed, percent

Rows = list[list[str]]

MOST_COLUMNS = 7  # of a table of zones, so that it fits a page
MIXED_FROM_M = 9.9  # a pixel's side. Sentinel-2's is 10 m on the map, and near that on the ground


class Evaluation(Metrics):
    """What `evaluate` returns: `Metrics` with the `area` and, from a sample, `estimates`.

    >>> sum(row["pixels"] for row in qiemamba.evaluate(mapped).area)
    46800
    """

    def add_estimates(self, sample: Sample, blank: np.ndarray) -> None:
        """`blank` counts each stratum's points that have no answer. Needs the key "area"."""
        unit = "pixels" if self["area"][0]["hectares"] is None else "hectares"
        if unit == "hectares":
            sample = replace(sample, areas=sample.areas / M2_A_HECTARE)
        estimates, intervals = sample.estimates(), sample.intervals()
        overall, interval = estimates.pop("overall_accuracy"), intervals.pop("overall_accuracy")
        per_class = [
            {"name": row["name"]}
            | {key: _entry(value[at], margin[at]) for key, (value, margin) in estimates.items()}
            | {"intervals": {key: _numbers(bounds[at]) for key, bounds in intervals.items()}}
            for at, row in enumerate(self["area"])
        ]
        self["intervals"] = dict.fromkeys(SUMMARY) | {"overall_accuracy": _numbers(interval)}
        self["estimates"] = {
            "unit": unit,
            "overall_accuracy": _entry(*overall),
            "per_class": per_class,
            "area_matrix": sample.matrix().tolist(),
        }
        self["sample"] = {
            "drawn": int(sample.count.sum() + blank.sum()),
            "answered": int(sample.count.sum()),
            "blank": int(blank.sum()),
            "off_map": int(sample.count @ (sample.mapped < 0)),
            "overall_accuracy_bounds": sample.bounds_with(blank),
            "widest_interval": sample.interval_with(blank),
            "strata": [
                {"area": float(area), "answered": int(answered), "blank": int(left)}
                for area, answered, left in zip(sample.areas, sample.sizes, blank, strict=True)
            ],
        }

    def headline(self) -> str:
        if self["overall_accuracy"] is None:
            return f"Mapped {self.mapped_area()}. No labels were given, so there is no accuracy."
        return super().headline()

    def verdict_lines(self) -> list[str]:
        """What the figures may claim. Without labels, that is the score of the map's run."""
        if self["pixels"]:
            return judge(self).brief
        score = self["made_by"] and self["made_by"]["run_score"]
        if not score:
            return []
        named = "The run that made this map gave its own verdict, from its held-out labels:"
        if score["claim"] == Claim.NOTHING:
            named = "The run that made this map held out no labels to score itself on."
            return [named, DRAW_A_SAMPLE]
        return [named, *score["verdict"]]

    def remarks(self) -> list[str]:
        """What a reader must know of the sample and the map, besides the verdict."""
        return [
            *self._on_blanks(),
            *self._on_gaps(),
            *self._on_sameness(),
            *self._on_mixed_pixels(),
        ]

    def _on_mixed_pixels(self) -> list[str]:
        if (self.get("pixel_m") or 0) < MIXED_FROM_M:
            return []
        return [
            f"Pixels of {self['pixel_m']:.0f} m often hold several covers, and each counts wholly "
            "as one class. So scattered cover, such as a city's trees, can be far larger than is "
            "mapped. For each class's share of a pixel, use `qiemamba train --target fractions`."
        ]

    def _on_sameness(self) -> list[str]:
        mapped = sum(row["pixels"] for row in self["area"])
        if self["overall_accuracy"] != 1 or self["pixels"] < mapped or "estimates" in self:
            return []
        return ["The reference is the same as the map everywhere. If it is a copy, it is no test."]

    def _on_blanks(self) -> list[str]:
        sample, said = self.get("sample"), []
        if sample and sample["blank"]:
            low, high = map(percent, sample["widest_interval"])
            said.append(
                f"Of {counted(sample['drawn'], 'point')}, {sample['blank']:,} had no answer. The "
                "estimates take those to be like the others of their class. If they were left out "
                f"for being hard, the 95% interval widens: from {low} (all wrong) to "
                f"{high} (all right)."
            )
        if sample and sample["moved"]:
            said.append(
                "These points have left the pixels that were drawn, and count as having no answer: "
                f"{listed(sample['moved'], 20)}."
            )
        if sample and sample["off_map"]:
            said.append(
                f"This map has no class at {counted(sample['off_map'], 'answered point')}. "
                "The estimates are for the ground that it maps."
            )
        if sample and sample["share_of_map_sampled"] < 0.99:
            said.append(
                f"The sample was drawn from at most {sample['share_of_map_sampled']:.0%} of this "
                "map's ground. The estimates are for that ground only."
            )
        return said

    def _on_gaps(self) -> list[str]:
        gaps = self.get("gaps")
        if not gaps:
            return []
        said = [f"Ground lower than {gaps['min_height_m']:g} m has no class."]
        if gaps["pixels"] is not None:
            size = unit_for([gaps]).text(size_of(gaps))
            said[0] += f" These gaps cover {size}, and are in no class's area."
        if gaps["labels"]:
            labels = counted(gaps["labels"], "labelled pixel")
            said.append(
                f"{labels} fell in gaps, and went unscored."
                if gaps["labels_exact"]
                else f"Up to {labels} fell in gaps, and went unscored. This map's file does not "
                "tell a gap from missing data."
            )
        return said

    def occurring(self) -> tuple["Evaluation", list[int]]:
        """A copy with only the classes that the map or the labels have, and their positions."""
        rows = zip(self["per_class"], self["area"], strict=True)
        kept = [at for at, (row, area) in enumerate(rows) if row["support"] or area["pixels"]]
        shown = Evaluation(self)
        for key in ("per_class", "area"):
            shown[key] = [self[key][at] for at in kept]
        shown["confusion_matrix"] = np.array(self["confusion_matrix"])[np.ix_(kept, kept)].tolist()
        if "estimates" in self:
            per_class = [self["estimates"]["per_class"][at] for at in kept]
            shown["estimates"] = self["estimates"] | {"per_class": per_class}
        return shown, kept

    def mapped_area(self) -> str:
        return unit_for(self["area"]).text(sum(map(size_of, self["area"])))

    def summary(self) -> str:
        figures = [] if self._is_of_training_labels() else [self.headline()]
        return "\n".join([*self.remarks(), *self.verdict_lines(), *figures])

    def tables(self) -> list[Table]:
        first = self.estimates_table() if "estimates" in self else self._scores_and_areas()
        if self._is_of_training_labels():  # said above the table too, or it would pass for a test
            first.title = judge(self).headline
        return [first, *map(Table, self.zone_tables())]

    def _is_of_training_labels(self) -> bool:
        return judge(self).claim is Claim.TRAINING_LABELS

    def _scores_and_areas(self) -> Table:
        areas = self.area_table()
        if self["overall_accuracy"] is None:
            return areas
        rows = zip(self.scores_table(), areas, strict=True)
        return Table([*scores, area[1]] for scores, area in rows)

    def area_table(self) -> Table:
        return Table([["Class", "Mapped area", "Share"], *_area_rows(self["area"])])

    def estimates_table(self) -> Table:
        """Each estimate with its 95% interval."""
        unit = unit_for(self["area"])
        rows = [
            ["Class", "Mapped area", "Estimated area", "User's accuracy", "Producer's accuracy"]
        ]
        for row, area in zip(self["estimates"]["per_class"], self["area"], strict=True):
            low, high = map(unit.number, row["intervals"]["area"])
            estimated = f"{unit.text(row['area']['estimate'])} ({low} to {high})"
            accuracies = (_share(row, key) for key in ("users_accuracy", "producers_accuracy"))
            rows.append([row["name"], unit.text(size_of(area)), estimated, *accuracies])
        return Table(rows)

    def zone_tables(self) -> list[Rows]:
        """A row for each zone: its area and accuracy, and then its classes' areas.

        Classes that do not fit go to further tables, which leave out the zones that lack them all.
        """
        if "zones" not in self:
            return []
        zones = self["zones"]
        unit = unit_for([max(zones, key=size_of)])
        names = ["Zone", *(zone["name"] for zone in zones)]
        facts = [*_zone_areas(zones, unit), *self._zone_scores()]
        classes = _class_areas(zones, unit)
        room = MOST_COLUMNS - 1  # beside the names
        if len(facts) + len(classes) <= room:
            return [_as_rows([names, *facts, *classes])]
        tables = [_as_rows([names, *facts])]
        for part in np.array_split(range(len(classes)), math.ceil(len(classes) / room)):
            rows = _as_rows([names, *(classes[at] for at in part)])
            tables.append([row for row in rows if any(row[1:])])
        return tables

    def _zone_scores(self) -> list[list[str]]:
        """Columns of the zones' accuracy, unless the labels cannot test the map."""
        if not judge(self).quotable:
            return []
        headings = ("Points", "Accuracy") if "estimates" in self else ("Test pixels", "Agreement")
        return [
            [headings[0], *(f"{zone['support']:,}" for zone in self["zones"])],
            [headings[1], *map(zone_accuracy, self["zones"])],
        ]


def _numbers(values: Any) -> list[float | None]:
    return [float(value) if np.isfinite(value) else None for value in values]


def _entry(value: Any, margin: Any) -> dict[str, float | None]:
    return dict(zip(("estimate", "margin"), _numbers((value, margin)), strict=True))


def hectares(area_m2: float, placed: bool) -> float | None:
    """None for a map that is not `placed` on the ground, and for an area that is not known."""
    return float(area_m2) / M2_A_HECTARE if placed and np.isfinite(area_m2) else None


def size_of(row: dict[str, Any]) -> float:
    """The hectares of a class or a zone or, without georeferencing, its pixels."""
    return row["pixels"] if row["hectares"] is None else row["hectares"]


def unit_for(rows: list[dict[str, Any]]) -> AreaUnit:
    if any(row["hectares"] is None for row in rows):
        return AreaUnit.pixels()
    return AreaUnit.suiting(sum(map(size_of, rows)))


def _area_rows(rows: list[dict[str, Any]]) -> Rows:
    unit, total = unit_for(rows), sum(map(size_of, rows)) or 1
    return [[row["name"], unit.text(size_of(row)), percent(size_of(row) / total)] for row in rows]


def _zone_areas(zones: list[dict[str, Any]], unit: AreaUnit) -> list[list[str]]:
    """Columns of the zones' mapped ground, and of any that has no class."""
    columns = [["Mapped area", *(unit.text(size_of(zone)) for zone in zones)]]
    largest = max(map(size_of, zones))
    for heading, key in (("Gaps", "gap_hectares"), ("Not mapped", "unmapped_hectares")):
        sizes = [zone[key] or 0 for zone in zones]
        if any(sizes):
            own = AreaUnit.suiting(max(*sizes, largest))  # zones may reach far beyond the map
            columns.append([heading, *(own.text(size) if size else "" for size in sizes)])
    return columns


def _class_areas(zones: list[dict[str, Any]], unit: AreaUnit) -> list[list[str]]:
    """A column for each class that any zone has."""
    return [
        [areas[0]["name"], *(unit.text(size_of(area)) if area["pixels"] else "" for area in areas)]
        for areas in zip(*(zone["area"] for zone in zones), strict=True)
        if any(area["pixels"] for area in areas)
    ]


def _as_rows(columns: list[list[str]]) -> Rows:
    return [list(row) for row in zip(*columns, strict=True)]


def _share(row: dict[str, Any], key: str) -> str:
    if row[key]["estimate"] is None:
        return "not tested"
    return share_within(row[key]["estimate"], row["intervals"][key])
