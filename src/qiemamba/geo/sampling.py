"""Squares of ground in a fixed random order, for the work that need not read a whole scene."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from qiemamba.geo.grid import Grid, Window, first_pixel

SAMPLE_PIXELS = 24_000
SIDE = 64  # pixels
MOST_CANDIDATES = 1_000_000
MOST_WINDOWS = 5000


def sample_windows(areas: Sequence[Window | None]) -> Iterator[tuple[int, Window]]:
    """Yield (tile, window) in a fixed random order, from each tile's area. Stop when satisfied.

    Windows count from each area's corner, as a file's blocks do. Saved models know their own files
    by the first window, so the order must stay as it is.
    """
    across = [math.ceil(area.cols / SIDE) if area else 0 for area in areas]
    down = [math.ceil(area.rows / SIDE) if area else 0 for area in areas]
    starts = np.cumsum([0, *np.multiply(across, down)])
    cells = starts[-1]
    for cell in np.random.default_rng(0).choice(cells, min(cells, MOST_WINDOWS), replace=False):
        tile = int(np.searchsorted(starts, cell, side="right")) - 1
        row, col = divmod(int(cell - starts[tile]), across[tile])
        area = areas[tile]
        assert area is not None
        window = Window(area.row + row * SIDE, area.col + col * SIDE, SIDE, SIDE).overlap(area)
        if window:
            yield tile, window


def ranks(rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """A number for each place that looks random."""
    places = (rows.astype("int64") << 32 ^ cols.astype("int64") & 0xFFFFFFFF).view("uint64")
    return splitmix64(places + 1)


def splitmix64(numbers: np.ndarray) -> np.ndarray:
    """Hash uint64 values by SplitMix64's finaliser. Saved models depend on it never changing."""
    numbers = (numbers ^ (numbers >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> 27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> 31)


def uniform_on(grid: Grid, seed: int) -> np.ndarray:
    """A random number between 0 and 1 for each pixel, which depends only on its place."""
    top, left = np.add(first_pixel(grid), np.random.default_rng(seed).integers(2**31, size=2))
    rows, cols = np.ogrid[top : top + grid.rows, left : left + grid.cols]
    return ((ranks(rows, cols) >> np.uint64(12)) + 0.5) / 2**52


def cells(areas: Mapping[int, tuple[Grid, Window]]) -> Iterator[list[tuple[int, Window]]]:
    """Yield each square of ground as its (tile, window) pieces. Stop when satisfied.

    Squares count from the origin of the CRS, so they are the same however the ground is cut into
    files. `areas` holds the part of each tile's grid to draw from.
    """
    pixels = sum(area.rows * area.cols for _, area in areas.values())
    stride = math.ceil(math.sqrt(pixels / SIDE**2 / MOST_CANDIDATES))
    corners = {tile: first_pixel(grid) for tile, (grid, _) in areas.items()}
    found = []
    for tile, (_, area) in areas.items():
        placed = area.moved(*corners[tile])
        down, across = (
            _crossed(placed.row, placed.rows, stride),
            _crossed(placed.col, placed.cols, stride),
        )
        found.append(np.reshape(np.meshgrid([tile], down, across), (3, -1)))
    tiles, rows, cols = np.concatenate(found, axis=1) if found else np.zeros((3, 0), int)
    rank = ranks(rows, cols)
    order = np.argsort(rank, kind="stable")
    starts = np.unique(rank[order], return_index=True)[1][: MOST_WINDOWS + 1]
    for members in np.split(order, starts[1:])[:MOST_WINDOWS]:
        pieces = []
        for tile, row, col in zip(*(a[members].tolist() for a in (tiles, rows, cols)), strict=True):
            top, left = corners[tile]
            window = Window(row * SIDE - top, col * SIDE - left, SIDE, SIDE).overlap(areas[tile][1])
            if window:
                pieces.append((tile, window))
        yield pieces


def _crossed(start: int, length: int, stride: int) -> np.ndarray:
    """The cells along one axis that a span of pixels meets: on a huge scene, every `stride`th."""
    crossed = np.arange(start // SIDE, (start + length - 1) // SIDE + 1)
    return crossed[crossed % stride == 0]
