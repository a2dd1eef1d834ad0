"""EnMAP products: an image without wavelengths, and the XML file beside it that has them."""

from qiemamba.errors import InputError
from qiemamba.formats.envi import open_envi
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.sensors import dlr
from qiemamba.formats.sensors.quality import Flag, without
from qiemamba.formats.source import Source
from qiemamba.geo.raster import Raster
from qiemamba.progress import note

SIDE_LAYERS = r"-QL_(QUALITY_|PIXELMASK|VNIR|SWIR)"
FLAGS = (("QL_QUALITY_CLASSES", 3, "background"), ("QL_QUALITY_CLOUD", 1, "cloud"))


def is_enmap(file: File) -> bool:
    return dlr.product_of(file) is not None


def image_of(file: File) -> File:
    """The image that a METADATA.XML describes, in a product of EnMAP or DESIS."""
    if not file.basename.upper().endswith("-METADATA.XML"):
        return file
    start = file.basename[: -len("METADATA.XML")] + "SPECTRAL_IMAGE"
    image = file.first_beside(start, *dlr.IMAGE_ENDINGS)
    image = image or file.first_beside(f"{start}_VNIR", *dlr.IMAGE_ENDINGS)
    if image is None:
        raise InputError(f"{file} has no {start}.TIF beside it. Give the product's folder or zip.")
    return image


def open_enmap(file: File, source: Source, expected: Expected) -> Raster:
    if dlr.is_one_detector(file):
        raise InputError(
            f"{file} is of level 1B, whose two detectors see different ground in the same pixel "
            "and lie on no map grid. Order the scene at level 1C or 2A."
        )
    raster, metadata = open_envi(file, source, expected), dlr.metadata_of(file)
    if metadata:
        raster = dlr.with_metadata(raster, file, metadata)
    elif not raster.wavelength_nm:
        note(f"{file.basename} has no METADATA.XML beside it, and so no wavelengths or scale.")
    if source.use("clouds") == "keep":
        return raster
    for name, code, what in FLAGS:
        layer = dlr.quality_layer(file, name)
        if layer:
            raster = without(raster, layer, Flag(layer.store, (code,)), what)
    return raster
