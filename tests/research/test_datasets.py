"""The benchmarks' layouts, written around real LiDAR and labels with simulated cubes."""

import hashlib
import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import scipy.io
from helpers import DATA, needs_data, painted, simulated, whole, write_tif

from qiemamba import benchmark
from qiemamba.errors import InputError
from qiemamba.research.datasets import CONTEST, DATASETS, MUUFL


def cube_like(image):
    return np.random.default_rng(0).random((*image.shape[:2], 6), "float32")


def save(folder, **arrays):
    for name, array in arrays.items():
        scipy.io.savemat(folder / f"{name}.mat", {name: array})


@needs_data
@pytest.mark.parametrize("layout", ["original", "community", "single"])
def test_muufl(tmp_path, layout):
    lidar = scipy.io.loadmat(DATA / "muufl/LiDAR.mat")["LiDAR"]
    labels, cube = scipy.io.loadmat(DATA / "muufl/variant/gt.mat")["labels"], cube_like(lidar)
    if layout == "original":
        flights = np.array([{"z": lidar}, {"z": lidar + 1}], object)
        struct = {
            "Data": cube,
            "Lidar": flights,
            "sceneLabels": {"labels": labels * 1.0},
            "RGB": cube[..., :3],
        }
        scipy.io.savemat(
            tmp_path / MUUFL, {"hsi": struct | {"info": {"wavelength": np.arange(400, 406)}}}
        )
    elif layout == "community":
        save(tmp_path, HSI=cube, LiDAR=lidar, gt=labels)
    else:
        scipy.io.savemat(tmp_path / "muufl.mat", {"hsi": cube, "lidar_1": lidar, "gt": labels})
    found = benchmark("muufl", tmp_path)
    np.testing.assert_array_equal(whole(found.scene)[1], np.moveaxis(lidar, 2, 0))
    assert (
        dict(zip(found.labels.classes.names, found.labels.counts, strict=True))["Building shadow"]
        == 2233
    )
    with pytest.raises(InputError, match="No official split"):
        found.official_split()


@needs_data
def test_trento_downloads_with_a_checksum_and_finds_its_split(tmp_path, monkeypatch):
    save(tmp_path, Italy_hsi=cube_like(np.empty((166, 600))))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for path in (tmp_path / "Italy_hsi.mat", *(DATA / "trento").glob("*.mat")):
            archive.write(path, f"Trento-abc/{path.name}")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        local = replace(DATASETS["trento"], url=f"http://127.0.0.1:{server.server_port}/t.zip")
        monkeypatch.setitem(DATASETS, "trento", local)
        with pytest.raises(InputError, match="SHA256"):
            benchmark("trento", tmp_path / "data")
        checksum = hashlib.sha256((tmp_path / "t.zip").read_bytes()).hexdigest()
        monkeypatch.setitem(DATASETS, "trento", replace(local, sha256=checksum))
        assert len(benchmark("trento", tmp_path / "data").labels) == 30_214
        server.shutdown()
    for path in (DATA / "trento/split").glob("T*.mat"):
        shutil.copy(path, tmp_path / "data")
    train, test = benchmark("trento", tmp_path / "data").official_split()
    assert (train.counts.tolist(), len(test)) == ([129, 125, 105, 154, 184, 122], 29_395)


@needs_data
@pytest.mark.parametrize("layout", ["original", "indices", "pair"])
def test_augsburg(tmp_path, layout):
    shutil.copy(DATA / "augsburg/data_DSM.mat", tmp_path)
    truth = simulated(332, 485, 1)[2]
    train, test = truth * (np.arange(485) < 99), truth * (np.arange(485) >= 99)
    save(tmp_path, data_HS_LR=cube_like(truth))
    if layout == "original":
        save(tmp_path, TrainImage=train, TestImage=test)
    elif layout == "pair":
        scipy.io.savemat(tmp_path / "train_test_gt.mat", {"train_data": train, "test_data": test})
    else:
        save(tmp_path, augsburg_gt=truth)
        indices = {"augsburg_train": np.argwhere(train), "augsburg_test": np.argwhere(test)}
        scipy.io.savemat(tmp_path / "augsburg_index.mat", indices)
    found = benchmark("augsburg", tmp_path)
    for labels, expected in ((found.train, train), (found.test, test), (found.labels, truth)):
        np.testing.assert_array_equal(painted(labels, found.scene).clip(0), expected)


def test_houston_says_what_to_get_and_reads_the_contests_files(tmp_path):
    with pytest.raises(InputError, match=r"CASI\.tif or HSI\.mat.*uh\.edu"):
        benchmark("houston2013", tmp_path)
    cube, heights, _ = simulated(9, 13)
    write_tif(tmp_path / f"2013_DFTC/{CONTEST}CASI.tif", cube)
    write_tif(tmp_path / f"2013_DFTC/{CONTEST}LiDAR.tif", heights)
    text = "; ENVI Output of ROIs\n; ID X Y\n  1  12  2  271.5\n  2  3  {}  0.1\n\n  1  5  9  0.2\n"
    (tmp_path / f"2013_DFTC/{CONTEST}Samples_TR.txt").write_text(text.format(4))
    with zipfile.ZipFile(tmp_path / f"2013_DFTC/{CONTEST}Samples_VA.zip", "w") as archive:
        archive.writestr(f"{CONTEST}Samples_VA.txt", text.format(6))
    train, test = benchmark("houston2013", tmp_path).official_split()
    assert np.stack([train.row, train.col, train.target]).T.tolist() == [
        [1, 11, 0],
        [3, 2, 0],
        [8, 4, 1],
    ]
    assert test.row.tolist() == [1, 5, 8] and train.classes.names[1] == "Stressed grass"
