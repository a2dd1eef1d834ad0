"""`inspect` describes a run or a map that someone handed over."""

import json

import numpy as np
import pytest
import torch
from affine import Affine
from helpers import ROOT, X, Y, write_tif

from qiemamba import InputError, OutputError, inspect, load, train
from qiemamba.assessment.verdict import judge
from qiemamba.cli import app


def test_a_run_says_what_it_needs_and_its_map_says_which_run_made_it(world, tmp_path):
    run = inspect(world.run)
    assert run["needs"] == {
        "pixel_m": pytest.approx(1, abs=0.01),
        "hsi": {
            "bands": 20,
            "bands_kept": 20,
            "bands_dropped": [],
            "wavelength_nm": world.wavelengths,
        },
        "lidar": {"kind": "height above ground", "bands": 1},
        "extra": {},
    }
    assert inspect(world.classifier)["needs"] == run["needs"]
    load(world.run).predict(world.scene, tmp_path / "map.tif")
    mapped = inspect(tmp_path / "map.tif")
    assert (mapped["model"], mapped["model_key"]) == ("qie", run["model_key"])
    for found in (run, mapped):
        assert all(line in str(found) for line in judge(world.classifier.metrics).brief)
        found.save_picture(tmp_path / "look.png", overwrite=True)
    (tmp_path / "map.png").hardlink_to(tmp_path / "map.tif")
    for name, said in (("map.png", "both an output and an input"), ("look.jpg", "must end in")):
        with pytest.raises(OutputError, match=said):
            mapped.save_picture(tmp_path / name, overwrite=True)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_earlier_releases_runs_and_maps(version):
    folder = ROOT / "tests" / f"format-{version}"
    run, mapped = inspect(folder / "run"), inspect(folder / "map.tif")
    assert run.data["format_version"] == version
    assert [row["name"] for row in run["classes"]] == [row["name"] for row in mapped["classes"]]
    assert run["verdict"][0] in str(run)
    assert inspect(folder / "confidence.tif")["kind"] == "scene"


def test_a_users_network_is_described_without_its_code(world, tmp_path):
    class Local(torch.nn.Linear):
        def __init__(self, bands, lidar_bands, classes):
            super().__init__(bands + lidar_bands, classes)

        def forward(self, hsi, lidar):
            return super().forward(torch.cat([hsi, lidar], dim=1).flatten(1))

    path = tmp_path / "own.safetensors"
    train(world.scene, world.labels, model=Local, split="none", max_steps=2, out=path)
    found = inspect(path)
    assert found["model"].endswith(":Local") and "--network" in found.summary()
    with pytest.raises(InputError, match="no score"):
        found.save_picture(tmp_path / "look.png")


def test_another_programs_map_has_its_areas(tmp_path, capsys):
    codes = np.repeat([3, 3, 3, 7, 9], 20).reshape(10, 10).astype("float32")
    path = write_tif(tmp_path / "theirs.tif", codes, Affine(10, 0, X, 0, -10, Y))
    app(["inspect", f"{path}#ignore=9", "--json"], standalone_mode=False)
    found = json.loads(capsys.readouterr().out)
    areas = {row["code"]: row["hectares"] for row in found["classes"]}
    assert areas == pytest.approx({3: 0.6, 7: 0.2}, rel=0.002)
    assert (found["model"], found["run_score"], found["nodata_pixels"]) == (None, None, 20)
    assert "no score" in str(inspect(path))


def test_a_cubes_path_is_still_a_scene(world):
    assert inspect(world.hsi)["hsi"]["bands"] == 20
    assert inspect(world.lidar)["hsi"]["bands"] == 1


@pytest.mark.parametrize("option", ["--labels", "--label-field", "--heights", "--lidar"])
@pytest.mark.parametrize("name", ["run", "map.tif"])
def test_a_scenes_options_are_refused(name, option):
    with pytest.raises(InputError, match=f"{option} would have no effect"):
        app(["inspect", str(ROOT / "tests/format-3" / name), option, "x"], standalone_mode=False)
