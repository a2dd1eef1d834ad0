"""What a user passes as an input: files or an array, and hints written after `#`."""

import glob
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rasterio.crs import CRS

from qiemamba.errors import InputError

Z_UNITS = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01}


@dataclass(frozen=True, eq=False)
class Source:
    """An input with hints. `Source("a.las", z_unit="ft")` is the text `"a.las#z-unit=ft"`."""

    data: Any  # a file, folder or glob, a list of them, or an array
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
    text: str | None = None  # as it was typed

    def __post_init__(self) -> None:
        if self.z_unit is not None and self.z_unit not in Z_UNITS:
            raise InputError(f"z-unit is {self.z_unit!r}. Choose from {', '.join(Z_UNITS)}.")

    @classmethod
    def of(cls, given: Any) -> "Source":
        if isinstance(given, Source):
            return given
        if not isinstance(given, str | os.PathLike):
            return cls(list(given) if isinstance(given, Iterator) else given)
        path, hints = os.fspath(given), {}
        while "#" in os.path.basename(path) or "#dtm=" in path:
            if os.path.exists(path) or glob.glob(path):
                break
            path, _, hint = path.rpartition("#")
            hints.update(_parse_hint(hint, given))
        return cls(path, text=os.fspath(given), **hints)

    @property
    def in_memory(self) -> bool:
        return hasattr(self.data, "shape")

    def __str__(self) -> str:
        if self.in_memory:
            return f"the array of shape {tuple(self.data.shape)}"
        return ", ".join(map(str, self._patterns[:3]))

    @property
    def _patterns(self) -> list[Any]:
        return list(self.data) if isinstance(self.data, list | tuple) else [self.data]

    def files(self, suffixes: Collection[str]) -> list[Path]:
        """The files meant, by name. In a folder or glob, only those with these suffixes count."""
        found: set[Path] = set()
        for pattern in [] if self.in_memory else self._patterns:
            if not isinstance(pattern, str | os.PathLike):
                raise InputError(f"Expected a path or an array, not {type(pattern).__name__}.")
            path = Path(pattern).expanduser()
            if path.is_file():
                found.add(path)
                continue
            listed = path.iterdir() if path.is_dir() else glob.iglob(str(path), recursive=True)
            usable = {p for p in map(Path, listed) if _is_data(p, suffixes)}
            if not usable:
                cause = "holds no usable file" if path.is_dir() else "does not exist"
                raise InputError(
                    f"{pattern} {cause}. Give a file, or a folder or quoted glob of files "
                    f"that end in {', '.join(sorted(suffixes))}."
                )
            found |= usable
        return sorted(path.absolute() for path in found)


def _is_data(path: Path, suffixes: Collection[str]) -> bool:
    if path.name.startswith(".") or not path.is_file():
        return False
    headers = (path.with_suffix(".hdr"), Path(f"{path}.hdr"))
    is_envi = path.suffix.lower() in ENVI_DATA and any(map(Path.exists, headers))
    return path.suffix.lower() in suffixes or (is_envi and ".hdr" in suffixes)


ENVI_DATA = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi", ".tif", ".tiff")


def _band_list(text: str) -> tuple[int, ...]:
    spans = [part.split("-") for part in text.split(",")]
    return tuple(band for span in spans for band in range(int(span[0]), int(span[-1]) + 1))


_HINTS: dict[str, Callable[[str], Any]] = {
    "crs": lambda text: CRS.from_user_input(text).to_wkt(),
    "nodata": float,
    "scale": float,
    "band-axis": int,
    "bands": _band_list,
    "z-unit": str,
    "dtm": str,
    "ignore": lambda text: tuple(int(part) for part in text.split(",") if part),
    "xy": lambda text: tuple(text.split(",")),
    "colours": lambda text: tuple(text.split(",")),
}


def _parse_hint(hint: str, given: object) -> dict[str, Any]:
    key, equals, value = hint.partition("=")
    if not equals:
        return {"name": hint}
    try:
        return {key.replace("-", "_"): _HINTS[key](value)}
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{given}: cannot use the hint {hint!r}. Write #NAME for a variable or layer, or "
            f"#KEY=VALUE with a key from {', '.join(_HINTS)}."
        ) from error
