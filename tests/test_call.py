"""What a call opens and decodes is its own, and ends with it."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import rasterio.shutil
import zarr
from helpers import write_envi, write_tif

import qiemamba
from qiemamba import Scene, Watch
from qiemamba.call import current_call, one_call
from qiemamba.formats import gdal, gdal_opening
from qiemamba.formats.stores import GdalStore
from qiemamba.formats.tiff import DeflatedBlocks
from qiemamba.geo import decoded
from qiemamba.geo.grid import Window
from qiemamba.progress import in_this_call


@pytest.fixture(autouse=True)
def no_file_is_small(monkeypatch):
    monkeypatch.setattr(gdal, "SMALL_BYTES", 0)


def open_under(folder):
    process = psutil.Process()
    paths = [file.path for file in process.open_files()]
    if hasattr(process, "memory_maps"):
        paths += [mapped.path for mapped in process.memory_maps()]
    return [path for path in paths if Path(path).is_relative_to(folder)]


def as_hdf5(folder, cube):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("cube", data=cube, compression="gzip")
    return folder / "a.h5"


def as_zarr(folder, cube):
    zarr.save_array(folder / "a.zarr", cube)
    return folder / "a.zarr"


FORMS = {
    "plain": lambda f, c: write_tif(f / "a.tif", c, interleave="band"),
    "lzw": lambda f, c: write_tif(f / "a.tif", c, compress="lzw"),
    "envi": lambda f, c: write_envi(f / "a", c),
    "hdf5": as_hdf5,
    "zarr": as_zarr,
}


@pytest.mark.parametrize("form", FORMS)
def test_no_cube_is_open_after_reading_or_mapping(world, tmp_path, form):
    scene = Scene.open(FORMS[form](tmp_path, world.cube), world.heights)
    scene.read(0, Window(3, 4, 20, 20))
    assert not open_under(tmp_path)
    mapped = world.classifier.predict(scene, tmp_path / "map.tif")
    np.testing.assert_array_equal(mapped, world.expected)
    assert not open_under(tmp_path)


def test_no_public_function_leaves_an_input_open(world, tmp_path):
    hsi = FORMS["plain"](tmp_path, world.cube)
    lidar, labels = (shutil.copy(path, tmp_path) for path in (world.lidar, world.labels))
    mapped, scene = write_tif(tmp_path / "map.tif", world.expected), Scene.open(hsi, lidar)
    calls = {
        "inspect": lambda: qiemamba.inspect(scene, labels),
        "train": lambda: qiemamba.train(scene, labels, max_steps=2, split="none"),
        "evaluate": lambda: qiemamba.evaluate(mapped, labels),
        "finish": lambda: qiemamba.finish(mapped, out=tmp_path / "final.tif", min_area=4),
        "sample": lambda: qiemamba.sample(mapped, out=tmp_path / "sample.gpkg", count=40),
        "trees": lambda: qiemamba.trees(scene, out=tmp_path / "trees.gpkg"),
    }
    for name, call in calls.items():
        call()
        assert not open_under(tmp_path), name


def test_a_cancelled_call_leaves_nothing_open(world, tmp_path):
    scene = Scene.open(FORMS["plain"](tmp_path, world.cube), world.heights)
    seen_open = []

    def cancel_midway(step, done, total):
        if done:
            seen_open.extend(open_under(tmp_path))
            watch.cancel()

    with Watch(on_progress=cancel_midway) as watch, pytest.raises(qiemamba.Cancelled):
        world.classifier.predict(scene, tile_size=24)
    assert seen_open and not open_under(tmp_path)


def test_a_call_opens_a_file_once_and_keeps_few_open(world, tmp_path, monkeypatch):
    monkeypatch.setattr(gdal_opening, "MOST_IDLE", 2)
    paths = [write_tif(tmp_path / f"{n}.tif", world.cube, interleave="band") for n in range(3)]
    cubes = [Scene.open(path).tiles[0] for path in paths]
    opened, real = [], gdal_opening.open_dataset
    monkeypatch.setattr(
        gdal_opening, "open_dataset", lambda path, **k: opened.append(path) or real(path, **k)
    )
    with one_call():
        for cube in cubes:
            for window in cube.grid.window.pieces(32, 32):
                cube.read(window)
        assert opened == paths
        assert set(open_under(tmp_path)) == set(map(str, paths[1:]))


@pytest.fixture
def counted(world, tmp_path, monkeypatch):
    """A compressed cube of one part, and the thread of each time that it was decoded."""
    (cube,) = Scene.open(write_tif(tmp_path / "a.tif", world.cube, compress="deflate")).tiles
    threads, real = [], DeflatedBlocks.read
    monkeypatch.setattr(
        DeflatedBlocks, "read", lambda s, w: threads.append(threading.get_ident()) or real(s, w)
    )
    return cube, threads


@pytest.mark.parametrize("largest", [0, 2**30], ids=["on disk", "in memory"])
def test_two_calls_share_no_blocks_and_neither_ends_the_others(counted, monkeypatch, largest):
    monkeypatch.setattr(decoded, "LARGEST_IN_MEMORY", largest)
    cube, threads = counted
    read_in_a_call = one_call()(cube.read)
    with one_call(), ThreadPoolExecutor(1) as pool:
        cube.read(Window(0, 0, 8, 8))
        pool.submit(read_in_a_call, Window(0, 0, 8, 8)).result()
        cube.read(Window(8, 8, 8, 8))
    assert len(threads) == len(set(threads)) == 2


@pytest.mark.skipif(os.name == "nt", reason="counts file descriptors")
def test_spill_files_end_with_their_call(counted, monkeypatch):
    monkeypatch.setattr(decoded, "LARGEST_IN_MEMORY", 0)
    with one_call():
        counted[0].read(Window(0, 0, 8, 8))
        during = psutil.Process().num_fds()
    assert psutil.Process().num_fds() == during - 1


def test_reading_outside_a_call_decodes_once(counted):
    cube, threads = counted
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(cube.read, cube.grid.window.pieces(16, 16)))
    assert len(threads) == 1


def test_jpeg_2000_is_decoded_once_outside_a_call_and_not_left_open(world, tmp_path, monkeypatch):
    values = world.cube.astype("uint16")
    lossless = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
    rasterio.shutil.copy(write_tif(tmp_path / "a.tif", values), tmp_path / "a.jp2", **lossless)
    (cube,) = Scene.open(tmp_path / "a.jp2").tiles
    reads, real = [], GdalStore._read
    monkeypatch.setattr(GdalStore, "_read", lambda *given: reads.append(given[-1]) or real(*given))
    for window in cube.grid.window.pieces(16, 16):
        np.testing.assert_array_equal(cube.read(window), values[window.slices])
    assert reads == [cube.grid.window] and not open_under(tmp_path)


def test_work_that_outlives_its_call_keeps_nothing_open(world, tmp_path):
    (cube,) = Scene.open(FORMS["plain"](tmp_path, world.cube)).tiles
    with one_call():
        read_later, call_later = in_this_call(cube.read), in_this_call(current_call)
    np.testing.assert_array_equal(read_later(cube.grid.window), world.cube)
    assert call_later() is None and not open_under(tmp_path)
