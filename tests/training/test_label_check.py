"""`doubtful.gpkg`: a scored run's labels, with the likeliest to be wrong first."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from helpers import CRS, X, Y, box, simulated, write_tif, write_vector
from typer.testing import CliRunner

import qiemamba
from qiemamba.assessment.doubt import WORTH_CHECKING, Doubts
from qiemamba.classifier.doubtful import DoubtfulLabels
from qiemamba.cli import app
from qiemamba.labels.reading import read_labels
from qiemamba.training.protocol import label_check
from qiemamba.training.protocol.label_check import SQUARE_SIDE, Shapes

NAMES = np.array([None, "grass", "tree", "soil"], object)
WRONG = {7: "soil", 30: "tree"}  # by plot
QUICK = {"model": "forest"}


@pytest.fixture(scope="module")
def survey(world, tmp_path_factory):
    """A polygon in each of the scene's 48 squares, of which two are wrong, and a run on them."""
    folder = tmp_path_factory.mktemp("survey")
    corners = [(row, col) for row in range(5, 72, 12) for col in range(5, 96, 12)]
    truth = [NAMES[world.truth[corner]] for corner in corners]
    assert all(truth[plot] != name for plot, name in WRONG.items())
    cover = [WRONG.get(plot, name) for plot, name in enumerate(truth)]
    shapes = [box(*corner, 4, 4).buffer(0.1) for corner in corners]
    columns = {"cover": cover, "plot": range(48), "Doubt": ["mine"] * 48}
    labels, run = write_vector(folder / "plots.gpkg", shapes, **columns), folder / "run"
    before = labels.read_bytes()
    model = qiemamba.train(world.scene, labels, out=run, label_field="cover", max_steps=40)
    assert labels.read_bytes() == before
    return SimpleNamespace(labels=labels, run=run, model=model, shapes=shapes, truth=truth)


def test_wrong_polygons_come_first_with_their_own_shapes_and_columns(survey):
    listed = DoubtfulLabels.read(survey.run / "doubtful.gpkg")
    fields, plots = listed.fields, listed.fields["plot"]
    assert list(fields) == ["class", "likely", "doubt", "held_out", "cover", "plot", "input_Doubt"]
    assert set(plots[:2]) == set(WRONG) and sorted(plots) == list(range(48))
    assert list(fields["likely"]) == [survey.truth[plot] for plot in plots]
    assert list(fields["class"]) == list(fields["cover"])
    assert np.all(np.diff(fields["doubt"]) <= 0)
    assert list(listed.geometries) == [survey.shapes[plot] for plot in plots]
    counts = json.loads((survey.run / "metrics.json").read_text())["doubtful"]
    assert counts == {"labels": 48, "held_out": 48, "worth_checking": 2}


def test_the_summary_and_the_report_say_how_many_and_what_to_share(survey, world, monkeypatch):
    monkeypatch.setattr(qiemamba, "train", lambda **_: survey.model)
    files = [f"--hsi={world.hsi}", f"--labels={survey.labels}", f"--out={survey.run}"]
    summary = CliRunner().invoke(app, ["train", *files]).output
    assert "Worth checking: 2 of 48 labels" in summary and f"--doubtful {survey.run}" in summary
    assert "share only the model and the report" in summary
    report = (survey.run / "report.html").read_text("utf-8")
    assert "<b>2</b> of the 48 labels" in report and "only this report and the model" in report


def test_python_has_the_same_list_and_a_shared_model_has_none(survey):
    frame = survey.model.doubtful.to_geopandas()
    assert frame.crs == CRS and set(frame["plot"][:2]) == set(WRONG)
    assert list(qiemamba.load(survey.run).doubtful.fields["plot"]) == list(frame["plot"])
    assert qiemamba.load(survey.run / "model.safetensors").doubtful is None
    assert pickle.loads(pickle.dumps(survey.model)).doubtful is None


def test_the_list_is_replaced_with_its_run_and_never_when_it_is_an_input(survey, world, tmp_path):
    path = tmp_path / "doubtful.gpkg"
    path.write_text("mine")
    with pytest.raises(qiemamba.OutputError, match=r"doubtful\.gpkg exists"):
        survey.model.save(tmp_path)
    survey.model.save(tmp_path, overwrite=True)
    qiemamba.load(tmp_path).save(tmp_path, overwrite=True)
    again = {"out": tmp_path, "overwrite": True, "split": "none", "max_steps": 1}
    with pytest.raises(qiemamba.OutputError, match="both an output and an input"):
        qiemamba.train(world.scene, path, **again)
    assert len(DoubtfulLabels.read(path)) == 48
    assert qiemamba.train(world.scene, world.labels, **again).metrics["doubtful"] is None
    assert not path.exists()


def test_test_labels_are_not_listed(survey, world, tmp_path):
    west, east = (
        write_vector(
            tmp_path / f"{first}.gpkg", survey.shapes[first::2], cover=survey.truth[first::2]
        )
        for first in (0, 1)
    )
    model = qiemamba.train(world.scene, west, test_labels=east, **QUICK)
    assert set(model.doubtful.geometries) == set(survey.shapes[::2])
    assert model.metrics["doubtful"] == {"labels": 24, "held_out": 0, "worth_checking": 0}


def test_a_bare_array_of_labels_gives_patches_that_open_on_it_again(tmp_path):
    cube, heights, truth = simulated()
    labels = truth.copy()
    labels[14:24, 26:36] = truth[20, 30] % 3 + 1
    scene = qiemamba.Scene.open(cube, heights)
    listed = qiemamba.train(scene, labels, split="random", **QUICK).doubtful
    assert listed.crs is None and shapely.area(listed.geometries).sum() == np.sum(labels > 0)
    assert listed.geometries[0].bounds == (26, -24, 36, -14)
    listed.write(tmp_path / "doubtful.gpkg")
    again = read_labels(tmp_path / "doubtful.gpkg", scene.tiles)
    assert np.array_equal(again.target + 1, labels[labels > 0]) and not again.suggested


def test_large_patches_are_cut_into_squares_and_drawn_polygons_never(world, tmp_path, monkeypatch):
    monkeypatch.setattr(label_check, "TRACED_SIDE", 10)
    codes = np.zeros((72, 96), "uint8")
    codes[:30, :48], codes[40, 40], codes[41, 41], codes[50:55, 20:30] = 1, 2, 2, 2
    write_tif(tmp_path / "painted.tif", codes)
    write_vector(tmp_path / "drawn.gpkg", [box(0, 60, 40, 30)], **{"class": [3], "plot": [9]})
    shapes = Shapes.of(read_labels(tmp_path, world.scene.tiles))
    outlines, square = shapes.outlines(), SQUARE_SIDE**2
    assert sorted(shapely.area(outlines)) == [2, 50, 144, 144, square, square, 1200]
    assert shapely.is_valid(outlines).all()
    assert shapely.union_all(outlines[shapes.target == 0]).bounds == (X, Y - 30, X + 48, Y)
    assert list(shapes.columns()["plot"]) == [9, *[None] * 6]


def judged(answers, target, whole=None):
    answers, target = np.array([answers]), np.array(target)
    whole = np.arange(len(target)) if whole is None else np.array(whole)
    return Doubts.of(answers, np.zeros(answers.shape[:2]), target, whole)


def test_a_class_that_the_model_always_mistakes_is_not_doubted():
    first, mistaken = [0.98, 0.02], [0.6, 0.4]
    doubts = judged([first] * 5 + [mistaken] * 5 + [first], [0] * 5 + [1] * 6)
    assert list(doubts.doubt >= WORTH_CHECKING) == [False] * 10 + [True]
    assert list(doubts.likely) == [0] * 5 + [1] * 5 + [0]


def test_the_squares_of_one_patch_do_not_vouch_for_each_other():
    answers, target = [[0.9, 0.1]] * 8 + [[0.1, 0.9]] * 4, [0] * 4 + [1] * 8
    doubts = judged(answers, target, whole=[0, 1, 2, 3, 4, 4, 4, 4, 5, 6, 7, 8])
    assert list(np.flatnonzero(doubts.doubt >= WORTH_CHECKING)) == [4, 5, 6, 7]


def test_a_label_is_judged_mostly_by_the_models_that_did_not_learn_from_it():
    honest = [[1.0, 0], [1, 0], [0, 1], [0, 1], [1, 0]]
    memorised = [*honest[:4], [0, 1]]
    learned = np.array([[1, 1, 1, 1, 0], [0, 0, 0, 0, 1]])
    doubts = Doubts.of(
        np.array([honest, memorised]), learned, np.array([0, 0, 1, 1, 1]), np.arange(5)
    )
    own, other = 2**0.5 * np.array([5 / 6, 1 / 6]) + 0.05
    assert doubts.doubt[4] == pytest.approx(own / (own + other))


def test_a_list_in_which_a_shape_was_erased_is_saved_again(tmp_path):
    edited = write_vector(tmp_path / "edited.gpkg", [box(0, 0, 5, 5), None], doubt=[0.9, 0.1])
    DoubtfulLabels.read(edited).write(tmp_path / "again.gpkg")
    assert DoubtfulLabels.read(tmp_path / "again.gpkg").fields["doubt"].tolist() == [0.9, 0.1]
