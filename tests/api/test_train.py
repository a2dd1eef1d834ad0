"""`train`, and the run that it saves."""

import json

import laspy
import numpy as np
import pytest
import xarray
from helpers import DATA, X, Y, box, needs_data, simulated, write_tif, write_vector

from qiemamba import Scene, Settings, evaluate, load, train
from qiemamba.assessment.verdict import verdict
from qiemamba.errors import InputError, OutputError
from qiemamba.geo.raster import Raster


def test_a_run_holds_everything(world):
    metrics = json.loads((world.run / "metrics.json").read_text())
    assert metrics["overall_accuracy"] > 0.95 > 0.7 > metrics["coordinates_only_accuracy"]
    assert metrics["leakage"] == {"pixel": 0, "window": 0}
    assert metrics["train_pixels"] == (world.truth > 0).sum()
    assert Settings.of(config=world.run / "config.toml") == world.classifier.settings
    for path in (world.run, world.run / "model.safetensors"):
        assert load(path).key == world.classifier.key
        assert load(path).metrics == metrics


def test_the_seed_alone_decides_the_model(world):
    runs = [train(world.scene, world.labels, max_steps=3, seed=seed) for seed in (1, 1, 2)]
    weights = [run.model.head.out.weight.tolist() for run in runs]
    assert weights[0] == weights[1] != weights[2]


def test_test_labels_change_nothing_but_the_score(world):
    left = np.arange(96) < 60
    honest, scrambled = world.truth * ~left, np.array([0, 2, 3, 9])[world.truth] * ~left
    first, second = (
        train(world.scene, world.truth, test_labels=test, max_steps=30)
        for test in (honest, scrambled)
    )
    assert first.key == second.key
    assert first.metrics.train_pixels == (world.truth * left > 0).sum()
    assert first.metrics.overall_accuracy > 0.95 > 0.05 > second.metrics.overall_accuracy
    assert second.metrics.per_class[-1]["name"] == "9"
    assert "does worse" in str(verdict(second.metrics))
    assert "does worse" not in str(verdict(first.metrics))


def test_the_random_split_shows_its_leak_and_gives_no_confidence(world):
    classifier = train(world.scene, world.labels, train_per_class=300, max_steps=2)
    assert classifier.metrics.train_pixels == 900
    assert (
        classifier.metrics.leakage["pixel"] == 1
        and classifier.metrics.coordinates_only_accuracy > 0.95
    )
    with pytest.raises(InputError, match="cannot give confidence"):
        classifier.predict(world.scene, confidence=True)


def test_folds_score_each_label_at_most_once(world):
    metrics = train(world.scene, world.labels, folds=3, max_steps=2).metrics
    assert len(metrics.folds) == 3
    assert 0.9 * (world.truth > 0).sum() < metrics.pixels <= (world.truth > 0).sum()


def test_one_score_pools_every_quarter(world):
    metrics, labelled = world.classifier.metrics, (world.truth > 0).sum()
    assert 0.7 * labelled < metrics.pixels == metrics.calibration["pixels"] <= labelled
    sizes, scores = np.array([[f["test_pixels"], f["overall_accuracy"]] for f in metrics.folds]).T
    assert len(sizes) == 4 and "overall_accuracy" not in metrics.calibration
    matrix = np.array(metrics.confusion_matrix)
    assert metrics.overall_accuracy == pytest.approx(np.average(scores, weights=sizes))
    assert metrics.overall_accuracy == matrix.trace() / matrix.sum()
    page = (world.run / "report.html").read_text("utf-8")
    assert f"<b>{metrics.overall_accuracy:.1%}</b>" in page


def test_two_copies_of_a_tile_count_once(world, tmp_path):
    copies = [write_tif(tmp_path / name, world.cube) for name in ("a.tif", "b.tif")]
    metrics = train(Scene.open(copies, world.lidar), world.labels, folds=2, max_steps=1).metrics
    assert metrics.pixels <= metrics.train_pixels == (world.truth > 0).sum()


def test_a_test_class_that_was_never_trained_shifts_no_other(world):
    left, codes = np.arange(96) < 60, np.array([0, 11, 22, 33])[world.truth]
    test = codes * ~left
    test[2, 95] = 5
    metrics = train(world.scene, codes * left, test_labels=test, max_steps=30).metrics
    assert metrics.overall_accuracy > 0.95
    assert [row["train_pixels"] > 0 for row in metrics.per_class] == [False, True, True, True]


def test_no_split_is_the_users_choice(world):
    classifier = train(world.scene, world.labels, split="none", max_steps=1)
    assert "You chose --split none" in verdict(classifier.metrics)[1]


@pytest.mark.parametrize("name", ["report.html", "config.toml", "metrics.json", "doubtful.gpkg"])
def test_a_run_replaces_no_file_of_the_users(world, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for save in (world.classifier.save, lambda out: train(world.scene, world.labels, out=out)):
        with pytest.raises(OutputError, match=name):
            save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_same_files_get_the_offset_that_they_were_trained_with(world, tmp_path):
    moved = np.roll(world.heights, (8, 8), (0, 1))
    scene = Scene.open(world.hsi, write_tif(tmp_path / "a.tif", moved))
    train(scene, world.labels, offset="8,8", split="none", max_steps=1, out=tmp_path / "run")
    renamed, predict = (
        Scene.open(world.hsi, write_tif(tmp_path / "b.tif", moved)),
        load(tmp_path / "run").predict,
    )
    assert predict(scene).offset_px == predict(renamed).offset_px == (8, 8)
    assert predict(world.scene).offset_px == predict(scene, offset="none").offset_px == (0, 0)


def test_a_scene_too_small_to_split_trains_without_a_score(tmp_path):
    labels = np.zeros((6, 8), int)
    labels[0, 0], labels[5, 7] = 1, 2
    classifier = train(Scene.open(simulated(6, 8)[0]), labels, out=tmp_path / "run", max_steps=20)
    assert classifier.metrics.overall_accuracy is None
    assert "This map has no score" in (tmp_path / "run/report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["qie-paper", "cnn1d", "hybridsn", "mft", "calc", "coupled-cnn"])
def test_every_network_learns_saves_and_maps(tmp_path, name):
    cube, heights, truth = simulated(24, 36)
    changes = {
        "qie-paper": {"dim": 16, "depths": (1, 1, 1, 1)},
        "cnn1d": {"epochs": 20},
        "hybridsn": {"patch_size": 9, "components": 13, "epochs": 40},
    }.get(name, {})
    scene, options = (
        Scene.open(cube, heights),
        {"train_per_class": 43, "batch_size": 16, "epochs": 8},
    )
    classifier = train(
        scene, truth, model=name, **options | changes
    )  # 129 pixels: one is left over
    mapped = load(classifier.save(tmp_path / "m.safetensors")).predict(scene, tile_size=17).read()
    np.testing.assert_array_equal(mapped, classifier.predict(scene))
    assert np.mean(((mapped == 3) == (truth == 3))[truth > 0]) > 0.85
    if name not in ("cnn1d", "hybridsn"):  # only height separates 1 from 2
        assert min(np.mean(mapped[truth == code] == code) for code in (1, 2)) > 0.75


def test_each_source_alone_separates_what_it_can(world):
    for sources, telling in (({"hsi": world.hsi}, 3), ({"lidar": world.lidar}, 2)):
        scene = Scene.open(**sources)
        mapped = train(scene, world.labels, split="none", max_steps=30).predict(scene).read()
        assert np.mean(((mapped == telling) == (world.truth == telling))[world.truth > 0]) > 0.95


def test_things_one_pixel_wide_are_learned():
    cube, _, truth = simulated()
    thin = np.random.default_rng(0).random(truth.shape) < 0.02
    cube[5:12, thin] += 1500
    truth, left = np.where(thin, 4, truth), np.arange(96) < 60
    mapped = train(scene := Scene.open(cube), truth * left, split="none", max_steps=80).predict(
        scene
    )
    assert evaluate(mapped, truth * ~left).per_class[3]["f1"] > 0.9


def test_a_low_hedge_one_pixel_wide_is_not_smoothed_away():
    cube, heights, truth = simulated()
    hedge = (np.arange(72)[:, None] % 12 == 6) & (truth == 1)
    scene, left = Scene.open(cube, heights + 3 * hedge), np.arange(96) < 60
    truth = np.where(hedge, 4, truth)
    mapped = train(scene, truth * left, split="none", max_steps=120).predict(scene)
    assert evaluate(mapped, truth * ~left).per_class[3]["f1"] > 0.9


def test_training_reads_only_around_its_labels(tmp_path, monkeypatch):
    """The scene has a billion pixels, which repeat one row and so take no memory."""
    huge = np.broadcast_to(simulated(1, 40_000, 4)[0], (4, 25_000, 40_000))
    coords = {"y": Y - np.arange(25_000) - 0.5, "x": X + np.arange(40_000) + 0.5}
    scene = Scene.open(xarray.DataArray(huge, coords, ("band", "y", "x")))
    labels = write_vector(
        tmp_path / "y.gpkg", [box(9, 2, 5, 5), box(20_000, 30_002, 5, 5)], kind=[1, 2]
    )
    pixels, real = [], Raster.read
    monkeypatch.setattr(Raster, "read", lambda s, w: pixels.append(w.rows * w.cols) or real(s, w))
    assert train(scene, labels, max_steps=1).metrics.train_pixels == 50
    assert sum(pixels) < 100_000


@needs_data
def test_indian_pines_keeps_its_accuracy_on_the_disjoint_split():
    """A floor over two SDs of seed noise under the mean that docs/accuracy.md reports."""
    folder = DATA / "indian_pines"
    scene, test = Scene.open(folder / "Indian_pines_corrected.mat"), folder / "disjoint_test.mat"
    classifier = train(scene, folder / "disjoint_train.mat", split="none")
    assert evaluate(classifier.predict(scene), test).overall_accuracy > 0.91


@needs_data
def test_idtrees_maps_from_points_whatever_their_density(tmp_path):
    scene, crowns = (
        Scene.open(DATA / "idtrees/hsi", DATA / "idtrees/las"),
        DATA / "idtrees/crowns.gpkg",
    )
    classifier = train(scene, crowns, label_field="taxon", max_steps=60, min_height=0)
    assert classifier.metrics.overall_accuracy > classifier.metrics.coordinates_only_accuracy + 0.1
    for path in (DATA / "idtrees/las").iterdir():
        cloud = laspy.read(path)
        cloud.points = cloud.points[np.random.default_rng(0).random(len(cloud.points)) < 0.25]
        cloud.intensity = cloud.intensity // 3
        cloud.write(tmp_path / path.name)
    maps = (classifier.predict(s) for s in (scene, Scene.open(DATA / "idtrees/hsi", tmp_path)))
    full, thinned = (np.stack([m.read(tile=tile) for tile in range(63)]) for m in maps)
    assert full.all() and np.mean(full == thinned) > 0.95
