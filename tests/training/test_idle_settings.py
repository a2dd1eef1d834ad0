"""Every command that trains refuses a setting for which the scene or the labels have no use."""

import pytest
from helpers import write_tif

from qiemamba import InputError, Scene, Watch, compare, reproduce, train, tune


@pytest.mark.parametrize("function", [train, compare, tune, reproduce])
@pytest.mark.parametrize(
    ("source", "setting", "message"),
    [
        ("hsi", {"label_field": "cover"}, "--label-field cover would have no effect"),
        ("hsi", {"heights": "surface"}, "--heights surface would have no effect"),
        ("hsi", {"height_steps": 4}, "height_steps would have no effect"),
        ("lidar", {"components": 4}, "components would have no effect"),
    ],
)
def test_an_idle_setting_is_refused(world, function, source, setting, message):
    with pytest.raises(InputError, match=message):
        function(Scene.open(**{source: getattr(world, source)}), world.labels, **setting)


def test_reproduce_takes_folds_in_place_of_its_random_split(world):
    results = reproduce(world.scene, world.labels, ["table-1"], folds=2, model="qie")
    assert "spatial blocks in 2 folds" in results.facts["Split"]


def test_adapting_lists_the_classes_that_it_drops(world, tmp_path):
    labels = write_tif(tmp_path / "two.tif", world.truth * (world.truth != 2))
    with Watch() as watch:
        train(world.scene, labels, start_from=world.run, split="none", max_steps=2)
    assert "Left out classes of the first model that have no labels here: 2." in watch.notes
