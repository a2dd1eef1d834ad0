"""Removing bands without upsetting a model: they take the values that the others predict.

Zeros, means or shuffled values would leave a step in the spectrum, which a model that whitens its
inputs takes for a strong signal. A regression leaves a spectrum that could be one of the scene's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

RIDGE = 1e-6  # of each band's variance

Step = tuple[Tensor, Tensor]  # a group's bands, and how a surprise in each moves every band


@dataclass(frozen=True, eq=False)
class Filling:
    """Predicts unknown bands from known ones, by a normal distribution of unlabelled spectra."""

    mean: Tensor
    covariance: Tensor

    @classmethod
    def of(cls, spectra: np.ndarray) -> "Filling":
        """From (bands, pixels)."""
        values = torch.from_numpy(spectra).double()
        covariance = torch.atleast_2d(values.cov(correction=0))
        ridge = RIDGE * covariance.diagonal().clamp(min=1e-30)
        return cls(values.mean(dim=1).float(), covariance + ridge.diag())

    def steps(self, groups: Sequence[np.ndarray]) -> list[Step]:
        """The regressions that put these groups back, one after another."""
        unknown, steps = self.covariance, []
        for bands in map(torch.tensor, groups):
            slopes = torch.linalg.solve(unknown[bands][:, bands], unknown[bands])
            unknown = unknown - unknown[:, bands] @ slopes
            steps.append((bands, slopes.float()))
        return steps

    def stages(self, spectra: Tensor, steps: Sequence[Step]) -> Iterator[Tensor]:
        """Spectra (pixels, bands) with no band known, then with each further group.

        Each stage overwrites the last.
        """
        filled = self.mean.repeat(len(spectra), 1)
        yield filled
        for bands, slopes in steps:
            yield filled.addmm_(spectra[:, bands] - filled[:, bands], slopes)
