"""Any metadata gives a raster that can be read, or an error that names the file."""

import re

import h5py
import numpy as np
import pytest
from formats.products import PACKED, PRODUCTS, STRUCTURE
from helpers import write_envi, write_tif
from hypothesis import given, settings
from hypothesis import strategies as st

from qiemamba import Source
from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters

ODD = [
    "",
    "0",
    "-1",
    "2.5",
    "1e400",
    "nan",
    "99999999999",
    "{",
    "}",
    ",",
    "=",
    "\n",
    "<",
    "é",
    "\0",
]
EDITS = st.lists(st.tuples(st.integers(0, 10_000), st.sampled_from(ODD)), min_size=1, max_size=3)
ODD_VALUES = st.sampled_from([0, -1, np.nan, np.inf, 1e30, "", "text", [], [1, 2], [[0.5] * 3] * 2])
# These are what Python says of a parser's own slips, and they tell a user nothing.
SLIPS = (TypeError, IndexError, KeyError, AttributeError, ZeroDivisionError, OverflowError)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def edited(text, edits):
    words = re.findall(r"[\w.+-]+|\W", text)
    for place, word in edits:
        words[place % len(words)] = word
    return "".join(words)


def check(path, role="cube"):
    try:
        (raster,) = open_rasters(Source(path), Expected(role))
        values, valid = raster.pixels(raster.grid.window)
    except InputError as error:
        assert str(path.parent) in str(error)
        assert not isinstance(error.__cause__, (*SLIPS, RuntimeWarning))
    else:
        assert values.shape == (len(raster.bands), *valid.shape)
        assert len(raster.wavelength_nm or raster.bands) == len(raster.bands)
        assert raster.grid.pixel_m is None or 0 < raster.grid.pixel_m < np.inf


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=80)
@given(edits=EDITS)
def test_envi_headers(folder, edits):
    extra = (
        "wavelength = {1, 2}\nbbl = {1, 0}\ndata gain values = {1, 2}\ndata ignore value = 7\n"
        "reflectance scale factor = 10\nmajor frame offsets = {0, 0}\nclass names = {a, b}"
    )
    header = write_envi(folder / "a.img", PACKED[:2], extra=extra)
    header.write_text(edited(header.read_text(), edits), encoding="utf-8")
    check(header)


@pytest.fixture(scope="module")
def enmap(folder):
    product = PRODUCTS["enmap"](folder)
    metadata = folder / product.other_ways[0]
    return metadata, metadata.read_text()


@settings(max_examples=40)
@given(edits=EDITS, in_values=st.booleans())
def test_dlr_metadata(enmap, edits, in_values):
    metadata, text = enmap
    numbers = re.split(r"(?<=>)([-0-9.]+)(?=<)", text)
    for place, word in edits:
        numbers[2 * (place % (len(numbers) // 2)) + 1] = word
    metadata.write_text("".join(numbers) if in_values else edited(text, edits), encoding="utf-8")
    check(metadata)


@settings(max_examples=40)
@given(edits=EDITS)
def test_hdf_eos_structure_text(folder, edits):
    image = PRODUCTS["tanager"](folder).image
    with h5py.File(image, "r+") as file:
        del file["HDFEOS INFORMATION/StructMetadata.0"]
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(edited(STRUCTURE, edits).encode())
    check(image)


KEYS = [
    "scale_factor",
    "add_offset",
    "_FillValue",
    "valid_range",
    "valid_min",
    "wavelengths",
    "units",
]


@pytest.mark.parametrize("sensor", ["emit", "prisma", "aviris", "tanager"])
@given(place=st.integers(0, 999), value=ODD_VALUES | st.none())
def test_hdf5_attributes(folder, sensor, place, value):
    image = PRODUCTS[sensor](folder).image
    with h5py.File(image, "r+") as file:
        nodes = [file]
        file.visititems(lambda _, node: nodes.append(node))
        slots = [(n, key) for n in nodes for key in n.attrs if not key.isupper()]
        slots += [(n, key) for n in nodes if getattr(n, "ndim", 0) == 3 for key in KEYS]
        node, key = slots[place % len(slots)]
        node.attrs.pop(key, None)
        if value is not None:
            node.attrs[key] = value
    check(image)


@given(edits=EDITS)
def test_attribute_tables(folder, edits):
    text = (
        '<PAMDataset><PAMRasterBand band="1"><GDALRasterAttributeTable Row0Min="1" BinSize="1">'
        "<FieldDefn><Name>Value</Name><Type>1</Type><Usage>5</Usage></FieldDefn>"
        "<FieldDefn><Name>Class</Name><Type>2</Type><Usage>2</Usage></FieldDefn>"
        '<Row index="0"><F>1</F><F>oak</F></Row></GDALRasterAttributeTable>'
        "</PAMRasterBand></PAMDataset>"
    )
    (folder / "labels.tif.aux.xml").write_text(edited(text, edits), encoding="utf-8")
    check(write_tif(folder / "copy.tif", PACKED[0]).replace(folder / "labels.tif"), "labels")


@given(
    text=st.text("#=,-./:?@0129abcdnrstz", max_size=20), key=st.sampled_from(["", "bands=", "crs="])
)
def test_hints(text, key):
    try:
        source = Source.of(f"a.tif#{key}{text}")
    except InputError as error:
        assert "hint" in str(error)
    else:
        assert source.data.startswith("a.tif")
