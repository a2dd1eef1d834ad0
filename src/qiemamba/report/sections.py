"""The results of comparisons and experiments: tables and charts, as HTML, CSV, LaTeX and PDF."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.assessment.metrics import Metrics
from qiemamba.labels.classes import Classes
from qiemamba.report import latex
from qiemamba.report.charts import Chart, picture_sheet
from qiemamba.report.latex import Cell
from qiemamba.report.page import csv_text, render, versions
from qiemamba.report.pictures import Picture
from qiemamba.rules.result import Data, Result, Table
from qiemamba.wording import file_stem

if TYPE_CHECKING:
    from qiemamba.classifier.configuration import Settings

PAGE_FILE, FIGURES = "report.html", "figures"

Place = tuple[int, str]  # a row's index, and a column's heading


@dataclass(frozen=True, eq=False)
class Section:
    name: str  # of its files
    title: str
    rows: Sequence[Sequence[Any]]  # a header first
    text: str = ""
    charts: Sequence[Chart] = ()
    pictures: Sequence[Picture] = ()
    legend: Classes | None = None
    scores: Mapping[str, str] = field(default_factory=dict)  # each mean's heading, and its SD's
    best: Collection[Place] = ()
    asides: Collection[str] = ()  # headings left out of LaTeX, so that it fits a page
    pictures_text: str = ""
    maps: Mapping[str, np.ndarray] = field(default_factory=dict)  # class positions, by model

    def beside(self, values: Mapping[str, Any] | None, heading: str) -> "Section":
        """With one more column, looked up by each row's first cell. Unchanged if there is none."""
        column = [heading, *((values or {}).get(row[0]) for row in self.rows[1:])]
        rows = [[*row, cell] for row, cell in zip(self.rows, column, strict=True)]
        return replace(self, rows=rows) if values else self

    def best_of_columns(self) -> "Section":
        """With the highest of each score marked."""
        rows = range(1, len(self.rows))
        return self._marked([(row, heading) for row in rows] for heading in self.scores)

    def best_of_rows(self) -> "Section":
        """With the highest score in each row marked."""
        rows = range(1, len(self.rows))
        return self._marked([(row, heading) for heading in self.scores] for row in rows)

    def _marked(self, contests: Iterable[list[Place]]) -> "Section":
        """Mark each contest's best, with ties at two decimals. A lone score is not marked."""
        best = []
        for places in contests:
            values = {place: self._at(*place) for place in places}
            shown = {place: round(v, 2) for place, v in values.items() if isinstance(v, float)}
            if len(shown) > 1:
                best += [place for place in shown if shown[place] == max(shown.values())]
        return replace(self, best=best)

    def _at(self, row: int, heading: str) -> Any:
        return self.rows[row][self.rows[0].index(heading)]

    def table(self, without: Collection[str] = ()) -> list[list[Cell]]:
        """For reading: each SD stands with its mean, and empty columns are left out."""
        columns = [
            [Cell(heading), *(self._cell(row, heading) for row in range(1, len(self.rows)))]
            for heading in self.rows[0]
            if heading not in (*self.scores.values(), *without)
        ]
        kept = [column for column in columns if any(cell.text for cell in column[1:])] or columns
        return [list(row) for row in zip(*kept, strict=True)]

    def cells(self) -> list[list[str]]:
        return [[cell.text for cell in row] for row in self.table()]

    def records(self) -> list[dict[str, object]]:
        """Each row's values by heading, as JSON can hold them."""
        header, *rows = self.rows
        return [dict(zip(header, map(_plain, row), strict=True)) for row in rows]

    def _cell(self, row: int, heading: str) -> Cell:
        value = self._at(row, heading)
        if heading not in self.scores or not isinstance(value, float):
            column = (self._at(other, heading) for other in range(1, len(self.rows)))
            return Cell(_text(value, any(isinstance(v, float) and abs(v) >= 1 for v in column)))
        deviation = self._at(row, self.scores[heading])
        text = f"{value:.2f}" if deviation is None else f"{value:.2f} ± {deviation:.2f}"
        return Cell(text, (row, heading) in self.best)

    def figures(self) -> list[Chart]:
        sheets = [picture_sheet("Maps", self.pictures, self.legend)] if self.pictures else []
        return [*self.charts, *sheets]


def _plain(value: object) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _text(value: Any, among_large: bool) -> str:
    if isinstance(value, float):
        has_two_decimals = value == 0 or (among_large and abs(value) >= 0.01)
        return f"{value:.2f}" if has_two_decimals else f"{value:.3g}"
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else str(value)


def file_patterns(sections: Iterable[str]) -> list[str]:
    """What `Results.files` gives for sections of these names."""
    forms = "{}.csv", "{}.tex", FIGURES + "/{}-*.pdf"
    return [PAGE_FILE, *(form.format(name) for name in sections for form in forms)]


@dataclass(frozen=True, eq=False, repr=False)
class Results(Result):
    """What `compare`, `tune` and `reproduce` return: one of `sections` for each table.

    >>> results = qiemamba.compare(scene, labels, "forest", seeds=1, quick=True)
    >>> results.data["forest"].overall_accuracy > 0.5
    True
    """

    title: str
    sections: Sequence[Section]
    remarks: Sequence[str]
    facts: Mapping[str, str]  # the data, the split, the seeds and the settings
    budget: str = ""  # says how the runs were cut short, if they were
    metrics: Mapping[str, Metrics] = field(default_factory=dict)  # by model, after `compare`
    settings: "Settings | None" = None  # the best, after `tune`

    def summary(self) -> str:
        stated = [f"{name}: {self.facts[name]}" for name in ("Labels", "Split", "Seeds")]
        return "\n".join(filter(None, [*stated, *self.remarks, self.budget]))

    def tables(self) -> list[Table]:
        filled = (section for section in self.sections if len(section.rows) > 1)
        return [Table(section.cells(), section.title) for section in filled]

    @property
    def data(self) -> Data:
        data = super().data
        return {model: Metrics(data[model]) for model in self.metrics} or data  # type: ignore[arg-type]

    def _data(self) -> Mapping[str, object]:
        if self.settings:
            return asdict(self.settings)
        return self.metrics or {section.name: section.records() for section in self.sections}

    def files(self) -> dict[str, bytes]:
        """Each file's content, by its path in the results' folder. The page comes last."""
        files = {}
        for section in self.sections:
            files[f"{section.name}.csv"] = self._csv(section).encode()
            files[f"{section.name}.tex"] = self._latex(section).encode()
            for figure in section.figures():
                name = f"{FIGURES}/{section.name}-{file_stem(figure.title).lower()}.pdf"
                files[name] = figure.pdf(warning=self.budget.partition(". ")[0])
        return files | {PAGE_FILE: render("results.html", results=self).encode()}

    def _csv(self, section: Section) -> str:
        marks = ["Budget"] + [self.budget] * (len(section.rows) - 1)
        rows = [[*row, mark] for row, mark in zip(section.rows, marks, strict=True)]
        return csv_text(rows if self.budget else section.rows)

    def _latex(self, section: Section) -> str:
        caption = " ".join(filter(None, [f"{section.title}.", section.text, self.budget]))
        facts = {**self.facts, "Versions": versions()}
        comments = [f"{name}: {fact}" for name, fact in facts.items()]
        return latex.table(section.name, caption, section.table(section.asides), comments)
