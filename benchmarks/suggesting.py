"""How much suggested labels save: accuracy against the number of labelled pixels.

    python benchmarks/suggesting.py DATA [--seeds 3] [--plot docs/suggesting.png]

From no labels, suggestions are made in rounds of 25, and the published labels answer. They are
masked to the ground that they cover, as is the random draw that it is compared with. After each
round the draft's forest is fitted, and scored on every labelled pixel that was not asked about.
On IDTReeS an answer is a whole crown, and the score is on plots that neither could choose from.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import qiemamba
from qiemamba.api.collecting import Search
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import buffered, nearest
from qiemamba.training.active_learning.acquisition import suggestions
from qiemamba.training.active_learning.candidates import Candidates
from qiemamba.training.active_learning.draft_forest import DraftForest
from qiemamba.training.active_learning.window_cache import WindowCache

RESULTS = Path(__file__).with_name("results") / "suggesting.json"
ROUND, BUFFER = 25, 14


@dataclass(frozen=True)
class Case:
    hsi: str
    lidar: str | None
    labels: str
    suggested: int  # the most that are asked for
    random: tuple[int, ...] = (25, 50, 100, 150, 200, 300, 450, 600)
    crowns: bool = False


CASES = {
    "MUUFL, west": Case("muufl/west/hsi.tif", "muufl/west/lidar.tif", "muufl/west/labels.tif", 300),
    "Indian Pines": Case(
        "indian_pines/Indian_pines_corrected.mat", None, "indian_pines/Indian_pines_gt.mat", 300
    ),
    "IDTReeS crowns": Case(
        "idtrees/hsi", "idtrees/chm", "idtrees/crowns.gpkg", 200, (25, 50, 100, 150, 200, 300), True
    ),
}


class Within:
    """A mask over some labelled pixels."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels

    def read(self, grid) -> np.ndarray:
        inside, labels = np.zeros(grid.shape, bool), self.labels
        for index, tile in enumerate(labels.tiles):
            if tile.grid.aligned(grid) == tile.grid.window:
                inside[labels.row[labels.tile == index], labels.col[labels.tile == index]] = True
        return inside


class Trial:
    """One seed of one case. Answers are numbered: each is a pixel of `pool`, or a crown."""

    def __init__(self, case: Case, blocks: WindowCache, truth: Labels, seed: int) -> None:
        self.blocks, self.seed, self.pool, self.test = blocks, seed, truth, None
        self.answer = np.arange(len(truth))
        if case.crowns:
            held = np.random.default_rng(seed).permutation(len(truth.tiles)) % 3 == 0
            split = buffered(truth, held[truth.tile], BUFFER)
            self.pool, self.test, self.answer = split.train, split.test, split.train.feature
        self.candidates = Candidates.draw(blocks, Within(self.pool))
        self.scored = Candidates.draw(blocks, Within(self.test or self.pool))

    def fitted(self, asked: np.ndarray) -> tuple[Labels, DraftForest]:
        labels = self.pool[np.isin(self.answer, asked)]
        return labels, DraftForest.fit(self.blocks, labels, self.seed)

    def score(self, labels: Labels, learner: DraftForest) -> list[float]:
        """Overall and average accuracy."""
        pixels, truth = self.scored.pixels, self.test or self.pool
        mapped, _ = learner.classify(learner.features.pixels(self.scored.squares))
        unasked = nearest(pixels, labels)[0] > 0
        true = truth.target[nearest(pixels, truth)[1]][unasked]
        right = mapped[unasked] == true
        return [right.mean(), np.mean([right[true == kind].mean() for kind in np.unique(true)])]

    def at_random(self, counts: tuple[int, ...]) -> dict[int, list[float]]:
        order = np.random.default_rng(self.seed).permutation(np.unique(self.answer))
        return {count: self.score(*self.fitted(order[:count])) for count in counts}

    def suggested(self, most: int) -> dict[int, list[float]]:
        """Two suggestions in one crown count as two."""
        asked, labels, learner, scores = np.zeros(0, int), None, None, {}
        for count in range(ROUND, most + 1, ROUND):
            known = {"labels": labels, "learner": learner, "seed": 1000 * self.seed + count}
            chosen = suggestions(self.blocks.view, self.candidates, ROUND, **known)
            asked = np.r_[asked, self.answer[nearest(chosen, self.pool)[1]]]
            labels, learner = self.fitted(asked)
            scores[count] = self.score(labels, learner)
        return scores


def measure(data: Path, case: Case, seeds: int) -> dict[str, dict[int, list]]:
    """For each way of choosing and each count, every seed's two accuracies, in percent."""
    scene = qiemamba.Scene.open(data / case.hsi, case.lidar and data / case.lidar)
    blocks = WindowCache(Search.of(scene, None, 0, "auto", "auto").view)
    truth = read_labels(data / case.labels, scene.tiles, "taxon" if case.crowns else None).once()
    curves = {"random": {}, "suggested": {}}
    for seed in range(seeds):
        trial = Trial(case, blocks, truth, seed)
        found = trial.at_random(case.random), trial.suggested(case.suggested)
        for curve, scores in zip(curves.values(), found, strict=True):
            for count, pair in scores.items():
                curve.setdefault(count, []).append([round(100 * float(x), 2) for x in pair])
    return curves


def plot(results: dict, path: Path) -> None:
    figure = Figure(figsize=(10, 5), layout="constrained")
    panels = figure.subplots(2, len(results), sharex="col")
    for column, (name, curves) in zip(panels.T, results.items(), strict=True):
        for (way, curve), colour in zip(curves.items(), ("#777777", "#23744a"), strict=True):
            counts, scores = list(map(int, curve)), np.array(list(curve.values()))
            for panel, seeds in zip(column, scores.transpose(2, 1, 0), strict=True):
                panel.plot(counts, seeds.mean(axis=0), color=colour, label=way, marker=".")
                panel.fill_between(counts, seeds.min(0), seeds.max(0), color=colour, alpha=0.2)
                panel.grid(color="#e8e8e8")
        column[0].set_title(name)
        column[1].set_xlabel("Crowns asked about" if CASES[name].crowns else "Labelled pixels")
    panels[0, 0].set_ylabel("Overall accuracy, %")
    panels[1, 0].set_ylabel("Average accuracy, %")
    panels[0, 0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path)
    options, results = parser.parse_args(), {}
    for name, case in CASES.items():
        results[name] = measure(options.data, case, options.seeds)
        for way, curve in results[name].items():
            for count, scores in curve.items():
                (overall, average), spread = np.mean(scores, axis=0), np.std(scores, axis=0, ddof=1)
                cells = f"{overall:.1f} ± {spread[0]:.1f} | {average:.1f} ± {spread[1]:.1f}"
                print(f"| {name} | {way} | {count} | {cells} |", flush=True)
    RESULTS.write_text(json.dumps(results) + "\n")
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
