"""`evaluate` knows the labels that trained a map, and a reference that came from the map."""

import shutil

import numpy as np
import pytest
import shapely
from helpers import CRS, X, Y, box, write_tif, write_vector
from typer.testing import CliRunner

from qiemamba import evaluate, finish, load
from qiemamba.cli import app
from qiemamba.errors import InputError
from qiemamba.geo.shapes import in_crs


@pytest.fixture(scope="module")
def mapped(world, tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "map.tif"
    load(world.run).predict(world.scene, path)
    return path


def test_the_training_labels_are_named_first_and_give_no_headline(world, mapped, tmp_path):
    page = tmp_path / "page.html"
    arguments = "evaluate", mapped, "--labels", world.labels, "--report", page
    said = CliRunner().invoke(app, list(map(str, arguments))).stdout
    assert said.startswith("These labels trained this map") and "OA" not in said
    text = page.read_text("utf-8")
    assert "These labels trained this map" in text and "%</b>" not in text


def test_they_are_known_as_polygons_in_degrees_on_a_finished_map(world, mapped, tmp_path):
    corners = [(row, col) for row in range(2, 72, 12) for col in range(2, 96, 12)][:40]
    shapes = in_crs(np.array([box(*corner, 10, 10) for corner in corners]), CRS, "EPSG:4326")
    kinds = [world.truth[corner] for corner in corners]
    labels = write_vector(tmp_path / "y.geojson", shapes, "EPSG:4326", kind=kinds)
    result = evaluate(finish(mapped, min_area=5), labels)
    assert result.claim == "training-labels" and result.trained_share > 0.8


def test_other_labels_in_the_same_fields_are_a_test(world, mapped):
    fields = world.truth[2::12, 2::12].repeat(12, 0).repeat(12, 1)
    result = evaluate(mapped, fields * (world.truth == 0))
    assert (result.claim, result.trained_share) == ("labels", None)
    said, result["trained_share"] = str(result), 0.04  # too few to change the verdict
    assert str(result) == said


def test_without_labels_the_report_gives_the_runs_own_score(world, mapped, tmp_path):
    result = evaluate(mapped, report=tmp_path / "page.html")
    score = world.classifier.metrics.overall_accuracy
    assert result.overall_accuracy is None
    assert result.made_by["run_score"]["overall_accuracy"] == score
    assert f"The run's own score<b>{score:.1%}" in (tmp_path / "page.html").read_text("utf-8")


def test_a_map_is_not_scored_against_itself_or_what_came_of_it(world, mapped, tmp_path):
    finish(mapped, tmp_path / "patches.gpkg")
    for labels, cause in (
        (str(mapped), "the map itself"),
        (shutil.copy(mapped, tmp_path / "truth.tif"), "a copy of the map"),
        (tmp_path / "patches.gpkg", "the polygons that `finish` made"),
    ):
        with pytest.raises(InputError, match=cause):
            evaluate(mapped, labels, report=tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()
    perfect = evaluate(mapped, write_tif(tmp_path / "true.tif", world.expected, nodata=0))
    assert perfect.overall_accuracy == 1 and "If it is a copy" in perfect.remarks()[0]


def test_columns_that_were_read_from_the_map_are_no_truth(tmp_path):
    path = write_tif(tmp_path / "m.tif", np.array([[1, 1, 2, 2]], "uint8"))
    points, read = shapely.points(X + np.arange(4) + 0.5, Y - 0.5), [1, 1, 2, 2]
    arcgis = write_vector(tmp_path / "a.gpkg", points, Classified=read, GrndTruth=[1, 2, 2, -1])
    assert evaluate(path, arcgis).overall_accuracy == pytest.approx(2 / 3)
    for columns, message in (
        ({"Classified": read, "GrndTruth": [-1] * 4}, "GrndTruth"),
        ({"classification": read}, "was read from the map"),
        ({"class": read, "class_code": read, "confidence": [0.9] * 4}, "a model filled them in"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(path, write_vector(tmp_path / "b.gpkg", points, **columns))
