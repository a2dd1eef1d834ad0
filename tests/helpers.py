"""Tiny real files, and a simulated scene that a model learns in a second."""

import ctypes
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine

from qiemamba.labels.reading import read_labels

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("QIEMAMBA_TEST_DATA", ROOT.parent / "shared" / "data"))
QGIS_PYTHON = "/usr/bin/python3"
CRS = "EPSG:32617"
X, Y = 500_000, 4_000_000
TRANSFORM = Affine(1, 0, X, 0, -1, Y)

needs_data = pytest.mark.skipif(
    not DATA.is_dir() and "QIEMAMBA_TEST_DATA" not in os.environ, reason="no real test data"
)
IS_WINE = os.name == "nt" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
needs_dask = pytest.mark.skipif(
    IS_WINE, reason="Dask waits for Windows' coarse clock to stand still, and Wine's never does"
)


def write_tif(path, values, transform=TRANSFORM, crs=CRS, wavelengths=None, **profile):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    bands, rows, cols = values.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    driver = profile.pop("driver", "GTiff")
    layout = cols, rows, bands, crs, transform, values.dtype
    with rasterio.open(path, "w", driver, *layout, **profile) as dataset:
        dataset.write(values)
        for band, wavelength in enumerate(() if wavelengths is None else wavelengths, 1):
            dataset.update_tags(band, wavelength=wavelength)
    return path


def write_envi(path, cube, interleave="bsq", order="<", offset=0, header=None, extra=""):
    axes = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    path.write_bytes(bytes(offset) + cube.transpose(axes).astype(f"{order}i2").tobytes())
    header = header or path.with_suffix(".hdr")
    header.write_text(
        f"ENVI\nsamples = {cube.shape[2]}\nlines = {cube.shape[1]}\nbands = {len(cube)}\n"
        f"header offset = {offset}\ndata type = 2\ninterleave = {interleave}\n"
        f"byte order = {int(order == '>')}\n"
        f"map info = {{UTM, 1, 1, {X}, {Y}, 1, 1, 17, North, WGS-84}}\n{extra}\n"
    )
    return header


def write_vector(path, geometries, crs=CRS, layer=None, **columns):
    fields = [np.array(c, object if isinstance(c[0], str) else None) for c in columns.values()]
    wkb = shapely.to_wkb(np.array(geometries, object))
    pyogrio.raw.write(
        path, wkb, fields, list(columns), crs=crs, layer=layer, geometry_type="Unknown"
    )
    return path


def box(row, col, rows, cols):
    return shapely.box(X + col, Y - row - rows, X + col + cols, Y - row)


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read().squeeze()


def whole(scene, tile=0):
    """True spectra, LiDAR and validity of a tile."""
    block = scene.read(tile, scene.tiles[tile].grid.window)
    return block.hsi * scene.scale, block.lidar, block.valid


def painted(given, scene, field=None):
    """Labels as an image of codes, with -1 where there is none."""
    labels = read_labels(given, scene.tiles, field)
    image = np.full(scene.tiles[0].grid.shape, -1)
    image[labels.row, labels.col] = np.array(labels.classes.codes)[labels.target]
    return image


def simulated(rows=72, cols=96, bands=20, seed=0):
    """Cube, heights and labels. Only height separates 1 from 2, and only spectra 1 from 3."""
    random = np.random.default_rng(seed)
    squares = random.integers(1, 4, (rows // 12 + 1, cols // 12 + 1))
    truth = np.kron(squares, np.ones((12, 12), int))[:rows, :cols].astype("uint8")
    along = np.linspace(0, 1, bands)[:, None, None]
    cube = np.where(truth == 3, 3000 - 1500 * along, 1000 + 2000 * along)
    cube = (cube + random.normal(0, 150, cube.shape)).astype("int16")
    heights = np.abs(np.where(truth == 2, 9, 0) + random.normal(0, 0.3, truth.shape))
    inside = (np.indices(truth.shape) % 12 >= 2).all(axis=0)
    return cube, heights.astype("float32"), truth * inside


def linked(link, target):
    """Whether a symbolic link could be made. Windows lets few users make one, and Wine none."""
    with suppress(OSError):
        link.symlink_to(target)
    return link.is_symlink()


def set_home(monkeypatch, folder):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))


def seen_in_qgis(home, shape, *layers):
    """Each layer's legend and picture, as Debian's QGIS shows them. Skips without that."""
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(home), "LANG": "C.UTF-8"}

    def run(*arguments):
        line = [QGIS_PYTHON, *map(str, arguments)]
        return subprocess.run(line, env=environment, capture_output=True, text=True, check=False)

    has_python = os.name == "posix" and os.path.exists(QGIS_PYTHON)
    if not has_python or run("-c", "import qgis.core").returncode:
        pytest.skip("needs python3-qgis")
    done = run(ROOT / "tests/qgis_view.py", *shape, *layers)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def command(*arguments, **options):
    """Run the real command in a process of its own."""
    line = [sys.executable, "-m", "qiemamba", *map(str, arguments)]
    options.setdefault("env", os.environ)  # without the COLUMNS that readline sets behind its back
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False, **options)
