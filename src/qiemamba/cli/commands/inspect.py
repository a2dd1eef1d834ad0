"""`qiemamba inspect`."""

from pathlib import Path
from typing import Annotated, Any

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


@o.with_options(o.scene_options)
def inspect(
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
    """Show what is understood of the inputs, and every guess made."""
    scene, known = o.open_scene(options), o.one_or_more(labels)
    found = qiemamba.inspect(scene, known, label_field=label_field, heights=heights or "auto")
    if picture:
        found.save_picture(picture, overwrite=overwrite)
    show(found, as_json=as_json)
