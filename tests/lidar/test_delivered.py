"""Point clouds in archives and on servers."""

import shutil
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
from affine import Affine
from formats.serving import served
from helpers import TRANSFORM, simulated, write_tif
from lidar.clouds import features, points, write_cloud

from qiemamba import Scene, inspect
from qiemamba.errors import InputError

STRIP = Path(__file__).with_name("strip.copc.laz")  # simulated, 4 km long; written with copclib
SHIFTED = "+proj=tmerc +lon_0=-81 +k=0.9996 +x_0=400000 +datum=WGS84"
TOKEN = "s3cr3t"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("qiemamba.formats.servers.PAUSES_S", (0, 0, 0))
    monkeypatch.setattr("qiemamba.formats.remote.BLOCK", 2048)  # these files are tiny
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "served").mkdir()
    with served(tmp_path / "served") as running:
        yield running


def with_prj(folder):
    x, y, z, kind = points(2)
    cloud = write_cloud(folder / "a.laz", x - 100_000, y, z, kind, crs=None)
    cloud.with_suffix(".prj").write_text(pyproj.CRS(SHIFTED).to_wkt("WKT1_ESRI"))
    return cloud


def test_a_zipped_or_served_cloud_finds_its_prj(tmp_path, hsi, server):
    clean = features(hsi, with_prj(server.folder))
    archive = shutil.make_archive(tmp_path / "delivery", "zip", server.folder)
    shutil.copy(archive, server.folder)
    for given in (archive, f"{server.url}/a.laz?sig={TOKEN}", f"{server.url}/delivery.zip"):
        np.testing.assert_array_equal(features(hsi, given), clean)
        assert TOKEN not in repr(inspect(Scene.open(hsi, given)).data)
    assert Path(archive) in Scene.open(hsi, archive).files


def test_only_the_nodes_of_a_copc_file_near_the_cube_are_fetched(tmp_path, server):
    place = TRANSFORM @ Affine.translation(2030, 0)
    hsi = write_tif(
        tmp_path / "hsi.tif", simulated(36, 48)[0][:, 2:-2], place @ Affine.translation(0, 2)
    )
    copc = laspy.read(shutil.copy(STRIP, server.folder))
    columns = map(np.asarray, (copc.x, copc.y, copc.z, copc.classification))
    clean = features(hsi, write_cloud(tmp_path / "all.las", *columns))
    np.testing.assert_allclose(features(hsi, f"{server.url}/{STRIP.name}"), clean, atol=1e-4)
    assert server.sent < 0.4 * STRIP.stat().st_size


def test_a_server_that_fails_midway_gives_an_error(hsi, server, monkeypatch):
    write_cloud(server.folder / "a.laz", *points(2))
    original = laspy.LasReader.chunk_iterator

    def failing(*arguments):
        server.cuts = 1000
        return original(*arguments)

    monkeypatch.setattr(laspy.LasReader, "chunk_iterator", failing)
    with pytest.raises(InputError, match=r"a\.laz cannot be fetched") as caught:
        Scene.open(hsi, f"{server.url}/a.laz?sig={TOKEN}")
    assert TOKEN not in str(caught.value)
