"""Sharper imagery for people to look at, shown at its own resolution. No model reads it.

A photograph may have no overviews, and may be stored in strips as wide as itself. So it is decoded
in chunks of whole blocks, and each chunk is kept as colours, shrunk to the zoom that asked for it.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from affine import Affine
from cachetools import LRUCache, cached
from PIL import Image

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters, paired
from qiemamba.formats.source import open_input
from qiemamba.geo.band_names import known_band
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Layer, nearest
from qiemamba.geo.raster import Pixels, Raster
from qiemamba.geo.sampling import sample_windows
from qiemamba.labeller.canvas import Canvas
from qiemamba.labeller.imagery import SIDE, png, true_colour_bands
from qiemamba.labels.classes import positions_among
from qiemamba.scene.bands import wavelengths_of
from qiemamba.scene.looks import bands_to_show

MOST_SHRUNK = 16  # pixels of the photograph along one that is shown; further out, it is not read
SMALLEST_CHUNK = (256, 512)
KEPT_BYTES = 160 * 2**20
SAMPLED_WINDOWS = 12
COLOUR_NAMES = ("red", "green", "blue")

Colouring = Callable[[Raster, np.ndarray], np.ndarray]  # from stored values to bytes, bands first


class Backdrop:
    def __init__(self, given: Any, tiles: Sequence[Tile]) -> None:
        with open_input(given, "a backdrop") as source:
            rasters = paired(open_rasters(source, Expected("extra")), tiles)
        is_in_order = source.bands is not None and len(source.bands) == len(COLOUR_NAMES)
        self.layer = Layer(rasters if is_in_order else list(map(_with_shown_bands, rasters)))
        self.layer.require_overlap(tiles)
        self.grid = tiles[0].grid
        self.colouring = _colouring(self.layer.rasters)
        # Halvings of the scene's pixel that reach the sharpest photograph's.
        self.depth = math.ceil(max(map(self._sharpness, self.layer.rasters)) - 0.01)
        kept: LRUCache[tuple, np.ndarray] = LRUCache(KEPT_BYTES, _counted_bytes)
        self._chunk = cached(kept, condition=threading.Condition())(self._read_chunk)

    def _sharpness(self, raster: Raster) -> float:
        """How many times the scene's pixel must be halved to be as small as the raster's."""
        return math.log2((self.grid.pixel_m or 1) / (raster.grid.pixel_m or 1))

    @property
    def levels(self) -> range:
        """Those that it is shown at. A pixel of level n is 2**n of the canvas's pixels wide."""
        return range(-self.depth, -self.depth + int(math.log2(MOST_SHRUNK)) + 1)

    def layout(self, canvas: Canvas) -> dict[str, Any]:
        """Its levels, and the parts of the canvas that it covers."""
        places = []
        for panel in canvas.panels:
            if extent := self.layer.extent_on(canvas.tiles[panel.tile].grid):
                places.append(extent.moved(panel.place.row, panel.place.col))
        return {"finest": self.levels[0], "coarsest": self.levels[-1], "places": places}

    def tile(self, canvas: Canvas, level: int, row: int, col: int) -> bytes:
        """A PNG of one square of the canvas. Where files overlap, the first with data shows."""
        if level not in self.levels:
            raise InputError("The backdrop is not shown at that zoom.")
        size, square = 2.0**level, Window(row * SIDE, col * SIDE, SIDE, SIDE)
        image = np.zeros((SIDE, SIDE, 4), "uint8")
        for part in canvas.parts(_scaled(square, size)):
            corner = canvas.panels[part.tile].place
            place = _scaled(part.place, 1 / size).overlap(square)
            if place is None:
                continue
            ground = canvas.tiles[part.tile].grid
            to_ground = Affine.translation(-corner.col, -corner.row) @ Affine.scale(size)
            grid = replace(ground, transform=ground.transform @ to_ground).part(place)
            for index in reversed(self.layer.touching(grid)):
                colours, valid = self._on(grid, index, level)
                np.copyto(
                    image[place.within(square)[1:]],
                    colours.transpose(1, 2, 0),
                    where=valid[..., None],
                )
        return png(image)

    def _on(self, grid: Grid, index: int, level: int) -> Pixels:
        """One raster's colours on a grid, from chunks that are about as coarse as the grid."""
        raster = self.layer.rasters[index]
        halvings = math.floor(level + self._sharpness(raster) + 0.01)
        step = min(2 ** max(halvings, 0), MOST_SHRUNK)
        read = partial(self._read, index, step)
        return nearest(read, raster.grid.finer(1 / step), grid, 4, np.dtype("uint8"))

    def _read(self, index: int, step: int, window: Window) -> Pixels:
        """A window of a raster that is shrunk by `step`."""
        raster = self.layer.rasters[index]
        rows, cols = (side // step for side in _chunk_shape(raster))
        top, left = window.row // rows * rows, window.col // cols * cols
        image = np.zeros((window.rows, window.cols, 4), "uint8")
        for row in range(top, window.row + window.rows, rows):
            for col in range(left, window.col + window.cols, cols):
                chunk = self._chunk(index, step, row * step, col * step)
                place = Window(row, col, *chunk.shape[:2])
                if shared := place.overlap(window):
                    image[shared.within(window)[1:]] = chunk[shared.within(place)[1:]]
        return image.transpose(2, 0, 1), image[..., 3] > 0

    def _read_chunk(self, index: int, step: int, row: int, col: int) -> np.ndarray:
        """RGBA, (rows, cols, 4), with each square of `step` pixels averaged."""
        raster = self.layer.rasters[index]
        window = Window(row, col, *_chunk_shape(raster)).overlap(raster.grid.window)
        assert window is not None
        values, valid = _uncached(raster).pixels(window)
        bands = [Image.fromarray(band) for band in self.colouring(raster, values)]
        picture = Image.merge("RGB", bands * (3 // len(bands)))
        if not valid.all():
            picture.putalpha(Image.fromarray(valid))
        return np.asarray(picture.reduce(step).convert("RGBA"))


def _scaled(window: Window, factor: float) -> Window:
    """The smallest window that holds this one, where each pixel is `factor` pixels wide."""
    row, col, rows, cols = np.multiply(window, factor)
    return Window.around(np.array([row, row + rows]), np.array([col, col + cols]))


def _chunk_shape(raster: Raster) -> tuple[int, ...]:
    """No smaller than a block, and evenly divided by every step."""
    sides = map(max, raster.block, SMALLEST_CHUNK)
    return tuple(math.ceil(side / MOST_SHRUNK) * MOST_SHRUNK for side in sides)


def _counted_bytes(chunk: np.ndarray) -> int:
    return min(chunk.nbytes, KEPT_BYTES // 4)


def _uncached(raster: Raster) -> Raster:
    """The raster as it reads a window in one go, without the cache of decoded blocks."""
    return replace(raster, block=(1, 1))


def _with_shown_bands(raster: Raster) -> Raster:
    """With three bands for red, green and blue, or else one."""
    names = [known_band(raster.band_names[band]) for band in raster.bands if raster.band_names]
    if set(names).issuperset(COLOUR_NAMES):
        shown = [names.index(name) for name in COLOUR_NAMES]
    else:
        shown = true_colour_bands(wavelengths_of(raster)) or bands_to_show("", Layer([raster]))
    return replace(raster, selection=tuple(raster.bands[band] for band in shown))


def _colouring(rasters: Sequence[Raster]) -> Colouring:
    """Values from 0 to 255 are shown as they are. Others get one stretch, for all files alike."""
    if rasters[0].colours:
        return _by_palette
    if all(raster.dtype == "uint8" for raster in rasters):
        return lambda _, values: values
    sample = _sample(rasters)
    low, high = np.percentile(sample, [0.5, 99.5]) if sample.size else (0, 255)
    if sample.size and sample.min() >= 0 and 127 < sample.max() <= 255 and low < 127:
        low, high = 0, 255

    gain = np.float32(255 / (high - low or 1))

    def stretched(raster: Raster, values: np.ndarray) -> np.ndarray:
        levels = (raster.true_values(values) - np.float32(low)) * gain
        return np.nan_to_num(levels, copy=False).clip(0, 255).astype("uint8")

    return stretched


def _by_palette(raster: Raster, values: np.ndarray) -> np.ndarray:
    codes = sorted(raster.colours)
    palette = np.array([list(bytes.fromhex(raster.colours[code][1:])) for code in codes], "uint8")
    return palette.T[:, positions_among(values[0], codes)]


def _sample(rasters: Sequence[Raster]) -> np.ndarray:
    """True values from a few windows that have data."""

    def values_in(index: int, window: Window) -> np.ndarray:
        values, valid = _uncached(rasters[index]).pixels(window, blank_is_fill=True)
        return rasters[index].true_values(values)[:, valid].ravel()

    parts = (values_in(*place) for place in sample_windows([own.grid.window for own in rasters]))
    return np.concatenate([np.zeros(0), *islice(filter(len, parts), SAMPLED_WINDOWS)])
