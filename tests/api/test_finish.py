"""`finish`, from files to files."""

import os

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import CRS, TRANSFORM, X, Y, box, read, write_tif
from typer.testing import CliRunner

from qiemamba import Map, finish
from qiemamba.cli import app
from qiemamba.errors import InputError, OutputError
from qiemamba.finishing import finished
from qiemamba.formats.columns import read_layer
from qiemamba.mapping.writing import batches

NAMES = {1: "Oak", 2: "Pine", 3: "Road", 7: "Érable"}
COLOURS = {1: (10, 90, 10), 2: (0, 60, 40), 3: (80, 80, 80), 7: (200, 30, 0)}


def class_map(path, codes, transform=TRANSFORM, crs=CRS, names=NAMES):
    write_tif(path, np.asarray(codes, "uint8"), transform, crs, nodata=0)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in names.items()})
        dataset.write_colormap(1, COLOURS)
    return path


@pytest.fixture
def stripes(tmp_path):
    return class_map(tmp_path / "map.tif", np.tile([1, 2, 3, 7, 0], (4, 1)))


def legend(folder, *rows, header="class,name,colour"):
    (folder / "legend.csv").write_text("\n".join([header, *rows]), "utf-8")
    return folder / "legend.csv"


def test_a_legend_merges_renames_and_recolours(stripes, tmp_path):
    table = legend(tmp_path, "oak,Tree,#00FF00", "2,Tree,", "Road,,#111111")
    done = finish(stripes, tmp_path / "out.tif", legend=table)
    assert done.summary().endswith("New classes: Tree = Oak + Pine.")
    assert read(tmp_path / "out.tif")[0].tolist() == [1, 1, 3, 7, 0]
    assert Map.open(tmp_path / "out.tif").classes.legend == [
        (1, "Tree", "#00ff00"),
        (3, "Road", "#111111"),
        (7, "Érable", "#c81e00"),
    ]


def test_new_names_are_the_same_however_they_were_typed(stripes, tmp_path):
    table = legend(tmp_path, "Oak,Forêt dense,", "Pine,Fore\u0302t\u00a0dense,")
    assert finish(stripes, legend=table).classes.names == ("Forêt dense", "Road", "Érable")


def test_a_class_may_join_an_unlisted_one_or_swap_names(stripes, tmp_path):
    table = legend(tmp_path, "Oak,Érable", "Pine,Road", "Road,Pine", header="Class,Name")
    done = finish(stripes, legend=table)
    assert done.read()[0].tolist() == [7, 2, 3, 7, 0]
    assert done.classes.names == ("Road", "Pine", "Érable")
    assert done.counts.tolist() == [[4, 4, 8]] and done.classes.colours[2] == "#c81e00"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["Oak,Tree,", "Pien,Tree,"], "line 3: the map has no class 'Pien'"),
        (["Oak,Tree,", "9,Tree,"], "no class '9'"),
        (["Oak,Tree,", "1,Shrub,"], "lines 2 and 3.*listed twice"),
        (["Oak,Tree,#00ff00", "Pine,Tree,#ff0000"], "one colour"),
        (["Oak,Tree,", "Pine,tree,"], "differ only in case"),
        (["Oak,Tree,greenish"], "line 2: 'greenish' is not a colour"),
        ([",Tree,"], "line 2: the class is empty"),
    ],
)
def test_a_doubtful_legend_stops(stripes, tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        finish(stripes, tmp_path / "new/out.tif", legend=legend(tmp_path, *rows))
    assert not (tmp_path / "new").exists()


def test_merged_classes_count_together_against_the_minimum(tmp_path):
    codes = np.full((6, 6), 3)
    codes[2, 2:4], codes[3, 2:4] = 1, 2
    path = class_map(tmp_path / "map.tif", codes)
    assert (finish(path, min_area=5).read() == 3).all()
    done = finish(path, min_area=4, legend=legend(tmp_path, "Oak,Tree,", "Pine,Tree,"))
    assert done.counts.tolist() == [[4, 32, 0]]


@pytest.mark.parametrize(
    ("crs", "transform", "pixel_m2"),
    [
        (CRS, TRANSFORM @ Affine.scale(2, 3), 6),
        ("EPSG:2264", Affine(10, 0, 2e6, 0, -10, 7e5), 9.29),  # feet
        ("EPSG:3857", Affine(2, 0, 0, 0, -2, 8_399_738), 1.003),  # at 60 degrees north
        ("EPSG:4326", Affine(1e-4, 0, 0, 0, -1e-4, 60), 62.17),
    ],
)
def test_areas_are_square_metres_of_ground(tmp_path, crs, transform, pixel_m2):
    codes = np.ones((9, 12))
    codes[1:3, 1:3], codes[4:7, 6:8] = 2, 3
    path = class_map(tmp_path / "map.tif", codes, transform, crs)
    finish(path, tmp_path / "out.gpkg", min_area=5 * pixel_m2)
    fields = read_layer(tmp_path / "out.gpkg", layer="out").fields
    areas = dict(zip(fields["class"], fields["area_m2"] / pixel_m2, strict=True))
    assert areas == pytest.approx({"Oak": 102, "Road": 6}, rel=2e-3)


def polygons_of(path):
    layer = read_layer(path, layer=path.stem)
    shapes = shapely.normalize(shapely.from_wkb(layer.wkb))
    assert shapely.is_valid(shapes).all()
    return sorted(zip(layer.fields["class"], map(str, shapes), strict=True))


def test_neither_files_nor_blocks_leave_a_trace(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    codes = random.choice([0, 1, 2, 3, 7], (40, 50), p=[0.05, 0.5, 0.25, 0.1, 0.1])
    codes[20] = 7  # a thin line, large enough only if it is seen whole
    one = class_map(tmp_path / "one.tif", codes)
    expected = finish(one, min_area=45).read()
    assert (expected[20] == 7).all() and (expected != codes).mean() > 0.2
    finish(one, tmp_path / "one.gpkg", min_area=45)

    monkeypatch.setattr(finished, "BLOCK_SIDE", 16)
    monkeypatch.setattr(batches, "POINTS_AT_ONCE", 200)
    parts = {"a": np.s_[0:17, 0:50], "b": np.s_[17:40, 0:30], "c": np.s_[17:40, 25:50]}
    for name, (rows, cols) in parts.items():
        place = TRANSFORM @ Affine.translation(cols.start, rows.start)
        class_map(tmp_path / f"maps/{name}.tif", codes[rows, cols], place)
    for out in ("clean", "joined.tif", "joined.gpkg"):
        finish(tmp_path / "maps", tmp_path / out, min_area=45)
    for name, part in parts.items():
        np.testing.assert_array_equal(read(tmp_path / f"clean/{name}.tif"), expected[part])
    np.testing.assert_array_equal(read(tmp_path / "clean/mosaic.vrt"), expected)
    np.testing.assert_array_equal(read(tmp_path / "joined.tif"), expected)
    assert polygons_of(tmp_path / "joined.gpkg") == polygons_of(tmp_path / "one.gpkg")


def test_plots_far_apart_keep_their_own_grids(tmp_path):
    for name, shift in (("a", 0), ("b", 90_000.25)):
        place = TRANSFORM @ Affine.translation(shift, shift)
        class_map(tmp_path / f"maps/{name}.tif", np.ones((2, 3)), place)
    finish(tmp_path / "maps", tmp_path / "out.gpkg")
    boxes = [box(shift, shift, 2, 3) for shift in (0, 90_000.25)]
    assert polygons_of(tmp_path / "out.gpkg") == [("Oak", str(b.normalize())) for b in boxes]
    with pytest.raises(OutputError, match="far apart"):
        finish(tmp_path / "maps", tmp_path / "out.tif")


def test_a_south_up_map_keeps_its_grid(tmp_path):
    codes, south_up = np.array([[1, 1, 1], [1, 2, 1], [3, 3, 3]]), Affine(1, 0, X, 0, 1, Y - 3)
    path = class_map(tmp_path / "map.tif", codes, south_up)
    finish(path, tmp_path / "out.tif", min_area=2)
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert dataset.transform == south_up and dataset.tags()["MIN_AREA_M2"] == "2"
        assert dataset.read(1).tolist() == [[1, 1, 1], [1, 1, 1], [3, 3, 3]]


def test_the_command_says_what_it_changed(tmp_path):
    codes = np.array([[1, 1, 1, 0, 7], [1, 2, 1, 0, 0], [1, 1, 1, 0, 0]])
    path, out = class_map(tmp_path / "map.tif", codes), tmp_path / "map.gpkg"
    done = CliRunner().invoke(app, ["finish", str(path), "--out", str(out), "--min-area", "2"])
    for words in ("2 polygons", "changed 1 pixel (10.0%)", "Pine (100%)", "stay (1 pixel)"):
        assert words in done.output
    assert pyogrio.list_layers(out)[0].tolist() == ["map", "Polygon"]
    assert sorted(read_layer(out, layer="map").fields["colour"]) == ["#0a5a0a", "#c81e00"]


def test_what_cannot_be_done_is_refused(stripes, tmp_path):
    (tmp_path / "taken.gpkg").write_text("mine")
    refusals = {
        "both an output and an input": {"out": stripes, "overwrite": True},
        "taken.gpkg exists": {"out": tmp_path / "taken.gpkg"},
        r"ends in \.shp": {"out": tmp_path / "out.shp"},
        "minimum area is -1": {"min_area": -1},
        "minimum area is nan": {"min_area": np.nan},
        "no georeferencing": {"map": np.ones((3, 3), int), "min_area": 2},
    }
    for message, options in refusals.items():
        with pytest.raises((InputError, OutputError), match=message):
            finish(**{"map": stripes} | options)
    assert sorted(os.listdir(tmp_path)) == ["map.tif", "taken.gpkg"]
