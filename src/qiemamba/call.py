"""What one call of a public function owns: the inputs that it read, and what it keeps open.

Decoded blocks, spill files, open datasets and connections all end with the call, and no two calls
share any. Some reading belongs to no call, such as `Scene.read`, the labelling page's requests and
a Dask worker's tasks. It shares one bounded set of blocks and connections, and keeps no file open.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class Call:
    rereads: bool = False  # it keeps coming back to scattered ground, as training does
    inputs: dict[Path, None] = field(default_factory=dict)  # the user's files, in order
    iterators: dict[object, list[Any]] = field(default_factory=dict)  # what each one gave
    ended: bool = False

    _kept: dict[object, Any] = field(default_factory=dict)
    _closing: ExitStack = field(default_factory=ExitStack)
    _lock: RLock = field(default_factory=RLock)

    def keep(self, resource: Callable[[], AbstractContextManager[T]]) -> T:
        """The call's one instance of a resource: opened on first use, and closed at the end."""
        with self._lock:
            if resource not in self._kept:
                self._kept[resource] = self._closing.enter_context(resource())
            return self._kept[resource]


_current: ContextVar[Call | None] = ContextVar("call", default=None)


def current_call() -> Call | None:
    """A thread that outlives the call that started it is outside any call."""
    call = _current.get()
    return call if call and not call.ended else None


def kept(resource: Callable[[], AbstractContextManager[T]]) -> T:
    """This call's instance of a resource, or the one that is shared outside calls.

    The shared one is never closed, so the resource must be bounded and hold no input file open.
    """
    return (current_call() or _outside_calls(os.getpid())).keep(resource)


@cache
def _outside_calls(process: int) -> Call:
    """One for each process, since a forked one cannot use its parent's locks and connections."""
    return Call()


@contextmanager
def one_call(rereads: bool = False) -> Iterator[Call]:
    """Decorates each public function. One that is called by another joins that one's call."""
    if outer := current_call():
        yield outer
        return
    call = Call(rereads)
    token = _current.set(call)
    try:
        with call._closing:
            yield call
    finally:
        call.ended = True
        call._kept.clear()
        _current.reset(token)
