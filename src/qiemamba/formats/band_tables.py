"""The table of wavelengths that prismaread writes beside a GeoTIFF, as a .wvl file."""

from dataclasses import replace

from qiemamba.errors import InputError
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.wavelengths import in_nanometres
from qiemamba.geo.raster import Raster

COLUMN = "wl"


def with_band_table(raster: Raster, file: File) -> Raster:
    """The raster with its table's wavelengths. None is sought on a server, where that is costly."""
    lacks_them = raster.count > 1 and not raster.wavelength_nm
    table = file.companion(".wvl") if lacks_them and isinstance(file, LocalFile) else None
    if table is None:
        return raster
    centres = _centres(table)
    if len(centres) != raster.count:
        raise InputError(
            f"{table} does not list the {raster.count} wavelengths of {file.basename} in a column "
            f"{COLUMN}. Correct it, or move it away."
        )
    return replace(raster, wavelength_nm=in_nanometres(centres), files=(*raster.files, table))


def _centres(file: File) -> list[float]:
    """Those cells of the column that hold a number, which leaves out a row of units."""
    from qiemamba.formats.table import read_tables  # slow to import, and seldom needed
    from qiemamba.formats.vectors.notation import parse_coordinate

    columns = (table.column(COLUMN) for table in read_tables(file, {COLUMN}.issubset))
    cells = [cell for column in columns if column is not None for cell in column]
    return [parse_coordinate(cell) for cell in cells if cell[:1].isdigit()]
