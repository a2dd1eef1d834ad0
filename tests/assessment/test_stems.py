"""Scores by polygon, confidence for crowns, and counts."""

import json

import numpy as np
import pytest
from helpers import CRS, TRANSFORM

from qiemamba.assessment import stems
from qiemamba.assessment.by_polygon import polygon_score
from qiemamba.assessment.stems import Counts, CrownEvidence, crown_evidence
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels

TILES = [Tile("scene", Grid(2000, 2000, TRANSFORM, CRS, placed=True))]


def held(targets, sizes, as_features=True, names=("oak", "pine")):
    """One row of pixels for each feature, with two empty rows between."""
    feature = np.repeat(np.arange(len(targets)), sizes)
    cols = np.concatenate([np.arange(size) for size in np.broadcast_to(sizes, len(targets))])
    columns = 0 * feature, 3 * feature, cols, np.array(targets)[feature]
    features = (feature, np.arange(len(targets))) if as_features else ()
    return Labels("labels", Classes.from_names(names), TILES, *columns, *features)


def of_pine(probability):
    return np.column_stack([1 - np.asarray(probability), probability])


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
    fitted = CrownEvidence.of(crown_evidence(of_pine(np.where(is_sure, 0.999, 0.9)), labels))
    np.testing.assert_allclose(
        fitted.chances(of_pine([0.999, 0.9])), of_pine([0.85, 0.6]), atol=0.05
    )


def test_each_mapped_class_gets_the_confidence_that_it_earned():
    """Equally sure of both, the model is right for 95% of its pines and 60% of its oaks."""
    labels = held(np.repeat([1, 0, 0, 1], [285, 15, 180, 120]), 1)
    fitted = CrownEvidence.of(crown_evidence(of_pine(np.repeat([0.8, 0.2], 300)), labels))
    np.testing.assert_allclose(fitted.chances(of_pine([0.8, 0.2])), of_pine([0.95, 0.4]), atol=0.03)


def test_the_other_classes_share_what_the_likeliest_leaves():
    evidence = CrownEvidence("polygons", np.eye(3).tolist(), slope=0, intercept=0)
    chances = evidence.chances(np.array([[0.8, 0.15, 0.05], [0, 1, 0]]))
    np.testing.assert_allclose(chances, [[0.5, 0.375, 0.125], [0.25, 0.5, 0.25]], atol=1e-3)


def counts(chances):
    mapped = np.bincount(chances.argmax(axis=1), minlength=chances.shape[1])
    return Counts.of(mapped, chances.sum(axis=0), (chances * (1 - chances)).sum(axis=0))


def test_a_count_is_the_sum_of_its_chances_and_a_sure_one_is_narrow():
    found = counts(np.repeat([[0.96, 0.02, 0.02], [0, 0.6, 0.4]], [300, 100], axis=0))
    np.testing.assert_allclose(found.estimate, [288, 66, 46])
    assert 0.85 * 288 < found.low[0] < 288 < found.high[0] < 1.15 * 288
    assert found.low[2] == 0 and found.high[2] > 70  # which no crown was mapped as


def test_faint_chances_of_a_rare_class_do_not_add_up_to_trees():
    """The model gives yew a tenth everywhere, though each of its mistakes is an oak or a pine."""
    labels = held(np.repeat([0, 1, 1, 0], [210, 90, 210, 90]), 1, names=["oak", "pine", "yew"])
    probabilities = np.repeat([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1]], 300, axis=0)
    fitted = CrownEvidence.of(crown_evidence(probabilities, labels))
    found = counts(fitted.chances(probabilities))
    np.testing.assert_allclose(found.estimate, [300, 300, 0], atol=1)


def test_a_stand_of_one_species_or_none_is_counted():
    found = counts(np.tile([1.0, 0, 0], (500, 1)))
    assert found.estimate[0] == found.high[0] == 500 and not found.high[1:].any()
    assert not np.any(counts(np.zeros((0, 3))))


@pytest.mark.parametrize("crowns", [100, 20_000])
def test_the_intervals_hold_where_the_odds_drift_as_they_allow_for(crowns):
    random, covered = np.random.default_rng(0), []
    for _ in range(40):
        chances = random.dirichlet(np.full(4, 0.5), crowns)
        true = chances * np.exp(random.normal(0, 0.85 * stems.ODDS_DRIFT, 4))
        truth = random.multinomial(1, true / true.sum(axis=1, keepdims=True)).sum(axis=0)
        found = counts(chances)
        covered.append((found.low <= truth) & (truth <= found.high))
    assert 0.9 <= np.mean(covered) < 1
