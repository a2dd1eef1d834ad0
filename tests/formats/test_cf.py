"""Cubes with named axes: NetCDF, Zarr, HDF5 and xarray."""

import tracemalloc
from itertools import permutations

import h5py
import numpy as np
import pyproj
import pytest
import rasterio.shutil
import rioxarray
import xarray
from formats.products import dimension, variable
from helpers import CRS, TRANSFORM, X, Y, simulated, whole, write_tif

from qiemamba import Scene, Source
from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters

CUBE, HEIGHTS, TRUTH = simulated(9, 13, 5)
CENTRES = [400, 500, 600, 700, 800]
PACKING = {"scale_factor": 1e-4, "add_offset": 0.5, "_FillValue": np.int16(CUBE[0, 0, 0])}
VALID = (PACKING["_FillValue"] != CUBE).all(axis=0)
MAPPING = {k: v for k, v in pyproj.CRS(CRS).to_cf().items() if k != "crs_wkt"}


def dataset():
    """Rows run north, as they often do in NetCDF, and there is one date."""
    coords = {
        "x": X + 0.5 + np.arange(13),
        "y": Y - 8.5 + np.arange(9),
        "band": ("band", np.divide(CENTRES, 1000), {"units": "um"}),
    }
    cube = ("time", "band", "y", "x"), CUBE[None, :, ::-1], {**PACKING, "grid_mapping": "crs"}
    return xarray.Dataset({"rfl": cube, "rfl_uncertainty": cube, "crs": ((), 0, MAPPING)}, coords)


def as_netcdf4(path, data):
    with h5py.File(path, "w") as file:
        dims = {n: dimension(file, n, c.values, **c.attrs) for n, c in data.coords.items()}
        dims["time"] = dimension(file, "time", 1)
        for name, array in data.data_vars.items():
            variable(file, name, array.values, [dims[dim] for dim in array.dims], **array.attrs)
    return path


def as_netcdf3(path, data):
    data.to_netcdf(path, engine="scipy")
    return path


def as_zarr(version):
    def write(path, data):
        xarray.decode_cf(data).to_zarr(path, zarr_format=version, consolidated=False)
        return path

    return write


FORMS = {
    "NetCDF-4": as_netcdf4,
    "NetCDF-3": as_netcdf3,
    "Zarr 2": as_zarr(2),
    "Zarr 3": as_zarr(3),
    "Dataset": lambda path, data: data,
    "DataArray": lambda path, data: xarray.decode_cf(data, decode_coords="all")["rfl"],
}


@pytest.mark.parametrize("form", FORMS)
def test_any_order_of_axes_gives_the_same_cube(tmp_path, form):
    for index, order in enumerate(permutations(("band", "y", "x"))):
        data = dataset().transpose(*order[:1], "time", *order[1:])
        scene = Scene.open(FORMS[form](tmp_path / str(index), data))
        hsi, _, valid = whole(scene)
        grid = scene.tiles[0].grid
        assert grid.transform == TRANSFORM and scene.bands.kept_nm == CENTRES
        assert pyproj.CRS(grid.crs).equals(CRS, ignore_axis_order=True)
        np.testing.assert_array_equal(valid, VALID)
        np.testing.assert_allclose(hsi[:, valid], CUBE[:, valid] * 1e-4 + 0.5, atol=1e-6)


@pytest.mark.parametrize("driver", ["netCDF", "Zarr"])
def test_what_gdal_writes_is_the_same_cube(tmp_path, driver):
    path = tmp_path / {"netCDF": "a.nc", "Zarr": "a.zarr"}[driver]
    rasterio.shutil.copy(write_tif(tmp_path / "a.tif", CUBE), path, driver=driver)
    scene = Scene.open(path)
    np.testing.assert_array_equal(whole(scene)[0], CUBE)
    assert scene.tiles[0].grid.transform == TRANSFORM
    assert pyproj.CRS(scene.tiles[0].grid.crs).to_epsg() == 32617


def test_latitude_and_longitude_place_an_array():
    coords = {
        "lat": 50 - np.arange(9) / 100,
        "lon": 350 + np.arange(13) / 50,
        "wavelength": CENTRES,
    }
    scene = Scene.open(xarray.DataArray(CUBE.transpose(1, 2, 0), coords, list(coords)))
    assert scene.tiles[0].grid.xy(0.5, 0.5) == pytest.approx((-10, 50))
    assert scene.tiles[0].grid.pixel_m ** 2 == pytest.approx(1112 * 1435, rel=2e-3)
    assert scene.bands.kept_nm == CENTRES


def test_a_cut_array_is_placed_by_its_coordinates_and_not_its_old_transform(tmp_path):
    array = rioxarray.open_rasterio(write_tif(tmp_path / "a.tif", CUBE))[:, 2:, 3:]
    assert Scene.open(array).tiles[0].grid.xy(0, 0) == (X + 3, Y - 2)


def test_uneven_coordinates_several_dates_and_an_unknown_mapping_stop():
    data = dataset()
    faulty = {
        "not evenly spaced": data.assign_coords(x=X + np.arange(13) ** 2),
        "one date or level": xarray.concat([data, data], "time", data_vars="minimal"),
        "no known CRS": data.assign(crs=((), 0, {"grid_mapping_name": "doughnut"})),
    }
    for cause, given in faulty.items():
        with pytest.raises(InputError, match=cause):
            Scene.open(given)
    assert Scene.open(Source(faulty["no known CRS"], crs=CRS)).tiles[0].grid.transform == TRANSFORM


def test_a_swath_keeps_its_rows_and_never_pairs_with_a_map(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        dims = [dimension(file, *size) for size in (("downtrack", 9), ("crosstrack", 13), ("b", 5))]
        variable(file, "reflectance", CUBE.transpose(1, 2, 0), dims)
        variable(file, "lon", HEIGHTS, dims[:2])
    hsi, lidar, _ = whole(Scene.open(tmp_path / "a.nc", HEIGHTS))
    assert (hsi == CUBE).all() and (lidar == HEIGHTS).all()
    with pytest.raises(InputError, match="swath on no map grid"):
        Scene.open(tmp_path / "a.nc", write_tif(tmp_path / "chm.tif", HEIGHTS))


def test_wavelengths_settle_the_band_axis_of_bare_hdf5(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["flight/cube"], file["flight/wavelengths"] = CUBE.transpose(1, 0, 2), CENTRES
        file["other/cube"], file["other/wavelengths"] = CUBE, np.add(CENTRES, 1000)
    first, second = (Scene.open(f"{tmp_path}/a.h5#/{group}/cube") for group in ("flight", "other"))
    np.testing.assert_array_equal(whole(first)[0], CUBE)
    assert (first.bands.kept_nm[0], second.bands.kept_nm[0]) == (400, 1400)


def test_a_grid_mapping_places_an_array_without_dimensions(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        variable(file, "cube", CUBE, grid_mapping="crs", wavelengths=CENTRES)
        variable(file, "crs", 0, spatial_ref=CRS, GeoTransform=f"{X} 1 0 {Y} 0 -1")
    assert Scene.open(tmp_path / "a.h5").tiles[0].grid.transform == TRANSFORM


def test_unsigned_values_a_valid_range_and_a_second_fill_value_are_applied():
    stored = np.full((2, 3), 200, "uint8")
    stored[0] = 255, 251, 7
    attrs = {"_Unsigned": "true", "_FillValue": np.int8(-1), "missing_value": 7}
    array = xarray.DataArray(stored.view("int8"), dims=("y", "x"), attrs=attrs)
    array.attrs["valid_range"] = np.int8([0, -6])
    (raster,) = open_rasters(Source(array), Expected("LiDAR"))
    values, valid = raster.pixels(raster.grid.window)
    assert values[0].tolist() == stored.tolist() and valid.tolist() == [[False] * 3, [True] * 3]


def test_the_key_of_a_lazy_cube_is_taken_by_window(tmp_path):
    cube = np.tile(CUBE, (2, 100, 80))

    def key():
        path = write_tif(tmp_path / "a.tif", cube)
        (raster,) = open_rasters(Source(rioxarray.open_rasterio(path)), Expected("cube"))
        tracemalloc.start()
        try:
            return repr(raster.store), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    before, peak = key()
    cube[-1, -1, -1] += 1
    assert key()[0] != before and peak < cube.nbytes / 3


@pytest.mark.parametrize("options", [{}, {"chunks": {"x": 5}}, {"band_as_variable": True}])
def test_only_a_lazy_cube_depends_on_its_file(tmp_path, options):
    cube = rioxarray.open_rasterio(write_tif(tmp_path / "a.tif", CUBE[:1]), **options)
    cube.encoding["source"] = str(tmp_path / "a.tif")
    for array, files in ((cube, 1), (cube.compute(), 0)):
        (raster,) = open_rasters(Source(array), Expected("cube"))
        assert len(raster.files) == files


def test_flag_meanings_name_the_classes():
    attrs = {"flag_values": [1, 2, 3], "flag_meanings": "grass oak road"}
    array = xarray.DataArray(TRUTH, dims=("y", "x"), attrs=attrs)
    (raster,) = open_rasters(Source(array), Expected("labels"))
    assert raster.names == {1: "grass", 2: "oak", 3: "road"}
