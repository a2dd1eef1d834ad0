"""Which ground was flown. A gap in the returns is water if flown ground surrounds it."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import ndimage

from qiemamba.lidar.blocks import SIDE, Key
from qiemamba.lidar.structure import REACH

COARSE = 8  # cells
GAP = 2 * COARSE - 1  # the narrowest unflown ground; so wide a square holds a whole coarse cell
ACROSS = SIDE // COARSE


def coarse_cells(cells: np.ndarray) -> np.ndarray:
    """Which coarse cells of a block hold any of these cells: (ACROSS, ACROSS)."""
    occupied = np.zeros(SIDE**2, bool)
    occupied[cells.astype(int)] = True
    rows = np.logical_or.reduce(occupied.reshape(ACROSS, COARSE, SIDE), axis=1)
    return rows.view("u8") > 0  # eight booleans at once


def with_holes_filled(seen: Mapping[Key, np.ndarray]) -> dict[Key, np.ndarray]:
    """The coarse cells that have returns or are surrounded by some, for the blocks with any."""
    filled: dict[Key, np.ndarray] = {}
    for keys in _clusters(np.array(list(seen))) if seen else ():
        corner = keys.min(axis=0)
        down, across = keys.max(axis=0) - corner + 1
        canvas = np.zeros((down, ACROSS, across, ACROSS), bool)
        for key, (row, col) in zip(keys.tolist(), keys - corner, strict=True):
            canvas[row, :, col] = seen[Key(*key)]
        flat = ndimage.binary_fill_holes(canvas.reshape(down * ACROSS, -1))
        canvas = flat.reshape(canvas.shape)
        for row, col in np.argwhere(canvas.any(axis=(1, 3))):
            key = Key(int(corner[0] + row), int(corner[1] + col))
            filled[key] = canvas[row, :, col] | filled.get(key, False)
    return filled


def _clusters(keys: np.ndarray) -> Iterator[np.ndarray]:
    """The groups of blocks that touch. Runs of empty rows and columns cost no memory."""
    squeezed = []
    for axis in keys.T:
        used, place = np.unique(axis, return_inverse=True)
        squeezed.append(np.diff(used, prepend=used[0]).clip(max=2).cumsum()[place])
    rows, cols = squeezed
    present = np.zeros((rows.max() + 1, cols.max() + 1), bool)
    present[rows, cols] = True
    cluster, count = ndimage.label(present, np.ones((3, 3)))
    for number in range(1, count + 1):
        yield keys[cluster[rows, cols] == number]


def flown(has_return: np.ndarray, surrounded: np.ndarray, spanned: np.ndarray) -> np.ndarray:
    """Which cells count as flown. It looks GAP cells away.

    `spanned` is where the files' own rectangles lie. An empty square that only clips one is no
    sign of unflown ground, since a sparse cloud misses cells along its edges too.
    """
    if surrounded.all():
        return spanned
    centres = ~ndimage.maximum_filter(has_return, GAP) & ~surrounded
    empty = ndimage.maximum_filter(centres, GAP)
    well_inside = ndimage.maximum_filter(centres & spanned, GAP)
    near_return = ndimage.maximum_filter(has_return, 2 * REACH + 1)
    return spanned & ~well_inside & (near_return | ~empty)
