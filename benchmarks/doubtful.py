"""How many labels that were made wrong on purpose come in the first tenth of `doubtful.gpkg`.

    python benchmarks/doubtful.py DATA CACHE [SEEDS]

Each seed takes about three minutes of one core. The folder CACHE keeps the models' answers, so that
trying another ranking trains nothing. Empty it after a change to the model.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from qiemamba import Scene, Settings
from qiemamba.assessment.doubt import WORTH_CHECKING, Doubts
from qiemamba.balancing import round_robin
from qiemamba.labels.reading import read_labels
from qiemamba.models.catalogue import declaration_for
from qiemamba.scene.labelled import on_data
from qiemamba.training.fitter import Fitter
from qiemamba.training.protocol.cross_validation import HeldOut, check_labels, quarters_to_hold
from qiemamba.training.protocol.study import Study

WRONG, LOOKED_AT = 0.05, 0.1
POINTS, SQUARES, SQUARE_SIDE = 200, 100, 5
SCENES = {
    "muufl": ("muufl/west/hsi.tif", "muufl/west/lidar.tif", "muufl/west/labels.tif"),
    "slovenia": ("slovenia/date_2.tif", None, "slovenia/labels.tif"),
    "chiapas": ("chiapas/2002.tif", None, "chiapas/labels.tif"),
    "pines": ("indian_pines/Indian_pines_corrected.mat", None, "indian_pines/Indian_pines_gt.mat"),
    "berlin": ("berlin/hymap.tif", None, "berlin/hymap_labels.tif"),
    "leipzig": ("leipzig/image.tif", None, "leipzig/labels.tif"),
    "idtrees": ("idtrees/hsi", "idtrees/chm", "idtrees/crowns.gpkg"),
}


def as_features(labels, feature):
    """The pixels that have a feature, which are numbered from 0."""
    labels, feature = labels[feature >= 0], feature[feature >= 0]
    sizes = np.bincount(feature)
    groups = np.arange(len(sizes))
    return replace(labels, feature=feature, feature_groups=groups, feature_points=sizes == 1)


def points(reference, random):
    """Pixels from anywhere in the reference, from each class in turn."""
    drawn = round_robin(random.permutation(len(reference)), reference.target)[:POINTS]
    feature = np.full(len(reference), -1)
    feature[drawn] = np.arange(len(drawn))
    return as_features(reference, feature)


def squares(reference, random):
    """Polygons: the pixels of one class in a square, for each class in turn. None overlap."""
    feature, count = np.full(len(reference), -1), 0
    for centre in round_robin(random.permutation(len(reference)), reference.target):
        if feature[centre] < 0 and count < SQUARES:
            distance = np.abs(reference.position - reference.position[centre]).max(axis=1)
            alike = reference.target == reference.target[centre]
            feature[(distance <= SQUARE_SIDE // 2) & alike & (feature < 0)] = count
            count += 1
    return as_features(reference, feature)


def crowns(reference, _):
    return reference


def planted(labels, random):
    """The labels with some features given any other class, and those features."""
    features, target, classes = np.unique(labels.feature), labels.target.copy(), len(labels.classes)
    wrong = random.choice(features, round(WRONG * len(features)), replace=False)
    for feature in wrong:
        own = labels.feature == feature
        target[own] = (target[own] + random.integers(1, classes)) % classes
    return replace(labels, target=target), wrong


@cache
def opened(data, name):
    hsi, lidar, labels = (path and data / path for path in SCENES[name])
    scene = Scene.open(hsi, lidar)
    return scene, on_data(read_labels(labels, scene.tiles, "taxon"), scene).present()


def trial(data, name, draw, seed):
    """What a default run judges its labels by, and which of them are wrong."""
    scene, reference = opened(data, name)
    random, settings = np.random.default_rng(seed), Settings.of(seed=seed)
    labels, wrong = planted(draw(reference, random), random)
    study, declared = Study.of(scene, labels, None, settings), declaration_for("qie", None)
    fitter = Fitter(view=study.view, sensor=study.sensor, settings=settings, declared=declared)
    splits = study.splits(settings, fitter.untrained.radius, quarters_to_hold(study, fitter))
    check = check_labels([HeldOut.of(fitter, split) for split in splits], study, fitter)
    return {
        "answers": check.answers,
        "learned": check.learned,
        "target": check.shapes.target,
        "wrong": np.isin(check.shapes.whole, wrong),
    }


def kept_trial(data, folder, name, draw, seed):
    path = folder / f"{name}-{draw.__name__}-{seed}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path, **trial(data, name, draw, seed))
    return np.load(path)


def rankings(answers, learned, target):
    """Ours; ours from one fit, as runs with many labels have it; and the usual three."""
    each, weights = np.arange(len(target)), 1 - learned + 1e-6
    unseen = np.einsum("ml,mlc->lc", weights / weights.sum(axis=0), answers)
    is_own = target[:, None] == np.arange(unseen.shape[1])
    own, other = unseen[is_own], np.where(is_own, 0, unseen).max(axis=1)
    usual = np.bincount(target, own) / np.bincount(target).clip(1)
    return {
        "Ours": Doubts.of(answers, learned, target, each).doubt,
        "From one fit": Doubts.of(answers[:1], learned[:1], target, each).doubt,
        "Self-confidence": -own,
        "Margin": other - own,
        "Class thresholds": -own / usual[target],
    }


def scores(found):
    """Percentages: of the wrong labels in each ranking's first tenth, and for `worth_checking`."""
    wrong, doubts = found["wrong"], rankings(found["answers"], found["learned"], found["target"])
    first = round(LOOKED_AT * len(wrong))
    shares = {
        name: wrong[np.argsort(-doubt)[:first]].sum() / wrong.sum()
        for name, doubt in doubts.items()
    }
    flagged = doubts["Ours"] >= WORTH_CHECKING
    shares |= {"Worth checking": flagged.mean(), "Wrong ones among them": flagged[wrong].mean()}
    return {name: 100 * share for name, share in shares.items()}


GROUPS = {
    "Chosen on": [
        (name, draw) for name in ("muufl", "slovenia", "chiapas") for draw in (points, squares)
    ],
    "Tested on": [
        *((name, draw) for name in ("pines", "berlin") for draw in (points, squares)),
        ("leipzig", points),
    ],
    "Trees": [("idtrees", crowns)],
}


def row(title, by_seed):
    """The mean of each column of (seeds, columns), with the first one's range."""
    (ours, *others), low, high = by_seed.mean(axis=0), by_seed[:, 0].min(), by_seed[:, 0].max()
    cells = [title, f"{ours:.0f} ({low:.0f} to {high:.0f})", *(f"{value:.0f}" for value in others)]
    return f"| {' | '.join(cells)} |"


def main(data, folder, seeds):
    for group, cases in GROUPS.items():
        tables = []
        for name, draw in cases:
            found = [scores(kept_trial(data, folder, name, draw, seed)) for seed in range(seeds)]
            if not tables:
                print(f"| {group} | {' | '.join(found[0])} |")
            tables.append(np.array([list(each.values()) for each in found]))
            print(row(f"{name}, {draw.__name__}", tables[-1]), flush=True)
        print(row("Mean", np.mean(tables, axis=0)), end="\n\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 2)
