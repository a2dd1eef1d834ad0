"""`change --after`: two finished maps."""

import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import TRANSFORM, write_tif
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import qiemamba
from qiemamba import InputError
from qiemamba.changes import transitions
from qiemamba.labels.classes import Classes


def write_map(path, codes, names=(), transform=TRANSFORM, **tags):
    write_tif(path, np.array(codes, "uint8"), transform, nodata=0)
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, **{f"CLASS_{code}": name for code, name in enumerate(names, 1)})
        file.update_tags(**tags)
    return path


def test_classes_match_by_name_on_the_later_grid(tmp_path):
    old = write_map(tmp_path / "a.tif", [[1, 2]], ["Forest", "Grass"], TRANSFORM @ Affine.scale(2))
    codes = [[2, 1, 1, 1, 1], [2, 0, 3, 1, 1]]
    new = write_map(tmp_path / "b.tif", codes, ["grass", "Forest", "Water"])
    found = qiemamba.change(old, tmp_path / "c.tif", after=new, report=tmp_path / "page.html")
    assert found.classes.names == ("No change", "Forest to Grass", "Grass to Water")
    assert found.read().tolist() == [[1, 2, 1, 1, 0], [1, 0, 3, 1, 0]]
    assert found.changed_share == pytest.approx(2 / 7)
    assert "each 85.7% right could differ this much" in (tmp_path / "page.html").read_text("utf-8")


def test_a_class_named_unknown_is_told_from_ground_of_no_class():
    classes = Classes.from_names(["Forest", "Unknown"])
    legend, _ = transitions.change_legend(classes, np.array([[5, 1, 1], [0, 5, 0]]))
    assert legend.names == ("No change", "Forest to Unknown", "Forest to no class")


def test_the_maps_own_scores_bound_what_their_errors_could_make(tmp_path):
    codes = np.tile([1, 2], (10, 5))
    maps = [
        write_map(tmp_path / f"{score}.tif", own, RUN_SCORE=json.dumps({"overall_accuracy": score}))
        for score, own in ((0.9, codes), (0.95, np.where(np.arange(10) < 3, 3, codes)))
    ]
    found = qiemamba.change(maps[0], after=maps[1])
    assert found.data["errors"]["could_differ"] == pytest.approx(0.15)
    assert "15.0% of the ground differ: 50% of this difference" in found.summary()


@pytest.mark.parametrize("merged_first", [True, False])
def test_merging_classes_with_finish_is_no_change(tmp_path, merged_first):
    fine = write_map(tmp_path / "a.tif", [[1, 2, 3]], ["Oak", "Pine", "Grass"])
    (tmp_path / "legend.csv").write_text("class,name\nOak,Tree\nPine,Tree\n")
    maps = [fine, qiemamba.finish(fine, tmp_path / "b.tif", legend=tmp_path / "legend.csv")]
    first, second = maps[::-1] if merged_first else maps
    assert qiemamba.change(first, after=second).changed_share == 0


def test_maps_that_number_their_classes_differently_or_share_no_pixel_stop(tmp_path):
    codes = np.tile([1, 2, 3], (10, 3))
    old = write_map(tmp_path / "a.tif", codes * (np.arange(9) < 6), ["Oak", "Pine", "Ash"])
    with pytest.raises(InputError, match="number their classes differently"):
        qiemamba.change(old, after=write_map(tmp_path / "b.tif", codes % 3 + 1))
    with pytest.raises(InputError, match="no pixel where both"):
        qiemamba.change(old, after=write_map(tmp_path / "c.tif", codes * (np.arange(9) >= 6)))


@given(seed=st.integers(0, 999), least=st.integers(2, 30))
def test_just_the_small_patches_are_dropped_whatever_the_blocks(tmp_path_factory, seed, least):
    folder, random = tmp_path_factory.mktemp("sieve"), np.random.default_rng(seed)
    old = random.integers(1, 4, (30, 50))
    new = np.where(random.random(old.shape) < 0.45, old % 3 + 1, old)
    maps = [write_map(folder / f"{at}.tif", codes) for at, codes in enumerate((old, new))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transitions, "READ_SIDE", 23)
        found = qiemamba.change(maps[0], after=maps[1], min_area=least - 0.5)
    patches, _ = ndimage.label(old != new)
    is_kept = (patches > 0) & (np.bincount(patches.ravel())[patches] >= least)
    assert ((found.read() > 1) == is_kept).all()
    assert found.from_to.pixels.trace() == (~is_kept).sum()
