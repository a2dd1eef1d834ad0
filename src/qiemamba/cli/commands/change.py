"""`qiemamba change`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def date_options(
    before_hsi: Annotated[
        o.Paths, o.option("RASTER", "The cube of the map's own date. It may be repeated.", o.SCENE)
    ] = None,
    before_lidar: Annotated[
        o.Paths, o.option("LIDAR", "The LiDAR of that date. It may be repeated.", o.SCENE)
    ] = None,
    hsi: Annotated[
        o.Paths, o.option("RASTER", "The new date's cube. It may be repeated.", o.SCENE)
    ] = None,
    lidar: Annotated[
        o.Paths, o.option("LIDAR", "The new date's LiDAR. It may be repeated.", o.SCENE)
    ] = None,
    heights: o.Heights = None,
    keep_clouds: Annotated[
        bool,
        Option("--keep-clouds", help="Do not look for unflagged clouds.", rich_help_panel=o.SCENE),
    ] = False,
    model: o.Model = None,
    map_out: Annotated[
        str | None, o.option("MAP.tif", "Write the new date's map.", o.FURTHER_OUTPUTS)
    ] = None,
    run_out: Annotated[
        Path | None, o.option("RUN/", "Keep the model learned for the new date.", o.FURTHER_OUTPUTS)
    ] = None,
    tile_size: o.TileSize = None,
) -> None:
    """What finding change in imagery takes."""


def result_options(
    after: Annotated[
        str | None, o.option("MAP", "A finished map of the later date, in place of imagery.")
    ] = None,
    min_area: Annotated[
        float | None,
        o.option("M2", "Smaller changes are dropped. With imagery, the default is four pixels."),
    ] = None,
    zones: Annotated[
        str | None, o.option("LAYER", "Polygons or a raster of districts, to measure each one.")
    ] = None,
    zone_field: o.ZoneField = None,
    report: Annotated[Path | None, o.option("PAGE.html", "Write a page to send on.")] = None,
    title: Annotated[str | None, o.option("TEXT", "The page's title.")] = None,
    author: Annotated[str | None, o.option("TEXT", "Who the page is from.")] = None,
) -> None:
    """What is compared, measured and reported."""


@o.with_options(date_options, result_options, o.run_options)
def change(
    map: Annotated[str, Argument(help=f"The earlier class map: {o.FILES}.")],
    out: Annotated[str, o.option("CHANGE.tif", "The change map: a GeoTIFF, or a folder of them.")],
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Map the next flight with no new labels, and say what changed."""
    for name in ("before_hsi", "before_lidar", "hsi", "lidar"):
        options[name] = o.one_or_more(options[name])
    result = qiemamba.change(map, out, **o.given(options))
    further = {"New map": "map_out", "Run": "run_out", "Report": "report"}
    lines = (f"{what}: {options[name]}" for what, name in further.items() if options[name])
    show(result, f"Change map: {out}", *lines, as_json=as_json)
