"""Several fits at once: while one trains its network, the others fit their teachers.

A network this small trains at the pace of Python, which has one lock, so only one does at a time.
The teachers' work is in libraries that let go of it.
"""

import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from qiemamba.mapping.threads import thread_pool
from qiemamba.progress import Watch, in_this_call, track, unreported

T = TypeVar("T")

MOST_AT_ONCE = 3  # more would only wait to train, and hold their memory meanwhile

_turn_to_train: ContextVar[AbstractContextManager[object]] = ContextVar("turn_to_train")


def turn_to_train() -> AbstractContextManager[object]:
    """Held by a training loop, so that those of the same `together` wait for it."""
    return _turn_to_train.get(nullcontext())


def together(fits: Sequence[Callable[[], T]], step: str) -> list[T]:
    """Each fit's result. The first reports its own progress, and then `step` counts the others."""
    turn = threading.Lock()

    def run(index: int) -> T:
        _turn_to_train.set(turn)
        with unreported() if index else nullcontext():
            return fits[index]()

    with (
        warnings.catch_warnings(),  # scikit-learn's threads race to restore the filters
        Watch() as watch,
        thread_pool(min(len(fits), MOST_AT_ONCE)) as (pool, _),
    ):
        try:
            first, *others = [pool.submit(in_this_call(run), index) for index in range(len(fits))]
            return [first.result(), *(future.result() for future in track(others, step))]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            watch.cancel()  # after an error or Ctrl+C, the others stop at their next step
