"""What each part of the ensemble is worth, on validation folds, and whether that carries over.

    python benchmarks/choices.py DATA

Scores are the ensemble's own, before distillation. Each scene is then held out in turn: a part
is kept if it helps on the other two, and its gain on the third is printed.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import MAIN_CASES, SCENES, VALIDATION_FOLDS, study
from keeping import Results, pair, print_table, scored
from peers import whole_scene

from qiemamba import Settings
from qiemamba.training.distillation.ensemble import Ensemble
from qiemamba.training.distillation.teachers import TrainingSet

RESULTS = Results(__file__)
MEMBERS = ("forest", "kernel model", "density")
WHOLE = "whole"


def run(data: Path, name: str, fold: int) -> dict[str, list[float]]:
    """The scores of the whole ensemble, and of it without each part."""
    given, power = study(data, name, fold), Settings.class_weight_power
    scene, labels = whole_scene(given), given.labels
    means = scene.ground.means
    training = TrainingSet(means[scene.labelled], labels.target, len(labels.classes))
    whole = Ensemble.fit(training, earlier=None, power=power, effort=1, seed=fold)
    ensembles = {WHOLE: whole, "balancing": replace(whole, balance=0)}
    for teacher, member in zip(MEMBERS, whole.members, strict=True):
        others = [other for other in whole.members if other is not member]
        ensembles[teacher] = replace(whole, members=others)
    plain = {part: ensemble(means) for part, ensemble in ensembles.items()}
    found = {part: scene.smoothed(shares) for part, shares in plain.items()}
    found["smoothing"] = plain[WHOLE]
    return {part: scored(given.test, p[scene.tested].argmax(axis=1)) for part, p in found.items()}


def gains_on(data: Path, scene: str) -> dict[str, np.ndarray]:
    names = [name for name in MAIN_CASES if name.startswith(scene)]
    runs = [RESULTS.of(run, data, name, fold) for name in names for fold in VALIDATION_FOLDS]
    parts = [part for part in runs[0] if part not in ("code", WHOLE)]
    return {part: np.mean([np.subtract(r[WHOLE], r[part]) for r in runs], axis=0) for part in parts}


def main(data: Path) -> None:
    scenes, rows = [gains_on(data, scene) for scene in SCENES], []
    for part in scenes[0]:
        gains = np.array([scene[part] for scene in scenes])
        kept = gains.sum() - gains.sum(axis=1) > 0
        carried = pair((gains * kept[:, None]).mean(axis=0), "+.1f")
        rows.append([part, *(pair(gain, "+.1f") for gain in gains), f"{kept.sum()} of 3", carried])
    print_table(["Gain from", *SCENES, "Kept", "Gain on the scene held out"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
