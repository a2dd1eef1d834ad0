"""The accuracy yardstick: every model on the same splits of real scenes.

    python benchmarks/accuracy.py DATA [main] [seeds] [others]

Each fold has its own seed. Results are kept in results/accuracy.json.
"""

import sys
from pathlib import Path

import numpy as np
from cases import MAIN_CASES, OTHER_INPUTS, SCENES, TEST_FOLDS, study
from keeping import Results, pair, print_table, scored, with_spread
from peers import PEERS, fitter, whole_scene

from qiemamba.labels.splits import Split
from qiemamba.training.fitting.fitter import labelled_logits
from qiemamba.training.protocol.scoring import among_test_classes

RESULTS = Results(__file__)
FURTHER_SEEDS = (10, 20)
WAYS = ("plain", "smoothed")


def run(data: Path, name: str, fold: int, model: str, seed: int) -> dict[str, list[float]]:
    given = study(data, name, fold)
    if model == "qie":
        classifier = fitter(given, model, seed).fit(given.labels, test=given.test).classifier
        found = {"plain": labelled_logits(classifier, given.view, given.test)}
    else:
        scene = whole_scene(given)
        plain = scene.probabilities(model, seed)
        found = {"plain": plain[scene.tested], "smoothed": scene.smoothed(plain)[scene.tested]}
    split = Split(given.labels, given.test)
    return {
        way: scored(given.test, among_test_classes(split, scores.argmax(axis=1)))
        for way, scores in found.items()
    }


def case_scores(data: Path, name: str, models: list[str]) -> dict[str, np.ndarray]:
    """Each model's (folds, OA and AA). A peer is smoothed in the cases where that helps it."""
    folds = [
        {model: RESULTS.of(run, data, name, fold, model, fold) for model in models}
        for fold in TEST_FOLDS
    ]
    scores = {}
    for model in models:
        ways = [way for way in WAYS if way in folds[0][model]]
        scores[model] = max((np.array([f[model][way] for f in folds]) for way in ways), key=np.sum)
    return scores


def print_scores(heading: str, rows: dict[str, dict[str, np.ndarray]]) -> None:
    """With `qie`'s lead, paired by fold, over the best peer on each score."""
    lines, models = [], list(next(iter(rows.values())))
    for name, scores in rows.items():
        peers = np.array([scores[model] for model in models[1:]])
        best = peers[peers.mean(axis=1).argmax(axis=0), :, [0, 1]].T
        means = [pair(scores[model].mean(axis=0)) for model in models[1:]]
        lead = with_spread(scores["qie"] - best, "+.1f")
        lines.append([name, with_spread(scores["qie"]), *means, lead])
    print_table([heading, *models, "Lead over the best peer"], lines)


def averaged(rows: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {model: np.mean([row[model] for row in rows], axis=0) for model in rows[0]}


def main_cases(data: Path) -> None:
    cases = {name: case_scores(data, name, ["qie", *PEERS]) for name in MAIN_CASES}
    print_scores("Case", cases)
    scenes = {
        scene: averaged([scores for name, scores in cases.items() if name.startswith(scene)])
        for scene in SCENES
    }
    print_scores("Scene", scenes | {"mean": averaged(list(scenes.values()))})


def seeds(data: Path) -> None:
    runs = [
        [RESULTS.of(run, data, "idtrees-plots", fold, "qie", fold + more) for fold in TEST_FOLDS]
        for more in (0, *FURTHER_SEEDS)
    ]
    overall = np.array([[found["plain"][0] for found in folds] for folds in runs])
    print(f"IDTReeS OA with each seed: {pair(overall.mean(axis=1))}")
    print(f"SD over seeds in each fold: {pair(overall.std(axis=0, ddof=1))}\n")


def other_inputs(data: Path) -> None:
    models = ["qie", "forest", "logistic"]
    print_scores("Case", {name: case_scores(data, name, models) for name in OTHER_INPUTS})


PARTS = {"main": main_cases, "seeds": seeds, "others": other_inputs}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
