"""`finish`: clean a class map, change its legend, and deliver it as rasters or polygons."""

import os
import re
from pathlib import Path

from qiemamba.api.arguments import check_min_area
from qiemamba.call import one_call
from qiemamba.errors import InputError, OutputError
from qiemamba.finishing.as_polygons import Polygons, write_polygons
from qiemamba.finishing.as_rasters import in_memory, write_rasters
from qiemamba.finishing.finished import Finisher
from qiemamba.finishing.reclassing import Reclassing
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.columns import GEOPACKAGE
from qiemamba.formats.source import FrameInput, Source
from qiemamba.mapping.maps import Map, MapInput
from qiemamba.mapping.writing.destinations import GEOTIFFS

FORMAT_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{1,6}")  # so that "maps_v1.2" is still a folder


@one_call()
def finish(
    map: MapInput,
    out: AnyPath | None = None,
    *,
    min_area: float | None = None,
    legend: FrameInput | None = None,
    overwrite: bool = False,
) -> Map | Polygons:
    """Change a map's legend, merge its small patches, and deliver it as rasters or polygons.

    Parameters
    ----------
    out
        A GeoTIFF, a folder, or a GeoPackage for polygons. Without it the map stays in memory.
    min_area
        In square metres. Smaller patches join their neighbours, after the legend is applied.
    legend
        A table of `class`, `name` and `colour`. Classes of one name merge.
    map, overwrite
        See `help(qiemamba)`.

    Returns
    -------
    Map, or Polygons for a GeoPackage

    Examples
    --------
    >>> cover = qiemamba.finish(mapped, min_area=20, legend="demo/simulated_legend.csv")
    >>> "Tree" in cover.classes.names
    True
    """
    min_area = float(min_area or 0)
    check_min_area(min_area)
    as_polygons = out is not None and _format_of(os.fspath(out)) == GEOPACKAGE
    mapped = Map.open(map)
    first = mapped.rasters["map"][0]
    if (min_area or as_polygons) and not first.grid.placed:
        raise InputError(
            f"{first.name} has no georeferencing, which areas and polygons need. "
            "Georeference it, or write a raster with only a --legend."
        )
    classes = mapped.classes
    reclassing = Reclassing.none(classes) if legend is None else Reclassing.read(legend, classes)
    finisher = Finisher(mapped, reclassing, min_area)
    if out is None:
        return in_memory(finisher)
    if as_polygons:
        return write_polygons(finisher, Path(out), overwrite)
    source = None if isinstance(map, Map) else Source.of(map)
    return write_rasters(finisher, source, os.fspath(out), overwrite)


def names_a_file(out: str) -> bool:
    is_folder = os.path.isdir(out) or out.endswith(("/", os.sep))
    return not is_folder and bool(FORMAT_SUFFIX.fullmatch(Path(out).suffix.lower()))


def _format_of(out: str) -> str | None:
    """The suffix of a file to write. None for a folder."""
    suffix = Path(out).suffix.lower()
    if not names_a_file(out):
        return None
    if suffix not in (*GEOTIFFS, GEOPACKAGE):
        raise OutputError(
            f"{out} ends in {suffix}, which finish does not write. Give a name that ends in .tif "
            "for a raster, in .gpkg for polygons, or in / for a folder of rasters."
        )
    return suffix
