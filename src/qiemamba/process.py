"""Tuning a process that is ours alone: the command's, or a worker's. The library never does."""

import ctypes
import platform
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as in malloc.h


def reuse_freed_memory() -> None:
    """Stop glibc from handing large temporaries back to the system, to be paged in anew."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**26)
