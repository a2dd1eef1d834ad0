"""Large scenes in every layout, tiled from the real IDTReeS plots, and simulated labels."""

import math
from functools import cache
from pathlib import Path

import h5py
import laspy
import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine

from qiemamba.formats.columns import write_layer
from qiemamba.labels.reading import read_labels
from qiemamba.scene.scene import Scene

CRS, X, Y, PLOT = "EPSG:32617", 400_000, 3_300_000, 20
TRANSFORM = Affine(1, 0, X, 0, -1, Y)
DEFLATE = {"compress": "deflate", "predictor": 2, "zlevel": 1}
LAYOUTS = {
    "striped": {},
    "band-striped": {"interleave": "band"},
    "tiled": {"tiled": True},
    "compressed": {"tiled": True, **DEFLATE},
    "compressed-512": {"tiled": True, "blockxsize": 512, "blockysize": 512, **DEFLATE},
    "compressed-strips": DEFLATE,
    "wide-strips": DEFLATE,
    **{order: {"driver": "ENVI", "interleave": order} for order in ("bsq", "bil", "bip")},
}
WIDE_PLOTS = 410  # across the layout of wide strips: 8,200 pixels
NEON_LAYOUTS = {
    "neon": {},
    "neon-compressed": {"chunks": (100, 23, 27), "compression": "gzip", "compression_opts": 1},
}
LABELLED_SHARE = 0.0063  # of the plots, which is about 63 in 4 M pixels
CLASSES, PATCH, POINTS, CROWNS, ZONES = 8, 10, 50_000, 300, 100  # of the simulated labels


def is_compressed(layout: str) -> bool:
    return bool({"compress", "compression"} & (LAYOUTS | NEON_LAYOUTS).get(layout, {}).keys())


def plots_a_side(megapixels: float) -> int:
    return round(math.sqrt(megapixels * 1e6) / PLOT)


@cache
def plots(data: Path, bands: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cubes, heights and class codes, each (plots, bands, 20, 20)."""
    scene = Scene.open(data / "idtrees/hsi", data / "idtrees/chm")
    window, picks = scene.tiles[0].grid.window, np.linspace(0, 368, bands).round().astype(int)
    cubes = np.stack([cube.read(window)[picks] for cube in scene.cubes])
    heights = np.stack([scene.read(tile, window).lidar for tile in range(len(cubes))])
    labels, codes = read_labels(data / "idtrees/crowns.gpkg", scene.tiles, "taxon"), 0 * heights
    codes[labels.tile, 0, labels.row, labels.col] = labels.target + 1
    return cubes, heights, codes.astype("uint8")


def mosaic(stack: np.ndarray, choice: np.ndarray) -> np.ndarray:
    rows, cols = choice.shape
    return stack[choice].transpose(2, 0, 3, 1, 4).reshape(-1, rows * PLOT, cols * PLOT)


def write(path: Path, stack: np.ndarray, choice: np.ndarray, at=(0, 0), **options) -> Path:
    rows, cols = np.multiply(choice.shape, PLOT).tolist()
    layout = cols, rows, stack.shape[1], CRS, TRANSFORM @ Affine.translation(*at[::-1]), stack.dtype
    with rasterio.open(path, "w", options.pop("driver", "GTiff"), *layout, **options) as dataset:
        for top in range(0, rows, 256):
            part = mosaic(stack, choice[top // PLOT : (top + 256) // PLOT + 1])[:, top % PLOT :][
                :, :256
            ]
            dataset.write(part, window=((top, top + part.shape[1]), (0, cols)))
    return path


def write_neon(path: Path, stack: np.ndarray, choice: np.ndarray, **options) -> Path:
    with h5py.File(path, "w") as file:
        group, shape = file.create_group("SITE/Reflectance"), np.multiply(choice.shape, PLOT)
        cube = group.create_dataset("Reflectance_Data", (*shape, stack.shape[1]), "i2", **options)
        cube.attrs.update(Data_Ignore_Value=-9999.0, Scale_Factor=1.0)
        for row in range(0, len(choice), 5):
            part = mosaic(stack, choice[row : row + 5])
            cube[row * PLOT : (row + 5) * PLOT] = part.transpose(1, 2, 0)
        group["Metadata/Coordinate_System/Map_Info"] = f"UTM, 1, 1, {X}, {Y}, 1, 1"
        group["Metadata/Coordinate_System/EPSG Code"] = "32617"
    return path


def write_cloud(path: Path, data: Path, choice: np.ndarray) -> Path:
    """Each plot's own points, levelled so that the ground runs on from plot to plot."""
    clouds = []
    for plot in sorted((data / "idtrees/hsi").iterdir()):
        points = laspy.read(data / f"idtrees/las/{plot.stem}.las")
        with rasterio.open(plot) as cube:
            x, y = np.asarray(points.x) - cube.bounds.left, np.asarray(points.y) - cube.bounds.top
        kind, z = np.asarray(points.classification), np.asarray(points.z)
        clouds.append(np.stack([x, y, z - np.median(z[kind == 2]) + 100, kind]))
    header = laspy.LasHeader(point_format=1, version="1.2")
    header.offsets, header.scales = [X, Y, 0], [0.01] * 3
    header.add_crs(pyproj.CRS(CRS))
    with laspy.open(path, "w", header=header) as writer:
        for row, line in enumerate(choice):
            parts = [
                clouds[p] + [[X + c * PLOT], [Y - row * PLOT], [0], [0]] for c, p in enumerate(line)
            ]
            x, y, z, kind = np.concatenate(parts, axis=1)
            record = laspy.ScaleAwarePointRecord.zeros(len(x), header=header)
            record.x, record.y, record.z, record.classification = x, y, z, kind.astype("uint8")
            writer.write_points(record)
    return path


def write_training(folder: Path, data: Path, bands: int) -> None:
    """All 63 plots once, side by side: cube, heights, labels and points."""
    choice = np.arange(63).reshape(7, 9)
    for name, stack in zip(("hsi", "chm", "labels"), plots(data, bands), strict=True):
        write(folder / f"{name}.tif", stack, choice)
    write(folder / "labels-16.tif", codes_of(data, bands, 16), choice)
    write_cloud(folder / "c.laz", data, choice)


def codes_of(data: Path, bands: int, classes: int) -> np.ndarray:
    """The plots' 8 taxa or, for 16 classes, each of them split at its median height."""
    _, heights, codes = plots(data, bands)
    medians = [np.median(heights[codes == code]) for code in range(CLASSES + 1)]
    is_split = (classes > CLASSES) & (codes > 0) & (heights > np.take(medians, codes))
    return np.where(is_split, codes + CLASSES, codes)


def _random_plots(megapixels: float, across: int | None = None) -> np.ndarray:
    side = plots_a_side(megapixels)
    shape = math.ceil(side**2 / (across or side)), across or side
    return np.random.default_rng(0).integers(63, size=shape)


def write_later_scene(folder: Path, data: Path, megapixels: float) -> None:
    """A simulated second date of the plain scene: other gains and noise, and 3% other plots."""
    cubes, heights, _ = plots(data, 144)
    random, first = np.random.default_rng(1), _random_plots(megapixels)
    second = np.where(random.random(first.shape) < 0.03, np.roll(first, 1), first)
    gains = np.linspace(1.2, 0.9, 144)[:, None, None]
    later = (cubes * gains * random.normal(1, 0.03, cubes.shape)).astype(cubes.dtype)
    write(folder / "hsi.tif", later, second)
    write(folder / "chm.tif", heights, second)


def write_real_labels(folder: Path, data: Path, megapixels: float) -> None:
    """On scattered plots of the plain scene: their crowns' taxa, and their mean heights."""
    _, heights, codes = plots(data, 144)
    choice, random = _random_plots(megapixels), np.random.default_rng(1)
    is_labelled = random.random(choice.shape) < LABELLED_SHARE
    with_blank = np.concatenate([codes, np.zeros_like(codes[:1])])
    write(folder / "crowns.tif", with_blank, np.where(is_labelled, choice, -1), compress="deflate")
    row, col = PLOT * np.argwhere(is_labelled).T
    squares = shapely.box(X + col, Y - row - PLOT, X + col + PLOT, Y - row)
    means = {"height": heights.mean(axis=(1, 2, 3))[choice[is_labelled]]}
    write_layer(folder / "plots.gpkg", "plots", squares, means, CRS)


def write_scene(folder: Path, data: Path, megapixels: float, bands: int, layout: str):
    """A scene of plots in random order: the cube, and the LiDAR."""
    cubes, heights, _ = plots(data, bands)
    side = plots_a_side(megapixels)
    choice = _random_plots(megapixels, WIDE_PLOTS if layout == "wide-strips" else None)
    if layout == "small-tiles":  # of 60 x 60 pixels, which touch
        for name, stack in (("hsi", cubes), ("chm", heights)):
            (folder / name).mkdir()
            for row, col in 3 * np.argwhere(np.ones((side // 3, side // 3))):
                part, at = choice[row : row + 3, col : col + 3], (row * PLOT, col * PLOT)
                write(folder / name / f"{row}_{col}.tif", stack, part, at)
        return folder / "hsi", folder / "chm"
    lidar = write(folder / "chm.tif", heights, choice)
    if layout in NEON_LAYOUTS:
        return write_neon(folder / "hsi.h5", cubes, choice, **NEON_LAYOUTS[layout]), lidar
    if layout == "points":
        return write(folder / "hsi.tif", cubes, choice), write_cloud(folder / "c.laz", data, choice)
    name = "hsi.img" if "driver" in LAYOUTS[layout] else "hsi.tif"
    return write(folder / name, cubes, choice, **LAYOUTS[layout]), lidar


def write_labels(folder: Path, megapixels: float) -> None:
    """Classes in square patches and a speckled map of them; and zones, points and crowns."""
    side, random = plots_a_side(megapixels) * PLOT, np.random.default_rng(0)
    patches = random.integers(1, CLASSES + 1, (side // PATCH,) * 2, "uint8")
    truth = patches.repeat(PATCH, axis=0).repeat(PATCH, axis=1)
    wrong = random.random(truth.shape, "float32") < 0.1
    mapped = np.where(wrong, random.integers(1, CLASSES + 1, truth.shape, "uint8"), truth)
    layout, options = (side, side, 1, CRS, TRANSFORM, "uint8", 0), {"compress": "deflate"}
    for name, codes in (("truth", truth), ("map", mapped)):
        with rasterio.open(
            folder / f"{name}.tif", "w", "GTiff", *layout, tiled=True, **options
        ) as file:
            file.write(codes, 1)

    points = shapely.points(random.uniform(0, side, (POINTS, 2)) * (1, -1) + (X, Y))
    frame = shapely.box(X, Y - side, X + side, Y)
    cells = shapely.voronoi_polygons(shapely.multipoints(points[:ZONES]), extend_to=frame)
    zones = shapely.intersection(shapely.get_parts(cells), frame)
    write_layer(folder / "zones.gpkg", "zones", zones, {"id": np.arange(ZONES)}, CRS)
    for name, shapes in (("points", points), ("crowns", shapely.buffer(points[:CROWNS], 3))):
        classes = {"class": random.integers(1, CLASSES + 1, len(shapes))}
        write_layer(folder / f"{name}.gpkg", name, shapes, classes, CRS)
