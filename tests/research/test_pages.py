"""What a study's tables and pages say of its data."""

import warnings

import numpy as np
import pytest
import scipy.io
from helpers import set_home, simulated, write_tif

from qiemamba import InputError, Scene, Watch, benchmark, reproduce
from qiemamba.report import charts, fonts


def test_table_1_counts_test_labels_and_no_file_names_the_home_folder(tmp_path, monkeypatch):
    set_home(monkeypatch, tmp_path)
    cube, heights, truth = simulated(24, 60)
    west = np.arange(60) < 24
    names = "hsi.tif", "chm.tif", "train.tif", "test.tif"
    layers = cube, heights, truth * west, truth * ~west
    hsi, chm, train, test = (write_tif(tmp_path / n, v) for n, v in zip(names, layers, strict=True))
    out = tmp_path / "out"
    results = reproduce(Scene.open(hsi, chm), train, items=["table-1"], test_labels=test, out=out)
    _, *rows = results.sections[0].rows
    counts = [[(side == code).sum() for side in layers[2:]] for code in (1, 2, 3)]
    assert [row[1:] for row in rows] == counts
    for file in (*out.glob("*.html"), *out.glob("*.tex"), *out.glob("*.csv")):
        assert str(tmp_path) not in file.read_text("utf-8")


def test_another_scene_under_the_usual_file_names_is_not_taken_for_a_benchmark(tmp_path):
    cube, heights, truth = simulated(20, 30)
    for name, array in {"HSI": cube.transpose(1, 2, 0), "LiDAR": heights, "gt": truth}.items():
        scipy.io.savemat(tmp_path / f"{name}.mat", {name: array})
    with pytest.raises(InputError, match=r"\(20, 30\), but houston2013 has \(349, 1905\)"):
        benchmark("houston2013", tmp_path)


def test_names_in_other_scripts_get_an_installed_font_or_one_note():
    with warnings.catch_warnings(), Watch() as watch:
        warnings.simplefilter("error")
        chart = charts.bars("OA", ["森林", "\N{SCRIPT SMALL G}"], [1.0, 2.0], [0.1, 0.1], "%")
        assert chart.pdf()
    assert len(watch.notes) == (fonts._family_with("森") is None)
    (label, *_) = chart.figure.axes[0].get_yticklabels()
    assert fonts._family_with("\N{SCRIPT SMALL G}") in label.get_fontfamily()[1:]
