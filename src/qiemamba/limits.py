"""Sizes past which an input is refused, before anything of that size is allocated."""

from qiemamba.errors import InputError

LIMITS = {
    "bands": 4096,
    "classes": 1000,
    "levels of nesting": 16,
    "pixels a side": 1_000_000,
    "bytes to load at once": 8 * 2**30,
    "bytes of metadata": 64 * 2**20,
    "bytes unpacked": 256 * 2**30,
    "entries": 100_000,
}


def check_limit(name: object, what: str, found: int, remedy: str = "Check the file.") -> None:
    if found > LIMITS[what]:
        raise InputError(f"{name} has {found:,} {what}; the limit is {LIMITS[what]:,}. {remedy}")
