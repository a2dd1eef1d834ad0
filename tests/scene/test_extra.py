"""Sources beyond the cube and the LiDAR."""

import json
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from affine import Affine
from helpers import TRANSFORM, command, read, write_tif

from qiemamba import Scene, compare, evaluate, inspect, load, train
from qiemamba.errors import InputError


@pytest.fixture(scope="module")
def third(world, tmp_path_factory):
    """Simulated radar, on a finer grid, which alone tells class 4 from class 1."""
    folder, random = tmp_path_factory.mktemp("third"), np.random.default_rng(0)
    wet = np.kron(random.random((6, 8)) < 0.5, np.ones((12, 12), bool))
    truth = np.where(wet & (world.truth == 1), 4, world.truth)
    radar = (random.normal(-12, 1, (2, 72, 96)) + 6 * wet).astype("float32")
    fine = np.kron(radar, np.ones((2, 2), "float32"))
    path = write_tif(folder / "sar.tif", fine, TRANSFORM @ Affine.scale(0.5))
    scene = Scene.open(world.hsi, world.lidar, extra={"radar": path})
    train(scene, write_tif(folder / "y.tif", truth), out=folder / "run", max_steps=60)
    return SimpleNamespace(truth=truth, radar=radar, path=path, scene=scene, run=folder / "run")


def test_a_class_that_only_a_third_source_separates_is_learned(world, third):
    assert load(third.run).metrics.per_class[3]["f1"] > 0.85
    assert evaluate(load(third.run).predict(third.scene), third.truth).overall_accuracy > 0.97
    without = train(world.scene, third.truth, folds=2, max_steps=60)
    assert without.metrics.per_class[3]["f1"] < 0.7


def test_the_other_models_that_take_it_learn_from_it(third):
    data = compare(third.scene, third.truth, "forest,svm", seeds=1).data
    assert all(metrics.per_class[3]["f1"] > 0.9 for metrics in data.values())
    small = {"dim": 16, "depths": (1, 1, 1, 1), "batch_size": 32, "patch_size": 9, "max_steps": 50}
    middles = (np.indices(third.truth.shape) % 12 // 2 == 3).all(axis=0)
    wet_or_not = third.truth * (middles & np.isin(third.truth, (1, 4)))
    paper = train(third.scene, wet_or_not, model="qie-paper", train_fraction=0.5, **small)
    assert paper.metrics.overall_accuracy > 0.9


@pytest.mark.parametrize("name", ["cnn1d", "hybridsn", "mft", "calc", "coupled-cnn"])
def test_baselines_that_cannot_take_it_say_so(third, name):
    with pytest.raises(InputError, match=f"{name} cannot take --extra"):
        compare(third.scene, third.truth, ["qie", name])


def test_it_is_asked_for_by_name(world, third):
    refusals = {
        "Give --extra radar=PATH": {"sar": third.path},
        "Leave out --extra rgb=": {"radar": third.path, "rgb": third.path},
        "has 1 bands": {"radar": third.radar[0]},
        "cannot be named 'lidar'": {"lidar": third.path},
    }
    for message, extra in refusals.items():
        with pytest.raises(InputError, match=message):
            load(third.run).predict(Scene.open(world.hsi, world.lidar, extra))


def test_it_is_inspected_reported_and_given_to_the_command(world, third, tmp_path):
    assert inspect(third.scene)["extra"]["radar"]["pixel_m"] == 0.5
    page = (third.run / "report.html").read_text("utf-8")
    assert 'data-layer="radar"' in page and "--extra radar=" in page
    files = "--hsi", world.hsi, "--lidar", world.lidar, "--extra", f"radar={third.path}"
    command("predict", third.run, *files, "--out", tmp_path / "m.tif")
    np.testing.assert_array_equal(read(tmp_path / "m.tif"), load(third.run).predict(third.scene))


def test_its_holes_are_nodata_and_a_second_date_loses_its_dead_bands(world):
    later = np.concatenate([world.cube, np.full((1, 72, 96), -9999, "int16")])
    later[:, :3] = -9999
    roads = (world.truth == 0).astype("uint8")
    scene = Scene.open(world.hsi, extra={"roads": roads, "later": later})
    assert scene.view.counts == {"hsi": 20, "lidar": 0, "later": 20, "roads": 1}
    mapped = train(scene, world.truth, split="none", max_steps=1).predict(scene)
    assert mapped.nodata_pixels == 3 * 96


def test_onnx_takes_it_by_name(world, third, tmp_path):
    classifier = load(third.run)
    session = onnxruntime.InferenceSession(classifier.export(tmp_path / "m.onnx"))
    block = third.scene.read(0, third.scene.tiles[0].grid.window, halo=7)
    feed = {name: values[None].astype("float32") for name, values in block.sources.items()}
    expected = classifier.predict(third.scene, probabilities=True).read("probabilities")
    np.testing.assert_allclose(session.run(None, feed)[0][0], expected, atol=2e-3)
    assert "radar" in json.loads(session.get_modelmeta().custom_metadata_map["sensor"])["extra"]


def test_a_year_names_a_source_as_its_text_does(world):
    assert list(Scene.open(world.hsi, extra={2020: world.lidar}).sources) == ["hsi", "2020"]
