"""Stem counts, field stems and sizes, on IDTReeS plots that were not learned from.

    python benchmarks/stems.py DATA [counts] [stems] [sizes] [--deals 1 2 3]

Each deal puts the plots into two halves, and plots that lie close together stay in one. Each half
is learned from in turn, and the other is scored. Deal 0 takes the plots in turn, by name; the
methods were chosen on it. Other deals are random.

counts  A default run names the crowns. They are judged where they match a published box.
stems   A stem is simulated for each published crown, 1 to 3 m from its middle, with the height and
        diameter that were measured. As many again, of random species, stand under the canopy.
sizes   The published crowns' stem diameters, beside Jucker et al. (2017, doi:10.1111/gcb.13388).
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import geopandas
import numpy as np
import pandas
import shapely
from crowns import partners

import qiemamba
from qiemamba import Scene
from qiemamba.assessment.stems import Counts
from qiemamba.crowns.canopy import Canopy
from qiemamba.crowns.inventory import Inventory, joined
from qiemamba.crowns.species import Namer
from qiemamba.geo.indexing import connected_components

BUFFER_M = 15
CONFIDENCE_EDGES = (0, 0.5, 0.7, 0.9, 1)
TAXA = {8: "crowns.gpkg", 31: "crowns_all_taxa.gpkg"}
WELL_NAMED = 0.9  # F1


def halves(plots: Path, deals: list[int], lidar: str = "chm") -> Iterator[tuple[Scene, Scene]]:
    """The half to learn from, and the half to score."""
    tiles = Scene.open(plots / "hsi").tiles
    corners = np.array([tile.grid.xy(0, 0) for tile in tiles])
    close = np.abs(corners[:, None] - corners).max(axis=2) <= tiles[0].grid.cols + BUFFER_M
    group = connected_components(len(tiles), *np.nonzero(close))
    names = np.array([tile.name for tile in tiles])
    for deal in deals:
        half = (
            np.random.default_rng(deal).permutation(group.max() + 1)[group] if deal else group
        ) % 2
        first, second = (Scene.open(names[half == n].tolist(), plots / lidar) for n in (0, 1))
        yield from ((first, second), (second, first))


def print_table(rows: list[list[object]]) -> None:
    header, *body = rows
    for row in (header, ["---"] * len(header), *body):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def spread(values: np.ndarray, form: str = ".1f") -> str:
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1):{form}}"


def named_crowns(run: qiemamba.Classifier, scene: Scene, published: geopandas.GeoDataFrame):
    """The true species of the crowns that match a published box, and those crowns' columns."""
    evidence = qiemamba.trees(scene, run=run).evidence
    namer = Namer(run.job(scene, products=("probabilities",), min_height=0), evidence)
    windows = list(Inventory(Canopy.of(namer.job.scene, None, 1), 2, namer).windows())
    boxes = shapely.envelope(np.concatenate([window.polygons for window in windows]))
    partner = partners(published.envelope.to_numpy(), boxes)
    columns = joined([window.columns for window in windows])
    matched = {name: values[partner[partner >= 0]] for name, values in columns.items()}
    return published.taxon.to_numpy()[partner >= 0], matched


def score_counts(plots: Path, deals: list[int]) -> None:
    rows = [["Taxa", "Counts", "Error as mapped", "Error", "Held", "Width", "Width / error"]]
    crowns = []
    for taxa, file in TAXA.items():
        published, cases = geopandas.read_file(plots / file), []
        for learned, unseen in halves(plots, deals):
            run = qiemamba.train(learned, plots / file, label_field="taxon")
            truth, found = named_crowns(run, unseen, published)
            names, chances = np.array(run.classes.names), found["chances"]
            is_true, is_mapped = (own[:, None] == names for own in (truth, names[found["kind"]]))
            true, mapped = is_true.sum(axis=0), is_mapped.sum(axis=0)
            counts = Counts.of(mapped, chances.sum(axis=0), (chances * (1 - chances)).sum(axis=0))
            f1 = 2 * (is_true & is_mapped).sum(axis=0) / (true + mapped).clip(1)
            estimate, low, high = np.round(counts)
            for at in np.flatnonzero((f1 > WELL_NAMED) & (true >= 20)):
                reach = np.array([low[at], high[at]]) / true[at] - 1
                print(
                    f"{taxa} taxa, {names[at]}: {true[at]} true, {reach[0]:+.0%} to {reach[1]:+.0%}"
                )
            cases.append([true, mapped, estimate, low, high])
            crowns.append([found["confidence"], names[found["kind"]] == truth])
        true, mapped, estimate, low, high = np.concatenate(cases, axis=1)
        before, error = (np.abs(guess - true).mean() for guess in (mapped, estimate))
        held, width = np.mean((low <= true) & (true <= high)), np.mean(high - low)
        figures = (
            f"{before:.1f}",
            f"{error:.1f}",
            f"{held:.0%}",
            f"{width:.1f}",
            f"{width / error:.1f}",
        )
        rows.append([taxa, len(true), *figures])
    print_table(rows)
    confidence, right = np.concatenate(crowns, axis=1)
    rows = [["Confidence", "Crowns", "Mean confidence", "Right"]]
    for low, high in [*pairwise(CONFIDENCE_EDGES), (0, 1)]:
        own = (low < confidence) & (confidence <= high)
        shares = f"{confidence[own].mean():.0%}", f"{right[own].mean():.0%}"
        rows.append([f"{low} to {high}", own.sum(), *shares])
    print_table(rows)


def simulated_stems(plots: Path, seed: int) -> geopandas.GeoDataFrame:
    """Those of the canopy, and then those beneath it."""
    random = np.random.default_rng(seed)
    table = pandas.read_csv(plots / "as_published/train_data.csv").groupby("indvdID")
    sizes = table[["height", "stemDiameter"]].max()
    canopy = geopandas.read_file(plots / TAXA[8]).drop_duplicates("indvdID").join(sizes, "indvdID")
    canopy = canopy[["taxon", "height", "stemDiameter", "geometry"]].assign(beneath=False)
    beneath = canopy.assign(taxon=random.permutation(canopy.taxon.to_numpy()), beneath=True)
    share = random.uniform(0.25, 0.6, len(beneath))
    beneath[["height", "stemDiameter"]] *= share[:, None]
    stems = pandas.concat([canopy, beneath], ignore_index=True)
    turn = np.exp(2j * np.pi * random.random(len(stems)))
    offset = random.uniform(1, 3, len(stems)) * turn
    x, y = stems.centroid.x + offset.real, stems.centroid.y + offset.imag
    return stems.set_geometry(shapely.points(x, y), crs=stems.crs)


def accuracies(plots: Path, learned: Scene, unseen: Scene, labels: object, points: str) -> list:
    """OA and AA in percent, on the pixels of the published crowns."""
    options = {"label_field": "taxon", "split": "none", "min_height": 2, "points": points}
    mapped = qiemamba.train(learned, labels, **options).predict(unseen)
    scores = qiemamba.evaluate(mapped, plots / TAXA[8], label_field="taxon")
    return [100 * scores.overall_accuracy, 100 * scores.average_accuracy]


def score_stems(plots: Path, deals: list[int]) -> None:
    scores, drawn = defaultdict(list), []
    for seed, scenes in enumerate(halves(plots, deals)):
        stems = simulated_stems(plots, seed)
        canopy = stems[~stems.beneath][["taxon", "geometry"]]
        surveys = {
            "A quarter of the canopy's, without sizes": canopy[::4],
            "The canopy's, without sizes": canopy,
            "All, with diameters": stems[["taxon", "stemDiameter", "geometry"]],
            "All, with heights too": stems[["taxon", "height", "stemDiameter", "geometry"]],
        }
        for name, survey in surveys.items():
            scores[name].append([accuracies(plots, *scenes, survey, k) for k in ("pixels", "auto")])
        drawn.append(accuracies(plots, *scenes, plots / TAXA[8], "auto"))
    rows = [["Stems", "Single pixels", "Whole crowns", "Gain in OA", "Gain in AA"]]
    for name, own in scores.items():
        pixels, crowns = np.swapaxes(own, 0, 1)
        means = ("{:.1f} / {:.1f}".format(*each.mean(axis=0)) for each in (pixels, crowns))
        rows.append([name, *means, *map(spread, (crowns - pixels).T)])
    print_table(rows)
    print("From the published crowns: {:.1f} / {:.1f}\n".format(*np.mean(drawn, axis=0)))


def score_sizes(plots: Path, deals: list[int]) -> None:
    files = sorted((plots / "as_published").glob("*.shp"))
    table = pandas.read_csv(plots / "as_published/train_data.csv").groupby("indvdID")
    field = pandas.concat(map(geopandas.read_file, files), ignore_index=True)
    field = field.join(table.stemDiameter.mean(), "indvdID")[["stemDiameter", "geometry"]]
    rows = [
        ["Scene", "Trees", "The mean", "Jucker et al.", "`--estimate`", "Gain on Jucker", "Held"]
    ]
    for name, (cube, lidar) in {
        "Points and cube": (True, "las"),
        "Canopy raster and cube": (True, "chm"),
        "Canopy raster": (False, "chm"),
    }.items():
        scene, scores = Scene.open(plots / "hsi" if cube else None, plots / lidar), []
        for learned, _ in halves(plots, deals, lidar):
            grids = (tile.grid for tile in learned.tiles)
            ground = shapely.union_all(
                [shapely.box(*g.xy(g.rows, 0), *g.xy(0, g.cols)) for g in grids]
            )
            is_learned = field.centroid.within(ground)
            found = qiemamba.trees(scene, labels=field[is_learned], estimate="stemDiameter")
            test, crowns = field[~is_learned].dropna(), found.to_geopandas()
            partner = partners(test.envelope.to_numpy(), crowns.envelope.to_numpy())
            true, own = (
                test.stemDiameter.to_numpy()[partner >= 0],
                crowns.iloc[partner[partner >= 0]],
            )
            jucker = 0.557 * (own.height_m * own.crown_width_m) ** 0.809 * np.exp(0.056**2 / 2)
            guesses = found.sizes[0].measured.mean(), jucker, own.stemDiameter
            errors = [np.sqrt(np.mean((guess - true) ** 2)) for guess in guesses]
            held = np.mean((own.stemDiameter_low <= true) & (true <= own.stemDiameter_high))
            scores.append([len(true), *errors, 100 * (1 - errors[2] / errors[1]), 100 * held])
        count, *errors, gain, held = np.array(scores).T
        shares = (f"{spread(own)}%" for own in (gain, held))
        rows.append(
            [name, f"{count.mean():.0f}", *(f"{own.mean():.1f}" for own in errors), *shares]
        )
    print_table(rows)


PARTS = {"counts": score_counts, "stems": score_stems, "sizes": score_sizes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=" ".join(PARTS))
    parser.add_argument("--deals", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](args.data / "idtrees", args.deals)


if __name__ == "__main__":
    main()
