"""Clouds that no product flags, and their shadows. Each is known by comparing the two dates.

A cloud is a broad patch that is far bluer and brighter on one date. A shadow is a patch that is
dark only on that date, near a cloud. Aircraft fly below clouds, so fine pixels have none.
"""

from enum import IntEnum

import numpy as np
from scipy import ndimage

FINEST_PIXEL_M = 2.9
LEAST_WIDTH_M, FRINGE_M, SHADOW_REACH_M = 100, 90, 2000
LEAST_BLUE = 0.75  # of the brightest band of the scene's baseline
BRIGHTER, DARKER = 0.5, 0.15  # in log brightness, than on the other date
DARK = -0.3  # in log brightness, against the scene's baseline


class Light(IntEnum):
    USUAL = 0
    BRIGHT_BEFORE = 1
    BRIGHT_AFTER = 2
    DARK_BEFORE = 3
    DARK_AFTER = 4


def lights(dates: list[np.ndarray], baselines: list[np.ndarray]) -> np.ndarray:
    """Each pixel's `Light`, from the two dates' wide bands (bands, rows, cols), after arcsinh."""
    blue, infrared, is_white = [], [], []
    for bands, baseline in zip(dates, baselines, strict=True):
        usual, half = np.arcsinh(baseline), len(bands) // 2
        blue.append(bands[0] - usual[0])
        infrared.append(bands[half:].mean(axis=0) - usual[half:].mean())
        is_white.append((bands[0] > np.arcsinh(LEAST_BLUE * baseline.max())) & (infrared[-1] > 0))
    bluer, lighter = blue[1] - blue[0], infrared[1] - infrared[0]
    found = {
        Light.BRIGHT_BEFORE: is_white[0] & (-bluer > BRIGHTER),
        Light.BRIGHT_AFTER: is_white[1] & (bluer > BRIGHTER),
        Light.DARK_BEFORE: (lighter > DARKER) & (infrared[0] < DARK),
        Light.DARK_AFTER: (-lighter > DARKER) & (infrared[1] < DARK),
    }
    return np.select(list(found.values()), list(found), Light.USUAL)


class Clouds:
    """Finds them among the lights of pixels of one size. It needs a `halo` of pixels."""

    def __init__(self, pixel_m: float) -> None:
        self.width = max(round(LEAST_WIDTH_M / pixel_m), 3)
        self.fringe = max(round(FRINGE_M / pixel_m), 2)
        self.reach = round(SHADOW_REACH_M / pixel_m)
        self.halo = self.width + self.reach + self.fringe + 2

    def hidden(self, light: np.ndarray) -> list[np.ndarray]:
        """The ground that cloud or its shadow hides before, and after."""
        return [
            self._hidden(light == Light.BRIGHT_BEFORE, light == Light.DARK_BEFORE),
            self._hidden(light == Light.BRIGHT_AFTER, light == Light.DARK_AFTER),
        ]

    def _hidden(self, is_bright: np.ndarray, is_dark: np.ndarray) -> np.ndarray:
        cores = ndimage.minimum_filter(is_bright, self.width) if is_bright.any() else is_bright
        if not cores.any():
            return cores
        is_near = ndimage.maximum_filter(cores, 2 * self.reach + 1)
        shadows = ndimage.grey_opening(is_dark, 2)
        return ndimage.maximum_filter(is_near & (is_bright | shadows), 2 * self.fringe + 1)
