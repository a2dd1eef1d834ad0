"""The commands that turn a map into what was ordered."""

from typing import Annotated

from typer import Argument, Option

import qiemamba
from qiemamba.cli import options as o


def finish(
    map: Annotated[str, Argument(help=f"The class map: {o.FILES}.")],
    out: Annotated[str, Option(help="A GeoTIFF, a folder of them, or a .gpkg for polygons.")],
    min_area: Annotated[
        float | None, Option(help="Smaller patches join their neighbours. In square metres.")
    ] = None,
    legend: Annotated[
        str | None, Option(help="A table of class, name and colour. Classes of one name merge.")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Clean a map, change its legend, and write it as a raster or as polygons."""
    result = qiemamba.finish(map, out, min_area=min_area, legend=legend, overwrite=overwrite)
    print(result.summary(), f"Map: {out}", sep="\n")
