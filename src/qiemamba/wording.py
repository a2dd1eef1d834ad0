"""Numbers and tables as people read them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path, PurePath, PureWindowsPath

M2_A_HECTARE = 10_000


def counted(number: float, noun: str) -> str:
    """Such as "1 seed" or "3 seeds"."""
    ending = "" if round(number) == 1 else "s"
    return f"{number:,.0f} {noun}{ending}"


def listed(items: Sequence[object], most: int = 8) -> str:
    """Such as "oak, pine and 3 more"."""
    shown = ", ".join(map(str, items[:most]))
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def file_stem(text: str) -> str:
    """A name that is safe for a file, in a pattern and in LaTeX."""
    return "-".join(re.findall(r"\w+", text))[-100:] or "unnamed"


def percent(share: float | None) -> str:
    return "not tested" if share is None else f"{100 * share:.1f}%"


def without_home(text: str) -> str:
    """Paths without the user's home folder, for what is sent on to others."""
    return re.sub(rf"(?<![\w./\\~-]){spellings_of(Path.home())}(?=[/\\])", "~", text)


def spellings_of(folder: PurePath) -> str:
    """A pattern for a folder's path. On Windows that may have either slash, and either case."""
    if not isinstance(folder, PureWindowsPath):
        return re.escape(str(folder))
    steps = r"[/\\]+".join(map(re.escape, str(folder).split("\\")))
    return f"(?i:{steps})"


@dataclass(frozen=True)
class AreaUnit:
    """One unit for a whole table, so that its rows can be compared."""

    symbol: str
    per_hectare: float
    decimals: int

    @classmethod
    def suiting(cls, hectares: float) -> "AreaUnit":
        """The unit and decimals that suit the parts of a total of this size."""
        if hectares < 5:
            return cls("m²", M2_A_HECTARE, 0 if hectares >= 0.01 else 1)
        symbol, per_hectare = ("ha", 1.0) if hectares < 10_000 else ("km²", 0.01)
        return cls(symbol, per_hectare, max(3 - int(math.log10(hectares * per_hectare)), 0))

    @classmethod
    def pixels(cls) -> "AreaUnit":
        return cls("px", 1, 0)

    def number(self, hectares: float) -> str:
        """A small class gets the decimals that it needs for two digits, up to three more."""
        value = hectares * self.per_hectare
        needed = 1 - math.floor(math.log10(value)) if 0 < value < 1 else 0
        return f"{value:,.{min(max(self.decimals, needed), self.decimals + 3)}f}"

    def text(self, hectares: float) -> str:
        return f"{self.number(hectares)} {self.symbol}"


def html_table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(rows, ["th"] + ["td"] * (len(rows) - 1), strict=True)
    )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
