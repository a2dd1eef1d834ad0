"""Scores by polygon, confidence for crowns, and corrected counts."""

import json

import numpy as np
import pytest
from helpers import CRS, TRANSFORM

from qiemamba.assessment import stems
from qiemamba.assessment.by_polygon import polygon_score
from qiemamba.assessment.stems import CrownEvidence, crown_evidence
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels

TILES = [Tile("scene", Grid(2000, 2000, TRANSFORM, CRS, placed=True))]


def held(targets, sizes, as_features=True):
    """One row of pixels for each feature, with two empty rows between."""
    feature = np.repeat(np.arange(len(targets)), sizes)
    cols = np.concatenate([np.arange(size) for size in np.broadcast_to(sizes, len(targets))])
    columns = 0 * feature, 3 * feature, cols, np.array(targets)[feature]
    features = (feature, np.arange(len(targets))) if as_features else ()
    return Labels("labels", Classes.from_names(["oak", "pine"]), TILES, *columns, *features)


def of_pine(probability):
    return np.column_stack([1 - np.asarray(probability), probability])


def evidence(matrix):
    return CrownEvidence("polygons", np.asarray(matrix).tolist(), 1, 1, 0)


def test_each_polygon_counts_once_by_its_mean_probability():
    probabilities = of_pine([0.6, 0.6, 0.1] + [0.9] * 10 + [0.4])
    score = polygon_score(probabilities, held([0, 1, 1], [3, 10, 1]))
    assert score["confusion_matrix"] == [[1, 0], [1, 1]]


def test_points_and_rasters_have_no_score_by_polygon():
    assert polygon_score(of_pine([0.1, 0.9]), held([0, 1], 1)) is None
    assert polygon_score(of_pine([0.1] * 4), held([0, 1], 2, as_features=False)) is None


@pytest.mark.parametrize(
    ("size", "as_features", "units", "count"),
    [
        (4, True, "polygons", 30),
        (1, True, "points", 30),
        (4, False, "patches", 30),
        (800, True, "polygons", 3000),
    ],
)
def test_evidence_is_of_crown_sized_units(size, as_features, units, count):
    labels = held([0, 1] * 15, size, as_features)
    found = json.loads(json.dumps(crown_evidence(of_pine(0.1 + 0.8 * labels.target), labels)))
    assert (found["units"], np.trace(found["confusion_matrix"])) == (units, count)
    assert crown_evidence(of_pine([0.1, 0.9]), held([0, 1], 1)) is None


def test_an_overconfident_model_is_brought_down_to_its_accuracy():
    random = np.random.default_rng(0)
    is_sure = random.random(600) < 0.5
    labels = held((random.random(600) < np.where(is_sure, 0.85, 0.6)).astype(int), 1)
    fitted = CrownEvidence(**crown_evidence(of_pine(np.where(is_sure, 0.999, 0.9)), labels))
    np.testing.assert_allclose(fitted.confidence(np.array([0.999, 0.9])), [0.85, 0.6], atol=0.05)


def test_counts_are_corrected_by_each_classs_own_errors():
    """Of 1,000 oaks and 200 pines, 20% and 10% are mistaken: 820 and 380 are mapped."""
    for matrix in ([[8000, 2000], [100, 900]], [[1600, 400], [400, 3600]]):
        found = evidence(matrix).stems(np.array([820, 380]))
        np.testing.assert_allclose(found.estimate, [1000, 200], atol=15)
        assert (found.low < found.estimate).all() and (found.estimate < found.high).all()


def test_a_correction_goes_only_as_far_as_the_labels_bear():
    """Both matrices invert to 1,000 and 0."""
    few, many = (evidence(n * np.array([[6, 4], [4, 6]])) for n in (1, 1000))
    assert few.stems(np.array([600, 400])).estimate[0] == pytest.approx(600, abs=50)
    assert many.stems(np.array([60_000, 40_000])).estimate[0] > 95_000


def test_classes_that_are_never_told_apart_or_tested_get_wide_intervals():
    for matrix in ([[20, 20], [20, 20]], [[40, 0], [0, 0]]):
        found = evidence(matrix).stems(np.array([500, 500]))
        np.testing.assert_allclose(found.estimate, 500, atol=1)
        assert (found.high - found.low > 200).all()
    assert not np.any(evidence(matrix).stems(np.array([0, 0])))


def test_the_intervals_cover_the_truth_about_95_times_in_100(monkeypatch):
    monkeypatch.setattr(stems, "DRAWS", 100)
    random, covered = np.random.default_rng(0), []
    for _ in range(120):
        rates = 0.7 * np.eye(4) + 0.3 * random.dirichlet(np.ones(4), 4)
        truth = random.multinomial(1500, random.dirichlet(np.ones(4)))
        found = evidence(random.multinomial(60, rates)).stems(
            random.multinomial(truth, rates).sum(0)
        )
        covered.append((found.low <= truth) & (truth <= found.high))
    assert 0.9 <= np.mean(covered) <= 0.98, np.mean(covered)
