"""`suggest`: where its points lie, what they find, and that they come back as labels."""

import csv

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from helpers import CRS, DATA, X, Y, box, needs_data, simulated, write_tif, write_vector
from scipy.spatial.distance import pdist
from typer.testing import CliRunner

from qiemamba import QiemambaError, Scene, suggest
from qiemamba.cli import app
from qiemamba.geo.grid import Window
from qiemamba.labels.reading import read_labels
from qiemamba.training.active_learning import candidates, draft_forest
from qiemamba.training.active_learning.window_cache import WindowCache

CUBE, HEIGHTS, TRUTH = simulated(48, 60)
KINDS = np.kron(TRUTH[2::12, 2::12], np.ones((12, 12), int))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    return write_tif(folder / "hsi.tif", CUBE), write_tif(folder / "chm.tif", HEIGHTS)


@pytest.fixture(scope="module")
def scene(files):
    return Scene.open(*files)


def filled_in(path, kinds):
    meta, _, wkb, (ranks, blank) = pyogrio.raw.read(path)
    assert list(meta["fields"]) == ["suggested", "class"] and not any(blank)
    path.unlink()
    columns = {"suggested": ranks, "class": [f"kind {kind}" for kind in kinds]}
    return write_vector(path, shapely.from_wkb(wkb), meta["crs"], **columns)


def test_the_first_few_cover_every_kind_of_ground_at_pixel_centres(scene, tmp_path):
    found = suggest(scene, count=12, out=tmp_path / "next.gpkg")
    assert set(KINDS[found.row[:4], found.col[:4]]) == {1, 2, 3}
    meta, _, wkb, (ranks, _) = pyogrio.raw.read(tmp_path / "next.gpkg")
    places = shapely.get_coordinates(shapely.from_wkb(wkb))
    assert meta["crs"] == CRS and ranks.tolist() == list(range(1, 13))
    assert (places == np.c_[X + found.col + 0.5, Y - found.row - 0.5]).all()
    assert pdist(places).min() >= 3
    assert (suggest(scene, count=12).x == found.x).all()


def test_filled_in_rounds_are_labels_that_say_they_were_suggested(scene, tmp_path):
    rounds = []
    for name in ("first.gpkg", "second.gpkg"):
        found = suggest(scene, rounds or None, count=8, out=tmp_path / name)
        rounds.append(filled_in(tmp_path / name, KINDS[found.row, found.col]))
    labels = read_labels(rounds, scene.tiles)
    assert len(labels) == 16 and labels.suggested
    assert (labels.target + 1 == KINDS[labels.row, labels.col]).all()


@pytest.mark.parametrize("known", [(1,), (1, 2)])
def test_ground_unlike_any_label_is_found(scene, known):
    found = suggest(scene, np.where(np.isin(TRUTH, known), TRUTH, 0), count=4)
    assert 3 in KINDS[found.row, found.col]
    assert not np.isin(TRUTH[found.row, found.col], known).any()


def test_only_the_mask_and_the_height_hide_ground(scene, tmp_path):
    free = suggest(scene, count=10)
    assert (HEIGHTS[free.row, free.col] < 2).any()
    mask = write_vector(tmp_path / "area.gpkg", [box(0, 0, 48, 30)], id=[1])
    found = suggest(scene, count=10, mask=mask, min_height=2)
    assert (found.col < 30).all() and (HEIGHTS[found.row, found.col] >= 2).all()


def test_a_small_area_gives_each_of_its_pixels_once(scene, tmp_path):
    mask = write_vector(tmp_path / "area.gpkg", [box(7, 9, 2, 3)], id=[1])
    found = suggest(scene, count=10, mask=mask)
    assert sorted(zip(found.row, found.col, strict=True)) == [
        (r, c) for r in (7, 8) for c in (9, 10, 11)
    ]


def test_a_large_scene_is_sampled_all_over_and_never_on_nodata(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "MOST_SQUARES", 24)
    cube = np.tile(CUBE[:4], (1, 10, 12))
    cube[:, :, :200] = -9999
    blocks = WindowCache(Scene.open(write_tif(tmp_path / "big.tif", cube, nodata=-9999)).view)
    pixels = candidates.Candidates.draw(blocks).pixels
    assert len(pixels) <= 24 * 400 and pixels.col.min() >= 200
    assert {(r, c) for r in (0, 1) for c in (1, 2)} <= set(
        zip(pixels.row // 240, pixels.col // 240, strict=True)
    )


def test_points_lie_on_tiles_that_are_stored_upside_down(tmp_path):
    write_tif(tmp_path / "a.tif", CUBE)
    write_tif(tmp_path / "b.tif", CUBE[::-1], Affine(1, 0, X + 900, 0, 1, Y))
    found = suggest(Scene.open(tmp_path), count=12)
    second = found.tile == 1
    assert second.any() and (found.y[second] == Y + found.row[second] + 0.5).all()


def test_a_scene_without_georeferencing_takes_its_points_back(tmp_path):
    scene = Scene.open(CUBE.transpose(1, 2, 0))
    found = suggest(scene, count=5, out=tmp_path / "next.csv")
    rows = list(csv.DictReader((tmp_path / "next.csv").open(encoding="utf-8-sig")))
    with (tmp_path / "next.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"class": row["suggested"]} for row in rows)
    labels = read_labels(tmp_path / "next.csv", scene.tiles)
    assert (labels.row == found.row[labels.target]).all()
    assert (labels.col == found.col[labels.target]).all()


def test_the_command_points_to_sample_and_replaces_nothing(files, tmp_path):
    line = ["suggest", "--lidar", str(files[1]), "--count", "3", "--out", str(tmp_path / "n.gpkg")]
    assert "qiemamba sample" in CliRunner().invoke(app, line).output
    assert "--overwrite" in str(CliRunner().invoke(app, line).exception)
    again = CliRunner().invoke(app, [*line, "--labels", line[-1], "--overwrite"])
    assert "both an output and an input" in str(again.exception)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"count": 0}, "--count must be from 1"),
        ({"count": 5.0}, "--count is 5.0. Give a whole number"),
        ({"count": 5, "label_field": "cover"}, "--label-field would have no effect"),
        ({"count": 5, "out": "next.shp"}, "must end in .gpkg"),
        ({"count": 5, "min_height": 50}, "no pixel with data at or above 50 m"),
        ({"count": 5, "labels": KINDS}, "labelled in .* already"),
    ],
)
def test_what_cannot_be_done_is_said(scene, options, said):
    with pytest.raises(QiemambaError, match=said):
        suggest(scene, **options)


def test_a_click_is_learned_beside_a_large_polygon(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(draft_forest, "MOST_PIXELS", 20)
    shapes = [box(0, 0, 30, 30), box(40, 50, 1, 1), box(40, 5, 1, 1)]
    path = write_vector(tmp_path / "l.gpkg", shapes, **{"class": ["a", "a", "b"]})
    learner = draft_forest.DraftForest.fit(WindowCache(scene.view), read_labels(path, scene.tiles))
    assert np.bincount(learner.learned.feature).tolist() == [18, 1, 1]


@pytest.mark.parametrize("step", [2, 4, 8])
def test_a_coarse_block_holds_the_same_pixels(scene, step):
    block, halo = WindowCache(scene.view).read(0, Window(9, 11, 21, 30), step), 7 // step
    rows, cols = block.valid.shape
    inner = block.hsi[:, halo : halo + rows, halo : halo + cols]
    assert block.hsi.shape[1:] == (rows + 2 * halo, cols + 2 * halo)
    assert (inner == CUBE[:, 9:30:step, 11:41:step]).all()


@needs_data
def test_on_real_ground_suggested_labels_beat_three_times_as_many_random_ones():
    hsi, lidar, path = (DATA / f"muufl/west/{name}.tif" for name in ("hsi", "lidar", "labels"))
    scene = Scene.open(hsi, lidar)
    truth, blocks = read_labels(path, scene.tiles), WindowCache(scene.view)
    asked = np.zeros((90, 90), bool)
    for _ in range(4):
        known = truth[asked[truth.row, truth.col]]
        found = suggest(scene, known or None, count=25, mask=path)
        asked[found.row, found.col] = True

    def accuracy(labels):
        learner = draft_forest.DraftForest.fit(blocks, labels)
        means = learner.features.image([blocks.read(0, Window(0, 0, 90, 90))])[0]
        return np.mean(learner.classify(means[truth.row, truth.col])[0] == truth.target)

    at_random = truth[np.random.default_rng(0).choice(len(truth), 300, replace=False)]
    assert accuracy(truth[asked[truth.row, truth.col]]) > accuracy(at_random)
