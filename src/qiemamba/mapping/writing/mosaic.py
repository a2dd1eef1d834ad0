"""A virtual raster that shows a folder's maps as one layer."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.vrt import WarpedVRT

from qiemamba.formats.gdal_opening import open_dataset
from qiemamba.formats.legends import CLASS_TAG
from qiemamba.geo.crs import same_crs
from qiemamba.geo.grid import Grid, Tile, common_grid
from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.styles import add_names, as_sealed_file, as_text, child
from qiemamba.mapping.writing.targets import MapTarget
from qiemamba.mapping.writing.writer import Layout

LONGEST_SIDE = 2**31 - 1  # GDAL's limit


def mosaic(maps: Mapping[Path, Tile], target: MapTarget) -> bytes | None:
    """A VRT to lie beside `maps`. None if they have no common ground to lie on."""
    grid = common_grid([tile.grid for tile in maps.values()])
    if not grid.placed or max(grid.shape) > LONGEST_SIDE:
        return None
    root = Element("VRTDataset", rasterXSize=str(grid.cols), rasterYSize=str(grid.rows))
    if grid.crs:
        child(root, "SRS", grid.crs)
    child(root, "GeoTransform", ", ".join(map(repr, map(float, grid.transform.to_gdal()))))
    if target.tags:
        _add_tags(root, target.tags)
    layout = target.layout()
    for band in range(layout.count):
        _add_band(root, band + 1, layout, maps, grid)
    return as_sealed_file(root)


def _add_band(
    root: Element, number: int, layout: Layout, maps: Mapping[Path, Tile], grid: Grid
) -> None:
    data_type = typename_fwd[dtype_rev[layout.dtype]]
    band = child(root, "VRTRasterBand", dataType=data_type, band=number)
    child(band, "NoDataValue", layout.nodata)
    if layout.classes:
        _add_legend(band, layout.classes)
    else:
        child(band, "Description", layout.descriptions[number - 1])
        child(band, "Scale", layout.scale)
        child(band, "UnitType", layout.unit)
    for path in sorted(maps, reverse=True):  # the last source is on top, and the first map wins
        source = child(band, "ComplexSource")
        shape, place = _add_file(source, path, maps[path].stored, grid)
        child(source, "SourceBand", number)
        size = {"RasterXSize": shape[1], "RasterYSize": shape[0]}
        child(source, "SourceProperties", DataType=data_type, **size)  # to open it only when seen
        child(source, "SrcRect", xOff=0, yOff=0, xSize=shape[1], ySize=shape[0])
        child(source, "DstRect", **place)
        child(source, "NODATA", layout.nodata)


def _add_tags(parent: Element, tags: Mapping[str, str]) -> None:
    listing = child(parent, "Metadata")
    for key, value in tags.items():
        child(listing, "MDI", value, key=key)


def _add_legend(band: Element, classes: Classes) -> None:
    _add_tags(band, {f"{CLASS_TAG}{code}": name for code, name, _ in classes.legend})
    add_names(band, classes)
    if classes.fits_colour_table:
        child(band, "ColorInterp", "Palette")
        table = child(band, "ColorTable")
        for red, green, blue, alpha in classes.paint(
            classes.positions(np.arange(max(classes.codes) + 1))
        ):
            child(table, "Entry", c1=red, c2=green, c3=blue, c4=alpha)


def _add_file(
    source: Element, path: Path, stored: Grid, grid: Grid
) -> tuple[tuple[int, int], dict[str, float]]:
    """Name a map in `source`. Gives the shape of what was named, and its place in `grid`."""
    relative = ~grid.transform @ stored.transform
    skew = max(abs(relative.b), abs(relative.d)) * max(stored.shape)
    if same_crs(stored.crs, grid.crs) and skew < 1e-3 and min(relative.a, relative.e) > 0:
        child(source, "SourceFilename", path.name, relativeToVRT=1)
    else:  # a VRT can only shift and stretch, so this map is turned by a VRT of its own
        stored = grid.part(grid.footprint(stored))
        relative = ~grid.transform @ stored.transform
        child(source, "SourceFilename", _warped(path, stored), relativeToVRT=0)
    place = {
        "xOff": relative.c,
        "yOff": relative.f,
        "xSize": relative.a * stored.cols,
        "ySize": relative.e * stored.rows,
    }
    return stored.shape, {name: round(float(value), 4) for name, value in place.items()}


def _warped(path: Path, onto: Grid) -> str:
    target = {"crs": onto.crs, "transform": onto.transform, "height": onto.rows, "width": onto.cols}
    with open_dataset(path, "r") as dataset, WarpedVRT(dataset, **target) as warped:
        root = ElementTree.fromstring(warped.tags(ns="xml:VRT")["xml:VRT"])
    for name in root.iter("SourceDataset"):
        name.text, name.attrib = path.name, {"relativeToVRT": "1"}
    for parent in (root, *root.iter("VRTRasterBand")):
        for unused in (*parent.findall("Metadata"), *parent.findall("ColorTable")):
            parent.remove(unused)
    return as_text(root)
