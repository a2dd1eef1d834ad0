"""LiDAR rasters and point clouds as they are delivered."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
from affine import Affine
from helpers import CRS, DATA, TRANSFORM, X, Y, needs_data, read, simulated, whole, write_tif
from lidar.clouds import features, points, write_cloud

from qiemamba import Scene, inspect, train
from qiemamba.errors import InputError
from qiemamba.lidar.structure import FEATURES
from qiemamba.scene.offset import measure_offset

CUBE, HEIGHTS, TRUTH = simulated(36, 48)
FEET = "+proj=utm +zone=17 +datum=WGS84 +units=ft"
IN_FEET = Affine.scale(1 / 0.3048) @ TRANSFORM


def test_a_finer_raster_in_another_crs_lands_on_the_cubes_grid(tmp_path, hsi):
    shifted = "+proj=tmerc +lon_0=-81 +k=0.9996 +x_0=400000 +datum=WGS84"
    fine = np.kron(HEIGHTS[:, :24], np.ones((2, 2), "float32"))
    place = Affine(0.5, 0, X - 100_000, 0, -0.5, Y)
    scene = Scene.open(hsi, write_tif(tmp_path / "l.tif", fine, place, shifted))
    _, lidar, valid = whole(scene)
    np.testing.assert_allclose(lidar[0, :, :24], HEIGHTS[:, :24], rtol=1e-6)
    assert valid[:, :24].all() and not valid[:, 24:].any()
    assert inspect(scene)["lidar"]["coverage"] == 0.5


def test_no_overlap_gives_both_extents(tmp_path, hsi):
    far = write_tif(tmp_path / "l.tif", HEIGHTS, Affine.translation(1000, 0) @ TRANSFORM)
    with pytest.raises(InputError, match=r"l.tif does not overlap.*x 501000 .*hsi.tif.*x 500000 "):
        Scene.open(hsi, far)


def test_the_first_file_by_name_supplies_a_cell(tmp_path, hsi):
    write_tif(tmp_path / "l/b.tif", HEIGHTS + 1)
    write_tif(tmp_path / "l/a.tif", np.where(TRUTH == 1, np.nan, HEIGHTS))
    np.testing.assert_array_equal(
        whole(Scene.open(hsi, tmp_path / "l"))[1][0], HEIGHTS + (TRUTH == 1)
    )


def test_feet_become_metres_or_stop(tmp_path, hsi):
    compound = write_tif(tmp_path / "a.tif", HEIGHTS / 0.3048006, crs="EPSG:32617+6360")
    unstated = write_tif(tmp_path / "b.tif", HEIGHTS / 0.3048, IN_FEET, FEET)
    for lidar in (compound, f"{unstated}#z-unit=ft"):
        np.testing.assert_allclose(whole(Scene.open(hsi, lidar))[1][0], HEIGHTS, rtol=1e-5)
    with pytest.raises(InputError, match="z-unit"):
        Scene.open(hsi, unstated)


def test_elevation_cannot_stand_in_for_location(caplog):
    surface = HEIGHTS + 120 + np.linspace(0, 3, 48, dtype="float32")
    classifier = train(Scene.open(CUBE, surface), TRUTH, split="none", max_steps=30)
    assert "surface model" in caplog.text
    low, high = (classifier.predict(Scene.open(CUBE, surface + rise)).read() for rise in (0, 300))
    np.testing.assert_array_equal(low, high)
    assert np.mean((low == TRUTH)[TRUTH > 0]) > 0.95
    overruled = inspect(Scene.open(CUBE, surface), heights="above-ground")
    assert overruled["lidar"]["kind"] == "height above ground"


def test_a_closed_canopy_is_known_by_its_name(tmp_path):
    kinds = {"site_CHM.tif": "height above ground", "site.tif": "surface model"}
    for name, kind in kinds.items():
        scene = Scene.open(lidar=write_tif(tmp_path / "flight" / name, HEIGHTS + 15))
        assert inspect(scene)["lidar"]["kind"] == kind


def test_a_cube_without_a_crs_takes_the_lidars(tmp_path):
    cube, chm = (
        write_tif(tmp_path / "a.tif", CUBE, crs=None),
        write_tif(tmp_path / "b.tif", HEIGHTS),
    )
    assert inspect(Scene.open(cube, chm))["hsi"]["crs"] == CRS


def test_features_have_their_known_values(tmp_path, hsi):
    found = dict(
        zip(FEATURES, features(hsi, write_cloud(tmp_path / "a.las", *points())), strict=True)
    )
    forest, field = np.s_[:, :22], np.s_[:, 26:]
    np.testing.assert_allclose(found["canopy height"][forest], 12.5, atol=0.3)
    np.testing.assert_allclose(found["height percentile 75"][forest], 13, atol=1)
    np.testing.assert_allclose(found["canopy height"][field], 0, atol=0.15)
    assert found["share 10-20 m"][forest].mean() == pytest.approx(0.75, abs=0.02)
    assert (found["penetration (share below 0.5 m)"][field] == 1).all()


def noisy(folder, x, y, z, kind):
    extra = [np.r_[a, a[:300]] for a in (x, y)]
    added, withheld = np.tile([7, 18, 1], 100), np.r_[0 * kind, np.tile([0, 0, 1], 100)]
    return write_cloud(
        folder / "a.laz", *extra, np.r_[z, z[:300] + 80], np.r_[kind, added], withheld=withheld
    )


def cut(folder, *columns):
    for name, part in enumerate([columns[0] < X + 17.4, columns[0] >= X + 17.4]):
        write_cloud(folder / "tiles" / f"{name}.LAZ", *(column[part] for column in columns))
    return folder / "tiles"


def buffered(folder, *columns):
    """Tiles that both hold the points of a strip 20 m wide."""
    for name, part in enumerate([columns[0] < X + 35, columns[0] >= X + 15]):
        write_cloud(folder / "tiles" / f"{name}.las", *(column[part] for column in columns))
    return folder / "tiles"


def flight_lines(folder, *columns):
    """Two files of the same ground. One has the canopy, and the other the ground."""
    for kind in (2, 5):
        write_cloud(folder / f"lines/{kind}.las", *(c[columns[3] == kind] for c in columns))
    return folder / "lines"


def copied(folder, *columns):
    write_cloud(folder / "tiles/a.las", *columns)
    return write_cloud(folder / "tiles/a.laz", *(c[::-2] for c in columns), version="1.4").parent


def with_empty_tile(folder, *columns):
    write_cloud(folder / "tiles/a.las", *(column[:0] for column in columns))
    return write_cloud(folder / "tiles/b.las", *columns).parent


def with_dtm(folder, x, y, z, kind):
    ground = np.tile(500 + 0.1 * (np.arange(48) + 0.5), (36, 1))
    cloud = write_cloud(folder / "a.las", x, y, z, 0 * kind)
    return f"{cloud}#dtm={write_tif(folder / 'g.tif', ground)}"


CLOUDS = {
    "1.4 laz": (lambda f, *p: write_cloud(f / "a.laz", *p, version="1.4"), 0),
    "no crs": (lambda f, *p: write_cloud(f / "a.las", *p, crs=None), 0),
    "noise": (noisy, 0),
    "cut": (cut, 0),
    "buffered": (buffered, 0),
    "flight lines": (flight_lines, 0),
    "copied": (copied, 0),
    "with an empty tile": (with_empty_tile, 0),
    "intensity": (lambda f, *p: write_cloud(f / "a.las", *p, intensity=p[3] * 999), 0),
    "unit key": (
        lambda f, x, y, z, k: write_cloud(f / "a.las", x, y, z / 0.3048, k, geokeys=[(4099, 9002)]),
        0.01,
    ),
    "crs key": (
        lambda f, x, y, z, k: write_cloud(f / "a.las", x, y, z / 0.3048, k, geokeys=[(4096, 8228)]),
        0.01,
    ),
    "feet": (
        lambda f, *p: (
            f"{write_cloud(f / 'a.las', *np.divide(p[:3], 0.3048), p[3], FEET, '1.4')}#z-unit=ft"
        ),
        0.01,
    ),
    "unclassified": (lambda f, x, y, z, k: write_cloud(f / "a.las", x, y, z, 0 * k), 0.1),
    "normalised": (
        lambda f, x, y, z, k: write_cloud(f / "a.las", x, y, 12.5 * (k == 5), 0 * k),
        0.1,
    ),
    "dtm": (with_dtm, 0.1),
    "thinned": (lambda f, *p: write_cloud(f / "a.las", *(column[::4] for column in p)), 0.35),
}


@pytest.mark.parametrize("form", CLOUDS)
def test_the_same_cloud_in_any_form_gives_the_same_features(tmp_path, hsi, form):
    write, tolerance = CLOUDS[form]
    clean = features(hsi, write_cloud(tmp_path / "clean.las", *points()))
    assert np.abs(features(hsi, write(tmp_path, *points())) - clean).mean() <= tolerance


def test_a_copc_file_gives_the_same_features(tmp_path, hsi):
    """The file holds `points(2)` in an octree of two levels, written with copclib."""
    clean = features(hsi, write_cloud(tmp_path / "a.las", *points(2)))
    copc = Path(__file__).with_name("simulated.copc.laz")
    np.testing.assert_allclose(features(hsi, copc), clean, atol=1e-3)


def test_blocks_and_cubes_leave_no_seam(tmp_path, hsi):
    cloud = write_cloud(tmp_path / "a.las", *points())
    write_tif(tmp_path / "cubes/a.tif", CUBE[:, :2, :2], TRANSFORM @ Affine.translation(-236, -240))
    write_tif(tmp_path / "cubes/b.tif", CUBE)  # block edges now cross this cube
    found = whole(Scene.open(tmp_path / "cubes", cloud), tile=1)[1]
    np.testing.assert_allclose(found, features(hsi, cloud), atol=1e-4)


@pytest.mark.parametrize("size", [0.25, 4])
def test_cubes_of_other_resolutions_get_the_same_heights(tmp_path, size):
    cube = simulated(int(36 / size), int(48 / size))[0]
    hsi = write_tif(tmp_path / "hsi.tif", cube, TRANSFORM @ Affine.scale(size))
    canopy = features(hsi, write_cloud(tmp_path / "a.las", *points()))[0]
    np.testing.assert_allclose(canopy[:, : int(20 / size)], 12.5, atol=0.4)
    np.testing.assert_allclose(canopy[:, int(28 / size) :], 0, atol=0.4)


def test_water_without_returns_is_flat_and_finite(tmp_path, hsi):
    x, y, z, kind = points()
    dry = (np.abs(x - X - 36) > 8) | (np.abs(y - Y + 18) > 10)
    found = features(
        hsi, write_cloud(tmp_path / "a.las", x[dry], y[dry], z[dry], 0 * kind[dry] + 9)
    )
    assert np.isfinite(found).all() and found[0, 18, 36] < 0.2


def test_bad_clouds_stop_and_an_edited_one_is_read_again(tmp_path, hsi):
    x, y, z, kind = points()
    with pytest.raises(InputError, match="#crs="):
        Scene.open(hsi, write_cloud(tmp_path / "far.las", x + 900, y, z, kind, crs=None))
    for name in ("short.las", "short.laz"):
        path = write_cloud(tmp_path / name, x, y, z, kind)
        path.write_bytes(path.read_bytes()[:9000])
        with pytest.raises(InputError, match=name):
            Scene.open(hsi, path)
    before = features(hsi, write_cloud(tmp_path / "a.las", x, y, z, kind))
    after = features(hsi, write_cloud(tmp_path / "a.las", x, y, z + 3 * (kind == 5), kind))
    assert after[0, 5, 5] - before[0, 5, 5] == pytest.approx(3, abs=0.02)


def test_a_cloud_alone_gets_a_metre_grid(tmp_path):
    scene = Scene.open(lidar=write_cloud(tmp_path / "a.las", *points()))
    assert (scene.tiles[0].grid.shape, scene.tiles[0].grid.transform) == ((36, 48), TRANSFORM)


@needs_data
@pytest.mark.parametrize(
    ("hsi", "cloud", "chm"),
    [
        ("idtrees/hsi", "idtrees/las", "idtrees/chm"),
        ("idtrees/hsi/MLBS_2.tif", "formats/laz/MLBS_2.laz", "idtrees/chm/MLBS_2.tif"),
        ("neon_sjer/*spectral.tif", "neon_sjer/SJER_052.laz", "neon_sjer/SJER_052_CHM.tif"),
    ],
)
def test_heights_match_the_providers_canopy_rasters(hsi, cloud, chm):
    ours, theirs = (Scene.open(DATA / hsi, DATA / lidar) for lidar in (cloud, chm))
    gaps = [whole(ours, tile)[1][0] - whole(theirs, tile)[1][0] for tile in range(len(ours.tiles))]
    assert np.median(np.abs(gaps)) < 1


@needs_data
@pytest.mark.parametrize(
    ("name", "key", "kind"),
    [
        ("muufl/LiDAR.mat", "LiDAR", "surface model"),  # its ground lies at 3 to 5 m
        ("muufl/variant/data_SAR_HR.mat", "lidar_data", "surface model"),
        ("trento/Italy_lidar.mat", "data", "height above ground"),
        ("trento/split/LiDAR.mat", "LiDAR", "height above ground"),
        ("augsburg/data_DSM.mat", "data_DSM", "surface model"),
    ],
)
def test_real_rasters_open_with_their_values(name, key, kind):
    scene, expected = (
        Scene.open(lidar=DATA / name),
        np.atleast_3d(scipy.io.loadmat(DATA / name)[key]),
    )
    np.testing.assert_allclose(whole(scene)[1], np.moveaxis(expected, 2, 0), rtol=1e-6)
    assert inspect(scene)["lidar"]["kind"] == kind


@needs_data
@pytest.mark.parametrize("shift", [(0, 0), (1, 0), (-2, 3), (5, -5)])
def test_a_planted_offset_is_found_on_real_data(tmp_path, shift):
    for tile in Scene.open(lidar=DATA / "idtrees/chm").tiles:
        moved = tile.grid.transform @ Affine.translation(*shift[::-1])
        write_tif(tmp_path / f"{len(list(tmp_path.iterdir()))}.tif", read(tile.name), moved)
    found = measure_offset(Scene.open(DATA / "idtrees/hsi", tmp_path).view)
    assert (found.rows, found.cols) == pytest.approx(shift, abs=0.5)
    assert found.correction == shift


def test_featureless_and_tiny_scenes_are_left_alone():
    cube, heights, _ = simulated()
    for lidar in (0 * heights, np.random.default_rng(0).random(heights.shape)):
        assert measure_offset(Scene.open(cube, lidar).view).correction == (0, 0)
    assert not measure_offset(Scene.open(cube[:, :21, :24], heights[3:24, :24]).view).clear
