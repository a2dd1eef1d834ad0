"""Pairs of dates for `change.py`: real ones, simulated second flights, and changes to plant."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import rasterio
import scenes
from scipy import ndimage

SIDES = (3, 4, 6, 9)  # of the planted squares, in pixels
PLANTED_SHARE, FELLED_SHARE = 0.05, 0.04
LABELS_A_CLASS = 60


@dataclass(frozen=True)
class Date:
    cube: np.ndarray  # with NaN for nodata
    reference: np.ndarray  # class codes, and 0 where they are not known
    heights: np.ndarray | None = None


@dataclass(frozen=True)
class Pair:
    """Arrays on one grid. The second date's files are to be placed `shift` pixels off."""

    before: Date
    after: Date
    pixel_m: float
    shift: tuple[int, int] = (0, 0)
    changed: np.ndarray | None = None  # where change was planted


def _read(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read(masked=True).astype("float32").filled(np.nan)


def _codes(path: Path) -> np.ndarray:
    return np.nan_to_num(_read(path)[0]).astype("uint8")


def real(data: Path, place: str, first: str, second: str) -> Pair:
    dates = []
    for name in (first, second):
        is_neon = place == "neon_years"
        cube, labels = (f"{name}_hsi", f"{name}_labels") if is_neon else (name, "labels")
        folder = data / place
        values, codes = _read(folder / f"{cube}.tif"), _codes(folder / f"{labels}.tif")
        if name == "2002":  # its labels do not describe its clouds and their shadows
            codes *= ~ndimage.binary_dilation((values[0] > 1800) | (values[4] < 1200), iterations=2)
        dates.append(Date(values, codes))
    return Pair(*dates, {"slovenia": 10, "chiapas": 30, "neon_years": 1}[place])


def simulated(data: Path, place: str, seed: int) -> Pair:
    if place == "idtrees":
        choice = np.arange(14, 50).reshape(6, 6)  # plots of both sites
        cube, heights, codes = (scenes.mosaic(part, choice) for part in scenes.plots(data, 123))
        first, pixel_m = Date(cube.astype("float32"), codes[0], heights[0]), 1
    elif place == "muufl":
        cube, lidar = (_read(data / f"muufl/west/{name}.tif") for name in ("hsi", "lidar"))
        heights = lidar[0] - np.percentile(lidar[0], 5)
        first, pixel_m = Date(cube, _codes(data / "muufl/west/labels.tif"), heights.clip(0)), 1
    else:
        cube, codes = _read(data / "berlin/hymap.tif"), _codes(data / "berlin/hymap_labels.tif")
        first, pixel_m = Date(cube, codes), 9
    return Pair(first, flown_again(first, np.random.default_rng(seed)), pixel_m, (2, -3))


def flown_again(date: Date, random: np.random.Generator) -> Date:
    """In other light and another season, with fresh noise, and a part of a pixel off."""
    cube, along = date.cube, np.linspace(0, 1, len(date.cube))[:, None, None]

    def field(width: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(random.normal(size=date.reference.shape), width)
        return smooth / smooth.std()

    def moved(values: np.ndarray) -> np.ndarray:
        places = np.indices(values.shape) + drift
        return ndimage.map_coordinates(values, places, order=1, mode="nearest")

    drift = random.uniform(-0.3, 0.3, (2, 1, 1)) + 0.15 * np.stack([field(15), field(15)])
    shape = cube / np.abs(cube).mean(axis=0).clip(1e-9)
    greenness = (shape[len(cube) * 2 // 3 if len(cube) < 80 else len(cube) // 4] - 1).clip(0, 1)
    season = 1 + greenness * (0.15 + 0.04 * field(3)) * np.cos(2 * np.pi * along)
    gains = 1.3 * (1 + 0.15 * np.sin(5 * along + random.uniform(0, 6)))
    haze = 0.1 * np.median(cube) * (1 - along) ** 4
    cube = cube * season * gains * np.exp(0.08 * field(12) + 0.06 * field(1)) + haze
    cube = np.stack([moved(band) for band in cube])
    cube += 0.02 * np.median(cube, axis=(1, 2), keepdims=True) * random.normal(size=cube.shape)
    heights = date.heights
    if heights is not None:
        heights = (moved(heights) * 1.03 + 0.2 * random.normal(size=heights.shape)).clip(0)
    return Date(cube.astype("float32"), date.reference, heights)


def with_half_the_bands(date: Date) -> Date:
    pairs = date.cube[: len(date.cube) // 2 * 2].reshape(-1, 2, *date.reference.shape)
    return replace(date, cube=pairs.mean(axis=1))


def training_labels(reference: np.ndarray, seed: int) -> np.ndarray:
    """Up to half of each class's pixels. The others are left to score the maps on."""
    random, labels = np.random.default_rng(seed), np.zeros_like(reference)
    for code in np.unique(reference[reference > 0]):
        own = random.permutation(np.flatnonzero(reference == code))
        labels.flat[own[: min(LABELS_A_CLASS, len(own) // 2)]] = code
    return labels


def planted(pair: Pair, ground: np.ndarray, seed: int, felled: bool = False) -> Pair:
    """With squares of the second date replaced by its own pixels of another class.

    Squares go where `ground` holds one class. With `felled`, round gaps are cut in the canopy too.
    """
    random, after = np.random.default_rng(seed), pair.after
    cube, reference = after.cube.copy(), after.reference.copy()
    heights = None if after.heights is None else after.heights.copy()
    changed = np.zeros(ground.shape, bool)
    ground = np.where(np.isfinite(cube[0] + pair.before.cube[0]), ground, 0)

    def plant(rows: np.ndarray, cols: np.ndarray, donors: np.ndarray, code: int) -> None:
        """The donors nearest to one of them, so that the patch is of one piece of ground."""
        places = np.argwhere(donors)
        nearest = np.argsort(np.abs(places - random.choice(places)).max(axis=1), kind="stable")
        source = tuple(places[np.sort(np.resize(nearest, len(rows)))].T)
        cube[:, rows, cols], reference[rows, cols] = after.cube[:, *source], code
        if heights is not None:
            heights[rows, cols] = after.heights[source]
        changed[rows, cols] = True

    def free_place(side: int, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        allowed = allowed * ~ndimage.binary_dilation(changed, iterations=2)
        low = ndimage.minimum_filter(allowed, side, mode="constant")
        places = np.argwhere((low > 0) & (low == ndimage.maximum_filter(allowed, side)))
        if not len(places):
            return None
        corner = random.choice(places)[:, None] - side // 2
        return tuple(np.indices((side, side)).reshape(2, -1) + corner)

    has_data = np.isfinite(after.cube[0])
    codes, counts = np.unique(after.reference[has_data & (after.reference > 0)], return_counts=True)
    for turn in range(400):
        if changed.sum() >= PLANTED_SHARE * np.isfinite(cube[0] + pair.before.cube[0]).sum():
            break
        if place := free_place(SIDES[turn % len(SIDES)], ground):
            is_other = (codes != ground[place][0]) & (counts >= len(place[0]))
            code = random.choice(codes[is_other])
            plant(*place, has_data & (after.reference == code), code)
    wanted = changed.sum() + FELLED_SHARE * changed.size
    while felled and changed.sum() < wanted:
        side = random.choice([5, 7, 9])
        if place := free_place(side, (after.heights > 5).astype("uint8")):
            rows, cols = place
            inside = np.hypot(rows - rows.mean(), cols - cols.mean()) < side / 2
            plant(rows[inside], cols[inside], after.heights < 0.5, 0)
    return replace(pair, after=Date(cube, reference, heights), changed=changed)
