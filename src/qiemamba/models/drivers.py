"""Whether a GPU is worth asking torch about, which takes over a second to import."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path

CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
ROCM_DEVICE = Path("/dev/kfd")


def may_have_gpu() -> bool:
    """False only if there is no driver that torch could reach a GPU through."""
    with suppress(OSError):
        return bool(ctypes.CDLL(CUDA_DRIVER))
    return ROCM_DEVICE.exists()
