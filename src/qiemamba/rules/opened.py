"""Inputs report themselves: a file is recorded as it is opened, so no list of them can be wrong.

`formats.source.open_input` hands them to the guard, where a map's tags find them too.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

Opened = dict[Path, None]  # a set that keeps its order

_records: ContextVar[tuple[Opened, ...]] = ContextVar("records", default=())


@contextmanager
def recording() -> Iterator[Opened]:
    """Collect the files that are opened inside the block, by this thread and those it starts."""
    opened: Opened = {}
    token = _records.set((*_records.get(), opened))
    try:
        yield opened
    finally:
        _records.reset(token)


def report(files: Iterable[Path]) -> None:
    """Add files that are being opened to every recording under way."""
    found = dict.fromkeys(files)
    for opened in _records.get():
        opened.update(found)
