"""`train --from`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT, box, simulated, write_vector

from qiemamba import Scene, evaluate, load, train

GENTLY = {"split": "none", "max_steps": 1, "learning_rate": 1e-9}


def test_a_model_adapts_to_a_new_class_list(world, tmp_path):
    labels = np.array([0, 1, 1, 3])[world.truth] * (np.arange(96) < 48)
    train(
        world.scene,
        labels,
        start_from=world.run,
        split="none",
        max_steps=1,
        learning_rate=1e-9,
        out=tmp_path,
    )
    mapped = load(tmp_path).predict(world.scene).read()
    assert set(mapped.ravel()) == {1, 3}
    assert np.mean((mapped == world.truth)[np.isin(world.truth, (1, 3))]) > 0.98


def test_adapting_with_a_few_labels_keeps_what_was_learned(world):
    few = np.zeros_like(world.truth)
    for code in (1, 2, 3):
        few.flat[np.flatnonzero(world.truth == code)[0]] = code
    adapted = train(world.scene, few, start_from=world.run, split="none", max_steps=100)
    assert adapted.settings.learning_rate == 0.002
    assert evaluate(adapted.predict(world.scene), world.truth).overall_accuracy > 0.95


def test_old_classes_keep_their_codes_and_their_column(world, tmp_path):
    corners = [(row, col) for row in range(2, 72, 12) for col in range(2, 96, 12)]
    names = [["Oak", "Pine", "Yew"][world.truth[corner] - 1] for corner in corners]
    shapes, sites = [box(*corner, 9, 9) for corner in corners], ["a", "b"] * 24
    old = write_vector(tmp_path / "a.gpkg", shapes, kind=names, site=sites)
    new = write_vector(tmp_path / "b.gpkg", shapes, kind=["Ash", *names[1:]], site=sites)
    first = train(world.scene, old, label_field="kind", split="none", max_steps=1)
    adapted = train(world.scene, new, start_from=first, **GENTLY)
    assert adapted.classes.names == ("Oak", "Pine", "Yew", "Ash")
    assert (adapted.classes.codes, adapted.settings.label_field) == ((1, 2, 3, 4), "kind")


@pytest.mark.parametrize("name", ["qie", "cnn1d", "coupled-cnn"])
def test_what_was_learned_of_a_class_follows_it(name):
    cube, heights, truth = simulated(24, 36)
    scene, options = Scene.open(cube, heights), {"batch_size": 4, "split": "none", "max_steps": 1}
    first = train(scene, truth * 2, model=name, **options)
    codes = np.array([0, 1, 4, 6])[truth]
    codes[2, 2] = 3
    adapted = train(scene, codes, start_from=first, **options | GENTLY)
    before, after = (
        [layer for layer in run.model.modules() if isinstance(layer, torch.nn.Linear)][-1].weight
        for run in (first, adapted)
    )
    assert adapted.classes.codes == (1, 3, 4, 6)
    torch.testing.assert_close(after[2:], before[1:])


def test_ground_that_the_first_model_learned_is_not_scored(world):
    left = np.arange(96) < 24
    first = train(world.scene, world.truth * left, split="none", max_steps=1)
    adapted = train(world.scene, world.truth, start_from=first, max_steps=1)
    beyond_the_buffer = (world.truth[:, 24 + 14 :] > 0).sum()
    assert 0.7 * beyond_the_buffer < adapted.metrics.pixels <= beyond_the_buffer
    again = train(world.scene, world.truth, start_from=adapted, max_steps=1)
    assert again.metrics.overall_accuracy is None and again.calibration == adapted.calibration


def test_a_model_that_does_not_say_what_it_learned_gives_no_score(world):
    unplaced = replace(world.classifier, learned_on=None)
    adapted = train(world.scene, world.labels, start_from=unplaced, max_steps=1)
    assert adapted.metrics.overall_accuracy is None and "first model" in adapted.metrics.unscored


def test_a_model_of_format_3_adapts():
    old = ROOT / "tests/format-1"
    scene, run = Scene.open(old / "hsi.tif", old / "chm.tif"), ROOT / "tests/format-3/run"
    adapted = train(scene, old / "labels.tif", start_from=run, **GENTLY)
    torch.testing.assert_close(adapted.model.head.out.weight, load(run).model.head.out.weight)


class HeadsApart(torch.nn.Module):
    """Its hidden width, and its number of layers, follow the classes."""

    def __init__(self, bands, lidar_bands, classes):
        super().__init__()
        self.hidden = torch.nn.Linear(bands, 4 * classes)
        self.heads = torch.nn.ModuleList(torch.nn.Linear(4 * classes, 1) for _ in range(classes))

    def forward(self, hsi, lidar):
        return torch.cat([head(self.hidden(hsi.flatten(1))) for head in self.heads], dim=1)


def test_a_network_whose_shape_follows_its_classes_keeps_the_weights_that_fit(world):
    first = train(world.scene, world.labels, model=HeadsApart, split="none", max_steps=3)
    again = train(world.scene, world.labels, start_from=first, **GENTLY)
    torch.testing.assert_close(again.model.state_dict(), first.model.state_dict())
    fewer = train(world.scene, world.truth * (world.truth != 2), start_from=first, **GENTLY)
    assert fewer.classes.codes == (1, 3)
