"""A GeoDataFrame or a DataFrame goes wherever its file does, with the same result."""

import geopandas
import numpy as np
import pandas
import pyogrio
import pytest
from helpers import CRS, X, Y, box, simulated, write_tif, write_vector

import qiemamba
from qiemamba import Scene, Source
from qiemamba.errors import InputError, OutputError
from qiemamba.formats.columns import read_layer
from qiemamba.formats.table import read_table
from qiemamba.labels.reading import in_groups_of, read_labels
from qiemamba.scene.mask import Mask


@pytest.fixture
def frame():
    columns = {
        "species": pandas.Categorical(["oak", "pine", None]),
        "tag": pandas.array([7, 8, None], "Int64"),
        "seen": pandas.to_datetime(["2024-05-01 10:00", None, "2024-05-02 11:00"], utc=True),
    }
    shapes = [box(1, 1, 3, 4), box(5, 8, 4, 5), box(12, 2, 2, 2)]
    index = pandas.Index(["a", "b", "c"], name="plot")
    return geopandas.GeoDataFrame(columns, index, geometry=shapes, crs=CRS).to_crs(4326)


def pixels(given, tiles, *fields):
    labels = read_labels(given, tiles, *fields)
    return labels.classes, labels.position.tolist(), labels.target.tolist(), labels.group.tolist()


def test_labels_are_those_of_the_file(tmp_path, tiles, frame):
    frame.to_file(tmp_path / "y.gpkg")
    frame.to_parquet(tmp_path / "y.parquet")
    expected = pixels(tmp_path / "y.gpkg", tiles, "species", "plot")
    assert len(expected[1]) == 32
    for given in (frame, tmp_path / "y.parquet", [frame[:1], frame[1:]]):
        assert pixels(given, tiles, "species", "plot") == expected
    labels = read_labels(frame, tiles, "species", "plot")
    assert in_groups_of(labels, frame[1:], "plot").sum() == 20


def test_hints_apply_to_a_frame(tiles, frame):
    bare = frame.to_crs(32616).set_crs(None, allow_override=True)
    assert pixels(Source(bare, crs="EPSG:32616"), tiles, "species") == pixels(
        frame, tiles, "species"
    )
    with pytest.raises(InputError, match=r"#xy= would have no effect.*GeoDataFrame of 3 rows"):
        read_labels(Source(frame, xy=("a", "b")), tiles, "species")


def test_a_dataframe_is_a_table(tmp_path, tiles, frame):
    points = pandas.DataFrame({"x": [X + 1.5, X + 5.5, np.nan], "y": Y - 1.5, "code": [3, None, 4]})
    points.to_csv(tmp_path / "y.csv", index=False)
    assert pixels(points, tiles) == pixels(tmp_path / "y.csv", tiles)

    field = pandas.DataFrame({"tag": [8, 7], "species": ["pine", "oak"]})
    crowns = Source(frame[["tag", "geometry"]], join=field)
    assert pixels(crowns, tiles, "species") == pixels(frame, tiles, "species")
    assert repr(crowns) == "Source(the GeoDataFrame of 3 rows, join=the DataFrame of 2 rows)"

    legend = read_table(pandas.DataFrame({"class": [1, 2], "name": ["a", None]}), ["class", "name"])
    assert [list(cells) for cells in legend.columns.values()] == [["1", "2"], ["a", ""]]


def test_a_mask(tiles, frame):
    for given in (frame, frame.geometry):
        assert Mask(given, tiles).read(tiles[0].grid).sum() == 36


def test_a_forest_learns_from_frames_and_reports_by_their_zones(tmp_path):
    cube, _, truth = simulated(24, 48)
    scene = Scene.open(write_tif(tmp_path / "hsi.tif", cube))
    corners = [(row, col) for row in (3, 15) for col in (3, 15, 27, 39)]
    kinds = ["bright" if truth[corner] == 3 else "dark" for corner in corners]
    shapes = [box(*corner, 6, 6) for corner in corners]
    labels = geopandas.GeoDataFrame({"kind": kinds}, geometry=shapes, crs=CRS)
    labels["tag"] = pandas.array([2**53 + 1, None] * 4, "Int64")
    labels["seen"] = pandas.to_datetime(["2024-05-01 10:00", None] * 4, utc=True)
    model = qiemamba.train(scene, labels[:6], test_labels=labels[6:], model="forest")
    model.predict(scene, out=tmp_path / "map.tif", mask=labels)
    zones = Source(labels[["kind", "geometry"]])
    assert "bright" in str(qiemamba.evaluate(tmp_path / "map.tif", labels, zones=zones))
    model.predict(scene, polygons=labels, polygons_out=tmp_path / "parcels.gpkg")
    assert list(read_layer(tmp_path / "parcels.gpkg").fields["tag"]) == [2**53 + 1, None] * 4
    legend = pandas.DataFrame({"class": ["dark"], "name": ["shade"]})
    assert "shade" in qiemamba.finish(tmp_path / "map.tif", legend=legend).classes.names
    parcels = pyogrio.read_dataframe(tmp_path / "parcels.gpkg")
    assert list(parcels["class"]) == kinds and parcels["seen"].equals(
        labels["seen"].dt.as_unit("ms")
    )


def test_a_joined_table_is_never_overwritten(tmp_path):
    scene = Scene.open(write_tif(tmp_path / "hsi.tif", simulated(24, 48)[0]))
    (folder := tmp_path / "dir").mkdir()
    write_vector(folder / "crowns.gpkg", [box(1, 1, 3, 4), box(5, 8, 4, 5)], tag=[1, 2])
    (table := folder / "field.csv").write_text("tag,species\n1,oak\n2,pine")
    with pytest.raises((InputError, OutputError), match=r"field\.csv"):
        qiemamba.suggest(
            scene, f"{folder}/crowns.gpkg#join=field.csv", count=3, out=table, overwrite=True
        )
    assert table.read_text() == "tag,species\n1,oak\n2,pine"
