"""What is remembered of labels keeps them from being scored, and does not give them away."""

from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from helpers import CRS, ROOT, X, Y, simulated, write_tif

from qiemamba import Scene, Settings, load
from qiemamba.classifier import file
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.classes import Classes
from qiemamba.labels.footprint import Footprint, SplitRecipe
from qiemamba.labels.pixels import Labels
from qiemamba.training.protocol.study import Study


def stem(x, y, pixel_m):
    """One field point, in the middle of an image that was cut around it."""
    grid = Grid(
        11, 11, Affine(pixel_m, 0, x - 5 * pixel_m, 0, -pixel_m, y + 5 * pixel_m), CRS, True
    )
    at = np.array([5])
    return Labels("stem", Classes.from_codes([1]), [Tile("plot", grid)], 0 * at, at, at, 0 * at)


def in_the_world(footprint):
    corners = footprint.squares * footprint.side
    return np.round(footprint.grid.xy(*corners.T), 3).tolist(), footprint.side


@pytest.mark.parametrize("pixel_m", [0.125, 1.0])
def test_stems_metres_apart_leave_the_same_footprint(pixel_m):
    stems = [stem(X + step, Y - step, pixel_m) for step in (1, 3, 6)]
    texts = [Footprint.of_selection(own, SplitRecipe("blocks", 0, 7)).text() for own in stems]
    found = [Footprint.all_in(text)[0] for text in texts]
    assert in_the_world(found[0]) == in_the_world(found[1]) == in_the_world(found[2])
    for footprint in found:
        assert footprint.grid.transform.c % 8 == footprint.grid.transform.f % 8 == 0
        assert not footprint.fingerprint and all(footprint.near(own).all() for own in stems)
        assert not footprint.near(stem(X + 9, Y, pixel_m)).any()


def places(labels):
    return set(zip(labels.row.tolist(), labels.col.tolist(), strict=True))


@pytest.mark.parametrize("split", ["blocks", "random"])
def test_a_selection_is_never_scored_and_all_the_rest_can_be(tmp_path, split):
    cube, _, truth = simulated(bands=3)
    transform = Affine(0.5, 0, X + 1.3, 0, -0.5, Y - 2.1)
    scene = Scene.open(write_tif(tmp_path / "hsi.tif", cube, transform))
    settings = Settings.of(split=split)
    study = Study.of(scene, truth, None, settings)
    (outer,) = study.splits(settings, 7)
    text = Footprint.of_selection(outer.train, SplitRecipe.of(settings, 7)).text()
    tuned = replace(settings, selected_on=text)
    assert Footprint.all_in(text)[0].side == 16
    assert places(study.splits(tuned, 7)[0].test) == places(outer.test)

    other_seed = study.splits(replace(tuned, seed=1), 7, 4)
    fewer_labels = replace(study, labels=study.labels[study.labels.row > 3]).splits(tuned, 7, 4)
    assert other_seed and (fewer_labels or split == "random")
    for scored in (*other_seed, *fewer_labels):
        assert not places(scored.test) & places(outer.train)


def test_an_earlier_tuned_run_loses_its_exact_places_and_keeps_its_test(tmp_path, monkeypatch):
    cube, _, truth = simulated(bands=3)
    scene, settings = Scene.open(write_tif(tmp_path / "hsi.tif", cube)), Settings.of(split="random")
    study = Study.of(scene, truth, None, settings)
    (outer,) = study.splits(settings, 7)
    exact = Footprint(scene.tiles[0].grid, 1, outer.train.position).text()

    config = tmp_path / "config.toml"
    config.write_text(f'format_version = 3\nsplit = "random"\nselected_on = "{exact}"\n')
    tuned = Settings.of(config=config)
    assert [footprint.side for footprint in Footprint.all_in(tuned.selected_on)] == [8]
    assert places(study.splits(tuned, 7)[0].test) == places(outer.test)

    saved = file.read(ROOT / "tests/format-3/run/model.safetensors")
    saved.described["settings"]["selected_on"] = exact
    monkeypatch.setattr(file, "FORMAT_VERSION", 3)
    (tmp_path / "old.safetensors").write_bytes(file.encode(saved))
    monkeypatch.undo()
    run = load(tmp_path / "old.safetensors").save(tmp_path / "again")
    for kept in (Settings.of(config=run / "config.toml"), load(run).settings):
        assert [footprint.side for footprint in Footprint.all_in(kept.selected_on)] == [8]
