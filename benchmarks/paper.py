"""The paper's Tables 12 and 14 on muufl/west, a ninth of its MUUFL scene.

    python benchmarks/paper.py DATA SEEDS [ROW ...]

A row is a model, or a model and a variant, as in qie-paper/classical. With none, it runs them all.
Each run is kept in results/paper.json as it ends.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from keeping import Results, pair, print_table, scored, with_spread

from qiemamba import Scene, Settings
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split, nearest, random_split
from qiemamba.mapping.cluster import Cluster
from qiemamba.process import reuse_freed_memory
from qiemamba.research.runner import Runner
from qiemamba.research.trials import ModelSpec, Trial
from qiemamba.training.protocol.study import Study

RESULTS = Results(__file__)
NEAREST = "nearest-label"  # copies the nearest training label, and sees no imagery
MODELS = ("qie-paper", "cnn1d", "hybridsn", "mft", "calc", "qie", "forest", "svm", NEAREST)
VARIANTS = ("classical", "no-superposition", "no-confidence", "full")
ROWS = (*MODELS, *(f"qie-paper/{variant}" for variant in VARIANTS))
CHANGES = {"hybridsn": {"components": 15}}  # its authors' choice for their urban scene
WEST_ENDS, EAST_BEGINS = 46, 60  # columns: no two of qie-paper's windows overlap across the gap


def split_of(labels: Labels, kind: str, seed: int, share: float) -> Split:
    if kind == "random":
        return random_split(labels, seed, share)
    west = random_split(labels[labels.col < WEST_ENDS], seed, share)
    return Split(west.train, Labels.joined([west.test, labels[labels.col >= EAST_BEGINS]]))


def run(data: Path, row: str, kind: str, seed: int) -> dict[str, list[float]]:
    folder, (model, _, variant) = data / "muufl/west", row.partition("/")
    paper = Settings.of("qie-paper", "muufl", split="random", seed=seed)
    scene = Scene.open(folder / "hsi.tif", folder / "lidar.tif")
    study = Study.of(scene, folder / "labels.tif", None, paper)
    split = split_of(study.labels, kind, seed, share=0.05 if variant else 0.2)
    if model == NEAREST:
        mapped = split.train.target[nearest(split.test, split.train)[1]]
    else:
        settings = paper.for_model(model, **CHANGES.get(model, {}))
        trial = Trial(ModelSpec(replace(settings, variant=variant or "full")), split)
        runner = Runner(study, None, False, "cpu", Cluster(None, None))
        mapped = runner.run({row: [trial]})[row][0].mapped
    if kind == "random":
        return {"Random": scored(split.test, mapped)}
    east = split.test.col >= EAST_BEGINS
    sides = {"West": ~east, "East, held out": east}
    return {name: scored(split.test[side], mapped[side]) for name, side in sides.items()}


def scores(data: Path, row: str, seeds: int) -> dict[str, str]:
    """OA / AA on each set of test pixels."""
    cells = {}
    for kind in ("random", "ground"):
        runs = [RESULTS.of(run, data, row, kind, seed) for seed in range(seeds)]
        for side in (name for name in runs[0] if name != "code"):
            values = np.array([found[side] for found in runs])
            cells[side] = with_spread(values) if seeds > 1 else pair(values[0])
    return cells


if __name__ == "__main__":
    reuse_freed_memory()
    data, seeds = Path(sys.argv[1]), int(sys.argv[2])
    table = {row: scores(data, row, seeds) for row in sys.argv[3:] or ROWS}
    header = ["OA / AA", *next(iter(table.values()))]
    print_table(header, ([row, *cells.values()] for row, cells in table.items()))
