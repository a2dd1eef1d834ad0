"""How results are shown in the terminal."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiemamba.report.sections import Results


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=1, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], numbers: bool = True) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table, console = Table(box=SIMPLE_HEAD, pad_edge=False), Console()
    for index, name in enumerate(rows[0]):
        table.add_column(
            Text(name), justify="right" if index and numbers else "left", overflow="fold"
        )
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    (console if console.is_terminal else Console(width=160)).print(table)


def print_study(results: "Results", out: Path) -> None:
    for section in results.sections:
        print(section.title)
        print_table(section.cells())
    print(*(f"{name}: {results.facts[name]}" for name in ("Labels", "Split", "Seeds")), sep="\n")
    print(*filter(None, [*results.remarks, results.budget]), sep="\n")
    print(f"Report: {out / 'report.html'}")
