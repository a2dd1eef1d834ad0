"""How far to trust a pixel's surroundings, judged by the size of the things in the scene.

Surroundings tell much about a pixel in a field, and mislead about one in a back garden. Held-out
labels cannot tell the two apart, since people label the middle of large patches in both. A map made
from each pixel alone can: its classes change slowly among large things, and quickly among small.
"""

import numpy as np

from qiemamba.training.distillation.pixel_sample import PixelSample
from qiemamba.training.distillation.teachers import TrainingSet, density

SMALL_THINGS = 0.6  # a persistence at which surroundings count for nothing
MOST_TRUST = 0.8  # at a persistence of 1


def trust_in_surroundings(training: TrainingSet, sample: PixelSample, has_imagery: bool) -> float:
    """From 0 to `MOST_TRUST`, by a map of the sample that reads each pixel alone."""
    if not has_imagery:  # a height alone cannot tell a roof from a crown, however small they are
        return MOST_TRUST
    mapped = density(training, effort=1, seed=0)(sample.means).argmax(axis=1)
    return float(np.interp(persistence(mapped, sample), [SMALL_THINGS, 1], [0, MOST_TRUST]))


def persistence(mapped: np.ndarray, sample: PixelSample) -> float:
    """How much of the agreement between adjacent pixels is left between pixels two apart.

    `mapped` holds each pixel's class. Agreement is that beyond chance. A sensor's noise lowers both
    alike, and so cancels out.
    """
    chance = np.square(np.bincount(mapped) / len(mapped)).sum()

    def agreement(apart: int) -> float:
        firsts, seconds = np.hstack([sample.neighbours(apart, 0), sample.neighbours(0, apart)])
        return float(np.mean(mapped[firsts] == mapped[seconds]) - chance) if len(firsts) else 0.0

    return agreement(2) / max(agreement(1), 0.01)
