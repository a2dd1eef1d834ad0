from functools import partial

import numpy as np
import pytest
from helpers import simulated

from qiemamba import Scene, compare
from qiemamba.errors import InputError, OutputError
from qiemamba.research import runner
from qiemamba.research.folder import Folder

OPTIONS = {"seeds": 1, "split": "random", "quick": True, "max_steps": 2}
NETWORK = """
import torch
class Net(torch.nn.Linear):
    def __init__(self, bands, lidar_bands, classes):
        super().__init__(bands, classes, bias={})
    def forward(self, hsi, lidar):
        return super().forward(hsi.flatten(1))
"""


@pytest.fixture
def study(world, tmp_path):
    sparse = world.truth * (np.indices(world.truth.shape) % 3 == 0).all(axis=0)

    def run(models, scene=world.scene, labels=sparse, **changes):
        return compare(scene, labels, models, **{"out": tmp_path / "out"} | OPTIONS | changes)

    return run


@pytest.fixture
def trained(monkeypatch):
    models, real = [], runner.run_trial

    def watched(worker_state, trial):
        models.append(trial.settings.model)
        return real(worker_state, trial)

    monkeypatch.setattr(runner, "run_trial", watched)
    return models


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_added_models_score_as_if_all_had_run_together(study, trained, tmp_path):
    """cnn1d reads one pixel, yet it gets the splits that were buffered for the forest."""
    study = partial(study, split="blocks", seeds=2)
    study("forest")
    maps = contents(tmp_path / "out/maps")
    study("cnn1d")
    added = study("cnn1d,forest").data
    assert trained == ["forest", "forest", "cnn1d", "cnn1d"]
    assert maps.items() < contents(tmp_path / "out/maps").items()
    together = study("forest,cnn1d", out=None).data
    assert list(added) == list(together)
    for name, metrics in together.items():
        for key in ("confusion_matrix", "folds", "leakage", "lead_over_first"):
            assert added[name][key] == metrics[key]
    assert "forest" in (tmp_path / "out/comparison.tex").read_text("utf-8")


def test_a_different_study_is_refused_and_left_whole(study, trained, world, tmp_path):
    study = partial(study, split="blocks")
    study("cnn1d")
    before, cube = contents(tmp_path), simulated(seed=1)[0]
    for reason, models, changes in [
        ("its seed is 0, not 1", "cnn1d", {"seed": 1}),
        ("its number of seeds is 1, not 3", "cnn1d", {"seeds": 3}),
        ("its split is blocks, not random", "svm", {"split": "random"}),
        ("its quick budget is True, not False", "svm", {"quick": False}),
        (
            "its scene is another",
            "svm",
            {"scene": Scene.open(cube, world.heights), "labels": world.truth},
        ),
        ("its labelling is another", "svm", {"labels": world.truth % 3}),
        ("cnn1d's epochs is 100, not 5", "cnn1d", {"epochs": 5}),
        ("mft cannot join .* 11 pixels wide", "mft", {}),
    ]:
        with pytest.raises(OutputError, match=reason):
            study(models, **changes)
    assert contents(tmp_path) == before and len(trained) == 1
    assert list(study("forest", overwrite=True).data) == ["forest"]


def test_a_wider_window_joins_a_split_that_has_no_buffer(study):
    study("cnn1d")
    assert list(study("mft").data) == ["cnn1d", "mft"]


def test_an_edited_file_is_never_replaced(study, tmp_path):
    study("cnn1d")
    (tmp_path / "out/comparison.tex").write_text("my caption")
    with pytest.raises(OutputError, match=r"comparison\.tex has been edited"):
        study("cnn1d")
    (tmp_path / "out/comparison.tex").rename(tmp_path / "out/mine.tex")
    study("cnn1d")
    assert (tmp_path / "out/mine.tex").read_text() == "my caption"


def test_a_call_that_stopped_while_writing_is_completed(study, trained, tmp_path, monkeypatch):
    study("forest")
    real = Folder.write

    def stopping(folder, files):
        real(folder, dict(list(files.items())[:3]))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "write", stopping)
        study("cnn1d")
    assert list(study("cnn1d").data) == ["forest", "cnn1d"] and len(trained) == 2
    assert (tmp_path / "out/maps/cnn1d.tif").exists()


def test_an_edited_network_stands_beside_its_earlier_self(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "net.py"
    file.write_text(NETWORK.format(True))
    study("net.py:Net")
    assert list(study("net.py:Net").data) == ["net.py:Net"]
    file.write_text(NETWORK.format(False))
    study("net.py:Net")
    file.write_text("raise SystemExit('It was not named, and must not be imported.')")
    sizes = {name: metrics.parameters for name, metrics in study("cnn1d").data.items()}
    assert list(sizes.items())[:2] == [("net.py:Net", 63), ("net.py:Net (2)", 60)]
    assert (tmp_path / "out/maps/net-py-Net-2.tif").exists()


@pytest.mark.parametrize("models", ["svm,svm", [], [lambda *counts: None, lambda *counts: None]])
def test_models_need_names_of_their_own(study, models):
    with pytest.raises(InputError, match="a name of its own"):
        study(models)
