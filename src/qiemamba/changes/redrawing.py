"""The old map redrawn from new imagery: each pixel keeps its class, unless it has changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from qiemamba.changes.clouds import Light
from qiemamba.changes.dates import Dates
from qiemamba.changes.earlier import EARLIER
from qiemamba.changes.transitions import Kinds
from qiemamba.checking.map_reader import GAP, NODATA, MapReader
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.predictor import Predictor
from qiemamba.geo.grid import Grid, Window
from qiemamba.labels.classes import Classes
from qiemamba.mapping.engine import Job
from qiemamba.mapping.predict import predict
from qiemamba.mapping.threads import one_blas_thread
from qiemamba.scene.view import Block


class _State(IntEnum):
    NOT_COMPARED = 0
    SAME = 1
    CHANGED = 2


class _Findings:
    """The tile engine's `Mapper`. Its classes stand for a light, a state and a new class at once.

    After the map's own classes come two more: unknown, and too low for any class.
    """

    def __init__(self, dates: Dates, classifier: Classifier, device: str) -> None:
        self.dates, self.min_height = dates, classifier.min_height
        self.predictor = Predictor(classifier, device)
        self.radius = max(self.predictor.radius, dates.comparer.radius)
        self.patchwise, self.key = self.predictor.patchwise, classifier.key
        known = dates.earlier.old_map.classes
        self.among_known, self.low = known.positions_of(classifier.classes), len(known) + 1
        self.shape = len(Light), len(_State), len(known) + 2
        codes = range(1, int(np.prod(self.shape)) + 1)
        self.classes = Classes(tuple(codes), tuple(map(str, codes)), ("#000000",) * len(codes))

    def classify(
        self, block: Block, scales: Mapping[str, float], products: tuple[str, ...]
    ) -> dict[str, np.ndarray]:
        inner = Window(self.radius, self.radius, *block.valid.shape)
        own = self._cropped(block, inner.grown(self.predictor.radius))
        del own[EARLIER]
        mapped = self.predictor.classify(Block(own, block.valid), scales, ())["map"][0]
        mapped = self.among_known[mapped]

        halo = self.dates.comparer.radius
        compared = self.dates.comparer(Block(self._cropped(block, inner.grown(halo)), block.valid))
        judged = self.dates.detector.judge(compared)
        old, light, _, has_evidence, looks_like = (part[halo:-halo, halo:-halo] for part in judged)

        # The model reads a pixel's surroundings, so it misses small patches that their looks show.
        by_looks = has_evidence & ((mapped == old) | (looks_like == self.low - 1))
        new = np.where(by_looks, looks_like, mapped)
        if self.min_height:
            new[block.lidar[0][inner.slices] < self.min_height] = self.low
        state = np.select([old < 0, has_evidence & (new != old)], [0, _State.CHANGED], _State.SAME)
        return {"map": np.ravel_multi_index((light, state, new), self.shape)[None]}

    @staticmethod
    def _cropped(block: Block, window: Window) -> dict[str, np.ndarray]:
        return {name: values[window.slices] for name, values in block.sources.items()}


@dataclass(frozen=True, eq=False)
class Redrawn:
    """Reads the two dates' classes anywhere, from one pass of the tile engine."""

    dates: Dates
    findings: MapReader
    shape: tuple[int, int, int]
    has_heights: bool  # so that the new date can tell its own gaps

    @classmethod
    def of(
        cls, dates: Dates, classifier: Classifier, folder: str, tile_size: int | None, device: str
    ) -> "Redrawn":
        """The findings are kept in files, in a `folder` that must outlast the result."""
        mapper = _Findings(dates, classifier, device)
        with one_blas_thread(needed=True):
            found = predict(Job(mapper, dates.view), {"map": f"{folder}/"}, tile_size=tile_size)
        return cls(dates, MapReader(found), mapper.shape, bool(classifier.min_height))

    @cached_property
    def _tables(self) -> np.ndarray:
        """The light, the state and the new kind of each finding, and then of nodata."""
        tables = np.indices(self.shape, "int16").reshape(3, -1)
        tables[2, tables[2] == self.shape[2] - 1] = GAP
        return np.c_[tables, [Light.USUAL, _State.NOT_COMPARED, NODATA]].astype("int16")

    def _read(self, grid: Grid, tile: int) -> np.ndarray:
        return self.findings.across(grid, tile).clip(-1)

    def __call__(self, grid: Grid, tile: int) -> Kinds:
        state, new = self._tables[1:, self._read(grid, tile)]
        old = self.dates.earlier.kinds(grid).clip(NODATA)
        new = np.where(state == _State.SAME, old, new)
        if not self.has_heights:
            new[(old == GAP) & (new != NODATA)] = GAP
        old[state == _State.NOT_COMPARED] = NODATA
        hidden_before, hidden_after = self._hidden(grid, tile)
        is_cloudy = (hidden_before | hidden_after) & (new != NODATA)
        old[is_cloudy], new[hidden_after] = NODATA, NODATA
        return Kinds(old, new, is_cloudy)

    def _hidden(self, grid: Grid, tile: int) -> list[np.ndarray]:
        clouds = self.dates.clouds
        if clouds is None:
            return [np.zeros(grid.shape, bool)] * 2
        wide = grid.window.grown(clouds.halo)
        light = self._tables[0][self._read(grid.part(wide), tile)]
        return [hidden[grid.window.within(wide)] for hidden in clouds.hidden(light)]
