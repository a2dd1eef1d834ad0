"""Fits that run side by side."""

import sys
import threading
from functools import partial

import pytest

from qiemamba import Watch
from qiemamba.progress import track
from qiemamba.training.together import together, turn_to_train


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("qiemamba.mapping.threads.cores", lambda: 2)
    monkeypatch.setitem(sys.modules, "torch", None)  # whose threads would be left at two


def test_results_keep_their_order_and_only_the_first_fit_reports():
    both_run, steps = threading.Barrier(2, timeout=60), []

    def fit(index):
        both_run.wait()
        with turn_to_train() as is_held:
            return is_held, *track([index], f"Fit {index}")

    with Watch(on_progress=lambda step, *_: steps.append(step)):
        results = together([partial(fit, index) for index in range(4)], "Others")
    assert results == [(True, index) for index in range(4)]
    assert steps == ["Fit 0"] * 2 + ["Others"] * 4


def test_a_failure_stops_the_other_fits():
    def endless():
        return sum(track(iter(int, 1), "Training"))

    with pytest.raises(ZeroDivisionError):
        together([lambda: 1 / 0, endless, endless], "Others")
