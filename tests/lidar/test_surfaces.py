"""Canopy, surface and ground models give the same heights, however they are delivered."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from affine import Affine
from crowns.stands import stand
from helpers import DATA, TRANSFORM, needs_data, write_tif

from qiemamba import Scene, inspect, train
from qiemamba.errors import InputError
from qiemamba.lidar.ground import opened
from qiemamba.scene.heights import hides_ground, kind_of
from qiemamba.scene.sensor import Sensor

STAND = stand()
CHM = STAND.heights


def ridge(pixel=1):
    row, col = (np.indices((60 // pixel, 84 // pixel)) + 0.5) * pixel
    return (300 - 0.4 * np.abs(col - 42) - 0.1 * row).astype("float32")


DTM = ridge()
DSM = DTM + CHM
PHOTO = np.random.default_rng(0).integers(1, 255, (3, *CHM.shape), "uint8")


def heights(view, tile=0):
    return view.read(tile, view.tiles[tile].grid.window).lidar[0]


def as_read(lidar):
    scene = Scene.open(lidar=lidar)
    assert len(scene.tiles) == 1
    return heights(Sensor.of(scene).view(scene))


def with_names(path, **bands):
    with rasterio.open(write_tif(path, list(bands.values())), "r+") as dataset:
        dataset.descriptions = tuple(bands)
    return path


DELIVERIES = {
    "hint": ({"a.tif": DSM, "b.tif": DTM}, "a.tif#dtm={}/b.tif"),
    "ODM, the file": ({"odm_dem/dsm.tif": DSM, "odm_dem/dtm.tif": DTM}, "odm_dem/dsm.tif"),
    "ODM, the folder": ({"odm_dem/dsm.tif": DSM, "odm_dem/dtm.tif": DTM}, "odm_dem"),
    "Pix4D": ({"1_dsm/p_dsm.tif": DSM, "extras/dtm/p_dtm.tif": DTM}, "1_dsm/p_dsm.tif"),
    "NEON": ({"DSMGtif/N_DSM.tif": DSM, "DTMGtif/N_DTM.tif": DTM}, "DSMGtif"),
    "folders": ({"DSM/12.tif": DSM, "DTM/12.tif": DTM}, "*/12.tif"),
    "DEM": ({"dem.tif": DTM, "dsm.tif": DSM, "dom.tif": PHOTO, "dsm_slope.tif": CHM / 9}, ""),
    "all three": ({"a_dsm.tif": DSM, "a_dtm.tif": DTM, "b_chm.tif": CHM}, ""),
    "canopy and ground": ({"dtm.tif": DTM, "vegetation_height.tif": CHM}, ""),
    "unnamed": ({"M_25GN1.tif": DTM, "R_25GN1.tif": DSM}, ""),
    "unnamed, at sea level": ({"M.tif": 0 * DTM - 0.5, "R.tif": CHM - 0.5}, ""),
    "three unnamed": ({"a.tif": DTM, "b.tif": DSM, "c.tif": CHM}, ""),
    "in feet": ({"dsm.tif": DSM / 0.3048, "dtm.tif": DTM / 0.3048}, "dsm.tif#z-unit=ft"),
}


@pytest.mark.parametrize("form", DELIVERIES)
def test_any_delivery_gives_the_heights_above_ground(tmp_path, form):
    files, given = DELIVERIES[form]
    for name, values in files.items():
        write_tif(tmp_path / "x" / name, values)
    found = as_read(f"{tmp_path}/x/{given.format(tmp_path / 'x')}")
    np.testing.assert_allclose(found, CHM, atol=1e-3)


def test_a_pair_may_be_a_zip_a_list_bands_or_south_up(tmp_path):
    pair = [write_tif(tmp_path / f"x/{n}.tif", v) for n, v in (("dtm", DTM), ("dsm", DSM))]
    zipped = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "x")
    bands = with_names(tmp_path / "bands.tif", DTM=DTM, DSM=DSM)
    turned = write_tif(tmp_path / "a.tif", DSM[::-1], TRANSFORM @ Affine(1, 0, 0, 0, -1, 60))
    for given in (pair, zipped, f"{zipped}/dsm.tif", bands, f"{turned}#dtm={pair[0]}"):
        np.testing.assert_allclose(as_read(given), CHM, atol=1e-3)
    assert set(Scene.open(lidar=pair[1]).files) == set(pair)


def test_a_ground_model_may_be_in_another_crs(tmp_path):
    shifted = "+proj=tmerc +lon_0=-81 +k=0.9996 +x_0=400000 +datum=WGS84"
    dtm = write_tif(tmp_path / "b.tif", DTM, Affine.translation(-100_000, 0) @ TRANSFORM, shifted)
    found = as_read(f"{write_tif(tmp_path / 'a.tif', DSM)}#dtm={dtm}")
    np.testing.assert_allclose(found, CHM, atol=1e-3)


def test_a_ground_model_may_be_coarse_or_have_holes(tmp_path):
    dsm = write_tif(tmp_path / "a.tif", DSM)
    coarse = write_tif(tmp_path / "b.tif", ridge(4), TRANSFORM @ Affine.scale(4))
    holed = write_tif(tmp_path / "c.tif", np.where(STAND.owner, np.nan, DTM))
    for dtm in (coarse, holed):
        errors = np.abs(as_read(f"{dsm}#dtm={dtm}") - CHM)[2:-2, 2:-2]
        assert errors.mean() < 0.2 and errors.max() < 2  # where the ridge itself is missing


@pytest.mark.parametrize("wrong", [DTM - 45, DTM + 45, DSM + CHM], ids=["low", "high", "swapped"])
def test_ground_that_does_not_fit_stops_if_given_and_is_left_out_if_found(tmp_path, wrong):
    dsm, dtm = write_tif(tmp_path / "dsm.tif", DSM), write_tif(tmp_path / "dtm.tif", wrong)
    for given in (f"{dsm}#dtm={dtm}", tmp_path):
        with pytest.raises(InputError, match=r"dtm.tif is not the ground of .*dsm.tif"):
            Scene.open(lidar=given)
    assert "does not fit" in Scene.open(lidar=dsm).notes[0]
    assert np.abs(as_read(dsm) - CHM).mean() < 0.3


def test_names_alone_lose_no_tile_and_a_damaged_neighbour_stops_nothing(tmp_path):
    write_tif(tmp_path / "x/north_slope.tif", CHM)
    write_tif(tmp_path / "x/valley.tif", CHM, TRANSFORM @ Affine.translation(84, 0))
    assert len(Scene.open(lidar=tmp_path / "x").tiles) == 2
    (tmp_path / "dtm.tif").write_text("cut short")
    scene = Scene.open(lidar=write_tif(tmp_path / "dsm.tif", DSM))
    assert "Left out a ground model" in scene.notes[0]


KINDS = {
    "canopy, named as a surface": ("dsm.tif", CHM, None, "above-ground"),
    "crowns, and 0 as nodata": ("a.tif", CHM * (STAND.owner > 0), 0, "above-ground"),
    "crowns, and NaN": ("a.tif", np.where(STAND.owner, CHM, np.nan), None, "above-ground"),
    "ground at 4 m, named as a canopy": ("chm.tif", CHM + 4, None, "surface"),
    "ground at 2 m": ("a.tif", CHM + 2, None, "surface"),
    "a polder": ("a.tif", CHM - 3, None, "surface"),
    "a shore": ("a.tif", CHM + np.linspace(-5, 15, 84).clip(0), None, "surface"),
    "a warehouse": ("a.tif", np.where(np.arange(84) > 20, 9, CHM), None, "above-ground"),
    "trees in maize": ("chm.tif", CHM.clip(2.5), None, "above-ground"),
}


@pytest.mark.parametrize("case", KINDS)
def test_open_ground_tells_what_a_raster_holds(tmp_path, case):
    name, values, nodata, kind = KINDS[case]
    lidar = Scene.open(lidar=write_tif(tmp_path / "x" / name, values, nodata=nodata)).lidar
    assert kind_of(lidar) == kind


@needs_data
def test_no_real_canopy_is_taken_for_a_surface_whatever_its_name():
    for path in (DATA / "idtrees/chm").iterdir():
        with rasterio.open(path) as plot:
            assert kind_of(Scene.open(lidar=plot.read(1)).lidar) != "surface", path


def test_estimated_ground_follows_hills_however_they_are_cut(tmp_path):
    trees, (row, col) = stand(180, 204).heights, np.indices((180, 204))
    dsm = (trees + 25 * np.sin(col / 35) * np.cos(row / 45)).astype("float32")
    found = as_read(write_tif(tmp_path / "a.tif", dsm))
    assert np.percentile(np.abs(found - trees), 99) < 1 and abs(found.max() - trees.max()) < 1
    write_tif(tmp_path / "cut/a.tif", dsm[:, 77:], TRANSFORM @ Affine.translation(77, 0))
    write_tif(tmp_path / "cut/b.tif", dsm[:, :77])
    scene = Scene.open(lidar=tmp_path / "cut")
    view = Sensor.of(scene).view(scene)
    np.testing.assert_array_equal(np.hstack([heights(view, 1), heights(view, 0)]), found)


def test_fine_pixels_and_undeclared_zeros_do_not_cut_trees_short(tmp_path):
    fine = stand(24, 36, pixel=0.05).heights
    drone = write_tif(tmp_path / "a.tif", fine + 200, TRANSFORM @ Affine.scale(0.05))
    assert np.abs(as_read(drone) - fine).max() < 0.3
    flown = np.indices(CHM.shape).sum(axis=0) > 40
    collared = write_tif(tmp_path / "b.tif", (CHM + 200) * flown)
    assert np.abs(as_read(collared) - CHM * flown).max() < 0.3


@pytest.mark.parametrize("trained_on", [CHM, DSM], ids=["canopy", "surface"])
def test_a_model_reads_either_kind_as_heights(tmp_path, trained_on):
    sensor = Sensor.of(Scene.open(lidar=write_tif(tmp_path / "a.tif", trained_on)))
    write_tif(tmp_path / "x/dtm.tif", DTM)
    for name, values, within in (("b", CHM, 0), ("c", CHM + 4, 0.2), ("x/dsm", DSM, 1e-3)):
        view = sensor.conform(Scene.open(lidar=write_tif(tmp_path / f"{name}.tif", values)))
        np.testing.assert_allclose(heights(view), CHM, atol=within)


@pytest.mark.parametrize(
    ("values", "fill"),
    [(CHM, -99), (CHM + 300, 32767), (CHM.round().astype("uint8"), 255)],
    ids=["canopy", "surface", "bytes"],
)
def test_fill_that_is_not_declared_is_no_height(tmp_path, values, fill):
    flown = np.indices(CHM.shape)[0] > 2
    scene = Scene.open(lidar=write_tif(tmp_path / "a.tif", np.where(flown, values, fill)))
    block = Sensor.of(scene).view(scene).read(0, scene.tiles[0].grid.window)
    np.testing.assert_array_equal(block.valid, flown)
    assert np.abs(block.lidar[0] - CHM)[flown].max() < 0.6


def test_heights_that_are_stretched_over_a_byte_keep_their_top():
    scene = Scene.open(lidar=(255 * CHM / CHM.max()).round().astype("uint8"))
    assert scene.read(0, scene.tiles[0].grid.window).valid.all()


def test_two_surveys_of_one_ground_stop_but_a_patch_does_not(tmp_path):
    write_tif(tmp_path / "chm_2012.tif", CHM / 2)
    write_tif(tmp_path / "chm_2023.tif", CHM)
    with pytest.raises(InputError, match=r"2012.tif and .*2023.tif give the same ground different"):
        Scene.open(lidar=tmp_path)
    write_tif(tmp_path / "chm_2012.tif", np.where(STAND.owner == 1, np.nan, CHM / 2))
    assert len(Scene.open(lidar=tmp_path).tiles) == 2


def test_heights_in_undeclared_feet_stop_a_model_of_metres(tmp_path):
    sensor, feet = Sensor.of(Scene.open(lidar=CHM)), write_tif(tmp_path / "a.tif", CHM / 0.3048)
    for given in (feet, CHM * 100):
        with pytest.raises(InputError, match=r"states no unit.*#z-unit=ft.*#z-unit=m"):
            sensor.conform(Scene.open(lidar=given))
    told = sensor.conform(Scene.open(lidar=f"{feet}#z-unit=ft"))
    np.testing.assert_allclose(heights(told), CHM, atol=1e-3)
    of_giants = Sensor.of(Scene.open(lidar=feet))
    for model, given in ((sensor, f"{feet}#z-unit=m"), (of_giants, feet)):
        assert heights(model.conform(Scene.open(lidar=given))).max() > 70


def test_a_model_of_raw_elevations_refuses_a_canopy_model():
    with pytest.raises(InputError, match=r"heights above ground, but .* elevations, from 2\d\d m"):
        Sensor.of(Scene.open(lidar=DSM), "raw").conform(Scene.open(lidar=CHM))
    by_the_sea = Sensor.of(Scene.open(lidar=CHM + 2), "raw")
    np.testing.assert_array_equal(heights(by_the_sea.conform(Scene.open(lidar=CHM))), CHM)


def test_a_closed_wood_among_fields_hides_its_ground(tmp_path):
    from_top = np.hypot(*(np.indices((240, 240)) - 120))
    hill = 300 + 30 * np.exp(-((from_top / 70) ** 2))
    closed = np.where(from_top < 100, 15 + 0.3 * stand(240, 240, spacing=6).heights.clip(12), 0)
    wooded = Scene.open(lidar=write_tif(tmp_path / "a.tif", hill + closed))
    with pytest.raises(InputError, match=r"shows no ground.*#dtm="):
        Sensor.of(Scene.open(lidar=CHM)).conform(wooded)
    parkland = write_tif(tmp_path / "b.tif", hill + stand(240, 240).heights)
    assert not hides_ground(Scene.open(lidar=parkland).lidar)


def test_a_stated_kind_holds_for_later_scenes():
    scene = Scene.open(lidar=CHM + 4)
    sensor = Sensor.of(scene, "above-ground")
    np.testing.assert_array_equal(heights(sensor.conform(scene)), CHM + 4)
    with pytest.raises(InputError, match="holds elevations"):
        sensor.conform(Scene.open(lidar=DSM))


@pytest.mark.parametrize("given", ["dsm.tif", "a.tif"])
def test_levelled_heights_travel_to_other_processes(tmp_path, given):
    for name, values in (("a", DSM), ("dsm", DSM), ("dtm", np.where(STAND.owner, np.nan, DTM))):
        write_tif(tmp_path / f"{name}.tif", values)
    scene = Scene.open(lidar=tmp_path / given)
    view = Sensor.of(scene).view(scene)
    here, sent = heights(view), pickle.loads(pickle.dumps(view))
    np.testing.assert_array_equal(heights(sent), here)
    assert sent.key == view.key


def test_earlier_models_and_raw_ones_keep_their_own_reading(tmp_path):
    dsm, dtm = write_tif(tmp_path / "dsm.tif", DSM), write_tif(tmp_path / "dtm.tif", DTM)
    alone = Scene.open(lidar=DSM)
    earlier = replace(Sensor.of(alone), plain_heights=True, judges_heights=False, ground_side=15)
    np.testing.assert_array_equal(
        heights(earlier.conform(Scene.open(lidar=dsm))), DSM - opened(DSM, 15)
    )
    hinted, raw = Scene.open(lidar=f"{dsm}#dtm={dtm}"), Sensor.of(alone, "raw")
    np.testing.assert_allclose(heights(earlier.conform(hinted)), CHM, atol=1e-3)
    np.testing.assert_array_equal(heights(raw.conform(Scene.open(lidar=dsm))), DSM)
    with pytest.raises(InputError, match="#dtm= would have no effect"):
        raw.conform(hinted)


def test_named_bands_pair_by_name_and_the_highest_leads(tmp_path):
    bands = {"min": 0 * CHM, "max": CHM, "mean": CHM / 2}  # as PDAL writes them
    scene = Scene.open(lidar=with_names(tmp_path / "x/a.tif", **bands))
    other = with_names(tmp_path / "x/b.tif", **dict(reversed(bands.items())))
    sensor, window = Sensor.of(scene), scene.tiles[0].grid.window
    for view in (scene.view, sensor.conform(Scene.open(lidar=other))):
        np.testing.assert_array_equal(view.read(0, window).lidar, [CHM, 0 * CHM, CHM / 2])
    tiles = Scene.open(lidar=tmp_path / "x")
    np.testing.assert_array_equal(tiles.read(0, window).lidar, tiles.read(1, window).lidar)
    earlier = replace(sensor, plain_heights=True, judges_heights=False, lidar_names=())
    np.testing.assert_array_equal(earlier.conform(scene).read(0, window).lidar, [*bands.values()])


def test_a_model_cannot_learn_from_two_sizes_of_pixel(tmp_path):
    write_tif(tmp_path / "a.tif", STAND.cube, TRANSFORM @ Affine.scale(0.5))
    write_tif(tmp_path / "b.tif", STAND.cube, TRANSFORM @ Affine.scale(2))
    scene = Scene.open(tmp_path)
    with pytest.raises(InputError, match=r"b.tif has pixels of 2 m.* 0.5 m"):
        Sensor.of(scene).view(scene)


def test_heights_without_lidar_are_refused_unless_they_come_from_a_config(tmp_path):
    scene, labels = Scene.open(STAND.cube), 1 + (STAND.owner > 0)
    for command in (inspect, train):
        with pytest.raises(InputError, match="--heights surface would have no effect"):
            command(scene, labels, heights="surface")
    (tmp_path / "config.toml").write_text('heights = "surface"\nsplit = "none"\nmax_steps = 1')
    assert train(scene, labels, config=tmp_path / "config.toml").sensor.sources == ["hsi"]
