"""`evaluate`."""

import numpy as np
import pytest
import shapely
from helpers import X, Y, box, write_tif, write_vector

from qiemamba import evaluate


def test_evaluate_gives_areas_and_estimates(tmp_path):
    codes = np.where(np.arange(100) < 25, 1, 2) * np.ones((100, 1), "uint8")
    path = write_tif(tmp_path / "m.tif", codes.astype("uint8"))
    points = shapely.points(X + np.repeat([5.5, 50.5], 10), Y - np.arange(20) - 0.5)
    sample = write_vector(tmp_path / "y.gpkg", points, kind=[1] * 8 + [2] * 12)
    metrics = evaluate(path, sample, probability_sample=True)
    assert [row["hectares"] for row in metrics.area] == [0.25, 0.75]
    assert (metrics.overall_accuracy, metrics.estimates["overall_accuracy"]["estimate"]) == (
        0.9,
        0.95,
    )
    assert metrics.estimates["per_class"][0]["area"] == pytest.approx(
        {"estimate": 0.2, "margin": 1.96 / 30}
    )


def test_evaluate_lists_no_class_that_is_neither_mapped_nor_labelled_here(tmp_path):
    shapes = write_vector(tmp_path / "y.gpkg", [box(0, 0, 2, 2), box(90, 0, 2, 2)], kind=[1, 2])
    metrics = evaluate(write_tif(tmp_path / "m.tif", np.ones((9, 9), "uint8")), shapes)
    assert [row["code"] for row in metrics.per_class] == [1]
