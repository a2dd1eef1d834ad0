"""Sentinel-2 as ESA delivers it: a file for each band, and an XML file with their scale and offset.

Since processing baseline 04.00, stored values are 1,000 too high, which only the XML file tells.
"""

import re
from dataclasses import replace
from xml.etree import ElementTree

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.gdal import open_gdal
from qiemamba.formats.sensors.quality import Flag, masks_clouds, without
from qiemamba.formats.source import Source
from qiemamba.formats.xml_files import parsed_xml
from qiemamba.geo.raster import Raster
from qiemamba.progress import note

SIDE_LAYERS = r"^T\d\d[A-Z]{3}_\d{8}T\d{6}_(AOT|WVP|SCL|TCI|PVI)[_.]|^MSK_[A-Z]{6}_|-ql\.jpg$"
BAND_FILE = re.compile(r"(T\d\d[A-Z]{3}_\d{8}T\d{6})_B(0\d|1[0-2]|8A)(_\d0m)?\.jp2")
BANDS = ("01", "02", "03", "04", "05", "06", "07", "08", "8A", "09", "10", "11", "12")  # by id
METADATA = ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")
FOLDERS_UP = (4, 3, 0)  # from a band's file to the top of the product, at level 2A and at 1C
RED = "04"  # its mask stands for the whole cube's
CLOUD_CLASSES = (8, 9)  # of the scene classification: medium and high probability


def is_sentinel2(file: File) -> bool:
    return bool(BAND_FILE.fullmatch(file.basename))


def open_sentinel2(file: File, source: Source, expected: Expected) -> Raster:
    match = BAND_FILE.fullmatch(file.basename)
    assert match
    start, band = match[1], match[2]
    raster = replace(open_gdal(file, source, expected), more_nodata=(0,))
    if metadata := _metadata_of(file):
        raster = _calibrated(raster, metadata, BANDS.index(band))
    else:
        note(f"{start} has no MTD_MSIL*.xml, so the offset of products since 2022 stays in it.")
    if band == RED and masks_clouds(source, expected):
        name = f"{start}_SCL_20m.jp2"
        if classes := file.beside(name) or _above(file, 1, f"R20m/{name}"):
            layer = open_gdal(classes, Source(classes.name), Expected("cube"))
            raster = without(raster, layer, Flag(layer.store, CLOUD_CLASSES), "cloud")
    return raster


def _metadata_of(file: File) -> File | None:
    found = (_above(file, levels, name) for levels in FOLDERS_UP for name in METADATA)
    return next(filter(None, found), None)


def _above(file: File, levels: int, name: str) -> File | None:
    """The file `name`, so many `levels` up. The search never leaves the product's own folders."""
    is_in_product = isinstance(file, LocalFile) and "IMG_DATA" in file.location.parts[-3:]
    return file.beside("../" * levels + name) if is_in_product or not levels else None


def _calibrated(raster: Raster, metadata: File, band_id: int) -> Raster:
    root = parsed_xml(metadata)
    try:
        full_scale = _number(root, "BOA_QUANTIFICATION_VALUE", "QUANTIFICATION_VALUE") or 10_000
        offset = _number(
            root, *(f"{of}_ADD_OFFSET[@band_id='{band_id}']" for of in ("BOA", "RADIO"))
        )
        centre = _number(root, f"Spectral_Information[@bandId='{band_id}']//{{*}}CENTRAL")
    except ValueError as error:
        raise InputError(f"{metadata} has a faulty number ({error}). Copy it again.") from None
    return replace(
        raster,
        scale=1 / full_scale,
        shift=offset / full_scale,
        wavelength_nm=(centre,) if centre else None,
        files=(*raster.files, metadata),
    )


def _number(root: ElementTree.Element, *paths: str) -> float:
    """The number at the first of these paths that the XML has, or 0."""
    texts = (root.findtext(f".//{{*}}{path}") for path in paths)
    return float(next(filter(None, texts), 0))
