"""Means over the windows around each pixel, which `qie`, its teachers and the forest all read."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from qiemamba.models.base import Batch, Sources
from qiemamba.models.parts.layers import box_mean
from qiemamba.models.windows import DESCRIPTOR_RADIUS, MEAN_RADII, inner
from qiemamba.settings import WINDOW_SIDES


def windows_up_to(side: int) -> int:
    """How many of the nested windows are this wide or narrower."""
    return WINDOW_SIDES.index(side) + 1


def window_means(sources: Sources, step: int = 1, windows: int = len(MEAN_RADII)) -> Tensor:
    """Means (batch, rows, cols, radii, channels) of prepared sources padded by `MEAN_REACH`.

    Where the sources hold only every `step`-th pixel, the radii and the padding shrink to match.
    `windows` keeps only so many of the narrowest.
    """
    images = [source.permute(0, 2, 3, 1) for source in sources]
    channels = torch.cat(images, dim=-1) if len(images) > 1 else images[0]
    radii = [radius // step for radius in MEAN_RADII]
    means = [box_mean(inner(channels, radii[-1] - radius), radius) for radius in radii[:windows]]
    return torch.cat(means, dim=-1).unflatten(-1, (windows, -1))


def labelled_means(batches: Iterable[Batch], chosen: np.ndarray | None = None) -> Tensor:
    """Means (pixels, radii, channels) of the labelled pixels of prepared batches, in order.

    `chosen` keeps only some, by their sorted indices among all the labelled pixels.
    """
    found, start = [], 0
    for sources, targets in batches:
        means = window_means(sources)[targets >= 0]
        stop = start + len(means)
        if chosen is not None:
            means = means[chosen[(start <= chosen) & (chosen < stop)] - start]
        found.append(means)
        start = stop
    return torch.cat(found)


def descriptors(sources: Sources, padding: int) -> Tensor:
    """What applicability compares: local means (batch, rows, cols, channels), without padding."""
    reach = min(padding, DESCRIPTOR_RADIUS)
    channels = torch.cat(list(sources), dim=1).permute(0, 2, 3, 1)
    return box_mean(inner(channels, padding - reach), reach)
