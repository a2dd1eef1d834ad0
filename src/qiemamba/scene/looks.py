"""Which bands make a picture of a source."""

from collections.abc import Sequence

import numpy as np

from qiemamba.geo.layer import Layer
from qiemamba.scene.bands import wavelengths_of
from qiemamba.scene.view import HSI, LIDAR
from qiemamba.settings import FEW_BANDS

TRUE_COLOUR_NM = (640, 550, 465)
INFRARED_RED_GREEN_NM = (850, 660, 550)


def nearest_bands(wavelengths: Sequence[float], wanted_nm: Sequence[float]) -> list[int]:
    return [int(np.abs(np.subtract(wavelengths, nm)).argmin()) for nm in wanted_nm]


def bands_to_show(name: str, layer: Layer) -> list[int]:
    """One band, or three for red, green and blue. Spectra are shown in false colour."""
    if name == LIDAR or (name != HSI and layer.count < 3):
        return [0]
    if name != HSI and layer.count <= FEW_BANDS:
        return [0, 1, 2]
    wavelengths = wavelengths_of(layer.rasters[0])
    if wavelengths and min(wavelengths) < 600 < max(wavelengths):
        return nearest_bands(wavelengths, INFRARED_RED_GREEN_NM)
    # So many bands will reach 2,500 nm, and fewer about 1,000.
    shares = (0.25, 0.14, 0.08) if layer.count > 150 else (0.7, 0.42, 0.25)
    return [int(layer.count * share) for share in shares]
