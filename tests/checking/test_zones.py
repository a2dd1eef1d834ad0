"""Which polygons are one zone, zones far larger than the map, and very many of them."""

import tracemalloc

import numpy as np
import pytest
import shapely
from helpers import CRS, X, Y, box, write_tif, write_vector

from qiemamba import evaluate
from qiemamba.assessment import area
from qiemamba.geo.crs import convert

THIRDS = [box(0, col, 20, 5) for col in (0, 5, 10)]


@pytest.fixture
def plain(tmp_path):
    return write_tif(tmp_path / "m.tif", np.ones((20, 20), "uint8"))


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"code": [11, 12, 13], "county_name": ["Kent"] * 3}, ["11", "12", "13"]),
        ({"id": [1, 2, 3], "county_name": ["Kent", "Kent", "Fife"]}, ["1", "2", "3"]),
        ({"code": ["a", "b", "c"], "name": ["Newton", "Newton", "Ely"]}, ["a", "b", "c"]),
        ({"id": [1, 2, 3], "zone_name": ["North", "North", "East"]}, ["North", "East"]),
        ({"id": ["007", "7", "8"]}, ["007", "7", "8"]),
        ({"county_name": ["Kent"] * 3}, ["Polygon 1", "Polygon 2", "Polygon 3"]),
    ],
)
def test_polygons_merge_only_by_a_zones_own_name(plain, tmp_path, columns, names):
    zones = evaluate(plain, zones=write_vector(tmp_path / "z.gpkg", THIRDS, **columns)).zones
    assert [zone["name"] for zone in zones] == names


def test_zones_in_degrees_may_cover_the_world(plain, tmp_path):
    _, middle = convert(X + 10, Y - 8, CRS, "EPSG:4326")
    spans = {"World": (-90, 90), "North": (middle, 90), "South": (-90, middle), "Far": (-9, -8)}
    shapes = [shapely.box(-180, south, 180, north) for south, north in spans.values()]
    path = write_vector(tmp_path / "z.gpkg", shapes, "EPSG:4326", name=list(spans))
    zones = evaluate(plain, zones=path, report=tmp_path / "page.html").zones
    assert [zone["pixels"] for zone in zones] == [400, 160, 240, 0]
    assert zones[0]["unmapped_hectares"] is None


def test_many_zones_of_many_classes_take_little_memory(tmp_path):
    path = write_tif(tmp_path / "m.tif", np.arange(1, 401, dtype="uint16").reshape(20, 20))
    shapes = [box(row, col, 1, 1) for row in range(20) for col in range(20)]
    zones = write_vector(tmp_path / "z.gpkg", shapes, id=range(400))
    tracemalloc.start()
    result = evaluate(path, zones=zones)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [row["pixels"] for row in result.zones[2]["area"][:4]] == [0, 0, 1, 0]
    assert peak < 20e6


def test_the_prior_for_many_classes_gives_nearly_the_same_intervals(monkeypatch):
    counts = 18 * np.eye(60, dtype=int) + 2 * np.eye(60, k=1, dtype=int)
    sample = area.Sample.by_map_class(counts, np.linspace(1, 3, 60))
    quick = sample.intervals()["area"]
    monkeypatch.setattr(area, "MANY_CLASSES", 60)
    assert np.median(np.abs(quick / sample.intervals()["area"] - 1)) < 0.03
