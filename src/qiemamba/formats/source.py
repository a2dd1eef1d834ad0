"""What a user passes as an input: files, an array or a data frame, and hints written after `#`."""

import glob
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from qiemamba.call import current_call
from qiemamba.errors import InputError, without_secrets
from qiemamba.formats.aliases import AnyPath, Array, Frame, XarrayDataset
from qiemamba.formats.files import File
from qiemamba.formats.listing import list_files
from qiemamba.formats.remote import is_address
from qiemamba.geo.crs import usable_crs
from qiemamba.guard import protect
from qiemamba.limits import LIMITS
from qiemamba.rules import opened
from qiemamba.rules.given import refuse_unused
from qiemamba.wording import counted

Z_UNITS = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01, "dm": 0.1, "mm": 0.001}
PATH_HINTS = ("#dtm=", "#join=")  # their values may hold slashes


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """An input with hints. `Source("a.las", z_unit="ft")` is the text `"a.las#z-unit=ft"`.

    Parameters
    ----------
    data
        A file, folder, glob, archive or address, an array, a data frame, or a list of files.
    name
        The variable, layer or column inside the file.
    crs, nodata, scale, band_axis, bands, z_unit, dtm, ignore, xy, colours, join, on, clouds
        The hints of docs/inputs.md. One that the input has no use for is refused.
    text
        The input as it was typed, for messages. It is filled in when text is parsed.

    Examples
    --------
    >>> qiemamba.Scene.open(qiemamba.Source("demo/wood/hsi.tif", bands=(10, 20, 30))).pixels
    16500
    """

    data: "AreaInput"
    name: str | None = None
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
    join: "FrameInput | None" = None
    on: str | tuple[str, ...] | None = None
    clouds: str = "mask"
    # Each hint that was applied, with the input that it was applied to. Its items share this.
    _used: set[tuple[str, str]] = field(default_factory=set, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.data, list | tuple) and not self.data:
            raise InputError("A list of files is empty. Check the pattern that it came from.")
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
            return cls(_listed(given) if isinstance(given, Iterator) else given)
        path, hints = os.fspath(given), dict[str, Any]()
        text = "#".join(map(_shown, path.split("#")))
        while _may_end_in_hint(path):
            path, _, hint = path.rpartition("#")
            key, value = _parse_hint(hint, text)
            if repr(hints.setdefault(key, value)) != repr(value):  # NaN is not equal to itself
                raise InputError(f"{text} has the hint {_flag(key)} twice. Give it once.")
        return cls(path, text=text, **hints)

    @property
    def hints(self) -> dict[str, Any]:
        """Those that were given, by their names in Python."""
        given = (item for item in fields(self) if item.name in ("name", *_HINTS))
        values = {item.name: (getattr(self, item.name), item.default) for item in given}
        return {key: value for key, (value, usual) in values.items() if not _same(value, usual)}

    def use(self, hint: str) -> Any:
        """A hint's value, for the code that applies it. `open_input` refuses all others."""
        self._used.add((hint, str(self)))
        return getattr(self, hint)

    @property
    def items(self) -> list["Source"]:
        """The items of a list, each with its own hints as well as the list's."""
        if not isinstance(self.data, list | tuple):
            return [self]
        own = map(Source.of, self.data)
        merged = (replace(self, data=item.data, text=item.text, **item.hints) for item in own)
        return [item for source in merged for item in source.items]

    @property
    def in_memory(self) -> bool:
        return hasattr(self.data, "shape") or hasattr(self.data, "data_vars")

    @property
    def is_frame(self) -> bool:
        """Whether this is a DataFrame, a GeoDataFrame or a GeoSeries, told without pandas."""
        is_tabular = hasattr(self.data, "columns") or hasattr(self.data, "geom_type")
        return hasattr(self.data, "iloc") and is_tabular

    def __str__(self) -> str:
        if not self.in_memory:
            return ", ".join(map(_described, self._patterns[:3]))
        held: Any = self.data
        if self.is_frame:
            return f"the {type(held).__name__} of {counted(len(held), 'row')}"
        if hasattr(held, "data_vars"):
            return "the xarray Dataset"
        return f"the array of shape {tuple(held.shape)}"

    def __repr__(self) -> str:
        hints = (f"{key}={_described(value)}" for key, value in self.hints.items())
        return f"Source({', '.join([str(self), *hints])})"

    @property
    def words(self) -> list[str]:
        """What would give this to the command: each as the value of the same option."""
        if self.text or self.in_memory:
            return [self.text or str(self)]
        return list(map(_described, self._patterns))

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


# A path may be a file, a folder, a glob, an archive or an address, with hints after `#`.
Files = AnyPath | Source | Iterable[AnyPath | Source]
RasterInput = Files | Array | XarrayDataset
FrameInput = Files | Frame  # polygons, points or a table
AreaInput = RasterInput | Frame  # polygons or a raster


@contextmanager
def open_input(given: Any, role: str) -> Iterator[Source]:
    """The one way to open what a user gave. `role` says what it is for, as in "the mask".

    Every file that is opened in the block is protected from this call's outputs. At its end, any
    hint that no reader has asked for with `Source.use` is refused.
    """
    source = replace(Source.of(given), _used=set())
    with opened.recording() as files:
        yield source
    protect(files)
    used_by_any = {hint for hint, _ in source._used}.intersection(source.hints)
    for item in source.items:
        asking = [key for key, value in item.hints.items() if not _asks_nothing(key, value)]
        unused = [k for k in asking if k not in used_by_any and (k, str(item)) not in source._used]
        names = [f"#{item.name}" if key == "name" else _flag(key) for key in unused]
        refuse_unused(names, f"{item} takes no such hint as {role}")


def _listed(paths: Iterator[Any]) -> list[Any]:
    """An iterator's items. A call remembers them, since it may look at an input more than once."""
    call = current_call()
    return call.iterators.setdefault(paths, list(paths)) if call else list(paths)


def _same(value: Any, plain: Any) -> bool:
    """`value == plain`, but False for a data frame, which would answer cell by cell."""
    return not hasattr(value, "iloc") and value == plain


def _asks_nothing(hint: str, value: Any) -> bool:
    return _same(value, _HAPPENS_ANYWAY.get(hint))


def _described(given: Any) -> str:
    """A path without its secrets, or what kind of object this is."""
    return str(Source(given)) if hasattr(given, "iloc") else _shown(str(given))


def _flag(key: str) -> str:
    return "#NAME" if key == "name" else f"#{key.replace('_', '-')}="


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
        if last and int(last) < int(first):
            raise ValueError(span)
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
    "band_axis": int,
    "bands": _band_list,
    "z_unit": str,
    "dtm": str,
    "ignore": lambda text: tuple(int(part) for part in text.split(",") if part),
    "xy": lambda text: tuple(text.split(",")),
    "colours": lambda text: tuple(text.split(",")),
    "join": str,
    "on": str,
    "clouds": str,
}
# Where a reader has no use for a hint, these values of it ask for nothing.
_HAPPENS_ANYWAY = {"scale": 1, "z_unit": "m", "band_axis": 0, "clouds": "keep", "ignore": ()}


def _parse_hint(hint: str, given: str) -> tuple[str, Any]:
    key, equals, value = hint.partition("=")
    if not equals:
        return "name", hint
    key = key.replace("-", "_")
    try:
        return key, _HINTS[key](value)
    except (KeyError, ValueError):
        raise InputError(
            f"{given}: cannot use the hint {_shown(hint)!r}. Write #NAME for a variable or layer, "
            f"or #KEY=VALUE with a key from {', '.join(_HINTS).replace('_', '-')}."
        ) from None
