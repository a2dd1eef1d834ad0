import csv
import json
import math
from dataclasses import replace

import pytest
import torch
from helpers import needs_dask, simulated

from qiemamba import Scene, Settings, compare, reproduce, tune
from qiemamba.errors import InputError, OutputError
from qiemamba.labels.reading import read_labels
from qiemamba.models import qie_paper
from qiemamba.research import paper_statistics, runner
from qiemamba.research import reproduce as reproduction
from qiemamba.research.experiments import EXPERIMENTS
from qiemamba.training.protocol.study import Study

TINY = {"dim": 16, "depths": (1, 1, 1, 1), "max_steps": 2, "batch_size": 4, "quick": True}
ROWS = {
    "samples": 2, "decoherence": 14, "complexity": 4, "amplitudes": 3, "unitary": 2,
    "decomposition": 2, "domain": 4, "search": 23, "learning-rate": 5, "batch-size": 5,
    "comparison": 5, "embeddings": 3, "ablation": 4, "theory": 22,
}  # fmt: skip
CUBE, HEIGHTS, TRUTH = simulated(12, 26)


class Linear(torch.nn.Module):
    """A user's own module, which sees only the spectrum."""

    radius = 0

    def __init__(self, bands, lidar_bands, classes):
        super().__init__()
        self.layer = torch.nn.Linear(bands, classes)

    def forward(self, hsi, lidar):
        return self.layer(hsi.flatten(1))


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_compare_tells_a_real_difference_from_noise(world, tmp_path):
    models = ["qie", "forest", "svm", Linear]
    data = compare(world.scene, world.labels, models, out=tmp_path, seeds=2, max_steps=60).data
    verdicts = {
        r["Model"]: r["Verdict"] for r in rows(tmp_path / "differences.csv") if r["Score"] == "OA"
    }
    assert verdicts["Linear"] == "worse" and verdicts["forest"] == "within noise"
    assert all(data[name].overall_accuracy > 0.95 for name in ("qie", "forest", "svm"))
    assert data["Linear"].parameters == 63
    assert len({json.dumps([f["test_pixels"] for f in m.folds]) for m in data.values()}) == 1
    with pytest.raises(OutputError, match="holds results"):
        compare(world.scene, world.labels, out=tmp_path)


@needs_dask
def test_runs_resume_and_go_to_workers(world, tmp_path, monkeypatch, caplog):
    options = {"out": tmp_path, "seeds": 3, "quick": True, "max_steps": 3}
    expected = compare(world.scene, world.labels, "qie", **options | {"out": None}).data["qie"]
    real = runner.run_trial

    def failing(worker_state, trial):
        if trial.settings.seed == 1:
            raise KeyboardInterrupt
        return real(worker_state, trial)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "run_trial", failing)
        compare(world.scene, world.labels, "qie", **options)
    found = compare(world.scene, world.labels, "qie", **options, workers=1).data["qie"]
    assert found.confusion_matrix == expected.confusion_matrix
    assert "2 runs to do" in caplog.text and "did 2 runs" in caplog.text


def test_a_model_cut_short_is_marked_and_gets_no_verdict(world, tmp_path):
    results = compare(
        world.scene, world.labels, ["svm", Linear], out=tmp_path, seeds=1, max_seconds=1e-3
    )
    for row in rows(tmp_path / "differences.csv"):
        assert row["Verdict"] == "no verdict: Linear cut short" and "0.001 s" in row["Budget"]
    assert "spatial blocks" in results.facts["Split"]


def test_tune_searches_qie_on_spatial_folds(world, tmp_path, monkeypatch):
    seen, real = set(), runner.run_trial

    def watched(worker_state, trial):
        for side in (trial.split.train, trial.split.test):
            seen.update(zip(side.row, side.col, strict=True))
        return real(worker_state, trial)

    monkeypatch.setattr(runner, "run_trial", watched)
    fixed = {"noise": 0.2, "dim": 8, "class_weight_power": 0.5}
    best = tune(world.scene, world.labels, out=tmp_path, max_steps=1, folds=2, **fixed).settings
    table = rows(tmp_path / "search.csv")
    assert {row["Setting"].split()[0] for row in table} == {"components", "entanglement"}
    assert best.noise == 0.2
    with pytest.raises(InputError, match="Nothing is left to search"):
        tune(world.scene, world.labels, components=16, entanglement=1.0, **fixed)
    first = [row for row in table if row["Setting"].startswith("components")]
    winner = next(row for row in first if row["Chosen"])
    assert float(winner["Validation OA %"]) == max(float(row["Validation OA %"]) for row in first)
    assert winner["Setting"] == f"components {best.components}"
    assert Settings.of(config=tmp_path / "config.toml") == best
    for changes in ({}, {"seed": 5}, {"split": "random", "folds": 1}):
        settings = replace(best, **changes)
        splits = Study.of(world.scene, world.labels, None, settings).splits(settings, 7, 4)
        scored = {place for s in splits for place in zip(s.test.row, s.test.col, strict=True)}
        assert len(scored) > 500 and not scored & seen


def test_every_table_and_data_figure_has_an_experiment():
    items = {item for experiment in EXPERIMENTS for item in experiment.items}
    assert items == {f"table-{n}" for n in range(1, 16)} | {f"figure-{n}" for n in range(6, 18)}
    with pytest.raises(InputError, match="no table-99"):
        reproduce(Scene.open(CUBE, HEIGHTS), TRUTH, ["table-99"])
    with pytest.raises(InputError, match="seeds is 0"):
        reproduce(Scene.open(CUBE, HEIGHTS), TRUTH, seeds=0)


def test_a_config_files_own_split_is_used(tmp_path):
    (tmp_path / "own.toml").write_text('split = "blocks"\nfolds = 2')
    with pytest.raises(InputError, match="too close together"):  # for blocks, but not for random
        reproduce(Scene.open(CUBE, HEIGHTS), TRUTH, config=tmp_path / "own.toml", **TINY)


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda experiment: experiment.name)
def test_each_experiment_runs_on_a_tiny_scene(tmp_path, experiment, monkeypatch):
    monkeypatch.setitem(qie_paper.MODEL.search, "depths", [TINY["depths"]])
    results = reproduce(Scene.open(CUBE, HEIGHTS), TRUTH, [experiment.name], out=tmp_path, **TINY)
    table = rows(tmp_path / f"{experiment.name}.csv")
    assert len(results.data[experiment.name]) == len(table)
    assert all(row["Budget"].startswith("Quick") for row in table)
    assert not any("in the paper" in column.lower() for column in table[0])
    assert "Quick budget" in (tmp_path / "report.html").read_text("utf-8")
    assert len(table) == ROWS[experiment.name]
    assert {path.stem for path in tmp_path.glob("*.csv")} == set(experiment.tables)
    for path in tmp_path.glob("*.csv"):
        header = next(csv.reader(path.read_text("utf-8").splitlines()))
        assert len(set(header)) == len(header) and path.with_suffix(".tex").exists()
    if experiment.name == "theory":
        values = {row["Quantity"]: row["Value"] for row in table}
        assert float(values["Pure-state entropy, complex (bits)"]) == 0
        assert values["Theorem 2: states stay within the bound"] == "pass"


def test_the_papers_figures_stand_only_beside_its_scenes(monkeypatch):
    scene = Scene.open(CUBE, HEIGHTS)
    labels = replace(read_labels(TRUTH, scene.tiles), name="muufl")
    assert (
        "OA in the paper" not in reproduce(scene, labels, ["table-5"], **TINY).sections[0].rows[0]
    )
    monkeypatch.setitem(reproduction.PAPER_SHAPES, "muufl", (12, 26, 20))
    table = reproduce(scene, labels, ["table-5"], **TINY).sections[0].rows
    assert [row[-1] for row in table] == ["OA in the paper", 96.04, 96.0]


def test_estimators_on_known_answers():
    torch.manual_seed(0)
    x, noise = torch.randn(2, 20_000, 1)
    assert paper_statistics.gaussian_information(x, 0.8 * x + 0.6 * noise) == pytest.approx(
        0.737, abs=0.02
    )
    assert paper_statistics.gaussian_information(x, noise) < 0.001
    expected = 2 / math.sqrt(3) * (1 - math.exp(-4 / 6))  # unit normals 2 apart, bandwidth 1
    assert paper_statistics.squared_mmd(x[:1500], noise[:1500] + 2, 1) == pytest.approx(
        expected, abs=0.04
    )
    assert paper_statistics.squared_mmd(x[:99], x[:99]) == pytest.approx(0, abs=1e-9)
    assert paper_statistics.von_neumann_entropy(torch.eye(4)) == pytest.approx(2)
    assert paper_statistics.von_neumann_entropy(torch.tensor([[1, 1j], [1j, -1]])) == pytest.approx(
        0, abs=1e-9
    )
    assert paper_statistics.mean_cosine(torch.eye(2), torch.ones(2, 2)) == pytest.approx(0.5**0.5)
