"""Cubes as they are delivered. Each form must give the clean file's values."""

import h5py
import numpy as np
import pytest
import rioxarray
import scipy.io
from affine import Affine
from helpers import DATA, TRANSFORM, X, Y, needs_data, simulated, whole, write_envi, write_tif
from hypothesis import given
from hypothesis import strategies as st

from qiemamba import Scene, Source, inspect
from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.geo.mirror import mirror_sources

CUBE, HEIGHTS, TRUTH = simulated(9, 13, 7)


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
    return path


def saved(path, save, content):
    save(path, content)
    return path


def south_up(rows):
    return Affine(1, 0, X, 0, 1, Y - rows)


FORMS = {
    "striped": lambda f, c: write_tif(f / "a.tif", c),
    "banded": lambda f, c: write_tif(f / "é [1] #2.TIF", c, interleave="band", compress="lzw"),
    "tiled": lambda f, c: write_tif(f / "a.tif", c, tiled=True, blockxsize=16, blockysize=16),
    "float": lambda f, c: write_tif(f / "a.tif", c.astype("float64"), nodata=np.nan),
    "south-up": lambda f, c: write_tif(f / "a.tif", c[:, ::-1], south_up(c.shape[1])),
    "turned": lambda f, c: write_tif(
        f / "a.tif", c.swapaxes(1, 2), TRANSFORM @ Affine.permutation()
    ),
    "bsq": lambda f, c: write_envi(f / "a", c),
    "bil": lambda f, c: write_envi(f / "a.raw", c, "bil", ">", 33, f / "a.raw.hdr"),
    "bip": lambda f, c: write_envi(f / "a.img", c, "bip", header=f / "a.HDR"),
    "envi data": lambda f, c: write_envi(f / "a.dat", c).with_suffix(".dat"),
    "folder": lambda f, c: write_envi(f / "cubes" / "a", c).parent,
    "npy first": lambda f, c: saved(f / "a.npy", np.save, c),
    "npy fortran": lambda f, c: saved(
        f / "a.npy", np.save, np.asfortranarray(np.moveaxis(c, 0, 2))
    ),
    "mat": lambda f, c: saved(
        f / "a.mat", scipy.io.savemat, {"s": {"x": np.moveaxis(c, 0, 2)}, "n": 3}
    ),
    "mat 7.3": lambda f, c: save_v73(f / "a.mat", x=np.moveaxis(c, 0, 2), n=np.ones((1, 4))),
    "array": lambda f, c: np.moveaxis(c, 0, 2),
    "xarray": lambda f, c: rioxarray.open_rasterio(write_tif(f / "a.tif", c)),
}


@pytest.mark.parametrize("form", FORMS)
@given(rows=st.integers(2, 20), more=st.integers(1, 9), seed=st.integers(0, 99))
def test_the_same_ground_in_any_form_is_the_same_scene(tmp_path_factory, form, rows, more, seed):
    (folder := tmp_path_factory.mktemp("form")).joinpath("cubes").mkdir()
    cube, heights, _ = simulated(rows, rows + more, 31, seed)
    scene = Scene.open(FORMS[form](folder, cube), write_tif(folder / "chm.tif", heights))
    block, pad = scene.read(0, Window(0, 0, *heights.shape), 2), ((0, 0), (2, 2), (2, 2))
    np.testing.assert_array_equal(block.hsi, np.pad(cube, pad, "symmetric"))
    np.testing.assert_array_equal(block.lidar, np.pad(heights[None], pad, "symmetric"))
    assert block.valid.all()


@given(seed=st.integers(0, 999), reach=st.integers(1, 4), share=st.floats(0.05, 0.9))
def test_mirroring_over_holes_does_not_depend_on_the_window(seed, reach, share):
    valid = np.kron(np.random.default_rng(seed).random((20, 14)) < share, np.ones((2, 3), bool))
    values, window = np.arange(valid.size).reshape(valid.shape), Window(16, 15, 6, 7)
    wide = window.grown(3 * reach)
    everywhere = values.ravel()[mirror_sources(valid, reach)]
    locally = values[wide.slices].ravel()[mirror_sources(valid[wide.slices], reach)]
    for row, col in np.argwhere(valid[window.slices]):
        seen = Window(window.row + row, window.col + col, 1, 1).grown(reach)
        np.testing.assert_array_equal(locally[seen.within(wide)], everywhere[seen.slices])
        assert valid.ravel()[everywhere[seen.slices]].all()


def test_several_variables_are_listed_and_can_be_named(tmp_path):
    cube = np.moveaxis(CUBE, 0, 2)
    scipy.io.savemat(path := tmp_path / "a.mat", {"one": cube, "s": {"two": cube + 1}})
    with pytest.raises(InputError, match=r"one \(9, 13, 7\), s.two \(9, 13, 7\).*a.mat#NAME"):
        Scene.open(path)
    np.testing.assert_array_equal(whole(Scene.open(f"{path}#s.two"))[0], CUBE + 1)


def test_labels_settle_the_band_axis_and_a_tie_stops():
    assert inspect(Scene.open(CUBE), TRUTH)["hsi"]["bands"] == 7
    with pytest.raises(InputError, match="band-axis"):
        Scene.open(CUBE[:, :7, :7], HEIGHTS[:7, :7])
    scene = Scene.open(Source(CUBE[:, :7, :7], band_axis=0), HEIGHTS[:7, :7])
    np.testing.assert_array_equal(whole(scene)[0], CUBE[:, :7, :7])


def test_envi_metadata_is_applied(tmp_path):
    cube = CUBE.copy()
    cube[:, 0, 0] = -5
    extra = (
        "BBL = {1, 1.0, 0, 1, 1, 1, 1}\ndata ignore value = -5\nReflectance Scale Factor = 1000\n"
        "wavelength units = Microns?\nwavelength = {0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.00012}"
    )
    scene = Scene.open(write_envi(tmp_path / "a", cube, extra=extra))
    hsi, _, valid = whole(scene)
    assert scene.bands.kept_nm == [400, 500, 700, 800, 900, 1000.12]
    assert np.argwhere(~valid).tolist() == [[0, 0]]
    np.testing.assert_allclose(hsi[:, 1:], np.delete(CUBE, 2, 0)[:, 1:] / 1000)


def test_short_envi_data_stops_with_both_sizes(tmp_path):
    header = write_envi(tmp_path / "a", CUBE)
    (tmp_path / "a").write_bytes(bytes(1000))
    with pytest.raises(InputError, match="1638 bytes, and it has 1000"):
        Scene.open(header)


def test_rotated_and_geographic_grids_use_the_whole_affine(tmp_path):
    rows, cols = np.indices((9, 13)) + 0.5
    turned = TRANSFORM @ Affine.rotation(30)
    fine = TRANSFORM @ Affine.translation(-10, -10) @ Affine.scale(0.1)
    eastings = np.tile((np.arange(300) + 0.5) / 10 - 10, (300, 1)).astype("float32")
    scene = Scene.open(
        write_tif(tmp_path / "a.tif", CUBE, turned), write_tif(tmp_path / "b.tif", eastings, fine)
    )
    np.testing.assert_allclose(whole(scene)[1][0], (turned @ (cols, rows))[0] - X, atol=0.06)
    degrees = write_tif(tmp_path / "c.tif", CUBE, Affine(2e-5, 0, 10, 0, -1e-5, 60), "EPSG:4326")
    assert Scene.open(degrees).tiles[0].grid.pixel_m == pytest.approx(1.113, abs=0.01)


@pytest.mark.parametrize("fill", [np.nan, np.inf, -9999, -3.4e38, 0])
def test_undeclared_fill_and_dead_bands_are_left_out(tmp_path, fill):
    cube = np.concatenate([CUBE, np.full((1, 9, 13), 7), np.full((1, 9, 13), fill)]).astype(
        "float32"
    )
    bordered = np.pad(cube, ((0, 0), (3, 3), (3, 3)), constant_values=fill)
    scene = Scene.open(write_tif(tmp_path / "a.tif", bordered))
    block = scene.read(0, Window(3, 3, 9, 13), 2)
    np.testing.assert_array_equal(block.hsi, np.pad(CUBE, ((0, 0), (2, 2), (2, 2)), "symmetric"))
    assert whole(scene)[2].sum() == 9 * 13


def test_nodata_zero_spares_a_dark_band_and_a_hint_overrules(tmp_path):
    cube = CUBE.copy()
    cube[3, :4], cube[:, 8, 0] = 0, 123
    path = write_tif(tmp_path / "a.tif", cube, nodata=0)
    assert whole(Scene.open(path))[2].all()
    assert np.argwhere(~whole(Scene.open(f"{path}#nodata=123"))[2]).tolist() == [[8, 0]]


def test_neon_water_windows_are_dropped(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("ABCD/Reflectance")
        group["Reflectance_Data"] = np.moveaxis(CUBE, 0, 2)
        group["Reflectance_Data"].attrs.update(Data_Ignore_Value=-9999.0, Scale_Factor=10000.0)
        group.attrs.update(
            Band_Window_1_Nanometers=[1340, 1445], Band_Window_2_Nanometers=[1790, 1955]
        )
        group["Metadata/Spectral_Data/Wavelength"] = [500, 900, 1400, 1600, 1800, 1900, 2100]
        group["Metadata/Ancillary_Imagery/Aspect"] = HEIGHTS
        group["Metadata/Coordinate_System/Map_Info"] = f"UTM, 1.0, 1.0, {X}, {Y}, 1.0, 1.0, 17"
        group["Metadata/Coordinate_System/EPSG Code"] = "32617"
    scene = Scene.open(tmp_path / "a.h5")
    assert scene.tiles[0].grid.transform == TRANSFORM
    np.testing.assert_allclose(whole(scene)[0], CUBE[[0, 1, 3, 6]] / 10_000)


def test_sizes_past_the_limits_are_refused(tmp_path):
    with h5py.File(tmp_path / "wide.h5", "w") as file:
        file.create_dataset("x", (2_000_000, 2_000_000, 10), "i2", chunks=(8, 8, 10))
    with h5py.File(tmp_path / "loop.h5", "w") as file:
        file["a/b"] = file.create_group("a")
    np.save(tmp_path / "bands.npy", np.zeros((2, 3, 5000), "uint8"))
    for name, what in (
        ("wide.h5", "pixels a side"),
        ("loop.h5", "nesting"),
        ("bands.npy", "bands"),
    ):
        with pytest.raises(InputError, match=f"{what}; the limit"):
            Scene.open(tmp_path / name)


@pytest.mark.parametrize("form", ["striped", "banded", "tiled", "npy first", "mat", "mat 7.3"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_file_cut_short_is_named_in_the_error(tmp_path, form, kept):
    path = FORMS[form](tmp_path, simulated(40, 50, 7)[0])
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError) as error:
        whole(Scene.open(path))
    assert path.name in str(error.value)


@needs_data
@pytest.mark.parametrize(
    ("name", "shape", "first_nm"),
    [
        ("formats/envi_bsq", (189, 25, 10), None),
        ("formats/envi_bil/ang20170323t202244_rdn_7000-7010.hdr", (425, 10, 10), 376.86),
        ("formats/mat73/muufl_crop_v73.mat", (72, 31, 20), None),
        ("muufl/hsi_crops/an_hsi_image_sub_for_demo.mat", (72, 51, 88), 367.7),
        ("muufl/hsi_crops/an_hsi_img_for_class_demo.mat", (72, 31, 20), 367.7),
        ("muufl/hsi_crops/an_hsi_img_for_tgt_det_demo.mat", (72, 36, 36), 367.7),
        ("indian_pines/Indian_pines_corrected.mat", (200, 145, 145), None),
        ("neon_sjer/SJER_052_hyperspectral.tif", (426, 40, 40), None),
    ],
)
def test_real_cubes_open(name, shape, first_nm):
    scene = Scene.open(DATA / name)
    hsi, _, valid = whole(scene)
    assert (scene.bands.count, *valid.shape) == shape
    assert valid.mean() > 0.8 and np.isfinite(hsi).all()
    assert first_nm is None or scene.bands.kept_nm[0] == pytest.approx(first_nm, abs=0.5)


@needs_data
def test_real_cubes_agree_across_formats():
    v73, v5 = "formats/mat73/muufl_crop_v73.mat", "muufl/hsi_crops/an_hsi_img_for_class_demo.mat"
    expected = np.moveaxis(scipy.io.loadmat(DATA / v5)["hsi_sub"], 2, 0)
    for name in (v73, v5):
        np.testing.assert_array_equal(whole(Scene.open(DATA / name))[0], expected)
    envi, neon = (
        Scene.open(DATA / "formats/envi_bbl/sjer.hdr"),
        Scene.open(DATA / "formats/neon_h5/ex.h5"),
    )
    assert len(envi.bands.kept) == 426 - 54
    assert neon.tiles[0].grid.aligned(envi.tiles[0].grid) == (0, 0, 30, 30)
    alike = neon.with_bands({"hsi": envi.bands})
    spectra = alike.read(0, Window(0, 0, 30, 30)).hsi * alike.scales["hsi"]
    np.testing.assert_allclose(spectra, whole(envi)[0])
    with pytest.raises(InputError, match=r"no array that fits.*\(1, 9\)"):
        Scene.open(DATA / "formats/mat73/testhdf5_7.4_GLNX86.mat")
