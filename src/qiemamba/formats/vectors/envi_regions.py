"""The polygons of ENVI's regions of interest (.xml). Each region is a class."""

from xml.etree import ElementTree

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.vectors.features import Features, NoFeatures
from qiemamba.formats.vectors.ogr import chosen_layers

HEAD_BYTES = 4096
REMEDY = "In ENVI, export the regions as a shapefile or a classification image."


def read(file: File, source: Source) -> list[Features]:
    if b"<RegionsOfInterest" not in file.head(HEAD_BYTES).replace(b"\0", b""):
        raise NoFeatures(f"{file.name} is XML, but not ENVI's regions. Give a file of labels.")
    regions = ElementTree.fromstring(file.read_metadata()).findall("{*}Region")
    chosen = chosen_layers(file, [region.get("name", "") for region in regions], source)
    layers = []
    for region in (region for region in regions if region.get("name", "") in chosen):
        if region.find("{*}PixelDef") is not None or region.find("{*}ThresholdDef") is not None:
            raise _not_polygons(file, region)
        layers += [_layer(file, region, drawn) for drawn in region.findall("{*}GeometryDef")]
    return layers


def _layer(file: File, region: ElementTree.Element, drawn: ElementTree.Element) -> Features:
    polygons = [_polygon(polygon) for polygon in drawn.findall("{*}Polygon")]
    if len(polygons) + len(drawn.findall("{*}CoordSysStr")) < len(drawn):
        raise _not_polygons(file, region)
    name, crs = region.get("name", ""), drawn.findtext("{*}CoordSysStr", "none").strip()
    fields = {
        "class": np.full(len(polygons), name, object),
        "colour": np.full(len(polygons), region.get("color"), object),
    }
    in_image = crs.lower() in ("", "none")
    geometries = np.array(polygons, object)
    return Features(
        file.name, geometries, fields, None if in_image else crs, name, in_image=in_image
    )


def _polygon(polygon: ElementTree.Element) -> shapely.Polygon:
    """The outer ring comes first, and any others are holes."""
    rings = [
        np.array((ring.text or "").split(), float).reshape(-1, 2)
        for side in ("Exterior", "Interior")
        for ring in polygon.findall(f"{{*}}{side}/{{*}}LinearRing/{{*}}Coordinates")
    ]
    if not rings:
        raise ValueError("a polygon has no ring")
    return shapely.Polygon(rings[0], rings[1:])


def _not_polygons(file: File, region: ElementTree.Element) -> InputError:
    return InputError(
        f"The region {region.get('name')!r} of {file.name} is not made of polygons alone. {REMEDY}"
    )
