"""What `predict` writes: nodata in its place, and nobody's work lost."""

import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from helpers import CRS, TRANSFORM, box, read, write_tif
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

from qiemamba import Map, Scene, finish
from qiemamba.errors import InputError, OutputError
from qiemamba.formats.columns import read_layer, write_layer
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.labels.classes import Classes
from qiemamba.mapping.predict import predict
from qiemamba.mapping.writing import writer
from qiemamba.mapping.writing.writer import Layout, geotiff
from qiemamba.progress import Watch

LAYERS = ("confidence", "sets", "probabilities", "applicability")
TILE = Tile("", Grid(30, 40, TRANSFORM, CRS, placed=True))


def patchy(random, shape):
    """A few rectangles and a few single pixels."""
    marked = random.random(shape) < random.choice([0, 0.03])
    for _ in range(random.integers(3)):
        row, col, rows, cols = random.integers(0, [*shape, *shape])
        marked[row : row + rows, col : col + cols] = True
    return marked


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    tile_size=st.sampled_from([None, 9, 16, 25]),
    codes=st.sampled_from([(1, 2, 3), (0, 1, 2), (0, 7, 255), (4, 255, 300), (0, 5, 70_000)]),
    min_height=st.sampled_from([0, 2]),
    through_disk=st.booleans(),
)
def test_every_layer_is_nodata_exactly_where_it_should_be(
    world, tmp_path_factory, seed, tile_size, codes, min_height, through_disk
):
    folder, random = tmp_path_factory.mktemp("layers"), np.random.default_rng(seed)
    cube, heights = world.cube[:, :36, :50].copy(), world.heights[:36, :50].copy()
    no_cube, no_lidar, masked = (patchy(random, heights.shape) for _ in range(3))
    masked[:, 25:] |= random.random() < 0.5  # so that whole windows are left out
    cube[:, no_cube], heights[no_lidar] = -9999, np.nan
    missing = no_cube | no_lidar | masked
    gaps = ~missing & (heights < min_height)
    scene = Scene.open(write_tif(folder / "cube.tif", cube, nodata=-9999), heights)
    classifier = replace(world.classifier, classes=Classes.from_codes(codes))
    paths = {layer: folder / f"{layer}.tif" for layer in ("out", *LAYERS)}
    options = {"mask": ~masked, "tile_size": tile_size, "min_height": min_height, "offset": "none"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "MOST_BYTES_IN_MEMORY", 0 if through_disk else 2**20)
        mapped = classifier.predict(scene, **paths, **options)

    for path in paths.values():
        with rasterio.open(path) as dataset:
            assert ((dataset.read_masks() == 0) == (missing | gaps)).all(), path.name
    written = read(paths["out"])
    assert mapped.counts.tolist() == [[(written == code).sum() for code in codes]]
    said = f"Mapped {(~missing & ~gaps).sum():,} pixels; {missing.sum():,} are nodata."
    reopened = Map.open(paths["out"])
    for each in (mapped, reopened):
        assert each.summary().startswith(said)
        assert (each.gap_pixels, each.gap_area_m2) == (gaps.sum(), gaps.sum())
        assert each.min_height_m == min_height
    rows, cols = np.nonzero(missing | gaps)
    found = reopened.gaps[0].among(scene.tiles[0].grid, rows, cols)
    np.testing.assert_array_equal(found, gaps[rows, cols])


@pytest.mark.parametrize("bands", [3, 4])
def test_bands_of_bytes_are_not_taken_for_a_photograph(tmp_path, monkeypatch, bands):
    monkeypatch.setattr(writer, "MOST_BYTES_IN_MEMORY", 0)
    with geotiff(tmp_path / "sets.tif", TILE, Layout.of("sets", Classes.from_codes(range(bands)))):
        pass
    with rasterio.open(tmp_path / "sets.tif") as dataset:
        assert set(dataset.colorinterp) == {ColorInterp.gray, ColorInterp.undefined}


@pytest.mark.parametrize("damaged", [(0, 0), (29, 39)], ids=["written", "unwritten"])
def test_a_file_that_gdal_wrote_to_disk_is_read_back_whole(tmp_path, monkeypatch, damaged):
    monkeypatch.setattr(writer, "MOST_BYTES_IN_MEMORY", 0)
    layout = Layout("float32", np.nan, ("height",))
    place = tuple((at, at + 1) for at in damaged)
    with (
        pytest.raises(OutputError, match="does not read back"),
        geotiff(tmp_path / "h.tif", TILE, layout) as sink,
    ):
        sink.write(Window(0, 0, 5, 5), np.ones((1, 5, 5)))
        sink.draft.write(np.zeros((1, 1, 1), "float32"), window=place)
    assert os.listdir(tmp_path) == []


@pytest.fixture
def small(world, tmp_path):
    """A scene whose files a test may change."""
    cube = write_tif(tmp_path / "in/cube.tif", world.cube[:, :24, :36])
    return Scene.open(cube, write_tif(tmp_path / "in/chm.tif", world.heights[:24, :36]))


@pytest.fixture
def halves(world, tmp_path):
    """Two cubes that share twelve columns."""
    for name, left in (("a", 0), ("b", 24)):
        place = TRANSFORM @ Affine.translation(left, 0)
        write_tif(tmp_path / f"cubes/{name}.tif", world.cube[:, :24, left : left + 36], place)
    return Scene.open(tmp_path / "cubes", world.lidar)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_one_more_layer_leaves_the_map_and_the_users_sidecars(world, small, tmp_path):
    out = tmp_path / "out/m.tif"
    first = world.classifier.predict(small, out, min_height=2)
    for name in ("m.tif.aux.xml", "m.qml"):
        (out.parent / name).write_text("<PAMDataset/>")
    shutil.copy(out, f"{out}.ovr")
    before, changed = contents(out.parent), out.stat().st_ctime_ns
    second = world.classifier.predict(small, out, confidence=tmp_path / "c.tif", min_height=2)
    assert contents(out.parent) == before and out.stat().st_ctime_ns == changed
    assert second.summary() == first.summary() and (tmp_path / "c.tif").exists()


@pytest.mark.parametrize("edit", ["pixel", "name"])
def test_an_edited_map_is_not_resumed(world, small, tmp_path, edit):
    out = tmp_path / "out/m.tif"
    world.classifier.predict(small, out)
    with rasterio.open(out, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as dataset:
        if edit == "pixel":
            dataset.write(dataset.read(window=((0, 1), (0, 1))) % 3 + 1, window=((0, 1), (0, 1)))
        else:
            dataset.update_tags(1, CLASS_1="Meadow")
    before = contents(out.parent)
    with pytest.raises(OutputError, match=r"m\.tif exists"):
        world.classifier.predict(small, out, confidence=out.with_name("c.tif"))
    assert contents(out.parent) == before


def test_a_file_is_resumed_only_as_the_layer_that_it_is(world, small, tmp_path):
    world.classifier.predict(small, tmp_path / "m.tif", confidence=tmp_path / "c.tif")
    with pytest.raises(OutputError, match=r"c\.tif exists"):
        world.classifier.predict(small, tmp_path / "n.tif", applicability=tmp_path / "c.tif")
    world.classifier.predict(
        small, tmp_path / "c.tif", confidence=tmp_path / "m.tif", overwrite=True
    )
    assert [path.name for path in tmp_path.glob("*.qml")] == ["c.qml"]


def meanwhile(action):
    """Does `action` once a call has begun to map."""

    def on_progress(step, done, total):
        if (step, done) == ("Mapping", 0):
            action()

    return Watch(on_progress=on_progress)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_call_into_one_folder_is_refused(world, halves, tmp_path, overwrite):
    def second_call():
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(world.classifier.predict, halves, out, overwrite=overwrite)
        with pytest.raises(OutputError, match=r"a\.tif is being written by another call"):
            call.result()

    out = tmp_path / "maps"
    with meanwhile(second_call):
        mapped = world.classifier.predict(halves, out)
    np.testing.assert_array_equal(Map.open(out).counts, mapped.counts)
    assert not list(out.glob(".*"))


def test_a_file_that_appears_meanwhile_stays(world, small, tmp_path):
    out = tmp_path / "out/m.tif"
    with meanwhile(lambda: out.write_text("mine")), pytest.raises(OutputError, match="appeared"):
        world.classifier.predict(small, out)
    assert contents(out.parent) == {"m.tif": b"mine"}


@pytest.mark.parametrize("name", ["cube.tif", "chm.tif", "mask.tif"])
@pytest.mark.parametrize("cut_short", [False, True])
def test_an_input_that_changes_gives_no_map(world, small, tmp_path, name, cut_short):
    mask = write_tif(tmp_path / "in/mask.tif", np.ones((24, 36), "uint8"))
    path = tmp_path / "in" / name

    def change():
        if cut_short:
            os.truncate(path, path.stat().st_size // 2)
        else:
            write_tif(path, read(path)[..., ::-1])

    with meanwhile(change), pytest.raises(InputError, match=f"{name}.* changed"):
        world.classifier.predict(small, tmp_path / "out/m.tif", mask=mask)
    assert not (tmp_path / "out").exists()


def test_gaps_are_kept_by_resuming_and_by_finishing(world, halves, tmp_path):
    out = tmp_path / "maps"
    wanted = np.ones((72, 96), "uint8")
    wanted[5:9] = 0
    options = {"min_height": 2, "mask": write_tif(tmp_path / "mask.tif", wanted)}
    first = world.classifier.predict(halves, out, **options)
    gaps = (world.heights < 2)[:24, :60] & (wanted > 0)[:24, :60]
    assert [each.pixels for each in first.gaps] == [gaps[:, :36].sum(), gaps[:, 24:].sum()]
    assert f"Another {first.gap_pixels:,}, or" in first.summary() and "below 2 m" in first.summary()
    (out / "b.tif").unlink()
    assert world.classifier.predict(halves, out, **options).summary() == first.summary()

    finish(out, tmp_path / "clean", min_area=5)
    assert Map.open(tmp_path / "clean").gap_pixels == first.gap_pixels
    finish(out, tmp_path / "one.tif", min_area=5)
    joined = Map.open(tmp_path / "one.tif")
    assert (joined.gap_area_m2, joined.nodata_pixels) == (gaps.sum(), 4 * 60)


def test_heights_can_be_added_to_a_finished_map(world, small, tmp_path):
    job, files = world.classifier.job(small), {"map": str(tmp_path / "m.tif")}
    predict(job, files)
    predict(job, files | {"heights": str(tmp_path / "h.tif")})
    np.testing.assert_array_equal(read(tmp_path / "h.tif"), world.heights[:24, :36])
    with pytest.raises(OutputError, match="exists"):
        predict(job, files | {"heights": str(tmp_path / "h.tif")})


@pytest.mark.skipif(
    os.name == "nt", reason="Windows limits the whole path, and Wine differs from it"
)
def test_a_name_may_be_as_long_as_the_system_allows(world, small, tmp_path):
    out = tmp_path / "out" / f"{'m' * 251}.tif"
    mapped = world.classifier.predict(small, out)
    np.testing.assert_array_equal(Map.open(out).counts, mapped.counts)
    with pytest.raises(OutputError, match="too long"):
        world.classifier.predict(small, out.with_name(f"m{out.name}"))


def test_a_cropped_map_does_not_claim_the_gaps_of_the_whole(world, small, tmp_path):
    world.classifier.predict(small, tmp_path / "m.tif", min_height=2)
    rasterio.shutil.copy(f"vrt://{tmp_path / 'm.tif'}?srcwin=0,0,20,20", tmp_path / "part.tif")
    part = Map.open(tmp_path / "part.tif")
    assert (part.min_height_m, part.gap_pixels) == (2, 0)


def test_polygons_keep_their_columns_and_count_a_place_once(world, halves, tmp_path):
    own = {
        "tag": np.array([2**53 + 1, None], object),
        "alive": np.array([None, False], object),
        "Class": np.array(["a", "b"], object),
        "input_class": np.array([1, 2]),
    }
    shapes = np.array([box(2, 26, 9, 9), box(2, 20, 4, 20)])
    write_layer(tmp_path / "p.gpkg", "p", shapes, own, CRS)
    world.classifier.predict(halves, polygons=tmp_path / "p.gpkg", polygons_out=tmp_path / "o.gpkg")
    with closing(sqlite3.connect(tmp_path / "o.gpkg")) as database:
        query = "SELECT tag, alive, input_input_Class, input_class, pixels FROM o"
        rows = database.execute(query).fetchall()
    assert rows == [(2**53 + 1, None, "a", 1, 81), (None, 0, "b", 2, 80)]
    assert read_layer(tmp_path / "o.gpkg").fields["class_code"][0] == world.truth[5, 30]
