"""Windows spread over a scene, for the checks that need not read all of it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from qiemamba.geo.grid import Window

SAMPLE_PIXELS = 24_000
SIDE = 64
MOST_WINDOWS = 5000


def sample_windows(areas: Sequence[Window | None]) -> Iterator[tuple[int, Window]]:
    """Yield (tile, window) in a fixed random order, from each tile's area. Stop when satisfied."""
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
