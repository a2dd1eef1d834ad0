"""Settings, and the order of their layers."""

import pytest

from qiemamba import Settings, Watch
from qiemamba.classifier.configuration import layered
from qiemamba.errors import InputError


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epocs": 3}, "unknown setting epocs"),
        ({"epochs": "3"}, "whole number"),
        ({"split": "rows"}, "one of blocks"),
        ({"blocks": 2}, "qie-paper"),
        ({"split": "blocks", "train_fraction": 0.5}, "--split random"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(InputError, match=message):
        Settings.of(**given)


def test_each_layer_overrules_those_before_it(tmp_path):
    (silent := tmp_path / "a.toml").write_text("seed = 3\ndim = 64")
    (stating := tmp_path / "b.toml").write_text("learning_rate = 0.5")
    start = Settings(dim=16)
    rates = [
        layered(None, silent, {}).learning_rate,
        layered(None, silent, {}, start).learning_rate,
        layered(None, stating, {}, start).learning_rate,
        layered(None, stating, {"learning_rate": 0.7}, start).learning_rate,
    ]
    assert rates == [Settings.learning_rate, 0.002, 0.5, 0.7]
    with Watch() as watch:
        adapted = layered(None, silent, {}, start)
    assert (adapted.seed, adapted.dim) == (3, 16) and "its dim" in watch.notes[0]


def test_a_file_from_a_later_release_is_refused(tmp_path):
    (path := tmp_path / "a.toml").write_text("format_version = 99")
    with pytest.raises(InputError, match="format version 99"):
        Settings.of(config=path)
