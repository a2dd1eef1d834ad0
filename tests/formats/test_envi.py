"""What ENVI headers declare, for raw files and for TIFFs."""

import gzip

import numpy as np
import pytest
import rasterio
from helpers import DATA, TRANSFORM, X, Y, needs_data, simulated, whole, write_envi, write_tif

from qiemamba import Scene
from qiemamba.errors import InputError

CUBE = simulated(9, 13, 5)[0]
CENTRES = [400, 500, 600, 700, 800]


def listed(values):
    return "{" + ", ".join(map(str, values)) + "}"


def test_a_script_may_write_pythons_lists_and_its_none(tmp_path):
    extra = f"wavelength = {CENTRES}\ndata ignore value = None"
    scene = Scene.open(write_envi(tmp_path / "a", CUBE, extra=extra))
    assert scene.bands.kept_nm == CENTRES and scene.cubes[0].nodata is None


def test_a_long_line_and_all_after_it_are_read(tmp_path):
    cube, centres = simulated(3, 4, 978)[0], np.linspace(379.1, 1000.3, 978)
    header = write_envi(tmp_path / "a", cube, extra="reflectance scale factor = 10000")
    first, rest = header.read_text().split("\n", 1)
    header.write_text(f"{first}\nwavelength = {listed(centres)}\n{rest}")
    scene = Scene.open(header)
    np.testing.assert_allclose(scene.bands.kept_nm, centres, atol=1e-4)
    assert scene.scale == 1e-4 and scene.tiles[0].grid.transform == TRANSFORM


@pytest.mark.parametrize(
    ("interleave", "frames", "padded_axis"),
    [("bil", "major", 1), ("bip", "major", 1), ("bsq", "major", 1), ("bsq", "major", 2),
     ("bil", "minor", 2), ("bip", "minor", 2)],
)  # fmt: skip
def test_frame_offsets_are_skipped(tmp_path, interleave, frames, padded_axis):
    extra = f"{frames} frame offsets = {{6, 2}}"
    header = write_envi(tmp_path / "a", CUBE, interleave, offset=3, extra=extra)
    stored = CUBE.transpose({"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave])
    each = stored.reshape(np.prod(stored.shape[:padded_axis]), -1)
    (tmp_path / "a").write_bytes(bytes(3) + np.pad(each, ((0, 0), (3, 1))).tobytes())
    np.testing.assert_array_equal(whole(Scene.open(header))[0], CUBE)


@pytest.mark.parametrize(
    "extra",
    [
        f"wavelengths = {listed(CENTRES)}",
        "; wavelength = {1, 2}\nWavelength = {\n400\n,500\n,600\n,700\n,800\n}",
        f"wavelength units = Wavenumber\nwavelength = {listed(1e7 / np.array(CENTRES))}",
        f"wavelength units = Angstroms\nwavelength = {listed(10 * np.array(CENTRES))}",
        f"wavelength units = Meters\nwavelength = {listed(1e-9 * np.array(CENTRES))}",
    ],
)
def test_wavelengths_come_in_nanometres(tmp_path, extra):
    assert Scene.open(write_envi(tmp_path / "a", CUBE, extra=extra)).bands.kept_nm == CENTRES


@pytest.mark.parametrize(
    "line",
    ["interleave = bis", "byte order = 2", "data type = 6", "bbl = {1, 0}", "bands = 2.5",
     "wavelength = {400, 500}", "data gain values = {a, b, c, d, e}", "data ignore value = none",
     "major frame offsets = {4}", "map info = {UTM, 1, 1, east, north, 1, 1}"],
)  # fmt: skip
def test_what_is_declared_but_not_understood_stops(tmp_path, line):
    with pytest.raises(InputError, match=rf"a\.hdr gives `{line.split(' =')[0]} = "):
        Scene.open(write_envi(tmp_path / "a", CUBE, extra=line))


def test_an_edited_header_wins_over_gdals_sidecar(tmp_path):
    path = write_tif(tmp_path / "a.img", CUBE, driver="ENVI", nodata=CUBE[0, 0, 0])
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(ns="ENVI", wavelength=listed(range(1000, 1005)), bbl="{0,1,1,1,1}")
    with rasterio.open(path) as dataset:
        dataset.stats()
    assert "1004" in (tmp_path / "a.img.aux.xml").read_text()
    write_envi(path, CUBE, extra=f"wavelength = {listed(CENTRES)}\ndata ignore value = -1")
    scene = Scene.open(path)
    assert scene.bands.kept_nm == CENTRES and whole(scene)[2].all()
    write_envi(path, CUBE)
    assert Scene.open(path).bands.kept_nm is None and whole(Scene.open(path))[2].all()


def test_a_header_describes_the_tiff_beside_it(tmp_path):
    write_tif(tmp_path / "a.tif", CUBE, None, None, compress="lzw")
    extra = f"wavelength = {listed(CENTRES)}\nbbl = {{1,0,1,1,1}}\nreflectance scale factor = 100"
    header = write_envi(tmp_path / "a.bsq", CUBE, extra=extra)
    assert Scene.open(tmp_path / "a.tif").bands.kept_nm is None  # it is the raw file's header
    (tmp_path / "a.bsq").unlink()
    for given in (tmp_path / "a.tif", header, tmp_path):
        scene = Scene.open(given)
        assert scene.bands.kept_nm == [400, 600, 700, 800]
        assert scene.tiles[0].grid.xy(0, 0) == (X, Y)
        np.testing.assert_allclose(whole(scene)[0], np.delete(CUBE, 1, 0) / 100)


def test_bad_bands_in_band_tags_are_dropped(tmp_path):
    with rasterio.open(write_tif(tmp_path / "a.tif", CUBE, wavelengths=CENTRES), "r+") as dataset:
        dataset.update_tags(2, bbl="0")
        dataset.update_tags(3, bbl="1.0")
    assert Scene.open(tmp_path / "a.tif").bands.kept == (0, 2, 3, 4)


def test_compressed_data_is_read(tmp_path):
    header = write_envi(tmp_path / "a.img", CUBE, extra="file compression = 1")
    (tmp_path / "a.img").write_bytes(gzip.compress((tmp_path / "a.img").read_bytes()))
    np.testing.assert_array_equal(whole(Scene.open(header))[0], CUBE)


@needs_data
def test_a_real_tiff_takes_its_header():
    scene = Scene.open(DATA / "formats/tiff_with_hdr")
    assert scene.scale == 1e-4 and scene.tiles[0].nodata == 15000
    assert len(scene.bands.kept) == 135 and 400 < scene.bands.kept_nm[0] < 430
