"""Interruptions, full disks and dying workers."""

import os
import sys

import numpy as np
import pytest
import shapely
from affine import Affine
from helpers import TRANSFORM, command, needs_dask, read, write_tif

from qiemamba import Scene, train
from qiemamba.errors import InputError
from qiemamba.mapping import cluster, engine
from qiemamba.mapping import predict as predicting
from qiemamba.mapping.writing.batches import stream_layer
from qiemamba.training.fitting import loop


@pytest.fixture
def strips(world, tmp_path, monkeypatch):
    monkeypatch.setattr("qiemamba.geo.raster.PART_PIXELS", 100 * 100)  # a window for each
    for index in range(4):
        place = TRANSFORM @ Affine.translation(24 * index, 0)
        write_tif(tmp_path / f"cubes/{index}.tif", world.cube[..., 24 * index :][..., :24], place)
    return Scene.open(tmp_path / "cubes", world.lidar)


def joined(folder):
    return np.hstack([read(path) for path in sorted(folder.glob("*.tif"))])


def interrupt_at(monkeypatch, tile):
    """Returns the list of the tiles that get mapped."""
    seen, real = [], predicting.map_window

    def map_window(job, task):
        if task.tile == tile:
            raise KeyboardInterrupt
        seen.append(task.tile)
        return real(job, task)

    monkeypatch.setattr(engine, "map_window", map_window)
    return seen


def test_a_rerun_resumes_only_the_same_job(world, strips, tmp_path, monkeypatch):
    out = tmp_path / "maps"
    interrupt_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        world.classifier.predict(strips, out)
    assert sorted(os.listdir(out)) == ["0.tif", "1.tif", "2.tif"]
    seen = interrupt_at(monkeypatch, None)
    with pytest.raises(Exception, match="--overwrite"):
        world.classifier.predict(strips, out, offset="1,0")
    assert world.classifier.predict(strips, out).counts.sum() == 72 * 96
    assert seen == [3]
    np.testing.assert_array_equal(joined(out), world.expected)


def test_an_interrupted_overwrite_leaves_every_earlier_map(world, strips, tmp_path, monkeypatch):
    world.classifier.predict(strips, out := tmp_path / "maps")
    interrupt_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        world.classifier.predict(strips, out, offset="5,5", overwrite=True)
    np.testing.assert_array_equal(joined(out), world.expected)
    seen = interrupt_at(monkeypatch, None)
    world.classifier.predict(strips, out, offset="5,5", overwrite=True)
    assert seen == [3] and len(list(out.glob("*.tif"))) == 4 and not list(out.glob(".*"))
    np.testing.assert_array_equal(joined(out), world.classifier.predict(world.scene, offset="5,5"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_earlier_map(world, tmp_path):
    import resource

    (out := tmp_path / "m.tif").write_bytes(b"earlier")
    done = command(
        *(
            "predict",
            world.run,
            "--hsi",
            world.hsi,
            "--lidar",
            world.lidar,
            "--out",
            out,
            "--overwrite",
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500)),
    )
    assert done.returncode == 1 and "disk space" in done.stderr and "Traceback" not in done.stderr
    assert os.listdir(tmp_path) == ["m.tif"] and out.read_bytes() == b"earlier"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize(("name", "limit"), [("out.tif", 3072), ("out.gpkg", 100_000)])
def test_a_full_disk_stops_finish_cleanly(tmp_path, name, limit):
    import resource

    codes = np.random.default_rng(0).integers(1, 5, (30, 30), "uint8").repeat(40, 0).repeat(40, 1)
    done = command(
        *("finish", write_tif(tmp_path / "m.tif", codes), "--out", tmp_path / name),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        timeout=300,
    )
    assert done.returncode == 1 and "disk space" in done.stderr and "Traceback" not in done.stderr
    assert os.listdir(tmp_path) == ["m.tif"]


def test_training_resumes_to_the_same_model(world, tmp_path, monkeypatch, caplog):
    options = {"split": "none", "max_steps": 12, "out": tmp_path / "run"}
    expected = train(world.scene, world.labels, **options | {"out": None}).key
    monkeypatch.setattr("qiemamba.training.fitting.checkpoint.EVERY_SECONDS", 0)
    step = loop.Trainer._step

    def failing(self, number, *rest):
        if number == 7:
            raise KeyboardInterrupt
        return step(self, number, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_step", failing)
        train(world.scene, world.labels, **options)
    assert not (tmp_path / "run/model.safetensors").exists()
    assert train(world.scene, world.labels, **options).key == expected
    assert "Resumed training at step 7" in caplog.text
    assert len(os.listdir(tmp_path / "run")) == 4


@needs_dask
def test_workers_give_the_same_map_even_if_one_is_killed(world, monkeypatch, caplog):
    import distributed
    import psutil

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as local:
        victim = psutil.Process(local.workers[0].pid)
        with distributed.Client(local) as client:  # or one may finish while the other imports
            client.run(exec, "import qiemamba.classifier.classifier, qiemamba.mapping.cluster")

        def track(results, *_):
            for count, result in enumerate(results):
                if count == 10:
                    victim.kill()
                yield result

        monkeypatch.setattr(predicting, "track", track)
        mapped = world.classifier.predict(
            world.scene, tile_size=8, scheduler=local.scheduler_address
        )
    np.testing.assert_array_equal(mapped, world.expected)
    counts = [int(line.split()[-2]) for line in caplog.messages if line.startswith("Worker tcp")]
    assert sum(counts) == 9 * 12 and len(counts) >= 2 and not victim.is_running()


@needs_dask
def test_the_command_starts_its_own_workers(world, tmp_path):
    files = "--hsi", world.hsi, "--lidar", world.lidar, "--out", tmp_path / "m.tif"
    done = command("predict", world.run, *files, "--workers", 2, "--tile-size", 24)
    assert done.stderr.count("Worker tcp://127.0.0.1") == 2, done.stderr
    np.testing.assert_array_equal(read(tmp_path / "m.tif"), world.expected)


def test_workers_and_a_scheduler_together_are_refused(world):
    with pytest.raises(InputError, match="either"):
        world.classifier.predict(world.scene, workers=2, scheduler="tcp://127.0.0.1:1")


def test_workers_share_out_each_machines_cards():
    addresses = [f"tcp://{host}:{port}" for host in ("a", "b") for port in (8000, 8002, 8004)]
    share = cluster.Share(1, cluster.ranks(addresses))
    assert [share.card(address, 2) for address in addresses] == [0, 1, 0, 0, 1, 0]


def test_what_stops_a_layers_batches_reaches_the_caller_as_it_is(tmp_path):
    def batches():
        yield shapely.points([(0, 0)]), {"id": np.array([1])}
        raise KeyboardInterrupt

    path = tmp_path / "a.gpkg"
    with pytest.raises(KeyboardInterrupt):
        stream_layer(path, path, "a", batches(), None, "Point", None)
