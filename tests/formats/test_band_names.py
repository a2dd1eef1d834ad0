"""Bands pair by their names, between tiles and between a model and a new scene."""

import h5py
import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from helpers import TRANSFORM, simulated, whole, write_envi, write_tif

from qiemamba import Scene
from qiemamba.errors import InputError
from qiemamba.scene.sensor import Sensor

CUBE = simulated(12, 16, 4)[0]
COLOURS = ["blue", "red", "red edge", "nir"]
SWAPPED = [0, 1, 3, 2]


def named(path, names, order=range(4), transform=TRANSFORM):
    with rasterio.open(write_tif(path, CUBE[list(order)], transform), "r+") as dataset:
        dataset.descriptions = names
    return path


def as_the_model_reads(trained_on, given, name="hsi"):
    view = Sensor.of(trained_on).conform(given)
    return view.read(0, given.tiles[0].grid.window).sources[name]


@pytest.mark.parametrize(
    ("first", "second", "order"),
    [
        (COLOURS, ["Blue", "Red", "NIR", "RedEdge"], SWAPPED),
        (COLOURS, ["may_blue", "may_red", "may_near-infrared", "may_red_edge"], SWAPPED),
        (["B2", "B4", "B8", "B8A"], ["d_B02_10m", "d_B04_10m", "d_B8A_20m", "d_B08_10m"], SWAPPED),
        (["a_x", "a_y", "a_wet", "a_dry"], ["b_x", "b_y", "b_dry", "b_wet"], SWAPPED),
        (COLOURS, ["ndvi", "nir", "red edge", "red", "blue"], [0, 3, 2, 1, 0]),
        (COLOURS, [f"Band {band}" for band in range(1, 5)], range(4)),
        (COLOURS, ["B2", "B4", "B5", "B8"], range(4)),
        (COLOURS, ["mosaic"] * 4, range(4)),
        ([f"may_{n}" for n in range(1, 5)], [f"june_2020_{n}" for n in range(5, 9)], range(4)),
        ([f"2020-0{n}-01" for n in range(1, 5)], [f"2021-0{n}-01" for n in range(2, 6)], range(4)),
    ],
)
def test_a_new_cube_is_read_in_the_order_of_training(tmp_path, first, second, order):
    scene = Scene.open(named(tmp_path / "a.tif", first))
    other = Scene.open(named(tmp_path / "b.tif", second, order))
    np.testing.assert_array_equal(as_the_model_reads(scene, other), CUBE)


@pytest.mark.parametrize("names", [["blue", "green", "red", "nir"], ["blue", "red", "nir", "ndvi"]])
def test_names_that_contradict_stop_until_the_user_gives_the_order(tmp_path, names):
    scene, other = Scene.open(named(tmp_path / "a.tif", COLOURS)), named(tmp_path / "b.tif", names)
    with pytest.raises(InputError, match=r"where blue, red, red edge, nir are needed.*#bands=1-4"):
        as_the_model_reads(scene, Scene.open(other))
    np.testing.assert_array_equal(as_the_model_reads(scene, Scene.open(f"{other}#bands=1-4")), CUBE)


def test_numbers_do_not_undo_an_order_that_the_user_chose(tmp_path):
    numbers = [f"Band {band}" for band in range(1, 5)]
    scene = Scene.open(named(tmp_path / "a.tif", numbers))
    other = Scene.open(f"{named(tmp_path / 'b.tif', numbers, SWAPPED)}#bands=1,2,4,3")
    np.testing.assert_array_equal(as_the_model_reads(scene, other), CUBE)


def test_tiles_and_extra_sources_pair_by_name(tmp_path):
    swapped = [COLOURS[band] for band in SWAPPED]
    a = named(tmp_path / "a.tif", COLOURS)
    b = named(tmp_path / "b.tif", swapped, SWAPPED, TRANSFORM @ Affine.translation(16, 0))
    np.testing.assert_array_equal(whole(Scene.open(tmp_path), 1)[0], CUBE)
    scenes = Scene.open(a, extra={"drone": a}), Scene.open(b, extra={"drone": b})
    np.testing.assert_array_equal(as_the_model_reads(*scenes, "drone"), CUBE)


def test_every_format_gives_its_names(tmp_path):
    swapped = [COLOURS[band] for band in SWAPPED]
    header = f"band names = {{{', '.join(swapped)}}}"
    for name, values in zip(COLOURS, CUBE, strict=True):
        write_tif(tmp_path / "files" / f"flight_7_{name}.tif", values)
    dims = ("band", "y", "x")
    scene = Scene.open(named(tmp_path / "a.tif", COLOURS))
    with h5py.File(tmp_path / "b.nc", "w") as file:
        file["cube"], file["band"] = CUBE[SWAPPED], swapped
        file["band"].make_scale()
        file["cube"].dims[0].attach_scale(file["band"])
    for given in (
        tmp_path / "b.nc",
        write_envi(tmp_path / "b.img", CUBE[SWAPPED], extra=header),
        tmp_path / "files",
        xarray.DataArray(CUBE[SWAPPED], {"band": swapped}, dims),
        xarray.DataArray(CUBE[SWAPPED], dims=dims, attrs={"long_name": tuple(swapped)}),
    ):
        np.testing.assert_array_equal(as_the_model_reads(scene, Scene.open(given)), CUBE)
