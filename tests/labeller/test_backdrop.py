"""The backdrop's pictures show the right ground in the right colours."""

import io

import numpy as np
import pytest
from affine import Affine
from formats.serving import served
from helpers import CRS, DATA, TRANSFORM, X, Y, needs_data, read, write_tif
from PIL import Image

from qiemamba import QiemambaError, Scene
from qiemamba.call import one_call
from qiemamba.formats.stores import GdalStore
from qiemamba.geo.crs import convert
from qiemamba.labeller.backdrop import Backdrop
from qiemamba.labeller.canvas import Canvas

EIGHTH = TRANSFORM @ Affine.scale(1 / 8)


@pytest.fixture(scope="module")
def photo():
    return np.random.default_rng(0).integers(1, 255, (3, 48 * 8, 60 * 8), "uint8")


def shown(scene, given, level):
    """The whole canvas as RGBA, bands first."""
    backdrop, canvas = Backdrop(given, scene.tiles), Canvas(scene.view)
    rows, cols = (int(side / 2**level) for side in canvas.window[2:])

    def square(row, col):
        return np.array(Image.open(io.BytesIO(backdrop.tile(canvas, level, row, col))))

    down, across = range(-(-rows // 256)), range(-(-cols // 256))
    image = np.vstack([np.hstack([square(row, col) for col in across]) for row in down])
    return image[:rows, :cols].transpose(2, 0, 1)


@pytest.mark.parametrize("tiled", [True, False])
def test_it_is_shown_pixel_for_pixel_and_averaged_further_out(small, photo, tmp_path, tiled):
    path = write_tif(tmp_path / "photo.tif", photo, EIGHTH, tiled=tiled, compress="deflate")
    assert Backdrop(path, small.scene.tiles).levels == range(-3, 2)
    assert (shown(small.scene, path, -3)[:3] == photo).all()
    means = photo.reshape(3, 96, 4, 120, 4).mean(axis=(2, 4))
    assert np.abs(shown(small.scene, path, -1)[:3] - means).max() <= 0.5


def test_a_folder_shows_each_file_in_its_place_and_nothing_elsewhere(small, photo, tmp_path):
    holed = photo[:, :100, :90].copy()
    holed[:, :10] = 0
    write_tif(tmp_path / "a.tif", holed, EIGHTH, nodata=0)
    write_tif(tmp_path / "b.tif", photo[:, 200:, 300:], EIGHTH @ Affine.translation(300, 200))
    image, covered = shown(small.scene, tmp_path, -3), np.zeros(photo.shape[1:], bool)
    covered[10:100, :90] = covered[200:, 300:] = True
    assert ((image[3] > 0) == covered).all() and (image[:3] == photo)[:, covered].all()


def test_an_address_is_read_after_the_call_that_opened_it(small, photo, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    write_tif(tmp_path / "photo.tif", photo, EIGHTH, tiled=True)
    with served(tmp_path) as server:
        with one_call():
            backdrop = Backdrop(f"{server.url}/photo.tif", small.scene.tiles)
        picture = Image.open(io.BytesIO(backdrop.tile(Canvas(small.scene.view), -3, 0, 0)))
    assert np.array_equal(np.array(picture).transpose(2, 0, 1)[:3], photo[:, :256, :256])


def test_another_crs_lands_on_the_same_ground(small, tmp_path):
    west, north = convert(X - 5, Y + 5, CRS, "EPSG:4326")
    degrees = Affine(2e-6, 0, west, 0, -2e-6, north)
    rows, cols = np.indices((300, 420)) + 0.5
    x, y = convert(*degrees @ (cols, rows), "EPSG:4326", CRS)
    places = np.stack([(x - X) * 4, (Y - y) * 4, 0 * x]).clip(0, 255).astype("uint8")
    image = shown(small.scene, write_tif(tmp_path / "p.tif", places, degrees, "EPSG:4326"), -2)
    assert np.abs(image[:2] - np.indices(image.shape[1:])[::-1]).max() <= 1


def test_bands_are_shown_as_their_wavelengths_or_a_hint_say(small, photo, tmp_path):
    path = write_tif(tmp_path / "bgr.tif", photo[::-1], EIGHTH, wavelengths=(470, 550, 650))
    assert (shown(small.scene, path, -3)[:3] == photo).all()
    assert (shown(small.scene, f"{path}#bands=1,2,3", -3)[:3] == photo[::-1]).all()
    assert (shown(small.scene, f"{path}#bands=2", -3)[:3] == photo[1]).all()


def test_other_values_than_bytes_are_stretched(small, photo, tmp_path):
    path = write_tif(tmp_path / "photo.tif", photo / np.float32(1000), EIGHTH)
    assert np.abs(shown(small.scene, path, -3)[:3].astype(int) - photo).max() <= 4


def test_a_striped_photograph_is_decoded_once_for_a_view(small, photo, tmp_path, monkeypatch):
    large = np.tile(photo, (1, 2, 2))
    path = write_tif(tmp_path / "p.tif", large, EIGHTH @ Affine.scale(0.5), compress="deflate")
    windows, decode = [], GdalStore.read
    monkeypatch.setattr(GdalStore, "read", lambda own, at: windows.append(at) or decode(own, at))
    shown(small.scene, path, -4)
    assert sum(window.rows for window in windows) == large.shape[1]


def test_other_ground_and_an_idle_hint_are_refused(small, photo, tmp_path):
    far = write_tif(tmp_path / "far.tif", photo, Affine.translation(9000, 0) @ EIGHTH)
    with pytest.raises(QiemambaError, match="does not overlap"):
        Backdrop(far, small.scene.tiles)
    with pytest.raises(QiemambaError, match="no such hint as a backdrop"):
        Backdrop(f"{far}#z-unit=ft", small.scene.tiles)


@needs_data
def test_real_photographs_in_floats_keep_their_colours():
    scene = Scene.open(DATA / "idtrees/hsi/OSBS_1.tif")
    image, real = shown(scene, DATA / "idtrees/rgb", -4), read(DATA / "idtrees/rgb/OSBS_1.tif")
    nearest = ((np.arange(320) + 0.5) * 10 / 16).astype(int)
    assert np.abs(image[:3] - real[:, nearest][:, :, nearest]).max() < 1
