"""The quick readers of TIFF and HDF5 give what GDAL and the HDF5 library give."""

import io
import zlib

import h5py
import numpy as np
import pytest
import rasterio
from helpers import write_tif

from qiemamba import Scene
from qiemamba.errors import InputError
from qiemamba.formats import chunks
from qiemamba.formats.inflating import inflate
from qiemamba.formats.stores import GdalStore
from qiemamba.formats.tiff import DeflatedBlocks, PlainStrips
from qiemamba.geo.grid import Window

CUBE = np.random.default_rng(0).integers(1, 30_000, (17, 53, 70), "int16")
WINDOWS = Window(0, 0, 53, 70), Window(9, 0, 30, 70), Window(15, 31, 38, 35), Window(52, 69, 1, 1)
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}
DEFLATE = {"compress": "deflate"}


def store_of(path):
    return Scene.open(path).cubes[0].store


@pytest.mark.parametrize(
    ("dtype", "layout", "kind"),
    [
        ("int16", {}, PlainStrips),
        ("float64", {"blockysize": 7, "bigtiff": "YES"}, PlainStrips),
        ("int16", DEFLATE | TILES, DeflatedBlocks),
        ("int16", DEFLATE | TILES | {"predictor": 2}, DeflatedBlocks),
        ("uint8", DEFLATE | {"predictor": 2, "blockysize": 7}, DeflatedBlocks),
        ("float32", DEFLATE | {"predictor": 2, "blockysize": 53}, DeflatedBlocks),
        ("int32", DEFLATE | {"driver": "COG", "predictor": "YES"}, DeflatedBlocks),
        ("float32", DEFLATE | {"predictor": 3}, GdalStore),
        ("int16", DEFLATE | {"endianness": "BIG"}, GdalStore),
        ("uint16", {"nbits": 15}, GdalStore),
        ("int16", {"interleave": "band"}, GdalStore),
        ("int16", {"compress": "lzw"}, GdalStore),
        ("int16", TILES, GdalStore),
    ],
)
def test_a_tiff_reads_as_it_was_written(tmp_path, dtype, layout, kind):
    cube = CUBE.astype(dtype)
    store = store_of(write_tif(tmp_path / "a.tif", cube, **layout))
    assert type(store) is kind
    for window in WINDOWS:
        np.testing.assert_array_equal(store.read(window), cube[window.slices], strict=True)


@pytest.mark.parametrize("layout", [{}, DEFLATE])
def test_one_tall_strip_that_gdal_shows_as_many_reads_whole(tmp_path, layout):
    cube = np.tile(CUBE[..., :5], (1, 40, 1)).astype("uint8")
    store = store_of(write_tif(tmp_path / "a.tif", cube, blockysize=cube.shape[1], **layout))
    np.testing.assert_array_equal(store.read(Window(2000, 1, 100, 3)), cube[:, 2000:2100, 1:4])


@pytest.mark.parametrize("layout", [{"blockysize": 1}, DEFLATE | TILES])
def test_blocks_that_a_sparse_tiff_leaves_out_are_nodata(tmp_path, layout):
    cube = CUBE.copy()
    cube[:, 16:32] = -1
    path = write_tif(tmp_path / "a.tif", cube, nodata=-1, sparse_ok=True, **layout)
    np.testing.assert_array_equal(store_of(path).read(WINDOWS[0]), cube)


@pytest.mark.parametrize("layout", [{}, DEFLATE, DEFLATE | TILES])
def test_a_tiff_that_is_cut_short_is_refused(tmp_path, layout):
    path = write_tif(tmp_path / "a.tif", CUBE, **layout)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match=r"a\.tif.*cut short"):
        Scene.open(path).cubes[0].read(WINDOWS[0])


def test_one_wrong_bit_in_a_deflated_tiff_is_found(tmp_path):
    path = write_tif(tmp_path / "a.tif", CUBE, **DEFLATE, **TILES)
    with rasterio.open(path) as dataset:
        start = int(dataset.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", 1))
    content = bytearray(path.read_bytes())
    content[start + 900] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.tif.*damaged"):
        Scene.open(path).cubes[0].read(WINDOWS[0])


@pytest.mark.parametrize(("size", "fault"), [(99, "too many"), (101, "too few")])
def test_a_block_of_the_wrong_size_is_refused(size, fault):
    with pytest.raises(ValueError, match=fault):
        inflate(io.BytesIO(zlib.compress(bytes(100))), np.empty(size, "uint8"))


@pytest.fixture
def h5(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "SMALLEST_CHUNK", 0)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        yield file


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<f4", "u1"])
def test_deflated_chunks_are_decoded_without_the_library(h5, monkeypatch, dtype, shuffle):
    cube = CUBE.astype(dtype)
    dataset = h5.create_dataset("a", data=cube, chunks=(5, 20, 23), compression=1, shuffle=shuffle)
    monkeypatch.delattr(h5py.Dataset, "__getitem__")
    for window in WINDOWS:
        index = slice(None), *window.slices[1:]
        np.testing.assert_array_equal(chunks.quickest(dataset)[index], cube[index], strict=True)


def test_unwritten_and_unfiltered_chunks_are_left_to_the_library(h5):
    dataset = h5.create_dataset("a", (4, 4), "i2", chunks=(2, 4), compression=1, fillvalue=-7)
    dataset.id.write_direct_chunk((0, 0), np.arange(8, dtype="i2").tobytes(), filter_mask=1)
    del dataset  # an open one remembers the chunk as filtered
    dataset = h5["a"]
    assert chunks.quickest(dataset)[:2, :].ravel().tolist() == list(range(8))
    assert (chunks.quickest(dataset)[2:, :] == -7).all()
