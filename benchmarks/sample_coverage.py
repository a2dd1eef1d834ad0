"""How often the 95% intervals of `sample` and `evaluate` hold the truth, on simulated maps.

    python benchmarks/sample_coverage.py [--repeats 1000]

Each repeat draws a sample, fills it in from the known truth and evaluates it, through files.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

import qiemamba

SIDE = 250
KEYS = "overall_accuracy", "area", "users_accuracy", "producers_accuracy"


@dataclass(frozen=True)
class Case:
    name: str
    shares: tuple[float, ...]  # of the true classes
    accuracy: float
    points: int
    blank: float = 0  # the share of rows that are left blank, from the end
    other_map: bool = False  # the sample is drawn from one map, and scores another
    table: tuple[tuple[int, ...], ...] = ()  # the truth in each map class, which has `shares`


TABLE_8 = (66, 0, 5, 4), (0, 55, 8, 12), (1, 0, 153, 11), (2, 1, 9, 313)  # of Olofsson et al.
CASES = (
    Case("5 classes, 80% right", (35, 25, 20, 12, 8), 0.8, 300),
    Case("A third left blank", (35, 25, 20, 12, 8), 0.8, 300, blank=1 / 3),
    Case("Drawn from another map", (35, 25, 20, 12, 8), 0.8, 300, other_map=True),
    Case("Two rare classes, 95% right", (70, 26, 3, 1), 0.95, 500),
    Case("10 classes, 60% right", (30, 20, 12, 10, 8, 6, 5, 4, 3, 2), 0.6, 600),
    Case("Olofsson's Table 8", (2, 1.5, 32, 64.5), 0, 400, table=TABLE_8),
)


def with_errors(truth: np.ndarray, accuracy: float, random: np.random.Generator) -> np.ndarray:
    """A wrong pixel takes the class of another pixel, so common classes are common mistakes."""
    mapped, wrong = truth.copy(), random.random(truth.shape) > accuracy
    while (same := wrong & (mapped == truth)).any():
        mapped[same] = random.choice(truth.ravel(), same.sum())
    return mapped


def simulate(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The truth, the map that is scored, and the map that the sample is drawn from."""
    random, codes = np.random.default_rng(0), np.arange(1, len(case.shares) + 1, dtype="uint8")
    truth = random.choice(codes, (SIDE, SIDE), p=np.divide(case.shares, sum(case.shares)))
    if case.table:
        mapped = truth.copy()
        for code, row in zip(codes, case.table, strict=True):
            own = mapped == code
            truth[own] = random.choice(codes, own.sum(), p=np.divide(row, sum(row)))
        return truth, mapped, mapped
    mapped = with_errors(truth, case.accuracy, random)
    return truth, mapped, with_errors(truth, case.accuracy, random) if case.other_map else mapped


def opened(path: Path, codes: np.ndarray) -> qiemamba.Map:
    place = Affine(1, 0, 500_000, 0, -1, 4_000_000)
    with rasterio.open(path, "w", "GTiff", SIDE, SIDE, 1, "EPSG:32617", place, "uint8") as file:
        file.write(codes, 1)
    return qiemamba.Map.open(path)


def fill_in(path: Path, truth: np.ndarray, blank: float) -> None:
    rows = list(csv.DictReader(path.read_text().splitlines()))
    for row in rows[: round(len(rows) * (1 - blank))]:
        row["class"] = truth[int(4_000_000 - float(row["y"])), int(float(row["x"]) - 500_000)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def coverage(case: Case, repeats: int, folder: Path) -> dict[str, np.ndarray]:
    truth, mapped, strata = simulate(case)
    scored, source = opened(folder / "map.tif", mapped), opened(folder / "strata.tif", strata)
    points = folder / "points.csv"
    right, true, claimed = (
        np.bincount(c.ravel())[1:] for c in (truth[mapped == truth], truth, mapped)
    )
    values = right.sum() / truth.size, true / 10_000, right / claimed, right / true
    held = defaultdict(list)
    for seed in range(repeats):
        qiemamba.sample(source, case.points, points, seed=seed, overwrite=True)
        fill_in(points, truth, case.blank)
        result = qiemamba.evaluate(scored, points)
        classes = result.estimates["per_class"]
        for key, value in zip(KEYS, values, strict=True):
            own = [row["intervals"].get(key) for row in classes]
            low, high = np.array(result.intervals.get(key) or own, float).T
            held[key].append((low <= value) & (value <= high))
        estimate, margin = np.array([list(row["area"].values()) for row in classes]).T
        held["margin"].append(np.abs(estimate - true / 10_000) <= margin)
    return {key: 100 * np.mean(hits, axis=0) for key, hits in held.items()}


def planned(accuracy: float, strips: int, repeats: int, folder: Path) -> str:
    """A row for samples of margin 0.05, with `strips` zones that run down the map."""
    truth, mapped, _ = simulate(Case("", CASES[0].shares, accuracy, 0))
    strip = np.broadcast_to(1 + np.arange(SIDE) * strips // SIDE, truth.shape).astype("uint8")
    scored, points, zones = (
        opened(folder / "map.tif", mapped),
        folder / "points.csv",
        folder / "z.tif",
    )
    opened(zones, strip)
    right, areas = mapped == truth, np.bincount(truth.ravel())[1:] / 10_000
    values = [right.mean(), *areas, *(right[strip == n + 1].mean() for n in range(strips))]
    count, bounds = len(qiemamba.sample(scored, margin=0.05, zones=zones)), []
    for seed in range(repeats):
        qiemamba.sample(scored, count, points, zones=zones, seed=seed, overwrite=True)
        fill_in(points, truth, 0)
        result = qiemamba.evaluate(scored, points, zones=zones)
        own = [row["intervals"]["area"] for row in result.estimates["per_class"]]
        bounds.append(
            [result.intervals["overall_accuracy"], *own, *(z["interval"] for z in result.zones)]
        )
    low, high = np.array(bounds).T
    held = 100 * np.mean((values >= low.T) & (values <= high.T), axis=0)
    spans = (f"{own.min():.1f} to {own.max():.1f}" for own in np.split(held[1:], [len(areas)]))
    widest = np.max(high[0] - low[0]) / 2
    cells = [f"{accuracy:.0%}", str(strips), str(count), f"{widest:.4f}", f"{held[0]:.1f}", *spans]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    repeats = parser.parse_args().repeats
    print("| Map | Points | Overall | Areas | User's | Producer's | Areas ± `margin` |")
    print("| --- " * 7 + "|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            found = coverage(case, repeats, Path(folder))
        spans = (f"{found[k].min():.1f} to {found[k].max():.1f}" for k in (*KEYS[1:], "margin"))
        overall = found["overall_accuracy"]
        print(f"| {case.name} | {case.points} | {overall:.1f} | {' | '.join(spans)} |", flush=True)
    print("\n| Map is right | Zones | Points | Widest margin | Overall | Areas | Zones' accuracy |")
    print("| --- " * 7 + "|")
    for accuracy, strips in ((0.5, 2), (0.85, 20)):
        with tempfile.TemporaryDirectory() as folder:
            print(planned(accuracy, strips, repeats // 4, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
