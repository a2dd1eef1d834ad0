"""GDAL's virtual rasters, which depend on every file behind them."""

from dataclasses import replace

from qiemamba.formats.envi import is_envi, open_envi
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.gdal import open_gdal
from qiemamba.formats.gdal_opening import dataset_of, files_of
from qiemamba.formats.source import Source
from qiemamba.formats.stores import GdalStore
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Origin
from qiemamba.limits import check_limit

SIDECARS = (".aux.xml", ".msk")


def open_vrt(file: File, source: Source, expected: Expected) -> Raster:
    raster = open_gdal(file, source, expected)
    found: dict[Origin, None] = dict.fromkeys(raster.files)
    waiting, seen = [(file, 1)], {file.name}
    while waiting:
        virtual, depth = waiting.pop()
        check_limit(file, "levels of nesting", depth, "Save it as a GeoTIFF.")
        with dataset_of(virtual) as dataset:
            parts = [part for part in files_of(dataset, virtual) if part.name not in seen]
        seen.update(part.name for part in parts)
        for part in parts:
            sidecars = [part.beside(part.basename + ending) for ending in SIDECARS]
            found |= dict.fromkeys([part, *filter(None, sidecars)])
            if part.suffix == ".vrt":
                waiting.append((part, depth + 1))
            elif is_envi(part) and not part.name.endswith(SIDECARS):
                # Opening it also refuses one that is cut short, which GDAL would pad with zeros.
                found |= dict.fromkeys(open_envi(part, Source(part.name), expected).files)
    files = tuple(found)
    assert isinstance(raster.store, GdalStore)
    return replace(raster, files=files, store=replace(raster.store, behind=files))
