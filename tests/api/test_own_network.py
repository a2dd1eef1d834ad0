"""A researcher's own network is trained, saved and used like ours, and only ever by their word."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
import torch
from helpers import command, needs_dask, read

from qiemamba import Scene, evaluate, explain, load, train, trees
from qiemamba.cli import app
from qiemamba.errors import InputError
from qiemamba.wording import without_home

NET = """import pathlib, torch

pathlib.Path(__file__).with_suffix(".ran").touch()


class Net(torch.nn.Module):
    radius = 1

    def __init__(self, bands, lidar_bands, classes):
        super().__init__()
        self.hidden = torch.nn.Linear(9 * (bands + lidar_bands), 16)
        self.bend = lambda x: x.relu()
        self.out = torch.nn.Linear(16, classes)

    def forward(self, hsi, lidar):
        return self.out(self.bend(self.hidden(torch.cat([hsi, lidar], dim=1).flatten(1))))
"""
BRIEFLY = {"max_steps": 150, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def own(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (file := folder / "net.py").write_text(NET)
    name, run = f"{file}:Net", folder / "run"
    classifier = train(world.scene, world.labels, model=name, out=run, **BRIEFLY)
    expected = classifier.predict(world.scene).read()
    scene = ["--hsi", str(world.hsi), "--lidar", str(world.lidar)]
    return SimpleNamespace(file=file, name=name, run=run, expected=expected, scene=scene)


@needs_dask
def test_a_moved_network_maps_as_it_did_also_on_a_worker(own, world, tmp_path):
    assert evaluate(own.expected, world.truth).overall_accuracy > 0.95
    shutil.copy(own.file, tmp_path / "moved.py")
    options = "--network", "moved.py:Net", "--workers", 1, "--out", "map.tif"
    done = command("predict", own.run, *own.scene, *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(read(tmp_path / "map.tif"), own.expected)


def test_neither_a_model_nor_its_config_imports_what_it_names(own, world, tmp_path):
    assert b"forward" not in (own.run / "model.safetensors").read_bytes()
    own.file.write_text(f"{NET}# edited, so that it would be run again\n")
    own.file.with_suffix(".ran").unlink()
    for call in (
        lambda: load(own.run),
        lambda: trees(world.scene, tmp_path / "a.gpkg", run=own.run),
        lambda: train(world.scene, world.labels, start_from=own.run),
    ):
        with pytest.raises(
            InputError, match=re.escape(f"give --network {without_home(own.name)} ")
        ):
            call()
    with pytest.raises(InputError, match=f"give --model {re.escape(without_home(own.name))}$"):
        train(world.scene, world.labels, config=own.run / "config.toml")
    assert not own.file.with_suffix(".ran").exists()
    load(own.run, own.name)
    assert own.file.with_suffix(".ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("16", "8", r"hidden.\w+ is of shape \(16,.*\) in the file, and of shape \(8,"),
        ("self.out", "self.head", r"out.\w+ is of shape .* in the file, and missing in the net"),
        ("relu", "tanh", "other answers"),
    ],
)
def test_another_network_is_refused(own, tmp_path, old, new, message):
    (tmp_path / "other.py").write_text(NET.replace(old, new))
    with pytest.raises(InputError, match=f"other.py:Net does not fit the weights in .*{message}"):
        load(own.run, f"{tmp_path}/other.py:Net")


def test_a_built_in_model_takes_no_network(own, world):
    with pytest.raises(InputError, match="Leave out --network"):
        load(world.run, own.name)


def test_the_reports_command_repeats_the_run(own, world, tmp_path):
    report = (own.run / "report.html").read_text("utf-8")
    assert f"--model {without_home(own.name)} --config" in report
    moved = shutil.copy(own.file, tmp_path / "moved.py")
    again = train(world.scene, world.labels, model=f"{moved}:Net", config=own.run / "config.toml")
    np.testing.assert_array_equal(again.predict(world.scene).read(), own.expected)


def test_it_adapts_to_a_new_class(own, world, tmp_path):
    labels = np.where(world.truth == 3, 7, world.truth)
    options = {"start_from": own.run, "network": own.name, "out": tmp_path}
    train(world.scene, labels, **options, **BRIEFLY)
    mapped = load(tmp_path, own.name).predict(world.scene).read()
    assert evaluate(mapped, labels).overall_accuracy > 0.95


def test_it_names_trees_and_is_exported(own, world, tmp_path):
    import onnxruntime

    run = str(own.run), "--network", own.name, "--out"
    app(["trees", *run, f"{tmp_path}/a.gpkg", *own.scene], standalone_mode=False)
    named = pyogrio.raw.read(tmp_path / "a.gpkg", "a", columns=["class"])[3][0]
    assert np.mean(named == "2") > 0.9  # the one tall class
    app(["export", *run, f"{tmp_path}/a.onnx"], standalone_mode=False)
    block = world.scene.read(0, world.scene.tiles[0].grid.window, halo=1)
    inputs = {"hsi": block.hsi[None].astype("float32"), "lidar": block.lidar[None]}
    (probabilities,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, inputs)
    assert np.mean(probabilities[0].argmax(axis=0) + 1 == own.expected) > 0.999


def test_it_is_refitted_to_be_explained(own, world):
    found = explain(own.run, world.scene, world.labels, network=own.name, groups=2)
    gains = [source["overall_accuracy"]["gain"] for source in found.sources]
    assert gains == pytest.approx([1 / 3, 1 / 3], abs=0.05)
    assert sum(group["importance"] for group in found.bands) == pytest.approx(1 / 3, abs=0.05)


def test_a_class_with_tied_drawn_and_infinite_values_and_an_extra_source(world, tmp_path):
    class Odd(torch.nn.Module):
        def __init__(self, bands, lidar_bands, classes, extra_bands):
            super().__init__()
            self.mix = torch.randn(bands + sum(extra_bands), 32)
            self.layer = self.twin = torch.nn.Linear(32, classes)
            self.register_buffer("floor", torch.tensor(-torch.inf))

        def forward(self, hsi, lidar, height):
            return self.layer(torch.cat([hsi, height], 1).flatten(1) @ self.mix).clamp(self.floor)

    scene = Scene.open(world.hsi, extra={"height": world.lidar})
    trained = train(scene, world.labels, model=Odd, seed=3, split="none", **BRIEFLY)
    mapped = load(trained.save(tmp_path / "m.safetensors"), Odd).predict(scene).read()
    assert evaluate(mapped, world.truth).overall_accuracy > 0.95
