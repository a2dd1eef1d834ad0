"""Checks of arguments that several commands take."""

from numbers import Integral
from pathlib import Path

from qiemamba.errors import InputError, OutputError
from qiemamba.formats.aliases import AnyPath

PAGES = (".html", ".htm")
POINTS = (".gpkg", ".csv")


def output_path(out: AnyPath | None, *suffixes: str) -> Path | None:
    """An output that may be left out, and whose name says that it is of a kind that is written."""
    path = None if out is None else Path(out)
    if path and path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} must end in {' or '.join(suffixes)}. Choose another name.")
    return path


def require_whole(name: str, number: int) -> None:
    if not isinstance(number, Integral):
        raise InputError(f"--{name} is {number!r}. Give a whole number, with no decimal point.")


def check_seed(seed: int) -> None:
    require_whole("seed", seed)
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give 0 or more.")
