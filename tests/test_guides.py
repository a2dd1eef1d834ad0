"""The guides' commands run as written, on the demo's simulated files.

What a reader would answer, on the labelling page or in the field, comes from the simulation.
"""

import runpy
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas
import pytest
from helpers import ROOT, read
from test_docs import blocks, commands_in

import qiemamba
from qiemamba.api import simulation
from qiemamba.cli import app
from qiemamba.research import runner
from qiemamba.training.amounts import amount_fitter
from qiemamba.training.distillation import distil

BEFORE = simulation.true_cover(simulation.town_things())
AFTER = simulation.true_cover(simulation.later_things())


@pytest.fixture(autouse=True)
def short_trainings_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(distil, "MOST_STEPS", 80)
    monkeypatch.setattr(amount_fitter, "STEPS", 200)
    monkeypatch.setattr(runner, "QUICK_STEPS", 1)
    monkeypatch.setattr(runner, "QUICK_TEST_PIXELS", 64)


def follow(guide, **stand_ins):
    """Run a guide's commands. A stand-in gets the words of its command, and runs in its place."""
    for words in commands_in(f"docs/guides/{guide}.md"):
        stand_ins.get(words[0], run)(words)


def run(words):
    assert not app(words, standalone_mode=False)


def only_the_files(words):
    """The demo without its training, for the guides that do not use its run or map."""
    simulation.write_scenes(Path("demo"))


def answered(points, truth):
    """The points with their `class` filled in, from an array of names on the demo's grid."""
    col, row = ~simulation.TRANSFORM @ (points.geometry.x.values, points.geometry.y.values)
    return points.assign(**{"class": truth[row.astype(int), col.astype(int)]})


def fill_in(path, truth):
    answered(geopandas.read_file(path), truth).to_file(path)


def label_suggestions(path, rounds):
    scene = qiemamba.Scene.open("demo/simulated_hsi.tif", "demo/simulated_chm.tif")
    labels = None
    for _ in range(rounds):
        places = qiemamba.suggest(scene, labels, count=50).to_geopandas()
        labels = pandas.concat([labels, answered(places, BEFORE)])
    labels.to_file(path)


def text_of(path):
    return Path(path).read_text("utf-8")


def test_land_cover():
    truth = np.where(np.isin(BEFORE, ["Broadleaf", "Conifer"]), "Tree", BEFORE)

    def label(words):
        if Path(words[-1]).exists():
            fill_in(words[-1], truth)
        else:
            label_suggestions(words[-1], rounds=4)

    follow("land-cover", demo=only_the_files, label=label)
    assert "Centre" in text_of("client.html")
    assert set(geopandas.read_file("cover.gpkg", layer="cover")["class"]) == set(truth.flat)
    assert qiemamba.evaluate("cover.tif", "points.gpkg").overall_accuracy > 0.85


def test_trees(capsys):
    truth = simulation.true_cover(simulation.wood_things(), simulation.WOOD_SHAPE)

    def sample_and_visit(words):
        run(words)
        fill_in(words[-1], truth)

    follow("trees", demo=only_the_files, sample=sample_and_visit)
    said = capsys.readouterr().out
    assert all(words in said for words in ("By polygon", "Crowns mapped", "Stems"))
    assert set(geopandas.list_layers("trees.gpkg").name) >= {"trees", "tops", "zones"}
    trees = geopandas.read_file("trees.gpkg", layer="trees")
    tops = geopandas.read_file("trees.gpkg", layer="tops")
    assert len(trees) == pytest.approx(200, rel=0.1)
    assert np.mean(tops["class"] == answered(tops, truth)["class"]) > 0.8
    assert trees.dbh_cm.between(trees.dbh_cm_low, trees.dbh_cm_high).all()
    assert "West" in text_of("inventory.html") and "Birch" in text_of("counts.html")
    assert set(geopandas.read_file("named.gpkg", layer=0)["class"]) == set(simulation.SPECIES)


def test_fractions(capsys):
    follow("fractions", demo=only_the_files)
    said = capsys.readouterr().out
    assert all(words in said for words in ("no score", "Mean's MAE", "Estimated cover"))
    found = qiemamba.evaluate("fractions.tif", "demo/coarse/plots.csv", probability_sample=True)
    errors = {row["name"]: row for row in found["per_class"]}
    assert all(errors[name]["r2"] > 0.9 for name in ("Tree", "Water", "Impervious"))
    assert errors["Soil"]["bias"] > 0 > errors["Grass"]["bias"]
    for row in found.area:
        if row["name"] in ("Soil", "Grass"):
            true_share = np.mean(row["name"] == BEFORE)
            assert abs(row["estimate"] - true_share) < abs(row["mean"] - true_share)


def test_the_demo_and_change(capsys):
    """These share a test, because change starts from the demo's map."""
    changes = np.where(BEFORE == AFTER, "No change", BEFORE.astype(object) + " to " + AFTER)
    follow("change", label=lambda words: fill_in(words[-1], changes))
    said = capsys.readouterr().out
    assert "simulated" in said and "$ qiemamba train" in said

    right = np.unique(BEFORE)[read("demo/map.tif") - 1] == BEFORE
    confidence = read("demo/confidence.tif")
    assert 0.85 < qiemamba.load("demo/run").metrics.overall_accuracy < 0.96
    assert 0.85 < right.mean() < 0.96
    assert confidence[~right].mean() < 0.9 * confidence[right].mean()

    assert "Soil to Flat roof" in text_of("change.html")
    assert qiemamba.evaluate("change.tif", "points.gpkg").overall_accuracy > 0.95
    assert np.mean(np.unique(AFTER)[read("later.tif") - 1] == AFTER) > 0.8

    later = ["--hsi", "demo/later/hsi.tif", "--lidar", "demo/later/chm.tif"]
    labels = ["--labels", "demo/simulated_labels.gpkg"]
    run(["train", "--from", "demo/run", *later, *labels, "--out", "adapted"])
    assert qiemamba.load("adapted").classes == qiemamba.load("demo/run").classes
    (two_maps,) = (words for words in commands_in("docs/change.md") if "--after" in words)
    run(two_maps)
    exec("".join(blocks("docs/change.md", "python")), {})


def test_qgis():
    follow("qgis")
    assert "qiemamba_qgis/metadata.txt" in zipfile.ZipFile("qiemamba.zip").namelist()


def test_paper(capsys):
    def unless_it_needs_a_benchmark(words):
        if "--benchmark" not in words:
            run(words)

    follow("paper", demo=only_the_files, reproduce=unless_it_needs_a_benchmark)
    assert capsys.readouterr().out.lower().count("copying the nearest training label") == 2
    assert "no-superposition" in text_of("trial/ablation.csv")
    assert "forest" in text_of("table/comparison.tex")


def test_the_examples_in_python():
    simulation.write_scenes(Path("demo"))
    exec("".join(blocks("docs/python.md", "python")), {})
    assert Path("maps/simulated_hsi.tif").exists()


def test_one_script_makes_every_picture_and_each_is_small():
    folder = ROOT / "docs/pictures"
    pictures = [path for path in folder.iterdir() if path.suffix in (".png", ".jpg")]
    assert {path.name for path in pictures} == set(runpy.run_path(folder / "make.py")["PICTURES"])
    assert all(path.stat().st_size < 200_000 for path in pictures)
