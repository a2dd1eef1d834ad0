import csv
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import CRS, TRANSFORM, X, Y, read, set_home, simulated, write_tif

from qiemamba import Scene, compare, reproduce, tune
from qiemamba.errors import OutputError
from qiemamba.report.sections import Results, Section

AWKWARD = ["[1] 50% & $5_#", "*{x}\\input{/none}", 'a--b ~^<>|"`\n\\end{table}']
ROWS = [
    ["Model", "OA %", "OA SD", "AA %", "AA SD", "Lead"],
    [AWKWARD[0], 90.0, 1.234, 80.001, None, -2.5],
    [AWKWARD[1], 91.5, 0.5, 80.004, None, None],
    [AWKWARD[2], 0.5, 0.0, 70.0, None, 3.0],
]
SCORES = {"OA %": "OA SD", "AA %": "AA SD"}


@pytest.fixture
def table():
    section = Section("t", "5% of <b>", ROWS, scores=SCORES).best_of_columns()
    return Results("T", [section], [], {"Data": "a\n\\stop"}).files()


def test_latex_has_mean_and_sd_with_the_best_in_bold_and_text_as_text(table):
    lines = table["t.tex"].decode().splitlines()
    assert lines[lines.index(r"\toprule") + 1 : lines.index(r"\bottomrule")] == [
        r"Model & OA \% & AA \% & Lead \\",
        r"\midrule",
        r"{[}1] 50\% \& \$5\_\# & 90.00 $\pm$ 1.23 & \textbf{80.00} & $-$2.50 \\",
        r"{*}\{x\}\textbackslash{}input\{/none\} "
        r"& \textbf{91.50 $\pm$ 0.50} & \textbf{80.00} &  \\",
        r"a-{}-b \textasciitilde{}\textasciicircum{}\textless{}\textgreater{}\textbar{}"
        r"\texttt{\char34}\textasciigrave{} \textbackslash{}end\{table\} "
        r"& 0.50 $\pm$ 0.00 & 70.00 & 3.00 \\",
    ]
    assert r"% Data: a \stop" in lines
    assert "<b>" not in table["report.html"].decode()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no LaTeX")
def test_latex_compiles(table, tmp_path):
    (tmp_path / "t.tex").write_bytes(table["t.tex"])
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{t}\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stdout.decode()


def test_the_best_of_a_row_passes_over_classes_that_were_not_tested():
    rows = [["Class", "a %", "a SD", "b %", "b SD"], ["x", 1.0, None, 2.0, None]]
    rows.append(["y", "not tested", None, "not tested", None])
    section = Section("t", "", rows, scores={"a %": "a SD", "b %": "b SD"}).best_of_rows()
    assert section.best == [(1, "b %")]


@pytest.mark.parametrize(
    ("study", "options", "figure"),
    [
        (compare, {"models": "forest,svm"}, "per_class-maps.pdf"),
        (tune, {"max_steps": 1}, "search-validation-accuracy.pdf"),
        (reproduce, {"items": ["table-14"], "model": "qie"}, "ablation-overall-accuracy.pdf"),
    ],
)
def test_each_study_states_itself_and_writes_for_a_paper(
    tmp_path, monkeypatch, study, options, figure
):
    set_home(monkeypatch, tmp_path)
    hsi, chm, labels = (
        write_tif(tmp_path / f"{name}.tif", values)
        for name, values in zip(("hsi", "chm", "labels"), simulated(24, 36), strict=True)
    )
    out, given = tmp_path / "out", {"split": "random", "seed": 4, "seeds": 1, "quick": True}
    results = study(Scene.open(hsi, chm), labels, out=out, **given, **options)
    page = (out / "report.html").read_text("utf-8")
    assert f"hsi ~{os.sep}hsi.tif (20 bands)" in page and "<dt>Seeds</dt><dd>4</dd>" in page
    assert "% of each class for training" in page and f"numpy {np.__version__}" in page
    for section in results.sections:
        header = next(csv.reader((out / f"{section.name}.csv").read_text("utf-8").splitlines()))
        assert len(set(header)) == len(header)
        assert "Quick budget" in (out / f"{section.name}.tex").read_text("utf-8")
    assert (out / "figures" / figure).read_bytes().startswith(b"%PDF")
    for path in filter(lambda path: path.is_file(), out.rglob("*")):
        assert str(tmp_path).encode() not in path.read_bytes(), path


def test_maps_lie_on_each_cubes_own_grid(tmp_path):
    """The second cube is stored south up."""
    cube, heights, truth = simulated(36, 72)
    south_up = Affine(1, 0, X + 36, 0, 1, Y - 36)
    write_tif(tmp_path / "cubes/west.tif", cube[..., :36])
    write_tif(tmp_path / "cubes/east.tif", cube[:, ::-1, 36:], south_up)
    scene = Scene.open(tmp_path / "cubes", write_tif(tmp_path / "chm.tif", heights))
    labels = write_tif(tmp_path / "labels.tif", 10 * truth)
    compare(scene, labels, "forest", out=tmp_path / "out", seeds=1, split="random")
    halves = ("west", TRANSFORM, truth[:, :36]), ("east", south_up, truth[::-1, 36:])
    for name, transform, expected in halves:
        with rasterio.open(tmp_path / f"out/maps/forest/{name}.tif") as written:
            assert (written.crs, written.transform) == (CRS, transform)
            assert np.mean((written.read(1) == 10 * expected)[expected > 0]) > 0.98


def test_a_map_of_part_of_the_scene_lies_where_that_part_does(world, tmp_path):
    compare(world.scene, world.labels, "forest", out=tmp_path, seeds=1, split="random", quick=True)
    with (
        rasterio.open(tmp_path / "maps/forest.tif") as written,
        rasterio.open(world.labels) as whole,
    ):
        truth = whole.read(1, window=whole.window(*written.bounds))
        assert truth.size == 2500 and written.tags()["BUDGET"].startswith("Quick")
    assert np.mean((read(tmp_path / "maps/forest.tif") == truth)[truth > 0]) > 0.98


@pytest.mark.parametrize(
    "name",
    ["metrics.json", "comparison.csv", "comparison.tex", "study.json", "maps/qie.tif",
     "figures/per_class-maps.pdf"],
)  # fmt: skip
def test_a_study_replaces_no_file_of_the_users(world, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match=re.escape(str(tmp_path / name))):
        compare(world.scene, world.labels, out=tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]
