"""Ground too low to be any of the classes."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import simulated, write_tif

from qiemamba import Scene, Watch, evaluate, load, train
from qiemamba.errors import InputError
from qiemamba.labels.reading import read_labels
from qiemamba.scene.min_height import chosen_height
from qiemamba.scene.sensor import Sensor

BRIEFLY = {"split": "none", "max_steps": 1}


@pytest.fixture(scope="module")
def wood(tmp_path_factory):
    """Two simulated species, 12 m tall, with a ride cut through them and through their labels."""
    folder, (cube, _, truth) = tmp_path_factory.mktemp("wood"), simulated(36, 48)
    heights = np.tile(np.where(np.arange(48) // 2 == 8, 0.3, 12).astype("float32"), (36, 1))
    labels = np.array([0, 1, 1, 2])[truth]
    scene = Scene.open(write_tif(folder / "a.tif", cube), write_tif(folder / "b.tif", heights))
    with Watch() as watch:
        train(scene, labels, out=folder / "run", **BRIEFLY)
    return SimpleNamespace(**locals())


def test_gaps_are_neither_learned_from_nor_given_a_species(wood, tmp_path):
    classifier, gap = load(wood.folder / "run"), wood.heights < 2
    assert classifier.metrics.train_pixels == (wood.labels[~gap] > 0).sum()
    assert any("grass, soil, roads and water" in note for note in wood.watch.notes)
    mapped = classifier.predict(wood.scene, tmp_path / "m.tif", tile_size=17)
    np.testing.assert_array_equal(mapped.read() == 0, gap)
    assert (mapped.gap_pixels, mapped.nodata_pixels) == (gap.sum(), 0)
    assert evaluate(tmp_path / "m.tif", wood.labels).pixels == classifier.metrics.train_pixels


def test_gaps_are_blank_in_the_other_layers_too(world):
    mapped = world.classifier.predict(world.scene, confidence=True, min_height=2)
    gap = world.heights.squeeze() < 2
    assert 0 < gap.mean() < 1
    np.testing.assert_array_equal(np.isnan(mapped.read("confidence")), gap)


def test_the_height_can_be_overruled(wood):
    predict = load(wood.folder / "run").predict
    assert predict(wood.scene, min_height=0).counts.sum() == 36 * 48
    assert predict(wood.scene, min_height=13).gap_pixels == 36 * 48
    everything = train(wood.scene, wood.labels, min_height=0, **BRIEFLY)
    assert everything.predict(wood.scene).gap_pixels == 0


def test_low_classes_and_surface_models_leave_no_gaps(wood, world):
    assert world.classifier.min_height == 0
    assert train(Scene.open(wood.cube, wood.heights + 300), wood.labels, **BRIEFLY).min_height == 0


def test_without_heights_only_zero_is_accepted(wood):
    scene = Scene.open(wood.cube)
    classifier = train(scene, wood.labels, min_height=0, **BRIEFLY)
    assert classifier.predict(scene, min_height=0).gap_pixels == 0
    for height, message in ((2, "needs LiDAR"), (-1, "from 0 to 120"), (np.nan, "from 0 to 120")):
        with pytest.raises(InputError, match=message):
            classifier.predict(scene, min_height=height)


@pytest.mark.parametrize(
    ("low", "tall", "min_height"),
    [(42, 18, 2), (4, 0, 2), (40, 0, 0), (500, 200, 0)],
    ids=["boxes mostly on gaps", "one sapling", "a stroke of road", "much grass by trees"],
)
def test_only_ground_that_was_meant_turns_the_rule_off(wood, low, tall, min_height):
    labels, heights = 1 + (np.arange(36 * 48) % 2), np.full(36 * 48, 12, "float32")
    labels[: low + tall], heights[:low], heights[-48:], labels[-48:] = 3, 0, 0, 0
    scene = Scene.open(wood.cube, heights.reshape(36, 48))
    known = read_labels(labels.reshape(36, 48), scene.tiles)
    assert chosen_height("auto", known, scene.view, Sensor.of(scene)) == min_height
