"""Checks of arguments that several commands take."""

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


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give 0 or more.")
