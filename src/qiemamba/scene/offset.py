"""How far the LiDAR lies from the cube.

At the right shift, fine detail in the spectra explains the most of the fine detail in height.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qiemamba.cache import digest
from qiemamba.errors import InputError
from qiemamba.geo.focal import focal
from qiemamba.geo.grid import Tile
from qiemamba.geo.sampling import sample_windows
from qiemamba.progress import note
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.view import HSI, LIDAR, Sampled, View
from qiemamba.settings import Shift

REACH = 7  # the largest shift tried, in pixels
BAND_GROUPS = 12
FEWEST_PIXELS = 1500
LEAST_EXPLAINED = 0.03
PEAK_RADIUS = 2  # pixels: shifts further from the best are its rivals
MOST_RIVAL = 0.5  # of what the best explains. On real scenes, rivals reach a third.


@dataclass(frozen=True)
class Offset:
    """Positive where the LiDAR's features lie further down and right, with north up."""

    rows: float = 0.0
    cols: float = 0.0
    clear: bool = False  # large and certain enough to correct

    @property
    def correction(self) -> tuple[int, int]:
        return (round(self.rows), round(self.cols)) if self.clear else (0, 0)


@dataclass(frozen=True)
class KeptOffset:
    """The shift that a model was trained with, and how to know the files that it belongs to."""

    shift: tuple[int, int]
    tiles: Mapping[str, str]  # a key of what a tile holds, by the key of its grid

    @classmethod
    def of(cls, view: View) -> "KeptOffset":
        keys = {_grid_key(tile): _content_key(view, index) for index, tile in enumerate(view.tiles)}
        return cls(view.offset, {grid: content for grid, content in keys.items() if content})

    def belongs_to(self, view: View) -> bool:
        """Whether the view has one of the tiles that the model was trained on, under any name."""
        known = (index for index, tile in enumerate(view.tiles) if _grid_key(tile) in self.tiles)
        return any(self.tiles[_grid_key(view.tiles[i])] == _content_key(view, i) for i in known)


def _grid_key(tile: Tile) -> str:
    return digest(tile.grid.shape, np.round(tile.grid.transform[:6], 9).tolist())


def _content_key(view: View, tile: int) -> str | None:
    """A digest of the cube and the LiDAR in one window that has data, to know a tile again by."""
    for _, window in sample_windows([view.tiles[tile].grid.window]):
        if part := view.sampled(tile, window):
            spectra, heights = part.hsi[::16, part.valid], part.lidar[:1, part.valid]
            return digest(spectra.astype("float32").tobytes(), heights.round(1).tobytes())
    return None


def measure_offset(view: View) -> Offset:
    """Zero for a scene without both sources, or one too small, featureless or regular to tell."""
    if not {HSI, LIDAR} <= view.layers.keys():
        return Offset()
    if sum(part.valid.sum() for part in view.sample) < FEWEST_PIXELS:
        return Offset()
    spectra = np.concatenate([_spectral_detail(part) for part in view.sample])
    heights = np.concatenate([_height_detail(view, part) for part in view.sample])
    halves = list(map(_CrossProducts.of, np.array_split(spectra, 2), np.array_split(heights, 2)))
    explained = _CrossProducts(*map(np.add, *halves)).explained()
    row, col = np.unravel_index(explained.argmax(), explained.shape)
    if explained.max() < LEAST_EXPLAINED:
        return Offset()
    if {row, col} & {0, 2 * REACH} or _has_rival(explained, int(row), int(col)):
        _note_if_misaligned(explained)
        return Offset()
    peaks = np.array([np.unravel_index(h.explained().argmax(), explained.shape) for h in halves])
    rows = row - REACH + _vertex(explained[row - 1 : row + 2, col])
    cols = col - REACH + _vertex(explained[row, col - 1 : col + 2])
    clear = np.abs(peaks - (row, col)).max() <= 1 and max(abs(rows), abs(cols)) >= 0.75
    return Offset(round(float(rows), 2), round(float(cols), 2), bool(clear))


def _has_rival(explained: np.ndarray, row: int, col: int) -> bool:
    """Whether another shift does nearly as well as the best, as in a plantation or a row crop."""
    rows, cols = np.indices(explained.shape)
    is_apart = np.maximum(np.abs(rows - row), np.abs(cols - col)) > PEAK_RADIUS
    return bool(explained[is_apart].max() > MOST_RIVAL * explained[row, col])


def _note_if_misaligned(explained: np.ndarray) -> None:
    """Where no shift can be chosen, but some do far better than none."""
    best = explained.max()
    if best > 3 * LEAST_EXPLAINED and explained[REACH, REACH] < MOST_RIVAL * best:
        note(
            "The LiDAR seems to be offset from the cube, and was left alone: no one shift of under "
            f"{REACH} pixels stands clear. Compare the two in a GIS, and give --offset ROWS,COLS."
        )


def aligned(view: View, offset: Shift, kept: KeptOffset | None = None) -> View:
    """The view with its LiDAR moved by whole pixels: "auto", "none" or "ROWS,COLS"."""
    if str(offset) != "auto":  # as text, since an array would be compared item by item
        shift = _parse(offset)
    elif kept and kept.belongs_to(view):
        shift = kept.shift
    else:
        shift = measure_offset(view).correction
    if LIDAR not in view.layers and any(shift):
        refuse_unused(["--offset"], "there is no LiDAR to move")
    if shift == view.offset:
        return view
    note(f"Corrected a LiDAR offset of {shift[0]},{shift[1]} pixels (rows, columns).")
    return view.changed(LIDAR, offset=shift)


def _parse(offset: Shift) -> tuple[int, int]:
    if str(offset) == "none":
        return 0, 0
    try:
        parts = offset.split(",") if isinstance(offset, str) else offset
        rows, cols = (round(float(part)) for part in parts)
        if max(abs(rows), abs(cols)) <= 100:
            return rows, cols
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"The offset {offset!r} is not auto, none or ROWS,COLS within 100 pixels.")


def _spectral_detail(part: Sampled) -> np.ndarray:
    """(valid pixels, bands), of shapes only: brightness follows sunlit sides, not tops."""
    picks = np.unique(np.linspace(0, len(part.hsi) - 1, BAND_GROUPS + 2).astype(int)[1:-1])
    bands = np.where(part.valid, np.abs(part.hsi[picks].astype("float32")), 0)
    shapes = bands / bands.sum(axis=0).clip(1e-20)
    return _detail(shapes, part.valid)[:, part.valid].T


def _height_detail(view: View, part: Sampled) -> np.ndarray:
    """(valid pixels, shifts)."""
    lidar, valid = view.read_delivered(LIDAR, part.tile, part.window.grown(REACH))
    heights = np.where(valid, np.arcsinh(_detail(lidar[:1], valid)[0]), np.nan)
    shifted = sliding_window_view(heights, (2 * REACH + 1,) * 2)[part.valid]
    return shifted.reshape(len(shifted), -1)


def _detail(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Values less their mean over the valid pixels of a 5x5 window."""
    sums, counts = _sums_around(values), _sums_around(valid[None].astype("float32"))
    return values - sums / counts.clip(1)


def _sums_around(values: np.ndarray) -> np.ndarray:
    """Sums over 5x5 windows, with zeros beyond the edge."""
    return focal(np.add, np.pad(values, ((0, 0), (2, 2), (2, 2))), 5)


class _CrossProducts(NamedTuple):
    """Sums of products over pixels, so that those of two halves add up to those of the whole."""

    pixels: int
    spectra_squared: np.ndarray  # (bands, bands)
    known: np.ndarray  # (shifts,): pixels with a height
    products: np.ndarray  # (bands, shifts)
    heights_squared: np.ndarray  # (shifts,)

    @classmethod
    def of(cls, spectra: np.ndarray, heights: np.ndarray) -> "_CrossProducts":
        known = np.isfinite(heights)
        heights = np.where(known, heights, 0)
        squared = np.einsum("ns,ns->s", heights, heights)
        return cls(
            len(spectra), spectra.T @ spectra, known.sum(axis=0), spectra.T @ heights, squared
        )

    def explained(self) -> np.ndarray:
        """The share of height detail that a regression on the spectra explains, by shift."""
        counts = self.known.clip(1)
        covariance, variance = self.products / counts, self.heights_squared / counts
        precision = np.linalg.pinv(self.spectra_squared / self.pixels, 1e-5, hermitian=True)
        shares = (covariance * (precision @ covariance)).sum(axis=0) / (variance + 1e-6)
        return shares.reshape(2 * REACH + 1, -1)


def _vertex(three: np.ndarray) -> float:
    """Where the parabola through three values peaks, from the middle one."""
    return float((three[0] - three[2]) / (2 * min(three[0] - 2 * three[1] + three[2], -1e-12)))
