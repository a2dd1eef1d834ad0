"""Returns that are no tree: strays, wires and roofs. And heights that the points carry."""

from dataclasses import replace

import laspy
import numpy as np
import pytest
from helpers import X, Y, write_tif
from lidar.clouds import features, points, write_cloud

from qiemamba import Scene
from qiemamba.errors import InputError
from qiemamba.lidar.delivery import canopy_layer
from qiemamba.scene.sensor import Sensor


def with_more(path, cols, rows, heights, kind):
    cols, rows, heights, kind = np.broadcast_arrays(cols, rows, heights, kind)
    more = X + cols, Y - rows, 500 + 0.1 * cols + heights, kind
    return write_cloud(path, *map(np.concatenate, zip(points(), more, strict=True)))


def canopy_and_crowns(cloud):
    scene = Scene.open(lidar=cloud)
    grid, crowns = scene.tiles[0].grid, canopy_layer(scene.sources["lidar"], scene.lidar, "points")
    return scene.read(0, grid.window).lidar[0], crowns.read_mean(grid)[0][0]


def test_strays_are_dropped_except_for_earlier_models(tmp_path, hsi):
    cloud = with_more(tmp_path / "a.las", [10.2, 11.3, 10.6, 35.5], [10.4, 10.6, 11.4, 9.5], 80, 1)
    clean = write_cloud(tmp_path / "b.las", *points())
    np.testing.assert_array_equal(features(hsi, cloud), features(hsi, clean))
    scene = Scene.open(hsi, cloud)
    assert "4 returns" in scene.notes[-1]
    view = replace(Sensor.of(scene), plain_heights=True).conform(scene)
    assert view.read(0, scene.tiles[0].grid.window).lidar[0].max() == pytest.approx(80, abs=0.2)


def test_points_in_undeclared_feet_stop_a_model_of_metres(tmp_path):
    sensor, (x, y, z, kind) = (
        Sensor.of(Scene.open(lidar=write_cloud(tmp_path / "a.las", *points()))),
        points(),
    )
    feet = write_cloud(tmp_path / "b.las", x, y, z + 55 * (kind == 5), kind)
    with pytest.raises(InputError, match="states no unit"):
        sensor.conform(Scene.open(lidar=feet))
    assert sensor.conform(Scene.open(lidar=f"{feet}#z-unit=m")).sample_of("lidar")[0].max() > 60


def test_vegetation_alone_needs_a_ground_model_or_its_other_points(tmp_path):
    columns = np.array(points())
    trees, ground = (columns[:, columns[3] == kind] for kind in (5, 2))
    cloud = write_cloud(tmp_path / "x/a.las", *trees[:3], trees[3].astype(int))
    with pytest.raises(InputError, match=r"no ground points, and 100%.*#dtm="):
        Scene.open(lidar=cloud)
    dtm = write_tif(tmp_path / "dtm.tif", 500.05 + 0.1 * np.indices((36, 48))[1])
    write_cloud(tmp_path / "x/b.las", *ground[:3], ground[3].astype(int))
    for given in (f"{cloud}#dtm={dtm}", tmp_path / "x"):
        np.testing.assert_allclose(canopy_and_crowns(given)[0][:, :22], 12.5, atol=0.2)


def test_estimated_ground_climbs_a_ridge_except_for_earlier_models(tmp_path):
    x, y, _, kind = points()
    cloud = write_cloud(tmp_path / "a.las", x, y, 500 - 0.5 * np.hypot(x - X - 24, 6), 0 * kind)
    assert canopy_and_crowns(cloud)[0].max() < 1
    scene = Scene.open(lidar=cloud)
    earlier = replace(Sensor.of(scene), plain_heights=True).conform(scene)
    assert earlier.read(0, scene.tiles[0].grid.window).lidar[0].max() > 2


def test_a_lone_slender_tree_is_no_stray(tmp_path):
    cols, rows = np.mgrid[34.5:38, 10.5:14].reshape(2, -1)
    heights = 45 - 5 * np.hypot(cols - 35.5, rows - 11.5)
    crowns = canopy_and_crowns(with_more(tmp_path / "a.las", cols, rows, heights, 1))[1]
    assert crowns.max() == pytest.approx(45, abs=0.2)


@pytest.mark.parametrize("kind", [6, 14, 15, 17])
def test_what_is_built_has_height_but_no_crown(tmp_path, kind):
    cols, rows = np.mgrid[0.5:48, 10.5:14].reshape(2, -1)
    canopy, crowns = canopy_and_crowns(with_more(tmp_path / "a.las", cols, rows, 22, kind))
    np.testing.assert_allclose(canopy[10:14], 22, atol=0.2)
    clean = canopy_and_crowns(write_cloud(tmp_path / "b.las", *points()))[1]
    np.testing.assert_array_equal(crowns, clean)


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_points_that_carry_their_height_need_no_ground(tmp_path, suffix):
    x, y, z, kind = (column[points()[3] == 5] for column in points())
    cloud = laspy.read(write_cloud(tmp_path / "a.las", x, y, z, kind, version="1.4"))
    cloud.add_extra_dim(laspy.ExtraBytesParams("HeightAboveGround", "f8"))
    cloud.HeightAboveGround = np.full(len(z), 12.5)
    cloud.write(tmp_path / f"b.{suffix}")
    np.testing.assert_allclose(canopy_and_crowns(tmp_path / f"b.{suffix}")[0], 12.5, atol=0.01)
