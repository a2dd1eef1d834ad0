"""Sums and maxima over neighbouring cells, several times as fast as SciPy's general filters.

They work on flattened arrays, where a row's end meets the next row's start. So the outermost
cells of a result are wrong, and callers keep a margin.
"""

import numpy as np

STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))  # with their opposites, to all eight neighbours


def pairs(step: tuple[int, int], width: int) -> tuple[slice, slice]:
    """Indices, in a flattened array, of the cells and of their neighbours one step on."""
    shift = step[0] * width + step[1]
    return slice(None, -shift), slice(shift, None)


def highest_around(values: np.ndarray) -> np.ndarray:
    """The maximum of each 3 x 3 cells."""
    flat = values.ravel()
    for step in STEPS[:2]:
        here, there = pairs(step, values.shape[1])
        highest = flat.copy()
        np.maximum(highest[here], flat[there], out=highest[here])
        np.maximum(highest[there], flat[here], out=highest[there])
        flat = highest
    return flat.reshape(values.shape)


def blurred(values: np.ndarray, weight: float, distance: int = 1) -> np.ndarray:
    flat = values.ravel()
    for step in ((0, distance), (distance, 0)):
        here, there = pairs(step, values.shape[1])
        given, flat = weight * flat, (1 - 2 * weight) * flat
        flat[here] += given[there]
        flat[there] += given[here]
    return flat.reshape(values.shape)
