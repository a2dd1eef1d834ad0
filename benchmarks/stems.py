"""The species, confidence and corrected counts of `trees`, on IDTReeS plots that it has not seen.

    python benchmarks/stems.py DATA

A default run learns from one half of the plots, and names the crowns of the other; then the halves
swap. Plots that lie close together stay in one half. Crowns are judged where they match a
published box that has a species.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from crowns import partners

import qiemamba
from qiemamba.geo.indexing import connected_components

BUFFER_M = 15
CONFIDENCE_EDGES = (0.5, 0.7, 0.9)


def read(path: Path, **options) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    meta, _, wkb, columns = pyogrio.raw.read(path, **options)
    return shapely.envelope(shapely.from_wkb(wkb)), dict(zip(meta["fields"], columns, strict=True))


def halves(data: Path) -> list[qiemamba.Scene]:
    tiles = qiemamba.Scene.open(data / "idtrees/hsi").tiles
    corners = np.array([tile.grid.xy(0, 0) for tile in tiles])
    close = np.abs(corners[:, None] - corners).max(axis=2) <= tiles[0].grid.cols + BUFFER_M
    half = connected_components(len(tiles), *np.nonzero(close)) % 2
    names = np.array([tile.name for tile in tiles])
    return [qiemamba.Scene.open(names[half == n].tolist(), data / "idtrees/chm") for n in (0, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    labels, scenes = data / "idtrees/crowns.gpkg", halves(data)
    published, columns = read(labels)
    right, confidence, counts = [], [], []
    for learned, unseen in (scenes, scenes[::-1]):
        run = qiemamba.train(learned, labels, label_field="taxon")
        with tempfile.TemporaryDirectory() as folder:
            found = qiemamba.trees(unseen, Path(folder, "trees.gpkg"), run=run)
            boxes, ours = read(found.path, layer="trees")
        partner = partners(published, boxes)
        truth, matched = columns["taxon"][partner >= 0], partner[partner >= 0]
        right.append(ours["class"][matched] == truth)
        confidence.append(ours["confidence"][matched])
        names = np.array(run.classes.names)[:, None]
        mapped, true = (ours["class"][matched] == names).sum(axis=1), (truth == names).sum(axis=1)
        counts.append([true, mapped, *found.evidence.stems(mapped)])
    right, confidence = np.concatenate(right), np.concatenate(confidence)
    print("| Confidence | Crowns | Mean confidence | Right |\n" + "| --- " * 4 + "|")
    bins, edges = np.digitize(confidence, CONFIDENCE_EDGES), (0, *CONFIDENCE_EDGES, 1)
    groups = {f"{edges[n]} to {edges[n + 1]}": bins == n for n in np.unique(bins)}
    for name, members in (groups | {"All": bins >= 0}).items():
        shares = f"{confidence[members].mean():.0%} | {right[members].mean():.0%}"
        print(f"| {name} | {members.sum()} | {shares} |")
    true, mapped, estimate, low, high = np.concatenate(counts, axis=1)
    covered = (low.round() <= true) & (true <= high.round())
    print(f"\nIntervals hold the true count in {covered.sum()} of {len(true)} cases.")
    errors = [np.abs(guess - true).mean() for guess in (mapped, estimate)]
    print("Mean error of a class's count: {:.1f} as mapped, {:.1f} corrected.".format(*errors))
    print(f"Mean width of an interval: {np.mean(high - low):.0f}; mean count: {true.mean():.0f}.")


if __name__ == "__main__":
    main()
