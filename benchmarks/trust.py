"""Whether a default run's statements about itself hold on IDTReeS plots held out whole.

python benchmarks/trust.py DATA
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from affine import Affine
from cases import case, study

import qiemamba
from qiemamba.assessment.calibration import Calibration
from qiemamba.geo.layer import Layer
from qiemamba.labels.splits import Split
from qiemamba.scene.offset import measure_offset
from qiemamba.training.fitter import labelled_logits


def flagged(classifier, scene, labels) -> float:
    mapped = classifier.predict(scene, applicability=True)
    tiles = np.stack([mapped.read("applicability", tile) for tile in range(len(scene.tiles))])
    return tiles[labels.tile, labels.row, labels.col].mean()


def calibration(data: Path) -> None:
    """The last column is a floor: the ECE with a temperature fitted to the fold itself."""
    print("| Fold | Stated OA | Real | ECE | Coverage | Size | Flagged | Floor |")
    rows, pooled = [], []
    for fold in range(6):
        scene, split = case(data, "idtrees-plots", fold)
        classifier = qiemamba.train(scene, split.train, seed=fold)
        canopy = study(data, "idtrees-plots", fold)
        logits, test = labelled_logits(classifier, canopy.view, canopy.test), canopy.test
        quality = classifier.calibration.quality(logits, test.target)
        best = Calibration.fit(logits, test.target).quality(logits, test.target)["ece"]
        scores = classifier.metrics.overall_accuracy, np.mean(logits.argmax(axis=1) == test.target)
        found = (quality[key] for key in ("ece", "set_coverage", "set_size"))
        rows.append([*scores, *found, flagged(classifier, scene, test), best])
        pooled.append((logits / classifier.calibration.temperature, test.target))
        print(f"| {fold} | {' | '.join(f'{value:.3f}' for value in rows[-1])} |", flush=True)
    print(f"| Mean | {' | '.join(f'{value:.3f}' for value in np.mean(rows, axis=0))} |")
    together = Calibration(1, 0).quality(*map(np.concatenate, zip(*pooled, strict=True)))
    print(f"ECE of all folds' pixels together: {together['ece']:.3f}")


def applicability(data: Path) -> None:
    """The layer depends on the inputs and labels, not on how long the network trains."""
    canopy = study(data, "idtrees-plots", 0)
    scene, split = canopy.scene, Split(canopy.labels, canopy.test)
    virginia = np.array(["MLBS" in tile.name for tile in scene.tiles])
    pine = split.train.classes.names.index("PIPA2")
    for name, unseen in (
        ("site OSBS", lambda labels: ~virginia[labels.tile]),
        ("site MLBS", lambda labels: virginia[labels.tile]),
        ("class PIPA2", lambda labels: labels.target == pine),
    ):
        classifier = qiemamba.train(
            scene, split.train[~unseen(split.train)], split="none", max_steps=1
        )
        new, known = (
            flagged(classifier, scene, split.test[side])
            for side in (unseen(split.test), ~unseen(split.test))
        )
        print(
            f"Without {name}: {new:.0%} of it is flagged, and {known:.0%} of the other test pixels"
        )


def offsets(data: Path) -> None:
    view, errors, corrected = case(data, "idtrees-plots", 0)[0].view, [], 0
    shifts = [(0, 0), *np.random.default_rng(0).integers(-5, 6, (20, 2)).tolist()]
    for rows, cols in shifts:
        move = Affine.translation(cols, rows)
        rasters = [
            replace(r, stored=replace(r.stored, transform=r.stored.transform @ move))
            for r in view.layers["lidar"].rasters
        ]
        found = measure_offset(view.changed("lidar", layer=Layer(rasters)))
        errors.append(max(abs(found.rows - rows), abs(found.cols - cols)))
        corrected += found.correction == (rows, cols)
    print(
        f"Offsets: largest error {max(errors):.2f} pixels; "
        f"{corrected} of {len(shifts)} handled right"
    )


if __name__ == "__main__":
    for check in (offsets, applicability, calibration):
        check(Path(sys.argv[1]))
