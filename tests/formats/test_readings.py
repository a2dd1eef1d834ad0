"""Ordinary cubes that could be read in more than one way, and the hints that choose."""

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from helpers import CRS, TRANSFORM, simulated, whole, write_envi, write_tif
from PIL import Image

from qiemamba import Scene, Source
from qiemamba.errors import InputError
from qiemamba.scene.sensor import Sensor

CUBE = simulated(12, 18, 5)[0].astype("uint16")
CENTRES = [475, 560, 668, 717, 842]
EAST = TRANSFORM @ Affine.translation(18, 0)
BORDER = np.zeros((12, 18), bool)
BORDER[:, :4] = True


def tagged(path, values=CUBE, names=None, band_tags=(), domain=None, **tags):
    with rasterio.open(write_tif(path, values), "r+") as dataset:
        dataset.update_tags(ns=domain, **tags)
        if names:
            dataset.descriptions = names
        for band, own in enumerate(band_tags, 1):
            dataset.update_tags(band, **own)
    return path


def as_the_model_reads(trained_on, given):
    view = Sensor.of(Scene.open(trained_on)).conform(Scene.open(given))
    return view.read(0, view.tiles[0].grid.window).hsi


def paged(path, pages, **options):
    first, *rest = map(Image.fromarray, map(np.ascontiguousarray, pages))
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def test_each_page_of_a_tiff_is_a_band_unless_it_is_a_preview(tmp_path):
    scene = Scene.open(paged(tmp_path / "a.tif", [*CUBE, CUBE[0, ::2, ::2]]))
    np.testing.assert_array_equal(whole(scene)[0], CUBE)
    assert "smaller pages of a.tif: 6" in " ".join(scene.notes)
    with pytest.raises(InputError, match="GTIFF_DIR:2"):
        Scene.open(paged(tmp_path / "b.tif", [CUBE[0, ::2, ::2], *CUBE]))


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_an_array_that_tifffile_cut_into_pages_is_whole_again(tmp_path, axes):
    array = CUBE.transpose(axes)
    path = paged(tmp_path / "a.tif", array, description=f'{{"shape": {list(array.shape)}}}')
    np.testing.assert_array_equal(whole(Scene.open(path))[0], CUBE)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
@pytest.mark.parametrize("bands", [5, 40])
def test_the_values_of_a_bare_array_show_its_band_axis(tmp_path, order, axes, bands):
    cube = simulated(12, 12, bands)[0]
    np.save(tmp_path / "a.npy", np.asarray(cube.transpose(axes), order=order))
    np.testing.assert_array_equal(whole(Scene.open(tmp_path / "a.npy"))[0], cube)


@pytest.mark.parametrize(
    "declared",
    [
        {"names": [f"{nm}.0" for nm in CENTRES]},
        {"names": [f"X{nm}" for nm in CENTRES]},
        {"names": [f"{nm / 1000} µm".replace(".", ",") for nm in CENTRES]},
        {"names": [f"Band {n} - {nm - 10}-{nm + 10} nm" for n, nm in enumerate(CENTRES)]},
        {"band_tags": [{"WavelengthMin": nm - 9, "WavelengthMax": nm + 9} for nm in CENTRES]},
        {"domain": "ENVI", "wavelength": f"{{{str(CENTRES)[1:-1]}}}"},
        {"wavelengths": str(CENTRES)},
    ],
)
def test_wavelengths_are_found_wherever_a_tiff_keeps_them(tmp_path, declared):
    assert Scene.open(tagged(tmp_path / "a.tif", **declared)).bands.kept_nm == CENTRES


def test_wavelengths_come_from_the_table_of_prismaread(tmp_path):
    rows = "".join(f"{n} {n + 3} {nm} 11.3\n" for n, nm in enumerate(CENTRES, 1))
    (tmp_path / "a.wvl").write_text(f'"band" "orband" "wl" "fwhm"\n{rows}')
    assert Scene.open(tagged(tmp_path / "a.tif")).bands.kept_nm == CENTRES
    resaved = "".join(f'{n},"{nm:,.1f}",11.3\n' for n, nm in enumerate(np.add(CENTRES, 900)))
    (tmp_path / "a.wvl").write_text(f"PRISMA\nBand,WL,FWHM\n,nm,nm\n{resaved}")
    assert Scene.open(tmp_path / "a.tif").bands.kept_nm == [nm + 900 for nm in CENTRES]
    (tmp_path / "a.wvl").write_text(f"band,wl,fwhm\n0,,11.3\n{resaved.partition(chr(10))[2]}")
    with pytest.raises(InputError, match="does not list the 5 wavelengths"):
        Scene.open(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("driver", "data", "named"), [("RRASTER", "grd", "gri"), ("SAGA", "sdat", "sgrd")]
)
def test_either_file_of_a_pair_names_its_grid(tmp_path, driver, data, named):
    write_tif(tmp_path / f"a.{data}", CUBE[0], driver=driver)
    np.testing.assert_array_equal(whole(Scene.open(tmp_path / f"a.{named}"))[0], CUBE[:1])


def test_the_masks_of_an_earth_engine_download_are_no_bands(tmp_path):
    names = ["B2", "B3", "FILL_MASK", "CLOUDLESS_MASK", "CLOUD_PROB"]
    assert Scene.open(tagged(tmp_path / "a.tif", names=names)).bands.kept == (0, 1)


def test_counts_and_years_are_no_wavelengths(tmp_path):
    counts = write_envi(tmp_path / "a.img", CUBE, extra="wavelength = {1, 2, 3, 4, 5}")
    years = tagged(tmp_path / "b.tif", names=["2001", "2005", "2010", "2015", "2020"])
    assert Scene.open(counts).bands.kept_nm is None and Scene.open(years).bands.kept_nm is None


def test_a_thermal_band_in_micrometres_comes_last(tmp_path):
    names = ["475 nm", "560 nm", "668 nm", "842 nm", "11 um"]
    assert Scene.open(tagged(tmp_path / "a.tif", names=names)).bands.kept_nm[-1] == 11_000


def test_the_bands_of_a_multispectral_sensor_are_never_invented(tmp_path):
    learned = write_tif(tmp_path / "a.tif", CUBE, wavelengths=CENTRES)
    similar = write_tif(tmp_path / "b.tif", CUBE, wavelengths=[450, 560, 650, 730, 840])
    np.testing.assert_array_equal(as_the_model_reads(learned, similar), CUBE)
    lacking = write_tif(tmp_path / "c.tif", CUBE[[0, 1, 2, 4]], wavelengths=[475, 560, 680, 842])
    with pytest.raises(InputError, match="717 to 717 nm"):
        as_the_model_reads(learned, lacking)


def test_a_broad_band_from_narrow_ones_stays_clear_of_its_neighbours(tmp_path):
    narrow = np.arange(440, 900, 5)
    steps = np.abs(np.subtract.outer(narrow, CENTRES)).argmin(axis=1)
    learned = write_tif(tmp_path / "a.tif", CUBE, wavelengths=CENTRES)
    given = write_tif(tmp_path / "b.tif", CUBE[steps], wavelengths=narrow)
    np.testing.assert_allclose(as_the_model_reads(learned, given), CUBE, rtol=1e-5)


def test_the_dates_of_a_stack_stay_apart(tmp_path):
    dates = np.concatenate([CUBE, CUBE + 500])
    learned = write_tif(tmp_path / "a.tif", dates, wavelengths=CENTRES * 2)
    given = write_tif(tmp_path / "b.tif", dates, wavelengths=np.add(CENTRES * 2, 1))
    np.testing.assert_array_equal(as_the_model_reads(learned, given), whole(Scene.open(learned))[0])


@pytest.mark.parametrize("fill", [-1, -999, -0.005, 9999, 65535])
def test_a_border_of_one_odd_value_is_fill(tmp_path, fill):
    path = write_tif(tmp_path / "a.tif", np.where(BORDER, fill, CUBE.astype("float32")))
    np.testing.assert_array_equal(whole(Scene.open(path))[2], ~BORDER)


@pytest.mark.parametrize(("border", "name"), [(65535, None), (700, "Alpha"), (700, "dataMask")])
def test_an_unmarked_alpha_band_hides_the_border(tmp_path, border, name):
    values = np.concatenate([np.where(BORDER, border, CUBE), [~BORDER * 65535]]).astype("uint16")
    path = tagged(tmp_path / "a.tif", values, name and [*"vwxyz", name])
    np.testing.assert_array_equal(whole(Scene.open(path))[2], ~BORDER)


def test_infrared_that_is_marked_as_alpha_is_found_at_the_edge_of_a_tile(tmp_path):
    values = np.zeros((4, 320, 320), "uint8")
    values[:, :, :30] = np.random.default_rng(0).integers(1, 255, (4, 320, 30))
    assert Scene.open(write_tif(tmp_path / "a.tif", values)).bands.count == 4


def test_a_saturated_byte_is_no_hole(tmp_path):
    values = np.where(BORDER, 255, CUBE[:3] // 20).astype("uint8")
    values[0, 5, 9] = 255
    path = write_tif(tmp_path / "a.tif", values, nodata=255)
    np.testing.assert_array_equal(whole(Scene.open(path))[2], ~BORDER)


def test_bands_of_flags_are_no_features(tmp_path, caplog):
    caplog.set_level("INFO")
    scene = Scene.open(tagged(tmp_path / "a.tif", names=["B2", "B3", "B4", "SCL", "QA60"]))
    assert scene.bands.kept == (0, 1, 2) and "SCL, QA60" in caplog.text


def test_a_band_that_one_tile_lacks_costs_no_ground(tmp_path):
    for tile in range(3):
        values = CUBE.astype("float32")
        values[2] = np.nan if tile == 1 else values[2]
        write_tif(tmp_path / f"{tile}.tif", values, TRANSFORM @ Affine.translation(18 * tile, 0))
    assert whole(Scene.open(tmp_path), 1)[2].all()


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_tiles_in_different_units_stop(tmp_path, dtype):
    write_tif(tmp_path / "a.tif", CUBE.astype(dtype))
    write_tif(tmp_path / "b.tif", (CUBE / 10_000).astype("float32"), EAST)
    with pytest.raises(InputError, match="different units"):
        Scene.open(tmp_path)
    with rasterio.open(tmp_path / "a.tif", "r+") as dataset:
        dataset.scales = [1e-4] * len(CUBE)
    np.testing.assert_allclose(*(whole(Scene.open(tmp_path), tile)[0] for tile in (0, 1)), 1e-5)


@pytest.mark.parametrize(("true", "wrong"), [("bands = 5", "bands = 4"), ("type = 2", "type = 1")])
def test_a_header_that_describes_too_little_stops(tmp_path, true, wrong):
    header = write_envi(tmp_path / "a.img", CUBE, "bil")
    header.write_text(header.read_text().replace(true, wrong))
    with pytest.raises(InputError, match="more than its header describes"):
        Scene.open(header)


def test_a_suffix_tells_the_interleave_that_a_header_omits(tmp_path):
    header = write_envi(tmp_path / "a.bil", CUBE, "bil")
    header.write_text(header.read_text().replace("interleave = bil", ""))
    np.testing.assert_array_equal(whole(Scene.open(header))[0], CUBE)


def test_a_dataset_with_a_variable_for_each_band_is_a_cube():
    names = ("blue", "green", "red", "nir", "scl")
    data = xarray.Dataset({name: (("y", "x"), v) for name, v in zip(names, CUBE, strict=True)})
    scene = Scene.open(data)
    assert scene.bands.names == names[:4] and (whole(scene)[0] == CUBE[:4]).all()


def test_a_stated_scale_takes_the_declared_offset_along(tmp_path):
    with rasterio.open(write_tif(tmp_path / "a.tif", CUBE), "r+") as dataset:
        dataset.scales, dataset.offsets = [1e-4] * 5, [-0.01] * 5
    hsi = whole(Scene.open(f"{tmp_path}/a.tif#scale=1"))[0]
    np.testing.assert_allclose(hsi, CUBE - 100.0, atol=1e-3)


NAMED = xarray.DataArray(CUBE.transpose(1, 2, 0), dims=("y", "x", "band"))


@pytest.mark.parametrize(
    ("data", "hint"),
    [
        (CUBE[0], {"band_axis": 2}),
        (CUBE, {"band_axis": 3}),
        (NAMED, {"band_axis": 0}),
        (CUBE, {"crs": CRS}),
        (NAMED, {"name": "reflectance"}),
    ],
)
def test_a_hint_that_cannot_apply_is_refused(data, hint):
    with pytest.raises(InputError, match="#"):
        Scene.open(Source(data, **hint))


def test_a_hint_for_what_happens_anyway_is_no_error(tmp_path):
    path = write_tif(tmp_path / "a.tif", CUBE)
    hints = f"#band-axis=0#scale=1#clouds=keep#crs={CRS}#bands=1-5"
    for given in (Source(NAMED, band_axis=2), Source(NAMED, band_axis=-1), f"{path}{hints}"):
        np.testing.assert_array_equal(whole(Scene.open(given))[0], CUBE)
