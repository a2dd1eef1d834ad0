"""The pixels that labelled points lie in, whatever ground they have been made to label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qiemamba.geo.grid import Tile
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels

if TYPE_CHECKING:
    from qiemamba.formats.vectors import Features


def point_pixels(
    features: "Features", targets: np.ndarray, classes: Classes, tiles: Sequence[Tile]
) -> Labels:
    """The pixel of each point that has a class, even if points of other classes share it."""
    is_wanted = features.are_points & (targets >= 0)
    points = replace(features, geometries=np.where(is_wanted, features.geometries, np.array(None)))
    covered = [points.covered(tile.grid) for tile in tiles]
    tile = np.repeat(np.arange(len(covered)), [len(own.feature) for own in covered])
    feature, row, col = np.concatenate(covered, axis=1)
    return Labels(features.name, classes, tiles, tile, row, col, targets[feature], feature)


def as_given(labels: Labels) -> Labels:
    """The labels with each stem's own pixel in the place of the crown that it paired with."""
    features, is_pixel = labels.features, labels.feature_points
    if features is None or is_pixel is None or labels.feature is None:
        return labels
    is_stem = np.pad(features.are_points, (0, len(is_pixel) - len(features))) & ~is_pixel
    of_crowns = is_stem[labels.feature]
    if not of_crowns.any():
        return labels
    targets = np.full(len(features), -1)
    targets[labels.feature[of_crowns]] = labels.target[of_crowns]
    stems = point_pixels(features, targets, labels.classes, labels.tiles)
    return Labels.joined([replace(labels[~of_crowns], piece=None, cut=None), stems])
