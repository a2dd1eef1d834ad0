"""The tile engine: its maps, its files and what it refuses."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pyogrio
import pytest
import rasterio
import rioxarray
import torch
from affine import Affine
from helpers import CRS, TRANSFORM, X, Y, box, read, write_tif, write_vector

from qiemamba import Scene, Source, Watch, evaluate, train
from qiemamba.classifier.on_torch import OnTorch
from qiemamba.classifier.predictor import Predictor
from qiemamba.errors import InputError, OutputError
from qiemamba.formats.stores import GdalStore
from qiemamba.labels.classes import Classes
from qiemamba.mapping.plans import plans_for
from qiemamba.models.device import CPU
from qiemamba.models.prepare import Preparation


def test_the_map_is_right(world):
    assert evaluate(world.expected, world.truth).overall_accuracy > 0.98


@pytest.mark.parametrize("size", [5, 33, 64])
def test_tile_size_changes_nothing(world, size):
    ours, whole = (
        world.classifier.predict(world.scene, tile_size=side, confidence=True)
        for side in (size, None)
    )
    np.testing.assert_array_equal(ours, whole)
    np.testing.assert_array_equal(ours.read("confidence"), whole.read("confidence"))


def cut(folder, values, rows, cols, **options):
    for top, bottom in rows:
        for left, right in cols:
            place = TRANSFORM @ Affine.translation(left, top)
            write_tif(
                folder / f"{top}_{left}.tif", values[..., top:bottom, left:right], place, **options
            )
    return folder


def test_cutting_the_scene_into_files_changes_nothing(world, tmp_path):
    rows, cols = [(0, 30), (30, 33), (33, 72)], [(0, 50), (41, 96)]
    cubes, lidar = cut(tmp_path / "h", world.cube, rows, cols), tmp_path / "l"
    scene = Scene.open(cubes, cut(lidar, world.heights, [(0, 17), (17, 72)], [(0, 96)]))
    mapped = world.classifier.predict(scene, tmp_path / "maps", confidence=True)
    sure = world.classifier.predict(world.scene, confidence=True).read("confidence")
    for tile, (row, col) in enumerate((r, c) for r in rows for c in cols):
        part = np.s_[slice(*row), slice(*col)]
        np.testing.assert_array_equal(
            read(tmp_path / f"maps/{row[0]}_{col[0]}.tif"), world.expected[part]
        )
        np.testing.assert_allclose(mapped.read("confidence", tile), sure[part], atol=2e-4)
    assert evaluate(tmp_path / "maps", world.labels).pixels == (world.truth > 0).sum()


def test_small_files_side_by_side_share_windows_and_keep_their_own_maps(world, tmp_path):
    rows, cols = [(0, 20), (20, 40), (40, 72)], [(0, 30), (30, 31), (31, 60), (60, 96)]
    cubes = cut(tmp_path / "h", world.cube, rows, cols)
    (cubes / "20_31.tif").unlink()
    cut(cubes, world.cube[::-1], [(50, 60)], [(70, 80)])  # other pixels, on ground of 40_60
    scene, options = Scene.open(cubes, world.lidar), {"confidence": True, "min_height": 0.2}
    plans = list(plans_for(world.classifier.job(scene), range(12), None))
    assert [len(plan.served) for plan in plans] == [10, 1, 1]
    shared = world.classifier.predict(scene, tmp_path / "maps", **options)
    alone = world.classifier.predict(scene, tile_size=100, **options)
    np.testing.assert_array_equal(shared.counts, alone.counts)
    assert [gaps.pixels for gaps in shared.gaps] == [gaps.pixels for gaps in alone.gaps]
    for tile in range(12):
        np.testing.assert_array_equal(shared.read(tile=tile), alone.read(tile=tile))
        sure = (mapped.read("confidence", tile) for mapped in (shared, alone))
        np.testing.assert_allclose(*sure, atol=2e-4)


def test_tiles_come_from_any_listing_and_are_read_by_name(world, tmp_path):
    cubes = cut(tmp_path, world.cube, [(0, 72)], [(0, 50), (50, 96)]).glob("*.tif")
    mapped = world.classifier.predict(Scene.open(cubes, world.lidar))
    for tile in (1, -1, "0_50", "0_50.tif"):
        np.testing.assert_array_equal(mapped.read(tile=tile), world.expected[:, 50:])
    for tile in (None, 2, -3, "other"):
        with pytest.raises(InputError, match="has 2 tiles"):
            mapped.read(tile=tile)
    with pytest.raises(InputError, match="Give --lidar"):
        world.classifier.predict(world.hsi)


def test_windows_follow_a_compressed_files_blocks(world, tmp_path, monkeypatch):
    monkeypatch.setattr("qiemamba.geo.raster.PART_PIXELS", 32 * 32)
    monkeypatch.setattr("qiemamba.formats.gdal.SMALL_BYTES", 0)
    options = {"tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "deflate"}
    scene = Scene.open(write_tif(tmp_path / "a.tif", world.cube, **options), world.lidar)
    tasks = world.classifier.job(scene).tasks(0)
    assert sorted({task.window.col for task in tasks}) == [0, 32 - 21, 64 - 21]
    np.testing.assert_array_equal(world.classifier.predict(scene), world.expected)


@pytest.mark.parametrize(
    "layout", [{"tiled": True, "blockxsize": 128, "blockysize": 128}, {"blockysize": 3}]
)
def test_a_compressed_file_is_decoded_once(world, tmp_path, monkeypatch, layout):
    monkeypatch.setattr("qiemamba.geo.raster.PART_PIXELS", 128 * 128)
    cube, heights = np.tile(world.cube, (1, 4, 3)), np.tile(world.heights, (4, 3))
    scene = Scene.open(write_tif(tmp_path / "a.tif", cube, compress="lzw", **layout), heights)
    decoded, real = [], GdalStore.read
    monkeypatch.setattr(GdalStore, "read", lambda s, w: decoded.append(w) or real(s, w))
    mapped = world.classifier.predict(scene)
    assert sum(window.rows * window.cols for window in decoded) == heights.size
    np.testing.assert_array_equal(mapped, world.classifier.predict(Scene.open(cube, heights)))


def test_a_south_up_cube_gets_the_same_map_on_its_own_grid(world, tmp_path):
    hsi = write_tif(tmp_path / "a.tif", world.cube[:, ::-1], place := Affine(1, 0, X, 0, 1, Y - 72))
    mapped = world.classifier.predict(
        Scene.open(hsi, world.lidar), tmp_path / "m.tif", tile_size=40
    )
    with rasterio.open(tmp_path / "m.tif") as dataset:
        assert dataset.transform == place
        np.testing.assert_array_equal(dataset.read(1), world.expected[::-1])
    assert evaluate(mapped, world.labels).overall_accuracy > 0.98


def test_a_scene_smaller_than_a_window(world):
    scene = Scene.open(world.cube[:, 3:6, 3:8], world.heights[3:6, 3:8])
    np.testing.assert_array_equal(world.classifier.predict(scene), world.truth[3:6, 3:8])


def test_nodata_and_masks(world, tmp_path):
    cube, heights, wanted = world.cube.copy(), world.heights.copy(), np.zeros((72, 96), "uint8")
    cube[:, :5], heights[:, :4], wanted[:40, :50] = -9999, np.nan, 1
    scene = Scene.open(write_tif(tmp_path / "a.tif", cube), heights)
    for mask in (wanted, write_vector(tmp_path / "m.gpkg", [box(0, 0, 40, 50)], id=[1])):
        mapped = world.classifier.predict(scene, mask=mask)
        assert mapped.counts.sum() == 35 * 46 == 72 * 96 - mapped.nodata_pixels
        np.testing.assert_array_equal(mapped.read()[12:40, 11:50], world.expected[12:40, 11:50])


def test_a_masks_further_bands_are_listed_as_left_out(world):
    with Watch() as watch:
        world.classifier.predict(world.scene, mask=np.stack([world.truth] * 3))
    assert "Left out further bands of the mask: 2, 3." in watch.notes


def test_a_mask_that_was_burned_with_zero_stops(world, tmp_path):
    burned = write_tif(
        tmp_path / "m.tif", np.where(world.truth, 0, 255).astype("uint8"), nodata=255
    )
    with pytest.raises(InputError, match="leaves nothing to map"):
        world.classifier.predict(world.scene, mask=burned)


def test_bands_are_matched_by_wavelength_and_scale(world, tmp_path):
    cube = np.concatenate([world.cube[::-1] * 2, world.cube[:3]])
    wavelengths = [nm / 1000 + 0.004 for nm in world.wavelengths[::-1]] + [1.5, 1.6, 1.7]
    with rasterio.open(
        write_tif(tmp_path / "a.tif", cube, wavelengths=wavelengths), "r+"
    ) as dataset:
        dataset.scales = [0.5] * len(cube)
    scene = Scene.open(tmp_path / "a.tif", world.lidar)
    np.testing.assert_array_equal(world.classifier.predict(scene), world.expected)


def test_scenes_unlike_the_training_one_stop(world, tmp_path):
    cube, heights, coarse = world.cube, world.heights, TRANSFORM @ Affine.scale(2)
    refusals = {
        "has 19 bands.*20 are expected": (cube[:19], heights),
        "lacks 5 of the 20 bands": (
            write_tif(tmp_path / "a.tif", cube[5:], wavelengths=world.wavelengths[5:]),
            heights,
        ),
        "#scale=10000": (cube / 10_000, heights),
        "Give --lidar": (cube, None),
        "a raster of 2 bands": (cube, np.stack([heights] * 2)),
        "pixels of 2 m": (write_tif(tmp_path / "b.tif", cube, coarse), heights),
    }
    for message, sources in refusals.items():
        with pytest.raises(InputError, match=message):
            world.classifier.predict(Scene.open(*sources))
    rescaled = Scene.open(Source(cube / 10_000, scale=10_000), heights)
    np.testing.assert_array_equal(world.classifier.predict(rescaled), world.expected)
    levelled = world.classifier.predict(Scene.open(cube, heights + 300)).read()
    assert np.mean(levelled == world.expected) > 0.99


def test_the_scale_that_is_advised_suits_a_cube_that_is_resampled(world, tmp_path):
    path = write_tif(tmp_path / "a.tif", world.cube, wavelengths=np.add(world.wavelengths, 4))
    with rasterio.open(path, "r+") as dataset:
        dataset.scales = [1e-4] * len(world.cube)
    with pytest.raises(InputError, match="add #scale=1 to"):
        world.classifier.predict(Scene.open(path, world.lidar))


def test_an_offset_is_corrected_unless_overruled(world):
    """Here the spectra know of height, as real ones do."""
    cube = (world.cube + 40 * world.heights * (np.arange(20) < 9)[:, None, None]).astype("int16")
    moved = Scene.open(cube, np.roll(world.heights, (3, -2), (0, 1)))
    corrected, aligned = (
        world.classifier.predict(s) for s in (moved, Scene.open(cube, world.heights))
    )
    assert (corrected.offset_px, aligned.offset_px) == ((3, -2), (0, 0))
    np.testing.assert_array_equal(corrected.read()[:-11, 10:], aligned.read()[:-11, 10:])
    assert corrected.nodata_pixels == 0
    assert world.classifier.predict(moved, offset="none").offset_px == (0, 0)
    assert world.classifier.predict(moved, offset="1,-1").offset_px == (1, -1)


def test_the_files_say_what_they_hold(world, tmp_path):
    paths = {
        name: tmp_path / f"{name}.tif"
        for name in ("confidence", "sets", "probabilities", "applicability")
    }
    world.classifier.predict(world.scene, tmp_path / "map.tif", **paths)
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.crs, dataset.transform, dataset.nodata) == (CRS, TRANSFORM, 0)
        assert dataset.colormap(1)[1] == (0x2E, 0x8B, 0x57, 255)
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and dataset.compression
    with rasterio.open(paths["confidence"]) as dataset:
        confidence = dataset.read(1) * dataset.scales[0]
    probabilities = read(paths["probabilities"]) / 10_000
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-3)
    np.testing.assert_allclose(probabilities.max(axis=0), confidence)
    assert np.take_along_axis(read(paths["sets"]), world.expected[None] - 1, 0).all()
    assert read(paths["applicability"])[world.truth > 0].mean() < 0.2


def test_large_maps_have_overviews(world, tmp_path, monkeypatch):
    monkeypatch.setattr("qiemamba.mapping.writing.writer.MOST_BYTES_IN_MEMORY", 0)
    scene = Scene.open(np.tile(world.cube, (1, 1, 12)), np.tile(world.heights, (1, 12)))
    world.classifier.predict(scene, tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as dataset:
        assert dataset.overviews(1) == [2, 4]
        np.testing.assert_array_equal(dataset.read(1)[:, :89], world.expected[:, :89])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.qml", "m.tif"]


@pytest.mark.parametrize("codes", [(0, 7, 300), (1, 255, 70_000), (0, 1, 2)])
def test_any_codes_survive(world, tmp_path, codes):
    classes = Classes.from_codes(codes, {codes[0]: "Érable <b>"})
    replace(world.classifier, classes=classes).predict(world.scene, tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as dataset:
        np.testing.assert_array_equal(dataset.read(1), np.array(codes)[world.expected - 1])
        assert dataset.nodata not in codes and dataset.tags(1)[f"CLASS_{codes[0]}"] == "Érable <b>"


def test_a_road_is_grey_but_a_broadleaf_is_not():
    classes = Classes.from_names(["Street", "Broadleaf", "Dirt road"])
    assert classes.colours == ("#e69f00", "#2e8b57", "#555555")


def test_a_new_material_is_flagged(world):
    cube = world.cube.copy()
    cube[5:12, :36] += 4000
    mapped = world.classifier.predict(Scene.open(cube, world.heights), applicability=True)
    assert mapped.read("applicability")[:34].all()
    assert mapped.unlike_share == pytest.approx(mapped.read("applicability").mean(), abs=0.15)


def test_outputs_are_guarded(world, tmp_path):
    predict, out = world.classifier.predict, tmp_path / "m.tif"
    predict(world.scene, out)
    with pytest.raises(OutputError, match="--overwrite"):
        predict(world.scene, out)
    for clash in (world.hsi, out):
        with pytest.raises(OutputError, match="both an output"):
            predict(world.scene, out, confidence=clash, overwrite=True)
    twins = [write_tif(tmp_path / folder / "a.tif", world.cube) for folder in "pq"]
    with pytest.raises(OutputError, match="another output"):
        predict(Scene.open(twins, world.lidar), tmp_path / "maps")


def test_running_out_of_device_memory_shrinks_the_piece(world, monkeypatch):
    of_stored = Preparation.of_stored

    def small_only(self, sources, scales):
        if next(iter(sources))[0].size > 64 * 64:
            raise torch.OutOfMemoryError
        return of_stored(self, sources, scales)

    on_torch = OnTorch(world.classifier.weights.modules, CPU)
    monkeypatch.setattr(Predictor, "backend", on_torch)
    monkeypatch.setattr(Preparation, "of_stored", small_only)
    np.testing.assert_array_equal(world.classifier.predict(world.scene), world.expected)


def test_polygons_get_a_class_and_keep_their_columns(world, tmp_path):
    shapes = write_vector(
        tmp_path / "p.gpkg",
        [box(2, 2, 9, 9), box(14, 26, 9, 9), box(-50, 0, 2, 2)],
        name=["a", "b", "c"],
    )
    world.classifier.predict(world.scene, polygons=shapes, polygons_out=tmp_path / "out.gpkg")
    meta, _, _, columns = pyogrio.raw.read(tmp_path / "out.gpkg")
    table = dict(zip(meta["fields"], map(list, columns), strict=True))
    assert table["class"] == [str(world.truth[5, 5]), str(world.truth[18, 30]), None]
    assert (table["name"], table["pixels"]) == (["a", "b", "c"], [81, 81, 0])
    assert min(table["confidence"][:2]) > 0.8


def test_xarray_in_and_out(world):
    scene = Scene.open(*(rioxarray.open_rasterio(path) for path in (world.hsi, world.lidar)))
    array = world.classifier.predict(scene).to_xarray()
    np.testing.assert_array_equal(array, world.expected)
    assert (array.rio.transform(), array.rio.crs) == (TRANSFORM, CRS)
    assert evaluate(array, world.labels).overall_accuracy > 0.98


@pytest.mark.parametrize("name", ["qie", "coupled-cnn", "qie-paper"])
def test_onnx_runtime_agrees_with_predict(world, tmp_path, name):
    small = {"dim": 16, "depths": (1, 1, 1, 1), "batch_size": 16} if name == "qie-paper" else {}
    classifier = (
        world.classifier
        if name == "qie"
        else train(world.scene, world.labels, model=name, max_steps=10, **small)
    )
    session = onnxruntime.InferenceSession(classifier.export(tmp_path / "m.onnx"))
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert [entry["code"] for entry in metadata["classes"]] == [1, 2, 3]
    assert b"qiemamba/models" not in (tmp_path / "m.onnx").read_bytes()
    pad = ((0, 0), (0, 0), *[(metadata["halo"],) * 2] * 2)
    for rows, cols in ((21, 30), (15, 9)):
        sources = {"hsi": world.cube[:, :rows, :cols], "lidar": world.heights[None, :rows, :cols]}
        feed = {k: np.pad(v[None], pad, "symmetric").astype("float32") for k, v in sources.items()}
        expected = classifier.predict(Scene.open(*sources.values()), probabilities=True)
        np.testing.assert_allclose(
            session.run(None, feed)[0][0], expected.read("probabilities"), atol=2e-3
        )
