"""Sensors' products, simulated from their published layouts."""

import gzip
import pickle
import shutil

import h5py
import numpy as np
import pytest
import rasterio
from formats.products import (
    BANDS,
    CLOUD,
    PACKED,
    PRODUCTS,
    REFLECTANCE,
    TRUTH,
    UTM_30,
    WAVELENGTHS,
    flags,
)
from helpers import DATA, needs_data, whole, write_envi, write_tif

import qiemamba
from qiemamba import Scene
from qiemamba.errors import InputError


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "delivery").mkdir()
    return tmp_path / "delivery"


@pytest.mark.parametrize("sensor", PRODUCTS)
def test_a_product_opens_alike_however_it_is_named(folder, sensor):
    product = PRODUCTS[sensor](folder)
    archive = shutil.make_archive(folder, "zip", folder.parent, folder.name)
    good = np.delete(np.arange(BANDS), product.bad)
    clear = flags(CLOUD) * product.cloudy == 0
    for given in (product.image, folder, archive, *(folder / way for way in product.other_ways)):
        scene = pickle.loads(pickle.dumps(Scene.open(given)))
        (tile,), (hsi, _, valid) = scene.tiles, whole(scene)
        assert tile.grid.transform.almost_equals(product.transform, 1e-9)
        assert rasterio.CRS.from_wkt(tile.grid.crs) == product.crs
        np.testing.assert_allclose(scene.bands.kept_nm, WAVELENGTHS[good])
        np.testing.assert_array_equal(valid, clear)
        np.testing.assert_allclose(hsi[:, clear], REFLECTANCE[good][:, clear], atol=1e-5)
        assert any("Masked 12 pixels" in note for note in scene.notes) == product.cloudy
    assert whole(Scene.open(f"{folder}#clouds=keep"))[2].all()


@pytest.mark.parametrize("sensor", PRODUCTS)
def test_a_product_is_learned_and_mapped_in_its_place(folder, tmp_path, sensor):
    product = PRODUCTS[sensor](folder)
    labels = write_tif(tmp_path / "labels.tif", TRUTH, product.transform, product.crs)
    scene = Scene.open(folder)
    qiemamba.train(scene, labels, model="svm", split="none").predict(scene, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as mapped:
        assert mapped.crs == product.crs
        assert mapped.transform.almost_equals(product.transform, 1e-9)
        codes = mapped.read(1, masked=True)
    np.testing.assert_array_equal(codes.mask, flags(CLOUD) * product.cloudy)
    assert (codes == TRUTH).mean() > 0.97


def test_a_name_selects_one_array_with_its_own_metadata(folder):
    swir = Scene.open(f"{PRODUCTS['prisma'](folder).image}#SWIR_Cube#clouds=keep#bands=2-6")
    np.testing.assert_allclose(swir.bands.kept_nm, WAVELENGTHS[5:])
    np.testing.assert_allclose(whole(swir)[0], REFLECTANCE[5:], atol=1e-5)
    assert swir.tiles[0].grid.transform == UTM_30
    errors = Scene.open(f"{PRODUCTS['tanager'](folder).image}#surface_reflectance_uncertainty")
    assert errors.bands.count == BANDS and errors.tiles[0].grid.transform == UTM_30
    assert whole(errors)[0].max() < 0.02
    emit = PRODUCTS["emit"](folder).image
    heights = whole(Scene.open(f"{emit}#clouds=keep", f"{emit}#elev"))[1]
    np.testing.assert_array_equal(heights[0], TRUTH * 100.0)


def test_ground_outside_an_emit_swath_is_nodata_and_a_cropped_swath_stops(folder):
    image = PRODUCTS["emit"](folder).image
    with h5py.File(image, "r+") as file:
        file["location/glt_x"][:, :3] = 0
    valid = whole(Scene.open(f"{image}#clouds=keep"))[2]
    assert not valid[:, :3].any() and valid[:, 3:].all()
    with h5py.File(image, "r+") as file:
        file["location/glt_x"][5, 5] = 900
    with pytest.raises(InputError, match="points outside its swath"):
        whole(Scene.open(image))


def test_a_pixel_that_one_prisma_detector_missed_is_nodata(folder):
    image = PRODUCTS["prisma"](folder).image
    with h5py.File(image, "r+") as file:
        file["HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/VNIR_Cube"][:, :, 0] = 0
    valid = whole(Scene.open(f"{image}#clouds=keep"))[2]
    assert not valid[:, 0].any() and valid[:, 1:].all()


def test_a_swath_is_read_as_stored(folder):
    scene = Scene.open(f"{PRODUCTS['tanager'](folder, 'basic').image}#clouds=keep")
    assert not scene.tiles[0].grid.placed
    np.testing.assert_array_equal(whole(scene)[0], np.delete(REFLECTANCE, 7, 0))


def test_desis_without_its_header_takes_the_xml(folder):
    image = PRODUCTS["desis"](folder).image
    image.with_suffix(".hdr").unlink()
    scene = Scene.open(folder)
    assert scene.scale == 0.0001 and scene.bands.kept_nm == WAVELENGTHS.tolist()


def test_enmap_at_level_1b_is_refused(folder):
    image = PRODUCTS["enmap"](folder).image
    image.unlink()
    write_tif(image.with_stem(f"{image.stem}_VNIR"), PACKED[:4], UTM_30)
    write_tif(image.with_stem(f"{image.stem}_SWIR"), PACKED[4:], UTM_30)
    for given in (folder, *folder.rglob("*METADATA.XML")):
        with pytest.raises(InputError, match="level 1C or 2A"):
            Scene.open(given)


@pytest.mark.parametrize(
    ("granule", "mask"),
    [
        ("RFL_001_20240101T120000_2400101_001", "MASK_002_20240101T120000_2400101_001"),
        ("RFL_002_20240101T120000", "MASK_003_20240101T120000"),
        ("RFL_002_20240101T120000", "MASK_002_20240101T120000_2400101_001"),
    ],
)
def test_emit_finds_its_mask_by_the_time_stamp(folder, granule, mask):
    image = PRODUCTS["emit"](folder).image
    valid = whole(Scene.open(image))[2]
    image = image.rename(folder / f"EMIT_L2A_{granule}.nc")
    mask = next(folder.glob("*MASK*")).rename(folder / f"EMIT_L2A_{mask}.nc")
    np.testing.assert_array_equal(whole(Scene.open(image))[2], valid)
    (folder / "masks").mkdir()
    mask = mask.rename(folder / "masks" / mask.name)
    np.testing.assert_array_equal(whole(Scene.open([image, mask]))[2], valid)
    alone = Scene.open(image)
    assert whole(alone)[2].sum() > valid.sum() and "has no mask" in " ".join(alone.notes)


def test_side_layers_of_envi_deliveries_are_no_tiles(folder):
    for name in ("ang20240101t120000_rfl_img", "ang20240101t120000_rdn_obs_ort", "DARKREF_a.raw"):
        write_envi(folder / name, PACKED)
    assert [tile.name[-7:] for tile in Scene.open(folder).tiles] == ["rfl_img"]


@needs_data
def test_real_enmap_metadata_describes_an_image(folder):
    (packed,) = (DATA / "formats/enmap").glob("*.gz")
    (folder / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    values = np.random.default_rng(0).integers(1, 5000, (218, 4, 5), "int16")
    write_tif(folder / packed.stem.replace("METADATA.XML", "SPECTRAL_IMAGE.TIF"), values)
    scene = Scene.open(folder / packed.stem)
    assert scene.bands.kept_nm[0] == 423.03 and len(scene.bands.kept) == 218
    assert scene.scale == 0.0001


@needs_data
def test_a_real_emit_crop_keeps_its_rows():
    (path,) = (DATA / "formats/emit").glob("*.nc")
    with h5py.File(path) as file:
        stored = file["reflectance"][()]
    np.testing.assert_array_equal(whole(Scene.open(path))[0], stored.transpose(2, 0, 1))
