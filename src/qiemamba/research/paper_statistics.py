"""Standard estimators, for quantities that the paper reports without saying how."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def mean_cosine(first: Tensor, second: Tensor) -> float:
    return F.cosine_similarity(first, second, dim=-1).mean().item()


def squared_mmd(first: Tensor, second: Tensor, bandwidth: float | None = None) -> float:
    """The biased estimate of Gretton et al. (2012), with a Gaussian kernel of median bandwidth."""
    both = torch.cat([first, second]).double()
    width = bandwidth or torch.pdist(both).median().clamp(min=1e-12)
    kernel, n = torch.exp(-(torch.cdist(both, both) ** 2) / (2 * width**2)), len(first)
    return (kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()).item()


def gaussian_information(first: Tensor, second: Tensor, components: int = 8) -> float:
    """Mutual information in bits, from the canonical correlations of leading components."""
    bases = [
        torch.linalg.svd((x - x.mean(dim=0)).double(), full_matrices=False).U[:, :components]
        for x in (first, second)
    ]
    correlations = torch.linalg.svdvals(bases[0].T @ bases[1]).clamp(max=1 - 1e-9)
    return -0.5 * torch.log2(1 - correlations**2).sum().item()


def von_neumann_entropy(states: Tensor) -> float:
    """Bits in the even mixture of the rows of `states`, real or complex. One row gives 0."""
    unit = F.normalize(states.to(torch.complex128), dim=-1)
    weights = torch.linalg.svdvals(unit) ** 2 / len(unit)
    return max(torch.special.entr(weights).sum().item() / math.log(2), 0.0)
