"""One raster, whatever its format: its grid, what its numbers mean, and how to read them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from qiemamba.errors import InputError, reading
from qiemamba.geo.decoded import read_parts
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.store import Origin, Store
from qiemamba.geo.validity import Fill
from qiemamba.limits import check_limit

Pixels = tuple[np.ndarray, np.ndarray]  # values (bands, rows, cols), and valid (rows, cols)
PART_BYTES = 16 * 2**20  # much larger arrays are paged in anew for each read
SHORT_RUN = 6  # bands; runs shorter than this are quicker to gather than to copy
ABSURD = 1e20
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
    band_names: tuple[str, ...] = ()  # of each band, where any is declared
    bad_bands: frozenset[int] = frozenset()
    selection: tuple[int, ...] | None = None  # the bands that `read` gives; None for all
    block: tuple[int, int] = (1, 1)  # the rows and columns that can only be decoded together
    units: tuple[str | None, ...] = ()  # of each band, where any is declared
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[int, str] = field(default_factory=dict)
    unlabelled: frozenset[int] = frozenset()  # codes that the file itself says are no class
    guessed_band_axis: int | None = None  # of a bare array, if only its values chose it
    band_nodata: tuple[float, ...] | None = None  # where bands differ; NaN for one without
    more_nodata: tuple[float, ...] = ()  # further fill values, in all bands
    valid_range: tuple[float, float] | None = None  # of stored values
    masks: tuple[Store, ...] = ()  # one band each on the stored grid, 0 where there is no data
    is_swath: bool = False  # it lies somewhere, but on no grid
    tags: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    files: tuple[Origin, ...] = ()  # all that pixels or metadata come from

    def __post_init__(self) -> None:
        is_empty = min(self.count, *self.stored.shape) < 1
        if is_empty or np.dtype(self.dtype).kind not in "buif":
            raise InputError(
                f"{self.name} holds {self.count} x {self.stored.rows} x {self.stored.cols} "
                f"values of type {self.dtype}. Give an image of real numbers."
            )
        check_limit(self.name, "bands", self.count, "If the axes are mixed up, add #band-axis=N.")
        check_limit(self.name, "pixels a side", max(self.stored.shape), "Cut it into tiles.")
        block_bytes = self.block[0] * self.block[1] * self.count * np.dtype(self.dtype).itemsize
        check_limit(self.name, "bytes to load at once", block_bytes, "Save it with tiles.")
        scales, shifts = (x if isinstance(x, tuple) else (x,) for x in (self.scale, self.shift))
        terms = *scales, *shifts, *self.stored.transform[:6]
        has_zero = self.stored.transform.is_degenerate or not any(scales)
        if has_zero or not all(abs(term) < ABSURD for term in terms):
            raise InputError(
                f"{self.name} has a scale, an offset or a pixel size that is zero, absurd or no "
                "number. Correct its metadata."
            )

    @property
    def bands(self) -> tuple[int, ...]:
        return tuple(range(self.count)) if self.selection is None else self.selection

    @property
    def unit(self) -> str | None:
        """Of the first selected band."""
        return self.units[self.bands[0]] if self.units else None

    @property
    def pixel_bytes(self) -> int:
        return self.count * np.dtype(self.dtype).itemsize

    @property
    def part_pixels(self) -> float:
        """How many pixels are worth holding in one array."""
        return min(PART_BYTES / self.pixel_bytes, PART_PIXELS)

    @property
    def part_shape(self) -> tuple[int, int]:
        """Stored rows and columns worth reading at once: whole blocks, and nearly square."""
        pixels = self.part_pixels
        cols = _whole_blocks(pixels**0.5, self.block[1])
        return _whole_blocks(pixels / min(cols, self.stored.cols), self.block[0]), cols

    def pixels(self, window: Window, blank_is_fill: bool = False) -> Pixels:
        """What `read` gives, and which of its pixels have data. This is the one rule for that."""
        values = self.read(window)
        return values, self.has_data(values, blank_is_fill) & self.unmasked(window)

    def read(self, window: Window) -> np.ndarray:
        """Stored values of the selected bands, north up: (bands, rows, cols)."""
        values = self._read(self.store, window)
        if self.bands != tuple(range(self.count)):
            values = _take_bands(values, self.bands)
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def unmasked(self, window: Window) -> np.ndarray:
        """Which pixels no mask, alpha band or quality flag rules out: (rows, cols)."""
        kept = np.ones((window.rows, window.cols), bool)
        for mask in self.masks:
            kept &= self._read(mask, window)[0] != 0
        return kept

    def _read(self, store: Store, window: Window) -> np.ndarray:
        stored = self.stored_window(window)
        try:
            with reading(self.name, "a raster"):
                if self.block == (1, 1):
                    return self.upright(store.read(stored))
                size = self.pixel_bytes if store is self.store else 1
                whole = self.stored.window
                return self.upright(read_parts(store, whole, self.part_shape, size, stored))
        except InputError:
            for file in self.files:  # a changed file is the better explanation
                file.check_unchanged()
            raise

    def true_values(self, values: np.ndarray) -> np.ndarray:
        scale = self._by_band(self.scale).astype("float32")
        shift = self._by_band(self.shift).astype("float32")
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype("float32") * scale + shift

    def missing(self, values: np.ndarray) -> np.ndarray:
        """Which single values are fill. A declared nodata of 0 may also be a dark band."""
        return self._fill.values(values).reshape(values.shape)

    def has_data(self, values: np.ndarray, blank_is_fill: bool) -> np.ndarray:
        """Which pixels have a value in every band, masks aside: (rows, cols)."""
        return ~self._fill.pixels(values, blank_is_fill)

    @cached_property
    def _fill(self) -> Fill:
        nodata = np.nan if self.nodata is None else self.nodata
        return Fill.of(
            np.dtype(self.dtype),
            self._by_band(self.band_nodata or nodata),
            self._by_band(self.scale),
            self._by_band(self.shift),
            (*self.more_nodata, *self.unlabelled),
            self.valid_range,
        )

    def _by_band(self, term: float | tuple[float, ...]) -> np.ndarray:
        """One number for each selected band: (bands, 1, 1)."""
        return np.broadcast_to(np.asarray(term, float), self.count)[list(self.bands), None, None]


def one_or_each(terms: Iterable[float]) -> float | tuple[float, ...]:
    """One number if all bands share it, which lets values stay in their compact stored type."""
    each = tuple(map(float, terms))
    return each[0] if len(set(each)) == 1 else each


def _whole_blocks(wanted: float, block: int) -> int:
    return max(round(wanted / block), 1) * block


def _take_bands(values: np.ndarray, bands: tuple[int, ...]) -> np.ndarray:
    """`values[bands]` in the same memory order, copied a run of neighbouring bands at a time."""
    starts = np.flatnonzero(np.diff(bands, prepend=-2) != 1)
    bands_innermost = values.strides[0] == values.itemsize
    if bands_innermost and len(bands) < SHORT_RUN * len(starts):
        return values.transpose(1, 2, 0).take(bands, axis=2).transpose(2, 0, 1)
    taken = np.empty_like(values, shape=(len(bands), *values.shape[1:]))
    for start, stop in pairwise([*starts, len(bands)]):
        taken[start:stop] = values[bands[start] : bands[start] + stop - start]
    return taken
