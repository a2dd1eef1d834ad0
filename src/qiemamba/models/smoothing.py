"""Averaging class probabilities over like neighbours, and not across edges."""

import torch
from torch import Tensor

STEPS = (1, 2)  # distances to the neighbours of each round, which together reach 3 pixels
GUIDE_CHANNELS = (8, 4)  # the leading ones of the cube and of the LiDAR


def guide_from(hsi: Tensor, lidar: Tensor) -> Tensor:
    """The standardised channels that say where the edges are."""
    return torch.cat([hsi[:, : GUIDE_CHANNELS[0]], lidar[:, : GUIDE_CHANNELS[1]]], dim=1)


def smoothed(values: Tensor, guide: Tensor) -> Tensor:
    """Both are (batch, channels, rows, cols). The result is 3 pixels smaller on each side.

    Each round mixes a pixel with two neighbours down, then with two across. A neighbour weighs
    exp(-d), where d is the mean squared difference in `guide`, and the pixel itself weighs 1.
    """
    for step in STEPS:
        for axis in (2, 3):
            pairs, kept = values.shape[axis] - step, values.shape[axis] - 2 * step
            gaps = guide.narrow(axis, step, pairs) - guide.narrow(axis, 0, pairs)
            weights = gaps.square().mean(dim=1, keepdim=True).neg().exp()
            before, after = (weights.narrow(axis, start, kept) for start in (0, step))
            first, own, last = (values.narrow(axis, n * step, kept) for n in range(3))
            values = own.addcmul(before, first).addcmul(after, last) / (1 + before + after)
            guide = guide.narrow(axis, step, kept)
    return values
