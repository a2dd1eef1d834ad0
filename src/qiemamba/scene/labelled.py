"""Checking labels against a scene: its band axis, its nodata and its heights."""

from typing import Any

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.listing import PICTURES
from qiemamba.formats.opening import RASTERS, open_rasters
from qiemamba.formats.source import Source
from qiemamba.formats.vectors import is_vector
from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import Labels, class_counts
from qiemamba.parallel import side_by_side
from qiemamba.progress import note, track
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import LIDAR, View

READ_SIDE = 256
CHECKED_SIDE = 64  # every band is read, so little should lie between the labels of one window


def settled_by(scene: Scene, labels: Any) -> Scene:
    """The scene, with the band axis of a bare array decided by the shape of its labels."""
    if isinstance(labels, Labels) or not scene.band_axis_guessed:
        return scene
    if is_vector(source := Source.of(labels), RASTERS | PICTURES):
        return scene
    return scene.settled({r.stored.shape for r in open_rasters(source, Expected("labels"))})


def on_data(labels: Labels, view: View) -> Labels:
    """The labels whose pixels have data in every source."""
    valid = np.zeros(len(labels), bool)

    def check(tile: int, window: Window, members: np.ndarray) -> None:
        if block := view.read(tile, window):
            valid[members] = block.valid[labels.places(members, window)]

    windows = list(labels.windows(CHECKED_SIDE))
    list(track(side_by_side(lambda at: check(*at), windows), "Checking labels", len(windows)))
    if not valid.any():
        raise InputError(
            f"Every label of {labels.name} is claimed by two classes or lies on nodata in "
            f"{view.name}, which covers {view.tiles[0].grid}. Check with `qiemamba inspect`."
        )
    if not valid.all():
        note(f"Dropped labels on nodata ({class_counts(labels.classes, labels.target[~valid])}).")
    return labels[valid]


def heights_at(labels: Labels, view: View) -> np.ndarray:
    """The first LiDAR band at each labelled pixel."""
    heights = np.empty(len(labels), "float32")
    for tile, window, members in labels.windows(READ_SIDE):
        lidar, _ = view.read_source(LIDAR, tile, window)
        heights[members] = lidar[0][labels.places(members, window)]
    return heights
