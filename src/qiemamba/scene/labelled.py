"""Where labels meet a scene."""

from typing import Any

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.arrays import Expected
from qiemamba.formats.opening import PICTURES, RASTERS, open_rasters
from qiemamba.formats.source import Source
from qiemamba.formats.vectors import is_vector
from qiemamba.labels.pixels import Labels, class_counts
from qiemamba.progress import note
from qiemamba.scene.scene import Scene

READ_SIDE = 256


def settled_by(scene: Scene, labels: Any) -> Scene:
    """The scene, with the band axis of a bare array decided by the shape of its labels."""
    if isinstance(labels, Labels) or not any(cube.band_axis_guessed for cube in scene.cubes):
        return scene
    if is_vector(source := Source.of(labels), RASTERS | PICTURES):
        return scene
    return scene.settled({r.stored.shape for r in open_rasters(source, Expected("labels"))})


def on_data(labels: Labels, scene: Scene) -> Labels:
    """The labels whose pixels have data in every source."""
    valid = np.zeros(len(labels), bool)
    for tile, window, members in labels.windows(READ_SIDE):
        if block := scene.read(tile, window):
            valid[members] = block.valid[labels.places(members, window)]
    if not valid.any():
        raise InputError(
            f"Every label of {labels.name} is claimed by two classes or lies on nodata in "
            f"{scene.name}, which covers {scene.tiles[0].grid}. Check with `qiemamba inspect`."
        )
    if not valid.all():
        note(f"Dropped labels on nodata ({class_counts(labels.classes, labels.target[~valid])}).")
    return labels[valid]
