"""How results are shown in the terminal."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qiemamba.rules.result import Result, Table

if TYPE_CHECKING:
    from qiemamba.report.sections import Results


def show(result: Result, *ending: str, as_json: bool = False) -> None:
    """Print a result, and then the lines of `ending`, which say where its files are."""
    if as_json:
        print_json(result.data)
    else:
        print(result, *ending, sep="\n")


def print_json(data: object) -> None:
    print(json.dumps(data, indent=1, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], numbers: bool = True) -> None:
    print(Table(rows, numbers=numbers))


def print_study(results: "Results", out: Path) -> None:
    for section in results.sections:
        print(section.title)
        print_table(section.cells())
    print(*(f"{name}: {results.facts[name]}" for name in ("Labels", "Split", "Seeds")), sep="\n")
    print(*filter(None, [*results.remarks, results.budget]), sep="\n")
    print(f"Report: {out / 'report.html'}")
