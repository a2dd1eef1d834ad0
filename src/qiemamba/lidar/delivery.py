"""LiDAR as delivered, rasters or point clouds, to one layer in metres."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import RASTERS, apart, open_rasters, paired, with_crs
from qiemamba.formats.source import Source, open_input
from qiemamba.formats.units import in_metres
from qiemamba.geo.band_names import in_order_of, names_of
from qiemamba.geo.grid import Tile
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.lidar.height_kind import ABOVE_GROUND, first_band
from qiemamba.lidar.height_models import (
    ground_bands,
    ground_files_beside,
    misfit_of,
    named_kind,
    refuse_rival_heights,
    sorted_products,
    with_heights_first,
)
from qiemamba.lidar.terrain import above_ground
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.wording import listed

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
    layer = Layer(_open_heights(source, cubes))
    cubes = with_crs(cubes, layer.rasters[0].grid.crs)
    layer.require_overlap(cubes or layer.rasters)
    return cubes or layer.rasters, layer, None


def _open_heights(source: Source, cubes: Sequence[Raster]) -> list[Raster]:
    """The tiles of heights. A surface model that has a ground model is read as height above it."""
    expected = Expected("LiDAR", {cube.stored.shape for cube in cubes})
    metres = partial(in_metres, z_unit=source.use("z_unit"))
    rasters = open_rasters(source, expected)
    if not source.bands:
        rasters = list(map(with_heights_first, rasters))
    rasters, ground = sorted_products(rasters, metres)
    rasters = [in_order_of(names_of(rasters[0]), raster) for raster in rasters]
    rasters = paired(rasters, cubes) if cubes else apart(rasters)
    refuse_rival_heights(rasters)
    canopies = {raster.name for raster in rasters if named_kind(raster) == ABOVE_GROUND}
    surfaces = [raster for raster in rasters if raster.name not in canopies] or rasters
    model: Layer | None
    if source.dtm:
        model = _required(_named_ground(source, surfaces), surfaces)
    elif ground:
        model = _required(first_band(paired(ground, surfaces)), surfaces)
    elif canopies or not (model := _found_ground(source, surfaces)):
        return rasters
    note(f"Heights are those of the surface model above {_shown(model)}.")
    levelled = {raster.name: raster for raster in above_ground(surfaces, model)}
    return [levelled.get(raster.name, raster) for raster in rasters]


def _required(model: Layer, surfaces: Sequence[Raster]) -> Layer:
    """The ground model that the user gave. Stops if it does not fit the surface models."""
    if why := misfit_of(surfaces, model):
        raise InputError(
            f"{model.rasters[0].name} is not the ground of {surfaces[0].name}: {why}. Check that "
            "the first is a ground model and the second a surface model, and that they share a "
            "unit and a vertical datum. Or give the surface or canopy model alone."
        )
    return model


def _found_ground(source: Source, surfaces: Sequence[Raster]) -> Layer | None:
    """A ground model in a band of the surface models, or in files beside them, if it fits."""
    try:
        ground = ground_bands(surfaces) or _ground_beside(source, surfaces)
        why = misfit_of(surfaces, first_band(ground)) if ground else None
    except InputError as error:  # the user did not ask for it, so it must not stop the call
        note(f"Left out a ground model beside {source}. {error}")
        return None
    if why:
        leave_out(f"a ground model that does not fit, as {why}", [_shown(first_band(ground))])
    return first_band(ground) if ground and not why else None


def _ground_beside(source: Source, surfaces: Sequence[Raster]) -> list[Raster]:
    """Open the ground models beside the surface models, with the same hints on their numbers."""
    names = [file.name for file in ground_files_beside(surfaces)]
    if not names:
        return []
    beside = Source(names, crs=source.crs, nodata=source.nodata, scale=source.scale)
    rasters = open_rasters(beside, Expected("LiDAR"))
    return paired([in_metres(raster, source.z_unit) for raster in rasters], surfaces)


def _shown(model: Layer) -> str:
    return listed([PurePath(raster.name).name for raster in model.rasters], most=2)


def canopy_layer(source: Source, layer: Layer, recipe: str | None) -> Layer:
    """The one band of an opened `layer` that shows crowns best, to be read on any grid."""
    if not recipe:
        return first_band(layer.rasters)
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
    terrain = _named_ground(source, cubes or clouds) if source.dtm else None
    tiles: Sequence[Tile] = cubes
    if cubes:
        layer = on_tiles(clouds, cubes, terrain)
    else:
        tiles, layer = on_own_tiles(clouds, terrain)
    if clouds[0].states_unit:
        layer = Layer([replace(r, units=("m",) * r.count) for r in layer.rasters], alone=True)
    return tiles, layer, RECIPE


def _named_ground(source: Source, tiles: Sequence[Tile]) -> Layer:
    """The ground model of #dtm=. The source's #z-unit counts only where it states no unit."""
    with open_input(source.use("dtm"), "a ground model") as dtm:
        rasters, unit = open_rasters(dtm, Expected("LiDAR")), dtm.use("z_unit")
    rasters = [in_metres(raster, unit, otherwise=source.z_unit) for raster in rasters]
    terrain = first_band(paired(rasters, tiles))
    terrain.require_overlap(tiles)
    return terrain
