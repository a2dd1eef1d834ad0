"""Files on servers, which these tests start on the loopback address."""

import logging
import pickle
import shutil

import numpy as np
import pytest
import rasterio.shutil
import xarray
from formats.products import PRODUCTS
from formats.serving import served
from helpers import X, Y, box, simulated, whole, write_envi, write_tif, write_vector

import qiemamba
from qiemamba import Scene, Source
from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters
from qiemamba.geo.grid import Window

CUBE = simulated(60, 70, 20)[0]
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64}
TOKEN = "s3cr3t"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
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
    remote, local = Scene.open(f"{server.url}/{image.name}"), Scene.open(image)
    assert remote.bands == local.bands and remote.tiles[0].grid == local.tiles[0].grid
    for theirs, ours in zip(whole(remote), whole(local), strict=True):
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
    server.failures, server.cuts = 0, True
    with pytest.raises(InputError, match=r"a\.tif cannot be fetched: the connection failed"):
        whole(scene)
    server.cuts = False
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


def test_objects_in_a_bucket_open_by_name_prefix_or_glob(tmp_path, monkeypatch):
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
    try:
        s3 = boto3.Session().client("s3", endpoint_url=settings["AWS_ENDPOINT_URL"])
        s3.create_bucket(Bucket="flights")
        product = PRODUCTS["tanager"](tmp_path).image
        s3.upload_file(product, "flights", "tanager/a.h5")
        s3.upload_file(write_tif(tmp_path / "a.tif", CUBE, **TILED), "flights", "may/a.tif")
        stale = Scene.open("s3://flights/may/a.tif")
        s3.upload_file(write_tif(tmp_path / "a.tif", CUBE + 1, **TILED), "flights", "may/a.tif")
        with pytest.raises(InputError, match="changed while"):
            whole(stale)
        for given in ("s3://flights/may/a.tif", "s3://flights/may", "s3://flights/m*/*.tif"):
            np.testing.assert_array_equal(whole(Scene.open(given))[0], CUBE + 1)
        remote = Scene.open("s3://flights/tanager/")
        np.testing.assert_array_equal(whole(remote)[0], whole(Scene.open(product))[0])
        with pytest.raises(InputError, match="no such object"):
            Scene.open("s3://flights/june/a.tif")
    finally:
        moto.stop()
