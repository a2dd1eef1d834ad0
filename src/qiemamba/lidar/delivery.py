"""LiDAR as delivered, rasters or point clouds, to one layer in metres."""

from collections.abc import Sequence
from dataclasses import replace

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import RASTERS, apart, open_rasters, paired, with_crs
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.units import in_metres
from qiemamba.geo.grid import Tile
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster

CLOUDS = {".las", ".laz"}
COARSEST_CELL_M = 1.5


def _is_cloud(source: Source) -> bool:
    if source.in_memory:
        return False
    kinds = {file.suffix in CLOUDS for file in source.entries(RASTERS | CLOUDS)}
    if len(kinds) > 1:
        raise InputError(
            f"{source} holds both point clouds and rasters. Choose with a glob, such as '*.laz'."
        )
    return kinds.pop()


def peek_shapes(source: Source) -> set[tuple[int, int]]:
    rasters = [] if _is_cloud(source) else open_rasters(source, Expected("LiDAR"))
    return {raster.stored.shape for raster in rasters}


def open_lidar(source: Source, cubes: Sequence[Raster]) -> tuple[Sequence[Tile], Layer, str | None]:
    """The scene's tiles, the LiDAR layer, and the recipe if it came from points."""
    if _is_cloud(source):
        return _open_clouds(source, cubes)
    rasters = open_rasters(source, Expected("LiDAR", {cube.stored.shape for cube in cubes}))
    rasters = [in_metres(raster, source.use("z_unit")) for raster in rasters]
    layer = Layer(paired(rasters, cubes) if cubes else apart(rasters))
    cubes = with_crs(cubes, layer.rasters[0].grid.crs)
    layer.require_overlap(cubes or layer.rasters)
    return cubes or layer.rasters, layer, None


def canopy_layer(source: Source, layer: Layer, recipe: str | None) -> Layer:
    """The one band of an opened `layer` that shows crowns best, to be read on any grid."""
    if not recipe:
        return Layer([replace(raster, selection=raster.bands[:1]) for raster in layer.rasters])
    if (layer.rasters[0].grid.pixel_m or 1) > COARSEST_CELL_M:  # to suit a coarse cube
        layer = open_lidar(source, [])[1]
    return Layer([replace(raster, selection=(raster.count - 1,)) for raster in layer.rasters])


def _open_clouds(source: Source, cubes: Sequence[Raster]) -> tuple[Sequence[Tile], Layer, str]:
    from qiemamba.lidar.cloud import on_own_tiles, on_tiles
    from qiemamba.lidar.las import open_clouds
    from qiemamba.lidar.structure import RECIPE

    if cubes and not cubes[0].grid.placed:
        raise InputError(
            f"{cubes[0].name} has no georeferencing, so the points of {source} cannot be placed "
            "on it. Give a georeferenced cube, or a LiDAR raster of the same shape."
        )
    clouds = open_clouds(source.entries(CLOUDS), source, cubes[0].grid.crs if cubes else None)
    cubes = with_crs(cubes, clouds[0].grid.crs)
    terrain = _terrain(source, cubes or clouds) if source.dtm else None
    if cubes:
        return cubes, on_tiles(clouds, cubes, terrain), RECIPE
    return *on_own_tiles(clouds, terrain), RECIPE


def _terrain(source: Source, tiles: Sequence[Tile]) -> Layer:
    """The ground model of #dtm=. The cloud's #z-unit counts only where it states no unit itself."""
    with open_input(source.use("dtm"), "a ground model") as dtm:
        rasters, unit = open_rasters(dtm, Expected("LiDAR")), dtm.use("z_unit")
    rasters = [in_metres(raster, unit, otherwise=source.z_unit) for raster in rasters]
    terrain = Layer(paired(rasters, tiles))
    terrain.require_overlap(tiles)
    return terrain
