"""Point clouds as a layer on the cubes' grids, kept in a cache on disk."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from affine import Affine
from filelock import FileLock

from qiemamba.cache import cache_folder, digest, stamp
from qiemamba.geo.grid import Grid, Tile, Window, metres_per_unit
from qiemamba.geo.layer import Layer, no_overlap
from qiemamba.geo.raster import Raster
from qiemamba.guard import finished
from qiemamba.lidar.blocks import SIDE, Blocks, Key, Part, block_keys
from qiemamba.lidar.ground import GROUND_REACH
from qiemamba.lidar.las import Cloud
from qiemamba.lidar.rasterise import BANDS, Rasteriser
from qiemamba.lidar.structure import FEATURES, RECIPE
from qiemamba.progress import note

CONTEXT = GROUND_REACH + 48  # cells around a tile that its ground model and halo can read


def metre_tiles(clouds: Sequence[Cloud]) -> list[Tile]:
    """One tile of 1 m pixels for each cloud, for scenes without a cube."""
    crs = clouds[0].grid.crs
    size = 1 / metres_per_unit(crs)
    plane = Grid(1, 1, Affine.scale(size, -size), crs, placed=True)
    return [Tile(cloud.name, plane.part(plane.footprint(cloud.grid))) for cloud in clouds]


def cloud_layer(clouds: Sequence[Cloud], tiles: Sequence[Tile], dtm: Layer | None) -> Layer:
    """FEATURES for every tile. Each raster's last band, not selected, is the ground model."""
    if not any(_touches(tile.grid, cloud) for tile in tiles for cloud in clouds):
        raise no_overlap(clouds[0], tiles[0])
    lattices: dict[Grid, dict[int, Window]] = {}
    for index, tile in enumerate(tiles):
        cells = _cells(tile.grid)
        lattice = next((known for known in lattices if known.aligned(cells)), cells)
        lattices.setdefault(lattice, {})[index] = lattice.footprint(cells).grown(CONTEXT)
    rasters = {}
    for lattice, places in lattices.items():
        blocks = _cached(clouds, lattice, {k for p in places.values() for k in block_keys(p)}, dtm)
        for index, place in places.items():
            rasters[index] = Raster(
                clouds[0].name,
                lattice.part(place),
                Part(blocks, place),
                len(BANDS),
                "float32",
                selection=tuple(range(len(FEATURES))),
            )
    return Layer([rasters[index] for index in range(len(tiles))], alone=True)


def _touches(grid: Grid, cloud: Cloud) -> bool:
    return grid.footprint(cloud.grid).overlap(grid.window) is not None


def _cells(grid: Grid) -> Grid:
    """The grid itself, or its pixels joined or divided into cells of about a metre."""
    size = grid.pixel_m or 1
    if size > 3:
        return grid.finer(round(size / 2))
    joined = max(round(1 / size), 1)
    row, col = (round(at + 0.01) % joined for at in grid.pixels(0, 0, None))
    corner = Window(row - joined, col - joined, grid.rows + joined, grid.cols + joined)
    return grid.part(corner).finer(1 / joined) if joined > 1 else grid


def _cached(clouds: Sequence[Cloud], lattice: Grid, keys: set[Key], dtm: Layer | None) -> Blocks:
    places = {cloud: lattice.footprint(cloud.grid) for cloud in clouds}
    rows, cols = np.array(sorted(keys)).T * SIDE
    near = {
        cloud: at
        for cloud, at in places.items()
        if np.any(
            (rows < at.row + at.rows) & (at.row < rows + SIDE)
            & (cols < at.col + at.cols) & (at.col < cols + SIDE)
        )
    }  # fmt: skip
    files = [(cloud, stamp(Path(cloud.name))) for cloud in near]
    folder = cache_folder() / "clouds" / digest(RECIPE, lattice, sorted(keys), files, dtm)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with finished(folder) as partial:
                Rasteriser(partial, lattice, near, dtm).run(keys)
    if (folder / "estimated").exists():
        note("Some of the cloud has no ground class, so its ground was estimated.")
    return Blocks(folder, len(BANDS))
