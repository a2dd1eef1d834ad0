"""The one way in for labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qiemamba.console import log
from qiemamba.errors import InputError
from qiemamba.scene.formats.arrays import Expected
from qiemamba.scene.grid import Tile
from qiemamba.scene.label_rasters import raster_labels
from qiemamba.scene.label_vectors import vector_labels
from qiemamba.scene.labels import Labels, class_counts
from qiemamba.scene.opening import PICTURES, RASTERS, open_rasters
from qiemamba.scene.scene import Scene
from qiemamba.scene.source import Source
from qiemamba.scene.vectors import is_vector, read_features

READ_SIDE = 256


def read_labels(
    given: Any, tiles: Sequence[Tile], field: str | None = None, group_field: str | None = None
) -> Labels:
    if isinstance(given, Labels):
        return given
    source = Source.of(given)
    if is_vector(source, RASTERS | PICTURES):
        return vector_labels(read_features(source, tiles), tiles, field, group_field)
    if group_field:
        raise InputError(f"{source} is a raster, which has no columns. Leave out --group-field.")
    return raster_labels(source, tiles)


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
        log.info(
            f"Dropped labels on nodata ({class_counts(labels.classes, labels.target[~valid])})."
        )
    return labels[valid]
