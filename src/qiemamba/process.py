"""Settings of the whole process: its memory allocator, and its filters of warnings.

Only the command and its workers change the allocator.
"""

import ctypes
import platform
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # as in malloc.h
IS_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"


def reuse_freed_memory() -> None:
    """Stop glibc from handing large temporaries back to the system, to be paged in anew."""
    if IS_GLIBC:
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**28)
        ctypes.CDLL(None).mallopt(M_TOP_PAD, 2**26)  # or a thread's second heap is dropped


def return_freed_memory() -> None:
    """Hand back the holes that one stage has left in the heap, before the next takes more."""
    if IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def ignoring(category: type[Warning], message: str = "") -> Iterator[None]:
    """Hold back warnings of a category whose text starts as the pattern `message` does.

    `warnings.catch_warnings` restores a copy of all filters, and so undoes what other threads
    have done meanwhile. This adds one filter and takes that one out again.
    """
    filters: Any = warnings.filters
    ignored = "ignore", re.compile(message), category, None, 0
    filters.insert(0, ignored)
    try:
        yield
    finally:
        with suppress(ValueError):  # the caller has reset the filters
            filters.remove(ignored)
