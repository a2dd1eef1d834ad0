"""Each crown's class, from the mean of a model's probabilities over its cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qiemamba.assessment.stems import CrownEvidence
from qiemamba.crowns.measures import Columns
from qiemamba.geo.grid import Grid, Window
from qiemamba.geo.layer import MOST_SAMPLES_A_SIDE, Layer
from qiemamba.geo.raster import Raster
from qiemamba.lidar.cells import bounding
from qiemamba.mapping.engine import Job, Task, even_pieces, map_window
from qiemamba.mapping.products import FIXED_POINT, PRODUCTS

SIDE = 256  # pixels classified at once
PROBABILITIES = PRODUCTS["probabilities"]


@dataclass(frozen=True)
class _Predictions:
    """A store whose pixels are classified as they are read."""

    job: Job
    tile: int

    def read(self, window: Window) -> np.ndarray:
        classes = self.job.classes
        layers = map_window(self.job, Task(self.tile, window)).layers
        if "probabilities" in layers:
            return layers["probabilities"]
        shape = len(classes), window.rows, window.cols
        if not layers:
            return np.full(shape, PROBABILITIES.nodata, PROBABILITIES.dtype)
        votes = FIXED_POINT * (layers["map"] == np.reshape(classes.codes, (-1, 1, 1)))
        return np.where(votes.any(axis=0), votes, PROBABILITIES.nodata).astype(PROBABILITIES.dtype)


@dataclass(frozen=True)
class Namer:
    """A model, with what it can honestly say of a crown."""

    job: Job  # it gives probabilities if the model is calibrated
    evidence: CrownEvidence | None

    @cached_property
    def _layer(self) -> Layer:
        rasters = [
            Raster(
                tile.name,
                tile.grid,
                _Predictions(self.job, index),
                len(self.job.classes),
                PROBABILITIES.dtype,
                nodata=PROBABILITIES.nodata,
                scale=PROBABILITIES.scale,
            )
            for index, tile in enumerate(self.job.scene.tiles)
        ]
        return Layer(rasters)

    def species(self, grid: Grid, numbers: np.ndarray, count: int) -> Columns:
        """Each crown's `kind`, a position among the classes or -1, and the `confidence` in it.

        With evidence, `chances` are (crowns, classes). `numbers` marks the cells of `grid` with
        their crowns, from 1 to `count`.
        """
        sums = self._summed_probabilities(grid, numbers, count)
        total = sums.sum(axis=1, keepdims=True)
        has_data, kind = total[:, 0] > 0, sums.argmax(axis=1)
        chances = sums / np.where(total > 0, total, 1)
        if self.evidence:
            chances = self.evidence.chances(chances) * has_data[:, None]
        is_known = has_data & bool(self.job.products)  # a share of votes is no probability
        columns = {
            "kind": np.where(has_data, kind, -1).astype("int16"),
            "confidence": np.where(is_known, chances[np.arange(count), kind], np.nan).round(4),
        }
        return columns | {"chances": chances} if self.evidence else columns

    def _summed_probabilities(self, grid: Grid, numbers: np.ndarray, count: int) -> np.ndarray:
        sums = np.zeros((len(self.job.classes), count + 1))
        pixels_a_cell = (grid.pixel_m or 1) / (self.job.scene.tiles[0].grid.pixel_m or 1)
        side = round(SIDE / np.clip(pixels_a_cell, 1, MOST_SAMPLES_A_SIDE))
        used = bounding(numbers > 0)
        for window in even_pieces(used, side) if used else ():
            crowns = numbers[window.slices].ravel()
            if crowns.any():
                probabilities, _ = self._layer.read_mean(grid.part(window))  # 0 without data
                sums += [np.bincount(crowns, band.ravel(), count + 1) for band in probabilities]
        return sums[:, 1:].T
