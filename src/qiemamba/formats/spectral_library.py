"""Spectral libraries: ENVI's .sli with its table, EnMAP-Box's GeoPackage, and tables of spectra.

`scene.library` puts them on a scene's bands and scale, and gives them classes.
"""

import io
import json
import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from qiemamba.errors import InputError, reading
from qiemamba.formats.columns import GEOPACKAGE, list_layers, read_layer
from qiemamba.formats.envi import A_LIBRARY, raw_store
from qiemamba.formats.files import File
from qiemamba.formats.header import Header
from qiemamba.formats.source import Source
from qiemamba.formats.table import (
    TABLES,
    TextTable,
    frame_table,
    heading,
    only_table,
    read_tables,
    table_input,
)
from qiemamba.formats.vectors import Features
from qiemamba.formats.vectors.join import joined
from qiemamba.formats.vectors.ogr import chosen_layers
from qiemamba.formats.vectors.sheets import names_places
from qiemamba.formats.vectors.values import BLANKS
from qiemamba.formats.wavelengths import WITHOUT_UNIT, flagged_bad, in_names, in_nanometres
from qiemamba.geo.band_names import known_band
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.raster import Raster
from qiemamba.limits import check_limit
from qiemamba.rules.declared import leave_out

ENVI_LIBRARIES = (".sli", ".slb", ".lib", ".esl", ".spl", "")
LIBRARIES = {".sli", ".slb", GEOPACKAGE, *TABLES}  # these are taken from a folder
NAMES = "spectra names"  # the column that holds each spectrum's own name
WAVELENGTH_HEADINGS = ("wavelength", "wavelengths", "wavelength_nm", "wvl", "wl", "lambda")
FEWEST_WAVELENGTHS = 4
FIRST_BAND_NM = (200, 1100)  # years and class codes do not start where an optical sensor does
LAST_BAND_NM = 15_000
ABSURD = 1e20  # the USGS marks a deleted value with -1.23e34


@dataclass(frozen=True, eq=False)
class Spectra:
    """Spectra that share their wavelengths. `values` is (spectra, bands), NaN where missing."""

    rows: np.ndarray  # of the library's table
    values: np.ndarray
    wavelength_nm: tuple[float, ...] | None


@dataclass(frozen=True, eq=False)
class SpectralLibrary:
    """One file. Its `table` has a row for each spectrum, and no geometries."""

    table: Features
    parts: Sequence[Spectra]  # several, where spectra come from several instruments
    scale: float | None = None  # from `#scale=`; the values are still to be multiplied by it


def holds_spectra(source: Source) -> bool:
    """Whether what a user gave is one or more spectral libraries, and nothing else."""
    found: list[bool] = []
    for item in source.items:
        if item.in_memory:
            found.append(item.is_frame and bool(_wavelength_columns(map(str, _columns(item)))))
            continue
        try:
            found += map(is_library, _files(item))
        except InputError:  # the reader of labels says what is wrong with it
            return False
    return bool(found) and all(found)


def is_library(file: File) -> bool:
    if file.suffix == GEOPACKAGE:
        return bool(_profile_columns(file))
    if file.suffix in (*TABLES, ".txt"):
        return bool(_spectra_tables(file))
    header = Header.read(file) if file.suffix == ".hdr" else Header.beside(file)
    return header.is_library if header else file.suffix == ".sli"


def refuse_library(file: File) -> None:
    """For a file that failed to open as something else: say so, if it is a library."""
    try:
        found = is_library(file)
    except InputError:
        return
    if found:
        raise InputError(f"{file} is {A_LIBRARY}")


def read_libraries(source: Source) -> list[SpectralLibrary]:
    """Each library of a source that `holds_spectra`, with `#join=`, `#nodata=` and `#scale=`."""
    libraries = []
    for item in source.items:
        frames = [_from_table(frame_table(item.data, str(item)))] if item.is_frame else []
        for library in (*frames, *(_read(file, item) for file in _files(item))):
            libraries.append(_hinted(library, item))
    return libraries


def _columns(frame: Source) -> Collection[object]:
    return getattr(frame.data, "columns", ())


def _files(item: Source) -> list[File]:
    """Without the tables that only describe an ENVI library beside them."""
    files = item.entries({*LIBRARIES, ".shp", ".geojson", ".tif"})
    described = {file.stem for file in files if file.suffix in ENVI_LIBRARIES}
    return [file for file in files if not (file.suffix in TABLES and file.stem in described)]


def _read(file: File, source: Source) -> SpectralLibrary:
    with reading(file, "a spectral library"):
        if file.suffix == GEOPACKAGE:
            return _from_geopackage(file, source)
        if file.suffix in (*TABLES, ".txt"):
            sheets = {table.sheet or file.stem: table for table in _spectra_tables(file)}
            chosen, *others = chosen_layers(file, list(sheets), source)
            if others:
                raise _several(file, sheets)
            return _from_table(sheets[chosen])
        return _from_envi(file)


def _several(file: File, names: Iterable[str]) -> InputError:
    return InputError(
        f"{file} has spectra in {', '.join(names)}. Name one, as in {file.basename}#NAME."
    )


def _hinted(library: SpectralLibrary, source: Source) -> SpectralLibrary:
    table = replace(library.table, ignored=source.ignore or ())
    if (join := source.use("join")) is not None:
        (table,) = joined([table], table_input(join), source.use("on"))
    nodata, parts = source.use("nodata"), []
    for part in library.parts:
        is_missing = (part.values == nodata) | ~(np.abs(part.values) < ABSURD)
        parts.append(replace(part, values=np.where(is_missing, np.nan, part.values)))
    return SpectralLibrary(table, parts, source.use("scale"))


def _rows(name: str, title: str, columns: dict[str, np.ndarray], count: int) -> Features:
    if not count:
        raise InputError(f"{name} is a spectral library with no spectra. Give one that has some.")
    return Features(name, np.full(count, None), columns, None, title)


def _from_envi(file: File) -> SpectralLibrary:
    """ENVI stores a library as an image of one band, with a line for each spectrum."""
    data = file.companion(*ENVI_LIBRARIES) if file.suffix == ".hdr" else file
    header = data and Header.beside(data)
    if not data or not header:
        raise InputError(f"{file} is half of an ENVI library. Keep its .sli and .hdr together.")
    count, bands = header.count("lines"), header.count("samples")
    check_limit(data, "bytes to load at once", data.size)
    store = raw_store(data, header)
    values = store.read(Window(0, 0, count, bands))[0].astype(float)
    declared = header.applied(Raster(data.name, Grid(count, 1), store, bands, "float64"))
    values[values == declared.nodata] = np.nan
    values[:, list(declared.bad_bands)] = np.nan
    names = header.items("spectra_names")
    if names and len(names) != count:
        raise header.refusal("spectra_names", f"which is {len(names)} names for {count} spectra")
    columns = {NAMES: np.array(names, object)} if names else {}
    if beside := data.companion(".csv", f"{data.suffix}.csv"):
        columns = _described(only_table(beside, bool, "names of columns"), names, count)
    spectra = Spectra(
        np.arange(count), values * declared.scale + declared.shift, declared.wavelength_nm
    )
    return SpectralLibrary(_rows(data.name, data.stem, columns, count), [spectra])


def _described(table: TextTable, names: list[str], count: int) -> dict[str, np.ndarray]:
    """The table's columns, in the order of the spectra. Its rows are found by name."""
    matches = {own: len(set(names).intersection(cells)) for own, cells in table.columns.items()}
    key = max(matches, key=matches.__getitem__)
    listed_names = table.columns[key].tolist()
    if listed_names == names or (not matches[key] and len(listed_names) == count):
        return table.columns
    if not matches[key] or len(set(listed_names)) < len(listed_names):
        raise InputError(
            f"The {len(listed_names)} rows of {table.name} cannot be matched to the {count} "
            f"spectra beside it. Give it a column {NAMES!r}, with each name of the header once."
        )
    row_of = {name: row for row, name in enumerate(listed_names)}
    rows = [row_of.get(name, -1) for name in names]
    columns = {own: np.append(cells, "")[rows] for own, cells in table.columns.items()}
    return columns | {key: np.array(names, object)}


def _wavelength_columns(names: Iterable[str]) -> dict[str, float]:
    """The columns that are named like 450, X450.5, 0.45, "B2 (490 nm)" or 450-510nm, in nm."""
    numbers = {}
    for name in names:
        if with_unit := in_names([name]):
            numbers[name] = with_unit[0]
        elif bare := WITHOUT_UNIT.fullmatch(name):
            numbers[name] = float(bare[1].replace(",", "."))
    in_nm = in_nanometres(list(numbers.values())) if len(numbers) >= FEWEST_WAVELENGTHS else None
    if in_nm and FIRST_BAND_NM[0] <= min(in_nm) <= FIRST_BAND_NM[1] and max(in_nm) <= LAST_BAND_NM:
        return dict(zip(numbers, in_nm, strict=True))
    return {}


def _spectra_tables(file: File) -> list[TextTable]:
    return list(filter(_is_of_spectra, read_tables(file, _is_header)))


def _is_header(headings: set[str]) -> bool:
    """Whether a row heads a table. A header of places does, or a row below it might pass for one.

    Headings have lost what was in brackets, so "B2 (490 nm)" shows only as a band's name.
    """
    has_bands = sum(bool(known_band(name)) for name in headings) >= FEWEST_WAVELENGTHS
    is_wide = has_bands or bool(_wavelength_columns(headings))
    return is_wide or _is_tall(headings) or names_places(headings)


def _is_tall(headings: set[str]) -> bool:
    return len(headings) > 2 and not headings.isdisjoint(WAVELENGTH_HEADINGS)


def _is_of_spectra(table: TextTable) -> bool:
    """Wavelengths in a header must be in order, or a row of shares would pass for micrometres."""
    if bands := _wavelength_columns(table.columns):
        steps = np.diff(list(bands.values()))
        return abs(np.sign(steps).sum()) >= 0.8 * len(steps)
    return _is_tall(set(map(heading, table.columns)))


def _from_table(table: TextTable) -> SpectralLibrary:
    """With a column for each wavelength, or else one of wavelengths and one for each spectrum."""
    wavelength_nm: tuple[float, ...] | None
    if bands := _wavelength_columns(table.columns):
        values, wavelength_nm = _numbers(table, bands), tuple(bands.values())
        columns = {name: cells for name, cells in table.columns.items() if name not in bands}
    else:
        first = str(table.find(*WAVELENGTH_HEADINGS))
        names = [name for name in table.columns if name != first]
        values, wavelength_nm = _numbers(table, names).T, in_nanometres(_numbers(table, [first]))
        columns = {NAMES: np.array(names, object)}
    rows = _rows(table.name, table.sheet or table.name, columns, len(values))
    return SpectralLibrary(rows, [Spectra(np.arange(len(values)), values, wavelength_nm)])


def _numbers(table: TextTable, names: Collection[str]) -> np.ndarray:
    """(rows, columns), with NaN for a blank."""
    numbers = np.full((len(table.lines), len(names)), np.nan)
    for column, name in enumerate(names):
        for row, cell in enumerate(table.columns[name]):
            try:
                numbers[row, column] = np.nan if cell in BLANKS else float(cell.replace(",", "."))
            except ValueError:
                raise InputError(
                    f"{table.name}, line {table.lines[row]}: {cell!r} in the column {name} is no "
                    "number. Write a plain number, or leave the cell empty."
                ) from None
    return numbers


class _PlainUnpickler(pickle.Unpickler):
    """Older releases of EnMAP-Box pickled their profiles. This builds lists and numbers only."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"a profile refers to {module}.{name}")


def _profile(cell: object) -> dict[str, Any] | None:
    """A cell as EnMAP-Box's profile: values `y`, and perhaps `x`, `xUnit` and `bbl`."""
    try:
        if isinstance(cell, bytes) and cell.startswith(pickle.PROTO):
            cell = _PlainUnpickler(io.BytesIO(cell)).load()
        elif isinstance(cell, bytes | str):
            cell = json.loads(cell)
    except (ValueError, pickle.UnpicklingError, EOFError):
        return None
    return cell if isinstance(cell, dict) and isinstance(cell.get("y"), list) else None


def _profile_columns(file: File) -> list[tuple[str, str]]:
    """The layers and columns of a GeoPackage that hold profiles, going by their first rows."""
    found = []
    with reading(file, "a GeoPackage"):
        for layer in list_layers(file.local()):
            first = read_layer(file.local(), layer=layer, max_features=20, read_geometry=False)
            found += [(layer, n) for n, cells in first.fields.items() if any(map(_profile, cells))]
    return found


def _from_geopackage(file: File, source: Source) -> SpectralLibrary:
    places = _profile_columns(file)
    name = source.use("name")
    chosen = [place for place in places if name in (None, *place)]
    if len(chosen) != 1:
        layers, columns = zip(*places, strict=True)
        raise _several(file, columns if len(set(layers)) == 1 else layers)
    ((layer, column),) = chosen
    fields = read_layer(file.local(), layer=layer, read_geometry=False).fields
    profiles = list(map(_profile, fields[column]))
    by_wavelengths: dict[Any, dict[int, np.ndarray]] = defaultdict(dict)
    for row, profile in enumerate(profiles):
        if profile:
            centres = profile.get("x") and in_nanometres(profile["x"], profile.get("xUnit"))
            values = np.array(profile["y"], float)
            values[list(flagged_bad(profile.get("bbl") or ()))] = np.nan
            by_wavelengths[centres or None, len(values)][row] = values
    empty = [row + 1 for row, profile in enumerate(profiles) if not profile]
    leave_out(f"rows of {file.basename} that have no spectrum", empty)
    parts = [
        Spectra(np.array(list(members)), np.array(list(members.values())), centres)
        for (centres, _), members in by_wavelengths.items()
    ]
    others = {own: cells for own, cells in fields.items() if (layer, own) not in places}
    return SpectralLibrary(_rows(file.name, file.stem, others, len(profiles)), parts)
