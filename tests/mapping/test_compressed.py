"""Cubes whose decoded blocks are too large for memory."""

import math
import os

import numpy as np
import pytest
from helpers import write_tif

from qiemamba import Scene, inspect, train
from qiemamba.call import kept, one_call
from qiemamba.errors import InputError
from qiemamba.formats import gdal, stores
from qiemamba.formats.stores import GdalStore
from qiemamba.formats.tiff import DeflatedBlocks
from qiemamba.geo import decoded, raster, spilled
from qiemamba.geo.grid import Window
from qiemamba.mapping import engine

TILES = {"tiled": True, "blockxsize": 32, "blockysize": 32}


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(gdal, "SMALL_BYTES", 0)
    monkeypatch.setattr(raster, "PART_PIXELS", 24 * 24)
    monkeypatch.setattr(engine, "LARGEST_WINDOW_BYTES", 0)
    monkeypatch.setattr(decoded, "LARGEST_IN_MEMORY", 0)
    monkeypatch.setattr(stores, "FEWEST_THREADED_BYTES", 0)
    monkeypatch.setattr(stores, "GROUP_BANDS", 8)


@pytest.mark.parametrize("paired_bytes", [0, 2**20], ids=["in groups", "in pairs"])
@pytest.mark.parametrize("layout", [TILES, TILES | {"interleave": "band"}, {"blockysize": 3}])
def test_parts_on_disk_give_the_same_map_and_are_decoded_once(
    world, tmp_path, monkeypatch, layout, paired_bytes
):
    monkeypatch.setattr(stores, "LARGEST_PAIRED_BLOCK", paired_bytes)
    path = write_tif(tmp_path / "a.tif", world.cube, compress="lzw", **layout)
    values, real = [], GdalStore._read

    def counting(store, dataset, indexes, window):
        values.append(math.prod((len(indexes), window.rows, window.cols)))
        return real(store, dataset, indexes, window)

    scene = Scene.open(path, world.heights)
    monkeypatch.setattr(GdalStore, "_read", counting)
    np.testing.assert_array_equal(world.classifier.predict(scene), world.expected)
    assert sum(values) == world.cube.size


@pytest.mark.parametrize("call", ["train", "inspect"])
def test_a_call_that_comes_back_to_its_labels_decodes_once(world, tmp_path, monkeypatch, call):
    monkeypatch.setattr(decoded, "LARGEST_IN_MEMORY", world.cube[:, :32, :32].nbytes)
    monkeypatch.setattr(
        decoded.DecodedParts, "piece", lambda _, store, part, piece: store.read(piece)
    )
    path = write_tif(tmp_path / "a.tif", world.cube, compress="deflate", **TILES)
    parts, real = [], DeflatedBlocks.read
    monkeypatch.setattr(DeflatedBlocks, "read", lambda s, w: parts.append(w) or real(s, w))
    scene = Scene.open(path, world.heights)
    if call == "train":
        train(scene, world.labels, out=tmp_path / "run", max_steps=2)
    else:
        inspect(scene, world.labels)
    assert len(parts) == len(set(parts)) == 9


def test_parts_that_do_not_fit_leave_the_kept_ones_alone(world, tmp_path, monkeypatch):
    part_bytes = world.cube[:, :32, :32].nbytes
    monkeypatch.setattr(decoded, "LARGEST_IN_MEMORY", part_bytes)
    monkeypatch.setattr(spilled, "MOST_KEPT", spilled.FILE_BYTES + 2 * part_bytes + 1)
    path = write_tif(tmp_path / "a.tif", world.cube, compress="deflate", **TILES)
    (cube,) = Scene.open(path).tiles
    with one_call(rereads=True):
        for window in Window(0, 0, 64, 96).pieces(32, 32):
            np.testing.assert_array_equal(cube.read(window), world.cube[window.slices])
        assert {part[:2] for _, part in kept(spilled.SpilledParts).parts} == {(0, 0), (0, 32)}


def test_a_filling_disk_keeps_only_the_last_part(world, tmp_path, monkeypatch):
    monkeypatch.setattr(spilled, "LEFT_FREE", math.inf)
    (cube,) = Scene.open(write_tif(tmp_path / "a.tif", world.cube, compress="lzw", **TILES)).tiles
    window = Window(5, 7, 60, 80)
    with one_call():
        np.testing.assert_array_equal(cube.read(window), world.cube[window.slices])
        assert len(kept(spilled.SpilledParts).parts) == 1


def test_the_threaded_reader_reports_damage(world, tmp_path):
    path = write_tif(tmp_path / "a.tif", world.cube, compress="lzw", **TILES)
    with path.open("r+b") as file:
        file.seek(os.path.getsize(path) // 2)
        file.write(bytes(4096))
    (cube,) = Scene.open(path).tiles
    with pytest.raises(InputError, match=r"a\.tif"):
        cube.read(cube.grid.window)
