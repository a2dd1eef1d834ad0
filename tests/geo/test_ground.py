"""Distance and area on the ground, against geodesics."""

import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine

from qiemamba.geo.crs import ground_length, usable_crs
from qiemamba.geo.grid import Grid, Window

GEOD = pyproj.Geod(ellps="WGS84")


def grid_at(crs, longitude, latitude, size, rows=90, cols=130, turn=0):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
    transform = Affine.translation(x, y) @ Affine.rotation(turn) @ Affine.scale(size, -size)
    return Grid(rows, cols, transform, usable_crs(crs), placed=True)


def in_degrees(grid, rows, cols):
    to_degrees = pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True)
    return to_degrees.transform(*grid.xy(np.array(rows), np.array(cols)))


@pytest.mark.parametrize(
    "grid",
    [
        grid_at("EPSG:3857", 15, 52, 30),
        grid_at("EPSG:3857", 15, 70, 5000),
        grid_at("EPSG:3857", 15, 52, 30, turn=25),
        grid_at("EPSG:4326", -60, -35, 1e-5),
        grid_at("EPSG:4326", 100, 60, 0.1),
        grid_at("EPSG:4326", 10, 85, 1),
        grid_at("EPSG:2264", -80, 35.5, 3),
        grid_at("EPSG:3413", -40, 85, 100),
        grid_at("EPSG:32633", 30, 10, 30),
    ],
)
def test_sizes_are_those_on_the_ellipsoid(grid):
    window = Window(5, 20, 70, 101)
    outline = shapely.segmentize(shapely.box(20, 5, 121, 75), 1)
    cols, rows = shapely.get_coordinates(outline).T
    area = abs(GEOD.polygon_area_perimeter(*in_degrees(grid, rows, cols))[0])
    assert grid.pixel_areas(window).sum() == pytest.approx(area, rel=1e-3)
    down = GEOD.line_length(*in_degrees(grid, [44.5, 45.5], [65, 65]))
    across = GEOD.line_length(*in_degrees(grid, [45, 45], [64.5, 65.5]))
    steps = grid.transform.column_vectors[:2]
    sides = [float(ground_length(grid.crs, *grid.centre, *step)) for step in steps]
    assert sides == pytest.approx([across, down], rel=1e-3)
    assert grid.pixel_m**2 == pytest.approx(down * across, rel=1e-3)


@pytest.mark.parametrize("longitude", [12.1, 15, 18.5])
def test_utm_keeps_its_round_figures(longitude):
    grid = grid_at("EPSG:32633", longitude, 5, 1)
    assert grid.pixel_m == 1
    assert (grid.pixel_areas(grid.window) == 1).all()


def test_a_crs_that_places_nothing_is_none():
    undefined = (
        'GEOGCS["Undefined geographic SRS",DATUM["unknown",SPHEROID["unknown",6378137,298.25]],'
        'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]'
    )
    for given in (None, "", "junk", 32767, "EPSG:5703", 'LOCAL_CS["a",UNIT["metre",1]]', undefined):
        assert usable_crs(given) is None
    assert "NAVD88" in usable_crs(pyproj.CRS("EPSG:32617+5703"))
