"""What a score may claim, and intervals that hold what they say."""

import json

import numpy as np
import pytest
from helpers import ROOT
from scipy.stats import binomtest

from qiemamba.assessment import intervals
from qiemamba.assessment.intervals import block_intervals
from qiemamba.assessment.metrics import Metrics
from qiemamba.assessment.verdict import Claim, _classes, judge, record_verdict
from qiemamba.labels.classes import Classes

FAIR = [[90, 10, 0], [5, 90, 5], [0, 10, 90]]


def checked(matrix, interval=(0.85, 0.94), **more):
    """As `evaluate` scores labels."""
    metrics = Metrics.of_matrix(np.array(matrix), Classes.from_codes([1, 2, 3]))
    for row, name in zip(metrics.per_class, ("tree", "grass", "road"), strict=True):
        row["name"] = name
    metrics.update(intervals=interval and {"overall_accuracy": list(interval)}, **more)
    return metrics


def trained(matrix, labelled=(400, 400, 400), mapped=(0, 0, 0), **more):
    run = {"split": "blocks", "leakage": {"pixel": 0, "window": 0}, "test_blocks": 30}
    metrics = checked(matrix, **run | {"folds": [{"overall_accuracy": 1.0}]} | more)
    for row, pixels, share in zip(metrics.per_class, labelled, mapped, strict=True):
        row.update(train_pixels=pixels, mapped_share=share)
    record_verdict(metrics)
    return metrics


def test_a_fair_test_gets_its_figure():
    metrics = trained(FAIR)
    assert metrics.claim == "unseen-ground" and metrics.overall_accuracy == 0.9
    assert metrics.verdict[0].startswith("About 90% of pixels are right on labelled ground")
    assert metrics.headline().startswith("OA 90.0% (95% interval 85.0% to 94.0%), AA 90.0%")


TWO_TESTED = [[50, 0, 0], [0, 50, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("matrix", "more", "reason"),
    [
        (
            [[99, 0, 0], [0, 0, 0], [0, 0, 0]],
            {"labelled": (99, 5, 5)},
            "was tested: tree",
        ),
        ([[1, 9, 0], [0, 900, 90], [0, 90, 200]], {"labelled": (7601, 1777, 358)}, "78% of the"),
        (TWO_TESTED, {"labelled": (50, 50, 90)}, "these classes: road"),
        (TWO_TESTED, {"labelled": (50, 50, 9), "mapped": (0.2, 0.2, 0.6)}, "60% of the map"),
        ([[20, 20, 0], [0, 99, 0], [0, 0, 99]], {"labelled": (300, 99, 99)}, "70% of pixels"),
        (np.eye(3, dtype=int) * 3, {}, "Only 9 pixels"),
    ],
)
def test_labels_that_do_not_stand_for_the_map_give_no_figure(matrix, more, reason):
    metrics = trained(matrix, **more)
    found = judge(Metrics(json.loads(json.dumps(metrics))))
    assert found.claim is Claim.TOO_LITTLE and not found.quotable
    assert found.brief == metrics.verdict and "%" not in found.headline
    assert (
        reason in found.caveats[0] and reason in metrics.headline() and reason in metrics.unscored
    )
    for key in ("overall_accuracy", "average_accuracy", "kappa", "macro_f1", "intervals"):
        assert metrics[key] is None
    assert metrics.confusion_matrix == np.array(matrix).tolist()


def test_a_small_untested_class_is_named_beside_the_figure():
    metrics = trained(TWO_TESTED, labelled=(50, 50, 9), mapped=(0.5, 0.4, 0.1))
    assert metrics.overall_accuracy == 1 and "Not tested: road." in metrics.verdict


def test_the_users_own_test_labels_keep_their_figure_but_not_its_claim():
    metrics = trained([[9, 1, 0], [0, 0, 0], [0, 0, 0]], split="test-labels")
    assert (metrics.claim, metrics.overall_accuracy) == ("too-little-tested", 0.9)
    assert metrics.kappa is metrics.average_accuracy is metrics.per_class[0]["precision"] is None
    assert "not the map's accuracy: OA 90.0%" in metrics.headline()


def test_the_headline_says_when_the_commonest_class_does_as_well():
    blind = trained([[82, 3, 2], [5, 2, 0], [5, 0, 1]], labelled=(87, 7, 6))
    for said in (blind.verdict[0], blind.headline()):
        assert "always answering tree, the commonest class, does as well (87%)" in said
    assert "always" not in trained([[985, 0, 0], [1, 7, 0], [0, 0, 7]], (985, 8, 7)).verdict[0]


@pytest.mark.parametrize(
    ("matrix", "interval", "start"),
    [
        (np.eye(3, dtype=int) * 11, (0.62, 1), "Probably over 62% of pixels"),
        (np.eye(3, dtype=int) * 9999, (0.995, 1), "Over 99% of pixels"),
        (FAIR, (0.5, 0.97), "Between 50% and 97% of pixels"),
        (FAIR, None, "90% of 300 test pixels are right, but they lie in too few places"),
    ],
)
def test_a_headline_is_no_surer_than_its_interval(matrix, interval, start):
    assert trained(matrix, interval=interval).verdict[0].startswith(start)


def test_what_evaluate_claims_depends_on_its_labels():
    areas = [{"area": {"estimate": 1.0}}] * 3
    for more, claim, start in (
        ({}, Claim.LABELS, "The map agrees with 90% of the labelled pixels."),
        ({"trained_share": 1.0}, Claim.TRAINING_LABELS, "These labels trained this map"),
        ({"trained_share": 0.4}, Claim.TRAINING_LABELS, "40% of these labels trained this map"),
        ({"suggested": True}, Claim.HARD_CASES, "On suggested places 90%"),
        ({"estimates": {"per_class": areas}}, Claim.MAP, "About 90% of the map is right."),
    ):
        found = judge(checked(FAIR, **more))
        assert found.claim is claim and found.headline.startswith(start)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_scores_of_earlier_releases_are_judged(version):
    saved = json.loads((ROOT / f"tests/format-{version}/run/metrics.json").read_text())
    found = judge(saved)
    assert f"OA {saved['overall_accuracy']:.1%}" in found.figures
    assert "too few" in " ".join(found.brief)  # each was tested on a few blocks
    assert Metrics().headline() == "No score."


def test_single_pixels_get_the_exact_binomial_interval():
    truth = np.arange(32) % 2
    for wrong in (0, 5):
        mapped = np.where(np.arange(32) < wrong, 1 - truth, truth)
        found, exact = block_intervals(truth, mapped, np.arange(32)), binomtest(32 - wrong, 32)
        assert found["overall_accuracy"] == pytest.approx(list(exact.proportion_ci()), abs=0.015)
        assert 0.3 < found["kappa"][0] < found["average_accuracy"][0] < 0.9


def test_one_class_has_no_interval_for_kappa_or_aa():
    found = block_intervals(np.zeros(9, int), np.zeros(9, int), np.arange(9))
    assert found["kappa"] is found["average_accuracy"] is None


@pytest.mark.parametrize("blocks", [5, 25])
def test_intervals_cover_the_truth_where_whole_polygons_are_wrong(blocks, monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 500)
    random, held = np.random.default_rng(0), []
    for _ in range(100):
        polygon = np.repeat(np.arange(3 * blocks), random.integers(5, 30, 3 * blocks))
        truth, wrong = polygon % 3, (random.random(3 * blocks) < 0.05)[polygon]
        found = block_intervals(truth, (truth + wrong) % 3, polygon // 3)
        true = {"overall_accuracy": 0.95, "average_accuracy": 0.95, "kappa": 0.925}
        held.append([found[key][0] <= value <= found[key][1] for key, value in true.items()])
    assert np.mean(held, axis=0).min() >= 0.92


def test_equal_maps_are_seldom_told_apart_on_few_blocks(monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 500)
    random, block, truth = np.random.default_rng(0), np.arange(600) // 100, np.arange(600) % 2
    apart = []
    for _ in range(200):
        ours, theirs = (truth ^ (random.random(600) < random.random(6)[block] / 2) for _ in "ab")
        low, high = block_intervals(truth, ours, block, theirs)["overall_accuracy"]
        apart.append(low > 0 or high < 0)
    assert np.mean(apart) <= 0.08
    assert block_intervals(truth, ours, block // 3, theirs) is None


def test_a_class_that_a_random_sample_never_found_is_not_called_untested():
    matrix, area = [[90, 5, 5], [5, 90, 5], [0, 0, 0]], [{"pixels": 100}] * 3
    assert "Not tested: road." in _classes(checked(matrix, area=area))
    said = _classes(checked(matrix, area=area, estimates={}))
    assert said == ["Mapped, but found at no point of the sample: road."]
