"""The commands that turn a map into what was ordered."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import qiemamba
from qiemamba.cli import options as o


def crown_options(
    min_height: Annotated[
        float | None, Option(help="No crown reaches lower. By default the run's, or else 2 m.")
    ] = None,
    cell_size: Annotated[
        float, Option(help="In metres. Larger suits wider crowns, and smaller narrower ones.")
    ] = 1.0,
    heights: o.Heights = None,
    offset: o.Offset = None,
    match: Annotated[str | None, Option(help="With a run: as in `predict`.")] = None,
    heights_out: Annotated[str | None, Option(help="Also write the canopy's height.")] = None,
) -> None:
    """How crowns are found."""


@o.with_options(o.scene_options, crown_options, o.run_options)
def trees(
    out: Annotated[Path, Option(help="The GeoPackage of crowns.")],
    run: Annotated[Path | None, Argument(help="A run that gives each crown a class.")] = None,
    network: o.Network = None,
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Outline each crown and, given a run, name its species and count the stems."""
    scene = o.open_scene(options)
    found = qiemamba.trees(scene, out, run=run, network=network, **o.given(options))
    if as_json:
        return o.print_json(found.data)
    if run:
        o.print_table(found.table())
    print(found.summary(), f"Crowns: {out}", sep="\n")


def finish(
    map: o.ClassMap,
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
