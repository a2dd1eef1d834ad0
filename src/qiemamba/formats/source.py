"""What a user passes as an input: files or an array, and hints written after `#`."""

import glob
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from qiemamba.errors import InputError, without_secrets
from qiemamba.formats.files import File
from qiemamba.formats.listing import list_files
from qiemamba.formats.remote import is_address
from qiemamba.geo.crs import usable_crs
from qiemamba.limits import LIMITS

Z_UNITS = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01, "dm": 0.1, "mm": 0.001}
PATH_HINTS = ("#dtm=", "#join=")  # their values may hold slashes


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """An input with hints. `Source("a.las", z_unit="ft")` is the text `"a.las#z-unit=ft"`."""

    data: Any  # a file, folder, glob, archive or address, a list of them, or an array
    name: str | None = None  # the variable or layer inside the file
    crs: str | None = None
    nodata: float | None = None
    scale: float | None = None
    band_axis: int | None = None
    bands: tuple[int, ...] | None = None  # counted from 1
    z_unit: str | None = None
    dtm: str | None = None
    ignore: tuple[int, ...] | None = None
    xy: tuple[str, ...] | None = None
    colours: tuple[str, ...] | None = None
    text: str | None = None  # as it was typed, less any password or token
    join: str | None = None
    on: str | None = None
    clouds: str = "mask"

    def __post_init__(self) -> None:
        if self.z_unit is not None and self.z_unit not in Z_UNITS:
            raise InputError(f"z-unit is {self.z_unit!r}. Choose from {', '.join(Z_UNITS)}.")
        if self.clouds not in ("mask", "keep"):
            raise InputError(f"clouds is {self.clouds!r}. Choose from mask, keep.")
        if self.crs is not None and usable_crs(self.crs) is None:
            raise InputError(f"crs is {self.crs!r}, which is no known CRS. Give an EPSG code.")

    @classmethod
    def of(cls, given: Any) -> "Source":
        if isinstance(given, Source):
            return given
        if not isinstance(given, str | os.PathLike):
            return cls(list(given) if isinstance(given, Iterator) else given)
        path, hints = os.fspath(given), {}
        text = "#".join(map(_shown, path.split("#")))
        while _may_end_in_hint(path):
            path, _, hint = path.rpartition("#")
            hints.update(_parse_hint(hint, text))
        return cls(path, text=text, **hints)

    @property
    def in_memory(self) -> bool:
        return hasattr(self.data, "shape") or hasattr(self.data, "data_vars")

    def __str__(self) -> str:
        if not self.in_memory:
            return ", ".join(_shown(str(pattern)) for pattern in self._patterns[:3])
        if hasattr(self.data, "data_vars"):
            return "the xarray Dataset"
        return f"the array of shape {tuple(self.data.shape)}"

    def __repr__(self) -> str:
        given = (item for item in fields(self)[1:] if getattr(self, item.name) != item.default)
        hints = (f"{item.name}={_shown(str(getattr(self, item.name)))}" for item in given)
        return f"Source({', '.join([str(self), *hints])})"

    @property
    def words(self) -> list[str]:
        """What would give this to the command: each as the value of the same option."""
        if self.text or self.in_memory:
            return [self.text or str(self)]
        return [_shown(str(pattern)) for pattern in self._patterns]

    @property
    def _patterns(self) -> list[Any]:
        return list(self.data) if isinstance(self.data, list | tuple) else [self.data]

    def entries(self, suffixes: Collection[str]) -> list[File]:
        """The files meant, by name. In a folder, glob or archive, only these suffixes count."""
        found: dict[str, File] = {}
        for pattern in [] if self.in_memory else self._patterns:
            if not isinstance(pattern, str | os.PathLike):
                raise InputError(f"Expected a path or an array, not {type(pattern).__name__}.")
            if len(self._patterns) > 1 and _may_end_in_hint(os.fspath(pattern)):
                raise InputError(
                    f"{_shown(str(pattern))} is one of several paths, which cannot have hints of "
                    "their own. Give the files as one folder or glob, with the hint after it."
                )
            found |= {repr(file): file for file in list_files(os.fspath(pattern), suffixes)}
        return sorted(found.values(), key=lambda file: Path(file.name))

    def files(self, suffixes: Collection[str]) -> list[Path]:
        """The user's own files among the entries, which no output may replace."""
        return list(dict.fromkeys(file.path for file in self.entries(suffixes) if file.path))


def _shown(text: str) -> str:
    return without_secrets(text.partition("?")[0]) if "://" in text else text


def _may_end_in_hint(path: str) -> bool:
    """A path that exists as written is never split."""
    if is_address(path):
        return "#" in path
    if "#" not in os.path.basename(path) and not any(hint in path for hint in PATH_HINTS):
        head, mark, variable = path.rpartition("#")  # a variable in a group has slashes too
        if not (mark and variable and os.path.exists(head.partition("#")[0])):
            return False
    return not (os.path.exists(path) or glob.glob(path))


def _band_list(text: str) -> tuple[int, ...]:
    bands: list[int] = []
    for span in text.split(","):
        first, _, last = span.partition("-")
        bands += range(int(first), min(int(last or first), LIMITS["bands"] + 1) + 1)
    return tuple(bands)


def _crs(text: str) -> str:
    crs = usable_crs(text)
    if crs is None:
        raise ValueError(text)
    return crs


_HINTS: dict[str, Callable[[str], Any]] = {
    "crs": _crs,
    "nodata": float,
    "scale": float,
    "band-axis": int,
    "bands": _band_list,
    "z-unit": str,
    "dtm": str,
    "ignore": lambda text: tuple(int(part) for part in text.split(",") if part),
    "xy": lambda text: tuple(text.split(",")),
    "colours": lambda text: tuple(text.split(",")),
    "join": str,
    "on": str,
    "clouds": str,
}


def _parse_hint(hint: str, given: str) -> dict[str, Any]:
    key, equals, value = hint.partition("=")
    if not equals:
        return {"name": hint}
    try:
        return {key.replace("-", "_"): _HINTS[key](value)}
    except (KeyError, ValueError):
        raise InputError(
            f"{given}: cannot use the hint {_shown(hint)!r}. Write #NAME for a variable or layer, "
            f"or #KEY=VALUE with a key from {', '.join(_HINTS)}."
        ) from None
