"""The commands that collect labels."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import qiemamba
from qiemamba.cli import options as o


def search_options(
    label_field: o.LabelField = None,
    mask: Annotated[
        str | None, Option(help="Suggest only in these polygons or nonzero pixels.")
    ] = None,
    min_height: Annotated[
        float | None, Option(help="Suggest only ground this many metres tall.")
    ] = None,
    heights: o.Heights = None,
    offset: o.Offset = None,
) -> None:
    """What both commands take."""


@o.with_options(o.scene_options, search_options)
def suggest(
    count: Annotated[int, Option(help="How many places to choose.")],
    out: Annotated[Path, Option(help="A .gpkg or a .csv, with a class column to fill in.")],
    labels: o.Labels = None,
    seed: Annotated[int, Option(help="Another seed chooses other places.")] = 0,
    overwrite: o.Overwrite = False,
    **options: Any,
) -> None:
    """Choose the places that are most worth labelling next."""
    scene, known = o.open_scene(options), o.one_or_more(labels)
    arguments = o.given(options | {"count": count, "seed": seed, "overwrite": overwrite})
    print(qiemamba.suggest(scene, known, out=out, **arguments).summary())
    print(f"Fill in the class column of {out} from the top, in a GIS or with `qiemamba label`.")
    print("Then give it as --labels, alone or with earlier ones, to `suggest` or `train`.")
    print("They are not random, so they cannot tell a map's accuracy: `qiemamba sample` can.")


@o.with_options(o.scene_options, search_options)
def label(
    labels: Annotated[str, Option(help="The GeoPackage to edit. It is made if it is not there.")],
    port: Annotated[int | None, Option(help="By default, any that is free.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    out: Annotated[
        Path | None, Option(help="A folder for the page's runs. By default, beside the labels.")
    ] = None,
    config: o.Config = None,
    **options: Any,
) -> None:
    """Label in a browser, with a draft map that follows each edit."""
    scene = o.open_scene(options)
    arguments = o.given(options | {"port": port, "out": out, "config": config})
    qiemamba.label(scene, labels, browser=not no_browser, **arguments)
