"""The report, in a real browser."""

import csv
import io
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from helpers import TRANSFORM, box, set_home, simulated, write_tif, write_vector

from qiemamba import Scene, inspect, load, train
from qiemamba.errors import OutputError
from qiemamba.report.page import csv_text
from qiemamba.scene.preview import Preview

HOSTILE = ['<img src=x onerror="document.title=1">', "</script><b>$a_$", "=1+1"]


@pytest.fixture(scope="module")
def classifier(world, tmp_path_factory):
    corners = [(row, col) for row in range(2, 72, 12) for col in range(2, 96, 12)]
    names = [HOSTILE[world.truth[corner] - 1] for corner in corners]
    path = tmp_path_factory.mktemp("report") / "&lt.gpkg"  # Windows allows no < in a name
    labels = write_vector(path, [box(*corner, 9, 9) for corner in corners], layer="a", kind=names)
    return train(world.scene, labels, max_steps=20, out=path.parent / "run")


def test_the_page_works_offline_and_keeps_text_as_text(classifier, tab, tmp_path):
    (path := tmp_path / "report.html").write_text(classifier.report(), "utf-8")
    problems = []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on(
        "request", lambda r: r.url.startswith(("data:", path.as_uri())) or problems.append(r.url)
    )
    tab.goto(path.as_uri())
    assert "of pixels are right" in tab.inner_text("h1") and tab.title() == "qiemamba report"
    assert all(name in tab.inner_text("table") for name in HOSTILE)
    assert "&lt.gpkg" in tab.inner_text("pre")
    layers = tab.locator(".layers button").all_inner_texts()
    assert layers == ["False colour", "Height", "Labels", "Split", "Map", "Confidence"]
    views = [tab.locator("#view").screenshot()]
    for target in ("[data-layer=Split]", "#zoom-in"):
        tab.click(target)
        views.append(tab.locator("#view").screenshot())
    assert len(set(views)) == 3 and "Part 4" in tab.inner_text(".legend:visible")
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert not problems


def test_notebook_views_escape_names(classifier, world):
    for shown in (classifier, classifier.predict(world.scene)):
        assert "&lt;/script&gt;" in shown._repr_html_() and "</script>" not in shown._repr_html_()
    assert "data:image/png" in inspect(world.scene)._repr_html_()


def test_spreadsheets_get_no_formulas():
    rows = list(csv.reader(io.StringIO(csv_text([["=1+1", "@a", "Oak", -1.5]]))))
    assert rows == [["'=1+1", "'@a", "Oak", "-1.5"]]


def test_the_report_of_a_large_scene_of_pure_noise_stays_under_10_megabytes():
    random = np.random.default_rng(0)
    cube, heights = random.integers(1, 999, (3, 1100, 1200), "int16"), random.random((1100, 1200))
    labels = np.zeros(heights.shape, "uint8")
    labels[5::100, 5::100] = random.integers(1, 9, (11, 12))
    page = train(Scene.open(cube, heights), labels, max_steps=5).report()
    assert page.count("data-layer=") == 6 and "This is a part of the scene" in page
    assert 1e6 < len(page.encode()) < 10e6


def test_the_model_is_saved_even_if_its_report_fails(world, tmp_path):
    with pytest.raises(OutputError, match="The model is safe"):
        replace(world.classifier, report=lambda: 1 / 0).save(tmp_path)
    assert load(tmp_path).key == world.classifier.key


def test_a_preview_of_a_large_scene_goes_to_the_labels(world):
    from qiemamba.labels.reading import read_labels

    scene, labels = Scene.open(lidar=simulated(300, 400, 1)[1]), np.zeros((300, 400), int)
    labels[250:260, 20:30] = 1
    known = read_labels(labels, scene.tiles)
    preview = Preview.of(scene, known, 2500)
    assert (preview.shape, preview.whole) == ((50, 50), False)
    assert preview.mark(known, 1, np.zeros((50, 50))).sum() == 100


def test_the_page_does_not_name_the_home_folder(world, tmp_path, monkeypatch):
    set_home(monkeypatch, tmp_path)
    boxes = [box(4, 4, 6, 6), box(40, 60, 6, 6)]
    crowns = write_vector(tmp_path / "crowns.gpkg", boxes, tag=["a", "b"])
    (tmp_path / "field.csv").write_text("tag,species\na,Oak\nb,Ash\n")
    labels = f"{crowns}#join={tmp_path}/field.csv"
    page = train(world.scene, labels, split="none", max_steps=1).report()
    typed = "&#34;~\\crowns" if os.name == "nt" else "~/&#39;crowns"
    assert f"Joined {Path('~/field.csv')}" in page and typed in page
    assert str(tmp_path) not in page


def test_commands_are_set_as_code_and_plots_are_named(world, tmp_path):
    for name, col in (("west &lt;plot", 0), ("east", 48)):
        cube = world.cube[:, :, col : col + 48]
        write_tif(tmp_path / f"{name}.tif", cube, TRANSFORM * Affine.translation(col, 0))
    page = train(Scene.open(tmp_path), world.labels, split="none", max_steps=1).report()
    assert "use <code>qiemamba sample</code> and" in page and "`qiemamba" not in page
    names = dict(re.findall(r'<text x="(\d+)[^>]*>([^<]*)', page))
    assert names == {"0": "west &amp;lt;plot", "48": "east"}
