"""Sound files of kinds that are not read as rasters, and what to do with each."""

from typing import NamedTuple

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.zarrs import is_zarr

CONVERT = "Save it as a GeoTIFF, with QGIS or gdal_translate."
UNPACK = "Unpack it, and give the files inside."
NOT_AN_IMAGE = "Give an image here."
SELF_DESCRIBING = (".tif", ".tiff", ".jp2", ".png", ".nc", ".h5", ".he5")  # or else damaged


class Kind(NamedTuple):
    name: str
    remedy: str
    starts: tuple[bytes, ...] = ()
    suffixes: tuple[str, ...] = ()


KINDS = (
    Kind("an HDF4 file", f"{CONVERT} Or convert it with h4toh5.", (b"\x0e\x03\x13\x01",)),
    Kind("a NetCDF file of format CDF-5", "Convert it with nccopy -k nc4.", (b"CDF\x05",)),
    Kind("a MrSID image", CONVERT, (b"msid",), (".sid",)),
    Kind("an ECW image", CONVERT, (), (".ecw",)),
    Kind("a FITS file", CONVERT, (b"SIMPLE  =",)),
    Kind("a PDF document", CONVERT, (b"%PDF",)),
    Kind("a RAR archive", UNPACK, (b"Rar!",)),
    Kind("a 7z archive", UNPACK, (b"7z\xbc\xaf",)),
    Kind("a file of R objects", "Save it with terra::writeRaster.", (), (".rds", ".rdata", ".rda")),
    Kind("a NumPy .npz archive", "Save the array with numpy.save.", (), (".npz",)),
    Kind("a pickle", "Save the array with numpy.save.", (), (".pkl", ".pickle", ".pt", ".pth")),
    Kind("a compressed file", UNPACK, (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")),
    Kind(
        "a LAS point cloud",
        "Give it as --lidar, with a name that ends in .las or .laz.",
        (b"LASF",),
    ),
    Kind("an E57 point cloud", "Convert it to LAZ, with PDAL or CloudCompare.", (b"ASTM-E57",)),
    Kind(
        "a PLY point cloud", "Convert it to LAZ, with PDAL or CloudCompare.", (b"ply\n", b"ply\r")
    ),
    Kind("a Parquet table", NOT_AN_IMAGE, (b"PAR1",)),
    Kind("a binary ENVI region file", "Export its regions as XML or a Shapefile.", (), (".roi",)),
    Kind("a spreadsheet", "Save it as .xlsx or CSV, if it holds labels.", (), (".xls", ".xlsx")),
    Kind("a Shapefile", NOT_AN_IMAGE, (b"\x00\x00\x27\x0a",)),
    Kind("a database or GeoPackage with no image in it", NOT_AN_IMAGE, (b"SQLite format 3",)),
    Kind("a file of vectors", NOT_AN_IMAGE, (), (".geojson", ".kml", ".kmz", ".gml", ".fgb")),
    Kind("a zip archive", "Give it a name that ends in .zip.", (b"PK\x03\x04",)),
    Kind(
        "a Git LFS pointer",
        "Fetch the file itself with git lfs pull.",
        (b"version https://git-lfs",),
    ),
    Kind(
        "a web page",
        "A download may have led to a login page. Fetch the file again.",
        (b"<!DOCTYPE html", b"<!doctype html", b"<!DOCTYPE HTML", b"<html"),
    ),
    Kind("an XML document", "Give the image that it describes.", (b"<?xml",), (".xml",)),
    Kind("a text file", NOT_AN_IMAGE, (), (".csv", ".tsv", ".txt", ".json")),
)


def refuse_other_kinds(file: File, expected: Expected, unrecognised: bool) -> None:
    """For a file that failed to open: say what it is, unless it seems a damaged raster."""
    from qiemamba.formats.spectral_library import refuse_library  # slow to import

    if is_zarr(file):
        return
    refuse_library(file)
    head = file.head(64).lstrip()
    for kind in KINDS:
        if head.startswith(kind.starts) or file.suffix in kind.suffixes:
            raise InputError(
                f"{file} is {kind.name}, which is not read as the {expected.role}. {kind.remedy}"
            )
    if not file.size:
        raise InputError(f"{file} is empty. Copy it again.")
    if unrecognised and file.suffix not in SELF_DESCRIBING:
        raise InputError(
            f"{file} is of no format that is read as the {expected.role}. If it holds raw values, "
            f"put its ENVI header beside it as {file.stem}.hdr. Otherwise, save it as a GeoTIFF."
        )
