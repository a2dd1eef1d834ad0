"""What a map's tags say of its making, and the sketch by which training labels are known again."""

import json
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import TRANSFORM, box, write_tif, write_vector

from qiemamba import Scene, __version__, finish, load, train
from qiemamba.errors import InputError, OutputError
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.sketch import Sketch, Sums
from qiemamba.mapping.provenance import model_tags

GRID = Grid(200, 200, TRANSFORM, placed=True)


def tags_of(path):
    with rasterio.open(path) as dataset:
        return dataset.tags()


def plots(random, count, side=4):
    """Square plots that do not touch, as labels."""
    across = GRID.rows // (side + 1)
    corners = np.divmod(random.choice(across**2, count, replace=False), across)
    within = np.indices((side, side)).reshape(2, 1, -1)
    rows, cols = (np.array(corners)[..., None] * (side + 1) + within).reshape(2, -1)
    zeros = np.zeros_like(rows)
    return Labels("plots", Classes.from_codes([1]), [Tile("t", GRID)], zeros, rows, cols, zeros)


def shared(sketch, rows, cols, grid=GRID):
    sums = Sums(Sketch.parse(sketch.text()))
    sums.add(grid, rows, cols)
    return sums.shared()


def test_the_tags_name_the_model_its_score_and_the_files_but_no_path(world, tmp_path):
    mask = write_vector(tmp_path / "site.gpkg", [box(0, 0, 30, 30)], name=["site"])
    load(world.run).predict(world.scene, tmp_path / "m.tif", mask=mask)
    (tmp_path / "legend.csv").write_text("class,name\n1,Low\n3,Low\n")
    finish(tmp_path / "m.tif", tmp_path / "a.tif", legend=tmp_path / "legend.csv", min_area=9)
    finish(tmp_path / "a.tif", tmp_path / "b.tif", min_area=4)
    made, finished = tags_of(tmp_path / "m.tif"), tags_of(tmp_path / "b.tif")
    for tags in (made, finished):
        assert (tags["QIEMAMBA_VERSION"], tags["MODEL"]) == (__version__, "qie")
        assert tags["MODEL_KEY"] == world.classifier.key
        score = json.loads(tags["RUN_SCORE"])["overall_accuracy"]
        assert score == world.classifier.metrics.overall_accuracy
        assert "/" not in "".join(tags.values())
    inputs = {"hsi.tif", "chm.tif", "site.gpkg", "model.safetensors"}
    assert set(json.loads(made["INPUT_FILES"])) == inputs
    assert set(json.loads(finished["INPUT_FILES"])) >= inputs | {"m.tif", "a.tif", "legend.csv"}
    assert json.loads(finished["EARLIER_LEGENDS"]) == [[[1, "1", 1], [2, "2", 2], [3, "3", 1]]]
    assert finished["MIN_AREA_M2"] == "9"


def test_each_tile_names_its_own_cube(world, tmp_path):
    for name, left in (("a", 0), ("b", 50)):
        place = TRANSFORM @ Affine.translation(left, 0)
        write_tif(tmp_path / f"cubes/{name}.tif", world.cube[:, :20, left : left + 20], place)
    world.classifier.predict(Scene.open(tmp_path / "cubes", world.lidar), tmp_path / "maps")
    assert json.loads(tags_of(tmp_path / "maps/b.tif")["INPUT_FILES"]) == ["b.tif", "chm.tif"]


@pytest.mark.parametrize("folder", ["/home/ana/nets/", "C:\\Users\\ana\\"])
def test_a_users_network_is_named_without_its_folder(folder):
    assert model_tags(f"{folder}mine.py:Net", "key", {})["MODEL"] == "mine.py:Net"


def test_a_sketch_knows_its_labels_in_other_files_and_in_part():
    labels = plots(np.random.default_rng(0), 60)
    sketch, rows, cols = Sketch.of(labels), labels.row, labels.col
    cropped = replace(GRID, transform=TRANSFORM @ Affine.translation(-7, 3))
    assert shared(sketch, rows - 3, cols + 7, cropped) == 1
    assert shared(sketch, rows[:320], cols[:320]) > 0.8
    half_new = np.r_[rows, rows + 500], np.r_[cols, cols]
    assert shared(sketch, *half_new) == pytest.approx(0.5, abs=0.1)


def test_other_pixels_of_the_same_fields_raise_no_alarm():
    random = np.random.default_rng(0)
    for count in np.repeat([2, 10, 40], 50):
        labels = plots(random, count, side=6)
        trains = random.random(len(labels)) < 0.5
        assert shared(Sketch.of(labels[trains]), labels.row[~trains], labels.col[~trains]) == 0


def test_trying_a_plot_at_every_place_does_not_find_the_plots():
    labels = plots(np.random.default_rng(0), 30)
    sketch, true = Sketch.of(labels), set(zip(labels.row[::16], labels.col[::16], strict=True))
    everywhere, agreement = plots(np.random.default_rng(1), 1600), {}
    for rows, cols in zip(*np.reshape([everywhere.row, everywhere.col], (2, -1, 16)), strict=True):
        sums = Sums(sketch)
        sums.add(GRID, rows, cols)
        agreement[rows[0], cols[0]] = np.mean((sums.values > 0) == sketch.signs)
    likeliest = sorted(agreement, key=agreement.get)[-30:]
    assert len(true.intersection(likeliest)) < 15  # even knowing their size and their lattice
    assert len(sketch.text()) < 70 and Sketch.of(labels[np.arange(5)]) is None


def test_a_forests_key_is_what_it_learned(world):
    options = {"model": "forest", "split": "none"}
    few = world.truth * (np.arange(96) % 12 == 5)
    keys = [train(world.scene, few, seed=seed, **options).key for seed in (0, 0, 1)]
    assert keys[0] == keys[1] != keys[2]


def test_polygons_keep_no_confidence_layer_and_leave_no_file(world, tmp_path):
    parcels = write_vector(tmp_path / "in.gpkg", [box(2, 2, 8, 8)], name=["a"])
    options = {"polygons": parcels, "polygons_out": tmp_path / "out.gpkg"}
    assert list(world.classifier.predict(world.scene, **options).layers) == ["map"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.gpkg", "out.gpkg"]
    with pytest.raises(OutputError, match=r"must end in \.gpkg"):
        world.classifier.predict(world.scene, polygons=parcels, polygons_out=tmp_path / "out.shp")


def test_a_layer_that_the_model_cannot_make_is_refused(world):
    with pytest.raises(InputError, match="--applicability would have no effect"):
        replace(world.classifier, applicability=None).predict(world.scene, applicability=True)


def test_a_map_does_not_take_another_formats_suffix(world, tmp_path):
    with pytest.raises(OutputError, match="would hold a GeoTIFF"):
        world.classifier.predict(world.scene, tmp_path / "map.gpkg")
