"""DESIS products: a GeoTIFF whose bands an ENVI header describes, or else the XML file."""

from qiemamba.formats.envi import open_envi
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.sensors import dlr
from qiemamba.formats.sensors.quality import Flag, without
from qiemamba.formats.source import Source
from qiemamba.geo.raster import Raster

SIDE_LAYERS = r"-QL_(QUALITY(-2)?|IMAGE)\."
QUALITY_BANDS = 10
CLOUD_BANDS = (5, 6)  # over land and over water; the two before them are haze


def is_desis(file: File) -> bool:
    return file.basename.upper().startswith("DESIS") and dlr.product_of(file) is not None


def open_desis(file: File, source: Source, expected: Expected) -> Raster:
    raster, metadata = open_envi(file, source, expected), dlr.metadata_of(file)
    if metadata and not raster.wavelength_nm:
        raster = dlr.with_metadata(raster, file, metadata)
    layer = dlr.quality_layer(file, "QL_QUALITY-2") if source.use("clouds") == "mask" else None
    if layer and layer.count == QUALITY_BANDS:
        raster = without(raster, layer, Flag(layer.store, bands=CLOUD_BANDS), "cloud")
    return raster
