"""Moving shapes from a grid's pixels to the ground, and from one CRS to another."""

import shapely

from qiemamba.geo.crs import convert
from qiemamba.geo.grid import Grid


def placed(shapes: shapely.Geometry, grid: Grid, crs: str | None) -> shapely.Geometry:
    """Shapes with the columns of `grid` as x and its rows as y, as shapes in `crs`."""
    return shapely.transform(
        shapes, lambda cols, rows: convert(*grid.xy(rows, cols), grid.crs, crs), interleaved=False
    )


def in_crs(shapes: shapely.Geometry, source: str | None, target: str | None) -> shapely.Geometry:
    return shapely.transform(shapes, lambda x, y: convert(x, y, source, target), interleaved=False)
