"""The few numbers by which two dates are compared: wide bands, and height."""

from dataclasses import dataclass

import numpy as np

from qiemamba.scene.bands import wavelengths_of
from qiemamba.scene.view import HSI, Block, View

WIDE_BANDS = 16
LINEAR_BELOW = 0.25  # of the scene's usual brightness. Darker values are mostly noise
LINEAR_BELOW_M = 2.0
DARK_QUANTILE = 0.25  # which clouds over most of a scene still leave alone


@dataclass(frozen=True, eq=False)
class WideBands:
    """One date's wide bands, the bluest first, and then its height if `has_height`.

    They are to be read through `np.arcsinh`, which makes a change of light or gain a sum.
    """

    averaging: np.ndarray  # (wide bands, bands), from stored values
    baseline: np.ndarray  # (wide bands,): the values of fairly dark ground
    has_height: bool

    @classmethod
    def of(cls, view: View, has_height: bool) -> "WideBands":
        bands, wavelengths = view.counts[HSI], wavelengths_of(view.layers[HSI].rasters[0])
        order = np.argsort(wavelengths) if wavelengths else np.arange(bands)
        averaging = np.zeros((min(WIDE_BANDS, bands), bands))
        for row, members in zip(averaging, np.array_split(order, len(averaging)), strict=True):
            row[members] = 1 / len(members)
        baseline = np.quantile(averaging @ view.sample_of(HSI), DARK_QUANTILE, axis=1)
        unit = LINEAR_BELOW * np.abs(baseline).mean() or 1.0
        averaging *= view.scales[HSI] / unit
        return cls(averaging.astype("float32"), (baseline / unit).astype("float32"), has_height)

    @property
    def bands(self) -> int:
        return len(self.averaging)

    def __len__(self) -> int:
        return self.bands + self.has_height

    def __call__(self, block: Block) -> np.ndarray:
        """(features, rows, cols), with the block's halo."""
        with np.errstate(all="ignore"):  # nodata may hold anything
            lines = block.hsi.swapaxes(0, 1)  # one at a time, so that each stays in the cache
            wide = np.stack([self.averaging @ line.astype("float32") for line in lines], axis=1)
        if not self.has_height:
            return wide
        return np.concatenate([wide, block.lidar[:1].clip(0) / np.float32(LINEAR_BELOW_M)])
