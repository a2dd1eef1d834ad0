"""Running work side by side, with results in order and few of them held."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 6  # beyond this, Python's lock is the limit


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on the machine's cores, within the caller's context. Stopping early wastes little."""
    threads = min(os.cpu_count() or 1, MOST_THREADS)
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
