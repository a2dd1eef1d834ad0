"""Windows of pixels, and grids that place them on the ground."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from affine import Affine

from qiemamba.geo.crs import area_factor, convert, crs_name, same_crs

NORTH_UP = Affine.scale(1, -1)
AREA_STEP = 32  # pixels between the places where area is measured; it changes slowly
AREA_STEP_M = 20_000  # but not over more ground than this

Terms = tuple[float, float, float, float, float, float]
_six = attrgetter(*"abcdef")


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

    @classmethod
    def hull(cls, windows: Iterable["Window"]) -> "Window":
        """The smallest window that holds them all."""
        row, col, rows, cols = np.array(list(windows)).T
        return cls.around(np.r_[row, row + rows], np.r_[col, col + cols])

    @property
    def area(self) -> int:
        return self.rows * self.cols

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

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The window as rasterio takes it."""
        return (self.row, self.row + self.rows), (self.col, self.col + self.cols)

    def within(self, outer: "Window") -> tuple[Any, slice, slice]:
        """An index for this window in an array that holds `outer`."""
        return self.moved(-outer.row, -outer.col).slices

    def pieces(self, rows: int, cols: int) -> Iterator["Window"]:
        bottom, right = self.row + self.rows, self.col + self.cols
        for row in range(self.row, bottom, rows):
            for col in range(self.col, right, cols):
                yield Window(row, col, min(rows, bottom - row), min(cols, right - col))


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

    @property
    def centre(self) -> tuple[float, float]:
        return self.xy(self.rows / 2, self.cols / 2)

    @cached_property
    def _terms(self) -> Terms:
        """The transform as plain numbers, since Affine's arithmetic is slow for small files."""
        return _six(self.transform)

    @cached_property
    def _inverse(self) -> Terms:
        return _six(~self.transform)

    @cached_property
    def pixel_m(self) -> float | None:
        """The side of a square with the ground area of the central pixel."""
        if not self.placed:
            return None
        return math.sqrt(abs(self.transform.determinant) * area_factor(self.crs, *self.centre))

    def pixel_areas(self, window: Window) -> np.ndarray:
        """Square metres of ground in each pixel of the window: (rows, cols)."""
        step = np.clip(AREA_STEP_M / (self.pixel_m or 1), 1, AREA_STEP)
        rows, cols = (
            np.linspace(0, side - 1, math.ceil((side - 1) / step) + 1)
            for side in (window.rows, window.cols)
        )
        x, y = self.part(window).xy(*np.meshgrid(rows + 0.5, cols + 0.5, indexing="ij"))
        areas = abs(self.transform.determinant) * area_factor(self.crs, x, y)
        if np.ptp(areas) == 0:
            return np.full((window.rows, window.cols), areas[0, 0])
        wide = np.array([np.interp(np.arange(window.cols), cols, line) for line in areas])
        return np.array([np.interp(np.arange(window.rows), rows, line) for line in wide.T]).T

    def part(self, window: Window) -> "Grid":
        a, b, _, d, e, _ = self._terms
        x, y = self.xy(window.row, window.col)
        transform = Affine(a, b, x, d, e, y)
        return Grid(window.rows, window.cols, transform, self.crs, self.placed)

    def finer(self, factor: float) -> "Grid":
        rows, cols = math.ceil(self.rows * factor), math.ceil(self.cols * factor)
        return Grid(rows, cols, self.transform @ Affine.scale(1 / factor), self.crs, self.placed)

    def xy(self, rows: Any, cols: Any) -> tuple[Any, Any]:
        return _applied(self._terms, cols, rows)

    def pixels(self, x: Any, y: Any, crs: str | None) -> tuple[Any, Any]:
        """Fractional (rows, cols) of coordinates in `crs`; a pixel's centre is at 0.5."""
        with np.errstate(invalid="ignore"):
            cols, rows = _applied(self._inverse, *convert(x, y, crs, self.crs))
        return rows, cols

    def footprint(self, other: "Grid") -> Window:
        """The window of this grid that holds all of `other`."""
        place = self.aligned(other)
        if place:
            return place
        steps = np.meshgrid(np.linspace(0, other.rows, 5), np.linspace(0, other.cols, 5))
        pixels = self.pixels(*other.xy(*steps), other.crs)
        return Window.around(*np.nan_to_num(pixels, nan=1e15, posinf=1e15, neginf=1e15))

    def aligned(self, other: "Grid") -> Window | None:
        """The window of this grid whose pixels are exactly those of `other`, if there is one."""
        if not same_crs(self.crs, other.crs):
            return None
        (a, b, _, d, e, _), theirs = self._inverse, other._terms
        col, row = _applied(self._inverse, theirs[2], theirs[5])
        across = _applied((a, b, -1, d, e, 0), theirs[0], theirs[3])  # their steps, less our own
        down = _applied((a, b, 0, d, e, -1), theirs[1], theirs[4])
        drift = max(map(abs, (*across, *down))) * max(other.shape)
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


def common_grid(grids: Sequence[Grid]) -> Grid:
    """The finest of the grids, grown to hold them all."""
    finest = min(grids, key=lambda grid: round(grid.pixel_m or 0, 4))
    return finest.part(Window.hull(map(finest.footprint, grids)))


def _applied(terms: Terms, u: Any, v: Any) -> tuple[Any, Any]:
    a, b, c, d, e, f = terms
    return u * a + v * b + c, u * d + v * e + f


class Turn(NamedTuple):
    """What makes a stored grid north up. The axes are swapped first."""

    swap: bool
    flip_rows: bool
    flip_cols: bool


@dataclass(frozen=True)
class Tile:
    """One file's grid. The program works on `grid`, which is `stored` turned north up."""

    name: str
    stored: Grid

    @cached_property
    def _turn(self) -> Turn:
        (x_by_col, y_by_col), (x_by_row, y_by_row), _ = self.stored.transform.column_vectors
        if abs(x_by_col * y_by_row) < abs(x_by_row * y_by_col):
            return Turn(swap=True, flip_rows=y_by_col > 0, flip_cols=x_by_row < 0)
        return Turn(swap=False, flip_rows=y_by_row > 0, flip_cols=x_by_col < 0)

    @cached_property
    def grid(self) -> Grid:
        (rows, cols), transform = self.stored.shape, self.stored.transform
        if self._turn.swap:
            rows, cols = cols, rows
            transform @= Affine.permutation()
        if self._turn.flip_rows:
            transform @= Affine.translation(0, rows) @ Affine.scale(1, -1)
        if self._turn.flip_cols:
            transform @= Affine.translation(cols, 0) @ Affine.scale(-1, 1)
        return replace(self.stored, rows=rows, cols=cols, transform=transform)

    def stored_window(self, window: Window) -> Window:
        row, col, rows, cols = window
        if self._turn.flip_rows:
            row = self.grid.rows - row - rows
        if self._turn.flip_cols:
            col = self.grid.cols - col - cols
        return Window(col, row, cols, rows) if self._turn.swap else Window(row, col, rows, cols)

    def upright(self, values: np.ndarray) -> np.ndarray:
        return self._flipped(self._swapped(values))

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        return self._swapped(self._flipped(values))

    def _swapped(self, values: np.ndarray) -> np.ndarray:
        return values.swapaxes(-1, -2) if self._turn.swap else values

    def _flipped(self, values: np.ndarray) -> np.ndarray:
        row_step = -1 if self._turn.flip_rows else 1
        col_step = -1 if self._turn.flip_cols else 1
        return values[..., ::row_step, ::col_step]


def first_pixel(grid: Grid) -> tuple[int, int]:
    """The row and column of a grid's first pixel, counted from the origin of its CRS."""
    row, col = grid.pixels(0, 0, None)
    return -round(row + 0.01), -round(col + 0.01)
