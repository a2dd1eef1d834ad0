"""The CRS of a cloud, and the unit of its heights."""

import laspy
import numpy as np
import pyproj
import pytest
import rasterio
from helpers import CRS, write_tif
from lidar.clouds import features, points, write_cloud

from qiemamba import Scene
from qiemamba.errors import InputError

FOOT = 0.3048
IN_FEET = f"{CRS}+8228"
SHIFTED = "+proj=tmerc +lon_0=-81 +k=0.9996 +x_0=400000 +datum=WGS84"
GROUND = np.tile(500 + 0.1 * (np.arange(48) + 0.5), (36, 1))


def geokeys(*pairs):
    table = [(1, 1, 0, len(pairs)), *((key, 0, 1, value) for key, value in pairs)]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(table, "<u2").tobytes())


def wkt(text):
    return laspy.VLR("LASF_Projection", 2112, "", text.encode() + b"\0")


def tree_height(hsi, lidar):
    return np.median(features(hsi, lidar)[0, :, :22])


@pytest.mark.parametrize("hint", ["", f"#crs={CRS}"])
@pytest.mark.parametrize(
    "record",
    [
        wkt('PROJCS["broken'),
        wkt(""),
        wkt('LOCAL_CS["site",UNIT["metre",1]]'),
        wkt(pyproj.CRS(4326).to_wkt()),
        geokeys((3072, 1234)),
        geokeys((1024, 1), (2048, 4326), (3072, 32767)),
    ],
    ids=["broken", "empty", "local", "degrees", "unknown code", "user-defined"],
)
def test_an_unusable_crs_is_as_none(tmp_path, hsi, record, hint):
    cloud = write_cloud(tmp_path / "a.las", *points(4), crs=None, vlrs=[record])
    assert tree_height(hsi, f"{cloud}{hint}") == pytest.approx(12.5, abs=0.1)


def test_a_crs_comes_from_a_prj_file_unless_the_cloud_has_its_own(tmp_path, hsi):
    x, y, z, kind = points(4)
    bare = write_cloud(tmp_path / "a.las", x - 100_000, y, z, kind, crs=None)
    own = write_cloud(tmp_path / "b.las", x, y, z, kind)
    for cloud in (bare, own):
        cloud.with_suffix(".prj").write_text(pyproj.CRS(SHIFTED).to_wkt("WKT1_ESRI"))
        assert tree_height(hsi, cloud) == pytest.approx(12.5, abs=0.1)


@pytest.mark.parametrize(
    ("hint", "height"),
    [(f"#crs={CRS}", 12.5), (f"#crs={CRS}+5703", 12.5 / FOOT), ("#z-unit=m", 12.5 / FOOT)],
)
def test_only_a_hint_about_heights_changes_their_unit(tmp_path, hsi, hint, height):
    x, y, z, kind = points(4)
    cloud = write_cloud(tmp_path / "a.las", x, y, z / FOOT, kind, IN_FEET, "1.4")
    assert tree_height(hsi, f"{cloud}{hint}") == pytest.approx(height, rel=0.01)


def test_any_unit_of_length_is_converted_and_another_code_stops(tmp_path, hsi):
    x, y, z, kind = points(4)
    centimetres = write_cloud(tmp_path / "a.las", x, y, 100 * z, kind, geokeys=[(4099, 1033)])
    assert tree_height(hsi, centimetres) == pytest.approx(12.5, abs=0.1)
    degrees = write_cloud(tmp_path / "b.las", x, y, z, kind, geokeys=[(4099, 9102)])
    with pytest.raises(InputError, match=r"b.las.*9102.*#z-unit"):
        Scene.open(hsi, degrees)
    assert tree_height(hsi, f"{degrees}#z-unit=m") == pytest.approx(12.5, abs=0.1)


def test_a_ground_model_keeps_its_own_unit(tmp_path, hsi):
    x, y, z, kind = points(4)
    cloud = write_cloud(tmp_path / "a.las", x, y, z / FOOT, 0 * kind)
    with rasterio.open(by_band := write_tif(tmp_path / "band.tif", GROUND), "r+") as dataset:
        dataset.units = ["metre"]
    by_crs = write_tif(tmp_path / "crs.tif", GROUND, crs=f"{CRS}+5703")
    unstated = write_tif(tmp_path / "feet.tif", GROUND / FOOT)
    for dtm in (by_band, by_crs, unstated):
        assert tree_height(hsi, f"{cloud}#z-unit=ft#dtm={dtm}") == pytest.approx(12.5, abs=0.1)


@pytest.mark.parametrize("ground", [GROUND / FOOT, GROUND * FOOT, GROUND + 30])
def test_a_ground_model_that_misses_the_points_stops(tmp_path, hsi, ground):
    cloud = write_cloud(tmp_path / "a.las", *points(4))
    dtm = write_tif(tmp_path / "g.tif", ground)
    with pytest.raises(InputError, match=r"g.tif is not the ground of .*a.las"):
        Scene.open(hsi, f"{cloud}#dtm={dtm}")


US_FOOT = 1200 / 3937


def test_the_key_for_the_linear_unit_overrules_the_codes_own(tmp_path, hsi):
    *xyz, kind = points(4)
    keys = geokeys((1024, 1), (3072, 32617), (3076, 9003), (4099, 9003))
    cloud = write_cloud(tmp_path / "a.las", *np.divide(xyz, US_FOOT), kind, crs=None, vlrs=[keys])
    assert tree_height(hsi, cloud) == pytest.approx(12.5, abs=0.1)
    assert Scene.open(lidar=cloud).pixels == pytest.approx(36 * 48, rel=0.06)


def test_feet_without_a_crs_are_not_taken_for_metres(tmp_path):
    keys = geokeys((1024, 1), (3072, 32767), (3076, 9003))
    with pytest.raises(InputError, match=r"not in metres.*#crs="):
        Scene.open(lidar=write_cloud(tmp_path / "a.las", *points(1), crs=None, vlrs=[keys]))


def test_a_projection_that_is_spelt_out_in_keys_is_read(tmp_path, hsi):
    x, y, z, kind = points(4)
    plain = [(1024, 1), (2048, 4326), (3072, 32767), (3074, 32767), (3075, 1), (3076, 9001)]
    numbers = {3080: -81, 3081: 0, 3082: 400_000, 3083: 0, 3092: 0.9996}  # SHIFTED
    table = [(key, 0, 1, value) for key, value in plain]
    table += [(key, 34736, 1, index) for index, key in enumerate(numbers)]
    records = {
        34735: np.array([(1, 1, 0, 11), *table], "<u2"),
        34736: np.array([*numbers.values()]),
    }
    vlrs = [laspy.VLR("LASF_Projection", tag, "", data.tobytes()) for tag, data in records.items()]
    cloud = write_cloud(tmp_path / "a.las", x - 100_000, y, z, kind, crs=None, vlrs=vlrs)
    assert tree_height(hsi, cloud) == pytest.approx(12.5, abs=0.1)
