"""What a whole run claims, on labels that are hard to hold out."""

import json

import numpy as np
import pytest
import tomli_w
from affine import Affine
from helpers import TRANSFORM, box, simulated, write_tif, write_vector

from qiemamba import Scene, Settings, train
from qiemamba.errors import InputError
from qiemamba.training.protocol import study


def painted_scene(truth):
    """Two bands that give each class away."""
    noise = np.random.default_rng(0).normal(0, 0.05, (2, *truth.shape))
    return Scene.open((np.stack([truth == 2, truth == 3]) + 1 + noise).astype("float32"))


def test_strokes_that_test_one_class_give_no_score_and_no_confidence(tmp_path):
    truth = np.zeros((60, 100), int)
    truth[2:4, 2:14] = truth[2:4, 80:92] = truth[50:52, 2:14] = 1
    truth[28:30, 40:52], truth[50:52, 80:92] = 2, 3
    scene = painted_scene(truth)
    classifier = train(scene, truth, out=tmp_path, max_steps=2)
    saved = json.loads((tmp_path / "metrics.json").read_text())
    assert saved["claim"] == "too-little-tested" and saved["per_class"][0]["support"] == 72
    assert saved["overall_accuracy"] is saved["kappa"] is saved["calibration"] is None
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>Too little was tested" in page and "%</b>" not in page
    assert "Only one class was tested" in repr(classifier)
    with pytest.raises(InputError, match="cannot give confidence"):
        classifier.predict(scene, confidence=True)


def test_an_untested_class_that_is_most_of_the_map_takes_the_headline_away():
    ground, labelled = np.full((90, 120), 3), np.zeros((90, 120), bool)
    ground[:10], ground[-10:] = 1, 2
    labelled[[3, 4, 85, 86]] = np.arange(120) % 30 < 6
    labelled[44:46, 60:66] = True
    metrics = train(painted_scene(ground), ground * labelled, model="forest", folds=4).metrics
    assert metrics.per_class[2]["mapped_share"] == pytest.approx(7 / 9, abs=0.05)
    assert metrics.overall_accuracy is None and "of the map" in metrics.unscored


def test_more_quarters_are_held_out_where_one_tests_too_little():
    truth = np.zeros((60, 120), int)
    for at in range(12):
        truth[at // 4 * 28, at % 4 * 36] = 1 + at % 2
    metrics = train(painted_scene(truth), truth, model="forest").metrics
    assert metrics.pixels == 12 and metrics.claim == "unseen-ground"


def test_thinned_labels_keep_their_real_shares_in_view(monkeypatch):
    monkeypatch.setattr(study, "MOST_LABELS", 3000)
    cube, _, truth = simulated(bands=3)
    metrics = train(Scene.open(cube), truth, model="forest").metrics
    assert [row["labelled_pixels"] for row in metrics.per_class] == list(
        np.bincount(truth.ravel())[1:]
    )


def test_cubes_of_two_pixel_sizes_are_refused_before_training(tmp_path):
    cube = simulated(24, 24, 3)[0]
    write_tif(tmp_path / "cubes/a.tif", cube)
    write_tif(
        tmp_path / "cubes/b.tif", cube, TRANSFORM @ Affine.translation(24, 0) @ Affine.scale(4)
    )
    labels = write_vector(tmp_path / "y.gpkg", [box(0, 0, 8, 8), box(0, 30, 8, 8)], kind=[1, 2])
    with pytest.raises(InputError, match="pixels of 4 m"):
        study.Study.of(Scene.open(tmp_path / "cubes"), labels, None, Settings.of())


@pytest.mark.parametrize(
    ("given", "idle"),
    [
        ({"train_fraction": 0.5, "train_per_class": 9}, "--train-fraction"),
        ({"train_per_class": 9, "split": "none"}, "--train-per-class"),
        ({"train_fraction": 0.5, "split": "blocks"}, "--train-fraction"),
    ],
)
def test_a_share_that_has_no_effect_is_refused(tmp_path, given, idle):
    with pytest.raises(InputError, match=f"^{idle} would have no effect"):
        Settings.of(**given)
    values, config = {"split": "random"} | given, tmp_path / "config.toml"
    config.write_text(tomli_w.dumps(values))
    with pytest.raises(InputError, match=r"in .*config.toml would have no effect"):
        Settings.of(config=config)
    for own in (tomli_w.dumps(values | {"format_version": 3}), Settings(**values).toml()):
        config.write_text(own)
        assert Settings.of(config=config).split == values["split"]


def test_shares_at_their_default_are_no_error_and_a_flag_overrules_a_file(tmp_path):
    assert Settings.of(split="none", train_fraction=0.2, train_per_class=0).split == "none"
    assert Settings.of(train_per_class=0).split == "blocks"
    assert Settings.of(train_fraction=0.2, train_per_class=9).train_per_class == 9
    (config := tmp_path / "config.toml").write_text(Settings.of(train_per_class=9).toml())
    assert Settings.of(config=config, train_fraction=0.5).train_per_class == 0
    assert Settings.of(config=config, split="blocks").split == "blocks"
