"""A map's legend in the forms that a GIS reads.

A GeoTIFF's colour table always has 256 or 65,536 entries and no names, and QGIS would list them
all. It shows the real classes only from a style, which it finds beside a raster or in a GeoPackage.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from qiemamba.labels.classes import Classes
from qiemamba.mapping.writing.seals import BLANK_SEAL, sealed

PRIMARIES = ("red", "green", "blue")
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def style_path(raster: Path) -> Path:
    return raster.with_suffix(".qml")


def names_path(raster: Path) -> Path:
    return Path(f"{raster}.aux.xml")


def raster_style(classes: Classes) -> bytes:
    root = _style()
    renderer = child(child(root, "pipe"), "rasterrenderer", type="paletted", band=1, alphaBand=-1)
    palette = child(renderer, "colorPalette")
    for code, name, colour in classes.legend:
        child(palette, "paletteEntry", value=code, label=name, color=colour, alpha=255)
    return as_sealed_file(root)


def ramp_style(low: float, high: float, colours: Sequence[str]) -> bytes:
    """The first band on a ramp of evenly spaced colours."""
    root = _style()
    ends = {"classificationMin": low, "classificationMax": high}
    kind = {"type": "singlebandpseudocolor", "band": 1, "alphaBand": -1}
    renderer = child(child(root, "pipe"), "rasterrenderer", **kind, **ends)
    span = {"colorRampType": "INTERPOLATED", "minimumValue": low, "maximumValue": high, "clip": 0}
    shader = child(child(renderer, "rastershader"), "colorrampshader", **span)
    for value, colour in zip(np.linspace(low, high, len(colours)), colours, strict=True):
        child(shader, "item", value=value, label=f"{value:.4g}", color=colour, alpha=255)
    return as_sealed_file(root)


def composite_style(bands: Sequence[int]) -> bytes:
    """Three bands of shares, counted from 0, as red, green and blue."""
    root = _style()
    chosen = {f"{primary}Band": band + 1 for primary, band in zip(PRIMARIES, bands, strict=True)}
    kind = {"type": "multibandcolor", "alphaBand": -1}
    renderer = child(child(root, "pipe"), "rasterrenderer", **kind, **chosen)
    for primary in PRIMARIES:
        stretch = child(renderer, f"{primary}ContrastEnhancement")
        child(stretch, "minValue", 0)
        child(stretch, "maxValue", 1)
        child(stretch, "algorithm", "StretchToMinimumMaximum")
    return as_sealed_file(root)


def as_primaries(colours: Mapping[int, str]) -> list[int]:
    """The keys of three colours, in the order in which they are most like red, green and blue."""
    rgb = {key: np.array([*bytes.fromhex(colour[1:])]) + 1 for key, colour in colours.items()}

    def likeness(order: Sequence[int]) -> float:
        return sum(rgb[key][primary] / rgb[key].sum() for primary, key in enumerate(order))

    return list(max(permutations(colours), key=likeness))


def category_names(classes: Classes) -> bytes | None:
    """GDAL's own list of names, for programs other than QGIS. None if it would be of no use."""
    root = Element("PAMDataset")
    has_names = add_names(child(root, "PAMRasterBand", band=1), classes)
    return as_sealed_file(root) if has_names else None


def add_names(band: Element, classes: Classes) -> bool:
    """GDAL lists a name for every code from 0 up, so only small codes get them."""
    names = dict(zip(classes.codes, classes.names, strict=True))
    if classes.dtype != "uint8" or all(name == str(code) for code, name in names.items()):
        return False
    categories = child(band, "CategoryNames")
    for code in range(max(names) + 1):
        child(categories, "Category", names.get(code, ""))
    return True


def add_polygon_style(geopackage: Path, layer: str, classes: Classes) -> None:
    """Make QGIS fill the polygons of `layer` by their `class_code`."""
    from qiemamba.formats.columns import write_layer  # slow to import, and `predict` needs none

    root = _style()
    renderer = child(root, "renderer-v2", type="categorizedSymbol", attr="class_code")
    categories, symbols = child(renderer, "categories"), child(renderer, "symbols")
    for index, (code, name, colour) in enumerate(classes.legend):
        child(categories, "category", value=code, label=name, symbol=index, render="true")
        symbol = child(symbols, "symbol", type="fill", name=index, alpha=1)
        fill = child(symbol, "layer", **{"class": "SimpleFill"}, enabled=1)
        rgba = ",".join(map(str, [*bytes.fromhex(colour[1:]), 255]))
        _add_options(fill, {"color": rgba, "outline_color": rgba, "outline_width": "0"})
    texts = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": "geom",
        "styleName": layer,
        "styleQML": as_text(root),
        "styleSLD": "",
        "description": "",
        "owner": "",
        "ui": "",
    }
    fields = {name: np.array([text], object) for name, text in texts.items()}
    fields["useAsDefault"] = np.array([True])
    fields["update_time"] = np.array(["NaT"], "datetime64[ms]")
    write_layer(geopackage, "layer_styles", None, fields, None)


def _style() -> Element:
    return Element("qgis", version="3.22.0", styleCategories="Symbology")


def _add_options(parent: Element, options: Mapping[str, str]) -> None:
    listing = child(parent, "Option", type="Map")
    for key, value in options.items():
        child(listing, "Option", name=key, value=value, type="QString")


def child(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    element = ElementTree.SubElement(parent, tag, {k: str(v) for k, v in attributes.items()})
    element.text = None if text is None else str(text)
    return element


def as_text(root: Element) -> str:
    ElementTree.indent(root)
    return NOT_IN_XML.sub(" ", ElementTree.tostring(root, "unicode")) + "\n"


def as_sealed_file(root: Element) -> bytes:
    root.insert(0, ElementTree.Comment(BLANK_SEAL))
    return sealed(as_text(root))
