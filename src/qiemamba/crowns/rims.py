"""Crowns as polygons, by walking round all of them at once.

For a hundred thousand small shapes this is ten times as fast as GDAL, whose every corner becomes
a Python object. For long rims it would be slower.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import shapely

Place = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class _Corners(NamedTuple):
    crown: np.ndarray
    ring: np.ndarray  # 0 for a crown's outer rim, then its holes
    at: np.ndarray  # the flat index of the cell whose top left corner it is


def crown_polygons(numbers: np.ndarray, place: Place) -> np.ndarray:
    """A polygon for each number from 1 up, whose cells must join by their sides.

    `place` turns rows and columns into x and y.
    """
    if not numbers.any():
        return np.empty(0, object)
    padded = np.pad(numbers, 1)
    flat, width = padded.ravel(), padded.shape[1]
    unwalked = (flat > 0) & (flat != np.roll(flat, width))  # cells whose top side is on a rim
    found: list[_Corners] = []
    ring = 0
    while unwalked.any():
        cells = np.flatnonzero(unwalked)
        firsts = cells[np.unique(flat[cells], return_index=True)[1]]
        found += _walk(flat, width, firsts, ring, unwalked)
        ring += 1
    crown, rings, at = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(crown.astype(np.min_scalar_type(crown.max())), kind="stable")
    crown, rings, at = crown[order], rings[order], at[order]
    starts = np.flatnonzero(np.diff(crown, prepend=0) | np.diff(rings, prepend=-1))
    outer = np.flatnonzero(rings[starts] == 0)
    rows, cols = np.divmod(at, width)
    points = np.column_stack(place(rows - 1, cols - 1)).astype(float, copy=False)
    offsets = np.append(starts, len(at)), np.append(outer, len(starts))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)


def _walk(
    flat: np.ndarray, width: int, starts: np.ndarray, ring: int, unwalked: np.ndarray
) -> list[_Corners]:
    """Set off east from each start with its crown on the right, and come round to it again."""
    step = np.array([1, width, -1, -width])  # east, south, west and north
    right_ahead = np.array([0, -1, -width - 1, -width])
    left_ahead = np.roll(right_ahead, 1)
    crown, at, heading = flat[starts], starts, np.zeros(len(starts), int)
    corners = [_Corners(crown, np.full(len(at), ring), at)]
    while len(at):
        unwalked[at[heading == 0]] = False
        at = at + step[heading]
        turns_left = flat[at + left_ahead[heading]] == crown
        turns_right = flat[at + right_ahead[heading]] != crown
        turn = np.where(turns_left, 3, turns_right)  # in quarters, clockwise
        turned = np.flatnonzero(turn)
        corners.append(_Corners(crown[turned], np.full(len(turned), ring), at[turned]))
        away = at != starts
        crown, at, starts = crown[away], at[away], starts[away]
        heading = (heading + turn)[away] % 4
    return corners
