"""What `explain` found: as data, as tables and in plain words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, TypedDict

import numpy as np

from qiemamba.assessment.verdict import FEW_BLOCKS
from qiemamba.explaining.groups import Spectrum
from qiemamba.explaining.importance import Importance
from qiemamba.explaining.sources import SCORES
from qiemamba.labels.classes import Classes
from qiemamba.rules.result import Data, Result, Table
from qiemamba.scene.view import HSI, LIDAR
from qiemamba.wording import counted, listed, percent

SOURCE_NAMES = {HSI: "The cube", LIDAR: "LiDAR"}
SCORE_NAMES = dict(zip(SCORES, ("Overall", "Class average"), strict=True))
LEAST_IMPORTANCE = 0.01  # that is worth naming
MOST_NAMED = 3
FEW_PIXELS = 1 / LEAST_IMPORTANCE  # with fewer, a single one is worth naming
STANDS_OUT = 2  # times the other groups' median


class BandGroup(TypedDict):
    """Neighbouring bands, counted from 1, and the accuracy that they add."""

    first: int
    last: int
    wavelength_nm: float | None
    range_nm: list[float] | None
    importance: float
    by_class: dict[str, float]


def band_data(
    found: Importance, groups: Sequence[np.ndarray], spectrum: Spectrum, classes: Classes
) -> dict[str, Any]:
    names, bands = np.array(classes.names)[found.tested].tolist(), []
    for group, overall, by_class in zip(groups, found.overall, found.by_class, strict=True):
        nm = None if spectrum.wavelength_nm is None else spectrum.wavelength_nm[group]
        bands.append(
            {
                "first": int(spectrum.numbers[group].min()),
                "last": int(spectrum.numbers[group].max()),
                "wavelength_nm": None if nm is None else round(float(nm.mean()), 2),
                "range_nm": None if nm is None else [float(nm.min()), float(nm.max())],
                "importance": float(overall),
                "by_class": dict(zip(names, by_class.tolist(), strict=True)),
            }
        )
    none = found.accuracy_without_any
    accuracy = {"all_bands": none + float(found.overall.sum()), "no_bands": none}
    return {"bands": bands, "average_accuracy": accuracy}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """What `explain` returns. In a notebook, it shows its page of plots.

    `bands` has each group's `importance`, and `sources` each source's `verdict`.

    >>> found = qiemamba.explain(classifier, scene, labels, groups=2, no_sources=True)
    >>> [group["first"] for group in found.bands]
    [1, 33]
    """

    _found: dict[str, Any]
    page: Callable[[], str] | None = None  # makes the HTML page

    @property
    def bands(self) -> list[BandGroup]:
        return self._found["bands"]

    @property
    def sources(self) -> list[Data]:
        return self._found["sources"]

    @property
    def class_names(self) -> list[str]:
        """The names of the classes that the bands were tested on."""
        return list(self.bands[0]["by_class"]) if self.bands else []

    def summary(self) -> str:
        return "\n".join([self.headline(), *self.remarks()])

    def tables(self) -> list[Table]:
        tables = [
            Table(self.band_table()),
            Table(self.class_table(), numbers=False),
            Table(self.source_table()),
        ]
        return [table for table in tables if len(table) > 1]

    def _data(self) -> dict[str, Any]:
        return self._found

    def headline(self) -> str:
        if not self.bands:
            return "This model reads no cube, so there are no bands to explain."
        best = self._best(lambda group: group["importance"])
        if not best:
            return "No group of bands adds as much as a point of accuracy."
        places = ", ".join(map(_place, best))
        first, *rest = sorted((group["importance"] for group in self.bands), reverse=True)
        if rest and first < STANDS_OUT * np.median(rest):
            return f"No part of the spectrum stands out. Highest: {places}."
        return f"What mattered most: {places}."

    def remarks(self) -> list[str]:
        said = [self._found["basis"]]
        if accuracy := self._found["average_accuracy"]:
            said.append(
                f"Together the bands take the average accuracy over classes from "
                f"{percent(accuracy['no_bands'])} to {percent(accuracy['all_bands'])}. "
                "Importance is a group's share of that, in points."
            )
        if 0 < self._found["pixels"] < FEW_PIXELS:
            pixels = counted(self._found["pixels"], "labelled pixel")
            said.append(f"The bands were judged on {pixels}, too few to be firm.")
        untested = [name for name in self._found["classes"] if name not in self.class_names]
        if self.bands and untested:
            said.append(f"Not tested: {listed(untested).removesuffix('.')}.")
        said += map(_source_sentence, self._found["sources"])
        blocks = max((source["blocks"] for source in self._found["sources"]), default=0)
        if 0 < blocks < FEW_BLOCKS:
            said.append(f"The sources were compared on {blocks} blocks, too few to be firm.")
        return said

    def band_table(self) -> list[list[str]]:
        has_nm = any(group["range_nm"] for group in self.bands)
        rows = [["Bands", *["Wavelengths"] * has_nm, "Importance"]]
        for group in self.bands:
            numbers = _span(group["first"], group["last"])
            rows.append([numbers, *[_place(group)] * has_nm, _points(group["importance"], "")])
        return rows

    def class_table(self) -> list[list[str]]:
        rows = [["Class", "What mattered most, with its importance"]]
        for name in self.class_names:
            best = self._best(lambda group, name=name: group["by_class"][name])
            named = [f"{_place(group)} ({_points(group['by_class'][name], '')})" for group in best]
            rows.append([name, ", ".join(named) or "No band"])
        return rows

    def source_table(self) -> list[list[str]]:
        rows = [["Source", "Accuracy", "With", "Without", "Gain", "95% interval"]]
        for source in self._found["sources"]:
            for key, title in SCORE_NAMES.items():
                if score := source[key]:
                    sides = percent(score["with"]), percent(score["without"])
                    interval = " to ".join(map(_points, score["interval"] or ()))
                    rows.append(
                        [_source_name(source), title, *sides, _points(score["gain"]), interval]
                    )
        return rows

    def _best(self, value: Callable[..., float]) -> list[BandGroup]:
        """The leading groups, without any that has under a third of the first one's importance."""
        ranked = sorted(self.bands, key=value, reverse=True)[:MOST_NAMED]
        least = max(value(ranked[0]) / 3, LEAST_IMPORTANCE)
        return [group for group in ranked if value(group) >= least]

    def _repr_html_(self) -> str:
        if self.page is None:
            return super()._repr_html_()
        size = "width:100%;height:900px;border:0"
        return f'<iframe style="{size}" srcdoc="{escape(self.page())}"></iframe>'


def _source_name(source: dict[str, Any]) -> str:
    return SOURCE_NAMES.get(source["name"], source["name"])


def _source_sentence(source: dict[str, Any]) -> str:
    said = f"{_source_name(source)}: {source['verdict']}."
    if not source["blocks"]:
        return said
    overall, average = (_points(source[key]["gain"]) for key in SCORES)
    return f"{said} Fits with it score {overall} points overall, and {average} on class average."


def _span(low: float, high: float) -> str:
    return "-".join(dict.fromkeys((f"{low:.0f}", f"{high:.0f}")))


def _place(group: BandGroup) -> str:
    if group["range_nm"]:
        return f"{_span(*group['range_nm'])} nm"
    plural = "s" * (group["last"] > group["first"])
    return f"band{plural} {_span(group['first'], group['last'])}"


def _points(share: float, sign: str = "+") -> str:
    return f"{100 * share:{sign}z.1f}"
