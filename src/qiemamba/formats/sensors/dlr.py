"""What DLR's products share: an image, an XML file that describes its bands, and quality layers."""

import re
from dataclasses import replace
from xml.etree import ElementTree

from qiemamba.errors import InputError
from qiemamba.formats.envi import open_envi
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.wavelengths import in_nanometres
from qiemamba.formats.xml_files import parsed_xml
from qiemamba.geo.raster import Raster, one_or_each

IMAGE = re.compile(r"(.*)-SPECTRAL_IMAGE(?:_(VNIR|SWIR))?(?:_COG)?\.\w+", re.IGNORECASE)
TIFF_ENDINGS = (".TIF", ".TIFF", ".GEOTIFF", "_COG.TIF", "_COG.tiff")
IMAGE_ENDINGS = (*TIFF_ENDINGS, ".BSQ", ".BIL", ".BIP", ".JP2")
EMPTY_MEAN = -1_000_000  # the XML's statistic for a band that holds no data


def product_of(image: File) -> str | None:
    """The start of the names of all the product's files."""
    match = IMAGE.fullmatch(image.basename)
    return match[1] if match else None


def is_one_detector(image: File) -> bool:
    """Whether the image holds only VNIR or only SWIR, as in EnMAP's level 1B."""
    match = IMAGE.fullmatch(image.basename)
    return bool(match and match[2])


def metadata_of(image: File) -> File | None:
    product = product_of(image)
    return image.first_beside(f"{product}-METADATA", ".XML") if product else None


def quality_layer(image: File, name: str) -> Raster | None:
    file = image.first_beside(f"{product_of(image)}-{name}", *TIFF_ENDINGS)
    return open_envi(file, Source(file.name), Expected("cube")) if file else None


def with_metadata(raster: Raster, image: File, metadata: File) -> Raster:
    """With the wavelengths, gains, offsets, fill value and empty bands that the XML lists."""
    root = parsed_xml(metadata)
    bands = [_fields(band) for band in root.iterfind(".//{*}bandCharacterisation/*")]
    bands = [band for band in bands if "wavelengthcenterofband" in band]
    statistics = [_fields(band) for band in root.iterfind(".//{*}bandStatistics/*")]
    if len(bands) != raster.count:
        raise InputError(
            f"{metadata} describes {len(bands)} bands, but {image.basename} has {raster.count}. "
            "Give the product as delivered, or move the image away from this file."
        )
    try:
        centres = in_nanometres([float(band["wavelengthcenterofband"]) for band in bands])
        gains = one_or_each(float(band.get("gainofband", 1)) for band in bands)
        offsets = one_or_each(float(band.get("offsetofband", 0)) for band in bands)
        means = [float(band.get("mean", 0)) for band in statistics]
        background = float(root.findtext(".//{*}backgroundValue") or 0)
    except ValueError as error:
        raise InputError(f"{metadata} has a faulty band list ({error}). Copy it again.") from None
    return replace(
        raster,
        wavelength_nm=centres,
        scale=gains,
        shift=offsets,
        nodata=background if raster.nodata is None else raster.nodata,
        more_nodata=(background,) if background else (),
        bad_bands=raster.bad_bands
        | {band for band, mean in enumerate(means) if mean == EMPTY_MEAN},
        files=(*raster.files, metadata),
    )


def _fields(element: ElementTree.Element) -> dict[str, str]:
    """The children's texts by lower-case tag, since EnMAP and DESIS differ in letter case."""
    return {child.tag.rpartition("}")[2].lower(): child.text or "" for child in element}
