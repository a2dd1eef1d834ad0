"""What Dask costs for each tile, and how fast the calling process can write results.

python benchmarks/cluster.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.classes import Classes
from qiemamba.mapping.cluster import Cluster
from qiemamba.mapping.writing.writer import Layout, geotiff

SIDE, TILES = 400, 400


def ready_made(tile: np.ndarray, _: object) -> np.ndarray:
    return tile


def main() -> None:
    patches = np.random.default_rng(0).integers(1, 9, (1, SIDE // 4, SIDE // 4), "uint8")
    tile = patches.repeat(4, axis=1).repeat(4, axis=2)
    times = [time.perf_counter() for _ in Cluster(2).map(ready_made, tile, range(TILES), "tiles")]
    print(
        f"Dask: {1000 * (times[-1] - times[99]) / (TILES - 100):.1f} ms a tile of {SIDE} x {SIDE}"
    )
    grid, started = Grid(20 * SIDE, 20 * SIDE), time.perf_counter()
    layout = Layout.of("map", Classes.from_codes(range(1, 9)))
    with (
        tempfile.TemporaryDirectory() as folder,
        geotiff(Path(folder, "a.tif"), Tile("", grid), layout) as sink,
    ):
        for window in grid.window.pieces(SIDE, SIDE):
            sink.write(window, tile)
    print(f"Writing: {1000 * (time.perf_counter() - started) / TILES:.1f} ms a tile")


if __name__ == "__main__":
    main()
