"""A comparison's outcomes as tables, charts and maps (Tables 11 to 13, Figures 14 to 16)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qiemamba.assessment.intervals import block_intervals
from qiemamba.assessment.metrics import SUMMARY, Metrics
from qiemamba.assessment.verdict import FEW_BLOCKS, judge, shortcomings
from qiemamba.report import charts
from qiemamba.report.pictures import class_picture, label_picture, scene_pictures
from qiemamba.report.sections import Section
from qiemamba.research.facts import runs_text
from qiemamba.research.runner import Runner
from qiemamba.research.trials import SCORE_HEADINGS, SCORES, Outcome, score_cells, spread
from qiemamba.training.protocol.scoring import bootstrap_blocks, count_labels, held_out, score
from qiemamba.training.protocol.study import Study
from qiemamba.wording import percent

TABLES = ("comparison", "differences", "per_class")
ASIDES = ("OA 95% from", "OA 95% to", "Training s", "Pixels a second")

Outcomes = Mapping[str, list[Outcome]]  # each model's, on the same splits


def comparison_sections(
    runner: Runner, outcomes: Outcomes, reported: Mapping[str, list[float]] | None = None
) -> tuple[list[Section], dict[str, Metrics]]:
    """The sections of TABLES, and each model's metrics. The others are tested against the first."""
    leader = next(iter(outcomes))
    data = {
        name: _summarise(runner.study, runs, outcomes[leader]) for name, runs in outcomes.items()
    }
    data[leader]["lead_over_first"] = None
    text = " ".join([*_limits(data), runs_text(runner.study, outcomes[leader])])
    blocks = data[leader]["test_blocks"]
    differences = Section(
        "differences",
        f"Each model against {leader}",
        _difference_rows(data, leader, runner.quick),
        "Intervals come from a block bootstrap of all runs' test pixels, with the same "
        "draws for both models. They leave out training's randomness, which the SDs show."
        + (f" {blocks} blocks are too few for a firm verdict." if blocks < FEW_BLOCKS else ""),
    )
    by_class = _by_class(runner, outcomes, reported or {}, text)
    sections = [_overall(outcomes, data, text), differences, by_class]
    for metrics in data.values():
        metrics["claim"] = judge(metrics).claim.value
    return sections, data


def _limits(data: Mapping[str, Metrics]) -> list[str]:
    """The caveats that go with the tables. All models have the same test pixels."""
    first = next(iter(data.values()))
    said = [f"Always answering the commonest class scores {percent(_commonest(first))}."]
    if reasons := shortcomings(first):
        said[:0] = ["Too little was tested for these to be a map's scores.", *reasons]
    return said


def _commonest(metrics: Metrics) -> float:
    return max(row["support"] for row in metrics["per_class"]) / metrics["pixels"]


def _overall(outcomes: Outcomes, data: Mapping[str, Metrics], text: str) -> Section:
    more = "OA 95% from", "OA 95% to", "Leakage %", "Parameters", "Training s", "Pixels a second"
    rows: list[list[Any]] = [["Model", *SCORE_HEADINGS, *more]]
    for name, m in data.items():
        interval = _in_points((m["intervals"] or {}).get("overall_accuracy"))
        cost = m["parameters"], m["training_seconds"], round(m["pixels_a_second"])
        leakage = 100 * m["leakage"]["window"]
        rows.append([name, *score_cells(outcomes[name]), *interval, leakage, *cost])
    names, overall, overall_sd, average, average_sd, *_ = zip(*rows[1:], strict=True)
    figures = [
        charts.bars("Overall accuracy", names, overall, overall_sd, "OA %"),
        charts.bars("Average accuracy", names, average, average_sd, "AA %"),
    ]
    section = Section(
        "comparison", "Accuracy and cost", rows, text, figures, scores=SCORES, asides=ASIDES
    )
    return section.best_of_columns()


def _by_class(
    runner: Runner, outcomes: Outcomes, reported: Mapping[str, list[float]], text: str
) -> Section:
    study, preview = runner.study, runner.worker_state.preview
    maps = {name: np.array(runs[0].found["probe"]) for name, runs in outcomes.items()}
    pictures = [
        *scene_pictures(study.view, preview)[:1],
        label_picture(preview, study.labels),
        *(class_picture(name, canvas, study.labels.classes) for name, canvas in maps.items()),
    ]
    extent = "" if preview.whole else ", and show a part of the scene"
    return Section(
        "per_class",
        "Accuracy of each class",
        _class_rows(outcomes, reported),
        text,
        pictures=pictures,
        pictures_text=f"The maps are from the first run{extent}.",
        legend=study.labels.classes,
        scores={f"{name} %": f"{name} SD" for name in outcomes},
        maps=maps,
    ).best_of_rows()


def _in_points(interval: list[float] | None) -> list[float | None]:
    return [100 * end for end in interval] if interval else [None, None]


def _summarise(study: Study, runs: list[Outcome], leader: list[Outcome]) -> Metrics:
    splits, first = [run.trial.split for run in runs], runs[0]
    metrics = score(splits, [run.mapped for run in runs], first.found["radius"])
    ours, theirs = (np.concatenate([run.mapped for run in side]) for side in (runs, leader))
    truth = held_out(splits).target
    kind = study.kind_of_split(first.trial.settings)
    count_labels(metrics, study.labels if kind == "blocks" else splits[0].train)
    metrics.update(
        split=kind,
        suggested_labels=(study.test or study.labels).suggested,
        corrected_labels=(study.test or study.labels).corrected,
        runs=[{key: run.metrics[key] for key in SUMMARY} for run in runs],
        lead_over_first=block_intervals(truth, ours, bootstrap_blocks(splits), theirs),
        cut_short=any(run.found["history"]["cut_short"] for run in runs),
        parameters=first.found["parameters"],
        training_seconds=float(np.mean([run.found["history"]["seconds"] for run in runs])),
        pixels_a_second=first.found["pixels_a_second"],
    )
    return metrics


def _difference_rows(data: Mapping[str, Metrics], leader: str, quick: bool) -> list[list[Any]]:
    rows: list[list[Any]] = [["Model", "Score", "Lead in points", "95% from", "95% to", "Verdict"]]
    for name, metrics in list(data.items())[1:]:
        for key, short in list(SUMMARY.items())[:2]:
            lead = 100 * (metrics[key] - data[leader][key])
            interval = (metrics["lead_over_first"] or {}).get(key)
            cut_short = [model for model in (name, leader) if data[model]["cut_short"]]
            said = "no verdict: a quick trial" if quick else _verdict(interval, cut_short)
            if shortcomings(data[leader]):
                said = "no verdict: too little was tested"
            rows.append([name, short, lead, *_in_points(interval), said])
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


def _class_rows(outcomes: Outcomes, reported: Mapping[str, list[float]]) -> list[list[Any]]:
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
