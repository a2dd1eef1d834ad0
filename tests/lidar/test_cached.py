"""The cache of rasterised points is never trusted blindly."""

import os
import shutil

import numpy as np
import pyproj
import pytest
from helpers import CRS, whole, write_tif
from lidar.clouds import features, points, write_cloud

from qiemamba import Scene
from qiemamba.errors import InputError

DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QIEMAMBA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cloud(tmp_path):
    return write_cloud(tmp_path / "a.laz", *points(2))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.block", "*.json"])
def test_a_damaged_file_is_rebuilt_before_or_during_a_call(cache, hsi, cloud, damage, pattern):
    scene = Scene.open(hsi, cloud)
    clean = whole(scene)[1]
    for read in (lambda: whole(scene)[1], lambda: features(hsi, cloud)):
        damaged = [DAMAGE[damage](path) for path in cache.rglob(pattern) if path.is_file()]
        assert damaged or pattern == "*.json"
        np.testing.assert_array_equal(read(), clean)


def test_a_sound_cache_is_used_as_it_is(cache, hsi, cloud):
    features(hsi, cloud)
    before = {path: path.stat().st_mtime_ns for path in cache.rglob("*.block")}
    features(hsi, cloud)
    assert before and before == {path: path.stat().st_mtime_ns for path in cache.rglob("*.block")}


def test_a_cache_that_cannot_be_written_is_done_without(cache, hsi, cloud):
    clean = features(hsi, cloud)
    shutil.rmtree(cache)
    cache.write_text("A file, so that not even root can make a folder here.")
    np.testing.assert_array_equal(features(hsi, cloud), clean)


def test_a_cloud_that_has_changed_is_not_used_to_mend_the_cache(cache, hsi, cloud):
    scene = Scene.open(hsi, cloud)
    write_cloud(cloud, *points(2, seed=1))
    shutil.rmtree(cache)
    with pytest.raises(InputError, match=r"a.laz.*changed"):
        whole(scene)


def test_the_cloud_its_prj_and_its_ground_model_are_inputs_that_must_not_change(tmp_path, hsi):
    cloud = write_cloud(tmp_path / "a.las", *points(2), crs=None)
    prj, dtm = tmp_path / "a.prj", write_tif(tmp_path / "g.tif", np.full((36, 48), 500.0))
    prj.write_text(pyproj.CRS(CRS).to_wkt())
    for path in (cloud, prj, dtm):
        layer = Scene.open(hsi, f"{cloud}#dtm={dtm}").lidar
        assert layer.files == [cloud, prj, dtm]
        path.write_bytes(path.read_bytes() + b" ")
        with pytest.raises(InputError, match=f"{path.name} changed"):
            layer.check_unchanged()


def test_the_cache_keeps_to_its_limit(cache, hsi, tmp_path, monkeypatch):
    monkeypatch.setenv("QIEMAMBA_CACHE_GB", "0.013")  # two entries of one block
    for seed in range(4):
        features(hsi, write_cloud(tmp_path / f"{seed}.las", *points(2, seed)))
    assert len(list(cache.rglob("outcome.json"))) == 2
