import numpy as np
import pytest
from scipy.special import softmax

from qiemamba.assessment.applicability import Applicability
from qiemamba.assessment.area import Sample
from qiemamba.assessment.calibration import Calibration, conformal_threshold, cross_checked
from qiemamba.assessment.intervals import block_intervals, leakage
from qiemamba.assessment.metrics import Metrics
from qiemamba.labels.classes import Classes


def test_metrics_worked_by_hand():
    truth, mapped = (
        np.repeat([0, 0, 1, 1], [20, 5, 10, 15]),
        np.repeat([0, 1, 0, 1], [20, 5, 10, 15]),
    )
    metrics = Metrics.of(truth, mapped, Classes.from_codes([3, 5, 9]))
    assert (metrics.overall_accuracy, metrics.average_accuracy, metrics.kappa) == pytest.approx(
        (0.7, 0.7, 0.4)
    )
    first, _, untested = metrics.per_class
    assert (first["precision"], first["recall"], first["f1"]) == pytest.approx((2 / 3, 0.8, 8 / 11))
    assert untested["recall"] is None and metrics.tables()[0][-1][-1] == "not tested"
    assert metrics.confusion_matrix[0] == [20, 5, 0]


def test_leakage_around_one_training_pixel():
    distances = np.abs(np.indices((41, 41)) - 20).max(axis=0).ravel()
    assert leakage(distances[distances > 0], 5) == {"pixel": 120 / 1680, "window": 440 / 1680}


def test_the_bootstrap_counts_blocks_and_pairs_its_draws():
    blocks = np.repeat(np.arange(100), 50)
    truth, mapped = np.zeros(5000, int), (blocks < 20).astype(int)
    interval = block_intervals(truth, mapped, blocks)["overall_accuracy"]
    assert interval == pytest.approx([0.708, 0.873], abs=0.005)  # binomial, for 80 of 100 blocks
    worse = np.where(np.arange(5000) % 50 == 0, 1, mapped)
    low, high = block_intervals(truth, mapped, blocks, worse)["overall_accuracy"]
    assert 0.013 < low < 0.016 < high < 0.019


def test_calibration_recovers_a_planted_temperature_and_covers():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (40_000, 5))
    truth = (softmax(logits, 1).cumsum(axis=1) < random.random((40_000, 1))).sum(axis=1)
    calibration = Calibration.fit(3 * logits[::2], truth[::2])
    quality = calibration.quality(3 * logits[1::2], truth[1::2])
    assert calibration.temperature == pytest.approx(3, rel=0.03)
    assert quality["ece"] < 0.015 and quality["set_coverage"] == pytest.approx(0.9, abs=0.01)
    assert Calibration(1, 0).quality(3 * logits, truth)["ece"] > 0.15


def test_coverage_is_measured_where_the_threshold_was_not_fitted():
    """The model is right on one part and wrong on the other, so neither's threshold fits both."""
    logits = np.random.default_rng(0).normal(0, 3, (2000, 5))
    parts = np.arange(2000) % 2
    truth = np.where(parts, logits.argmax(axis=1), logits.argmin(axis=1))
    assert Calibration.fit(logits, truth).quality(logits, truth)["set_coverage"] >= 0.9
    assert cross_checked(logits, truth, parts)["set_coverage"] == pytest.approx(0.5, abs=0.02)


def test_the_conformal_rank():
    assert conformal_threshold(np.arange(1.0, 20), 0.9) == 18
    assert conformal_threshold(np.arange(8.0), 0.9) == np.inf


def test_applicability_flags_a_cluster_left_out():
    random = np.random.default_rng(0)
    targets = np.arange(3000) % 3
    features = (
        random.normal(size=(3000, 3)) + 6 * np.eye(3)[targets] + 6 * targets[:, None]
    ).astype("float32")
    seen = targets < 2
    area = Applicability.fit(features[seen], targets[seen], np.arange(2000) // 100, 0)
    assert area.unlike(features[seen]).mean() < 0.1 and area.unlike(features[~seen]).mean() > 0.99


def test_olofssons_table_8():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    mapped = 0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000])
    found = Sample.by_map_class(counts, mapped).estimates()
    areas = [[21157.76, 11686.15, 285769.93, 581386.15], [6157.63, 3755.83, 15509.84, 16281.66]]
    np.testing.assert_allclose(found["area"], areas, atol=0.01)
    expected = {
        "users_accuracy": [[0.88, 0.7333, 0.9273, 0.9631], [0.074, 0.1008, 0.0397, 0.0205]],
        "producers_accuracy": [[0.7487, 0.8472, 0.9345, 0.9616], [0.2133, 0.2544, 0.0343, 0.0184]],
        "overall_accuracy": [0.9465, 0.0185],
    }
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, atol=1e-4)


@pytest.mark.parametrize("count", [1, 40, 512])
def test_a_pixel_is_unlike_only_if_far_from_every_prototype(count):
    random = np.random.default_rng(0)
    prototypes, features = random.normal(size=(count, 3)), random.normal(size=(3000, 3))
    far = np.linalg.norm(2 * features[:, None] - prototypes, axis=2).min(axis=1) > 0.5
    found = Applicability(prototypes, np.full(3, 2), 0.5).unlike(features)
    assert found.tolist() == far.tolist() and 0 < far.mean() < 1


def test_seeing_no_error_leaves_room_for_some():
    truth = np.arange(97) % 3
    interval = block_intervals(truth, truth, np.arange(97))["overall_accuracy"]
    assert interval == pytest.approx([0.025 ** (1 / 97), 1], abs=0.004)
    assert block_intervals(truth, truth, np.arange(97) // 5)["overall_accuracy"][0] < 0.95
