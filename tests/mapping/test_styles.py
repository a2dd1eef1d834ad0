"""Maps open right in a GIS: real classes by name, and a folder as one layer."""

from xml.etree import ElementTree

import numpy as np
import pytest
from affine import Affine
from helpers import TRANSFORM, X, Y, read, seen_in_qgis, write_tif

from qiemamba import Map, evaluate, finish
from qiemamba.progress import Watch

CODES = np.array([[1, 1, 4, 4, 9, 9], [1, 0, 4, 9, 9, 1], [4, 4, 1, 1, 0, 9]], "uint8")
LEGEND = [[1, 'Érable <b> & "co"', "#aa0000"], [4, "Pine", "#00aa00"], [9, "Road", "#0000aa"]]


@pytest.fixture
def legend(tmp_path):
    rows = [
        f'{code},"{name.replace(chr(34), 2 * chr(34))}",{colour}' for code, name, colour in LEGEND
    ]
    (tmp_path / "legend.csv").write_text("\n".join(["class,name,colour", *rows]), "utf-8")
    return tmp_path / "legend.csv"


@pytest.fixture
def folder(tmp_path, legend):
    """Finished maps of two tiles, of which one is stored south up. It has since been moved."""
    write_tif(tmp_path / "in/a.tif", CODES[:, :3], nodata=0)
    write_tif(tmp_path / "in/b.tif", CODES[::-1, 3:], Affine(1, 0, X + 3, 0, 1, Y - 3), nodata=0)
    finish(tmp_path / "in", tmp_path / "made", legend=legend)
    return (tmp_path / "made").rename(tmp_path / "maps")


def styled(path):
    entries = ElementTree.parse(path).iter("paletteEntry")
    return [[int(entry.get("value")), entry.get("label"), entry.get("color")] for entry in entries]


def test_every_map_and_the_mosaic_have_the_real_classes_and_no_others(folder):
    for name in ("a", "b", "mosaic"):
        assert styled(folder / f"{name}.qml") == LEGEND
    names = [entry.text for entry in ElementTree.parse(folder / "a.tif.aux.xml").iter("Category")]
    assert (names[4], names[9]) == ("Pine", "Road")
    np.testing.assert_array_equal(read(folder / "mosaic.vrt"), CODES)


def test_the_folder_is_still_a_map(folder, tmp_path):
    assert Map.open(folder).counts.sum(axis=0).tolist() == [6, 5, 5]
    assert sum(row["pixels"] for row in evaluate(folder).area) == 16


def test_the_mosaic_grows_with_the_folder_unless_the_user_has_made_it_theirs(
    folder, legend, tmp_path
):
    def add(name, row):
        place = TRANSFORM @ Affine.translation(0, row)
        finish(write_tif(tmp_path / name, CODES, place, nodata=0), folder, legend=legend)

    add("c.tif", 3)
    np.testing.assert_array_equal(read(folder / "mosaic.vrt"), np.vstack([CODES, CODES]))
    edited = (folder / "mosaic.vrt").read_text("utf-8").replace("Pine", "Fir")
    (folder / "mosaic.vrt").write_text(edited, "utf-8")
    with Watch() as watch:
        add("d.tif", 6)
    assert (folder / "mosaic.vrt").read_text("utf-8") == edited
    assert any("Left your own" in note for note in watch.notes)


def test_qgis_shows_the_legend_and_the_map(folder, tmp_path):
    paths = [tmp_path / "map.tif", tmp_path / "map.gpkg"]
    for path in paths:
        finish(folder, path)
    colours = {0: "#ffffff"} | {code: colour for code, _, colour in LEGEND}
    shown = {
        "legend": [[name, colour] for _, name, colour in LEGEND],
        "picture": [[colours[code] for code in row] for row in CODES],
    }
    assert seen_in_qgis(tmp_path, CODES.shape, *paths, folder / "mosaic.vrt") == [shown] * 3
