"""How far one date lies from the other: the shift at which their fine detail agrees best."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

REACH = 24  # the largest shift tried, in pixels
CHANNELS = 4
CLEARLY_BETTER = 1.1  # than no shift, and than any rival
OVER_CHANCE = 25  # times the median shift's strength. Unrelated images reach 10
PEAK_RADIUS = 2  # pixels: shifts further from the best are its rivals


class Registration(NamedTuple):
    shift: tuple[int, int]
    agreement: float  # the dates' first canonical correlation in fine detail, at that shift


def register(squares: Iterable[tuple[np.ndarray, np.ndarray]]) -> Registration:
    """From the later date's features in some squares, and the earlier's with a margin of REACH.

    Each is (features, rows, cols), with NaN for nodata.
    """
    later, earlier = (_whitened(list(map(_detail, date))) for date in zip(*squares, strict=True))
    side, products, pixels = 2 * REACH + 1, 0.0, 0
    for new, old in zip(later, earlier, strict=True):
        shape = old.shape[1:]
        spectra = fft.rfft2(new, shape).conj()[:, None] * fft.rfft2(old)
        products += fft.irfft2(spectra, shape)[..., :side, :side]
        pixels += int(np.count_nonzero(new[0] * old[0, REACH:-REACH, REACH:-REACH]))
    correlations = np.moveaxis(np.asarray(products) / max(pixels, 1), (0, 1), (2, 3))
    strength = np.square(correlations).sum(axis=(2, 3))
    best = np.array(np.unravel_index(strength.argmax(), strength.shape))
    is_rival = np.abs(np.indices(strength.shape).T - best).max(axis=2).T > PEAK_RADIUS
    next_best = max(strength[REACH, REACH], strength[is_rival].max())
    if strength.max() <= max(CLEARLY_BETTER * next_best, OVER_CHANCE * np.median(strength)):
        best[:] = REACH
    rows, cols = (best - REACH).tolist()
    return Registration((rows, cols), float(np.linalg.norm(correlations[*best], 2)))


def _detail(features: np.ndarray) -> np.ndarray:
    """A few channels less their local means, with 0 for nodata. A cloud's edge is tamed."""
    groups = np.array_split(np.arcsinh(features), min(CHANNELS, len(features)))
    values = np.stack([group.mean(axis=0) for group in groups])
    has_data = np.isfinite(values).all(axis=0)
    values[:, ~has_data] = 0
    shares = ndimage.uniform_filter(has_data.astype("float32"), 5).clip(1e-3)
    detail = (values - ndimage.uniform_filter(values, (1, 5, 5)) / shares) * has_data
    return np.tanh(4 * detail)


def _whitened(squares: list[np.ndarray]) -> list[np.ndarray]:
    values = np.concatenate([square[:, square.any(axis=0)] for square in squares], axis=1)
    variances, axes = np.linalg.eigh(values @ values.T / max(values.shape[1], 1))
    whitening = (axes / np.sqrt(variances.clip(0) + 1e-3 * variances.max() + 1e-12)).T
    return [np.tensordot(whitening, square, 1) for square in squares]
