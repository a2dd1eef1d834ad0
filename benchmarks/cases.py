"""The accuracy yardstick's scenes and splits.

Each case has three test folds, which give the published figures, and three validation folds, on
which design choices are made. No validation fold scores a pixel that its case tests on, except at
Chiapas and Leipzig, which have too few labels for that. The start of a case's name is its scene.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, maximum_filter

from qiemamba import Settings
from qiemamba.geo.indexing import connected_components, indices_by_key
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import Split, block_splits, buffered, random_split
from qiemamba.scene.labelled import on_data
from qiemamba.scene.scene import Scene
from qiemamba.training.distillation.pixel_sample import positions_in
from qiemamba.training.protocol.study import Study

BUFFER = 14
CLICKS_APART = 4
TEST_FOLDS, VALIDATION_FOLDS = (0, 1, 2), (3, 4, 5)
CROWNS, ALL_CROWNS = "idtrees/crowns.gpkg", "idtrees/crowns_all_taxa.gpkg"
PINES = "indian_pines/Indian_pines_corrected.mat"
PINES_TRAIN = "indian_pines/disjoint_train.mat"


def whole_plots(labels, fold, _):
    """Six folds of plots. Plots close enough to share a window stay together."""
    first = labels.tiles[0].grid
    places = [first.footprint(tile.grid) for tile in labels.tiles]
    close = np.array([[bool(a.grown(BUFFER + 1).overlap(b)) for a in places] for b in places])
    cluster = connected_components(len(places), *np.nonzero(close))
    dealt = np.random.default_rng(0).permutation(cluster.max() + 1) % 6
    return buffered(labels, dealt[cluster][labels.tile] == fold, BUFFER)


@cache
def _six_blocks(labels):
    return block_splits(labels, BUFFER, seed=0, folds=6)


def blocks(labels, fold, _):
    return _six_blocks(labels)[fold]


def disjoint(labels, fold, official_test):
    """The published split or, to validate, each training field cut in two."""
    if fold < 3:
        return Split(labels, official_test)
    along = [labels.row, -labels.col, -labels.row][fold - 3]
    cuts = [np.quantile(along[labels.group == g], 0.55) for g in range(labels.group.max() + 1)]
    held = along > np.array(cuts)[labels.group]
    return Split(labels[~held], labels[held])


def ten_a_class(labels, fold, official_test):
    drawn = random_split(labels, fold, per_class=10)
    return Split(drawn.train, official_test) if fold < 3 else drawn


def _own_squares(split, fold):
    """Test folds score the black squares of a chequerboard, and validation folds the white."""
    black = (split.test.row // 6 + split.test.col // 6) % 2 == 0
    return Split(split.train, split.test[black == (fold < 3)])


def twenty_a_class(labels, fold, _):
    return _own_squares(random_split(labels, fold, per_class=20), fold)


def a_fifth(labels, fold, _):
    return _own_squares(random_split(labels, fold, fraction=0.2), fold)


def three_squares(labels, fold, _):
    """As a person would draw them: each class's pixels in three squares of 5 x 5."""
    random, drawn = np.random.default_rng(fold), np.zeros(len(labels), bool)
    for members in indices_by_key(labels.target):
        for centre in labels.position[random.choice(members, 3)]:
            drawn[members] |= np.abs(labels.position[members] - centre).max(axis=1) <= 2
    return _own_squares(Split(labels[drawn], labels[~drawn]), fold)


def one_side(labels, fold, _):
    """Learn on one side of a strip that no window crosses, and score the classes learned."""
    row, col = labels.row, labels.col
    along = [col, -col, row, -row, col, -col][fold]
    beyond = along - np.median(along)
    train, test = labels[beyond < -BUFFER / 2], labels[beyond > BUFFER / 2]
    return _own_squares(Split(train, test[np.isin(test.target, train.target)]), fold)


def fifteen_a_class(labels, fold, _):
    return _own_squares(random_split(labels, fold, per_class=15), fold)


def depth_in_patch(labels) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel is from any that lacks its class, and whether that is a local peak."""
    depths, peaks = np.zeros(len(labels)), np.zeros(len(labels), bool)
    for members in indices_by_key(labels.target):
        at = labels.row[members] + 1, labels.col[members] + 1
        inside = np.zeros((at[0].max() + 2, at[1].max() + 2), bool)
        inside[at] = True
        depth = distance_transform_edt(inside)
        depths[members], peaks[members] = depth[at], (depth == maximum_filter(depth, 3))[at]
    return depths, peaks


def _mid_patch(labels, fold, count, radius):
    """As people click: `count` squares a class, where its patches are widest.

    Each fold scales the depths at random, by 0.5 to 1, and so takes other peaks.
    """
    depths, peaks = depth_in_patch(labels)
    depths *= np.random.default_rng(fold).uniform(0.5, 1, len(labels))
    drawn = np.zeros(len(labels), bool)
    for members in indices_by_key(labels.target):
        free = members[np.lexsort((-depths[members], ~peaks[members]))]
        for _ in range(count):
            if len(free):
                apart = np.abs(labels.position - labels.position[free[0]]).max(axis=1)
                drawn[members] |= apart[members] <= radius
                free = free[apart[free] >= CLICKS_APART]
    return _own_squares(Split(labels[drawn], labels[~drawn]), fold)


def mid_points(labels, fold, _):
    return _mid_patch(labels, fold, count=10, radius=0)


def mid_squares(labels, fold, _):
    return _mid_patch(labels, fold, count=4, radius=1)


def whole_patches(labels, fold, _):
    """Three folds of each class's polygons or points. The validation folds are dealt afresh."""
    random, dealt = np.random.default_rng(fold // 3), np.zeros(len(labels), int)
    for members in indices_by_key(labels.target):
        patches, patch = np.unique(labels.group[members], return_inverse=True)
        dealt[members] = random.permutation(len(patches))[patch] % 3
    return Split(labels[dealt != fold % 3], labels[dealt == fold % 3])


class Case(NamedTuple):
    hsi: str | None
    lidar: str | None
    labels: str
    split: Callable[..., Split]


MUUFL = "muufl/west/hsi.tif", "muufl/west/lidar.tif", "muufl/west/labels.tif"
UNSEEN_GROUND = {
    "idtrees-plots": Case("idtrees/hsi", "idtrees/chm", CROWNS, whole_plots),
    "muufl-sides": Case(*MUUFL, one_side),
    "pines-blocks": Case(PINES, None, "indian_pines/Indian_pines_gt.mat", blocks),
}
BESIDE_THE_LABELS = {
    "muufl-squares": Case(*MUUFL, three_squares),
    "muufl-20-a-class": Case(*MUUFL, twenty_a_class),
    "muufl-a-fifth": Case(*MUUFL, a_fifth),
    "pines-10-a-class": Case(PINES, None, PINES_TRAIN, ten_a_class),
    "pines-disjoint": Case(PINES, None, PINES_TRAIN, disjoint),
}
MAIN_CASES = UNSEEN_GROUND | BESIDE_THE_LABELS
OTHER_INPUTS = {
    "idtrees-points": Case("idtrees/hsi", "idtrees/las", CROWNS, whole_plots),
    "idtrees-31-taxa": Case("idtrees/hsi", "idtrees/chm", ALL_CROWNS, whole_plots),
    "muufl-lidar": Case(None, "muufl/LiDAR.mat", "muufl/gt.mat", blocks),
    "trento-lidar": Case(None, "trento/Italy_lidar.mat", "trento/allgrd.mat", blocks),
}
WALL_TO_WALL = {  # scenes whose reference has edges and areas
    "muufl": MUUFL,
    "pines": (PINES, None, "indian_pines/Indian_pines_gt.mat"),
    "berlin-4band": ("berlin/4band.tif", None, "berlin/4band_labels.tif"),
    "berlin-hymap": ("berlin/hymap.tif", None, "berlin/hymap_labels.tif"),
    "berlin-enmap": ("berlin/enmap.tif", None, "berlin/enmap_labels.tif"),
    "slovenia": ("slovenia/date_2.tif", None, "slovenia/labels.tif"),
}
MID_PATCH = {
    f"{scene}-mid-{shape}": Case(*files, split)
    for scene, files in WALL_TO_WALL.items()
    for shape, split in (("points", mid_points), ("squares", mid_squares))
}
FEW_LABELS = {
    f"{scene}-15-a-class": Case(*files, fifteen_a_class)
    for scene, files in WALL_TO_WALL.items()
    if scene not in ("muufl", "pines")
} | {
    "chiapas-1999": Case("chiapas/1999.tif", None, "chiapas/labels.tif", whole_patches),
    "chiapas-2002": Case("chiapas/2002.tif", None, "chiapas/labels.tif", whole_patches),
    "leipzig-points": Case("leipzig/image.tif", None, "leipzig/labels.tif", whole_patches),
}
CASES = MAIN_CASES | OTHER_INPUTS | MID_PATCH | FEW_LABELS


@cache
def _opened(data: Path, name: str):
    *paths, labels, _ = CASES[name]
    scene = Scene.open(*(path and data / path for path in paths))
    known = on_data(read_labels(data / labels, scene.tiles, "taxon"), scene).present()
    official_test = None
    if labels == PINES_TRAIN:
        official_test = read_labels(data / "indian_pines/disjoint_test.mat", scene.tiles)
    return scene, known, official_test


def case(data: Path, name: str, fold: int) -> tuple[Scene, Split]:
    scene, labels, official_test = _opened(data, name)
    return scene, CASES[name].split(labels, fold, official_test)


def keeps_test_unseen(name: str) -> bool:
    """Whether test ground far from any label is left out of distillation, as for a run's score.

    The other cases score the map that a user is given, which is distilled on the whole scene.
    """
    return name not in MID_PATCH | FEW_LABELS


def at_edges(data: Path, name: str, test: Labels) -> np.ndarray:
    """Whether each test pixel shares a side with one that the reference does not give its class."""
    _, reference, _ = _opened(data, name)
    return depth_in_patch(reference)[0][positions_in(reference, test)] <= 1


@cache
def study(data: Path, name: str, fold: int) -> Study:
    """The fold as `train` would take it. IDTReeS keeps only its canopy of 2 m or more."""
    scene, split = case(data, name, fold)
    height = 2.0 if name.startswith("idtrees") else 0.0
    return Study.of(scene, split.train, split.test, Settings.of(min_height=height))
