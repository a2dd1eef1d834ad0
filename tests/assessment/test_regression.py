import numpy as np
import pytest

from qiemamba.assessment.regression import PredictionInterval, RegressionScore


def test_scores_worked_by_hand():
    score = RegressionScore.of(np.array([1, 2, 3, 6]), np.array([2, 2, 1, 9]))
    assert (score.count, score.mae, score.bias) == (4, 1.5, 0.5)
    assert score.rmse == pytest.approx(3.5**0.5)
    assert score.r2 == pytest.approx(0)


def test_equal_measurements_have_no_r2():
    assert RegressionScore.of(np.full(3, 0.1), np.arange(3)).r2 is None


def biomass(random, count):
    predicted = random.uniform(1, 100, count)
    return predicted * random.lognormal(0, 0.4, count), predicted


@pytest.mark.parametrize("plots", [19, 50, 1000])
def test_intervals_hold_nine_in_ten_of_small_and_of_large_values(plots):
    random = np.random.default_rng(0)
    measured, predicted = biomass(random, 4000)
    intervals = [PredictionInterval.calibrated(*biomass(random, plots)) for _ in range(100)]
    for part in (predicted < 50, predicted >= 50):
        held = np.mean([one.coverage(measured[part], predicted[part]) for one in intervals])
        assert 0.85 < held < 0.95


def test_a_quantity_that_was_never_negative_has_no_negative_end():
    interval = PredictionInterval.calibrated(*biomass(np.random.default_rng(0), 50))
    assert interval.around(np.array([0.0]))[0] == 0


def test_too_few_plots_give_no_interval():
    assert PredictionInterval.calibrated(*biomass(np.random.default_rng(0), 18)) is None
