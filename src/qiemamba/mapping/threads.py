"""Threads that share the cores out between them, and leave the process's own counts alone."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import threadpool_limits

MOST_THREADS = 8  # beyond this, Python's lock is the limit: use processes

_LOCK = threading.Lock()
_blas_limit, _blas_users = ExitStack(), set[object]()


@contextmanager
def thread_pool() -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """A pool and its size. Each of its threads has its share of torch's."""
    with ExitStack() as stack:
        with _LOCK:
            threads = torch.get_num_threads()
            workers = min(threads, MOST_THREADS)
            pool = stack.enter_context(ThreadPoolExecutor(workers, "map"))
            everyone = threading.Barrier(workers)
            list(pool.map(_take_share, [threads // workers] * workers, [everyone] * workers))
            torch.set_num_threads(threads)  # a thread's count is also the default for new ones
        yield pool, workers


def _take_share(threads: int, everyone: threading.Barrier) -> None:
    torch.get_num_threads()  # or the thread's first operation would take the default again
    torch.set_num_threads(threads)
    everyone.wait()


@contextmanager
def one_blas_thread(needed: bool) -> Iterator[None]:
    """Keep NumPy's threads from fighting a pool for the cores, until the last such call ends."""
    if not needed:
        yield
        return
    user = object()
    with _LOCK:
        if not _blas_users:
            _blas_limit.enter_context(threadpool_limits(1, "blas"))
        _blas_users.add(user)
    try:
        yield
    finally:
        with _LOCK:
            _blas_users.remove(user)
            if not _blas_users:
                _blas_limit.close()
