"""Telling apart the plots that some trees stand in, where nothing outlines them."""

import numpy as np
from scipy.spatial import KDTree

from qiemamba.geo.crs import ground_steps
from qiemamba.geo.indexing import connected_components

CELL_M = 15  # trees in squares of this side that touch are of one plot


def metres_a_unit(places: np.ndarray, crs: str | None) -> np.ndarray:
    """The ground that a unit of x and one of y cover, amid (n, 2) places."""
    return np.ravel(ground_steps(crs, *np.median(places, axis=0)))


def plots_of(places: np.ndarray, crs: str | None) -> np.ndarray:
    """A number for each of (n, 2) places, which those of one plot share."""
    x, y = (places * metres_a_unit(places, crs) // CELL_M).T
    cells, cell = np.unique(x + 1j * y, return_inverse=True)
    touching = KDTree(np.c_[cells.real, cells.imag]).query_pairs(1.5, output_type="ndarray")
    return connected_components(len(cells), *touching.T)[cell]
