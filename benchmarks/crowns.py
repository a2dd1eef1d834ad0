"""Crown F1 on the IDTReeS plots, beside lidR.

    python benchmarks/crowns.py DATA [--rscript "micromamba run -p ENV Rscript"]

A crown counts if its bounding box and a published one share 40% of their union, one to one. The
plots are dealt in turn, by name, into two halves. The method and its defaults were worked out on
the first half alone, so the second tests them. For a figure over all plots, a few settings are
chosen on each half and scored on the other. lidR's settings are chosen in the same way.
"""

import argparse
import itertools
import shlex
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from qiemamba import Scene
from qiemamba.crowns.canopy import Canopy
from qiemamba.crowns.delineation import Tuning
from qiemamba.crowns.inventory import Inventory
from qiemamba.scene.sensor import Sensor

LEAST_SHARED = 0.4
INPUTS = {
    "canopy raster and cube": ("hsi", "chm"),
    "points and cube": ("hsi", "las"),
    "canopy raster": (None, "chm"),
    "points": (None, "las"),
}
CHOICES = {
    "prominence_m": (0.07, 0.14, 0.28),
    "radius": (1.4, 1.9, 2.4),
    "blur": (0.05, 0.09, 0.15),
}


def partners(published: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each published box, the index of the box that matches it, or -1."""
    ours, theirs = shapely.STRtree(published).query(boxes)
    pairs = boxes[ours], published[theirs]
    shared = shapely.area(shapely.intersection(*pairs)) / shapely.area(shapely.union(*pairs))
    close = shared >= LEAST_SHARED
    shape = len(boxes), len(published)
    return maximum_bipartite_matching(
        csr_array((close[close], (ours[close], theirs[close])), shape)
    )


class Yardstick:
    def __init__(self, data: Path) -> None:
        files = sorted((data / "idtrees/as_published").glob("*.shp"))
        shapes = shapely.from_wkb(np.concatenate([pyogrio.raw.read(file)[2] for file in files]))
        self.published = shapely.box(*np.unique(shapely.bounds(shapes).round(3), axis=0).T)
        grids = [tile.grid for tile in Scene.open(lidar=data / "idtrees/chm").tiles]
        self.plots = shapely.STRtree(
            [shapely.box(*g.xy(g.rows, 0), *g.xy(0, g.cols)) for g in grids]
        )

    def _plot_of(self, boxes: np.ndarray) -> np.ndarray:
        return self.plots.query_nearest(shapely.centroid(boxes), all_matches=False)[1]

    def tally(self, boxes: np.ndarray) -> np.ndarray:
        """For each plot: matches, crowns found and crowns published."""
        matched = self.published[partners(self.published, boxes) >= 0]
        groups = matched, boxes, self.published
        plots = len(self.plots.geometries)
        return np.array([np.bincount(self._plot_of(group), minlength=plots) for group in groups]).T


def f1(tally: np.ndarray) -> np.ndarray:
    matches, found, published = np.moveaxis(tally.sum(axis=-2), -1, 0)
    return 200 * matches / (found + published)


def with_interval(tally: np.ndarray) -> str:
    """By a bootstrap of whole plots."""
    draws = np.random.default_rng(0).integers(len(tally), size=(2000, len(tally)))
    low, high = np.percentile(f1(tally[draws]), [2.5, 97.5])
    return f"{f1(tally):.1f} ({low:.1f} to {high:.1f})"


def crossed(tallies: np.ndarray) -> np.ndarray:
    """Each half's tallies under the settings that are best on the other half."""
    result = np.empty_like(tallies[0])
    for half in (0, 1):
        result[half::2] = tallies[f1(tallies[:, 1 - half :: 2]).argmax(), half::2]
    return result


def print_row(name: str, default: np.ndarray, tallies: np.ndarray) -> None:
    both = crossed(tallies)
    matches, found, published = both.sum(axis=0)
    cells = [name, f"{f1(default[::2]):.1f}", with_interval(default[1::2]), with_interval(both)]
    cells += [f"{100 * matches / found:.0f}", f"{100 * matches / published:.0f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def score_ours(data: Path, yardstick: Yardstick) -> None:
    grid = [dict(zip(CHOICES, row, strict=True)) for row in itertools.product(*CHOICES.values())]
    for name, folders in INPUTS.items():
        scene = Scene.open(*(folder and data / "idtrees" / folder for folder in folders))
        canopy = Canopy.of(Sensor.of(scene).view(scene), scene.recipe, cell_m=1)
        tallies = []
        for changes in [{}, *grid]:
            windows = Inventory(canopy, 2, tuning=replace(Tuning(), **changes)).windows()
            polygons = np.concatenate([window.polygons for window in windows])
            tallies.append(yardstick.tally(shapely.envelope(polygons)))
        print_row(f"`trees`, {name}", tallies[0], np.array(tallies[1:]))


def score_lidr(data: Path, yardstick: Yardstick, rscript: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "boxes.csv")
        script = Path(__file__).with_name("lidr_plots.R")
        subprocess.run([*rscript, script, data / "idtrees", table], check=True, capture_output=True)
        rows = np.genfromtxt(table, dtype=None, delimiter=",", names=True, encoding="utf-8")
    for source in ("canopy raster", "points"):
        own = np.unique(rows[rows["source"] == source])  # two plots are copies of each other
        boxes = shapely.box(own["left"], own["bottom"], own["right"], own["top"])
        settings = np.unique(own["setting"])
        tallies = np.array([yardstick.tally(boxes[own["setting"] == one]) for one in settings])
        print_row(f"lidR `silva2016`, {source}", tallies[f1(tallies[:, ::2]).argmax()], tallies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rscript", type=shlex.split, help="An Rscript that has lidR.")
    args = parser.parse_args()
    yardstick = Yardstick(args.data)
    print("| Method | First half | Second half | All plots, crossed | Precision | Recall |")
    print("| --- " * 6 + "|")
    score_ours(args.data, yardstick)
    if args.rscript:
        score_lidr(args.data, yardstick, args.rscript)


if __name__ == "__main__":
    main()
