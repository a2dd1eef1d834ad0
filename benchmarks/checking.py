"""Time and memory of `sample` and `evaluate`, as whole processes, on simulated maps. Linux only.

    python benchmarks/checking.py [--megapixels 4 40]

The peer reads the map a window at a time and counts its classes, which is the least they can do.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window

from qiemamba.formats.columns import write_layer

CRS, WEST, NORTH = "EPSG:32617", 500_000, 4_000_000
CLASSES, PATCH = 8, 10
COMMAND = sys.executable, "-m", "qiemamba"
PEER = """import sys, numpy, rasterio
with rasterio.open(sys.argv[1]) as file:
    for _, window in file.block_windows():
        numpy.bincount(file.read(1, window=window).ravel())"""


def write_classes(path: Path, side: int, speckle: float) -> Path:
    """The same square patches for any `speckle`, which is the share of pixels drawn anew."""
    patches, noise = np.random.default_rng(0), np.random.default_rng(1)
    place, strip = Affine(1, 0, WEST, 0, -1, NORTH), 256 * PATCH
    options = {"nodata": 0, "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", side, side, 1, CRS, place, "uint8", **options) as file:
        for top in range(0, side, strip):
            codes = patches.integers(1, CLASSES + 1, (256, side // PATCH + 1), "uint8")
            codes = codes.repeat(PATCH, 0).repeat(PATCH, 1)[: side - top, :side]
            wrong = noise.random(codes.shape, "float32") < speckle
            codes[wrong] = noise.integers(1, CLASSES + 1, wrong.sum())
            file.write(codes, 1, window=Window(0, top, side, len(codes)))
    return path


def write_vectors(folder: Path, side: int) -> tuple[Path, Path]:
    """100 zones that fill the map, and 100,000 scattered points."""
    random, frame = np.random.default_rng(0), shapely.box(WEST, NORTH - side, WEST + side, NORTH)
    points = shapely.points(random.uniform(0, side, (100_000, 2)) * (1, -1) + (WEST, NORTH))
    cells = shapely.voronoi_polygons(shapely.multipoints(points[:100]), extend_to=frame)
    zones = shapely.intersection(shapely.get_parts(cells), frame)
    write_layer(folder / "zones.gpkg", "zones", zones, {"id": np.arange(100)}, CRS)
    classes = {"class": random.integers(1, CLASSES + 1, len(points))}
    write_layer(folder / "points.gpkg", "points", points, classes, CRS)
    return folder / "zones.gpkg", folder / "points.gpkg"


def measured(*line: object) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the peak memory in MB."""
    started = time.perf_counter()
    timed = ["time", "-f", "%U %S %M", *map(str, line)]
    done = subprocess.run(timed, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return time.perf_counter() - started, user + system, kilobytes / 1024


def measure(megapixels: float, folder: Path) -> None:
    side = round((megapixels * 1e6) ** 0.5)
    mapped = write_classes(folder / "map.tif", side, 0.1)
    truth = write_classes(folder / "truth.tif", side, 0)
    zones, points = write_vectors(folder, side)
    evaluate = *COMMAND, "evaluate", mapped
    lines = {
        "Reading and counting": (sys.executable, "-c", PEER, mapped),
        "`sample`": (*COMMAND, "sample", mapped, "--count", 1000, "--out", folder / "s.gpkg"),
        "`evaluate`": evaluate,
        "with 100 zones and a report": (*evaluate, "--zones", zones, "--report", folder / "r.html"),
        "with 100,000 points": (*evaluate, "--labels", points),
        "with a wall-to-wall raster": (*evaluate, "--labels", truth),
        "with wall-to-wall polygons": (*evaluate, "--labels", zones, "--label-field", "id"),
    }
    for name, line in lines.items():
        clock, cpu, memory = measured(*line)
        print(f"| {megapixels:g} | {name} | {clock:.1f} | {cpu:.1f} | {memory:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", nargs="+", type=float, default=[4, 40])
    sizes = parser.parse_args().megapixels
    print("| M pixels | Work | s | CPU s | MB |\n" + "| --- " * 5 + "|")
    for megapixels in sizes:
        with tempfile.TemporaryDirectory() as folder:
            measure(megapixels, Path(folder))


if __name__ == "__main__":
    main()
