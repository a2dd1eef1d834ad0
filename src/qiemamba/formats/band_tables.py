"""The table of wavelengths that prismaread writes beside a GeoTIFF, as a .wvl file."""

from dataclasses import replace

from qiemamba.errors import InputError
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.text import decode_text
from qiemamba.formats.wavelengths import in_nanometres
from qiemamba.geo.raster import Raster

COLUMN = "wl"


def with_band_table(raster: Raster, file: File) -> Raster:
    """The raster with its table's wavelengths. None is sought on a server, where that is costly."""
    lacks_them = raster.count > 1 and not raster.wavelength_nm
    table = file.companion(".wvl") if lacks_them and isinstance(file, LocalFile) else None
    if table is None:
        return raster
    lines = decode_text(table.read_metadata()).replace('"', "").replace(",", " ").splitlines()
    titles, *rows = [line.split() for line in lines if line.strip()] or [[]]
    if COLUMN not in titles or len(rows) != raster.count:
        raise InputError(
            f"{table} does not list the {raster.count} wavelengths of {file.basename} in a column "
            f"{COLUMN}. Correct it, or move it away."
        )
    column = titles.index(COLUMN) - len(titles)  # from the end, since R may put row names first
    centres = in_nanometres([row[column] for row in rows])
    return replace(raster, wavelength_nm=centres, files=(*raster.files, table))
