"""The small files beside maps that make them open right in a GIS.

They are sealed, so that the program can renew its own and leave alone any that a user has saved.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.listing import MOSAIC
from qiemamba.formats.opening import open_rasters
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Tile
from qiemamba.geo.raster import Raster
from qiemamba.guard import claim, move, put, scratch_for, writing
from qiemamba.mapping.writing.mosaic import mosaic
from qiemamba.mapping.writing.seals import is_sealed
from qiemamba.mapping.writing.styles import category_names, names_path, style_path
from qiemamba.mapping.writing.targets import MapTarget
from qiemamba.mapping.writing.writer import GDAL_ERRORS
from qiemamba.progress import note

MOSAIC_PATIENCE_S = 60  # other calls may be adding their own maps to the folder


def add_legends(paths: Sequence[Path], target: MapTarget, anew: Collection[Path]) -> None:
    """`paths` are maps that the call has claimed, with their styles.

    Those among `anew` get a new style even if the user has saved one.
    """
    if not paths:
        return
    classes = target.layout().classes
    style, names = target.style(), category_names(classes) if classes else None
    with scratch_for(paths[0]) as folder:
        for path in paths:
            _renew(style_path(path), style, path in anew, folder)
            if names and not os.path.lexists(names_path(path)):
                with writing(names_path(path)):
                    move(_draft(folder, names), names_path(path))


def drop_style(path: Path) -> None:
    """Remove the style of a map that has been replaced, perhaps by another kind of layer."""
    if is_sealed(style_path(path)):
        style_path(path).unlink()


def add_mosaic(maps: Mapping[Path, Tile], target: MapTarget, overwrite: bool) -> None:
    """Show `maps`, and any others in their folder of the same things, as one layer."""
    path = next(iter(maps)).with_name(MOSAIC)
    with (
        claim([path, style_path(path)], overwrite=True, patience_s=MOSAIC_PATIENCE_S),
        scratch_for(path) as folder,
        writing(path, *GDAL_ERRORS),
    ):
        maps = {**maps, **_other_maps(path.parent, maps, target)}
        content = mosaic(maps, target) if len(maps) > 1 else None
        if content is None and is_sealed(path):  # it shows maps that have been replaced
            path.unlink()
        elif content and _renew(path, content, overwrite, folder):
            _renew(style_path(path), target.style(), overwrite, folder)


def _other_maps(folder: Path, known: Mapping[Path, Tile], target: MapTarget) -> dict[Path, Tile]:
    others: dict[Path, Tile] = {}
    for style in folder.glob("*.qml"):
        path = style.with_suffix(".tif")
        if path not in known and path.is_file():
            with suppress(InputError):
                (raster,) = open_rasters(Source(path), Expected("map"))
                if _holds(raster, target):
                    others[path] = raster
    return others


def _holds(raster: Raster, target: MapTarget) -> bool:
    layout = target.layout()
    if layout.classes is None:
        is_same_target = target.tags.items() <= raster.tags.items()
        return is_same_target and tuple(raster.band_names or ()) == layout.descriptions
    names = dict(zip(layout.classes.codes, layout.classes.names, strict=True))
    return raster.names == names and raster.nodata == layout.nodata


def _renew(path: Path, content: bytes, overwrite: bool, scratch: Path) -> bool:
    if os.path.lexists(path) and not (overwrite or is_sealed(path)):
        note(f"Left your own {path} as it is. --overwrite would renew it.")
        return False
    with writing(path):
        put(_draft(scratch, content), path)
    return True


def _draft(scratch: Path, content: bytes) -> Path:
    (scratch / "incomplete").write_bytes(content)
    return scratch / "incomplete"
