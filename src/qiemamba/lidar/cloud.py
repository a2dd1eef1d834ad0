"""Point clouds as a layer on the cubes' grids."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from affine import Affine

from qiemamba.errors import InputError
from qiemamba.geo.crs import ground_steps, metres_per_unit
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Layer, no_overlap
from qiemamba.geo.raster import Raster
from qiemamba.lidar.cached import Entry, Part
from qiemamba.lidar.cells import joined
from qiemamba.lidar.ground import GROUND_REACH
from qiemamba.lidar.las import Cloud, no_points
from qiemamba.lidar.rasterise import BANDS, Request
from qiemamba.lidar.structure import BINS, FEATURES
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.wording import counted

CONTEXT = GROUND_REACH + 48  # cells around a tile that its ground model and halo can read


def on_tiles(clouds: Sequence[Cloud], tiles: Sequence[Tile], dtm: Layer | None) -> Layer:
    """The features around every tile."""
    lattices: dict[Grid, dict[int, Window]] = {}
    for index, tile in enumerate(tiles):
        cells = _cells(tile.grid)
        lattice = next((known for known in lattices if known.aligned(cells)), cells)
        lattices.setdefault(lattice, {})[index] = lattice.footprint(cells)
    rasters, touched = {}, False
    for lattice, places in lattices.items():
        read = tuple(place.grown(CONTEXT) for place in places.values())
        entry = _entry(Request(tuple(clouds), lattice, read, dtm))
        extents = list(filter(None, entry.outcome.extents))
        for index, place in places.items():
            rasters[index] = _raster(entry, place)
            touched = touched or any(map(place.overlap, extents))
    if not touched:
        raise _why_not(entry, tiles)
    return Layer([rasters[index] for index in range(len(tiles))], alone=True)


def on_own_tiles(clouds: Sequence[Cloud], dtm: Layer | None) -> tuple[list[Tile], Layer]:
    """For a scene without a cube: one tile of 1 m pixels for each cloud, and its features."""
    plane = _metre_plane(clouds[0].grid)
    entry = _entry(Request(tuple(clouds), plane, (), dtm))
    places = {cloud.name: at for cloud, at in zip(clouds, entry.outcome.extents, strict=True) if at}
    if not places:
        raise no_points(clouds[0].name)
    tiles = [Tile(name, plane.part(place)) for name, place in places.items()]
    return tiles, Layer([_raster(entry, place) for place in places.values()], alone=True)


def _metre_plane(place: Grid) -> Grid:
    """Cells of a metre on the ground, to a hundredth, so that neighbouring clouds share them."""
    unit = metres_per_unit(place.crs)
    stretch = np.divide(ground_steps(place.crs, *place.xy(0.5, 0.5)), unit).round(2).clip(0.01)
    across, down = (1 / (unit * stretch)).tolist()
    return Grid(1, 1, Affine.scale(across, -down), place.crs, placed=True)


def _entry(request: Request) -> Entry:
    entry = Entry(request)
    if entry.outcome.ground_was_estimated:
        note("Some of the cloud has no ground class, so its ground was estimated.")
    if strays := entry.outcome.strays:
        leave_out("strays far above all around them, such as birds", [counted(strays, "return")])
    return entry


def with_plain_points(layer: Layer) -> Layer:
    """The layer from each point's own z, strays included, as models of formats 1 to 3 read it."""

    @cache
    def plain(entry: Entry) -> Entry:
        clouds = tuple(replace(cloud, height_field=None) for cloud in entry.request.clouds)
        would_differ = entry.outcome.strays or entry.outcome.ground_was_estimated
        if clouds == entry.request.clouds and not would_differ:
            return entry
        return Entry(replace(entry.request, clouds=clouds, is_plain=True))

    parts = [(raster, cast(Part, raster.store)) for raster in layer.rasters]
    rasters = [replace(raster, store=Part(plain(part.entry), part.place)) for raster, part in parts]
    return Layer(rasters, alone=True)


def return_counts(layer: Layer) -> Layer:
    """For a layer of features, each cell's returns in each bin of height above ground."""

    def counts(raster: Raster) -> Raster:
        store = replace(cast(Part, raster.store), product="counts")
        return replace(raster, store=store, count=BINS, dtype="uint16", selection=None)

    return Layer(list(map(counts, layer.rasters)))


def _raster(entry: Entry, place: Window) -> Raster:
    request, around = entry.request, place.grown(CONTEXT)
    return Raster(
        request.clouds[0].name,
        request.lattice.part(around),
        Part(entry, around),
        len(BANDS),
        "float32",
        selection=tuple(range(len(FEATURES))),
        files=request.files,
    )


def _why_not(entry: Entry, tiles: Sequence[Tile]) -> InputError:
    """Why no point lies on any tile."""
    lattice = entry.request.lattice
    found = [
        replace(cloud, stored=lattice.part(extent)) if extent else cloud
        for cloud, extent in zip(entry.request.clouds, entry.outcome.extents, strict=True)
    ]
    for cloud in found:
        if any(tile.grid.footprint(cloud.grid).overlap(tile.grid.window) for tile in tiles):
            return no_points(cloud.name)
    return no_overlap(found[0], tiles[0])


def _cells(grid: Grid) -> Grid:
    """The grid itself, or its pixels joined or divided into cells of about a metre."""
    size = grid.pixel_m or 1
    return grid.finer(round(size / 2)) if size > 3 else joined(grid, round(1 / size))
