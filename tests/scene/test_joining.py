"""Files that are cuts of one image are read as that image."""

import numpy as np
import pytest
from affine import Affine
from helpers import TRANSFORM, simulated, write_tif
from lidar.clouds import points, write_cloud

from qiemamba import Scene
from qiemamba.geo.grid import Window
from qiemamba.labels.reading import read_labels
from qiemamba.scene.joining import joined, moved_back, moved_onto

CUBE, _, TRUTH = simulated(36, 48, bands=6)
QUARTERS = [
    Window(15, 0, 21, 29),
    Window(0, 29, 15, 19),
    Window(0, 0, 15, 29),
    Window(15, 29, 21, 19),
]


def cut(folder, windows):
    for number, window in enumerate(windows):
        transform = TRANSFORM @ Affine.translation(window.col, window.row)
        write_tif(folder / f"{number}.tif", CUBE[window.slices], transform)
    return folder


def test_a_window_across_the_cuts_reads_as_in_one_file(tmp_path):
    cloud = write_cloud(tmp_path / "points.las", *points())
    one = Scene.open(write_tif(tmp_path / "whole.tif", CUBE), cloud).view
    view = joined(Scene.open(cut(tmp_path / "cut", QUARTERS), cloud).view)
    assert [tile.grid for tile in view.tiles] == [one.tiles[0].grid]
    for window in (one.tiles[0].grid.window, Window(12, 25, 8, 8), Window(0, 0, 2, 2)):
        found, expected = view.read(0, window, halo=7), one.read(0, window, halo=7)
        assert np.array_equal(found.hsi, expected.hsi)
        assert np.array_equal(found.lidar, expected.lidar)


def test_labels_move_onto_the_joined_tile_and_back(tmp_path):
    scene = Scene.open(cut(tmp_path / "cut", QUARTERS[:3]))
    view, labels = (
        joined(scene.view),
        read_labels(write_tif(tmp_path / "a.tif", TRUTH), scene.tiles),
    )
    moved, covered = moved_onto(view, labels), TRUTH.copy()
    covered[QUARTERS[3].slices] = 0
    assert np.array_equal([moved.row, moved.col], np.nonzero(covered))
    assert np.array_equal(moved.target + 1, covered[covered > 0])
    back = moved_back(view, moved)
    assert np.array_equal(back.position, moved.position - QUARTERS[0][:2])
    assert np.array_equal(np.bincount(back.tile), np.bincount(labels.tile))


@pytest.mark.parametrize(
    "windows",
    [[Window(0, 0, 36, 30), Window(0, 29, 36, 19)], [Window(0, 0, 9, 9), Window(27, 39, 9, 9)]],
    ids=["overlapping", "scattered"],
)
def test_other_files_stay_apart(tmp_path, windows):
    view = Scene.open(cut(tmp_path, windows)).view
    assert joined(view) is view
