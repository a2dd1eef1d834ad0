"""Notes, progress and cancelling. They belong to a call, so that several can run at once."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ParamSpec, TypeVar

from qiemamba.errors import Cancelled

T = TypeVar("T")
P = ParamSpec("P")

log = logging.getLogger("qiemamba")
log.setLevel(logging.INFO)


@dataclass(eq=False)
class Watch:
    """Follows the calls that this thread makes inside `with Watch() as watch:`.

    `on_note` gets each guess or omission as it is noted, and `notes` keeps them. `on_progress` gets
    a step's name, how much of it is done, and its total if that is known.

    >>> steps = []
    >>> with qiemamba.Watch(on_progress=lambda step, done, total: steps.append(step)):
    ...     areas = qiemamba.evaluate(mapped)
    >>> "Measuring areas" in steps
    True
    """

    on_note: Callable[[str], object] | None = None
    on_progress: Callable[[str, int, int | None], object] | None = None
    notes: list[str] = field(default_factory=list, init=False)  # each distinct one, in order
    cancelled: threading.Event = field(default_factory=threading.Event, init=False)

    def cancel(self) -> None:
        """Make the call raise `Cancelled` at its next step. Any thread may do so.

        >>> with qiemamba.Watch() as watch:
        ...     watch.cancel()
        ...     qiemamba.evaluate(mapped)
        Traceback (most recent call last):
        qiemamba.errors.Cancelled: The call was cancelled.
        """
        self.cancelled.set()

    def notes_after(self, earlier: Iterable[str]) -> tuple[str, ...]:
        """Those `earlier` notes and then its own, each once."""
        return tuple(dict.fromkeys([*earlier, *self.notes]))

    def __enter__(self) -> "Watch":
        _watches.set((*_watches.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _watches.set(tuple(watch for watch in _watches.get() if watch is not self))


_watches: ContextVar[tuple[Watch, ...]] = ContextVar("watches", default=())
_is_reported: ContextVar[bool] = ContextVar("is_reported", default=True)


def note(text: str) -> None:
    """Tell the user of a guess, or of something that was left out."""
    log.info(text)
    for watch in _watches.get():
        if text not in watch.notes:
            watch.notes.append(text)
            if watch.on_note:
                watch.on_note(text)


def stop_if_cancelled() -> None:
    if any(watch.cancelled.is_set() for watch in _watches.get()):
        raise Cancelled("The call was cancelled.")


def track(items: Iterable[T], step: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, report how far they have come, and stop if the call is cancelled."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with _reporter(step, total) as report:
        stop_if_cancelled()
        report(0)
        for done, item in enumerate(items, 1):
            yield item
            report(done)
            stop_if_cancelled()


@contextmanager
def unreported() -> Iterator[None]:
    """Keep the progress of some work to itself, because other work is being reported meanwhile."""
    token = _is_reported.set(False)
    try:
        yield
    finally:
        _is_reported.reset(token)


@contextmanager
def _reporter(step: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Progress goes to the watches that ask for it, or else to a bar on the terminal."""
    if not _is_reported.get():
        yield lambda done: None
        return
    listeners = [watch.on_progress for watch in _watches.get() if watch.on_progress]
    if listeners or not sys.stderr.isatty():
        yield lambda done: [listener(step, done, total) for listener in listeners]
        return
    from rich.progress import Progress

    with Progress(console=_terminal(), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(step, total=total)
        yield lambda done: bars.update(bar, completed=done)


@cache
def _terminal() -> Any:
    """One console, so that the bars of nested steps stack."""
    from rich.console import Console

    return Console(stderr=True)


def in_this_call(function: Callable[P, T]) -> Callable[P, T]:
    """`function` for another thread, whose notes and cancelling then belong to this call."""
    context = copy_context()
    return lambda *args, **options: context.copy().run(function, *args, **options)
