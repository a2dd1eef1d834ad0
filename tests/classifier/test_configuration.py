"""Settings, the order of their layers, and which of them each model reads."""

import sys
from dataclasses import replace

import pytest
import torch
from helpers import simulated

from qiemamba import Scene, Settings, Watch
from qiemamba.classifier.configuration import READ_BY_ALL, layered, layered_for_each
from qiemamba.errors import InputError
from qiemamba.models.catalogue import MODELS
from qiemamba.models.user import declare
from qiemamba.training.fitter import Fitter
from qiemamba.training.protocol.study import Study


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epocs": 3}, "unknown setting epocs"),
        ({"epochs": "3"}, "whole number"),
        ({"split": "rows"}, "one of blocks"),
        ({"blocks": 2}, "blocks would have no effect, because qie never reads it .*qie-paper"),
        ({"patch_size": 9, "turns": False}, "patch_size and turns would have no effect"),
        ({"model": "forest", "epochs": 5}, "epochs would have no effect, because forest"),
        (
            {"variant": "no-superposition", "entanglement": 0.3},
            "entanglement .* with the other settings",
        ),
        ({"model": "qie", "config": "muufl"}, "--config muufl would have no effect"),
        ({"jitter": True}, "jitter would have no effect, because that is retired"),
        ({"context": "smoothing"}, "cannot be trained"),
        ({"split": "blocks", "train_fraction": 0.5}, "--split random"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(InputError, match=message):
        Settings.of(**given)


def test_each_layer_overrules_those_before_it(tmp_path):
    (silent := tmp_path / "a.toml").write_text("seed = 3")
    (stating := tmp_path / "b.toml").write_text("learning_rate = 0.5")
    start = Settings(dim=16)
    rates = [
        layered(None, silent, {}).learning_rate,
        layered(None, silent, {}, start).learning_rate,
        layered(None, stating, {}, start).learning_rate,
        layered(None, stating, {"learning_rate": 0.7}, start).learning_rate,
    ]
    assert rates == [Settings.learning_rate, 0.002, 0.5, 0.7]
    adapted = layered(None, silent, {}, start)
    assert (adapted.seed, adapted.dim) == (3, 16)


def test_a_file_from_a_later_release_is_refused(tmp_path):
    (path := tmp_path / "a.toml").write_text("format_version = 99")
    with pytest.raises(InputError, match="format version 99"):
        Settings.of(config=path)


@pytest.fixture
def config(tmp_path):
    def written(text):
        (path := tmp_path / "a.toml").write_text(text)
        return path

    return written


def test_a_default_or_what_happens_anyway_is_no_error(config):
    idle = {"patch_size": 15, "depths": [2, 2, 6, 2], "turns": True, "jitter": False}
    assert Settings.of(**idle) == Settings()
    assert Settings.of("forest", config("epochs = 0\nlearning_rate = 0.02"), max_steps=5).max_steps
    assert Settings.of(config="muufl", variant="classical").variant == "classical"


@pytest.mark.parametrize("line", ["patch_size = 9", "train_fraction = 0.5"])
def test_a_line_of_a_file_that_has_no_effect_is_refused(config, line):
    with pytest.raises(InputError, match=f"{line.split()[0]} in .*a.toml would have no effect"):
        Settings.of(config=config(line))


def test_a_runs_own_config_works_whatever_it_holds(config):
    idle = replace(Settings.of("cnn1d"), dim=64)
    assert Settings.of(config=config(idle.toml())) == Settings.of("cnn1d")
    with pytest.raises(InputError, match="dim in"):
        Settings.of(config=config(idle.toml().replace("dim = 0", "dim = 64")))
    earlier = 'format_version = 3\nmodel = "cnn1d"\ndim = 64\ncontext = "blocks"\nepochs = 7'
    with Watch() as watch:
        assert Settings.of(config=config(earlier)) == Settings.of("cnn1d", epochs=7)
    assert watch.notes[0].endswith("no effect on cnn1d: dim.")


def test_a_config_of_another_model_gives_its_protocol_and_the_rest_is_listed(config):
    with Watch() as watch:
        settings = Settings.of("mft", config(Settings(seed=4, noise=0.1).toml()))
    assert settings == Settings.of("mft", seed=4)
    assert watch.notes[0].endswith("for qie, and not for mft: noise.")


def test_an_adapted_model_keeps_its_network(config):
    start = Settings(dim=16)
    assert layered(None, None, {"dim": 16}, start).dim == 16
    for file, call in ((None, {"dim": 32}), (config("dim = 32"), {})):
        with pytest.raises(InputError, match=r"dim would have no effect.*--from"):
            layered(None, file, call, start)
    with pytest.raises(InputError, match="--config muufl would have no effect"):
        layered(None, "muufl", {}, start)
    with Watch() as watch:
        assert layered(None, config(Settings(dim=32).toml()), {}, start).dim == 16
    assert watch.notes[0].endswith("keeps its network: dim.")


def test_in_a_comparison_each_model_takes_what_it_reads(config):
    models, file = ["qie", "hybridsn", "forest"], config("components = 20\nepochs = 3\nseed = 2")
    shared, each = layered_for_each(models, file, {"patch_size": 9})
    found = [(s.components, s.epochs, s.patch_size, s.seed) for s in each.values()]
    assert found == [(20, 3, 15, 2), (20, 3, 9, 2), (20, 0, 15, 2)] and shared.seed == 2
    with pytest.raises(InputError, match=r"epochs in .* none of forest, svm reads it"):
        layered_for_each(["forest", "svm"], file, {})
    _, each = layered_for_each(models, config('model = "qie"\ncomponents = 20'), {})
    assert [settings.components for settings in each.values()] == [20, 30, 16]


class Own(torch.nn.Linear):
    def __init__(self, bands, lidar_bands, classes):
        super().__init__(bands + lidar_bands, classes)

    def forward(self, hsi, lidar):
        return super().forward(torch.cat([hsi, lidar], dim=1).flatten(1))


@pytest.fixture(scope="module")
def studies():
    """With a cube and LiDAR, and with LiDAR alone."""
    cube, heights, truth = simulated(12, 26)
    labels, settings = (
        truth * (truth.cumsum().reshape(truth.shape) % 5 == 0),
        Settings(heights="raw"),
    )
    scenes = Scene.open(cube, heights), Scene.open(lidar=heights)
    return [Study.of(scene, labels, None, settings) for scene in scenes]


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        *((model, {}) for model in [*MODELS, "own:Net"]),
        ("qie", {"variant": "no-superposition"}),
        ("qie-paper", {"variant": "no-superposition", "selective": True}),
        ("qie-paper", {"variant": "classical"}),
    ],
)
def test_each_model_reads_the_settings_that_it_declares_and_no_others(studies, model, changes):
    names, read = set(Settings.names()), set()

    class Watched(Settings):
        def __getattribute__(self, name):
            reader = sys._getframe(1).f_globals["__name__"]
            if reader.startswith(("qiemamba.models", "qiemamba.training")):
                read.add(name)
            return super().__getattribute__(name)

    declared = MODELS.get(model) or declare(model, Own)
    small = {"max_steps": 1, "batch_size": 2, "dim": 8, "depths": (1, 1, 1, 1), "patch_size": 9}
    settings = Watched(**{**declared.recipe, **small, **changes, "model": model})
    for study in studies[: 1 if declared.fewest_bands else 2]:
        fitter = Fitter(view=study.view, sensor=study.sensor, settings=settings, declared=declared)
        fitter.fit(study.labels)
    assert read & names - {*READ_BY_ALL} == {*declared.reads(settings)} - {*READ_BY_ALL}
