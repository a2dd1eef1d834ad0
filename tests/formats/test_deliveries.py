"""Folders as satellites, drone programs and GIS deliver them. All are simulated."""

import gzip
import shutil
import struct
import tarfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from helpers import CRS, TRANSFORM, X, Y, simulated, whole, write_envi, write_tif
from PIL import Image

from qiemamba import Scene
from qiemamba.errors import InputError
from qiemamba.scene.sensor import Sensor

CUBE = simulated(12, 18, 6)[0].astype("uint16")
CENTRES = np.linspace(450, 950, 6)
EAST = TRANSFORM @ Affine.translation(18, 0)
CLOUD = np.zeros((12, 18), bool)
CLOUD[2:4, 4:8] = True


def only_cube(given):
    scene = Scene.open(given)
    assert len(scene.tiles) == 1
    return whole(scene)[0]


def sentinel2(folder, offset):
    safe = folder / f"S2A_MSIL2A_{offset}.SAFE"
    (safe / "DATASTRIP").mkdir(parents=True)
    images = safe / "GRANULE/L2A_T17SNA/IMG_DATA"

    def write(name, metres, values):
        path = images / f"R{metres}m/T17SNA_20230501T160000_{name}_{metres}m.jp2"
        place = TRANSFORM @ Affine.scale(metres)
        write_tif(path, values, place, driver="JP2OpenJPEG", quality=100, reversible=True)

    for name, values in zip(("B02", "B03", "B04", "B08"), CUBE + offset, strict=False):
        write(name, 10, values)
        write(name, 20, values[::2, ::2])
    write("B11", 20, CUBE[4, ::2, ::2] + offset)
    write("AOT", 10, CUBE[5])
    write("TCI", 10, CUBE[:3].astype("uint8"))
    write("SCL", 20, np.where(CLOUD, 9, 4).astype("uint8")[::2, ::2])
    offsets = (f'<BOA_ADD_OFFSET band_id="{n}">{-offset}</BOA_ADD_OFFSET>' for n in range(13))
    centres = (
        f'<Spectral_Information bandId="{n}"><Wavelength><CENTRAL>{440 + 60 * n}</CENTRAL>'
        "</Wavelength></Spectral_Information>"
        for n in range(13)
    )
    (safe / "MTD_MSIL2A.xml").write_text(
        "<Product><BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
        f"{''.join(offsets) if offset else ''}{''.join(centres)}</Product>"
    )
    return safe


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("given", ["{}", "{}/MTD_MSIL2A.xml", "{}/**/*.jp2", "{}.zip"])
def test_sentinel2_gives_reflectance_before_and_after_its_offset(tmp_path, offset, given):
    safe = sentinel2(tmp_path, offset)
    shutil.make_archive(safe, "zip", tmp_path, safe.name)
    scene = Scene.open(given.format(safe))
    hsi, _, valid = whole(scene)
    assert len(scene.tiles) == 1 and scene.bands.kept_nm == [500, 560, 620, 860, 1100]
    np.testing.assert_array_equal(valid, ~CLOUD)
    np.testing.assert_allclose(hsi[:4, valid], CUBE[:4, valid] / 10_000, atol=1e-6)
    unscaled, _, valid = whole(Scene.open(f"{given.format(safe)}#clouds=keep#scale=1"))
    assert valid.all() and np.allclose(unscaled[:4], CUBE[:4])


def landsat(folder, sensor, numbers):
    product = f"{sensor}_L2SP_017035_20200501_20200820_02_T1"
    for number, values in zip(numbers, CUBE, strict=True):
        write_tif(folder / f"{product}_SR_B{number}.TIF", values + 8000, nodata=0)
    write_tif(folder / f"{product}_QA_PIXEL.TIF", np.where(CLOUD, 22280, 21824).astype("uint16"))
    for layer in ("QA_RADSAT", "ST_B10", "ST_CDIST", "SR_QA_AEROSOL"):
        write_tif(folder / f"{product}_{layer}.TIF", CUBE[0])
    terms = "REFLECTANCE_MULT_BAND_{0} = {1}\nREFLECTANCE_ADD_BAND_{0} = {2}\n"
    levels = (terms.format(n, *level) for level in ((2.75e-5, -0.2), (2e-5, -0.1)) for n in numbers)
    (folder / f"{product}_MTL.txt").write_text("".join(levels))
    return folder


def test_landsat_gives_its_reflective_bands_under_its_cloud_mask(tmp_path):
    hsi, _, valid = whole(Scene.open(landsat(tmp_path, "LC08", range(2, 8))))
    np.testing.assert_array_equal(valid, ~CLOUD)
    np.testing.assert_allclose(hsi[:, valid], (CUBE[:, valid] + 8000) * 2.75e-5 - 0.2, atol=1e-6)


def test_landsats_pair_by_colour_and_not_by_number(tmp_path):
    old = Scene.open(landsat(tmp_path / "old", "LE07", (1, 2, 3, 4, 5, 7)))
    new = landsat(tmp_path / "new", "LC08", range(2, 8))
    write_tif(new / next(new.glob("*B2.TIF")).name.replace("B2", "B1"), CUBE[5])
    block = Sensor.of(old).conform(Scene.open(new)).read(0, old.tiles[0].grid.window)
    np.testing.assert_allclose(block.hsi, whole(old)[0])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("result.tif", CUBE[:3].astype("uint8")),
        ("dsm.tif", CUBE[5]),
        ("labels.tif", CUBE[5] % 3),
        ("x_Fmask.tif", CUBE[5]),
        ("x_SCL.tif", CUBE[5]),
    ],
)
def test_what_lies_beside_band_files_is_no_band(tmp_path, name, values):
    for band, colour in enumerate(("Blue", "Green", "NIR", "Red", "RedEdge")):
        write_tif(tmp_path / f"result_{colour}.tif", CUBE[band])
    write_tif(tmp_path / name, values)
    np.testing.assert_array_equal(only_cube(tmp_path), CUBE[:5])
    assert name in " ".join(Scene.open(tmp_path).notes)


def test_a_file_that_is_named_by_itself_is_never_left_out(tmp_path):
    names = ("B2.tif", "B3.tif", "B4.tif", "ndvi.tif")
    files = [write_tif(tmp_path / name, CUBE[band]) for band, name in enumerate(names)]
    np.testing.assert_array_equal(only_cube(files), CUBE[:4])


@pytest.mark.parametrize("name", ["a_udm2.tif", "a.original.tif", "a_uncertainty.tif", "all.vrt"])
def test_layers_and_copies_with_a_cubes_bands_are_no_tiles(tmp_path, name):
    cube = write_tif(tmp_path / "a.tif", CUBE)
    rasterio.shutil.copy(cube, tmp_path / name, driver="VRT" if "vrt" in name else "GTiff")
    np.testing.assert_array_equal(only_cube(tmp_path), CUBE)


@pytest.mark.parametrize("bands", [1, 3])
def test_layers_without_wavelengths_are_no_tiles(tmp_path, bands):
    write_tif(tmp_path / "b.tif", CUBE, wavelengths=CENTRES)
    write_tif(tmp_path / "a.tif", CUBE[:bands])
    np.testing.assert_array_equal(only_cube(tmp_path), CUBE)
    write_tif(tmp_path / "a.tif", CUBE[:bands], EAST)
    with pytest.raises(InputError, match="Choose cubes of one kind"):
        whole(Scene.open(tmp_path))


def test_a_product_of_snap_is_its_folder_of_bands(tmp_path):
    (tmp_path / "p.data").mkdir()
    (tmp_path / "p.dim").write_text("<Dimap_Document/>")
    for band, centre in enumerate(CENTRES):
        header = f"wavelength = {{{centre}}}"
        write_envi(tmp_path / f"p.data/r{9 - band}.img", CUBE[[band]], order=">", extra=header)
    write_envi(tmp_path / "p.data/sun_zenith.img", CUBE[:1], order=">")
    np.testing.assert_array_equal(only_cube(tmp_path / "p.dim"), CUBE)


@pytest.mark.parametrize("names", [("B01", "B02", "B03"), ("x", "y", "z")])
def test_bands_that_were_clipped_unevenly_are_one_cube(tmp_path, names):
    write_tif(tmp_path / f"{names[0]}.tif", CUBE[0, ::6, :12:6], TRANSFORM @ Affine.scale(6))
    for band in (1, 2):
        write_tif(tmp_path / f"{names[band]}.tif", CUBE[band, :, :15])
    np.testing.assert_array_equal(only_cube(tmp_path)[1:, :, :12], CUBE[1:3, :, :12])


@pytest.mark.parametrize(
    ("suffix", "driver"), [("grd", "RRASTER"), ("pix", "PCIDSK"), ("png", "PNG")]
)
def test_a_folder_stands_for_tiles_of_any_format(tmp_path, suffix, driver):
    write_tif(tmp_path / "a.tif", CUBE[:3])
    options = {"worldfile": True} if suffix == "png" else {}
    write_tif(tmp_path / f"b.{suffix}", CUBE[:3], EAST, driver=driver, **options)
    Image.new("RGB", (4, 4)).save(tmp_path / "site.jpg")
    scene = Scene.open(tmp_path)
    np.testing.assert_array_equal(whole(scene, 1)[0], CUBE[:3])
    assert "site.jpg" in " ".join(scene.notes)


def test_pictures_named_for_their_wavelengths_are_a_cube(tmp_path):
    for centre, values in zip(CENTRES, CUBE, strict=True):
        Image.fromarray(values).save(tmp_path / f"leaf_{centre:.0f}nm.png")
    np.testing.assert_array_equal(only_cube(tmp_path), CUBE)
    assert Scene.open(tmp_path).bands.kept_nm == list(CENTRES)


def test_a_file_of_any_suffix_opens_by_name_or_by_glob(tmp_path):
    write_tif(tmp_path / "a.cube", CUBE)
    for given in ("a.cube", "*.cube"):
        np.testing.assert_array_equal(only_cube(tmp_path / given), CUBE)


def test_a_world_file_takes_the_crs_beside_it(tmp_path):
    Image.fromarray(CUBE[0]).save(tmp_path / "a.tif")
    (tmp_path / "a.tfw").write_text("1\n0\n0\n-1\n500000.5\n3999999.5\n")
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_string(CRS).to_wkt(version="WKT1_ESRI"))
    grid = Scene.open(tmp_path).tiles[0].grid
    assert grid.transform == TRANSFORM and rasterio.CRS.from_wkt(grid.crs or "").to_epsg() == 32617


def test_an_oversized_sidecar_is_refused(tmp_path):
    with (tmp_path / "a.tif.aux.xml").open("wb") as sidecar:
        write_tif(tmp_path / "b.tif", CUBE).rename(tmp_path / "a.tif")
        sidecar.truncate(65 * 2**20)
    with pytest.raises(InputError, match="bytes of metadata"):
        Scene.open(tmp_path / "a.tif")


def test_a_flipped_bit_in_a_tar_gz_is_noticed(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tarred:
        tarred.add(write_tif(tmp_path / "a.tif", CUBE), "a.tif")
    packed = bytearray(gzip.compress((tmp_path / "a.tar").read_bytes(), compresslevel=0))
    packed[packed.index(CUBE[:, 5, 5].tobytes())] ^= 1
    (tmp_path / "a.tar.gz").write_bytes(packed)
    with pytest.raises(InputError, match="CRC"):
        Scene.open(tmp_path / "a.tar.gz")


def test_folders_that_are_passed_over_are_listed(tmp_path):
    write_tif(tmp_path / "a.tif", CUBE)
    write_tif(tmp_path / "east" / "b.tif", CUBE, EAST)
    assert "takes them): east" in " ".join(Scene.open(tmp_path).notes)
    assert len(Scene.open(tmp_path / "**" / "*.tif").tiles) == 2


@pytest.mark.parametrize(
    "files",
    [
        {"a_10m": ("B2", "B3", "B4"), "a_20m": ("B5", "B6", "B7")},
        {"a_SWIR": None, "a_VNIR": None},
    ],
)
def test_files_that_hold_other_bands_of_the_same_ground_are_one_cube(tmp_path, files):
    for values, (name, bands) in zip(np.split(CUBE, 2), files.items(), strict=True):
        with rasterio.open(write_tif(tmp_path / f"{name}.tif", values), "r+") as dataset:
            dataset.descriptions = bands or [""] * 3
    np.testing.assert_array_equal(only_cube(tmp_path), CUBE)


def test_band_files_of_an_extra_source_keep_their_nodata_of_zero(tmp_path):
    for band, name in enumerate(("vv", "vh")):
        write_tif(tmp_path / "radar" / f"{name}.tif", CUBE[band] * ~CLOUD, nodata=0)
    scene = Scene.open(write_tif(tmp_path / "a.tif", CUBE), extra={"radar": tmp_path / "radar"})
    np.testing.assert_array_equal(whole(scene)[2], ~CLOUD)


def test_a_tile_without_a_crs_takes_that_of_the_others(tmp_path):
    write_tif(tmp_path / "a.tif", CUBE, crs=None)
    write_tif(tmp_path / "b.tif", CUBE, EAST)
    first, second = Scene.open(tmp_path).tiles
    assert first.grid.crs == second.grid.crs is not None
    write_tif(tmp_path / "c.tif", CUBE, crs="EPSG:32618")
    with pytest.raises(InputError, match="has no CRS"):
        Scene.open(tmp_path)


def test_a_picture_with_a_palette_gives_its_colours(tmp_path):
    picture = Image.fromarray((CUBE[:3] // 20).astype("uint8").transpose(1, 2, 0)).quantize(50)
    picture.save(tmp_path / "a.png")
    colours = np.asarray(picture.convert("RGB")).transpose(2, 0, 1)
    np.testing.assert_array_equal(only_cube(tmp_path / "a.png"), colours)


def esri_grid(folder, values):
    """One block of floats. Offsets and sizes count pairs of bytes."""
    folder.mkdir()
    rows, cols = values.shape
    header = bytearray(b"GRID1.2".ljust(308, b"\0"))
    struct.pack_into(">i", header, 16, 2)
    struct.pack_into(">2d16x5i", header, 256, 1, 1, 1, 1, cols, 1, rows)
    start = b"\0\0\x27\x0a\xff\xff".ljust(24, b"\0") + struct.pack(">i72x", 54)
    block = values.astype(">f4").tobytes()
    contents = {
        "hdr": header,
        "dblbnd": struct.pack(">4d", X, Y - rows, X + cols, Y),
        "sta": struct.pack(">4d", values.min(), values.max(), values.mean(), values.std()),
        "w001001x": start + struct.pack(">2i", 50, len(block) // 2),
        "w001001": start + struct.pack(">h", len(block) // 2) + block,
    }
    for name, content in contents.items():
        (folder / f"{name}.adf").write_bytes(content)


def test_esri_grids_are_folders_that_stand_for_files(tmp_path):
    for band in range(3):
        esri_grid(tmp_path / f"band{band + 1}", CUBE[band])
    np.testing.assert_array_equal(only_cube(tmp_path), CUBE[:3])
    (tmp_path / "a.crf").mkdir()
    with pytest.raises(InputError, match="Export it as a GeoTIFF"):
        Scene.open(tmp_path / "a.crf")


@pytest.mark.parametrize("wavelengths", [None, CENTRES])
def test_a_cube_is_never_taken_for_a_side_layer_of_its_own_extracts(tmp_path, wavelengths):
    write_tif(tmp_path / "cube.tif", CUBE)
    for band, name in enumerate(("blue", "green", "red")):
        centre = None if wavelengths is None else wavelengths[[band]]
        write_tif(tmp_path / f"{name}.tif", CUBE[band], wavelengths=centre)
    with pytest.raises(InputError, match="Choose cubes of one kind"):
        whole(Scene.open(tmp_path))


def test_a_thumbnail_does_not_hide_the_folder_beside_it(tmp_path):
    write_tif(tmp_path / "data" / "a.tif", CUBE)
    Image.new("RGB", (4, 4)).save(tmp_path / "site.jpg")
    np.testing.assert_array_equal(only_cube(tmp_path), CUBE)
