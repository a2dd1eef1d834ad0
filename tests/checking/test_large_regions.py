"""`evaluate` cuts a large region of labels into blocks, as a run's score does."""

import numpy as np
from helpers import write_tif

from qiemamba import evaluate


def test_two_large_regions_give_an_interval(tmp_path):
    truth = np.repeat([1, 2], 90).astype("uint8") * np.ones((120, 1), "uint8")
    mapped = truth.copy()
    mapped[:30, :60] = 2
    scores = evaluate(write_tif(tmp_path / "map.tif", mapped), write_tif(tmp_path / "y.tif", truth))
    low, high = scores.intervals["overall_accuracy"]
    assert 0.6 < low < scores.overall_accuracy == 11 / 12 < high
