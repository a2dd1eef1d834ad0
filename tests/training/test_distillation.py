"""The ensemble of teachers, and the soft targets that `qie` learns from it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import simulated

from qiemamba import Scene, Settings, train
from qiemamba.balancing import balanced_draw
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.models.catalogue import MODELS
from qiemamba.models.channels import discriminants
from qiemamba.training.distillation.ensemble import Ensemble, Member
from qiemamba.training.distillation.label_propagation import propagated
from qiemamba.training.distillation.pixel_sample import UNLABELLED, PixelSample
from qiemamba.training.distillation.teachers import TrainingSet, density, forest, kernel
from qiemamba.training.fitting.fitter import Fitter
from qiemamba.training.protocol.study import Study


def clusters(count, seed=0, apart=3.5):
    """Three classes, each far out on an axis of its own. A fourth has no pixel."""
    targets = np.arange(count) % 3
    means = (
        np.random.default_rng(seed).normal(size=(count, 4, 3)) + apart * np.eye(3)[targets, None]
    )
    return TrainingSet(means.astype("float32"), targets, 4)


@pytest.mark.parametrize("learn", [forest, kernel, density])
def test_each_teacher_learns(learn):
    new = clusters(200, seed=1)
    shares = learn(clusters(90), 0.3, 0)(new.means)
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    assert np.mean(shares.argmax(axis=1) == new.targets) > 0.93


def test_the_ensemble_is_repeatable_and_gives_nothing_to_a_class_without_labels():
    training = clusters(300, apart=1)
    first, second = (
        Ensemble.fit(training, earlier=None, power=0.5, effort=0.5, seed=3) for _ in range(2)
    )
    np.testing.assert_array_equal(first(training.means), second(training.means))
    assert first(training.means)[:, 3].max() < 1e-6


def test_the_density_follows_each_class_s_own_spread():
    targets = np.arange(2000) % 2
    spreads = np.where(targets, 3, 0.3)[:, None, None]
    means = (spreads * np.random.default_rng(0).normal(size=(2000, 4, 3))).astype("float32")
    teacher = density(TrainingSet(means, targets, 2), 1, 0)
    assert np.mean(teacher(means).argmax(axis=1) == targets) > 0.9


def test_one_label_a_class_is_enough_for_an_ensemble():
    ensemble = Ensemble.fit(clusters(3), earlier=None, power=0.5, effort=1, seed=0)
    assert ensemble(clusters(3).means).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_member_has_no_say_on_a_class_that_it_does_not_know():
    members = [
        Member(lambda means: np.array([[0.36, 0.64]]), np.array([0.5, 0.5])),
        Member(lambda means: np.array([[1.0, 0.0]]), np.array([0.5, 0])),
    ]
    logits = Ensemble(members, np.array([9, 64]), 0.5).logits(np.zeros((1, 4, 1)))
    np.testing.assert_allclose(np.exp(logits), [[0.6 / 3, 0.64 / 8]], rtol=2e-4)


def flat_ground(targets):
    rows, cols = np.indices(targets.shape).reshape(2, -1)
    classes = Classes.from_codes([1, 2])
    pixels = Labels("ground", classes, [], np.zeros_like(rows), rows, cols, targets.ravel())
    return PixelSample(pixels, np.zeros((targets.size, 4, 1), "float32"))


def smoothed_map(second_share, targets, guide=None):
    shares = np.stack([1 - second_share.ravel(), second_share.ravel()], axis=1).astype("float32")
    guide = np.zeros(targets.shape) if guide is None else guide
    found = propagated(shares, flat_ground(targets), guide.reshape(-1, 1))
    return found.argmax(axis=1).reshape(targets.shape)


def test_a_doubtful_line_is_smoothed_away_unless_it_has_edges_or_labels_show_it_is_thin():
    share, broad = np.full((30, 40), 0.3), np.full((30, 40), UNLABELLED)
    share[:, 8], share[:, 25:] = 0.6, 0.9
    thin, line = broad.copy(), share == 0.6
    broad[15, 32] = thin[0, 8] = 1
    broad[15, 2] = thin[15, 2] = 0
    assert not smoothed_map(share, broad)[line].any()
    assert smoothed_map(share, broad, guide=1.0 * line)[line].all()
    assert smoothed_map(share, thin)[line].all()


def test_neighbours_stay_in_their_own_row_and_tile():
    ground = flat_ground(np.zeros((2, 3), int))
    assert np.array(ground.neighbours(0, 2)).tolist() == [[0, 3], [2, 5]]
    apart = replace(ground, pixels=replace(ground.pixels, tile=ground.pixels.row))
    assert not len(apart.neighbours(1, 0)[0])


def test_classes_take_turns():
    targets = np.array([0] * 50 + [1] * 2 + [2] * 9)
    order = balanced_draw(targets, seed=0)
    assert sorted(order) == list(range(61))
    assert np.bincount(targets[order[:12]]).tolist() == [5, 2, 5]


def test_discriminants_keep_clear_of_what_changes_between_flights():
    torch.manual_seed(0)
    targets = torch.arange(2000) % 2
    values = torch.randn(2000, 2).double() + targets[:, None]
    changing = torch.diag(torch.tensor([99.0, 0]))
    (axis,) = discriminants(values, targets, 1, prior=torch.eye(2).double(), ignored=changing)
    assert abs(axis[0] / axis[1]) == pytest.approx(0.01, abs=0.003)


def test_unlabelled_ground_gets_soft_targets_unless_it_is_scored_as_unseen():
    cube, _, truth = simulated(30, 64)
    altered, across = cube.copy(), np.arange(64)
    altered[:, :, 45:] = cube[::-1, :, 45:]

    def weights(values, scored):
        settings = Settings(max_steps=2)
        study = Study.of(
            Scene.open(values), truth * (across < 30), truth * (across >= 45), settings
        )
        fitter = Fitter(
            view=study.view, sensor=study.sensor, settings=settings, declared=MODELS["qie"]
        )
        fitted = fitter.fit(study.labels, test=study.test if scored else None)
        return fitted.classifier.model.head.out.weight.tolist()

    assert weights(cube, scored=True) == weights(altered, scored=True)
    assert weights(cube, scored=False) != weights(altered, scored=False)


def test_a_cube_of_one_band_has_channels_that_never_vary_and_still_trains():
    cube, heights, truth = simulated(40, 50)
    scene = Scene.open(cube[:1], heights)
    mapped = train(scene, truth, split="none", max_steps=20).predict(scene).read()
    assert np.mean(mapped[truth == 2] == 2) > 0.95


@pytest.mark.parametrize(("classes", "dim"), [(3, 8), (30, 16)])
def test_more_classes_get_wider_tokens_and_the_model_records_that(classes, dim):
    cube, _, _ = simulated(30, 40)
    labels = np.arange(30 * 40).reshape(30, 40) // 40 % classes + 1
    assert train(Scene.open(cube), labels, split="none", max_steps=2).settings.dim == dim
