"""What a raster declares besides its pixels: its files, class names, units and place."""

import subprocess
import sys

import numpy as np
import pyogrio.raw
import pytest
import rasterio.shutil
from helpers import CRS, X, Y, simulated, whole, write_envi, write_tif
from rasterio.control import GroundControlPoint

from qiemamba import Scene, Source
from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters
from qiemamba.geo.layer import Layer

CUBE, HEIGHTS, _ = simulated(9, 13, 5)
CODES = (np.arange(9 * 13).reshape(9, 13) % 3).astype("uint8")


def opened(given, role="labels"):
    return open_rasters(Source.of(given), Expected(role))[0]


@pytest.mark.parametrize("changed", ["a.img", "a.hdr", "inner.vrt", "outer.vrt"])
def test_every_file_behind_a_raster_is_listed_and_checked(tmp_path, changed):
    write_envi(tmp_path / "a.img", CUBE)
    rasterio.shutil.copy(tmp_path / "a.img", tmp_path / "inner.vrt", driver="VRT")
    text = (tmp_path / "inner.vrt").read_text()
    (tmp_path / "outer.vrt").write_text(text.replace(">a.img<", ">inner.vrt<"))
    layer = Layer([opened(tmp_path / "outer.vrt", "cube")])
    assert set(layer.files) == set(tmp_path.iterdir())
    layer.check_unchanged()
    (tmp_path / changed).write_bytes((tmp_path / changed).read_bytes() + b"\n")
    with pytest.raises(InputError, match=f"{changed} changed while"):
        layer.check_unchanged()
    assert repr(Layer([opened(tmp_path / "outer.vrt", "cube")])) != repr(layer)


def test_a_vrt_over_a_short_file_stops(tmp_path):
    write_envi(tmp_path / "a.img", CUBE)
    rasterio.shutil.copy(tmp_path / "a.img", tmp_path / "a.vrt", driver="VRT")
    (tmp_path / "a.img").write_bytes(bytes(900))
    with pytest.raises(InputError, match="cut short"):
        Scene.open(tmp_path / "a.vrt")


@pytest.mark.parametrize("names", ["{, Oak, Pine}", "{Unclassified, Oak,\n Pine}"])
def test_envi_class_names_keep_their_codes(tmp_path, names):
    extra = f"class names = {names}\ndata ignore value = 255"
    raster = opened(write_envi(tmp_path / "a", CODES[None], extra=extra))
    assert raster.names == {1: "Oak", 2: "Pine"}
    assert raster.pixels(raster.grid.window)[1][CODES == 0].any() == ("Uncl" not in names)


def table(*columns):
    fields = "".join(
        f'<FieldDefn index="{i}"><Name>{name}</Name><Type>{kind}</Type>'
        f"<Usage>{usage}</Usage></FieldDefn>"
        for i, (name, kind, usage, _) in enumerate(columns)
    )
    rows = "".join(
        f'<Row index="{i}">{"".join(f"<F>{cell}</F>" for cell in row)}</Row>'
        for i, row in enumerate(zip(*(column[3] for column in columns), strict=True))
    )
    return f"<GDALRasterAttributeTable>{fields}{rows}</GDALRasterAttributeTable>"


CATEGORIES = "<Category>Chêne</Category><Category>Pin</Category>"
VALUES, NAMES, LATIN = ("Value", 0, 0, (2, 1)), ("Pin", "Chêne"), ("Pinus", "Quercus")


@pytest.mark.parametrize(
    ("band", "hint"),
    [
        (f"<CategoryNames><Category/>{CATEGORIES}</CategoryNames>", ""),
        (table(VALUES, ("Latin", 2, 0, LATIN), ("French", 2, 2, NAMES)), ""),
        (table(VALUES, ("Latin", 2, 0, LATIN), ("Class_name", 2, 0, NAMES)), ""),
        (table(VALUES, ("Latin", 2, 0, LATIN), ("French", 2, 0, NAMES)), "#french"),
        (table(("Count", 0, 1, (9, 9, 9)), ("Tree", 2, 0, ("", *NAMES[::-1]))), ""),
    ],
)  # fmt: skip
def test_class_names_come_from_gdals_sidecar(tmp_path, band, hint):
    path = write_tif(tmp_path / "a.tif", CODES)
    sidecar = f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    (tmp_path / "a.tif.aux.xml").write_text(sidecar, encoding="utf-8")
    raster = opened(f"{path}{hint}")
    assert raster.names == {1: "Chêne", 2: "Pin"} and len(raster.files) == 2


def test_class_names_come_from_an_arcgis_table(tmp_path):
    columns = [np.array([2, 1]), np.array([39, 39]), np.array(NAMES, object)]
    pyogrio.raw.write(tmp_path / "a.tif.vat.dbf", None, columns, ["Value", "Count", "Classname"])
    assert opened(write_tif(tmp_path / "a.tif", CODES)).names == {1: "Chêne", 2: "Pin"}


def heights_in(folder, unit, metres, crs=CRS):
    with rasterio.open(write_tif(folder / "a.tif", HEIGHTS / metres, crs=crs), "r+") as dataset:
        dataset.units = [unit]
    return folder / "a.tif"


@pytest.mark.parametrize(
    ("unit", "metres"),
    [("centimetre", 0.01), ("dm", 0.1), ("mm", 0.001), ("Foot_US", 1200 / 3937), ("feet", 0.3048),
     ("US survey foot", 1200 / 3937), ("Meters above sea level", 1), ("unknown", 1)],
)  # fmt: skip
def test_heights_are_converted_from_their_band_unit(tmp_path, unit, metres):
    found = whole(Scene.open(None, heights_in(tmp_path, unit, metres)))[1]
    np.testing.assert_allclose(found[0], HEIGHTS, rtol=5e-7)


def test_an_unknown_unit_stops_and_a_horizontal_hint_keeps_the_vertical_unit(tmp_path):
    with pytest.raises(InputError, match=r"'cubits'.*#z-unit"):
        Scene.open(None, heights_in(tmp_path, "cubits", 1))
    path = write_tif(tmp_path / "b.tif", [HEIGHTS, HEIGHTS + 100], crs=f"{CRS}+8228")
    for hint in ("", "#crs=EPSG:32618"):
        found = whole(Scene.open(None, f"{path}{hint}"))[1]
        np.testing.assert_allclose(found, [HEIGHTS * 0.3048, HEIGHTS + 100], rtol=1e-6)


def test_control_points_alone_stop_with_the_way_to_warp(tmp_path):
    points = [GroundControlPoint(r, c, X + c, Y - r) for r, c in ((0, 0), (9, 0), (0, 13))]
    with pytest.raises(InputError, match=r"control points.*gdalwarp"):
        Scene.open(write_tif(tmp_path / "a.tif", CUBE, None, gcps=points), HEIGHTS)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.hdf", b"\x0e\x03\x13\x01" + bytes(99), "an HDF4 file"),
        ("a.rar", b"Rar!\x1a\x07\x00" + bytes(99), "a RAR archive"),
        ("a.npz", b"PK\x03\x04" + bytes(99), "a NumPy .npz"),
        ("a.laz", b"LASF" + bytes(400), "a LAS point cloud"),
        ("a.tif", b"<!DOCTYPE html><p>Log in", "a web page"),
        ("a.mat", b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
        ("a.raw", bytes(range(256)), "of no format.*a.hdr"),
    ],
)
def test_a_sound_file_of_another_kind_is_named(tmp_path, name, content, kind):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is {kind}") as error:
        Scene.open(tmp_path / name)
    assert "damaged" not in str(error.value)


def test_no_thread_warns_of_missing_georeferencing_and_no_filter_stays(tmp_path):
    path = write_tif(tmp_path / "a.tif", CUBE, None, None)
    script = f"""
import warnings, rasterio
from concurrent.futures import ThreadPoolExecutor
warnings.simplefilter("error", rasterio.errors.NotGeoreferencedWarning)
from qiemamba.formats.opening import Expected, Source, open_rasters
def read(_):
    (raster,) = open_rasters(Source({str(path)!r}), Expected("cube"))
    return raster.store.read(raster.grid.window)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(read, range(40)))
assert [f[0] for f in warnings.filters if "Georeferenced" in f[2].__name__] == ["error"]
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
