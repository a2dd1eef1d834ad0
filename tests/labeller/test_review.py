"""A run's doubtful labels are found in the user's file, and what becomes of them is recorded."""

import shutil

import numpy as np
import pytest
from helpers import CRS, box, write_tif, write_vector

import qiemamba
from qiemamba.formats.columns import read_layer
from qiemamba.geo.shapes import in_crs
from qiemamba.labeller import server
from qiemamba.labeller.label_file import LabelFile
from qiemamba.labeller.review import Doubted, worth_checking


@pytest.fixture
def opened(small, monkeypatch):
    """Gives the workspace that `label` would serve."""
    monkeypatch.setattr(server, "Page", lambda space, listener: listener.close() or space)
    return lambda path, **more: qiemamba.label(small.scene, path, browser=False, wait=False, **more)


def test_the_list_follows_a_renamed_class_and_drops_what_was_changed_since(small, doubted):
    file = LabelFile(doubted.path, small.scene.tiles, field="code")
    first, second, third = (row + 1 for row in doubted.rows)
    file.restyle_class("QU", "oak")
    file.fill(second, "FR")
    file.fill(third, "FR", is_doubted=True)
    file.fill(third, "FR", is_doubted=True)
    assert list(worth_checking(doubted.listed, file.contents).items()) == [
        (first, Doubted("FR", "oak", checked=False)),
        (third, Doubted("oak", "FR", checked=True)),
    ]
    assert file.contents.features.corrected == 1
    file.remove_class("FR", into="oak")
    assert not worth_checking(doubted.listed, file.contents)


def test_a_runs_own_list_can_be_corrected(opened, doubted, tmp_path):
    space = opened(shutil.copy(doubted.run / "doubtful.gpkg", tmp_path / "copy.gpkg"))
    assert list(space.doubts()) == [1, 2, 3]
    assert space.feature(1)["mismatches"] == []


def test_a_list_that_is_not_of_these_labels_is_refused(opened, small, doubted, tmp_path):
    other = write_vector(tmp_path / "other.gpkg", [box(5, 5, 6, 7)], code=["QU"])
    mapped = write_tif(tmp_path / "map.tif", small.kinds.astype("uint8"))
    qiemamba.sample(mapped, 6, tmp_path / "sample.gpkg")
    for path, run, said in (
        (other, doubted.run, "None of the labels"),
        (other, tmp_path, r"has no doubtful\.gpkg"),
        (tmp_path / "sample.gpkg", doubted.run, "would have no effect"),
        (tmp_path / "new.gpkg", doubted.run, "is not there"),
    ):
        with pytest.raises(qiemamba.InputError, match=said):
            opened(path, doubtful=run)
    assert not (tmp_path / "new.gpkg").exists()


def test_a_column_of_the_users_own_named_doubted_is_left_alone(small, tmp_path):
    columns = {"class": ["oak", "ash"], "doubted": ["by Ann", None]}
    path = write_vector(tmp_path / "l.gpkg", [box(5, 5, 6, 6), box(5, 15, 6, 6)], **columns)
    with pytest.raises(qiemamba.InputError, match="holds other values"):
        LabelFile(path, small.scene.tiles).fill(1, "ash", is_doubted=True)
    assert {name: list(own) for name, own in read_layer(path).fields.items()} == columns


def test_a_wrong_label_in_degrees_is_found_and_the_next_score_says_so(opened, small, tmp_path):
    corners = [(row, col) for row in range(4, 48, 12) for col in range(4, 60, 12)]
    truth = [f"kind {small.kinds[corner]}" for corner in corners]
    cover = [*truth[:7], min(set(truth) - {truth[7]}), *truth[8:]]
    shapes = list(in_crs(np.array([box(*corner, 4, 4) for corner in corners]), CRS, "EPSG:4326"))
    path = write_vector(tmp_path / "l.gpkg", shapes, crs="EPSG:4326", cover=cover)
    before = qiemamba.train(small.scene, path, model="forest")
    assert "doubted" not in before.summary()
    before.doubtful.write(tmp_path / "doubtful.gpkg")

    space = opened(path, doubtful=tmp_path / "doubtful.gpkg")
    key, found = next(iter(space.doubts().items()))
    assert (key, found.likely) == (8, truth[7])
    space.file.fill(key, found.likely, is_doubted=True)
    after = qiemamba.train(small.scene, path, model="forest")
    assert "after correcting 1 label that a model doubted" in " ".join(after.metrics["verdict"])
