"""The table of readers. To add a format or a sensor, write one file and add its row here."""

from collections.abc import Callable
from dataclasses import dataclass

from qiemamba.formats import arrays, envi, gdal, hdf5, matlab, netcdf3, vrt, zarrs
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.sensors import (
    aviris,
    desis,
    emit,
    enmap,
    landsat,
    neon,
    prisma,
    sentinel2,
    tanager,
)
from qiemamba.formats.source import Source
from qiemamba.geo.raster import Raster


@dataclass(frozen=True)
class FormatReader:
    name: str
    open: Callable[[File, Source, Expected], Raster]
    suffixes: str  # of the files that are taken from a folder, with spaces between
    recognises: Callable[[File], bool] | None = None  # without it, the suffixes decide
    side_layers: str | None = None  # a pattern for the names of files that are never tiles
    image_of: Callable[[File], File] | None = None  # from a metadata file to its image

    def reads(self, file: File) -> bool:
        return self.recognises(file) if self.recognises else file.suffix in self.suffixes.split()


# The first row that recognises a file reads it, so products come before their formats.
# fmt: off
READERS = (
    FormatReader("Zarr", zarrs.open_zarr, ".zarr", zarrs.is_zarr, image_of=zarrs.store_of),
    FormatReader("DESIS", desis.open_desis, ".tif", desis.is_desis, desis.SIDE_LAYERS),
    FormatReader("EnMAP", enmap.open_enmap, ".geotiff", enmap.is_enmap, enmap.SIDE_LAYERS,
           enmap.image_of),
    FormatReader("Sentinel-2", sentinel2.open_sentinel2, ".jp2", sentinel2.is_sentinel2,
           sentinel2.SIDE_LAYERS),
    FormatReader("Landsat", landsat.open_landsat, ".tif", landsat.is_landsat, landsat.SIDE_LAYERS),
    FormatReader("EMIT", emit.open_emit, ".nc", emit.is_emit, emit.SIDE_LAYERS),
    FormatReader("PRISMA", prisma.open_prisma, ".he5", prisma.is_prisma),
    FormatReader("Tanager", tanager.open_tanager, ".h5", tanager.is_tanager, tanager.SIDE_LAYERS),
    FormatReader("AVIRIS", aviris.open_aviris, ".nc", aviris.is_aviris, aviris.SIDE_LAYERS),
    FormatReader("NEON", neon.open_neon, ".h5", neon.is_neon),
    FormatReader("HDF5", hdf5.open_hdf5, ".h5 .hdf5 .he5 .nc .nc4", hdf5.is_hdf5),
    FormatReader("NetCDF", netcdf3.open_netcdf3, ".nc", netcdf3.is_netcdf3),
    FormatReader("MATLAB", matlab.open_matlab, ".mat"),
    FormatReader("NumPy", arrays.open_npy, ".npy"),
    FormatReader("VRT", vrt.open_vrt, ".vrt"),
    FormatReader(
        "ENVI", envi.open_envi, ".hdr .img", envi.is_envi, envi.SIDE_LAYERS, envi.data_file
    ),
    FormatReader("GDAL", gdal.open_gdal, gdal.SUFFIXES, lambda file: True, image_of=gdal.image_of),
)
# fmt: on
