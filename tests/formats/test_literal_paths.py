"""A ! or a ; in a path is part of its name."""

import shutil

import pytest
from helpers import box, write_vector

import qiemamba
from qiemamba.formats.columns import read_layer

PLACES = ["!new/plots", "final!/plots", "plain/plots!", "plain/oak;ash"]


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson"])
@pytest.mark.parametrize("place", PLACES)
def test_labels_are_read_from_the_file_that_was_named(world, tmp_path, place, suffix):
    boxes = [box(4, 4, 6, 6), box(40, 60, 6, 6)]
    plain = write_vector(tmp_path / f"a{suffix}", boxes, kind=["Oak", "Ash"])
    expected = qiemamba.inspect(world.scene, plain).tables()
    (tmp_path / place).parent.mkdir()
    for file in tmp_path.glob("a.*"):
        shutil.copyfile(file, tmp_path / f"{place}{file.suffix}")
        file.unlink()
    assert qiemamba.inspect(world.scene, tmp_path / f"{place}{suffix}").tables() == expected


@pytest.mark.parametrize("place", PLACES)
def test_layers_are_written_where_they_were_asked_for(world, tmp_path, place):
    points, crowns = tmp_path / f"{place}.gpkg", tmp_path / f"{place}2.gpkg"
    points.parent.mkdir()
    qiemamba.sample(world.labels, 30, out=points)
    found = qiemamba.trees(world.scene, crowns)
    assert len(read_layer(points).wkb) == 30
    assert len(found.to_geopandas()) == len(read_layer(crowns, layer=0).wkb) > 0
    assert {file for file in tmp_path.rglob("*") if file.is_file()} == {points, crowns}
