"""Classes from a spectral library, beside a forest and an SVM that are tuned on the same spectra.

    python benchmarks/libraries.py DATA

Santa Barbara holds out a quarter of the polygons. Berlin's library is tested on labelled ground.
Results are kept in results/libraries.json.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from keeping import Results, print_table, with_spread
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC

from qiemamba import Scene, train
from qiemamba.scene.library import read_library

RESULTS = Results(__file__)
SEEDS = (0, 1, 2)
BERLIN_CODES = np.array(["", "roof", "pavement", "low vegetation", "tree", "soil"])
SCALING = ["passthrough", Normalizer()]  # each peer may take away brightness, as `qie` does
PEERS = {
    "forest": (RandomForestClassifier(100, random_state=0), {}),
    "svm": (SVC(), {"svc__C": [10, 100, 1000], "svc__gamma": [3e-4, 2e-3, 1e-2]}),
}


def scored(truth: np.ndarray, mapped: np.ndarray) -> list[float]:
    average = recall_score(truth, mapped, labels=np.unique(truth), average="macro")
    return [round(100 * float(np.mean(truth == mapped)), 2), round(100 * average, 2)]


def by_peers(spectra, names, groups, test, truth, seed: int) -> dict[str, list[float]]:
    folds = list(
        StratifiedGroupKFold(3, shuffle=True, random_state=seed).split(spectra, names, groups)
    )
    found = {}
    for name, (model, grid) in PEERS.items():
        pipeline = make_pipeline(Normalizer(), StandardScaler(), model)
        search = GridSearchCV(pipeline, grid | {"normalizer": SCALING}, cv=folds)
        found[name] = scored(truth, search.fit(spectra, names).predict(test))
    return found


def as_cube(path: Path, spectra: np.ndarray, wavelengths: list[str]) -> Path:
    """Spectra as the pixels of an image, in order, with the first ones again to fill it."""
    side = int(np.ceil(len(spectra) ** 0.5))
    cube = np.resize(spectra, (side, side, len(wavelengths))).transpose(2, 0, 1)
    with rasterio.open(path, "w", "GTiff", side, side, len(cube), dtype="float32") as image:
        image.write(cube)
        image.descriptions = [f"{nm} nm" for nm in wavelengths]
    return path


def santa_barbara(data: Path, seed: int) -> dict[str, list[float]]:
    """It has no image, so each side's spectra are shuffled into one: no neighbour gives a hint."""
    with (data / "santa_barbara/spectra.csv").open() as file:
        header, *rows = csv.reader(file)
    table = np.random.default_rng(seed).permutation(np.array(rows))
    names, polygons, spectra = table[:, 0], table[:, 1], table[:, 2:].astype("float32")
    dealer = StratifiedGroupKFold(4, shuffle=True, random_state=seed)
    known, held = next(dealer.split(spectra, names, polygons))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "library.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *table[known]])
        cube = as_cube(folder / "known.tif", spectra[known], header[2:])
        classifier = train(cube, folder / "library.csv", split="none", seed=seed)
        mapped = classifier.predict(
            as_cube(folder / "held.tif", spectra[held], header[2:]), match="none"
        )
        answers = np.array(mapped.classes.names)[mapped.classes.positions(mapped.read().ravel())]
    peers = by_peers(
        spectra[known], names[known], polygons[known], spectra[held], names[held], seed
    )
    return {"qie": scored(names[held], answers[: len(held)]), **peers}


def berlin(data: Path, image: str, seed: int) -> dict[str, list[float]]:
    scene, path = Scene.open(data / f"berlin/{image}.tif"), data / "berlin/library_berlin.sli"
    with rasterio.open(data / f"berlin/{image}_labels.tif") as labels:
        codes = labels.read(1)
    tested = (codes > 0) & (codes < len(BERLIN_CODES))  # the library has no class "other"
    truth = BERLIN_CODES[codes[tested]]
    mapped = train(scene, path, label_field="level_3", split="none", seed=seed).predict(scene)
    answers = np.array(mapped.classes.names)[mapped.classes.positions(mapped.read()[tested])]
    library = read_library(path, scene, "level_3")
    pixels = library.scene.read(0, scene.tiles[0].grid.window).hsi[:, tested].T * scene.scale
    names = np.array(library.classes.names)[library.target]
    peers = by_peers(library.spectra, names, library.group, pixels, truth, seed)
    return {"qie": scored(truth, answers), **peers}


def run(data: Path, case: str, seed: int) -> dict[str, list[float]]:
    return santa_barbara(data, seed) if case == "santa_barbara" else berlin(data, case, seed)


if __name__ == "__main__":
    models, rows = ["qie", *PEERS], []
    for case in ("santa_barbara", "hymap", "enmap"):
        runs = [RESULTS.of(run, Path(sys.argv[1]), case, seed) for seed in SEEDS]
        rows.append([case, *(with_spread(np.array([own[m] for own in runs])) for m in models)])
    print_table(["OA / AA", *models], rows)
