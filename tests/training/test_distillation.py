"""The ensemble of teachers, and the soft targets that `qie` learns from it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import simulated

from qiemamba import Scene, Settings, load, train
from qiemamba.balancing import balanced_draw
from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.models.catalogue import MODELS
from qiemamba.models.channels import discriminants
from qiemamba.training.distillation.ensemble import Ensemble, Member
from qiemamba.training.distillation.label_propagation import propagated
from qiemamba.training.distillation.pixel_sample import UNLABELLED, PixelSample
from qiemamba.training.distillation.surroundings import persistence, trust_in_surroundings
from qiemamba.training.distillation.teachers import TrainingSet, density, forest, kernel
from qiemamba.training.fitter import Fitter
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
        Ensemble.fit(training, earlier=None, power=0.5, effort=0.5, seed=3, trust=0.5)
        for _ in range(2)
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


def smoothed_map(second_share, targets, trust=0.5):
    shares = np.stack([1 - second_share.ravel(), second_share.ravel()], axis=1).astype("float32")
    found = propagated(shares, flat_ground(targets), trust)
    return found.argmax(axis=1).reshape(targets.shape)


def test_a_doubtful_line_is_smoothed_away_unless_it_is_clear_or_labels_show_it_is_thin():
    share, broad = np.full((30, 40), 0.3), np.full((30, 40), UNLABELLED)
    share[:, 8], share[:, 25:] = 0.6, 0.9
    thin, line = broad.copy(), share == 0.6
    broad[15, 32] = thin[0, 8] = 1
    broad[15, 2] = thin[15, 2] = 0
    assert not smoothed_map(share, broad)[line].any()
    assert smoothed_map(np.where(line, 0.99, share), broad)[line].all()
    assert smoothed_map(share, thin)[line].all()


def test_nearness_to_a_label_counts_only_where_surroundings_are_trusted():
    share, targets = np.full((30, 60), 0.4), np.full((30, 60), UNLABELLED)
    share[13:18, 8:13] = 0.6  # so that the labelled class is not thin
    targets[15, 10], targets[15, 55] = 1, 0
    assert smoothed_map(share, targets, trust=0.5)[:, :20].all()
    assert not smoothed_map(share, targets, trust=0)[:, 18:].any()


def squares_of(side, wrong=0.0):
    """A map of random squares in four classes, in which a share of the pixels is random again."""
    random = np.random.default_rng(0)
    mapped = np.kron(random.integers(4, size=(240 // side,) * 2), np.ones((side, side), int))
    noise = random.integers(4, size=mapped.shape)
    return np.where(random.random(mapped.shape) < wrong, noise, mapped)


@pytest.mark.parametrize("wrong", [0, 0.4])
@pytest.mark.parametrize("side", [3, 6, 20])
def test_persistence_follows_the_size_of_things_whatever_the_noise(side, wrong):
    mapped = squares_of(side, wrong)
    expected = (side - 2) / (side - 1)  # of the pairs in one square: two apart, over adjacent
    assert persistence(mapped.ravel(), flat_ground(mapped)) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("mapped", [squares_of(1), np.zeros((9, 9), int), np.ones((1, 1), int)])
def test_surroundings_are_not_trusted_without_evidence(mapped):
    ground = replace(flat_ground(mapped), means=np.eye(4, dtype="float32")[mapped.ravel(), None])
    training = TrainingSet(np.eye(4, dtype="float32")[:, None], np.arange(4), 4)
    assert trust_in_surroundings(training, ground, has_imagery=True) == 0
    assert trust_in_surroundings(training, ground, has_imagery=False) == 0.8


def test_the_window_teachers_count_as_far_as_they_are_trusted():
    training = clusters(90)
    elsewhere = training.means.copy()
    elsewhere[:, 1:] = np.roll(elsewhere[:, 1:], 1, axis=0)  # another class's surroundings

    def kept(trust):
        ensemble = Ensemble.fit(training, earlier=None, power=0, effort=0.3, seed=0, trust=trust)
        return np.mean(ensemble(elsewhere).argmax(axis=1) == training.targets)

    assert kept(trust=0) > 0.95 and kept(trust=0.8) < 0.8


def test_small_things_are_mapped_from_labels_in_the_middle_of_large_ones():
    truth = squares_of(2)[:60, :60]
    truth[:15, :] = np.arange(60) // 15  # a patch for each class
    random = np.random.default_rng(0)
    cube = random.uniform(1, 2, (6, 4))[:, truth] + random.normal(0, 0.03, (6, 60, 60))
    labels = np.zeros_like(truth)
    labels[6:9] = np.where(np.isin(np.arange(60) % 15, (6, 7, 8)), truth[6:9] + 1, 0)
    scene = Scene.open(cube.astype("float32"))
    mapped = train(scene, labels, split="none", max_steps=100).predict(scene).read()
    assert np.mean(mapped == truth + 1) > 0.95


@pytest.mark.parametrize("window", [1, 7])
def test_a_saved_model_reads_nothing_beyond_its_window(window, tmp_path):
    cube, _, truth = simulated(30, 40)
    train(Scene.open(cube), truth, split="none", max_steps=2, window=window).save(
        tmp_path / "model.safetensors"
    )
    network = load(tmp_path / "model.safetensors").model.frozen()
    image = torch.randn(1, network.counts[0], 15, 15, requires_grad=True)
    network(image, image[:, :0]).square().sum().backward()
    assert image.grad.any(dim=1).sum() == window**2


def test_a_window_of_another_size_is_refused():
    with pytest.raises(InputError, match="1, 3, 7 or 15"):
        Settings.of(window=5)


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
