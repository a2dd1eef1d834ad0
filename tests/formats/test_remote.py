"""Files on servers, which these tests start on the loopback address."""

import base64
import logging
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import psutil
import pytest
import rasterio.shutil
import xarray
import zarr
from formats.products import PRODUCTS
from formats.serving import Handler, served
from helpers import IS_WINE, X, Y, box, simulated, whole, write_envi, write_tif, write_vector

import qiemamba
from qiemamba import Scene, Source
from qiemamba.call import one_call
from qiemamba.errors import InputError
from qiemamba.formats import remote, servers
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters
from qiemamba.formats.servers import PAUSES_S
from qiemamba.geo.grid import Window

pytestmark = pytest.mark.skipif(IS_WINE, reason="asyncio's loop stalls under Wine")

CUBE = simulated(60, 70, 20)[0]
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64}
TOKEN = "s3cr3t"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("qiemamba.formats.servers.PAUSES_S", (0, 0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "served").mkdir()
    with served(tmp_path / "served") as running:
        yield running


def as_xarray(cube):
    rows, cols = cube.shape[1:]
    coords = {"x": X + 0.5 + np.arange(cols), "y": Y - 0.5 - np.arange(rows)}
    return xarray.Dataset({"cube": (("band", "y", "x"), cube)}, coords)


def as_zarr(folder, cube):
    as_xarray(cube).to_zarr(folder / "a.zarr", zarr_format=2)
    return folder / "a.zarr"


def as_netcdf3(folder, cube):
    as_xarray(cube).to_netcdf(folder / "a.nc", engine="scipy")
    return folder / "a.nc"


def as_zip(folder, cube):
    write_tif(folder / "inner" / "a.tif", cube)
    shutil.make_archive(folder / "a", "zip", folder / "inner")
    return folder / "a.zip"


def as_npy(folder, cube):
    np.save(folder / "a.npy", cube.transpose(1, 2, 0))
    return folder / "a.npy"


def as_vrt(folder, cube):
    rasterio.shutil.copy(
        write_tif(folder / "parts" / "a.tif", cube), folder / "a.vrt", driver="VRT"
    )
    return folder / "a.vrt"


FORMS = {
    "vrt": as_vrt,
    "tiled": lambda f, c: write_tif(f / "é a.tif", c, compress="deflate", **TILED),
    "striped": lambda f, c: write_tif(f / "download", c),
    "bsq": lambda f, c: write_envi(f / "a", c),
    "bip": lambda f, c: write_envi(f / "a.img", c, "bip", ">", 7).with_suffix(".img"),
    "npy": as_npy,
    "netcdf3": as_netcdf3,
    "zarr": as_zarr,
    "zip": as_zip,
}


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_a_served_file_gives_its_values(server, form, ranges):
    server.ranges = ranges
    name = FORMS[form](server.folder, CUBE).name
    scene = pickle.loads(pickle.dumps(Scene.open(f"{server.url}/{name}?sig={TOKEN}#bands=2-20")))
    np.testing.assert_array_equal(whole(scene)[0], CUBE[1:])
    np.testing.assert_array_equal(scene.read(0, Window(7, 9, 5, 6)).hsi, CUBE[1:, 7:12, 9:15])
    assert not scene.files


@pytest.mark.parametrize("sensor", ["emit", "enmap", "desis"])
def test_a_served_product_finds_its_other_files(server, sensor):
    image = PRODUCTS[sensor](server.folder).image
    fetched, local = Scene.open(f"{server.url}/{image.name}"), Scene.open(image)
    assert fetched.bands == local.bands and fetched.tiles[0].grid == local.tiles[0].grid
    for theirs, ours in zip(whole(fetched), whole(local), strict=True):
        np.testing.assert_array_equal(theirs, ours)


def test_a_served_raster_keeps_its_mask_and_its_class_names(server):
    codes = np.uint8(CUBE[0] > 2000)
    with rasterio.open(write_tif(server.folder / "a.tif", codes), "r+") as dataset:
        dataset.write_mask(CUBE[1] % 2 == 0)
    (server.folder / "a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><CategoryNames><Category>oak</Category>'
        "</CategoryNames></PAMRasterBand></PAMDataset>"
    )
    (raster,) = open_rasters(Source(f"{server.url}/a.tif"), Expected("labels"))
    assert raster.names == {0: "oak"} and len(raster.files) == 2
    np.testing.assert_array_equal(raster.pixels(raster.grid.window)[1], CUBE[1] % 2 == 0)


def test_a_masked_corner_fetches_a_small_share(server, world, tmp_path):
    cube, heights = np.tile(world.cube, (1, 14, 11)), np.tile(world.heights, (14, 11))
    path = write_tif(server.folder / "a.tif", cube, compress="deflate", zlevel=1, **TILED)
    scene = Scene.open(f"{server.url}/a.tif", write_tif(tmp_path / "chm.tif", heights))
    corner = write_vector(tmp_path / "corner.gpkg", [box(0, 0, 40, 40)])
    mapped = world.classifier.predict(scene, mask=corner).read()
    assert (mapped[:40, :40] == world.expected[:40, :40]).mean() > 0.99
    assert server.sent < 0.25 * path.stat().st_size


def test_a_passing_failure_is_retried_and_a_lasting_one_is_an_error(server):
    write_tif(server.folder / "a.tif", CUBE, **TILED)
    server.failures = 2
    scene = Scene.open(f"{server.url}/a.tif")
    server.failures = 1000
    with pytest.raises(InputError, match=r"a\.tif cannot be fetched: the server answered 503"):
        whole(scene)
    server.failures, server.cuts = 0, 1000
    with pytest.raises(InputError, match=r"a\.tif cannot be fetched: the connection failed"):
        whole(scene)
    server.cuts = 0
    np.testing.assert_array_equal(whole(scene)[0], CUBE)


@pytest.mark.parametrize("form", ["striped", "bsq"])
def test_a_file_that_changes_midway_is_refused(server, form):
    scene = Scene.open(f"{server.url}/{FORMS[form](server.folder, CUBE).name}")
    FORMS[form](server.folder, CUBE[:, ::-1])
    with pytest.raises(InputError, match="changed while it was being read"):
        whole(scene)


def test_a_change_shows_on_a_server_that_gives_no_version(server):
    server.etags = False
    write_envi(server.folder / "a", CUBE)
    scene = Scene.open(f"{server.url}/a")
    whole(scene)
    file = scene.tiles[0].files[0]
    file.check_unchanged()
    write_envi(server.folder / "a", np.concatenate([CUBE[:10], CUBE[:10]]))
    with pytest.raises(InputError, match="changed while"):
        file.check_unchanged()


def test_no_token_reaches_an_output_a_log_or_an_error(server, world, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    shutil.copy(world.hsi, server.folder / "a.tif")
    (server.folder / "b.tif").write_text("<html>Log in</html>")
    secret = server.url.replace("//", f"//user:{TOKEN}@")
    source = Source.of(f"{secret}/a.tif?X-Amz-Signature={TOKEN}#nodata=-1")
    server.failures = 1
    scene, out = Scene.open(source), tmp_path / "out"
    classifier = qiemamba.train(scene, world.labels, out=out, max_steps=2, split="none")
    classifier.predict(scene, out / "map.tif")
    said = [str(source), repr(source), source.text, repr(scene), repr(scene.tiles), *scene.notes]
    for ending in ("b.tif?k={}", "c.tif?k={}", "a.tif?k={}#colour=red", "a.zip/b.tif?k={}"):
        with pytest.raises(InputError, match=r"127\.0\.0\.1") as error:
            Scene.open(f"{secret}/{ending.format(TOKEN)}")
        said += [str(error.value), str(error.value.__cause__)]
    assert TOKEN not in " ".join([*said, caplog.text])
    assert all(TOKEN.encode() not in path.read_bytes() for path in out.iterdir())


@pytest.mark.parametrize("lengths", [True, False])
@pytest.mark.parametrize("form", ["tiled", "zip"])
def test_a_connection_that_drops_in_a_body_is_tried_again(server, form, lengths):
    name = FORMS[form](server.folder, CUBE).name
    server.lengths, server.cuts = lengths, 3
    scene = Scene.open(f"{server.url}/{name}")
    server.cuts = 3
    np.testing.assert_array_equal(whole(scene)[0], CUBE)


def test_a_download_without_ranges_that_drops_is_tried_again(server):
    write_tif(server.folder / "a.tif", CUBE)
    server.ranges, server.cuts = False, 3
    np.testing.assert_array_equal(whole(Scene.open(f"{server.url}/a.tif"))[0], CUBE)


def test_retries_wait_longer_each_time_or_as_the_server_asks(server, monkeypatch):
    pauses = []
    monkeypatch.setattr(servers, "PAUSES_S", PAUSES_S)
    monkeypatch.setattr(servers, "time", SimpleNamespace(sleep=pauses.append))
    for headers in ({}, {"Retry-After": 20}, {"Retry-After": 3600}):
        server.gate = lambda request, headers=headers: (503, headers)
        with pytest.raises(InputError, match="answered 503"):
            Scene.open(f"{server.url}/a.tif")
    assert pauses == [1, 3, 9, 20, 20, 20, 60, 60, 60] and len(server.requests) == 12


@pytest.mark.parametrize("ranges", [True, False])
def test_a_server_need_not_say_how_long_its_replies_are(server, ranges):
    server.ranges, server.lengths = ranges, False
    scene = Scene.open(f"{server.url}/{as_netcdf3(server.folder, CUBE).name}")
    np.testing.assert_array_equal(whole(scene)[0], CUBE)
    scene.view.check_unchanged()


def test_an_empty_sidecar_is_passed_over(server):
    write_tif(server.folder / "a.tif", CUBE)
    (server.folder / "a.tif.aux.xml").touch()
    scene = Scene.open(f"{server.url}/a.tif")
    np.testing.assert_array_equal(whole(scene)[0], CUBE)
    scene.view.check_unchanged()


def read_in_windows(scene, side):
    """One pass in a call, as mapping makes."""
    (cube,) = scene.tiles
    values = np.empty((cube.count, *cube.grid.shape), cube.dtype)
    with one_call():
        for window in cube.grid.window.pieces(side, side):
            values[window.slices] = cube.read(window)
    return values


def test_a_sharded_store_is_fetched_once(server, monkeypatch):
    monkeypatch.setattr(remote, "BLOCK", 1024)
    monkeypatch.setattr(remote, "KEPT_BYTES", 2**14)
    monkeypatch.setattr("qiemamba.geo.raster.PART_PIXELS", 32 * 32)
    cube = np.random.default_rng(0).integers(1, 9000, (20, 128, 128), "int16")
    store = server.folder / "a.zarr"
    layout = {"chunks": (20, 32, 32), "shards": cube.shape, "dimension_names": ("band", "y", "x")}
    zarr.create_array(store, data=cube, **layout)
    np.testing.assert_array_equal(read_in_windows(Scene.open(f"{server.url}/a.zarr"), 32), cube)
    assert server.sent < 1.1 * (store / "c/0/0/0").stat().st_size


def test_a_chunk_that_is_refused_or_changed_is_an_error(server):
    as_zarr(server.folder, CUBE)
    scene = Scene.open(f"{server.url}/a.zarr")
    server.gate = lambda request: (403, {}) if "cube/0" in request.path else None
    with pytest.raises(InputError, match="answered 403"):
        whole(scene)
    server.gate = lambda request: None
    whole(scene)
    zarr.open_array(server.folder / "a.zarr/cube")[...] = CUBE[::-1]
    with pytest.raises(InputError, match="changed while"):
        scene.view.check_unchanged()


def as_hdf5(folder, cube):
    with h5py.File(folder / "a.h5", "w") as file:
        file["cube"] = cube.transpose(1, 2, 0)
    return folder / "a.h5"


@pytest.mark.parametrize("write", [as_hdf5, FORMS["bsq"], FORMS["bip"], FORMS["striped"]])
def test_a_contiguous_cube_is_fetched_whole_and_once(server, monkeypatch, write):
    monkeypatch.setattr(remote, "KEPT_BYTES", 4 * remote.BLOCK)
    monkeypatch.setattr("qiemamba.formats.gdal.SMALL_BYTES", 0)
    cube = np.tile(CUBE, (1, 4, 8))
    path = write(server.folder, cube)
    scene = Scene.open(f"{server.url}/{path.name}")
    server.requests.clear()
    np.testing.assert_array_equal(read_in_windows(scene, 32), cube)
    assert server.sent < 1.2 * cube.nbytes and len(server.requests) < 30


def test_a_cube_too_large_for_the_cache_is_read_by_range(server, monkeypatch):
    monkeypatch.setattr(remote, "LARGEST_DOWNLOAD", 0)
    path = FORMS["bip"](server.folder, np.tile(CUBE, (1, 4, 8)))
    (cube,) = Scene.open(f"{server.url}/{path.name}").tiles
    np.testing.assert_array_equal(cube.read(Window(3, 4, 5, 6)), CUBE[:, 3:8, 4:10])
    assert server.sent < 0.1 * path.stat().st_size


def test_a_signed_query_reaches_each_file_as_it_was_typed(server):
    query = "X-Amz-Credential=a%2Fb%2Bc%3D&sig=%7E:x~"
    server.gate = lambda request: None if request.path.endswith(f"?{query}") else (403, {})
    for form in ("bsq", "zarr"):
        name = FORMS[form](server.folder, CUBE).name
        np.testing.assert_array_equal(whole(Scene.open(f"{server.url}/{name}?{query}"))[0], CUBE)


def is_signed_in(request):
    password = base64.b64encode(f"user:{TOKEN}@".encode()).decode()
    return request.headers.get("Authorization") == f"Basic {password}"


def test_a_password_in_the_address_is_sent(server):
    write_envi(server.folder / "a", CUBE)
    server.gate = lambda request: None if is_signed_in(request) else (401, {})
    with pytest.raises(InputError, match="answered 401"):
        Scene.open(f"{server.url}/a")
    address = server.url.replace("//", f"//user:{TOKEN}%40@")
    np.testing.assert_array_equal(whole(Scene.open(f"{address}/a"))[0], CUBE)


def test_a_login_uses_netrc_after_a_redirect_and_keeps_its_cookie(server, tmp_path, monkeypatch):
    """As at NASA's Earthdata, the password belongs to another host than the files do."""
    write_tif(server.folder / "a.tif", CUBE, **TILED)
    (tmp_path / "netrc").write_text(f"machine localhost login user password {TOKEN}@")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    login = server.url.replace("127.0.0.1", "localhost") + "/login"

    def gate(request):
        if request.path == "/login":
            return (302, {"Location": f"{server.url}/back"}) if is_signed_in(request) else (401, {})
        assert not is_signed_in(request)
        if request.path == "/back":
            return 302, {"Location": "/a.tif", "Set-Cookie": "session=a/b=="}
        has_cookie = request.headers.get("Cookie") == "session=a/b=="
        return None if has_cookie else (302, {"Location": login})

    server.gate = gate
    with one_call():
        np.testing.assert_array_equal(whole(Scene.open(f"{server.url}/a.tif"))[0], CUBE)
    assert server.requests.count("/login") == 1


class KeepingAlive(Handler):
    protocol_version = "HTTP/1.1"


def connections_to(port):
    found = psutil.Process().net_connections()
    return [one for one in found if one.raddr and one.raddr.port == port]


def test_connections_end_with_their_call(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    write_tif(tmp_path / "a.tif", CUBE, **TILED)
    with served(tmp_path, KeepingAlive) as server:
        with one_call():
            whole(Scene.open(f"{server.url}/a.tif"))
            assert len(connections_to(server.server_port)) == 1
        assert not connections_to(server.server_port)


def test_opening_a_local_file_loads_no_network_library(tmp_path):
    path = write_tif(tmp_path / "a.tif", CUBE)
    code = "import sys, qiemamba; qiemamba.Scene.open(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"fsspec", "aiohttp", "s3fs"}.intersection(loaded)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A client of a mock S3 with the bucket `flights`. No credential is looked for elsewhere."""
    import boto3
    from moto.server import ThreadedMotoServer

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{moto.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    client = boto3.Session().client("s3", endpoint_url=settings["AWS_ENDPOINT_URL"])
    client.create_bucket(Bucket="flights")
    yield client
    moto.stop()


def test_objects_in_a_bucket_open_by_name_prefix_or_glob(s3, tmp_path):
    product = PRODUCTS["tanager"](tmp_path).image
    s3.upload_file(product, "flights", "tanager/a.h5")
    s3.upload_file(write_tif(tmp_path / "a.tif", CUBE, **TILED), "flights", "may/a.tif")
    stale = Scene.open("s3://flights/may/a.tif")
    s3.upload_file(write_tif(tmp_path / "a.tif", CUBE + 1, **TILED), "flights", "may/a.tif")
    with pytest.raises(InputError, match="changed while"):
        whole(stale)
    for given in ("s3://flights/may/a.tif", "s3://flights/may", "s3://flights/m*/*.tif"):
        np.testing.assert_array_equal(whole(Scene.open(given))[0], CUBE + 1)
    served_product = Scene.open("s3://flights/tanager/")
    np.testing.assert_array_equal(whole(served_product)[0], whole(Scene.open(product))[0])
    with pytest.raises(InputError, match="no such object"):
        Scene.open("s3://flights/june/a.tif")


def test_a_bucket_may_hold_folder_markers_empty_sidecars_and_zarr_stores(s3, tmp_path):
    s3.upload_file(write_tif(tmp_path / "a.tif", CUBE, **TILED), "flights", "july/a.tif")
    for path in filter(Path.is_file, as_zarr(tmp_path, CUBE).rglob("*")):
        s3.upload_file(path, "flights", path.relative_to(tmp_path).as_posix())
    for empty in ("july/", "july/a.tif.aux.xml", "a.zarr/"):
        s3.put_object(Bucket="flights", Key=empty)
    for given in ("s3://flights/july/", "s3://flights/july", "s3://flights/a.zarr/"):
        scene = Scene.open(given)
        np.testing.assert_array_equal(whole(scene)[0], CUBE)
        scene.view.check_unchanged()
