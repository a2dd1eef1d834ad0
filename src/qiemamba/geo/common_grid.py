"""One grid for several files."""

from collections.abc import Sequence

from qiemamba.geo.grid import Grid, Window


def common_grid(grids: Sequence[Grid]) -> Grid:
    """The finest of the grids, grown to hold them all."""
    finest = min(grids, key=lambda grid: round(grid.pixel_m or 0, 4))
    return finest.part(Window.hull(map(finest.footprint, grids)))
