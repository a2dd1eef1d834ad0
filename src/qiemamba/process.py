"""The process's memory allocator. Only the command and its workers change how it behaves."""

import ctypes
import platform
import sys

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
