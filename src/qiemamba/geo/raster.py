"""One raster, whatever its format: its grid, what its numbers mean, and how to read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from qiemamba.errors import InputError, reading
from qiemamba.geo.decoded import read_parts
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.store import Store
from qiemamba.limits import check_limit

FILL_BELOW = -9999  # no reflectance, radiance or height is this low
PART_BYTES = 16 * 2**20  # much larger arrays are paged in anew for each read
PART_PIXELS = 100_000


@dataclass(frozen=True)
class Raster(Tile):
    """True values are `stored * scale + shift`; each is one number, or one for each band."""

    store: Store
    count: int
    dtype: str
    nodata: float | None = None
    scale: float | tuple[float, ...] = 1.0
    shift: float | tuple[float, ...] = 0.0
    wavelength_nm: tuple[float, ...] | None = None
    bad_bands: frozenset[int] = frozenset()
    selection: tuple[int, ...] | None = None  # the bands that `read` gives; None for all
    block: tuple[int, int] = (1, 1)  # the rows and columns that can only be decoded together
    unit: str | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, str] = field(default_factory=dict)
    band_axis_guessed: bool = False

    def __post_init__(self) -> None:
        if np.dtype(self.dtype).kind not in "buif" or not self.count * min(self.stored.shape):
            raise InputError(
                f"{self.name} holds {self.count} x {self.stored.rows} x {self.stored.cols} "
                f"values of type {self.dtype}. Give an image of real numbers."
            )
        check_limit(self.name, "bands", self.count, "If the axes are mixed up, add #band-axis=N.")
        check_limit(self.name, "pixels a side", max(self.stored.shape), "Cut it into tiles.")
        block_bytes = self.block[0] * self.block[1] * self.count * np.dtype(self.dtype).itemsize
        check_limit(self.name, "bytes to load at once", block_bytes, "Save it with tiles.")

    @property
    def bands(self) -> tuple[int, ...]:
        return tuple(range(self.count)) if self.selection is None else self.selection

    @property
    def part_shape(self) -> tuple[int, int]:
        """Stored rows and columns worth reading at once: whole blocks, and nearly square."""
        pixels = min(PART_BYTES / (self.count * np.dtype(self.dtype).itemsize), PART_PIXELS)
        cols = _whole_blocks(pixels**0.5, self.block[1])
        return _whole_blocks(pixels / min(cols, self.stored.cols), self.block[0]), cols

    def read(self, window: Window) -> np.ndarray:
        """Stored values of the selected bands, north up: (bands, rows, cols)."""
        with reading(self.name, "a raster"):
            stored = self.stored_window(window)
            values = self.upright(
                self.store.read(stored)
                if self.block == (1, 1)
                else read_parts(self.store, self.stored.window, self.part_shape, stored)
            )
            if self.bands != tuple(range(self.count)):
                values = _take_bands(values, self.bands)
            return values.astype(values.dtype.newbyteorder("="), copy=False)

    def true_values(self, values: np.ndarray) -> np.ndarray:
        scale, shift = (
            np.broadcast_to(np.asarray(term, "float32"), self.count)[list(self.bands), None, None]
            for term in (self.scale, self.shift)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype("float32") * scale + shift

    def missing(self, values: np.ndarray) -> np.ndarray:
        """Which single values are fill. A declared nodata of 0 may also be a dark band."""
        fill = ~np.isfinite(values) | (values <= FILL_BELOW)
        if values.dtype.kind == "f":
            fill |= values > 1e30
        with np.errstate(over="ignore"):
            return fill | (values == self.nodata) if self.nodata else fill

    def has_data(self, values: np.ndarray, blank_is_fill: bool) -> np.ndarray:
        """Which pixels have a value in every band: (rows, cols)."""
        valid: Any = np.ones(values.shape[1:], bool)
        low, high = values.min(), values.max()
        if self.missing(np.array([low, high])).any() or (self.nodata and low < self.nodata < high):
            valid = ~self.missing(values).any(axis=0)
        blanks = [0] if blank_is_fill or self.nodata == 0 else []
        if blank_is_fill and values.dtype.kind in "ui":
            blanks.append(np.iinfo(values.dtype).max)
        for blank in (blank for blank in blanks if not low > blank and not high < blank):
            rows, cols = np.nonzero(values[len(values) // 2] == blank)
            valid[rows, cols] &= (values[:, rows, cols] != blank).any(axis=0)
        return valid


def _whole_blocks(wanted: float, block: int) -> int:
    return max(round(wanted / block), 1) * block


def _take_bands(values: np.ndarray, bands: tuple[int, ...]) -> np.ndarray:
    """`values[bands]` in the same memory order, copied a run of neighbouring bands at a time."""
    taken = np.empty_like(values, shape=(len(bands), *values.shape[1:]))
    starts = np.flatnonzero(np.diff(bands, prepend=-2) != 1)
    for start, stop in pairwise([*starts, len(bands)]):
        taken[start:stop] = values[bands[start] : bands[start] + stop - start]
    return taken


def in_nanometres(wavelengths: object) -> tuple[float, ...]:
    """Units in headers are often missing or misspelt, so the size of the numbers decides."""
    values = np.asarray(wavelengths, float).ravel()
    return tuple((values * (1000 if values.max() < 100 else 1)).round(4).tolist())
