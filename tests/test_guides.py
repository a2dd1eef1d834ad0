"""The guides' commands run as written, on the demo's simulated files."""

import numpy as np
import pyogrio
import pytest
import shapely
from test_docs import blocks, commands_in

from qiemamba import evaluate
from qiemamba.api import simulation
from qiemamba.cli import app
from qiemamba.training.distillation import distil


def fill_in(points):
    """What a user does on the labelling page, here from the simulation's own truth."""
    things = simulation.town_things(np.random.default_rng(0))
    meta, _, wkb, columns = pyogrio.raw.read(points)
    x, y = shapely.get_coordinates(shapely.from_wkb(wkb)).T
    truth = np.full(len(x), "Grass", object)
    for outline, name in things:
        inside = shapely.contains_xy(outline, *(~simulation.TRANSFORM @ (x, y)))
        truth[inside] = "Tree" if name in ("Broadleaf", "Conifer") else name
    columns[list(meta["fields"]).index("class")] = truth
    points.unlink()
    pyogrio.raw.write(points, wkb, columns, meta["fields"], crs=meta["crs"], geometry_type="Point")


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    """The tutorial's commands are run. Those on files that only the reader has are parsed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(distil, "MOST_STEPS", 80)  # five trainings of five fits each
    for line in commands_in("docs/tutorial.md"):
        if line[0] == "label":
            fill_in(tmp_path / line[-1])
        else:
            assert not app(line, standalone_mode=False)
    said = capsys.readouterr().out
    assert "simulated" in said and "$ qiemamba train" in said and "By polygon" in said
    assert "Centre" in (tmp_path / "client.html").read_text("utf-8")
    assert evaluate("cover.tif", "points.gpkg").overall_accuracy > 0.9
    assert pyogrio.read_info("trees.gpkg", "trees")["features"] == pytest.approx(200, rel=0.1)
    exec("".join(blocks("docs/python.md", "python")), {})
    assert (tmp_path / "maps/simulated_hsi.tif").exists()
    for line in commands_in("docs/change.md"):
        if line[0] == "change":
            assert not app(line, standalone_mode=False)
    assert "Soil to Flat roof" in (tmp_path / "change.html").read_text("utf-8")
    exec("".join(blocks("docs/change.md", "python")), {})
