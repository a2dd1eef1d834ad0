"""Edits, as `train` and a GIS read them back."""

import sqlite3
from contextlib import closing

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
from qiemamba.labeller import geopackage
from qiemamba.labeller.canvas import Canvas, in_crs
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
        file.paint(square(small.scene, row, col, rows, cols), name or None)
        expected[row : row + rows, col : col + cols] = name
    assert (names_on(small.scene, path) == expected).all()
    steps = len(file.done)
    for _ in range(steps):
        file.undo()
    assert sql(path, "SELECT fid, geom, class FROM own") == before
    for _ in range(steps):
        file.redo()
    assert (names_on(small.scene, path) == expected).all()


def test_a_new_file_is_one_ordinary_layer_with_a_true_index(small, tmp_path):
    file = with_classes(tmp_path / "new.gpkg", small.scene, "oak", "unused")
    file.paint(square(small.scene, 5, 7, 2, 3), "oak")
    file.paint(square(small.scene, 30, 40), "oak", suggested=True)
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
    file.paint(square(small.scene, 0, 0, 2, 6), "ash")
    file.paint(square(small.scene, 9, 9, 4, 4), None)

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
    with pytest.raises(QiemambaError, match="Erase or repaint"):
        file.remove_class("red oak")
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
