"""The class names of a raster: our own tags, GDAL's categories, an attribute table or a style."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile

from qiemamba.errors import InputError
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.geo.raster import Raster
from qiemamba.progress import note

CLASS_TAG = "CLASS_"  # followed by a class code, it holds the class's name
NO_CLASS = ("unclassified", "masked pixels")  # as ENVI writes them
NAME_COLUMN = re.compile(r"(class|category|cover|label|name|species)(_?names?)?", re.IGNORECASE)
TEXT_TYPE, NAME_USAGE, VALUE_USAGE = "2", "2", "5"  # GDAL's codes for the columns of a table

Columns = dict[str, list[Any]]


def with_legend(raster: Raster, dataset: Any, file: File, source: Source) -> Raster:
    """The hint `#NAME` chooses among the columns of an attribute table."""
    if tagged := tagged_names(dataset.tags(1)):
        return replace(raster, names=tagged)
    band = _described(dataset)
    categories = [category.text for category in band.iterfind("CategoryNames/Category")]
    if any(categories) and not source.name:
        return with_names(raster, dict(enumerate(categories)))
    table = _attribute_table(band)
    dbase = None if table else file.first_beside(file.basename, ".vat.dbf")
    if dbase:
        table, raster = _dbase_table(dbase), replace(raster, files=(*raster.files, dbase))
    names: Mapping[int, str | None] = _names_in(table, raster.name, source)
    names = names or dict(enumerate(categories))
    style = None if any(names.values()) else file.companion(".qml")
    if style and (names := _styled_names(style)):
        raster = replace(raster, files=(*raster.files, style))
    return with_names(raster, names)


def tagged_names(tags: Mapping[str, str]) -> dict[int, str]:
    return {
        int(key.removeprefix(CLASS_TAG)): name
        for key, name in tags.items()
        if re.fullmatch(rf"{CLASS_TAG}-?[0-9]+", key)
    }


def legend_attributes(legend: Sequence[tuple[int, str, str]], dtype: np.dtype) -> dict[str, object]:
    """For xarray: CF's flags, whose meanings can hold no space, and our tags with whole names."""
    codes, names, colours = zip(*legend, strict=True)
    return {
        "flag_values": np.array(codes, dtype),
        "flag_meanings": " ".join("_".join(name.split()) for name in names),
        "flag_colors": " ".join(colours),
        **{f"{CLASS_TAG}{code}": name for code, name, _ in legend},
    }


def with_names(raster: Raster, names: Mapping[int, str | None]) -> Raster:
    """An empty name names nothing, and ENVI's words for no class make a code unlabelled."""
    given = {code: name.strip() for code, name in names.items() if name and name.strip()}
    unlabelled = frozenset(code for code, name in given.items() if name.lower() in NO_CLASS)
    classes = {
        code: name
        for code, name in given.items()
        if code not in unlabelled and code != raster.nodata
    }
    return replace(raster, names=classes, unlabelled=unlabelled)


def _styled_names(style: File) -> dict[int, str]:
    """From a QGIS style, the only place where EnMAP-Box and SCP keep them.

    A style of ours is passed over: its map has tags, so this raster has replaced that map.
    """
    text = style.read_metadata()
    if b"qiemamba-seal" in text:
        return {}
    try:
        entries = ElementTree.fromstring(text).iter("paletteEntry")
    except ElementTree.ParseError:
        return {}
    labels = {entry.get("value", ""): entry.get("label", "") for entry in entries}
    return {
        int(code): label.removeprefix(f"{code} - ")  # as SCP numbers them
        for code, label in labels.items()
        if re.fullmatch("-?[0-9]+", code) and label != code
    }


def _described(dataset: Any) -> ElementTree.Element:
    """The first band as GDAL describes it in a VRT, since rasterio gives no class names."""
    with MemoryFile(ext="vrt") as description:
        rasterio.shutil.copy(dataset, description.name, driver="VRT")
        root = ElementTree.fromstring(description.read().decode(errors="replace"))
    return root.findall("VRTRasterBand")[0]


def _attribute_table(band: ElementTree.Element) -> Columns:
    """The codes as `value`, and the text columns. One that is marked as names is also under ""."""
    table = band.find("GDALRasterAttributeTable")
    if table is None:
        return {}
    rows = [[cell.text for cell in row] for row in table.iterfind("Row")]
    first, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    columns: Columns = {"value": [first + step * index for index in range(len(rows))]}
    for index, field in enumerate(table.iterfind("FieldDefn")):
        title, usage = field.findtext("Name", "").lower(), field.findtext("Usage")
        cells = [row[index] for row in rows]
        if usage == VALUE_USAGE or title == "value":
            columns["value"] = cells
        elif field.findtext("Type") == TEXT_TYPE:
            columns[title] = cells
            if usage == NAME_USAGE:
                columns.setdefault("", cells)
    return columns


def _dbase_table(file: File) -> Columns:
    import pyogrio.raw

    from qiemamba.formats.literal_paths import on_path

    meta, _, _, cells = on_path(pyogrio.raw.read, file.local(".cpg"), read_geometry=False)
    columns = zip((title.lower() for title in meta["fields"]), cells, strict=True)
    return {title: list(c) for title, c in columns if title == "value" or c.dtype == object}


def _names_in(table: Columns, name: str, source: Source) -> dict[int, str]:
    titles = [title for title in table if title != "value"]
    if "value" not in table or not titles:
        return {}
    column = source.use("name")
    asked = [title for title in titles if column and title == column.lower()]
    if column and not asked:
        raise InputError(f"{name} has no column {column}. Choose from {', '.join(titles)}.")
    marked = [title for title in titles if not title]
    fitting = asked or marked or list(filter(NAME_COLUMN.fullmatch, titles)) or titles
    if len(fitting) > 1:
        note(
            f"{name} has class names in several columns ({', '.join(fitting)}), so its classes "
            "go by their codes. Choose a column with #NAME."
        )
        return {}
    codes = (round(float(value)) for value in table["value"])
    return dict(zip(codes, table[fitting[0]], strict=True))
