"""Choosing where to compute, in what precision, and how memory is reused."""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from qiemamba.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as in malloc.h


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", *(["cuda", *cards] if cards else [])]
    if name not in known:
        raise InputError(f"There is no device {name!r} here. Choose from {', '.join(known)}.")
    return torch.device(name)


def mixed_precision(device: torch.device) -> torch.autocast:
    """Half precision on CUDA. Processors stay in float32."""
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


def reuse_freed_memory() -> None:
    """Stop glibc from handing large temporaries back to the system, to be paged in anew."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**26)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable inside, with the caller's random state and settings left as they were."""
    cudnn = torch.backends.cudnn.flags(enabled=True, deterministic=True)
    with torch.random.fork_rng(range(torch.cuda.device_count())), cudnn, torch.enable_grad():
        torch.manual_seed(seed)
        yield
