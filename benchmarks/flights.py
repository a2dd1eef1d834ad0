"""Mapping another flight without new labels: real years, and simulated changes to IDTReeS.

    python benchmarks/flights.py DATA

Every model gets the same matching. Results are kept in results/flights.json.
"""

import sys
import tempfile
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import rasterio
from cases import TEST_FOLDS, study
from keeping import Results, pair, print_table
from peers import fitter
from scipy.interpolate import make_interp_spline

from qiemamba import Scene, Settings
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.scene.matching import matched, reference_of
from qiemamba.training.fitting.fitter import labelled_logits
from qiemamba.training.protocol.study import Study

RESULTS = Results(__file__)
MODELS = ("qie", "forest", "logistic", "lda")
YEARS = (2017, 2018, 2019)
SITES = {"Virginia": "MLBS", "Florida": "OSBS"}
CHANGES = ("none", "gains off by 1%", "bands shifted by 1.5 nm", "the ratio of two years")


class Trained:
    def __init__(self, given: Study, seed: int) -> None:
        fits = (fitter(given, model, seed).fit(given.labels, test=given.test) for model in MODELS)
        self.classifiers = [fit.classifier for fit in fits]
        self.sensor, self.reference = given.sensor, reference_of(given.view, given.labels)

    def on(self, scene: Scene, test: Labels) -> dict:
        """How many pixels each model gets right, as delivered and matched."""
        delivered = self.sensor.conform(scene)
        views = delivered, matched(delivered, self.reference).view
        right = [
            [np.sum(labelled_logits(model, view, test).argmax(1) == test.target) for view in views]
            for model in self.classifiers
        ]
        return {"pixels": len(test), "right": np.array(right).tolist()}


def across_years(data: Path, year: int) -> dict:
    """On the trees that both years have."""
    scenes = {y: Scene.open(data / f"neon_years/{y}_hsi.tif") for y in YEARS}
    given = Study.of(scenes[year], data / f"neon_years/{year}_labels.tif", None, Settings())
    trained, classes, found = Trained(given, seed=YEARS.index(year)), given.labels.classes, {}
    for other in YEARS:
        if other != year:
            labels = read_labels(data / f"neon_years/{other}_labels.tif", scenes[other].tiles)
            learned = classes.positions_of(labels.classes)[labels.target]
            test = replace(labels, classes=classes, target=learned)[learned >= 0]
            found[str(other)] = trained.on(scenes[other], test)
    return found


def mean_spectrum(data: Path, year: int) -> np.ndarray:
    with rasterio.open(data / f"neon_years/{year}_hsi.tif") as file:
        return file.read(masked=True).mean(axis=(1, 2)).filled()


def changed(data: Path, cube: np.ndarray, change: str, seed: int) -> np.ndarray:
    """A simulated flight. Its files do not say that its bands have moved."""
    wavelengths = np.loadtxt(data / "idtrees/wavelengths_nm.txt")
    if change == "bands shifted by 1.5 nm":
        return make_interp_spline(wavelengths, cube, k=1)(wavelengths + 1.5)
    gains = np.ones(len(cube))
    if change == "gains off by 1%":
        gains += 0.01 * np.random.default_rng(seed).standard_normal(len(cube))
    if change == "the ratio of two years":
        gains = mean_spectrum(data, 2019) / mean_spectrum(data, 2018)
    return cube * gains[:, None, None]


def flown_again(data: Path, test: Labels, change: str, seed: int, folder: Path):
    """A scene of the test labels' plots alone, and the labels on it."""
    plots, tile = np.unique(test.tile, return_inverse=True)
    paths = [folder / Path(test.tiles[plot].name).name for plot in plots]
    for path in paths:
        with rasterio.open(data / "idtrees/hsi" / path.name) as file:
            cube, profile = file.read(), file.profile
        with rasterio.open(path, "w", **profile) as file:
            file.write(changed(data, cube, change, seed).round().astype(cube.dtype))
    scene = Scene.open(paths, data / "idtrees/chm")
    assert [Path(own.name).name for own in scene.tiles] == [path.name for path in paths]
    return scene, replace(test, tiles=scene.tiles, tile=tile)


def simulated(data: Path, fold: int) -> dict:
    """Each site's held-out plots are mapped in a call of their own."""
    given = study(data, "idtrees-plots", fold)
    trained, found = Trained(given, fold), {}
    for site, code in SITES.items():
        at_site = np.array([code in tile.name for tile in given.view.tiles])
        test = given.test[at_site[given.test.tile]]
        for change in CHANGES if len(test) else ():
            with tempfile.TemporaryDirectory() as folder:
                flight = flown_again(data, test, change, fold, Path(folder))
                found[f"{change}, {site}"] = trained.on(*flight)
    return found


def overall(runs: list[dict]) -> np.ndarray:
    """OA (models, delivered and matched), over all the runs' pixels."""
    return 100 * np.sum([run["right"] for run in runs], axis=0) / sum(r["pixels"] for r in runs)


def main(data: Path) -> None:
    years = {
        f"{first} to {second}": overall([RESULTS.of(across_years, data, first)[str(second)]])
        for first, second in permutations(YEARS, 2)
    }
    years["mean"] = np.mean(list(years.values()), axis=0)
    print_table(["Years", *MODELS], [[name, *map(pair, oa)] for name, oa in years.items()])
    folds, rows = [RESULTS.of(simulated, data, fold) for fold in TEST_FOLDS], []
    for site in SITES:
        for name in (f"{change}, {site}" for change in CHANGES):
            rows.append([name, *map(pair, overall([f[name] for f in folds if name in f]))])
    print_table(["Change", *MODELS], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
