"""Crowns, polygons and points come back as GeoDataFrames, which are what their files hold."""

import geopandas
import numpy as np
import pytest
from geopandas.testing import assert_geodataframe_equal
from helpers import TRANSFORM, write_tif

from qiemamba import Scene, Settings, evaluate, finish, sample, suggest, trees


def test_a_filled_in_sample_is_weighted_by_area(tmp_path):
    """Class 2 is a tenth of the map and all wrong, but has far more than a tenth of the points."""
    codes = np.where(np.arange(100) < 90, 1, 2).astype("uint8") * np.ones((60, 1), "uint8")
    mapped = write_tif(tmp_path / "map.tif", codes)
    drawn = sample(mapped, 60)
    frame = drawn.to_geopandas().assign(**{"class": 1})
    assert drawn.counts[1] >= 15
    for given in (frame, frame.to_crs(4326).iloc[::-1]):
        assert evaluate(mapped, given).overall_accuracy == pytest.approx(0.9)


@pytest.mark.parametrize("kind", ["sample", "suggest"])
def test_points_are_those_of_the_file(world, tmp_path, kind):
    out = tmp_path / "points.gpkg"
    if kind == "sample":
        points = sample(world.labels, 30, out)
    else:
        points = suggest(world.scene, count=30, out=out)
    frame, written = points.to_geopandas(), geopandas.read_file(out, layer=0)
    assert list(frame) == list(written) and frame["class"].isna().all()
    assert_geodataframe_equal(frame.drop(columns="class"), written.drop(columns="class"))


def test_crowns_need_no_file(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    held = trees(world.scene, run=world.classifier)
    assert held.path is None and not list(tmp_path.iterdir())
    written = trees(world.scene, "crowns.gpkg", run=world.run)
    monkeypatch.chdir(tmp_path.parent)
    assert_geodataframe_equal(held.to_geopandas(), written.to_geopandas())
    assert len(held.to_geopandas()["class"]) == held.count > 0


def test_polygons_cover_their_classes(tmp_path):
    codes = np.array([[1, 1, 2], [1, 1, 2]], "uint8")
    frame = finish(write_tif(tmp_path / "map.tif", codes), tmp_path / "map.gpkg").to_geopandas()
    pixels = frame.set_index("class_code").area / abs(TRANSFORM.determinant)
    assert pixels.to_dict() == {1: 4, 2: 2}


def test_an_option_has_one_form_everywhere(world):
    assert Settings.of(offset=(1, -2)) == Settings.of(offset="1,-2")
    chosen = [suggest(world.scene, count=5, offset=shift).data for shift in ((1, -2), "1,-2")]
    assert chosen[0] == chosen[1]
    lidar = Scene.open(lidar=world.lidar)
    for usual in ("auto", None):
        assert trees(lidar, min_height=usual).min_height == 2
        assert len(suggest(lidar, count=2, min_height=usual)) == 2
        mapped = world.classifier.predict(world.scene, min_height=usual)
        assert np.array_equal(mapped, world.expected)
