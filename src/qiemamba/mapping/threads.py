"""Threads that share the cores out between them, and leave the process's own counts alone."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from qiemamba.parallel import cores, one_blas_thread

MOST_THREADS = 8  # beyond this, Python's lock is the limit: use processes

_LOCK = threading.Lock()


@contextmanager
def thread_pool(most: int = MOST_THREADS) -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """A pool of at `most` threads, and its size. Each has its share of torch's, if that is used."""
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        with _LOCK:
            threads = cores()
            workers = min(threads, most)
            pool = stack.enter_context(ThreadPoolExecutor(workers, "map"))
            if torch := sys.modules.get("torch"):
                everyone = threading.Barrier(workers)
                list(pool.map(lambda _: _take(torch, threads // workers, everyone), range(workers)))
                torch.set_num_threads(threads)  # a thread's count is also the default for new ones
        yield pool, workers


def _take(torch: Any, threads: int, everyone: threading.Barrier) -> None:
    torch.get_num_threads()  # or the thread's first operation would take the default again
    torch.set_num_threads(threads)
    everyone.wait()
