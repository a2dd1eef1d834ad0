"""Gains are applied only where several known kinds of ground agree on them. All is simulated."""

from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from helpers import DATA, TRANSFORM, needs_data, read, write_tif

from qiemamba import Scene, Watch
from qiemamba.api.simulation import COVERS, SPECIES, WAVELENGTH_NM
from qiemamba.errors import InputError
from qiemamba.scene.agreement import Doubt, examine
from qiemamba.scene.flight_sample import FlightSample
from qiemamba.scene.matching import fitted_gains

KINDS = {name: spectrum for name, (spectrum, _) in (COVERS | SPECIES).items()}
WOOD, TOWN = ("Grass", "Oak", "Birch", "Pine"), ("Grass", "Oak", "Road", "Soil")
ALONG = np.linspace(-1, 1, len(WAVELENGTH_NM))
TILT, WAVE = 1 + 0.15 * ALONG, 1 + 0.12 * np.sin(4 * ALONG)
RAGGED = np.random.default_rng(0).uniform(0.85, 1.15, len(ALONG))
BROWNING = np.interp(WAVELENGTH_NM, (690, 730), (1.25, 0.75))
KINDS |= {f"Brown {name}": KINDS[name] * BROWNING for name in WOOD}
KINDS["Unseen"] = KINDS["Oak"] * np.interp(WAVELENGTH_NM, (500, 550, 680, 760), (1, 1.3, 1, 1.2))


def ground(*names, pixels=600, seed=1):
    """Spectra of these kinds in turns, each with its own brightness, tilt and noise."""
    random = np.random.default_rng(seed)
    spectra = np.array([KINDS[name] for name in names])[np.arange(pixels) % len(names)]
    own = random.lognormal(0, 0.1, (pixels, 1)) + random.normal(0, 0.03, (pixels, 1)) * ALONG
    return (spectra * own + random.normal(0, 0.003, spectra.shape)).astype("float32")


def reference(names):
    return FlightSample.of(ground(*names, pixels=800, seed=0), np.arange(800) % len(names))


@pytest.fixture(scope="module", params=["with classes", "of format 3"])
def wood(request):
    made = reference(WOOD)
    return made if request.param == "with classes" else replace(made, classes=np.empty(0))


@pytest.mark.parametrize("gains", [TILT, WAVE, RAGGED, 1.5], ids=["tilt", "wave", "ragged", "flat"])
def test_gains_over_mixed_ground_are_found(wood, gains):
    found = examine(ground(*WOOD, "Grass") * gains, wood).gains
    np.testing.assert_allclose(found * gains, 1, rtol=0.05)


@pytest.mark.parametrize("gains", [TILT, 1 / TILT, RAGGED * TILT], ids=["up", "down", "ragged"])
@pytest.mark.parametrize("species", ["Birch", "Oak"])
def test_a_stand_of_one_species_is_left_alone(wood, species, gains):
    assert examine(ground(species) * gains, wood).gains is None


@pytest.mark.parametrize(
    ("names", "doubt"),
    [
        (["Unseen"], Doubt.TOO_UNIFORM),
        (["Brown Oak"], Doubt.TOO_UNIFORM),
        ([f"Brown {name}" for name in WOOD], Doubt.VEGETATION),
        (["Unseen", "Unseen", "Unseen", "Grass"], Doubt.DISAGREEMENT),
        (["Water"], Doubt.NEW_GROUND),
    ],
)
def test_new_and_changed_ground_is_left_alone(wood, names, doubt):
    assert examine(ground(*names), wood) == (None, doubt)


def test_bare_ground_tells_gains_from_browning():
    town = reference(TOWN)
    browned = ground(*["Brown Grass", "Brown Oak"] * 3, "Road", "Soil")
    assert examine(browned, town).doubt
    found = examine(ground(*TOWN) * BROWNING, town).gains
    np.testing.assert_allclose(found * BROWNING, 1, rtol=0.1)


@needs_data
def test_crops_of_a_real_training_flight_are_left_alone():
    cube = read(DATA / "chiapas/2002.tif").astype("float32")
    spectra = cube.reshape(len(cube), -1).T[::31]
    own = FlightSample.of(spectra, np.zeros(len(spectra)))
    for row, col in np.random.default_rng(0).integers(0, 225, (12, 2)):
        crop = cube[:, row : row + 25, col : col + 25]
        assert examine(crop.reshape(len(cube), -1).T, own).gains is None


def side_by_side(folder, *tiles):
    """A scene of these spectra, as files 20 pixels high."""
    left = 0
    for index, spectra in enumerate(tiles):
        cube = spectra.T.reshape(len(ALONG), 20, -1).astype("float32")
        write_tif(folder / f"{index:02}.tif", cube, TRANSFORM @ Affine.translation(left, 0))
        left += cube.shape[2]
    return Scene.open(folder).view


@pytest.mark.parametrize(
    ("spectra", "said"),
    [
        (ground(*WOOD, pixels=200) * RAGGED, "under 500 pixels"),
        (ground("Birch") * RAGGED, "too few known kinds"),
        (ground(*WOOD, pixels=200), None),
        (ground("Birch"), None),
    ],
)
def test_a_cube_that_differs_and_is_left_alone_is_named(tmp_path, spectra, said):
    view = side_by_side(tmp_path, spectra)
    with Watch() as watch:
        assert not fitted_gains(view, reference(WOOD))
    assert len(watch.notes) == bool(said)
    assert all("00.tif" in note and said in note and "--match" in note for note in watch.notes)


def test_a_uniform_file_takes_the_gains_of_the_mixed_one_beside_it(tmp_path):
    view = side_by_side(tmp_path, ground("Birch") * WAVE, ground(*WOOD, pixels=1200) * WAVE)
    found = fitted_gains(view, reference(WOOD))
    np.testing.assert_allclose([found[0] * WAVE, found[1] * WAVE], 1, rtol=0.05)


def test_one_small_file_of_the_training_flight_among_many_gets_no_gains(tmp_path):
    tiles = [ground(*WOOD, pixels=100, seed=seed) * WAVE for seed in range(14)]
    tiles[5] = ground("Oak", pixels=100)
    found = fitted_gains(side_by_side(tmp_path, *tiles), reference(WOOD))
    assert sorted(found) == [tile for tile in range(14) if tile != 5]


def test_maps_of_one_ground_with_different_gains_are_not_chosen_between(world, tmp_path):
    for name, gain in (("first", 1.0), ("second", 1.5)):
        cube = write_tif(tmp_path / f"{name}.tif", (world.cube * gain).astype("float32"))
        world.classifier.predict(Scene.open(cube, world.lidar), tmp_path / f"maps/{name}.tif")
    with pytest.raises(InputError, match=r"first\.tif.*second\.tif"):
        world.classifier.predict(world.scene, match=tmp_path / "maps")
