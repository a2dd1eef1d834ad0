"""What one call of a public function owns: the inputs that it read, and what it keeps open."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class Call:
    rereads: bool = False  # it keeps coming back to scattered ground, as training does
    inputs: dict[Path, None] = field(default_factory=dict)  # the user's files, in order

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
    return _current.get()


@contextmanager
def one_call(rereads: bool = False) -> Iterator[Call]:
    """Decorates each public function. One that is called by another joins that one's call."""
    if outer := _current.get():
        yield outer
        return
    call = Call(rereads)
    token = _current.set(call)
    try:
        with call._closing:
            yield call
    finally:
        _current.reset(token)
