"""Threads that share the cores out between them, and leave the process's own counts alone."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from qiemamba.parallel import cores, one_blas_thread

MOST_THREADS = 8  # beyond this, Python's lock is the limit: use processes

_LOCK = threading.Lock()


@contextmanager
def thread_pool(most: int = MOST_THREADS) -> Iterator[tuple[ThreadPoolExecutor, int]]:
    """A pool of at `most` threads, and its size. If torch is in use, they share its threads."""
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        if sys.modules.get("torch"):
            yield _sharing_torch(stack, most)
        else:
            workers = min(cores(), most)
            yield stack.enter_context(ThreadPoolExecutor(workers, "map")), workers


def _sharing_torch(stack: ExitStack, most: int) -> tuple[ThreadPoolExecutor, int]:
    import torch

    def take_share(_: int) -> None:
        torch.get_num_threads()  # or the thread's first operation would take the default again
        torch.set_num_threads(threads // workers)
        everyone.wait()

    with _LOCK:
        threads = torch.get_num_threads()
        workers = min(threads, most)
        pool = stack.enter_context(ThreadPoolExecutor(workers, "map"))
        everyone = threading.Barrier(workers)
        list(pool.map(take_share, range(workers)))
        torch.set_num_threads(threads)  # a thread's count is also the default for new ones
    return pool, workers
