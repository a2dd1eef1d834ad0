"""`qiemamba inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show
from qiemamba.rules.given import options_given, refuse_unused


@o.with_options(o.scene_options)
def inspect(
    path: Annotated[
        str | None,
        Argument(metavar="[RUN|MAP]", help="A run or a class map, in place of a scene."),
    ] = None,
    labels: o.Labels = None,
    label_field: o.LabelField = None,
    heights: o.Heights = None,
    picture: Annotated[
        Path | None, o.option("FILE.png", "Write a quick look to this PNG file.")
    ] = None,
    overwrite: o.Overwrite = False,
    as_json: o.AsJson = False,
    **options: Any,
) -> None:
    """Show what is understood of a scene and its labels, or of a run or a map."""
    if path:
        refuse_unused(options_given(**options), "a RUN or a MAP is given in place of a scene")
    scene, known = path or o.open_scene(options), o.one_or_more(labels)
    found = qiemamba.inspect(scene, known, label_field=label_field, heights=heights or "auto")
    if picture:
        found.save_picture(picture, overwrite=overwrite)
    show(found, *([f"Picture: {picture}"] if picture else []), as_json=as_json)
