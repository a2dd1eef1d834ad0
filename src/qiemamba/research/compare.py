"""`compare`: several models on the same splits and seeds (Tables 11 to 13, Figures 14 to 16)."""

import json
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from qiemamba.assessment.intervals import block_intervals
from qiemamba.assessment.metrics import SUMMARY, Metrics
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.geo.spilled import decoding_once
from qiemamba.mapping.cluster import Cluster
from qiemamba.models.user import Factory
from qiemamba.report.pictures import class_picture, label_picture, scene_pictures
from qiemamba.report.sections import Results, Section
from qiemamba.research.runner import Runner, results_folder
from qiemamba.research.trials import Entrant, Outcome, Trial, spread
from qiemamba.scene.labelled import label_files
from qiemamba.scene.scene import Scene
from qiemamba.training.scoring import bootstrap_blocks, held_out, score
from qiemamba.training.study import Study
from qiemamba.wording import counted, percent

TABLES = ("comparison", "differences", "per_class")
SPLITS = {"blocks": "spatial blocks", "random": "pixels drawn at random", "test": "the test labels"}


@decoding_once()
def compare(
    scene: Scene,
    labels: Any,
    models: str | Sequence[str | Factory] = ("qie", "forest", "svm"),
    *,
    out: str | PathLike[str] | None = None,
    test_labels: Any = None,
    seeds: int = 3,
    config: str | PathLike[str] | None = None,
    quick: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Results:
    """Each model is a name, or a callable from (bands, lidar_bands, classes) to a torch module.

    Each keeps its own recipe, except that settings given by name apply to all, and `config`
    applies to the model that it names. The others are tested against the first.
    """
    base = Settings.of(None, config, **settings)
    shared = {name: value for name, value in settings.items() if value is not None}
    files = ["metrics.json", *(f"{table}.csv" for table in TABLES)]
    with results_folder(out, files, label_files(labels, test_labels), overwrite) as folder:
        study = Study.of(scene, labels, test_labels, base)
        runner = Runner(study, folder, quick, device, Cluster(workers, scheduler))
        entrants = {}
        for model in models.split(",") if isinstance(models, str) else models:
            name, factory = _resolve(model)
            entrants[name] = Entrant(runner.budgeted(base.for_model(name, **shared)), factory)
        plan = plan_comparison(runner, entrants, seeds)
        runner.estimate([trial for trials in plan.values() for trial in trials])
        sections, data = run_comparison(runner, plan)
        split = SPLITS[base.split if study.test is None else "test"]
        remarks = _remarks(next(iter(data.values())), split, seeds)
        results = Results("Comparison of models", sections, remarks, runner.budget(base), data)
        return runner.finish(results, {"metrics.json": json.dumps(data, indent=1)})


def _resolve(model: str | Factory) -> tuple[str, Factory | None]:
    if callable(model):
        return getattr(model, "__name__", type(model).__name__), model
    if ":" not in model:
        return model.strip(), None
    try:
        return model.strip(), pkgutil.resolve_name(model.strip())
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {model}: {error}. Write package.module:Class.") from error


def plan_comparison(
    runner: Runner, entrants: Mapping[str, Entrant], seeds: int
) -> dict[str, list[Trial]]:
    """Every entrant gets the same splits, and maps the scene in its first run."""
    radius = max(map(runner.radius, entrants.values()))
    first = next(iter(entrants.values())).settings
    plan: dict[str, list[Trial]] = {name: [] for name in entrants}
    for seed in range(first.seed, first.seed + seeds):
        for split in runner.splits(replace(first, seed=seed), radius):
            for name, entrant in entrants.items():
                seeded = replace(entrant, settings=replace(entrant.settings, seed=seed))
                plan[name].append(Trial(seeded, split, None if plan[name] else "map"))
    return plan


def run_comparison(
    runner: Runner,
    plan: Mapping[str, list[Trial]],
    reported: Mapping[str, list[float]] | None = None,
) -> tuple[list[Section], dict[str, Metrics]]:
    outcomes = runner.run(plan)
    leader = next(iter(outcomes))
    data = {name: _summarise(runner, runs, outcomes[leader]) for name, runs in outcomes.items()}
    data[leader]["lead_over_first"] = None
    classes, preview = runner.study.labels.classes, runner.bench.preview
    pictures = [
        *scene_pictures(runner.study.view, preview)[:1],
        label_picture(preview, runner.study.labels),
    ]
    pictures += [
        class_picture(n, np.array(runs[0].found["probe"]), classes) for n, runs in outcomes.items()
    ]
    sections = [
        Section(
            "comparison", "Accuracy and cost", _summary_rows(data), "Means and SDs are over runs."
        ),
        Section(
            "differences",
            f"Is any model better than {leader}?",
            _difference_rows(data, leader),
            "Intervals come from a block bootstrap of all runs' test pixels, with the same "
            "draws for both models. They leave out training's randomness, which the SDs show.",
        ),
        Section(
            "per_class",
            "Accuracy of each class, and the maps",
            _class_rows(outcomes, reported or {}),
            "The maps are from the first run."
            + " They show a part of the scene." * (not preview.whole),
            pictures=pictures,
            legend=classes,
        ),
    ]
    return sections, data


def _summarise(runner: Runner, runs: list[Outcome], leader: list[Outcome]) -> Metrics:
    splits, first = [run.trial.split for run in runs], runs[0]
    radius = runner.radius(first.trial.entrant)
    metrics = score(splits, [run.mapped for run in runs], radius)
    ours, theirs = (np.concatenate([run.mapped for run in side]) for side in (runs, leader))
    truth = held_out(splits).target
    metrics.update(
        runs=[{key: run.metrics[key] for key in SUMMARY} for run in runs],
        lead_over_first=block_intervals(truth, ours, bootstrap_blocks(splits), theirs),
        cut_short=any(run.found["history"]["cut_short"] for run in runs),
        parameters=first.found["parameters"],
        training_seconds=float(np.mean([run.found["history"]["seconds"] for run in runs])),
        pixels_a_second=first.found["pixels_a_second"],
    )
    return metrics


def _summary_rows(data: Mapping[str, Metrics]) -> list[list[Any]]:
    scores = ["OA %", "SD", "95% from", "to", "AA %", "SD", "Kappa x100", "SD", "Leakage %"]
    rows: list[list[Any]] = [["Model", *scores, "Parameters", "Training s", "Pixels a second"]]
    for name, m in data.items():
        overall, average, kappa = (spread([run[key] for run in m["runs"]]) for key in SUMMARY)
        interval = (
            [100 * x for x in m["intervals"]["overall_accuracy"]] if m["intervals"] else [None] * 2
        )
        cost = m["parameters"], m["training_seconds"], round(m["pixels_a_second"])
        rows.append(
            [name, *overall, *interval, *average, *kappa, 100 * m["leakage"]["window"], *cost]
        )
    return rows


def _difference_rows(data: Mapping[str, Metrics], leader: str) -> list[list[Any]]:
    rows: list[list[Any]] = [["Model", "Score", "Lead in points", "95% from", "to", "Verdict"]]
    for name, metrics in list(data.items())[1:]:
        for key, short in list(SUMMARY.items())[:2]:
            lead = 100 * (metrics[key] - data[leader][key])
            interval = (metrics["lead_over_first"] or {}).get(key)
            ends = [100 * end for end in interval] if interval else [None, None]
            cut_short = [model for model in (name, leader) if data[model]["cut_short"]]
            rows.append([name, short, lead, *ends, _verdict(interval, cut_short)])
    return rows


def _verdict(interval: list[float] | None, cut_short: list[str]) -> str:
    if cut_short:
        return f"no verdict: {' and '.join(cut_short)} cut short"
    if not interval:
        return "too few blocks to tell"
    low, high = interval
    if low <= 0 <= high:
        return "within noise"
    return "better" if low > 0 else "worse"


def _class_rows(
    outcomes: Mapping[str, list[Outcome]], reported: Mapping[str, list[float]]
) -> list[list[Any]]:
    classes = next(iter(outcomes.values()))[0].trial.split.test.classes
    columns: dict[str, list[Any]] = {"Class": [*classes.names, "OA", "AA", "Kappa x100"]}
    for name, runs in outcomes.items():
        lines = zip(*(_column(run.metrics) for run in runs), strict=True)
        tested = [[value for value in line if value is not None] for line in lines]
        stats = [spread(line) if line else ("not tested", None) for line in tested]
        columns[f"{name} %"], columns[f"{name} SD"] = map(list, zip(*stats, strict=True))
        if len(reported.get(name, ())) == len(stats):
            columns[f"{name}, in the paper"] = reported[name]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _column(metrics: Metrics) -> list[float | None]:
    return [*(row["recall"] for row in metrics["per_class"]), *(metrics[key] for key in SUMMARY)]


def _remarks(metrics: Metrics, split: str, seeds: int) -> list[str]:
    splits = counted(len(metrics["folds"]), "split")
    return [
        f"Every model ran on the same {splits}, from {counted(seeds, 'seed')}, "
        f"and was scored on {split}.",
        f"Copying the nearest training label, with no imagery, scores "
        f"{percent(metrics['coordinates_only_accuracy'])}.",
        "Leakage is the share of test pixels whose window overlaps a training pixel's. "
        "Where it is high, expect lower scores on new ground.",
    ]
