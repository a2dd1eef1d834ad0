"""Model files of every format, and damaged ones."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
from affine import Affine
from helpers import read, write_tif

from qiemamba import Scene, Settings, Watch, explain, load, train
from qiemamba.errors import InputError, OutputError

FORMAT_1 = Path(__file__).parents[1] / "format-1"
KEPT = sorted(path.name[-1] for path in FORMAT_1.parent.glob("format-*"))


@pytest.mark.parametrize("version", KEPT)
def test_a_run_of_each_format_still_gives_its_map(tmp_path, version):
    scene = Scene.open(FORMAT_1 / "hsi.tif", FORMAT_1 / "chm.tif")
    saved = FORMAT_1.with_name(f"format-{version}")
    run, copy = saved / "run", load(saved / "run").save(tmp_path / "copy")
    for path in (run, run / "model.safetensors", copy):
        mapped = load(path).predict(scene, confidence=True, applicability=True)
        np.testing.assert_array_equal(mapped, read(saved / "map.tif"))
        confidence = read(saved / "confidence.tif") / 1e4
        np.testing.assert_allclose(mapped.read("confidence"), confidence, atol=2e-3)
    assert (copy / "report.html").read_text("utf-8") == (run / "report.html").read_text("utf-8")


@pytest.mark.parametrize("version", KEPT)
def test_the_config_of_each_format_trains_with_todays_recipe(tmp_path, version):
    scene = Scene.open(FORMAT_1 / "hsi.tif", FORMAT_1 / "chm.tif")
    run = FORMAT_1.with_name(f"format-{version}") / "run"
    for folder in (load(run).save(tmp_path / "copy"), run):
        with Watch() as watch:
            settings = Settings.of(config=folder / "config.toml")
        assert replace(settings, dim=0, min_height="auto") == Settings(max_steps=60)
    if version <= "3":
        named = "context, cut_mix, dim" if version < "3" else "cut_mix, jitter."
        assert named in watch.notes[0] and ("optimiser" in watch.notes[0]) == (version < "3")
    briefly = {"split": "none", "max_steps": 1}
    train(scene, FORMAT_1 / "labels.tif", config=run / "config.toml", **briefly)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_network_that_cannot_be_trained_is_not_adapted(version):
    scene = Scene.open(FORMAT_1 / "hsi.tif", FORMAT_1 / "chm.tif")
    run = FORMAT_1.with_name(f"format-{version}") / "run"
    with pytest.raises(InputError, match=r"cannot be trained or adapted\. Train again"):
        train(scene, FORMAT_1 / "labels.tif", start_from=run)


def test_a_network_that_cannot_be_trained_is_explained_with_todays():
    scene, old = Scene.open(FORMAT_1 / "hsi.tif", FORMAT_1 / "chm.tif"), load(FORMAT_1 / "run")
    brief = replace(old, settings=replace(old.settings, max_steps=2, folds=2))
    with Watch() as watch:
        explain(brief, scene, FORMAT_1 / "labels.tif", groups=2)
    assert any("fitted in its place are today's" in note for note in watch.notes)


def test_strange_model_files_are_refused(world, tmp_path):
    good = world.run / "model.safetensors"
    with safetensors.safe_open(good, "pt") as file:
        newer = file.metadata() | {"format_version": "99"}
    contents = {
        "cannot be read": pickle.dumps({"weights": 1}),
        "cut short": good.read_bytes()[:-100],
        "format version 99": safetensors.torch.save(safetensors.torch.load_file(good), newer),
    }
    for message, content in contents.items():
        (tmp_path / "m.safetensors").write_bytes(content)
        with pytest.raises(InputError, match=message):
            load(tmp_path / "m.safetensors")
    with pytest.raises(OutputError, match="already holds a model"):
        train(world.scene, world.labels, out=world.run)


def one_nan(tensors, metadata):
    tensors["network.head.out.weight"][0, 0] = np.nan


def a_lost_name(tensors, metadata):
    classes = json.loads(metadata["classes"])
    metadata["classes"] = json.dumps(classes | {"names": classes["names"][1:]})


def a_lost_class(tensors, metadata):
    classes = json.loads(metadata["classes"])
    columns = {key: classes[key][1:] for key in ("codes", "names", "colours")}
    metadata["classes"] = json.dumps(classes | columns)


def a_renamed_class(tensors, metadata):
    metadata["classes"] = metadata["classes"].replace('"1"', '"one"')


def a_nudged_weight(tensors, metadata):
    tensors["network.head.out.bias"][0] += 1e-3


@pytest.mark.parametrize(
    "edit", [one_nan, a_lost_name, a_lost_class, a_renamed_class, a_nudged_weight]
)
def test_an_edited_model_is_refused(world, tmp_path, edit):
    """Before format 3 there was no checksum, so only what cannot be right is found."""
    old = [] if edit in (a_renamed_class, a_nudged_weight) else [FORMAT_1 / "run"]
    for run in (world.run, *old):
        with safetensors.safe_open(run / "model.safetensors", "pt") as file:
            metadata = file.metadata()
        tensors = safetensors.torch.load((run / "model.safetensors").read_bytes())
        edit(tensors, metadata)
        (tmp_path / "m.safetensors").write_bytes(safetensors.torch.save(tensors, metadata))
        with pytest.raises(InputError, match=r"m\.safetensors is damaged"):
            load(tmp_path / "m.safetensors")


def test_a_model_with_any_page_zeroed_is_refused(world, tmp_path):
    content = (world.run / "model.safetensors").read_bytes()
    for start in range(0, len(content) - 4096, 4096):
        lost = content[:start] + bytes(4096) + content[start + 4096 :]
        if lost != content:
            (tmp_path / "m.safetensors").write_bytes(lost)
            with pytest.raises(InputError, match=r"m\.safetensors"):
                load(tmp_path / "m.safetensors")


def test_an_old_model_still_maps_the_web_mercator_scene_that_it_learned(tmp_path):
    """It recorded pixels of 1 m, which at this latitude are 0.6 m on the ground."""
    place = Affine(1, 0, 1_670_000, 0, -1, 6_800_000)
    files = [
        write_tif(tmp_path / n, read(FORMAT_1 / n), place, "EPSG:3857")
        for n in ("hsi.tif", "chm.tif")
    ]
    mapped = load(FORMAT_1 / "run").predict(Scene.open(*files))
    assert np.mean(mapped.read() == read(FORMAT_1 / "map.tif")) > 0.99
