"""`explain` finds what was planted: a range of bands for each class, and a source that helps."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, box, write_tif, write_vector

from qiemamba import Scene, Settings, explain, load, train
from qiemamba.cli import app
from qiemamba.errors import InputError, OutputError
from qiemamba.explaining import importance, sources
from qiemamba.explaining.explanation import Explanation
from qiemamba.models.catalogue import MODELS
from qiemamba.training.fitter import Fitter
from qiemamba.training.protocol.study import Study

BANDS, DEAD = 36, [0, 1, 18, 19]  # from 0. The rest make 8 groups of 4
PLANTED = {1: (7, 10), 2: (21, 24), 3: (29, 32)}  # band numbers, from 1. Class 4 is 3, but tall
BRIEFLY = {"max_steps": 60, "folds": 2}


def planted(rows=96, cols=192, seed=0):
    """Spectra vary smoothly and far more than the classes do, so that neighbours are redundant."""
    random = np.random.default_rng(seed)
    truth = np.kron(random.integers(1, 5, (rows // 8, cols // 8)), np.ones((8, 8), "uint8"))
    along = np.linspace(0, 1, BANDS)[:, None, None]
    waves = (random.normal(0, 150, truth.shape) * np.cos(np.pi * n * along) for n in range(3))
    cube = 2000 + 1500 * along + sum(waves) + random.normal(0, 10, (BANDS, rows, cols))
    for code, (first, last) in PLANTED.items():
        cube[first - 1 : last] += 80 * (truth.clip(max=3) == code)
    cube[DEAD] = 0
    heights = np.abs(9 * (truth == 4) + random.normal(0, 0.3, truth.shape))
    labels = truth * (np.indices(truth.shape) % 8 // 2 == 2).all(axis=0)
    return cube.astype("int16"), heights.astype("float32"), labels.astype("uint8")


@pytest.fixture(autouse=True)
def small_draws(monkeypatch):
    monkeypatch.setattr(importance, "PART_OF_A_PREVIEW", 1000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A run that learned from the west."""
    folder, (cube, heights, labels) = tmp_path_factory.mktemp("site"), planted()
    hsi = write_tif(folder / "hsi.tif", cube, wavelengths=400 + 10 * np.arange(BANDS))
    lidar = write_tif(folder / "chm.tif", heights)
    in_west = np.arange(labels.shape[1]) < 96
    west = write_tif(folder / "west.tif", labels * in_west)
    east = write_tif(folder / "east.tif", labels * ~in_west)
    scene, run = Scene.open(hsi, lidar), folder / "run"
    classifier = train(scene, west, out=run, **BRIEFLY)
    return SimpleNamespace(**{k: v for k, v in locals().items() if k != "tmp_path_factory"})


def assert_finds_the_planted_bands(bands):
    spans = [(group["first"], group["last"]) for group in bands]
    assert spans == [(first, first + 3) for first in (3, 7, 11, 15, 21, 25, 29, 33)]
    for code, span in PLANTED.items():
        assert spans[np.argmax([group["by_class"][str(code)] for group in bands])] == span
    overall = {span: group["importance"] for span, group in zip(spans, bands, strict=True)}
    least = min(overall.pop(span) for span in PLANTED.values())
    assert least > 0.08 and least > 2 * max(map(abs, overall.values()))


def test_other_labels_explain_the_saved_model(site, monkeypatch):
    monkeypatch.delattr(Fitter, "fit")
    found = explain(site.run, site.scene, site.east, groups=8, no_sources=True)
    assert found.data["model"] == "saved" and found.headline().startswith("What mattered most")
    assert_finds_the_planted_bands(found.bands)
    assert found.bands[1]["wavelength_nm"] == 475 and found.bands[1]["range_nm"] == [460, 490]
    # With no band, height still tells class 4, and the other three are a guess.
    accuracy = found.data["average_accuracy"]
    assert accuracy["no_bands"] == pytest.approx(0.5, abs=0.05) and accuracy["all_bands"] > 0.95
    assert found.data["pixels"] == 480  # of 576: the rest lie near ground that it learned from
    thin = Explanation(found.data | {"pixels": 13})
    assert "too few" in str(thin.remarks()) and "too few" not in str(found.remarks())


def test_its_own_labels_are_held_out_and_each_source_is_judged(site):
    noise = np.random.default_rng(1).normal(size=site.heights.shape).astype("float32")
    scene = Scene.open(site.cube, site.heights, {"radar": noise})
    found = explain(train(scene, site.labels, **BRIEFLY), scene, site.labels, groups=8)
    assert found.data["model"] == "refitted" and found.bands[0]["wavelength_nm"] is None
    assert_finds_the_planted_bands(found.bands)
    cube, lidar, radar = found.sources
    assert [source["verdict"] for source in found.sources] == ["helped"] * 2 + ["no clear effect"]
    assert cube["average_accuracy"]["gain"] == pytest.approx(0.5, abs=0.08)
    low, high = lidar["average_accuracy"]["interval"]
    assert 0.15 < low < lidar["average_accuracy"]["gain"] < high < 0.4  # a quarter, from guessing
    assert radar["name"] == "radar" and abs(radar["overall_accuracy"]["gain"]) < 0.02


def test_labels_that_were_learned_by_heart_show_no_importance(site):
    labels = np.random.default_rng(0).integers(1, 3, site.labels.shape) * (site.labels > 0)
    scene = Scene.open(np.random.default_rng(1).integers(1, 999, (12, *labels.shape), "int16"))
    classifier = train(scene, labels, model="forest", split="none")
    assert np.mean(classifier.predict(scene).read()[labels > 0] == labels[labels > 0]) > 0.95
    found = explain(classifier, scene, labels, groups=2)
    assert found.data["average_accuracy"]["all_bands"] == pytest.approx(0.5, abs=0.1)
    assert [source["verdict"] for source in found.sources] == ["the only source"]


def test_without_a_cube_only_sources_are_judged(site):
    scene = Scene.open(lidar=site.lidar, extra={"red": site.cube[2]})
    found = explain(train(scene, site.west, **BRIEFLY), scene, site.west)
    assert found.bands == [] and found.sources[0]["verdict"] == "helped"
    assert "no bands to explain" in found.page()


@pytest.mark.parametrize("model", ["mft", "calc", "hybridsn"])
def test_a_model_that_needs_a_source_is_fitted_with_it_blank(site, model):
    study = Study.of(site.scene, site.west, None, settings := Settings.of(model, max_steps=1))
    fitter = Fitter(view=study.view, sensor=study.sensor, settings=settings, declared=MODELS[model])
    lacking = sources._without("hsi", fitter)
    block = lacking.view.read(0, study.view.tiles[0].grid.window)
    assert block.hsi.shape == (32, 96, 192) and not block.hsi.any() and block.lidar.any()
    assert np.isfinite(lacking.fit(study.labels[:40]).history.loss).all()


def test_band_numbers_are_the_files_where_bands_were_chosen(site):
    scene = Scene.open(f"{site.hsi}#bands=21-32")
    classifier = train(scene, site.west, max_steps=1, split="none")
    found = explain(classifier, scene, site.east, groups=3)
    assert [(group["first"], group["last"]) for group in found.bands] == [
        (21, 24),
        (25, 28),
        (29, 32),
    ]


def test_learned_labels_that_cannot_be_held_out_are_refused(site):
    boxes = [box(4, 4, 2, 2), box(4, 12, 2, 2)]
    few = write_vector(site.folder / "few.gpkg", boxes, kind=[1, 2])
    with pytest.raises(InputError, match=r"learned from these labels.*Give labels of other ground"):
        explain(site.run, site.scene, few)


def test_a_run_of_an_earlier_release_is_explained():
    old = ROOT / "tests/format-1"
    scene = Scene.open(old / "hsi.tif", old / "chm.tif")
    run = load(old / "run")
    run = replace(run, settings=replace(run.settings, max_steps=15, folds=2))
    found = explain(run, scene, old / "labels.tif", groups=2, no_sources=True)
    assert found.data["model"] == "refitted" and "does not record" in found.data["basis"]
    assert sum(group["importance"] for group in found.bands) > 0.1


def test_the_command_prints_json_or_writes_a_page_and_replaces_none(site, capsys):
    files = "--hsi", site.hsi, "--lidar", site.lidar, "--labels", site.east
    line = [*map(str, ("explain", site.run, *files, "--groups", 8, "--no-sources"))]
    app([*line, "--json"], standalone_mode=False)
    assert_finds_the_planted_bands(json.loads(capsys.readouterr().out)["bands"])
    page = site.run / "explain.html"
    assert not page.exists()
    page.write_text("mine")
    app(line, standalone_mode=False)
    assert "460-490 nm" in capsys.readouterr().out and page.read_text() == "mine"
    assert (site.run / "explain-2.html").read_text("utf-8").count("data:image/png") == 5
    with pytest.raises(OutputError, match="--overwrite"):
        explain(site.run, site.scene, site.east, report=page)


def test_an_even_spread_is_not_called_a_finding():
    bands = [{"first": n, "last": n, "range_nm": None, "importance": n / 100} for n in (3, 4, 5)]
    assert Explanation({"bands": bands}).headline().startswith("No part of the spectrum stands out")


def test_labels_of_other_classes_are_refused(site):
    with pytest.raises(InputError, match="two of the run's are needed"):
        explain(site.run, site.scene, (site.labels + 10) * (site.labels > 0))
