"""Edits, as `train` and a GIS read them back."""

import sqlite3
import struct
from contextlib import closing
from pathlib import Path, PureWindowsPath

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from helpers import CRS, X, Y, box, write_tif, write_vector
from hypothesis import given, settings
from hypothesis import strategies as st

from qiemamba import QiemambaError, Scene, Watch
from qiemamba.geo.grid import Window
from qiemamba.geo.shapes import in_crs
from qiemamba.labeller import geopackage
from qiemamba.labeller.canvas import Canvas
from qiemamba.labeller.growing import grown
from qiemamba.labeller.label_file import LabelFile
from qiemamba.labels.reading import read_labels


def square(scene, row, col, rows=1, cols=1):
    return Canvas(scene.view).stroke(Window(row, col, rows, cols), np.ones((rows, cols), bool))


def names_on(scene, path, field=None):
    """As `train` reads the file, in which no pixel may be claimed by two classes."""
    with Watch() as watch:
        labels = read_labels(path, scene.tiles, field)
    assert not any("two classes" in text for text in watch.notes)
    image = np.full(scene.tiles[0].grid.shape, "", object)
    image[labels.row, labels.col] = np.array(labels.classes.names)[labels.target]
    return image


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        geopackage._add_index_functions(connection)
        return connection.execute(statement).fetchall()


def with_classes(path, scene, *names):
    file = LabelFile(path, scene.tiles)
    for name in names:
        file.add_class(name)
    return file


def typed_layer(path, kind, shapes, crs=CRS, **columns):
    fields = [np.array(values, object) for values in columns.values()]
    wkb = shapely.to_wkb(in_crs(np.array(shapes), CRS, crs))
    pyogrio.raw.write(path, wkb, fields, list(columns), crs=crs, geometry_type=kind, layer="own")
    return path


SIDES = st.integers(1, 6)
STROKES = st.tuples(
    st.integers(0, 8), st.integers(0, 8), SIDES, SIDES, st.sampled_from(["a", "b", ""])
)


@pytest.mark.parametrize(
    ("kind", "crs"),
    [("MultiPolygon", CRS), ("Polygon", "EPSG:4326"), ("Point", CRS), ("Unknown", CRS)],
)
@settings(max_examples=5)
@given(strokes=st.lists(STROKES, min_size=2, max_size=6))
def test_the_file_holds_what_was_painted_and_undoing_restores_it(
    small, tmp_path_factory, kind, crs, strokes
):
    seeds = (
        [box(30, 30, 1, 1), box(3, 3, 1, 1)]
        if kind == "Point"
        else [box(30, 30, 1, 1), box(2.3, 2.8, 5, 4.4)]
    )
    shapes = [seed.centroid for seed in seeds] if kind == "Point" else seeds
    path = tmp_path_factory.mktemp("own") / "own.gpkg"
    typed_layer(path, kind, shapes, crs, **{"class": ["a", "b"]})
    file, expected = LabelFile(path, small.scene.tiles), names_on(small.scene, path)
    before = sql(path, "SELECT fid, geom, class FROM own")
    for row, col, rows, cols, name in strokes:
        stroke = square(small.scene, row, col, rows, cols)
        file.paint(stroke, name, cut_any=True) if name else file.erase(stroke, cut_any=True)
        expected[row : row + rows, col : col + cols] = name
    assert (names_on(small.scene, path) == expected).all()
    steps = len(file.done)
    for _ in range(steps):
        file.undo()
    assert sql(path, "SELECT fid, geom, class FROM own") == before
    for _ in range(steps):
        file.redo()
    assert (names_on(small.scene, path) == expected).all()


@pytest.mark.parametrize("kind", ["Polygon", "Point"])
@settings(max_examples=8)
@given(strokes=st.lists(STROKES, min_size=2, max_size=6))
def test_drawing_never_changes_a_feature_that_the_page_did_not_draw(
    small, tmp_path_factory, kind, strokes
):
    crowns = [box(2.3, 2.8, 5, 4.4), box(8.1, 8.1, 0.3, 0.3), box(0, 8, 3, 3)]
    shapes = [crown.centroid for crown in crowns] if kind == "Point" else crowns
    path = tmp_path_factory.mktemp("own") / "own.gpkg"
    typed_layer(path, kind, shapes, **{"class": ["a", "b", "a"]})
    file, surveyed = LabelFile(path, small.scene.tiles), names_on(small.scene, path)
    before, expected = sql(path, "SELECT fid, geom, class FROM own"), surveyed.copy()
    for row, col, rows, cols, name in strokes:
        stroke = square(small.scene, row, col, rows, cols)
        file.paint(stroke, name) if name else file.erase(stroke)
        expected[row : row + rows, col : col + cols] = name
        file = LabelFile(path, small.scene.tiles)  # the file itself knows what the page drew
    assert sql(path, "SELECT fid, geom, class FROM own WHERE fid <= 3") == before
    assert (names_on(small.scene, path) == np.where(surveyed == "", expected, surveyed)).all()


def test_a_drawn_shape_becomes_the_users_once_a_gis_has_given_it_more(small, tmp_path):
    file = with_classes(tmp_path / "l.gpkg", small.scene, "oak")
    for col in (0, 5):
        file.paint(square(small.scene, 0, col, 2, 2), "oak")
    sql(file.path, "ALTER TABLE l ADD COLUMN tag TEXT")
    sql(file.path, "UPDATE l SET tag = 'T7' WHERE fid = 2")
    assert file.erase(square(small.scene, 0, 0, 9, 9)) == 1
    assert sql(file.path, "SELECT fid, class, tag FROM l") == [(2, "oak", "T7")]


def test_a_cut_that_was_asked_for_gives_no_two_rows_one_id(small, tmp_path):
    columns = {"class": ["oak", "oak", "ash"], "tag": ["T1", "T2", "T3"]}
    crowns = [box(0, 0, 2, 7), box(5, 2, 1, 1), box(20, 20, 1, 1)]
    file = LabelFile(
        typed_layer(tmp_path / "l.gpkg", "Polygon", crowns, **columns), small.scene.tiles
    )
    file.paint(square(small.scene, 0, 2, 6, 1), "ash", cut_any=True)
    rows = sql(file.path, "SELECT class, tag, geom FROM own")
    found = [(name, tag, geopackage.decoded(blob).area) for name, tag, blob in rows]
    assert found[:2] == [("oak", "T1", 8), ("ash", "T2", 1)]
    assert found[3:] == [("oak", None, 4), ("ash", None, 5)]


def test_paint_gives_way_to_a_blank_feature_that_gets_a_class(small, tmp_path):
    path = typed_layer(tmp_path / "l.gpkg", "Polygon", [box(0, 0, 4, 4)], **{"class": [None]})
    file = with_classes(path, small.scene, "oak", "ash")
    file.paint(square(small.scene, 0, 2, 1, 5), "ash")
    file.fill(1, "oak")
    assert names_on(small.scene, path)[0, :8].tolist() == ["oak"] * 4 + ["ash"] * 3 + [""]


def test_curved_layers_open_and_their_curves_are_kept(small, tmp_path):
    path = typed_layer(tmp_path / "l.gpkg", "Polygon", [box(0, 0, 1, 1)], **{"class": ["oak"]})
    left, right = (struct.pack("<2d", X + col, Y - 10) for col in (7, 13))
    circle = struct.pack("<BIIBII", 1, 10, 1, 1, 8, 3) + left + right + left
    blob = geopackage.HEADER.pack(b"GP", 0, 1, 32617) + circle
    sql(path, f"UPDATE own SET geom = x'{blob.hex()}'")
    sql(path, "UPDATE gpkg_geometry_columns SET geometry_type_name = 'CURVEPOLYGON'")
    file = with_classes(path, small.scene, "ash")
    file.fill(1, "ash")
    file.paint(square(small.scene, 30, 30), "oak")
    assert file.contents.counts == {"oak": 1, "ash": 32}  # the centres within 3 of a corner
    assert sql(path, "SELECT geom FROM own WHERE fid = 1") == [(blob,)]


@pytest.mark.parametrize("z", [0, 1])
@pytest.mark.parametrize("kind", ["MultiPolygon", "Point"])
def test_a_layer_with_mandatory_measures_gets_them(small, tmp_path, kind, z):
    path = typed_layer(tmp_path / "l.gpkg", kind, np.array([], object), **{"class": []})
    sql(path, f"UPDATE gpkg_geometry_columns SET z = {z}, m = 1")
    with_classes(path, small.scene, "oak").paint(square(small.scene, 3, 4), "oak")
    shape = geopackage.decoded(sql(path, "SELECT geom FROM own")[0][0])
    assert shape.has_m and shape.has_z == z and shape.centroid.equals(box(3, 4, 1, 1).centroid)


def test_a_path_on_a_network_share_opens(small, tmp_path):
    share, drive = PureWindowsPath(r"\\nas\gis\a #1.gpkg"), PureWindowsPath(r"C:\50%\a.gpkg")
    assert geopackage.sqlite_uri(share) == "file:////nas/gis/a%20%231.gpkg?mode=rw"
    assert geopackage.sqlite_uri(drive) == "file:///C:/50%25/a.gpkg?mode=rw"
    path = with_classes(tmp_path / "forêt 50%.gpkg", small.scene, "oak").path
    like_a_share = Path(f"/{path}") if path.drive == "" else path
    assert list(LabelFile(like_a_share, small.scene.tiles).contents.legend) == ["oak"]


def test_a_new_file_is_one_ordinary_layer_with_a_true_index(small, tmp_path):
    file = with_classes(tmp_path / "new.gpkg", small.scene, "oak", "unused")
    file.paint(square(small.scene, 5, 7, 2, 3), "oak")
    file.paint(square(small.scene, 30, 40), "oak", about={"row": 30, "col": 40})
    assert pyogrio.list_layers(file.path).tolist() == [["new", "MultiPolygon"]]
    info = pyogrio.read_info(file.path, force_total_bounds=True)
    assert info["features"] == 2 and info["total_bounds"] == (X + 7, Y - 31, X + 41, Y - 5)
    assert len(pyogrio.raw.read(file.path, bbox=box(29, 39, 3, 3).bounds)[2]) == 1
    assert read_labels(file.path, small.scene.tiles).suggested
    assert LabelFile(file.path, small.scene.tiles).contents.counts == {"oak": 7, "unused": 0}


def test_the_users_columns_rows_and_layers_survive(small, tmp_path):
    path, big = tmp_path / "own.gpkg", 2**60 + 1
    crowns = [box(0, 0, 6, 6), box(10, 10, 2, 2), box(20, 20, 4, 4)]
    columns = {"taxon": ["oak", "oak", "ash"], "tag": [big, 2, 3], 'odd "name"': ["x", "y", "z"]}
    write_vector(path, crowns, layer="crowns", **columns)
    write_vector(path, [box(0, 0, 48, 60)], layer="plots", plot=["A"])
    untouched = sql(path, "SELECT * FROM crowns WHERE fid = 3"), sql(path, "SELECT * FROM plots")

    file = LabelFile(path, small.scene.tiles, "crowns", "taxon")
    file.paint(square(small.scene, 0, 0, 2, 6), "ash", cut_any=True)
    file.erase(square(small.scene, 9, 9, 4, 4), cut_any=True)

    rows = sql(path, 'SELECT taxon, tag, "odd ""name""" FROM crowns')
    assert rows == [("oak", big, "x"), (None, 2, "y"), ("ash", 3, "z"), ("ash", None, None)]
    assert sql(path, "SELECT * FROM crowns WHERE fid = 3")[0][:-1] == untouched[0][0]
    assert sql(path, "SELECT * FROM plots") == untouched[1]
    assert file.contents.counts == {"ash": 28, "oak": 24}


def test_an_outside_edit_is_seen_kept_and_never_undone(small, tmp_path):
    file = with_classes(tmp_path / "l.gpkg", small.scene, "oak")
    file.paint(square(small.scene, 1, 1), "oak")
    file.paint(square(small.scene, 5, 5), "oak")
    version = file.version
    sql(file.path, "UPDATE l SET class = 'elm' WHERE fid = 2")
    assert file.version != version and file.contents.counts == {"oak": 1, "elm": 1}
    with pytest.raises(QiemambaError, match="Another program has changed"):
        file.undo()
    file.undo()
    assert file.contents.counts == {"oak": 0, "elm": 1}


def test_a_gis_may_keep_the_file_open_but_a_lock_or_a_loss_is_said(small, tmp_path, monkeypatch):
    monkeypatch.setattr(geopackage, "PATIENCE_S", 0.01)
    file, stroke = with_classes(tmp_path / "l.gpkg", small.scene, "oak"), square(small.scene, 1, 1)
    with closing(sqlite3.connect(file.path)) as gis:
        gis.execute("PRAGMA journal_mode = WAL")  # as QGIS does
        gis.execute("BEGIN IMMEDIATE")
        with pytest.raises(QiemambaError, match="could not be saved"):
            file.paint(stroke, "oak")
        gis.rollback()
        file.paint(stroke, "oak")
        assert file.contents.counts == {"oak": 1}
        gis.execute(f"UPDATE {geopackage.LEGEND} SET colour = '#010203'")
        gis.commit()
        assert file.contents.legend == {"oak": "#010203"}
    file.path.unlink()
    with pytest.raises(QiemambaError, match="still there"):
        file.paint(stroke, "oak")
    assert not file.path.exists()


def test_names_and_colours_reach_train(small, tmp_path):
    file = with_classes(tmp_path / "l.gpkg", small.scene, "oak", "ash")
    file.paint(square(small.scene, 1, 1), "oak")
    file.restyle_class("oak", " red  oak ", "#123456")
    assert read_labels(file.path, small.scene.tiles).classes.legend == [(1, "red oak", "#123456")]
    assert list(file.contents.legend) == ["red oak", "ash"]
    for name in ("ASH", "NA", " ", "-1", "x" * 101):
        with pytest.raises(QiemambaError, match="class"):
            file.add_class(name)
    file.remove_class("ash")
    file.undo()
    file.undo()
    assert file.contents.counts == {"oak": 1, "ash": 0}


def test_a_column_of_codes_takes_only_numbers(small, tmp_path):
    path = write_vector(tmp_path / "l.gpkg", [box(0, 0, 1, 1), box(2, 2, 1, 1)], code=[11, 42])
    file = with_classes(path, small.scene, "7")
    with pytest.raises(QiemambaError, match="holds numbers"):
        file.add_class("oak")
    file.paint(square(small.scene, 9, 9), "7")
    assert read_labels(path, small.scene.tiles).classes.codes == (7, 11, 42)


def test_scattered_tiles_are_labelled_where_they_really_lie(small, tmp_path):
    write_tif(tmp_path / "tiles/a.tif", small.cube)
    write_tif(tmp_path / "tiles/b.tif", small.cube, Affine(1, 0, X + 9000.5, 0, -1, Y))
    scene = Scene.open(tmp_path / "tiles")
    canvas, file = Canvas(scene.view), with_classes(tmp_path / "l.gpkg", scene, "oak")
    file.paint(canvas.along([canvas.place(0, 47, 59), canvas.place(0, 47, 59)], 1), "oak")
    file.paint(canvas.along([canvas.place(1, 3, 4)], 1), "oak")
    labels = read_labels(file.path, scene.tiles)
    assert np.c_[labels.tile, labels.row, labels.col].tolist() == [[0, 47, 59], [1, 3, 4]]
    corners = [
        shape.bounds[1::-1] for _, shape in canvas.drawn(file.contents.features, canvas.window)
    ]
    assert corners == [canvas.place(0, 47, 59), canvas.place(1, 3, 4)]


def test_a_scene_without_georeferencing_can_be_labelled(small, tmp_path):
    scene = Scene.open(small.cube.transpose(1, 2, 0))
    file = with_classes(tmp_path / "l.gpkg", scene, "oak")
    file.paint(square(scene, 5, 7), "oak")
    assert np.argwhere(names_on(scene, file.path) == "oak").tolist() == [[5, 7]]


def test_growing_fills_its_own_kind_and_stops_at_another(small):
    stroke = grown(small.scene.view, Canvas(small.scene.view), 18, 30, 0.3)
    rows, cols = (Y - stroke.centres[:, 1]).astype(int), (stroke.centres[:, 0] - X).astype(int)
    assert (small.kinds[rows, cols] == small.kinds[18, 30]).all() and len(rows) > 100


def test_an_edit_of_what_has_gone_from_an_emptied_file_is_refused(small, tmp_path):
    file = LabelFile(tmp_path / "labels.gpkg", small.scene.tiles)
    with pytest.raises(QiemambaError, match="no class named Oak"):
        file.restyle_class("Oak")
    with pytest.raises(QiemambaError, match="no longer in the file"):
        file.match_columns(1)
