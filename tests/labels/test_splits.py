"""Each place once, and groups on one side."""

import numpy as np
import pytest
import shapely
from affine import Affine
from helpers import (
    CRS,
    DATA,
    TRANSFORM,
    X,
    Y,
    box,
    needs_data,
    painted,
    simulated,
    write_tif,
    write_vector,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from qiemamba import Scene, Settings
from qiemamba.errors import InputError
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import (
    block_splits,
    buffered,
    interval_blocks,
    nearest,
    quarters,
    random_split,
)
from qiemamba.training.protocol.study import Study


def tile(rows, cols, change=Affine.identity()):  # noqa: B008
    return Tile("tile", Grid(rows, cols, TRANSFORM @ change, CRS, placed=True))


def test_one_place_counts_once(tmp_path):
    shapes = [box(2, 2, 4, 4), box(2, 8, 2, 4), shapely.Point(X + 1.2, Y - 8.2)]
    path = write_vector(tmp_path / "y.gpkg", shapes, **{"class": ["oak", "pine", "yew"]})
    first = tile(10, 10)
    for second, counts in (
        (first, [16, 4, 1]),
        (tile(10, 10, Affine.translation(5, 0)), [16, 8, 1]),
        (tile(9, 9, Affine.translation(0.3, 0.3)), [16, 4, 1]),
        (tile(20, 20, Affine.translation(10, 0) @ Affine.scale(0.5)), [16, 4 + 16, 1]),
    ):
        assert read_labels(path, [first, second]).once().counts.tolist() == counts


@settings(max_examples=60)
@given(seed=st.integers(0, 9999))
def test_a_group_is_never_on_both_sides(seed):
    """Groups are scattered, and some classes have one feature, so the test side must give way."""
    random = np.random.default_rng(seed)
    row, col = np.divmod(np.sort(random.choice(3600, 40, replace=False)), 60)
    target, groups = np.r_[0:6, random.integers(0, 2, 34)], random.integers(0, 8, 40)
    classes, columns = Classes.from_codes(range(6)), (0 * row, row, col, target, np.arange(40))
    named = {"feature_groups": groups, "feature_group_names": groups.astype(str)}
    labels = Labels("y", classes, [tile(60, 60)], *columns, **named)
    for split in (buffered(labels, groups < 4, 8), random_split(labels, seed)):
        assert not set(split.train.group) & set(split.test.group)
        assert split.train.counts.all()


def test_quarters_hold_each_label_out_once_and_start_with_the_single_split():
    labels = read_labels(simulated(96, 144, 1)[2], [tile(96, 144)])
    splits = list(quarters(labels, 6, seed=0))
    held = Labels.joined([split.test for split in splits])
    assert (len(splits), len(held), len(held.once())) == (4, len(labels), len(labels))
    (single,) = block_splits(labels, 6, seed=0)
    np.testing.assert_array_equal(single.test.position, splits[0].test.position)


def test_training_leaves_out_the_groups_that_test_labels_have(tmp_path):
    shapes, kinds = [box(0, col, 1, 1) for col in (0, 2, 4, 6)], [1, 2, 1, 1]
    path = write_vector(tmp_path / "y.gpkg", shapes, kind=kinds, plot=["A", "b", "a", ""])
    apart = [box(5, 0, 1, 1), box(5, 2, 1, 1)]
    test = write_vector(tmp_path / "test.gpkg", apart, kind=[1, 2], Plot=["a", ""])
    scene = Scene.open(write_tif(tmp_path / "hsi.tif", simulated(9, 9)[0]))
    settings = Settings.of(label_field="kind", group_field="plot")
    assert Study.of(scene, path, test, settings).labels.col.tolist() == [2, 6]


def one_forest(tmp_path, **columns):
    """A polygon of forest over most of the scene, with small meadows along its edge."""
    shapes = [box(0, 0, 80, 100), *(box(84, col, 8, 8) for col in range(0, 100, 12))]
    path = write_vector(tmp_path / "y.gpkg", shapes, kind=[1] + [2] * 9, **columns)
    return Scene.open(write_tif(tmp_path / "hsi.tif", simulated(96, 108, 3)[0])), path


@pytest.mark.parametrize("as_raster", [False, True])
def test_a_region_too_large_to_hold_out_is_cut_into_buffered_blocks(tmp_path, as_raster):
    scene, labels = one_forest(tmp_path)
    if as_raster:
        labels = painted(labels, scene, "kind").clip(0)
    study = Study.of(scene, labels, None, settings := Settings.of())
    splits = study.splits(settings, 7, 4)
    tested = Labels.joined([split.test for split in splits])
    assert len(tested.once()) == len(tested) and tested.counts[0] > 0.9 * 8000
    assert tested.cut.tolist() == (tested.target == 0).tolist()
    assert interval_blocks(tested).max() >= 9
    for split in splits:
        assert nearest(split.test, split.train)[0].min() > 14 and split.train.counts.all()


def test_a_named_group_is_never_cut(tmp_path):
    scene, labels = one_forest(tmp_path, stand=list("abcdefghij"))
    settings = Settings.of(label_field="kind", group_field="stand")
    splits = Study.of(scene, labels, None, settings).splits(settings, 7, 4)
    assert splits and not any(split.test.counts[0] for split in splits)


def test_labels_of_one_class_ask_for_other_ground():
    cube, _, truth = simulated(24, 24, 3)
    with pytest.raises(InputError, match=r"only one class.*label other ground too"):
        Study.of(Scene.open(cube), (truth > 0) * 4, None, Settings.of())


@needs_data
def test_slovenias_forest_is_tested_like_its_other_classes():
    scene, settings = Scene.open(DATA / "slovenia/date_2.tif"), Settings.of()
    study = Study.of(scene, DATA / "slovenia/labels.tif", None, settings)
    tested = sum(split.test.counts for split in study.splits(settings, 7, 4))
    assert tested / tested.sum() == pytest.approx(study.labels.counts / len(study.labels), abs=0.03)
