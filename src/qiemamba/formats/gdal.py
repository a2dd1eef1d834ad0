"""Rasters that GDAL opens: GeoTIFF, JPEG 2000, pictures and others."""

import math
import re
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

import numpy as np
from rasterio.drivers import raster_driver_extensions
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from qiemamba.errors import InputError
from qiemamba.formats.band_tables import with_band_table
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.gdal_opening import dataset_of, files_of
from qiemamba.formats.legends import with_legend
from qiemamba.formats.listing import ESRI_GRID_HEADER
from qiemamba.formats.pages import PageStore, is_bare_array, open_bare_array, pages_of
from qiemamba.formats.palettes import in_colour
from qiemamba.formats.source import Source
from qiemamba.formats.stack import stack
from qiemamba.formats.stores import GdalMask, GdalStore, decoded_together
from qiemamba.formats.text import decode_text
from qiemamba.formats.tiff import pixel_store
from qiemamba.formats.units import vertical_unit
from qiemamba.formats.wavelengths import BAD_BAND_LISTS, flagged_bad, in_nanometres
from qiemamba.geo.band_names import known_band
from qiemamba.geo.crs import usable_crs
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.raster import Raster, one_or_each
from qiemamba.geo.sampling import sample_windows
from qiemamba.geo.store import Store
from qiemamba.limits import check_limit
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out

# Files of these kinds are more often something else, so a folder does not stand for them.
SELDOM_RASTERS = {
    *("png", "jpg", "jpeg", "gif", "bmp", "webp", "xpm", "pdf", "rgb"),
    *("xml", "kml", "kmz", "sqlite", "gpkg", "gpkg.zip", "mbtiles", "xyz", "rda", "rst"),
    *("dat", "hdr", "bil", "map", "err", "lbl", "gen", "cal", "gtx", "gsb", "gvb", "bag", "bt"),
}
SUFFIXES = " ".join(f".{end}" for end in raster_driver_extensions() if end not in SELDOM_RASTERS)
OTHER_HALVES = {".gri": ".grd", ".sgrd": ".sdat"}  # of R's and SAGA's grids
SMALL_BYTES = 3 * 2**19  # such a file is read whole, and its neighbours find their halos in it
FEWEST_PIXEL_BANDS = 16  # GDAL reads fewer as fast, unless opening the file is most of the work
# A mask for each band, one for all, or one from a nodata colour. Others follow from the values.
OWN_MASKS: Any = ([], [MaskFlags.per_dataset], [MaskFlags.per_dataset, MaskFlags.nodata])
MOST_ALPHA_LEVELS = 16
MOST_ALPHA_WINDOWS = 12
OFF_GRID = ("RPC", "GEOLOCATION")  # GDAL's ways of placing an image that lies on no grid
NAME_TAGS = ("bandname", "band_name", "name", "description")  # the first is ArcGIS's


def image_of(file: File) -> File:
    """The file that GDAL opens for a raster that is a pair of files or, as Esri's, a folder."""
    if file.suffix in OTHER_HALVES:
        return file.companion(OTHER_HALVES[file.suffix]) or file
    if not (isinstance(file, LocalFile) and file.location.is_dir()):
        return file
    if file.suffix == ".crf":
        raise InputError(f"{file} is in Esri's Cloud Raster Format. Export it as a GeoTIFF.")
    header = file.location / ESRI_GRID_HEADER
    return LocalFile.of(header, file.name, file.archive) if header.is_file() else file


def open_gdal(file: File, source: Source, expected: Expected) -> Raster:
    if isinstance(file, LocalFile) and (sidecar := file.beside(f"{file.basename}.aux.xml")):
        check_limit(sidecar, "bytes of metadata", sidecar.size)
    with dataset_of(file) as dataset:
        _check_layout(dataset, file)
        pages = _pages_alike(dataset, file)
        if len(pages) > 1 and is_bare_array(dataset, list(pages)):
            return open_bare_array(dataset, list(pages), source, expected)
        alphas = _alpha_bands(dataset, file, expected)
        indexes = tuple(index for index in dataset.indexes if index not in alphas)
        is_quicker = dataset.count >= FEWEST_PIXEL_BANDS or _size(dataset) <= SMALL_BYTES
        store = pixel_store(dataset, file) if is_quicker and not alphas else None
        raster = replace(
            described(dataset, file, store or _store(dataset, file, indexes), indexes),
            block=_block(dataset, file, by_gdal=store is None),
            masks=_masks(dataset, file, indexes, alphas),
            files=tuple(files_of(dataset, file)),
        )
        if len(pages) > 1:
            later = [replace(page, stored=raster.stored) for page in list(pages.values())[1:]]
            raster = stack([raster, *later], file.name)
        if expected.is_classes and raster.count == 1:
            raster = with_legend(raster, dataset, file, source)
    if expected.role == "cube":
        raster = in_colour(raster)
    return with_band_table(_with_projection_file(raster, file), file)


def _pages_alike(dataset: Any, file: File) -> dict[PageStore, Raster]:
    """The pages of a TIFF that have the first one's size. Any others are previews."""
    pages, previews = {}, []
    for store in pages_of(dataset, file):
        with store.open() as page:
            if page.shape == dataset.shape and page.count == dataset.count:
                pages[store] = described(page, file, store, page.indexes)
            elif math.prod(page.shape) * page.count > math.prod(dataset.shape) * dataset.count:
                raise InputError(
                    f"{file} has pages of different sizes, and the first is not the largest. "
                    f"Save the one you want, as in: gdal_translate GTIFF_DIR:{store.page}:"
                    f"{file.basename} page.tif"
                )
            else:
                previews.append(store.page)
    leave_out(f"smaller pages of {file.basename}", previews)
    return pages


def _with_projection_file(raster: Raster, file: File) -> Raster:
    """The raster with the CRS of a .prj beside it. GDAL reads a world file, but not its .prj."""
    prj = file.companion(".prj") if raster.stored.placed and not raster.stored.crs else None
    if prj is None:
        return raster
    crs = usable_crs(decode_text(prj.read_metadata()).strip())
    return replace(raster, stored=replace(raster.stored, crs=crs), files=(*raster.files, prj))


def described(dataset: Any, file: File, store: Store, indexes: tuple[int, ...]) -> Raster:
    """What GDAL says of these bands, which `store` reads."""
    bands = [index - 1 for index in indexes]
    nodata = np.array(dataset.nodatavals, float)[bands]
    agreed = len(np.unique(nodata)) == 1
    tags = [found and _lower(found) for found in map(dataset.tags, indexes)]
    good = [band and _first(band, *BAD_BAND_LISTS) for band in tags]
    grid, units = _grid(dataset, file), np.array(dataset.units, object)[bands]
    # GDAL gives a vertical CRS's unit to every band, though only the first may hold heights.
    has_units = units.any() and set(units) != {vertical_unit(grid.crs)}
    return Raster(
        file.name,
        grid,
        store,
        len(indexes),
        _dtype(dataset),
        nodata=dataset.nodatavals[bands[0]],
        band_nodata=None if agreed else tuple(nodata.tolist()),
        scale=one_or_each(np.array(dataset.scales)[bands]),
        shift=one_or_each(np.array(dataset.offsets)[bands]),
        wavelength_nm=_wavelengths(dataset, indexes, tags),
        band_names=_band_names(dataset, indexes, tags),
        bad_bands=flagged_bad([flag or 1 for flag in good]),
        units=tuple(units) if has_units else (),
        colours=_palette(dataset),
        tags=dataset.tags(),
        is_swath=dataset.transform.is_identity and any(dataset.tags(ns=ns) for ns in OFF_GRID),
    )


def _check_layout(dataset: Any, file: File) -> None:
    if not dataset.count and dataset.subdatasets:
        parts = ", ".join(name.rpartition(":")[2] for name in dataset.subdatasets[:30])
        raise InputError(
            f"{file} is a {dataset.driver} file of several images ({parts}). "
            "Save the one you want as a GeoTIFF, with gdal_translate."
        )
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(f"{file} holds complex numbers. Give real ones, such as their amplitude.")
    check_limit(file, "bands", dataset.count)


def _grid(dataset: Any, file: File) -> Grid:
    if not dataset.transform.is_identity:
        crs = usable_crs(dataset.crs)
        return Grid(dataset.height, dataset.width, dataset.transform, crs, placed=True)
    if dataset.gcps[0]:
        raise InputError(
            f"{file} is placed only by control points, so its pixels lie on no map grid. Warp it "
            f"first, as in: gdalwarp -r near {file.basename} warped.tif"
        )
    return Grid(*dataset.shape)


def _dtype(dataset: Any) -> str:
    return np.result_type(*set(dataset.dtypes)).name


def _size(dataset: Any) -> int:
    return math.prod(dataset.shape) * dataset.count * np.dtype(dataset.dtypes[0]).itemsize


def _block(dataset: Any, file: File, by_gdal: bool = True) -> tuple[int, int]:
    if not isinstance(file, LocalFile) and dataset.block_shapes[0][1] < dataset.width:
        return 1, 1  # only the tiles that a window touches are fetched
    if _size(dataset) <= SMALL_BYTES:
        return dataset.shape
    if not dataset.compression:
        return 1, 1
    return decoded_together(dataset) if by_gdal else dataset.block_shapes[0]


def _store(dataset: Any, file: File, indexes: tuple[int, ...]) -> GdalStore:
    is_local = isinstance(file, LocalFile)
    is_plain = is_local and dataset.driver == "GTiff" and not dataset.compression
    return GdalStore(
        file,
        indexes,
        _dtype(dataset),
        pixel_interleaved=dataset.interleaving is Interleaving.pixel,
        direct=is_plain and file.size >= max(_end_of_blocks(dataset), _size(dataset)),
        keep_open=is_local and _block(dataset, file) == (1, 1),
    )


def _end_of_blocks(dataset: Any) -> int:
    row, col = (np.array(dataset.shape) - 1) // dataset.block_shapes[0]
    items = (f"BLOCK_{item}_{col}_{row}" for item in ("OFFSET", "SIZE"))
    return sum(int(dataset.get_tag_item(item, "TIFF", dataset.count) or 0) for item in items)


def _alpha_bands(dataset: Any, file: File, expected: Expected) -> list[int]:
    """The numbers of the bands that are truly alpha."""
    # GDAL marks the last of four bands of bytes as alpha by default, whatever it holds.
    meanings = dataset.colorinterp
    if dataset.count == 1 or ColorInterp.alpha not in meanings:
        return []
    marked = [index for index, meaning in enumerate(meanings, 1) if meaning is ColorInterp.alpha]
    if expected.is_classes:
        return marked
    name = dataset.descriptions[marked[-1] - 1] or ""
    if known_band(name) in ("nir", "rededge", "thermal") or _holds_measurements(
        dataset, marked[-1]
    ):
        note(f"Band {marked[-1]} of {file.basename} is marked as alpha, but holds measurements.")
        return marked[:-1]
    return marked


def _holds_measurements(dataset: Any, index: int) -> bool:
    """Whether a band has many levels, and is mostly not opaque where it is not transparent."""
    samples: list[np.ndarray] = []
    windows = sample_windows([Window(0, 0, *dataset.shape)])
    for _, window in islice(windows, MOST_ALPHA_WINDOWS):
        values = dataset.read(index, window=window.ranges)
        samples.append(values[values != 0])
    sample = np.concatenate(samples)
    return len(np.unique(sample)) > MOST_ALPHA_LEVELS and (sample < sample.max()).mean() > 0.5


def _masks(
    dataset: Any, file: File, indexes: tuple[int, ...], alphas: list[int]
) -> tuple[Store, ...]:
    masks: list[Store] = [GdalStore(file, (index,), _dtype(dataset)) for index in alphas]
    flags = dataset.mask_flag_enums
    own = [index for index in indexes if flags[index - 1] in OWN_MASKS]
    if own:
        shared = MaskFlags.per_dataset in flags[own[0] - 1]
        masks.append(GdalMask(file, tuple(own[:1] if shared else own)))
    return tuple(masks)


def _palette(dataset: Any) -> dict[int, str]:
    """Colours by code. A transparent entry reads as black, the colour of no class."""
    if dataset.count > 1 or dataset.colorinterp[0] is not ColorInterp.palette:
        return {}
    entries = dataset.colormap(1).items()
    return {code: "#" + bytes(rgba[:3] if rgba[3] else (0, 0, 0)).hex() for code, rgba in entries}


def _band_names(
    dataset: Any, indexes: tuple[int, ...], tags: list[dict[str, str]]
) -> tuple[str, ...]:
    descriptions = dataset.descriptions
    described = [descriptions[index - 1] or "" for index in indexes]
    tagged = [(band and _first(band, *NAME_TAGS)) or "" for band in tags]
    names = tagged if all(map(known_band, tagged)) or not any(described) else described
    return tuple(names) if any(names) else ()


def _wavelengths(
    dataset: Any, indexes: tuple[int, ...], tags: list[dict[str, str]]
) -> tuple[float, ...] | None:
    """From each band's tags, or else from a list in the tags of the whole file."""
    centres_by_band = (_wavelength(dataset, *band) for band in zip(indexes, tags, strict=True))
    own = list(takewhile(lambda centre: centre is not None, centres_by_band))
    if len(own) == len(indexes):
        return in_nanometres(own, tags[0].get("wavelength_units"))
    domains = [None] if dataset.driver == "ENVI" else [None, "ENVI"]
    for listing in (_lower(dataset.tags(ns=domain)) for domain in domains):
        text = _first(listing, "wavelength", "wavelengths") or ""
        centres = re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", text, re.IGNORECASE)
        if len(centres) == len(indexes):
            return in_nanometres(centres, listing.get("wavelength_units"))
    return None


def _wavelength(dataset: Any, index: int, tags: dict[str, str]) -> float | None:
    if tags.get("wavelengthmin") and tags.get("wavelengthmax"):  # ArcGIS's
        return (float(tags["wavelengthmin"]) + float(tags["wavelengthmax"])) / 2
    text = _first(tags, "wavelength", "wavelengths", "central_wavelength", "centralwavelength")
    text = text or dataset.tags(index, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM")
    number = re.match(r"\s*(\d*[.,]?\d+(?:e[-+]?\d+)?)", text or "", re.IGNORECASE)
    return float(number[1].replace(",", ".")) if number else None


def _lower(tags: dict[str, str]) -> dict[str, str]:
    return {key.lower(): value for key, value in tags.items()}


def _first(tags: dict[str, str], *keys: str) -> str | None:
    for key in keys:
        if tags.get(key):
            return tags[key]
    return None
