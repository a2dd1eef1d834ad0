"""`qiemamba finish`."""

from typing import Annotated

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def finish(
    map: o.ClassMap,
    out: Annotated[
        str, o.option("MAP.tif|.gpkg", "A GeoTIFF, a folder of them, or a .gpkg for polygons.")
    ],
    min_area: Annotated[
        float | None,
        o.option("M2", "Smaller patches join their neighbours. In square metres."),
    ] = None,
    legend: Annotated[
        str | None,
        o.option("TABLE", "A table of class, name and colour. Classes of one name merge."),
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Clean a map, change its legend, and write it as a raster or as polygons."""
    result = qiemamba.finish(map, out, min_area=min_area, legend=legend, overwrite=overwrite)
    show(result, f"Map: {out}")
