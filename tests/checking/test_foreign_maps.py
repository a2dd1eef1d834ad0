"""Class maps as other programs write them."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from helpers import TRANSFORM, X, Y, write_tif, write_vector

from qiemamba import evaluate, finish, sample
from qiemamba.errors import InputError


def stripes(path, *codes, dtype="uint8", names=None, **profile):
    """A column of ten pixels for each code."""
    write_tif(path, np.tile(codes, (10, 1)).astype(dtype), **profile)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in (names or {}).items()})
    return path


def points(path, *classes):
    """One for each pixel of such columns."""
    cols, rows = np.indices((len(classes), 10)).reshape(2, -1)
    shapes = shapely.points(X + cols + 0.5, Y - rows - 0.5)
    return write_vector(path, shapes, **{"class": [classes[col] for col in cols]})


def pixels(given):
    return {row["name"]: row["pixels"] for row in evaluate(given).area}


@pytest.mark.parametrize(
    ("codes", "options", "classes"),
    [
        ((1, 2, 255), {}, ["1", "2"]),
        ((0, 255), {}, ["0", "255"]),
        ((1, 2, 255), {"nodata": 0}, ["1", "2", "255"]),
        ((0, 1, 2), {}, ["0", "1", "2"]),
        ((0, 1, 2), {"names": {1: "Oak", 2: "Ash"}}, ["Oak", "Ash"]),
        ((0, 1), {"names": {0: "No Data", 1: "Oak"}}, ["Oak"]),
        ((1, 2, -999, -1000), {"dtype": "int16"}, ["1", "2"]),
        ((1, 2, np.nan, -3.4e38), {"dtype": "float32"}, ["1", "2"]),
    ],
)
def test_background_is_no_class_where_the_file_shows_it(tmp_path, codes, options, classes):
    path = stripes(tmp_path / "m.tif", *codes, **options)
    assert pixels(path) == dict.fromkeys(classes, 10)
    assert finish(path).counts.tolist() == [[10] * len(classes)]


def test_labels_on_a_bare_zero_need_to_know_what_it_is(tmp_path):
    path, labels = stripes(tmp_path / "m.tif", 1, 2, 0), points(tmp_path / "y.gpkg", 1, 2, 2)
    with pytest.raises(InputError, match=r"#nodata=-9999.*#ignore=0"):
        evaluate(path, labels)
    assert evaluate(f"{path}#ignore=0", labels).overall_accuracy == 1
    assert evaluate(f"{path}#nodata=-9999", labels).overall_accuracy == pytest.approx(2 / 3)
    assert evaluate(path, points(tmp_path / "a.gpkg", 1, 2, 0)).overall_accuracy == 1
    assert evaluate(path, points(tmp_path / "b.gpkg", 1, 2)).overall_accuracy == 1


def test_codes_that_are_numbered_otherwise_stop(tmp_path):
    labels = points(tmp_path / "y.gpkg", 1, 2, 3)
    from_zero = stripes(tmp_path / "a.tif", 0, 1, 2)
    by_alphabet = stripes(tmp_path / "b.tif", 3, 1, 2, names={1: "Ash", 2: "Elm", 3: "Oak"})
    for path, pairs in ((from_zero, "1 = 0, 2 = 1, 3 = 2"), (by_alphabet, "1 = Oak, 2 = Ash")):
        with pytest.raises(InputError, match=f"would find 100% with these pairs: {pairs}"):
            evaluate(path, labels)
    assert evaluate(stripes(tmp_path / "wrong.tif", 2, 3, 1), labels).overall_accuracy == 0


def test_codes_that_share_a_name_are_one_class(tmp_path):
    path = stripes(tmp_path / "m.tif", 1, 2, 3, names={1: "Water", 2: "Forest", 3: "Forest"})
    assert pixels(path) == {"Water": 10, "Forest": 20}
    for classes in (("Water", "Forest", "Forest"), (1, 3, 2)):
        assert evaluate(path, points(tmp_path / "y.gpkg", *classes)).overall_accuracy == 1
    assert finish(path).classes.codes == (1, 2, 3)
    (tmp_path / "legend.csv").write_text("class,name\nforest,Wood\n")
    assert finish(path, legend=tmp_path / "legend.csv").read()[0].tolist() == [1, 2, 2]


def test_tiles_may_list_only_their_own_classes_but_not_disagree(tmp_path):
    east = {"transform": TRANSFORM @ Affine.translation(2, 0)}
    stripes(tmp_path / "a.tif", 1, 2, names={1: "Oak", 2: "Ash"})
    stripes(tmp_path / "b.tif", 2, 3, names={2: "Ash", 3: "Elm"}, **east)
    assert pixels(tmp_path) == {"Oak": 10, "Ash": 20, "Elm": 10}
    for names, said in (({2: "Elm"}, "'Elm' in one and 'Ash'"), ({}, "without a name in one")):
        stripes(tmp_path / "b.tif", 2, 2, names=names, **east)
        with pytest.raises(InputError, match=f"code 2 is {said}"):
            evaluate(tmp_path)


def test_what_is_not_one_band_of_codes_says_what_to_do(tmp_path):
    two = write_tif(tmp_path / "two.tif", np.stack([np.ones((3, 4)), np.full((3, 4), 0.7)]))
    for path, message in (
        (two, "#bands=1"),
        (write_tif(tmp_path / "blend.tif", [[1, 2, 2, 2.5, 3, 3, 4]]), "fractions, such as 2.5"),
        (write_tif(tmp_path / "rgb.tif", np.ones((3, 4, 5), "uint8")), "picture in colour"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(path)
    assert pixels(f"{two}#bands=1") == {"1": 12}


def test_two_maps_of_one_grid_are_not_tiles(tmp_path):
    stripes(tmp_path / "2019.tif", 1, 2, 0, nodata=0)
    stripes(tmp_path / "2020.tif", 0, 1, 1, nodata=0)  # a flight line, padded to the common grid
    assert pixels(tmp_path) == {"1": 20, "2": 10}
    stripes(tmp_path / "2020.tif", 1, 1, 0, nodata=0)
    with pytest.raises(InputError, match="two maps, such as of two years"):
        evaluate(tmp_path)


def test_degrees_without_a_crs_are_not_metres(tmp_path):
    path = stripes(tmp_path / "m.tif", 1, transform=Affine(1e-4, 0, 10, 0, -1e-4, 60), crs=None)
    with pytest.raises(InputError, match="#crs=EPSG:4326"):
        evaluate(path)
    assert evaluate(f"{path}#crs=EPSG:4326").area[0]["hectares"] == pytest.approx(0.0622, rel=0.01)


def test_a_chosen_column_of_codes_decides_over_the_names_beside_it(tmp_path):
    path = stripes(tmp_path / "m.tif", 10, 40, names={10: "Open water", 40: "Woodland"})
    shapes = shapely.points(X + np.array([0.5, 0.6, 1.5, 1.6]), Y - np.arange(4) - 0.5)
    columns = {"Classname": ["Water", "Water", "Forest", "Forest"], "Classvalue": [10, 10, 40, 40]}
    labels = write_vector(tmp_path / "y.gpkg", shapes, **columns)
    assert evaluate(path, labels, label_field="Classvalue").overall_accuracy == 1


def test_a_qgis_style_names_the_classes(tmp_path):
    labels = {0: "0 - Unclassified", 1: "1 - Water", 2: "Oak", 3: "3"}
    entries = "".join(f'<paletteEntry value="{v}" label="{text}"/>' for v, text in labels.items())
    (tmp_path / "m.qml").write_text(f"<qgis><colorPalette>{entries}</colorPalette></qgis>")
    assert list(pixels(stripes(tmp_path / "m.tif", 0, 1, 2, 3))) == ["Water", "Oak", "3"]


def test_negative_codes_are_classes_through_every_command(tmp_path):
    path = stripes(tmp_path / "m.tif", -1, 0, 1, -999, dtype="int16")
    assert [row["code"] for row in evaluate(path).area] == [-1, 0, 1]
    result = evaluate(path, points(tmp_path / "y.gpkg", -1, 0, -1))
    assert result.confusion_matrix == [[10, 0, 10], [0, 10, 0], [0, 0, 0]]
    assert sample(path, 9).counts.tolist() == [3, 3, 3]
    (tmp_path / "legend.csv").write_text("class,name\n-1,Loss\n0,Same\n1,Gain\n")
    done = finish(path, tmp_path / "out.tif", legend=tmp_path / "legend.csv")
    assert done.read()[0].tolist() == [-1, 0, 1, 32767]
    assert pixels(tmp_path / "out.tif") == {"Loss": 10, "Same": 10, "Gain": 10}
    assert evaluate(tmp_path / "out.tif", tmp_path / "y.gpkg").pixels == 30
    with pytest.raises(InputError, match="#ignore=-1"):
        evaluate(stripes(path, -1, 1, dtype="int8"), points(tmp_path / "a.gpkg", 1, 1))
