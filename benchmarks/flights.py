"""Mapping another flight without new labels: real years, and simulated changes to IDTReeS.
Then simulated scenes of uniform, changed and new ground, on which matching must do no harm.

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
from cases import MUUFL, TEST_FOLDS, study
from keeping import Results, pair, print_table
from peers import fitter
from scipy.interpolate import make_interp_spline

from qiemamba import Scene, Settings, train
from qiemamba.api import simulation
from qiemamba.classifier.classifier import Classifier
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.scene.matching import matched, reference_of
from qiemamba.training.fitter import labelled_logits
from qiemamba.training.protocol.study import Study

RESULTS = Results(__file__)
MODELS = ("qie", "forest", "logistic", "lda")
YEARS = (2017, 2018, 2019)
SITES = {"Virginia": "MLBS", "Florida": "OSBS"}
CHANGES = ("none", "gains off by 1%", "bands shifted by 1.5 nm", "the ratio of two years")
CORNERS = (0, 22, 44, 65)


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


def read(path: Path) -> np.ndarray:
    """A raster's true values."""
    with rasterio.open(path) as file:
        return file.read() * np.float32(file.scales)[:, None, None]


def tilted(cube: np.ndarray) -> np.ndarray:
    return cube * np.linspace(0.85, 1.15, len(cube), dtype="float32")[:, None, None]


def browned(cube: np.ndarray, wavelength_nm: np.ndarray, where: np.ndarray | bool = True):
    """With green vegetation 25% brighter below its red edge, and 25% darker above it."""
    red, infrared = (cube[np.abs(wavelength_nm - nm).argmin()] for nm in (665, 840))
    change = np.interp(wavelength_nm, (690, 730), (1.25, 0.75)).astype("float32")
    return np.where(where & (infrared > 2.5 * red), cube * change[:, None, None], cube)


def alone(chosen: np.ndarray, *rasters: np.ndarray) -> list[np.ndarray]:
    """The chosen pixels of each raster, in their order, as a square scene."""
    side = int(np.sqrt(chosen.sum()))
    return [raster[..., chosen][..., : side**2].reshape(-1, side, side) for raster in rasters]


def both_ways(classifier: Classifier, cube, lidar, truth) -> list[list[float]]:
    """OA and the share flagged as unlike training, in percent: as delivered, and matched."""
    scene, truth = Scene.open(cube, lidar), truth.reshape(cube.shape[1:])
    maps = [classifier.predict(scene, match=how, applicability=True) for how in ("none", "auto")]
    scored = (truth > 0) & (maps[0].read() > 0)
    right = [100 * np.mean(mapped.read()[scored] == truth[scored]) for mapped in maps]
    return [right, [100 * np.mean(mapped.read("applicability")[scored] > 0) for mapped in maps]]


def wood_ground() -> dict:
    """The demo's wood. The truth is its own map, so the first row scores 100."""
    with tempfile.TemporaryDirectory() as folder:
        simulation.write_scenes(Path(folder))
        hsi, chm, crowns, table = (Path(folder, name) for name in simulation.WOOD)
        cube, heights = read(hsi), read(chm)
        labels = f"{crowns}#join={table}"
        classifier = train(Scene.open(hsi, chm), labels, label_field="species", split="none")
        truth = classifier.predict(Scene.open(hsi, chm)).read()
    codes = dict(zip(classifier.classes.names, classifier.classes.codes, strict=True))
    birch, oak = (alone(truth == codes[name], cube, heights, truth) for name in ("Birch", "Oak"))
    nm = simulation.WAVELENGTH_NM
    greener = 1 + 0.3 / (1 + np.exp((730 - nm) / 13)) + 0.3 * np.exp(-(((nm - 552) / 35) ** 2))
    scenes = {
        "as flown": (cube, heights, truth),
        "tilted": (tilted(cube), heights, truth),
        "birch alone, tilted": (tilted(birch[0]), *birch[1:]),
        "an unseen species in place of oak": (
            oak[0] * np.float32(greener)[:, None, None],
            *oak[1:],
        ),
        "oak alone, browned": (browned(oak[0], nm), *oak[1:]),
        "all browned": (browned(cube, nm), heights, truth),
    }
    return {f"wood, {name}": both_ways(classifier, *scene) for name, scene in scenes.items()}


def city_ground(data: Path) -> dict:
    """A part of MUUFL, scored on the labels that it was trained on."""
    hsi, lidar, labels = (data / path for path in MUUFL)
    scene = Scene.open(hsi, lidar)
    classifier, nm = train(scene, labels, split="none"), np.array(scene.tiles[0].wavelength_nm)
    cube, heights, truth = read(hsi), read(lidar), read(labels)[0]
    grass = alone(np.isin(truth, (2, 3)), cube, heights, truth)
    northern = np.indices(truth.shape)[0] < 60
    scenes = {
        "as flown": (cube, heights, truth),
        "tilted": (tilted(cube), heights, truth),
        "grass alone, tilted": (tilted(grass[0]), *grass[1:]),
        "vegetation browned": (browned(cube, nm), heights, truth),
        "two thirds browned": (browned(cube, nm, northern), heights, truth),
    }
    found = {name: both_ways(classifier, *scene) for name, scene in scenes.items()}
    crops = [np.s_[..., row : row + 25, col : col + 25] for row in CORNERS for col in CORNERS]
    scores = [both_ways(classifier, cube[at], heights[at], truth[at]) for at in crops]
    found[f"{len(crops)} crops of 25 x 25"] = np.mean(scores, axis=0).tolist()
    return {f"MUUFL, {name}": scores for name, scores in found.items()}


def other_ground(data: Path, scene: str) -> dict:
    return wood_ground() if scene == "wood" else city_ground(data)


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
    ground = RESULTS.of(other_ground, data, "wood") | RESULTS.of(other_ground, data, "muufl")
    rows = [[name, *map(pair, scores)] for name, scores in ground.items() if name != "code"]
    print_table(["Ground", "OA of qie", "Flagged"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
