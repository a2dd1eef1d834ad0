"""Running work side by side, with results in order and few of them held."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 6  # beyond this, Python's lock is the limit

_LOCK = threading.Lock()
_blas_limit, _blas_users = ExitStack(), set[object]()


def cores() -> int:
    """How many cores the process may use: `OMP_NUM_THREADS`, or else all that it can run on."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep NumPy's products on the thread that asks for them, until the last such block ends."""
    user = object()
    with _LOCK:
        if not _blas_users:
            _blas_limit.enter_context(_numpys_blas().limit(limits=1))
        _blas_users.add(user)
    try:
        yield
    finally:
        with _LOCK:
            _blas_users.remove(user)
            if not _blas_users:
                _blas_limit.close()


@cache
def _numpys_blas() -> Any:
    import numpy  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on the machine's cores, within the caller's context. Stopping early wastes little."""
    threads = min(cores(), MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order(
            lambda item: pool.submit(copy_context().run, work, item), items, threads
        )


def in_order(submit: Callable[[T], Any], items: Iterable[T], ahead: int) -> Iterator[Any]:
    """The results of the futures that `submit` makes, with at most `ahead` of them held."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
