"""The results of comparisons and experiments: tables and charts, as HTML and CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qiemamba.guard import write_text
from qiemamba.labels.classes import Classes
from qiemamba.report.charts import Chart
from qiemamba.report.page import csv_text, render
from qiemamba.report.pictures import Picture
from qiemamba.wording import html_table

PAGE_FILE = "report.html"


@dataclass(frozen=True, eq=False)
class Section:
    name: str  # of its CSV file
    title: str
    rows: Sequence[Sequence[Any]]  # a header first
    text: str = ""
    charts: Sequence[Chart] = ()
    pictures: Sequence[Picture] = ()
    legend: Classes | None = None

    def beside(self, values: Mapping[str, Any] | None, heading: str) -> "Section":
        """With one more column, looked up by each row's first cell. Unchanged if there is none."""
        column = [heading, *((values or {}).get(row[0]) for row in self.rows[1:])]
        rows = [[*row, cell] for row, cell in zip(self.rows, column, strict=True)]
        return replace(self, rows=rows) if values else self

    def cells(self) -> list[list[str]]:
        """For reading, and so without empty columns, such as the SDs of a single run."""
        columns = [[*map(_cell, column)] for column in zip(*self.rows, strict=True)]
        kept = [column for column in columns if any(column[1:])] or columns
        return [list(row) for row in zip(*kept, strict=True)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if abs(value) >= 1 or value == 0 else f"{value:.3g}"
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else str(value)


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `compare`, `tune` and `reproduce` return. `data` is the part for programs."""

    title: str
    sections: Sequence[Section]
    remarks: Sequence[str]
    budget: str = ""  # says how the runs were cut short, if they were
    data: Any = None

    def save(self, folder: Path) -> None:
        for section in self.sections:
            marks = ["Budget"] + [self.budget] * (len(section.rows) - 1)
            rows = [[*row, mark] for row, mark in zip(section.rows, marks, strict=True)]
            write_text(
                folder / f"{section.name}.csv", csv_text(rows if self.budget else section.rows)
            )
        write_text(folder / PAGE_FILE, render("results.html", results=self))

    def __repr__(self) -> str:
        return f"Results({self.title}: {', '.join(section.name for section in self.sections)})"

    def _repr_html_(self) -> str:
        marks = html_table([[self.budget]]) if self.budget else ""
        return marks + "".join(html_table(section.cells()) for section in self.sections)
