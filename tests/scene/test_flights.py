"""Another flight: other wavelengths, other gains, and ground that is truly new."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import DATA, ROOT, TRANSFORM, needs_data, read, simulated, write_tif

from qiemamba import Scene, Watch, load, train
from qiemamba.errors import InputError
from qiemamba.labels.reading import read_labels
from qiemamba.scene.bands import Bands
from qiemamba.scene.matching import fitted_gains, reference_of

GAINS = np.random.default_rng(1).uniform(0.7, 1.4, (2, 20, 1, 1))


def flown(cube, gains):
    return (cube * gains).astype("float32")


def gains_in(path):
    with rasterio.open(path) as dataset:
        return json.loads(dataset.tags()["BAND_GAINS"])


def test_the_training_flight_is_left_alone(world, tmp_path):
    for cube, heights in ((world.cube, world.heights), simulated(seed=5)[:2]):
        world.classifier.predict(Scene.open(cube, heights), tmp_path / "m.tif", overwrite=True)
        assert gains_in(tmp_path / "m.tif") is None


def test_planted_gains_are_found_printed_recorded_and_reused(world, tmp_path):
    cube = write_tif(tmp_path / "a.tif", flown(world.cube, GAINS[0]))
    with Watch() as watch:
        mapped = world.classifier.predict(Scene.open(cube, world.lidar), tmp_path / "m.tif")
    np.testing.assert_allclose(gains_in(tmp_path / "m.tif"), 1 / GAINS[0].ravel(), rtol=0.03)
    assert np.mean(mapped.read() == world.expected) > 0.99 and "gains of" in watch.notes[-1]
    assert mapped.unlike_share < 0.2

    corner = Scene.open(write_tif(tmp_path / "b.tif", read(cube)[:, :20, :20]), world.lidar)
    for match, expected in (("auto", None), (tmp_path / "m.tif", gains_in(tmp_path / "m.tif"))):
        world.classifier.predict(corner, tmp_path / "c.tif", match=match, overwrite=True)
        assert gains_in(tmp_path / "c.tif") == expected  # 400 pixels are too few to fit to
    with pytest.raises(InputError, match="records no gains"):
        world.classifier.predict(corner, match=world.labels)


def test_gains_depend_neither_on_the_files_nor_on_the_mask(world, tmp_path):
    cube, mask = flown(world.cube, GAINS[0]), np.zeros((72, 96), "uint8")
    mask[:9, :9] = 1
    for left, right in ((0, 50), (41, 96)):
        place = TRANSFORM @ Affine.translation(left, 0)
        write_tif(tmp_path / f"cubes/{left}.tif", cube[..., left:right], place)
    whole = Scene.open(write_tif(tmp_path / "a.tif", cube), world.lidar)
    world.classifier.predict(whole, tmp_path / "m.tif", mask=mask, tile_size=30)
    world.classifier.predict(Scene.open(tmp_path / "cubes", world.lidar), tmp_path / "maps")
    found = [gains_in(tmp_path / name) for name in ("m.tif", "maps/0.tif", "maps/41.tif")]
    assert found[0] == found[1] == found[2] is not None


@pytest.mark.parametrize("step", [0, 96], ids=["the same ground", "side by side"])
def test_each_flight_gets_its_own_gains(world, tmp_path, step):
    planted = [GAINS[0], np.ones((20, 1, 1)), GAINS[1]]
    for index, gains in enumerate(planted):
        place = TRANSFORM @ Affine.translation(step * index, 0)
        write_tif(tmp_path / f"{index}.tif", flown(world.cube, gains), place)
    found = fitted_gains(Scene.open(tmp_path).view, world.classifier.reference)
    assert list(found) == [0, 2]
    for tile, gains in found.items():
        np.testing.assert_allclose(gains, 1 / planted[tile].ravel(), rtol=0.03)


def test_a_lake_is_not_pulled_toward_the_classes_and_the_map_says_so(world):
    water = 3000 * np.exp(-np.arange(20) / 3)[:, None, None] + np.random.default_rng(0).normal(
        60, 9, world.cube.shape
    )
    lake = world.classifier.predict(Scene.open(water, 0 * world.heights))
    assert lake.unlike_share == 1 and "unreliable" in lake.summary()
    shore = Scene.open(
        flown(np.where(np.arange(96) < 60, water, world.cube), GAINS[0]), world.heights
    )
    mapped = world.classifier.predict(shore, applicability=True)
    assert mapped.read("applicability")[:, :55].all()
    assert np.mean((mapped.read() == world.expected)[:, 68:]) > 0.97


def test_a_model_of_an_earlier_release_is_left_alone():
    old = ROOT / "tests/format-1"
    cube = read(old / "hsi.tif") * np.linspace(0.7, 1.4, len(read(old / "hsi.tif")))[:, None, None]
    scene, predict = Scene.open(cube, read(old / "chm.tif")), load(old / "run").predict
    np.testing.assert_array_equal(predict(scene), predict(scene, match="none"))


def test_adapting_builds_on_the_matched_scene(world):
    scene = Scene.open(flown(world.cube, GAINS[0]), world.heights)
    adapted = train(scene, world.truth, start_from=world.classifier, split="none", max_steps=2)
    for either in (scene, world.scene):
        assert np.mean(adapted.predict(either).read() == world.expected) > 0.97


@pytest.mark.parametrize(
    "offered",
    [np.arange(401.7, 800, 10), np.arange(385, 830, 2.5), np.arange(380, 830, 25.0)[::-1]],
    ids=["another year", "finer", "coarser"],
)
def test_a_cube_is_resampled_to_the_models_wavelengths(tmp_path, offered):
    def spectra(wavelengths):
        return (
            (2 + np.sin(wavelengths / 90))[:, None, None] * np.arange(1, 7).reshape(2, 3)
        ).astype("f4")

    wanted = np.arange(400.0, 800, 10)
    scene = Scene.open(write_tif(tmp_path / "a.tif", spectra(offered), wavelengths=offered))
    view = scene.with_bands({"hsi": Bands(40, tuple(range(40)), tuple(wanted))})
    np.testing.assert_allclose(
        view.read(0, view.tiles[0].grid.window).hsi, spectra(wanted), rtol=0.01
    )


def test_a_band_beside_a_water_window_is_bridged_but_a_missing_stretch_stops(tmp_path):
    wanted = Bands(40, tuple(range(40)), tuple(np.arange(400.0, 800, 10)))
    for missing, accepted in ((2, True), (9, False)):
        offered = np.delete(np.arange(401.7, 800, 10), np.s_[20 : 20 + missing])
        scene = Scene.open(
            write_tif(tmp_path / "a.tif", simulated(4, 5, len(offered))[0], wavelengths=offered)
        )
        if accepted:
            assert scene.with_bands({"hsi": wanted}).counts["hsi"] == 40
        else:
            with pytest.raises(InputError, match="lacks 5 of the 40 bands"):
                scene.with_bands({"hsi": wanted})


@pytest.fixture(scope="module")
def sites():
    def plots(site, first):
        return Scene.open(sorted((DATA / "idtrees/hsi").glob(f"{site}*"))[first::2])

    def reference(scene):
        return reference_of(
            scene.view, read_labels(DATA / "idtrees/crowns.gpkg", scene.tiles, "taxon")
        )

    names = "MLBS", "OSBS"
    return SimpleNamespace(
        references={n: reference(plots(n, 0)) for n in names},
        others={n: plots(n, 1) for n in names},
    )


@needs_data
def test_real_plots_of_the_same_flight_and_of_another_forest_are_left_alone(sites):
    for reference in sites.references.values():
        assert not any(fitted_gains(scene.view, reference) for scene in sites.others.values())


@needs_data
def test_real_years_are_matched_to_each_other():
    years = {year: Scene.open(DATA / f"neon_years/{year}_hsi.tif") for year in (2017, 2018, 2019)}
    for year, scene in years.items():
        reference = reference_of(
            scene.view, read_labels(DATA / f"neon_years/{year}_labels.tif", scene.tiles)
        )
        matched = [
            other
            for other in years
            if fitted_gains(years[other].with_bands(scene.usable_bands), reference)
        ]
        assert {*matched, year} == set(years) and year not in matched
