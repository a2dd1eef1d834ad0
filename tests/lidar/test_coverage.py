"""Where a cloud has data, and where its ground is."""

import struct

import laspy
import numpy as np
import pytest
from helpers import DATA, X, Y, needs_data, simulated, whole, write_tif
from lidar.clouds import features, forest, points, write_cloud

from qiemamba import Scene
from qiemamba.errors import InputError

BOUNDS_AT = 179  # in a LAS header: max x, min x, max y, min y, max z, min z


def canopy_of(tmp_path, xyz, kind, *parts):
    """The canopy and validity of a scene of 100 x 100 m, with one file for each part."""
    for name, part in enumerate(parts):
        write_cloud(tmp_path / f"cloud/{name}.las", *xyz[:, part], kind[part])
    hsi = write_tif(tmp_path / "cube.tif", simulated(100, 100, 3)[0])
    _, lidar, valid = whole(Scene.open(hsi, tmp_path / "cloud"))
    return lidar[0], valid


def test_ground_beside_a_diagonal_strip_is_nodata_and_a_pond_in_it_is_not(tmp_path):
    xyz, kind = forest(100, 100)
    col, row = xyz[0] - X, Y - xyz[1]
    flown = (np.abs(col - row) < 40) & (np.hypot(col - 50, row - 50) > 14)
    canopy, valid = canopy_of(tmp_path, xyz, kind, flown)
    rows, cols = np.indices(valid.shape)
    assert valid[np.abs(rows - cols) < 37].all() and not valid[np.abs(rows - cols) > 46].any()
    assert valid.mean() == pytest.approx(0.64, abs=0.02)
    assert canopy[50, 50] < 0.2
    assert np.mean(canopy[valid & (np.hypot(rows - 50, cols - 50) > 15)] > 19) > 0.99


def test_a_lake_across_four_tiles_is_mapped_and_a_missing_tile_is_not(tmp_path):
    xyz, kind = forest(100, 100)
    col, row = xyz[0] - X, Y - xyz[1]
    dry, tile = np.hypot(col - 25, row - 25) > 15, row // 25 * 4 + col // 25
    parts = [dry & (tile == number) for number in range(16) if number != 10]
    valid = canopy_of(tmp_path, xyz, kind, *parts)[1]
    assert not valid[50:75, 50:75].any() and valid.sum() == 100**2 - 25**2


def test_the_gap_between_two_strips_of_one_file_is_nodata(tmp_path):
    xyz, kind = forest(100, 100)
    valid = canopy_of(tmp_path, xyz, kind, np.abs(xyz[0] - X - 50) > 10)[1]
    assert not valid[:, 41:59].any() and valid[:, :39].all() and valid[:, 61:].all()


def test_a_lake_that_reaches_far_past_the_cube_is_mapped(tmp_path, hsi):
    xyz, kind = forest(100, 700, density=0.3)
    xyz += [[-30], [30], [0]]
    dry = (np.abs(xyz[0] - X - 330) > 310) | (np.abs(xyz[1] - Y + 18) > 25)
    assert features(hsi, write_cloud(tmp_path / "a.las", *xyz[:, dry], kind[dry]))[0, 18, 40] < 0.2


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    "bounds",
    [(X + 20, X, Y, Y - 10), (X + 9e3, X + 8e3, Y, Y - 36), (0, 0, 0, 0), (np.nan,) * 4],
    ids=["small", "elsewhere", "zero", "nan"],
)
def test_the_points_decide_where_a_header_is_wrong(tmp_path, hsi, bounds, suffix):
    clean = features(hsi, write_cloud(tmp_path / "clean.las", *points()))
    path = write_cloud(tmp_path / f"stale{suffix}", *points())
    with path.open("r+b") as file:
        file.seek(BOUNDS_AT)
        file.write(struct.pack("<6d", *bounds, 0, 0))
    np.testing.assert_array_equal(features(hsi, path), clean)
    np.testing.assert_allclose(whole(Scene.open(lidar=path))[1], clean, atol=1e-4)


def test_a_cloud_with_no_points_or_only_noise_says_so(tmp_path, hsi):
    x, y, z, kind = points(1)
    empty = write_cloud(tmp_path / "empty.las", x[:0], y[:0], z[:0], kind[:0])
    noise = write_cloud(tmp_path / "noise.las", x, y, z, 0 * kind + 7)
    for cloud in (empty, noise):
        for cube in (hsi, None):
            with pytest.raises(InputError, match=f"{cloud.name}.*holds no points"):
                Scene.open(cube, cloud)


@pytest.mark.parametrize(
    "depths",
    [[30], [3], [30] * 12, np.linspace(3, 60, 40), [502.4]],
    ids=["one", "shallow", "level", "many", "at zero"],
)
def test_low_outliers_do_not_move_the_ground(tmp_path, hsi, depths):
    x, y, z, kind = points()
    clean = features(hsi, write_cloud(tmp_path / "clean.las", x, y, z, 0 * kind))[0]
    z[np.flatnonzero(kind == 2)[: len(depths)]] -= depths
    z[z < 10] = 0
    found = features(hsi, write_cloud(tmp_path / "a.las", x, y, z, 0 * kind))[0]
    assert np.abs(found - clean).max() < 0.5


def test_a_few_returns_from_under_a_closed_canopy_are_still_ground(tmp_path, hsi):
    x, y, _, kind = points()
    random = np.random.default_rng(0)
    z = 100 + random.uniform(17, 25, len(x)) * (random.random(len(x)) > 0.01)
    canopy = features(hsi, write_cloud(tmp_path / "a.las", x, y, z, 0 * kind))[0]
    assert np.mean(canopy > 20) > 0.99


@needs_data
def test_one_low_return_leaves_a_real_plots_canopy_alone(tmp_path):
    hsi, path = DATA / "idtrees/hsi/OSBS_12.tif", DATA / "idtrees/las/OSBS_12.las"
    cloud = laspy.read(path)
    z = np.array(cloud.z)
    z[z.argmin()] -= 30
    cloud.z, cloud.classification = z, np.zeros(len(z), "uint8")
    cloud.write(tmp_path / "raw.las")
    found, classified = (features(hsi, lidar)[0] for lidar in (tmp_path / "raw.las", path))
    assert np.median(found) == pytest.approx(7.8, abs=0.2)
    assert np.abs(found - classified).mean() < 0.2


def test_a_damaged_tile_off_the_scene_is_skipped_and_strewn_points_stop(tmp_path, hsi):
    x, y, z, kind = points(12)
    clean = features(hsi, write_cloud(tmp_path / "tiles/a.las", x, y, z, kind))
    far = write_cloud(tmp_path / "tiles/b.laz", x + 9000, y, z, kind)
    far.write_bytes(far.read_bytes()[:5000])
    np.testing.assert_array_equal(features(hsi, far.parent), clean)
    strewn = np.random.default_rng(0).uniform(-1e6, 1e6, (2, len(x)))
    with pytest.raises(InputError, match=r"c\.las has points strewn"):
        Scene.open(hsi, write_cloud(tmp_path / "c.las", x + strewn[0], y + strewn[1], z, kind))


def test_one_stray_point_far_away_changes_nothing(tmp_path, hsi):
    x, y, z, kind = points(2)
    clean = features(hsi, write_cloud(tmp_path / "a.las", x, y, z, kind))
    columns = np.r_[x, X - 4e5], np.r_[y, Y - 2e6], np.r_[z, 0], np.r_[kind, 1]
    np.testing.assert_array_equal(features(hsi, write_cloud(tmp_path / "b.las", *columns)), clean)
