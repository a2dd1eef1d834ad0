"""Mapping with `qie` in NumPy: on a processor, nearly as fast as torch, and far sooner to start."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qiemamba.models.graph import Graph, Order
from qiemamba.models.windows import DESCRIPTOR_RADIUS, MEAN_RADII, MEAN_REACH, running_sums
from qiemamba.settings import FEW_BANDS

# Few enough to stay in a processor's cache, and so many that threads seldom wait for Python's lock
VALUES_AT_ONCE = 800_000
PIXELS_AT_ONCE = 15_000


@dataclass(frozen=True, eq=False)
class TracedModel:
    """The graphs of each source's preparation and of the network, with window means between.

    It is a `Backend`. A prepared source is (channels, rows, cols).
    """

    steps: Sequence[Graph]  # of the sources that were not left out
    network: Graph
    windows: int  # how many of the nested windows the network reads

    radius = MEAN_REACH
    patchwise = False
    piece_side = 256

    def prepared(self, sources: Iterable[np.ndarray], scales: Iterable[float]) -> list[np.ndarray]:
        present = [(x, scale) for x, scale in zip(sources, scales, strict=True) if len(x)]
        return [_prepared(step, *source) for step, source in zip(self.steps, present, strict=True)]

    def logits(self, sources: Sequence[np.ndarray], wanted: np.ndarray) -> np.ndarray:
        rows, cols = wanted.shape
        strips = []
        for top, bottom in _spans(rows, wanted.size / PIXELS_AT_ONCE):
            strip = [source[:, top : bottom + 2 * MEAN_REACH] for source in sources]
            logits = self.network(*map(self._window_means, strip))
            strips.append(_as_image(logits, cols, MEAN_REACH))
        return np.concatenate(strips, axis=1)

    def _window_means(self, source: np.ndarray) -> list[np.ndarray]:
        return [_box_means(source, radius, MEAN_REACH).T for radius in MEAN_RADII[: self.windows]]

    def logits_at(
        self, sources: Sequence[np.ndarray], rows: np.ndarray, cols: np.ndarray
    ) -> np.ndarray:
        pixels = rows * sources[0].shape[2] + cols
        means = ([window[pixels] for window in self._window_means(source)] for source in sources)
        return self.network(*means).T

    def descriptors(self, sources: Sequence[np.ndarray], padding: int) -> np.ndarray:
        means = _box_means(np.concatenate(sources), min(padding, DESCRIPTOR_RADIUS), padding)
        return _as_image(means, sources[0].shape[2] - 2 * padding, padding).transpose(1, 2, 0)


def _prepared(step: Graph, source: np.ndarray, scale: float) -> np.ndarray:
    bands, rows, cols = source.shape
    order: Order = "C" if bands > FEW_BANDS else "F"
    channels = []
    for top, bottom in _spans(rows, source.size / VALUES_AT_ONCE):
        pixels = source[:, top:bottom].transpose(1, 2, 0).reshape(-1, bands)
        channels.append(step([pixels], float(scale), order=order))
    return np.concatenate(channels, axis=1).reshape(-1, rows, cols)


def _box_means(image: np.ndarray, radius: int, padding: int) -> np.ndarray:
    """Means (channels, pixels) in reading order, from the first unpadded pixel to the last.

    Taking the rows as one long line is twice as fast. What lands in the padding means nothing.
    """
    side, cols = 2 * radius + 1, image.shape[2]
    line, unused = image.reshape(len(image), -1), (padding - radius) * (cols + 1)
    line = line[:, unused : line.shape[1] - unused]
    if not radius:
        return line
    sums = running_sums(running_sums(line, side, axis=1, step=cols), side, axis=1)
    sums *= 1 / side**2
    return sums


def _as_image(line: np.ndarray, cols: int, padding: int) -> np.ndarray:
    """(channels, rows, cols) without the padding, from pixels in the order of `_box_means`."""
    return np.lib.stride_tricks.sliding_window_view(line, cols, axis=1)[:, :: cols + 2 * padding]


def _spans(length: int, count: float) -> Iterable[tuple[int, int]]:
    """The starts and stops of about `count` equal parts of `length`."""
    return pairwise([*range(0, length, -(-length // max(round(count), 1))), length])
