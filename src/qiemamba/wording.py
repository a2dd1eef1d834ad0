"""Numbers and tables as people read them."""

from collections.abc import Sequence
from html import escape


def counted(number: float, noun: str) -> str:
    """Such as "1 seed" or "3 seeds"."""
    ending = "" if round(number) == 1 else "s"
    return f"{number:,.0f} {noun}{ending}"


def listed(items: Sequence[object], most: int = 8) -> str:
    """Such as "oak, pine and 3 more"."""
    shown = ", ".join(map(str, items[:most]))
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def percent(share: float | None) -> str:
    return "not tested" if share is None else f"{100 * share:.1f}%"


def html_table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
