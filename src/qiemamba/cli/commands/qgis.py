"""`qiemamba qgis`."""

from pathlib import Path
from typing import Annotated

import qiemamba
from qiemamba.cli import options as o
from qiemamba.cli.printing import show


def qgis(
    out: Annotated[Path, o.option("PLUGIN.zip", "The file for QGIS's Install from ZIP.")],
    overwrite: o.Overwrite = False,
) -> None:
    """Write a plugin that puts this installation's commands in QGIS's Processing Toolbox."""
    show(qiemamba.qgis(out, overwrite=overwrite))
