"""Checks of arguments that several commands take."""

import math
from numbers import Integral
from pathlib import Path

from qiemamba.errors import InputError, OutputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.rules.given import options_given, refuse_unused

POINTS = (".gpkg", ".csv")


def output_path(out: AnyPath | None, *suffixes: str) -> Path | None:
    """An output that may be left out, and whose name says that it is of a kind that is written."""
    path = None if out is None else Path(out)
    if path and path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} must end in {' or '.join(suffixes)}. Choose another name.")
    return path


def page_path(report: AnyPath | None, **about: str | None) -> Path | None:
    """The page of `--report`, if any. `about` are the options that only it shows."""
    if report is None:
        refuse_unused(options_given(**about), "there is no --report")
    return output_path(report, ".html", ".htm")


def check_min_area(min_area: float | None) -> None:
    if min_area is not None and not 0 <= min_area < math.inf:
        raise InputError(f"The minimum area is {min_area:g}. Give square metres, from 0 up.")


def require_whole(name: str, number: int) -> None:
    if not isinstance(number, Integral):
        raise InputError(f"--{name} is {number!r}. Give a whole number, with no decimal point.")


def check_seed(seed: int) -> None:
    require_whole("seed", seed)
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give 0 or more.")
