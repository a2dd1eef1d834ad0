"""Averaging class probabilities over like neighbours, and not across edges.

It is the last step of a `qie` whose `context` is "smoothing", which earlier releases trained.
"""

import torch
from torch import Tensor

STEPS = (1, 2)  # distances to the neighbours of each round
SMOOTHING_REACH = sum(STEPS)
CUBE_GUIDES, OTHER_GUIDES = 8, 4  # how many of a source's leading channels show its edges


def guide_from(cube: Tensor, *others: Tensor) -> Tensor:
    """The standardised channels that say where the edges are."""
    return torch.cat([cube[:, :CUBE_GUIDES], *(x[:, :OTHER_GUIDES] for x in others)], dim=1)


def smoothed(shares: Tensor, guide: Tensor) -> Tensor:
    """Smooth `shares` by `guide`, both (batch, channels, rows, cols), losing 3 pixels a side.

    Each round mixes a pixel with two neighbours down, then with two across. The pixel weighs 1.
    A neighbour weighs exp(-d), where d is the mean squared difference in `guide`, times the
    Bhattacharyya overlap of their probabilities. So a thin thing that the network is sure of stays.
    """
    for step in STEPS:
        for axis in (2, 3):
            pairs, kept = shares.shape[axis] - step, shares.shape[axis] - 2 * step
            gaps = guide.narrow(axis, step, pairs) - guide.narrow(axis, 0, pairs)
            both = shares.narrow(axis, step, pairs) * shares.narrow(axis, 0, pairs)
            overlap = both.sqrt().sum(dim=1, keepdim=True)
            weights = overlap * gaps.square().mean(dim=1, keepdim=True).neg().exp()
            before, after = (weights.narrow(axis, start, kept) for start in (0, step))
            first, own, last = (shares.narrow(axis, n * step, kept) for n in range(3))
            shares = own.addcmul(before, first).addcmul(after, last) / (1 + before + after)
            guide = guide.narrow(axis, step, kept)
    return shares
