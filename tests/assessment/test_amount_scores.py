"""Scores of fractions and numbers, and what they may claim."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.amount_verdict import judge_amounts
from qiemamba.assessment.intervals import mean_interval

RANDOM = np.random.default_rng(0)
MEASURED = RANDOM.dirichlet([3, 1, 0.5], 60)
PREDICTED = 0.8 * MEASURED + 0.2 * RANDOM.dirichlet([1, 1, 1], 60)


def scores(count=60, **tested):
    given = MEASURED[:count], PREDICTED[:count], np.arange(count)
    return AmountScores(AmountScores.of("fractions", "abc", *given), **tested)


def test_a_number_worked_by_hand():
    measured, predicted = np.array([[1.0], [3], [8]]), np.array([[2.0], [3], [6]])
    found = AmountScores.of("number", ["lai"], measured, predicted, np.arange(3), np.array([5]))
    assert (found.mae, found.bias, found.r2) == pytest.approx((1, -1 / 3, 1 - 5 / 26))
    assert (found.baseline["mae"], found.baseline["bias"]) == pytest.approx((3, 1))


def test_r2_of_shares_gives_no_credit_for_the_classes_means():
    found = scores()
    assert found.r2 == pytest.approx(r2_score(MEASURED, PREDICTED, multioutput="variance_weighted"))
    assert found.baseline["r2"] == pytest.approx(0)
    assert found.mae == pytest.approx(np.mean([row["mae"] for row in found.per_class]))


@pytest.mark.parametrize(
    ("tested", "quotable"),
    [
        ({}, True),
        ({"leakage": {"window": 0}}, True),
        ({"synthetic": True, "leakage": {"window": 0}}, False),
        ({"trained_share": 0.5}, False),
        ({"count": 5}, False),
        ({"count": 0}, False),
    ],
)
def test_only_real_ground_that_was_not_learned_gives_a_figure(tested, quotable):
    verdict = judge_amounts(scores(**tested))
    assert verdict.quotable == quotable == ("off by" in verdict.headline)


def test_the_interval_of_a_mean_holds_where_blocks_err_together():
    random, blocks = np.random.default_rng(1), np.repeat(np.arange(8), [30, 5, 9, 20, 2, 14, 7, 13])
    draws = (random.normal(size=8)[blocks] + random.normal(size=100) for _ in range(1000))
    bounds = np.array([mean_interval(values, blocks) for values in draws])
    assert 0.92 < np.mean((bounds[:, 0] < 0) & (bounds[:, 1] > 0)) < 0.98
