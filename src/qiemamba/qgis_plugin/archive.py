"""`qgis`: the plugin as a ZIP file that points at this installation."""

import json
import os
import sys
import zipfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from qiemamba import __version__
from qiemamba.call import one_call
from qiemamba.errors import OutputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.guard import claim, finished
from qiemamba.qgis_plugin.declarations import everyday_commands
from qiemamba.rules.result import Result

FOLDER = "qiemamba_qgis"  # its name in QGIS's Python, where it must not hide the library
METADATA = f"""[general]
name=qiemamba
version={__version__}
description=Land-cover and tree-species maps from hyperspectral images and LiDAR
about=Adds qiemamba's commands to the Processing Toolbox. They run outside QGIS's own Python.
author=qiemamba
category=Analysis
icon=icon.svg
qgisMinimumVersion=3.22
qgisMaximumVersion=4.99
supportsQt6=True
hasProcessingProvider=yes
"""
# The variables that say where an installation's parts are. None of them holds a secret.
PLACES = ["PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH"]
PLACES += ["GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB", "QIEMAMBA_CACHE"]


@dataclass(frozen=True, repr=False)
class Plugin(Result):
    path: Path
    algorithms: tuple[str, ...]

    def summary(self) -> str:
        return (
            f"Wrote {self.path}, whose algorithms run {sys.executable}.\n"
            "In QGIS, choose Plugins > Manage and Install Plugins > Install from ZIP.\n"
            "They are then in the Processing Toolbox, under qiemamba."
        )

    def _data(self) -> dict[str, object]:
        return {"path": str(self.path), "python": sys.executable, "algorithms": self.algorithms}


@one_call()
def qgis(out: AnyPath, *, overwrite: bool = False) -> Plugin:
    """Write a plugin for QGIS's "Install from ZIP", which runs this installation's commands.

    Parameters
    ----------
    out
        The ZIP file.
    overwrite
        See `help(qiemamba)`.

    Returns
    -------
    Plugin
        Its `path`, and the names of its Processing `algorithms`.

    Examples
    --------
    >>> "qiemamba:train" in qiemamba.qgis("plugin.zip").algorithms
    True
    """
    path = Path(out).expanduser()
    if path.suffix.lower() != ".zip":
        raise OutputError(f"{path} must end in .zip for QGIS to install it. Choose another name.")
    commands = everyday_commands()
    installation = {
        "version": __version__,
        "python": sys.executable,
        "environment": _places(),
        "commands": commands,
    }
    with claim([path], overwrite), finished(path) as partial, zipfile.ZipFile(partial, "w") as file:
        file.writestr(f"{FOLDER}/metadata.txt", METADATA)
        file.writestr(f"{FOLDER}/installation.json", json.dumps(installation, default=os.fspath))
        for source in files("qiemamba.qgis_plugin").joinpath("in_qgis").iterdir():
            if source.is_file():
                file.writestr(f"{FOLDER}/{source.name}", source.read_bytes())
    return Plugin(path, tuple(f"qiemamba:{command['name']}" for command in commands))


def _places() -> dict[str, str]:
    """As they are set here, since QGIS sets them to its own."""
    lists = {name: os.environ[name].split(os.pathsep) for name in PLACES if name in os.environ}
    return {
        name: os.pathsep.join(os.path.abspath(os.path.expanduser(path)) for path in paths if path)
        for name, paths in lists.items()
    }
