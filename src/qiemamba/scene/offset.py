"""How far the LiDAR lies from the cube.

At the right shift, fine detail in the spectra explains the most of the fine detail in height.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qiemamba.errors import InputError
from qiemamba.progress import note
from qiemamba.scene.scene import Sampled, Scene

REACH = 7  # the largest shift tried, in pixels
BAND_GROUPS = 12
FEWEST_PIXELS = 1500
LEAST_EXPLAINED = 0.03


@dataclass(frozen=True)
class Offset:
    """Positive where the LiDAR's features lie further down and right, with north up."""

    rows: float = 0.0
    cols: float = 0.0
    clear: bool = False  # large and certain enough to correct

    @property
    def correction(self) -> tuple[int, int]:
        return (round(self.rows), round(self.cols)) if self.clear else (0, 0)


def measure_offset(scene: Scene) -> Offset:
    """Zero for a scene with one source, or one too small or featureless to tell."""
    if not (scene.hsi and scene.lidar) or sum(p.valid.sum() for p in scene.sample) < FEWEST_PIXELS:
        return Offset()
    parts = zip(*(_details(scene, part) for part in scene.sample), strict=True)
    spectra, heights = (np.concatenate(arrays) for arrays in parts)
    explained = _explained(spectra, heights)
    row, col = np.unravel_index(explained.argmax(), explained.shape)
    if explained.max() < LEAST_EXPLAINED or {row, col} & {0, 2 * REACH}:
        return Offset()
    halves = map(_explained, np.array_split(spectra, 2), np.array_split(heights, 2))
    peaks = np.array([np.unravel_index(half.argmax(), half.shape) for half in halves])
    rows = row - REACH + _vertex(explained[row - 1 : row + 2, col])
    cols = col - REACH + _vertex(explained[row, col - 1 : col + 2])
    clear = np.abs(peaks - (row, col)).max() <= 1 and max(abs(rows), abs(cols)) >= 0.75
    return Offset(round(float(rows), 2), round(float(cols), 2), bool(clear))


def aligned(scene: Scene, offset: str | tuple[float, float]) -> Scene:
    """The scene with its LiDAR moved by whole pixels: "auto", "none" or "ROWS,COLS"."""
    if offset == "auto":
        shift = measure_offset(scene).correction
    else:
        shift = (0, 0) if offset == "none" else _parse(offset)
    if any(shift):
        note(f"Corrected a LiDAR offset of {shift[0]} rows and {shift[1]} columns.")
    return scene.changed(offset=shift)


def _parse(offset: str | tuple[float, float]) -> tuple[int, int]:
    try:
        parts = offset.split(",") if isinstance(offset, str) else offset
        rows, cols = (round(float(part)) for part in parts)
        if max(abs(rows), abs(cols)) <= 100:
            return rows, cols
    except (ValueError, OverflowError):
        pass
    raise InputError(f"The offset {offset!r} is not auto, none or ROWS,COLS within 100 pixels.")


def _details(scene: Scene, part: Sampled) -> tuple[np.ndarray, np.ndarray]:
    """Detail at each valid pixel: of its spectrum, and of the height at every shift."""
    picks = np.unique(np.linspace(0, len(part.hsi) - 1, BAND_GROUPS + 2).astype(int)[1:-1])
    bands = np.where(part.valid, np.abs(part.hsi[picks].astype("float32")), 0)
    # Shapes of spectra only: brightness follows the sunlit side of things, not their tops.
    spectra = _detail(bands / bands.sum(axis=0).clip(1e-20), part.valid)
    lidar, valid = scene.read_delivered_lidar(part.tile, part.window.grown(REACH))
    heights = np.where(valid, np.arcsinh(_detail(lidar[:1], valid)[0]), np.nan)
    shifted = sliding_window_view(heights, (2 * REACH + 1,) * 2)[part.valid]
    return spectra[:, part.valid].T, shifted.reshape(len(shifted), -1)


def _detail(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Values less their mean over the valid pixels of a 5x5 window."""
    sums = np.zeros((len(values) + 1, valid.shape[0] + 4, valid.shape[1] + 4), "float32")
    sums[:-1, 2:-2, 2:-2], sums[-1, 2:-2, 2:-2] = values, valid
    for _ in range(2):
        sums = np.add.reduce([sums[:, step : step - 4 or None] for step in range(5)]).swapaxes(1, 2)
    return values - sums[:-1] / sums[-1].clip(1)


def _explained(spectra: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The share of height detail that a regression on the spectra explains, by shift."""
    known = np.isfinite(heights)
    heights, counts = np.where(known, heights, 0), known.sum(axis=0).clip(1)
    covariance = spectra.T @ heights / counts
    precision = np.linalg.pinv(spectra.T @ spectra / len(spectra), 1e-5, hermitian=True)
    variance = np.einsum("ns,ns->s", heights, heights) / counts
    shares = (covariance * (precision @ covariance)).sum(axis=0) / (variance + 1e-6)
    return shares.reshape(2 * REACH + 1, -1)


def _vertex(three: np.ndarray) -> float:
    """Where the parabola through three values peaks, from the middle one."""
    return float((three[0] - three[2]) / (2 * min(three[0] - 2 * three[1] + three[2], -1e-12)))
