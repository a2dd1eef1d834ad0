"""One rule says which pixels have data."""

import numpy as np
import pytest
import rasterio
from helpers import simulated, whole, write_envi, write_tif
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

from qiemamba import Scene, Source
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters

CUBE, HEIGHTS, _ = simulated(9, 13, 5)


def with_mask(folder, cube, valid, internal=True):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        path = write_tif(folder / "a.tif", cube, compress="lzw")
        with rasterio.open(path, "r+") as dataset:
            dataset.write_mask(valid)
    return path


def with_alpha(folder, cube, valid):
    path = write_tif(folder / "a.tif", np.concatenate([cube, 255 * valid[None]], dtype=cube.dtype))
    with rasterio.open(path, "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:-1], ColorInterp.alpha]
    return path


def envi_with_mask(folder, cube, valid):
    with rasterio.open(write_envi(folder / "a.img", cube).with_suffix(".img"), "r+") as dataset:
        dataset.write_mask(valid)
    return folder / "a.hdr"


def vrt_of_bands(folder, cube, valid):
    """Each band has its own fill value, and the first its own type."""
    fills, bands = -np.arange(len(cube)), ""
    owner = np.arange(valid.size).reshape(valid.shape) % len(cube)
    for band, fill in enumerate(fills):
        write_tif(folder / f"{band}.tif", np.where(~valid & (owner == band), fill, cube[band]))
        bands += (
            f'<VRTRasterBand dataType="{"Int16" if band else "Float32"}">'
            f"<NoDataValue>{fill}</NoDataValue><SimpleSource><SourceFilename "
            f'relativeToVRT="1">{band}.tif</SourceFilename></SimpleSource></VRTRasterBand>'
        )
    size = f'rasterXSize="{valid.shape[1]}" rasterYSize="{valid.shape[0]}"'
    (folder / "a.vrt").write_text(f"<VRTDataset {size}>{bands}</VRTDataset>")
    return folder / "a.vrt"


def with_value(value, bands=slice(2, 3)):
    def write(folder, cube, valid):
        cube = cube.astype("float32")
        cube[bands, ~valid] = value
        return write_tif(folder / "a.tif", cube)

    return write


WAYS = {
    "internal mask": with_mask,
    "mask file": lambda *args: with_mask(*args, internal=False),
    "ENVI mask": envi_with_mask,
    "alpha": with_alpha,
    "nodata by band": vrt_of_bands,
    "1e25": with_value(1e25),
    "-1e25": with_value(-1e25),
    "spike": with_value(1e9),
    "huge fill": with_value(1e10, slice(None)),
}


@pytest.mark.parametrize("way", WAYS)
def test_pixels_are_nodata_exactly_where_the_file_says(tmp_path, way):
    valid = np.random.default_rng(1).random(HEIGHTS.shape) > 0.3
    hsi, _, found = whole(Scene.open(WAYS[way](tmp_path, CUBE, valid)))
    np.testing.assert_array_equal(found, valid)
    np.testing.assert_array_equal(hsi[:, valid], CUBE[:, valid])


def test_a_lidar_mask_counts_too(tmp_path):
    valid = HEIGHTS > 0.1
    scene = Scene.open(write_tif(tmp_path / "b.tif", CUBE), with_mask(tmp_path, HEIGHTS, valid))
    np.testing.assert_array_equal(whole(scene)[2], valid)


def test_an_absurd_height_is_nodata():
    heights = HEIGHTS.copy()
    heights[2, 3] = 1e9
    assert np.argwhere(~whole(Scene.open(None, heights))[2]).tolist() == [[2, 3]]


def test_near_infrared_that_gdal_marked_as_alpha_stays_a_band(tmp_path):
    photo = np.random.default_rng(0).integers(0, 256, (4, 20, 30), "uint8")
    hsi, _, valid = whole(Scene.open(write_tif(tmp_path / "a.tif", photo)))
    assert valid.all() and (hsi == photo).all()


def test_large_values_that_agree_across_bands_are_data():
    photons = CUBE * 1e10
    assert whole(Scene.open(Source(photons, band_axis=0)))[2].all()


@pytest.mark.parametrize(("scale", "offset", "nodata"), [(1e-5, 0.4, -32768), (1e-3, 0, 32767)])
def test_packed_values_may_use_the_whole_of_their_type(tmp_path, scale, offset, nodata):
    stored = np.random.default_rng(0).integers(-32000, -10000, CUBE.shape, "int16")
    stored[2, 0, 0] = nodata
    with rasterio.open(write_tif(tmp_path / "a.tif", stored, nodata=nodata), "r+") as dataset:
        dataset.scales, dataset.offsets = [scale] * 5, [offset] * 5
    hsi, _, valid = whole(Scene.open(tmp_path / "a.tif"))
    assert np.argwhere(~valid).tolist() == [[0, 0]]
    np.testing.assert_allclose(hsi[:, valid], stored[:, valid] * scale + offset, atol=1e-5)


@pytest.mark.parametrize("fill", [-9999, -32768, -15000])
def test_undeclared_fill_in_a_scaled_cube_is_still_fill(fill):
    cube = CUBE.copy()
    cube[:, 3, 4] = fill
    valid = whole(Scene.open(Source(cube, band_axis=0, scale=1e-4)))[2]
    assert np.argwhere(~valid).tolist() == [[3, 4]]


@given(
    dtype=st.sampled_from(["uint8", "int8", "int16", "uint32", "int64", "f2", "f4", "f8", "bool"]),
    nodata=st.sampled_from([None, 3, 3.5, -1, 1e40, np.nan, -np.inf]),
    seed=st.integers(0, 99),
)
def test_the_quick_rule_for_pixels_is_the_rule_for_values(dtype, nodata, seed):
    random = np.random.default_rng(seed)
    choices = [1, 2, 3, 4, 5, 6, 7] + [np.nan, np.inf, -9999, 3.5] * (dtype[0] == "f")
    values = random.choice(choices, (2, 4, 6)).astype(dtype)
    (raster,) = open_rasters(Source(values, band_axis=0, nodata=nodata), Expected("LiDAR"))
    exact = values.astype(float)
    fill = ~np.isfinite(exact) | (exact <= -9999) | (exact == nodata)
    np.testing.assert_array_equal(raster.missing(values), fill)
    np.testing.assert_array_equal(raster.pixels(raster.grid.window)[1], ~fill.any(axis=0))
