"""Growing a label from one pixel over the connected ground that is like it."""

import numpy as np
from scipy import ndimage

from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.labeller.canvas import Canvas
from qiemamba.labeller.imagery import shapes_of
from qiemamba.labeller.stroke import Stroke
from qiemamba.scene.view import LIDAR, Block, View
from qiemamba.settings import FEW_BANDS

REACH = 40  # pixels
BAND_GROUPS = 12  # neighbouring bands are averaged, which quietens their noise
SAMPLED_WINDOWS = 16
NOISE_ALLOWED, MOST_NOISE, HOLES_ALLOWED = 2, 2, 4  # factors on squared differences


def grown(view: View, canvas: Canvas, row: int, col: int, tolerance: float) -> Stroke:
    """`tolerance` is a difference, as a share of the usual one between two pixels of the scene."""
    seed = canvas.pixel(row, col)
    block = view.read(seed.tile, seed.window.grown(REACH)) if seed else None
    if not seed or not block or not block.valid[REACH, REACH]:
        raise InputError("There is no data at that pixel.")
    differences, window = _differences(view, block), seed.place.grown(REACH)
    around = differences[REACH - 1 : REACH + 2, REACH - 1 : REACH + 2]
    noise = np.sort(around, axis=None)[2]  # even a thin line has two neighbours of its own kind
    limit = tolerance**2 + NOISE_ALLOWED * min(noise, tolerance**2 * MOST_NOISE)
    alike = differences <= limit
    if canvas.scattered:  # the neighbours on the canvas are other ground
        alike &= _within(canvas.panels[seed.tile].place, window)
    regions, _ = ndimage.label(alike)
    region = ndimage.binary_fill_holes(regions == regions[REACH, REACH])
    # Holes close only where noise made them: a pond in a field stays out.
    return canvas.stroke(window, region & (differences <= HOLES_ALLOWED * limit))


def _differences(view: View, block: Block) -> np.ndarray:
    """Squared, from the central pixel, where 1 is usual between any two pixels of the scene."""
    parts = (view.read(part.tile, part.window) for part in view.sample[:SAMPLED_WINDOWS])
    sampled, shares = [_traits(part) for part in parts if part], []
    for own, *usual in zip(_traits(block), *sampled, strict=True):
        image = np.zeros((*block.valid.shape, own.shape[1]))
        image[block.valid] = own
        spread = 2 * np.concatenate(usual).var(axis=0).sum() + 1e-12
        shares.append(np.square(image - image[REACH, REACH]).sum(axis=-1) / spread)
    return np.where(block.valid, np.mean(shares, axis=0), np.inf)


def _within(place: Window, window: Window) -> np.ndarray:
    inside = np.zeros((window.rows, window.cols), bool)
    inside[(place.overlap(window) or window).within(window)] = True
    return inside


def _traits(block: Block) -> list[np.ndarray]:
    """Arrays (valid pixels, values), each of which gets an equal say."""
    traits = []
    for name, image in block.sources.items():
        values = image[:, block.valid].T.astype("float32")
        if name == LIDAR or len(image) <= FEW_BANDS:
            bands = values.T[:1] if name == LIDAR else values.T
            traits += [np.arcsinh(band)[:, None] for band in bands]
        else:
            groups = np.array_split(values, min(BAND_GROUPS, len(image)), axis=1)
            coarse = np.stack([group.mean(axis=1) for group in groups], axis=1)
            traits += [shapes_of(coarse), np.log(np.abs(coarse).sum(axis=1, keepdims=True) + 1e-9)]
    return traits
