"""What the library says while it works: notes on its guesses, and progress bars."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("qiemamba")
log.setLevel(logging.INFO)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Gather the distinct notes logged inside the block."""
    notes: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.getMessage() not in notes:
                notes.append(record.getMessage())

    log.addHandler(handler := Collector())
    try:
        yield notes
    finally:
        log.removeHandler(handler)


def counted(number: float, noun: str) -> str:
    """Such as "1 seed" or "3 seeds"."""
    return f"{number:,.0f} {noun}{'s' * (round(number) != 1)}"


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a progress bar over `items` if standard error is a terminal."""
    if not sys.stderr.isatty():
        return items
    import rich.progress

    console = rich.get_console()
    console.stderr = True
    return rich.progress.track(items, label, total, console=console, transient=True)
