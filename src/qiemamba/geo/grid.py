"""Windows of pixels, and grids that place them on the ground."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS

NORTH_UP = Affine.scale(1, -1)
METRES_PER_DEGREE = 111_320.0


class Window(NamedTuple):
    """A rectangle of pixels, which may reach past its grid."""

    row: int
    col: int
    rows: int
    cols: int

    @classmethod
    def around(cls, rows: np.ndarray, cols: np.ndarray) -> "Window":
        """The smallest window that holds these fractional pixel positions."""
        top, left = math.floor(rows.min() + 1e-6), math.floor(cols.min() + 1e-6)
        bottom, right = math.ceil(rows.max() - 1e-6), math.ceil(cols.max() - 1e-6)
        return cls(top, left, max(bottom - top, 1), max(right - left, 1))

    def grown(self, margin: int) -> "Window":
        return Window(
            self.row - margin, self.col - margin, self.rows + 2 * margin, self.cols + 2 * margin
        )

    def moved(self, rows: int, cols: int) -> "Window":
        return Window(self.row + rows, self.col + cols, self.rows, self.cols)

    def overlap(self, other: "Window") -> "Window | None":
        top, left = max(self.row, other.row), max(self.col, other.col)
        rows = min(self.row + self.rows, other.row + other.rows) - top
        cols = min(self.col + self.cols, other.col + other.cols) - left
        return Window(top, left, rows, cols) if rows > 0 and cols > 0 else None

    @property
    def slices(self) -> tuple[Any, slice, slice]:
        """An index for arrays of shape (..., rows, cols)."""
        return ..., slice(self.row, self.row + self.rows), slice(self.col, self.col + self.cols)

    def within(self, outer: "Window") -> tuple[Any, slice, slice]:
        """An index for this window in an array that holds `outer`."""
        return self.moved(-outer.row, -outer.col).slices

    def pieces(self, rows: int, cols: int) -> Iterator["Window"]:
        bottom, right = self.row + self.rows, self.col + self.cols
        for row in range(self.row, bottom, rows):
            for col in range(self.col, right, cols):
                yield Window(row, col, min(rows, bottom - row), min(cols, right - col))


@cache
def _transformer(source: str, target: str) -> Any:
    import pyproj

    first, second = (pyproj.CRS(crs).to_2d() for crs in (source, target))
    return None if first == second else pyproj.Transformer.from_crs(first, second, always_xy=True)


def same_crs(source: str | None, target: str | None) -> bool:
    """Whether coordinates need no conversion. A missing CRS is taken to be the other one."""
    return not source or not target or source == target or not _transformer(source, target)


def convert(x: Any, y: Any, source: str | None, target: str | None) -> tuple[Any, Any]:
    return (x, y) if same_crs(source, target) else _transformer(source, target).transform(x, y)


@cache
def metres_per_unit(crs: str | None) -> float:
    if crs is None:
        return 1.0
    parsed = CRS.from_user_input(crs)
    return METRES_PER_DEGREE if parsed.is_geographic else float(parsed.units_factor[1])


@dataclass(frozen=True)
class Grid:
    """Pixels on the ground. An array without georeferencing is not `placed`."""

    rows: int
    cols: int
    transform: Affine = NORTH_UP
    crs: str | None = None
    placed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def window(self) -> Window:
        return Window(0, 0, self.rows, self.cols)

    @cached_property
    def pixel_m(self) -> float | None:
        """The side of a square with one pixel's area."""
        if not self.placed:
            return None
        area = abs(self.transform.determinant) * metres_per_unit(self.crs) ** 2
        if metres_per_unit(self.crs) == METRES_PER_DEGREE:
            area *= math.cos(math.radians(self.xy(self.rows / 2, self.cols / 2)[1]))
        return math.sqrt(area)

    def part(self, window: Window) -> "Grid":
        transform = self.transform @ Affine.translation(window.col, window.row)
        return Grid(window.rows, window.cols, transform, self.crs, self.placed)

    def finer(self, factor: float) -> "Grid":
        rows, cols = math.ceil(self.rows * factor), math.ceil(self.cols * factor)
        return Grid(rows, cols, self.transform @ Affine.scale(1 / factor), self.crs, self.placed)

    def xy(self, rows: Any, cols: Any) -> tuple[Any, Any]:
        return self.transform @ (cols, rows)

    def pixels(self, x: Any, y: Any, crs: str | None) -> tuple[Any, Any]:
        """Fractional (rows, cols) of coordinates in `crs`; a pixel's centre is at 0.5."""
        with np.errstate(invalid="ignore"):
            cols, rows = ~self.transform @ convert(x, y, crs, self.crs)
        return rows, cols

    def footprint(self, other: "Grid") -> Window:
        """The window of this grid that holds all of `other`."""
        if place := self.aligned(other):
            return place
        steps = np.meshgrid(np.linspace(0, other.rows, 5), np.linspace(0, other.cols, 5))
        pixels = self.pixels(*other.xy(*steps), other.crs)
        return Window.around(*np.nan_to_num(pixels, nan=1e15, posinf=1e15, neginf=1e15))

    def aligned(self, other: "Grid") -> Window | None:
        """The window of this grid whose pixels are exactly those of `other`, if there is one."""
        if not same_crs(self.crs, other.crs):
            return None
        a, b, col, d, e, row = (~self.transform @ other.transform)[:6]
        drift = max(abs(a - 1), abs(b), abs(d), abs(e - 1)) * max(other.shape)
        if drift + abs(col - round(col)) + abs(row - round(row)) > 1e-3:
            return None
        return Window(round(row), round(col), other.rows, other.cols)

    def __str__(self) -> str:
        if not self.placed:
            return f"{self.rows} x {self.cols} pixels without georeferencing"
        x, y = self.xy(np.array([0, 0, 1, 1]) * self.rows, np.array([0, 1, 0, 1]) * self.cols)
        return (
            f"x {x.min():.10g} to {x.max():.10g}, y {y.min():.10g} to {y.max():.10g} "
            f"({crs_name(self.crs)})"
        )


def crs_name(crs: str | None) -> str:
    return CRS.from_user_input(crs).to_string()[:60] if crs else "no CRS"


@dataclass(frozen=True)
class Tile:
    """One file's grid. The program works on `grid`, which is `stored` turned north up."""

    name: str
    stored: Grid

    @cached_property
    def _turn(self) -> tuple[bool, bool, bool]:
        """Whether to swap the axes, then to reverse the rows, then the columns."""
        a, b, _, d, e, _ = self.stored.transform[:6]
        swap = abs(a * e) < abs(b * d)
        return (swap, d > 0, b < 0) if swap else (swap, e > 0, a < 0)

    @cached_property
    def grid(self) -> Grid:
        swap, flip_rows, flip_cols = self._turn
        rows, cols = self.stored.shape[::-1] if swap else self.stored.shape
        transform = self.stored.transform @ (Affine.permutation() if swap else Affine.identity())
        transform @= Affine.translation(cols * flip_cols, rows * flip_rows)
        transform @= Affine.scale(1 - 2 * flip_cols, 1 - 2 * flip_rows)
        return replace(self.stored, rows=rows, cols=cols, transform=transform)

    def stored_window(self, window: Window) -> Window:
        swap, flip_rows, flip_cols = self._turn
        row, col, rows, cols = window
        row = self.grid.rows - row - rows if flip_rows else row
        col = self.grid.cols - col - cols if flip_cols else col
        return Window(col, row, cols, rows) if swap else Window(row, col, rows, cols)

    def upright(self, values: np.ndarray) -> np.ndarray:
        return self._flipped(values.swapaxes(-1, -2) if self._turn[0] else values)

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        return self._flipped(values).swapaxes(-1, -2) if self._turn[0] else self._flipped(values)

    def _flipped(self, values: np.ndarray) -> np.ndarray:
        return values[..., :: 1 - 2 * self._turn[1], :: 1 - 2 * self._turn[2]]
