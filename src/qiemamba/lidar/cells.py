"""Cells of a chosen size, laid over a tile's pixels the same way however the ground is cut."""

import numpy as np

from qiemamba.geo.grid import Grid, Window, first_pixel


def joined(grid: Grid, pixels: int) -> Grid:
    """Cells of `pixels` a side that cover the grid."""
    if pixels <= 1:
        return grid
    row, col = (-at % pixels - pixels for at in first_pixel(grid))
    return grid.part(Window(row, col, grid.rows + pixels, grid.cols + pixels)).finer(1 / pixels)


def bounding(chosen: np.ndarray) -> Window | None:
    """The smallest window that holds the chosen cells of (rows, cols)."""
    rows, cols = np.flatnonzero(chosen.any(axis=1)), np.flatnonzero(chosen.any(axis=0))
    return Window.around(rows + 0.5, cols + 0.5) if len(rows) else None
