"""Fractions and numbers beside their peers, on the same labels and the same test ground.

python benchmarks/amounts.py DATA fractions|numbers [--seeds 3] [--only NAME...]
"""

import argparse
import itertools
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from affine import Affine
from scipy.ndimage import distance_transform_edt, minimum_filter, uniform_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

import qiemamba
from qiemamba.labels.measurements import read_measurements
from qiemamba.scene.library import read_library

URBAN = ("impervious", "low vegetation", "tree")
POINTS_A_CLASS = 14
KERNEL_GRID = list(itertools.product((0.3, 3, 10), (0.001, 0.1, 1)))  # sharpness, ridge
CHOSEN_ON = ("MUUFL", "HyMap")  # our recipe, and the peers' settings
PLOT_COUNTS, TEST_PLOTS = (50, 200, 1000), 1000


@dataclass(frozen=True)
class Image:
    path: Path
    values: np.ndarray
    transform: Affine
    crs: object
    wavelengths: list[str | None]

    @classmethod
    def read(cls, path: Path) -> "Image":
        with rasterio.open(path) as file:
            wavelengths = [file.tags(band).get("wavelength") for band in file.indexes]
            return cls(path, file.read().astype("float32"), file.transform, file.crs, wavelengths)

    def coarser(self, side: int, path: Path) -> "Image":
        values, transform = averaged(self.values, side), self.transform * Affine.scale(side)
        layout = *values.shape[::-1], self.crs, transform, "float32"
        with rasterio.open(path, "w", "GTiff", *layout) as file:
            file.write(values)
            for band, wavelength in enumerate(self.wavelengths, 1):
                file.update_tags(band, wavelength=wavelength)
        return Image.read(path)


def averaged(values: np.ndarray, side: int) -> np.ndarray:
    rows, cols = (length // side for length in values.shape[1:])
    squares = values[:, : rows * side, : cols * side].reshape(-1, rows, side, cols, side)
    return squares.mean(axis=(2, 4), dtype="float32")


# Fractions


@dataclass(frozen=True)
class Mixed:
    """A coarse image, its true shares, and a library for it."""

    image: Image
    names: tuple[str, ...]  # of the classes that are scored
    shares: np.ndarray  # (classes, rows, cols), with NaN where they are not known
    library: Path
    field: str


def shares_of(codes: np.ndarray, groups: list[tuple[int, ...]], side: int) -> np.ndarray:
    """Among the labelled fine pixels, where those are three quarters of a coarse one."""
    covered = averaged((codes > 0)[None], side)
    shares = averaged(np.stack([np.isin(codes, group) for group in groups]), side)
    return np.where(covered > 0.75, shares / covered.clip(0.1), np.nan)


def muufl(data: Path, folder: Path, random: np.random.Generator) -> Mixed:
    """At 6 m. Its library is twelve 1 m pixels of each class, from inside its patches."""
    fine = Image.read(data / "muufl/west/hsi.tif")
    codes = Image.read(data / "muufl/west/labels.tif").values[0]
    names, groups = ("tree", "grass", "paved", "roof"), [(1,), (2, 3), (5, 9, 10), (8,)]
    rows = [",".join(["class", *fine.wavelengths])]
    for name, group in zip(names, groups, strict=True):
        inside = fine.values[:, minimum_filter(np.isin(codes, group), 3)].T
        rows += [",".join([name, *map(str, own)]) for own in random.permutation(inside)[:12]]
    (library := folder / "library.csv").write_text("\n".join(rows))
    nearest = distance_transform_edt(codes == 0, return_distances=False, return_indices=True)
    codes = codes[*nearest]  # the unlabelled seams between patches go to the nearest
    shares = shares_of(np.where(codes == 7, 0, codes), groups, 6)  # 7 is shadow
    return Mixed(fine.coarser(6, folder / "muufl.tif"), names, shares, library, "class")


def hymap(data: Path, folder: Path, random: np.random.Generator) -> Mixed:
    codes = Image.read(data / "berlin/hymap_labels.tif").values[0]
    image = Image.read(data / "berlin/hymap.tif").coarser(3, folder / "hymap.tif")
    shares = shares_of(codes, [(1, 2), (3,), (4,)], 3)
    return Mixed(image, URBAN, shares, data / "berlin/library_berlin.sli", "level_2")


def enmap(data: Path, folder: Path, random: np.random.Generator) -> Mixed:
    image = Image.read(data / "berlin/enmap.tif")
    tiles = qiemamba.Scene.open(image.path).tiles
    true = read_measurements(data / "berlin/cover.gpkg", tiles, "fractions", "cover")
    shares = np.full((len(URBAN), *image.values.shape[1:]), np.nan)
    shares[:, true.row, true.col] = true.value.T[[true.classes.names.index(n) for n in URBAN]]
    return Mixed(image, URBAN, shares, data / "berlin/library_berlin.sli", "level_2")


def mixtures_of(spectra: np.ndarray, kinds: np.ndarray, firsts: np.ndarray, random):
    """As EnMAP-Box makes them: the spectra, and each of `firsts` with one or two others."""
    members = np.column_stack([firsts, *random.integers(len(spectra), size=(2, len(firsts)))])
    first, split = random.random((2, len(firsts)))
    split[::2] = 1
    parts = np.column_stack([first, (1 - first) * split, (1 - first) * (1 - split)])
    both = np.hstack([spectra, np.eye(kinds.max() + 1)[kinds]])
    both = np.vstack([both, np.einsum("nm,nmb->nb", parts, both[members])])
    return np.hsplit(both, [spectra.shape[1]])


def regressed(mixtures: np.ndarray, shares: np.ndarray, pixels: np.ndarray, seed: int) -> dict:
    forest = RandomForestRegressor(40, max_features=0.2, random_state=seed)
    found = {("forest",): forest.fit(mixtures, shares).predict(pixels)}
    own, wanted = ((x - mixtures.mean(0)) / mixtures.std(0) for x in (mixtures, pixels))
    for sharpness, ridge in KERNEL_GRID:
        model = KernelRidge(ridge, kernel="rbf", gamma=sharpness / own.shape[1])
        centred = model.fit(own, shares - shares.mean(0)).predict(wanted)
        found["kernel ridge", sharpness, ridge] = centred + shares.mean(0)
    return found


def unmixed_by_peers(spectra: np.ndarray, kinds: np.ndarray, pixels: np.ndarray, seed: int) -> dict:
    """Shares (pixels, classes), by each peer's name and then its settings.

    Each class has its own mixtures and regression, or all share one. Shares are scaled to sum to 1,
    or only clipped.
    """
    random, each = np.random.default_rng(seed), []
    for kind in range(kinds.max() + 1):
        firsts = random.choice(np.flatnonzero(kinds == kind), 1000)
        mixtures, shares = mixtures_of(spectra, kinds, firsts, random)
        each.append(regressed(mixtures, shares[:, kind], pixels, seed))
    firsts = random.integers(len(spectra), size=1500)
    joint = regressed(*mixtures_of(spectra, kinds, firsts, random), pixels, seed)
    found = {}
    for key in joint:
        for way, raw in (
            ("each", np.column_stack([own[key] for own in each])),
            ("joint", joint[key]),
        ):
            found[*key, way, "clipped"] = shares = raw.clip(1e-9, 1)
            found[*key, way, "summed"] = shares / shares.sum(axis=1, keepdims=True)
    return found


def fraction_errors(case: Mixed, from_library: bool, seed: int, peers: bool) -> dict:
    """Each method's MAE. Points are drawn among the pixels that are 70% or more of a class."""
    random, scene = np.random.default_rng(seed), qiemamba.Scene.open(case.image.path)
    tested = np.isfinite(case.shares[0])
    if from_library:
        labels, field = case.library, case.field
        library = read_library(labels, scene, field)
        spectra, kinds, names = library.spectra, library.target, library.classes.names
        cube = case.image.values[list(library.scene.bands.kept)]
    else:
        pools = [random.permutation(np.argwhere(own >= 0.7)) for own in case.shares]
        chosen = [pool[: min(POINTS_A_CLASS, len(pool) // 2 + 1)] for pool in pools]
        rows, cols = np.concatenate(chosen).T
        kinds = np.repeat(np.arange(len(chosen)), [len(own) for own in chosen])
        cube, names, field = case.image.values, case.names, "class"
        spectra, tested[rows, cols] = cube[:, rows, cols].T, False
        points = shapely.points(*(case.image.transform * (cols + 0.5, rows + 0.5)))
        labels = geopandas.GeoDataFrame(
            {field: np.take(names, kinds)}, geometry=points, crs=case.image.crs
        )

    mapped = qiemamba.train(scene, labels, target="fractions", label_field=field, seed=seed)
    mapped = mapped.predict(scene)
    truth = case.shares[:, tested].T
    found = {"qie": mapped.read()[[mapped.classes.names.index(n) for n in case.names]][:, tested].T}
    scored = [names.index(name) for name in case.names]
    if peers:
        theirs = unmixed_by_peers(spectra, kinds, cube[:, tested].T, seed)
        found |= {name: shares[:, scored] for name, shares in theirs.items()}
    return {name: np.abs(shares - truth).mean() for name, shares in found.items()}


def fractions(data: Path, seeds: int, only: list[str], peers: bool) -> None:
    scenes, errors = {"MUUFL": muufl, "HyMap": hymap, "EnMAP": enmap}, defaultdict(list)
    for name, source, seed in itertools.product(
        only or scenes, ("library", "points"), range(seeds)
    ):
        with tempfile.TemporaryDirectory() as folder:
            case = scenes[name](data, Path(folder), np.random.default_rng(seed))
            errors[name, source].append(fraction_errors(case, source == "library", seed, peers))
    methods = ["qie"]
    if peers:
        tuning = [run for (name, _), runs in errors.items() if name in CHOSEN_ON for run in runs]
        totals = {key: sum(run[key] for run in tuning) for key in tuning[0]}
        for way, peer in itertools.product(("each", "joint"), ("forest", "kernel ridge")):
            settings = [key for key in totals if key[0] == peer and way in key]
            methods.append(min(settings, key=totals.get))
    print("| Scene | From |", *(f"{method} |" for method in methods))
    for (name, source), runs in errors.items():
        cells = (f"{spread([run[method] for run in runs], 3)} |" for method in methods)
        print(f"| {name} | {source} |", *cells)


def spread(values: list[float], digits: int) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"


# Numbers


@dataclass(frozen=True)
class Measured:
    """Cubes, with a quantity and the ground to learn and to test on, as (cubes, rows, cols)."""

    cubes: list[Image]
    values: np.ndarray
    learned: np.ndarray
    tested: np.ndarray
    side: int  # of a plot, in pixels

    def plots(self, ground: np.ndarray, count: int, random: np.random.Generator):
        """Random plots: as a frame, and as their spectra without and with their surroundings."""
        inside = minimum_filter(ground, (1, self.side, self.side), mode="constant")
        cube, row, col = places = random.permutation(np.argwhere(inside))[:count].T
        values = uniform_filter(self.values, (1, self.side, self.side))[*places]
        centres = np.array([self.cubes[i].transform * (c + 0.5, r + 0.5) for i, r, c in places.T])
        shapes = shapely.box(*(centres - self.side / 2).T, *(centres + self.side / 2).T)
        stack = np.stack([image.values for image in self.cubes])
        spectra = [
            uniform_filter(stack, (1, 1, side, side))[cube, :, row, col].astype(float)
            for side in (self.side, self.side + 2)
        ]
        frame = geopandas.GeoDataFrame({"value": values}, geometry=shapes, crs=self.cubes[0].crs)
        return frame, places, spectra


def canopy(data: Path, site: str, side: int, seed: int) -> Measured:
    """Every third of IDTReeS' 20 m tiles is held out whole. Three seeds hold out each once."""
    paths = sorted(path for path in data.glob(f"idtrees/hsi/{site}*") if path.stem != "OSBS_35")
    heights = np.stack([Image.read(data / "idtrees/chm" / path.name).values[0] for path in paths])
    tested = np.indices(heights.shape)[0] % 3 == seed % 3
    return Measured(list(map(Image.read, paths)), heights, ~tested, tested, side)


def campus(data: Path, band: int, seed: int) -> Measured:
    """One side of MUUFL is held out, 15 pixels from the rest. Each seed takes another."""
    values = Image.read(data / "muufl/west/lidar.tif").values[band : band + 1].clip(0, 400)
    rows = np.rot90(np.indices(values.shape)[1], seed, axes=(1, 2))
    return Measured([Image.read(data / "muufl/west/hsi.tif")], values, rows < 48, rows >= 62, 1)


def forests(own: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    settings = ({"max_features": "sqrt", "min_samples_leaf": leaf} for leaf in (1, 5))
    models = (RandomForestRegressor(50, random_state=0, **setting) for setting in settings)
    return [model.fit(own, values).predict(wanted) for model in models]


def pls_models(own: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    """With 1 to 20 components."""
    model = PLSRegression(20, scale=False).fit(own, values)
    return list((model.transform(wanted) * model.y_loadings_[0]).cumsum(axis=1).T + values.mean())


def kernel_ridges(own: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    found = []
    for gamma in np.array([0.01, 0.1, 1]) / own.shape[1]:
        sizes, axes = np.linalg.eigh(rbf_kernel(own, gamma=gamma))
        basis, parts = rbf_kernel(wanted, own, gamma) @ axes, axes.T @ (values - values.mean())
        found += [basis @ (parts / (sizes + 10.0**power)) + values.mean() for power in range(-5, 2)]
    return found


def tuned(peer, spectra: list[np.ndarray], values: np.ndarray, wanted: list[np.ndarray]):
    """The peer's predictions, with its setting and its spectra chosen by cross-validation."""
    best = np.inf, None
    for own, theirs in zip(spectra, wanted, strict=True):
        own, theirs = ((x - own.mean(0)) / (own.std(0) + 1e-9) for x in (own, theirs))
        errors = sum(
            ((peer(own[fit], values[fit], own[held]) - values[held]) ** 2).sum(axis=1)
            for fit, held in KFold(3).split(own)
        )
        if errors.min() < best[0]:
            best = errors.min(), (own, theirs, errors.argmin())
    own, theirs, setting = best[1]
    return peer(own, values, theirs)[setting]


def number_errors(case: Measured, count: int, seed: int, peers: bool, interval: bool) -> dict:
    """Each method's RMSE and, if asked, the share of the test plots inside our interval."""
    random, scene = np.random.default_rng(seed), qiemamba.Scene.open([c.path for c in case.cubes])
    plots, _, spectra = case.plots(case.learned, count, random)
    test, places, wanted = case.plots(case.tested, TEST_PLOTS, random)
    values, truth = (frame["value"].to_numpy(float) for frame in (plots, test))

    split = "blocks" if interval else "none"  # the model that is kept is the same
    model = qiemamba.train(scene, plots, target="number", split=split, seed=seed)
    mapped = model.predict(scene, interval=interval)

    def at_plots(layer: str) -> np.ndarray:
        tiles = np.stack([mapped.read(layer, image.path.name) for image in case.cubes], axis=-3)
        return uniform_filter(tiles, case.side, axes=(-2, -1))[..., *places]

    found = {"qie": at_plots("map"), "the mean": values.mean()}
    if peers:
        others = {"forest": forests, "PLS": pls_models, "kernel ridge": kernel_ridges}
        found |= {name: tuned(peer, spectra, values, wanted) for name, peer in others.items()}
    errors = {name: np.sqrt(np.mean((own - truth) ** 2)) for name, own in found.items()}
    if interval:
        low, high = at_plots("interval")
        errors["covered"] = np.mean((low <= truth) & (truth <= high))
    return errors


def numbers(data: Path, seeds: int, only: list[str], peers: bool, intervals: list[int]) -> None:
    cases = {
        "Virginia": partial(canopy, data, "MLBS", 1),
        "Florida": partial(canopy, data, "OSBS", 3),
        "MUUFL-height": partial(campus, data, 0),
        "MUUFL-intensity": partial(campus, data, 1),
    }
    for name, count in itertools.product(only or cases, PLOT_COUNTS):
        asked = peers, count in intervals
        runs = [number_errors(cases[name](seed), count, seed, *asked) for seed in range(seeds)]
        cells = (f"{key} {spread([run[key] for run in runs], 2)} |" for key in runs[0])
        print(f"| {name} | {count} |", *cells, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["fractions", "numbers"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=[], help="some of the scenes, by name")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--intervals", nargs="*", type=int, default=[200], help="at these counts")
    asked = parser.parse_args()
    if asked.part == "fractions":
        fractions(asked.data, asked.seeds, asked.only, asked.peers)
    else:
        numbers(asked.data, asked.seeds, asked.only, asked.peers, asked.intervals)
