"""One cube in several files."""

from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from helpers import TRANSFORM, simulated, whole, write_tif

from qiemamba import Scene
from qiemamba.geo.grid import Window

CUBE = simulated(12, 16, 12)[0]
CENTRES = np.linspace(400, 2400, 12)


def test_bands_stack_by_the_numbers_in_their_names_tile_by_tile(tmp_path):
    for tile, col in (("east", 16), ("west", 0)):
        for band, values in enumerate(CUBE + col, 1):
            place = TRANSFORM @ Affine.translation(col, 0)
            write_tif(tmp_path / f"B{band}_{tile}.tif", values, place)
    scene = Scene.open(tmp_path)
    assert [Path(tile.name).stem for tile in scene.tiles] == ["east", "west"]
    np.testing.assert_array_equal(whole(scene, 0)[0], CUBE + 16)
    np.testing.assert_array_equal(whole(Scene.open(f"{tmp_path}#bands=2,10"), 1)[0], CUBE[[1, 9]])
    assert len(scene.files) == 24


def test_wavelengths_come_before_names_and_a_dead_band_costs_no_pixel(tmp_path):
    for name, band in zip("cadb", range(4), strict=True):
        values = np.full_like(CUBE[0], -1) if band == 2 else CUBE[band]
        write_tif(tmp_path / f"{name}.tif", values, wavelengths=[CENTRES[band]], nodata=-1)
    hsi, _, valid = whole(Scene.open(tmp_path))
    assert valid.all() and (hsi == CUBE[[0, 1, 3]]).all()


@pytest.mark.parametrize("turn", [Affine.identity(), Affine(1, 0, 0, 0, -1, 12)])
def test_detectors_stack_on_the_finest_grid_where_both_have_data(tmp_path, turn):
    coarse = (CUBE[6:, ::2, :12:2] / 10_000).astype("float32")
    vnir = CUBE[:7, :: int(turn.e)]
    write_tif(tmp_path / "a_VNIR.tif", vnir, TRANSFORM @ turn, wavelengths=CENTRES[:7])
    write_tif(
        tmp_path / "a_SWIR.tif", coarse, TRANSFORM @ Affine.scale(2), wavelengths=CENTRES[6:] - 9
    )
    scene = Scene.open(tmp_path)
    hsi, _, valid = whole(scene)
    assert valid[:, :12].all() and not valid[:, 12:].any()
    assert scene.bands.kept_nm == sorted(scene.bands.kept_nm) and len(hsi) == 13
    np.testing.assert_array_equal(hsi[[0, 1, 2, 3, 4, 5, 7], :, :12], CUBE[:7, :, :12])
    np.testing.assert_array_equal(hsi[-1, :, :12], np.kron(coarse[-1], np.ones((2, 2))))
    np.testing.assert_array_equal(scene.read(0, Window(3, 1, 4, 6)).hsi, hsi[:, 3:7, 1:7])


def test_each_flight_keeps_its_own_detectors(tmp_path):
    for flight, name in enumerate(("june", "may")):
        write_tif(tmp_path / f"vnir_{name}.tif", CUBE[:6] + flight, wavelengths=CENTRES[:6])
        write_tif(tmp_path / f"swir_{name}.tif", CUBE[6:] + flight, wavelengths=CENTRES[6:])
    scene = Scene.open(tmp_path)
    for flight in range(2):
        np.testing.assert_array_equal(whole(scene, flight)[0], CUBE + flight)


@pytest.mark.parametrize(("bands", "shift"), [(12, 0), (12, 40), (12, None), (1, 0)])
def test_copies_and_flights_never_stack(tmp_path, bands, shift):
    for index in range(2):
        centres = None if shift is None else CENTRES[:bands] + index * shift
        write_tif(tmp_path / f"{index}.tif", CUBE[:bands], wavelengths=centres)
    assert [tile.count for tile in Scene.open(tmp_path).tiles] == [bands, bands]
