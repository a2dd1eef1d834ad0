"""Landsat Collection 2: a file for each band, whose number means another band on each sensor."""

import re
from dataclasses import replace

from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.gdal import open_gdal
from qiemamba.formats.sensors.quality import Flag, masks_clouds, without
from qiemamba.formats.source import Source
from qiemamba.formats.text import decode_text
from qiemamba.geo.raster import Raster

PRODUCT = r"L([COET])0[4-9]_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_02_(?:T1|T2|RT)"
SIDE_LAYERS = (  # with the thermal, panchromatic and cirrus bands
    rf"{PRODUCT}_(QA_|SR_(QA|ATMOS|CLOUD)|ST_|[SV][AZ]A\.|GM_|B(8|9|10|11|6_VCID_\d)\.)"
    r"|^LT0[45]_L1.*_B6\."
)
BAND_FILE = re.compile(rf"({PRODUCT})_(?:SR_)?B([1-7])\.(?:TIF|tif)")
# The centres of the reflective bands in nm, by their numbers.
OLI = {1: 443.0, 2: 482.0, 3: 561.0, 4: 655.0, 5: 865.0, 6: 1609.0, 7: 2201.0}
TM = {1: 485.0, 2: 560.0, 3: 660.0, 4: 835.0, 5: 1650.0, 7: 2220.0}
CENTRES = {"C": OLI, "O": OLI, "E": TM, "T": TM}
FLAGGED_BAND = 4  # its mask stands for the whole cube's
CLOUD_BIT = 1 << 3  # of QA_PIXEL


def is_landsat(file: File) -> bool:
    return bool(BAND_FILE.fullmatch(file.basename))


def open_landsat(file: File, source: Source, expected: Expected) -> Raster:
    match = BAND_FILE.fullmatch(file.basename)
    assert match
    product, centres, band = match[1], CENTRES[match[2]], int(match[3])
    raster = open_gdal(file, source, expected)
    if band not in centres or raster.count > 1:
        return raster
    raster = replace(raster, wavelength_nm=(centres[band],))
    if raster.dtype not in ("uint8", "uint16"):  # converted since, under the same name
        return raster
    raster = replace(raster, more_nodata=(0,))
    if metadata := file.beside(f"{product}_MTL.txt"):
        raster = _calibrated(raster, metadata, band)
    is_masked = band == FLAGGED_BAND and masks_clouds(source, expected)
    if is_masked and (quality := file.first_beside(f"{product}_QA_PIXEL", ".TIF")):
        layer = open_gdal(quality, Source(quality.name), Expected("cube"))
        raster = without(raster, layer, Flag(layer.store, bits=CLOUD_BIT), "cloud")
    return raster


def _calibrated(raster: Raster, metadata: File, band: int) -> Raster:
    """The band with its gain and offset: the first that the metadata lists."""
    # A level 2 file lists its own terms first, and then those of the level 1 it was made from.
    text = decode_text(metadata.read_metadata())
    gain, offset = (
        re.search(rf"REFLECTANCE_{term}_BAND_{band} *= *(\S+)", text) for term in ("MULT", "ADD")
    )
    if gain and offset:
        raster = replace(raster, scale=float(gain[1]), shift=float(offset[1]))
    return replace(raster, files=(*raster.files, metadata))
