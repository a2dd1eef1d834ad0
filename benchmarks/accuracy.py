"""The accuracy yardstick: every model on the same splits of real scenes.

    python benchmarks/accuracy.py DATA [clicked] [few] [unseen] [beside] [others] [all] [windows]

Each fold has its own seed. Results are kept in results/accuracy.json.
"""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import cases
import numpy as np
from keeping import Results, pair, print_table, scored, with_spread
from peers import PIXEL_PEERS, WINDOW_PEERS, fitter, whole_scene

from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.training.fitter import labelled_logits
from qiemamba.training.protocol.scoring import among_test_classes

RESULTS = Results(__file__)
MODELS = ("qie", *PIXEL_PEERS, *WINDOW_PEERS)
QUICK_MODELS = tuple(model for model in MODELS if "svm" not in model)  # for many labels
NARROWED = {"qie, window 1": 1}
Scores = dict[str, np.ndarray]  # by model: (folds, figures). The figures start with OA and AA


def run(data: Path, name: str, fold: int, model: str) -> dict[str, list[float]]:
    """OA and AA of each way to use the model. Clicked cases add OA at edges, and the area error."""
    given, unseen = cases.study(data, name, fold), cases.keeps_test_unseen(name)
    assert given.test is not None
    if model in WINDOW_PEERS:
        scene = whole_scene(given, unseen)
        plain = scene.probabilities(model, fold)
        found = {"plain": plain[scene.tested], "smoothed": scene.smoothed(plain)[scene.tested]}
    else:
        learner = fitter(given, model.partition(",")[0], fold, window=NARROWED.get(model))
        classifier = learner.fit(given.labels, test=given.test if unseen else None).classifier
        found = {"plain": labelled_logits(classifier, given.view, given.test)}
    split, figures = Split(given.labels, given.test), {}
    for way, scores in found.items():
        mapped = among_test_classes(split, scores.argmax(axis=1))
        figures[way] = scored(given.test, mapped)
        if name in cases.MID_PATCH:
            edges = cases.at_edges(data, name, given.test)
            figures[way] += [scored(given.test[edges], mapped[edges])[0]]
            figures[way] += [area_error(given.test, mapped)]
    return figures


def area_error(test: Labels, mapped: np.ndarray) -> float:
    """The percentage of the ground that would have to change class for every area to be right."""
    wrong = np.bincount(mapped, minlength=len(test.classes)) - test.counts
    return round(float(50 * np.abs(wrong).sum() / len(test)), 2)


def case_scores(data: Path, name: str, models: Iterable[str]) -> Scores:
    """A window peer is smoothed in the cases where that raises its test score."""
    folds = [{m: RESULTS.of(run, data, name, f, m) for m in models} for f in cases.TEST_FOLDS]
    scores = {}
    for model in models:
        ways = [way for way in ("plain", "smoothed") if way in folds[0][model]]
        runs = (np.array([fold[model][way] for fold in folds]) for way in ways)
        scores[model] = max(runs, key=merit)
    return scores


def merit(runs: np.ndarray) -> float:
    """The mean of OA and AA."""
    return float(runs[:, :2].mean())


def averaged(rows: Iterable[Scores]) -> Scores:
    rows = list(rows)
    return {model: np.mean([row[model] for row in rows], axis=0) for model in rows[0]}


def row_of(name: str, scores: Scores) -> list[str]:
    """`qie`, and the best peer of each kind with `qie`'s lead over it, paired by fold."""
    cells = [name, with_spread(scores["qie"][:, :2])]
    for kind in (PIXEL_PEERS, WINDOW_PEERS):
        best = max((peer for peer in kind if peer in scores), key=lambda peer: merit(scores[peer]))
        lead = (scores["qie"] - scores[best])[:, :2].mean(axis=1, keepdims=True)
        theirs = pair(scores[best][:, :2].mean(axis=0))
        cells += [f"{theirs} ({best.removeprefix('pixel ')})", with_spread(lead, "+.1f")]
    return cells


def print_cases(
    data: Path, names: Iterable[str], models: Iterable[str] = MODELS
) -> dict[str, Scores]:
    """The last row's peers are the best on the mean of all the cases."""
    rows = {name: case_scores(data, name, models) for name in names}
    lines = [row_of(*row) for row in (rows | {"mean": averaged(rows.values())}).items()]
    print_table(["Case", "qie", "Best pixel peer", "Lead", "Best window peer", "Lead"], lines)
    return rows


def clicked(data: Path) -> None:
    means = averaged(print_cases(data, cases.MID_PATCH).values())
    lines = [[model, *(f"{x:.1f}" for x in runs.mean(axis=0))] for model, runs in means.items()]
    print_table(["Model", "OA", "AA", "OA at edges", "Area error"], lines)


def all_cases(data: Path) -> None:
    scores = (case_scores(data, name, QUICK_MODELS) for name in cases.CASES)
    means = averaged({model: runs[:, :2] for model, runs in own.items()} for own in scores)
    print_table(list(means), [[pair(runs.mean(axis=0)) for runs in means.values()]])


def windows(data: Path) -> None:
    """What the setting `window` does, with squares in the middle of patches."""
    models, lines = ("qie", *NARROWED), []
    for name in (name for name in cases.MID_PATCH if name.endswith("squares")):
        scores = case_scores(data, name, models)
        trust = np.mean([RESULTS.of(trusted, data, name, f)["trust"] for f in cases.TEST_FOLDS])
        lines.append([name, f"{trust:.2f}", *(pair(scores[m][:, :2].mean(axis=0)) for m in models)])
    print_table(["Case", "Trust", *models], lines)


def trusted(data: Path, name: str, fold: int) -> dict[str, float]:
    return {"trust": round(whole_scene(cases.study(data, name, fold), False).trust, 3)}


PARTS = {
    "clicked": clicked,
    "few": partial(print_cases, names=cases.FEW_LABELS),
    "unseen": partial(print_cases, names=cases.UNSEEN_GROUND),
    "beside": partial(print_cases, names=cases.BESIDE_THE_LABELS),
    "others": partial(print_cases, names=cases.OTHER_INPUTS, models=QUICK_MODELS),
    "all": all_cases,
    "windows": windows,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
