"""The small files beside class maps that make them open right in a GIS.

They are sealed, so that the program can renew its own and leave alone any that a user has saved.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.listing import MOSAIC
from qiemamba.formats.opening import open_rasters
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Tile
from qiemamba.guard import claim, finished, scratch_for, writing
from qiemamba.labels.classes import Classes
from qiemamba.mapping.mosaic import mosaic
from qiemamba.mapping.seals import is_sealed, seal
from qiemamba.mapping.styles import category_names, names_path, raster_style, style_path
from qiemamba.mapping.writer import GDAL_ERRORS
from qiemamba.progress import note

MOSAIC_PATIENCE_S = 60  # other calls may be adding their own maps to the folder


def add_legend(path: Path, classes: Classes, overwrite: bool) -> None:
    """`path` is a class map that the call has claimed, with its style."""
    _renew(style_path(path), raster_style(classes), overwrite)
    names = category_names(classes)
    if names and not os.path.lexists(names_path(path)):
        with scratch_for(path) as folder, writing(names_path(path)):
            os.replace(_sealed(folder / "names", names), names_path(path))


def drop_style(path: Path) -> None:
    """Remove the style of a class map that has been replaced, perhaps by another kind of layer."""
    if is_sealed(style_path(path)):
        style_path(path).unlink()


def add_mosaic(maps: Mapping[Path, Tile], classes: Classes, overwrite: bool) -> None:
    """Show `maps`, and any others in their folder with the same classes, as one layer."""
    path = next(iter(maps)).with_name(MOSAIC)
    with claim([path, style_path(path)], overwrite=True, patience_s=MOSAIC_PATIENCE_S):
        maps = {**maps, **_other_maps(path.parent, maps, classes)}
        with writing(path, *GDAL_ERRORS):
            text = mosaic(maps, classes) if len(maps) > 1 else None
        if text is None and is_sealed(path):  # it shows maps that have been replaced
            path.unlink()
        elif text and _renew(path, text, overwrite):
            _renew(style_path(path), raster_style(classes), overwrite)


def _other_maps(folder: Path, known: Mapping[Path, Tile], classes: Classes) -> dict[Path, Tile]:
    names = dict(zip(classes.codes, classes.names, strict=True))
    others: dict[Path, Tile] = {}
    for style in folder.glob("*.qml"):
        path = style.with_suffix(".tif")
        if path not in known and path.is_file():
            with suppress(InputError):
                (raster,) = open_rasters(Source(path), Expected("map"))
                if raster.names == names and raster.nodata == classes.nodata:
                    others[path] = raster
    return others


def _renew(path: Path, text: str, overwrite: bool) -> bool:
    if os.path.lexists(path) and not (overwrite or is_sealed(path)):
        note(f"Left your own {path} as it is. --overwrite would renew it.")
        return False
    with finished(path) as partial:
        _sealed(partial, text)
    return True


def _sealed(path: Path, text: str) -> Path:
    path.write_text(text, encoding="utf-8", newline="")
    seal(path)
    return path
