"""The old map redrawn from new imagery: each pixel keeps its class, unless it has changed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from qiemamba.changes.clouds import Light
from qiemamba.changes.dates import Dates
from qiemamba.changes.earlier import EARLIER
from qiemamba.changes.transitions import Kinds, numbered_classes
from qiemamba.checking.map_reader import GAP, NODATA, MapReader
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.predictor import Predictor
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.mapping.engine import Job
from qiemamba.mapping.predict import predict
from qiemamba.mapping.writing.targets import ClassTarget, MapTarget
from qiemamba.scene.view import Block


class _Outcome(IntEnum):
    NOT_COMPARED = 0
    SAME = 1
    CHANGED = 2


class _ChangeMapper:
    """The tile engine's `Mapper`. Its classes stand for a light, a state and a new class at once.

    After the map's own classes come two more: unknown, and too low for any class.
    """

    def __init__(self, dates: Dates, classifier: Classifier, device: str) -> None:
        self.dates, self.min_height = dates, classifier.min_height
        self.predictor = Predictor(classifier, device)
        self.radius = max(self.predictor.radius, dates.comparer.radius)
        self.patchwise, self.key = self.predictor.patchwise, classifier.key
        self.known = dates.earlier.old_map.classes
        self.low = len(self.known) + 1
        self.shape = len(Light), len(_Outcome), len(self.known) + 2
        self.target: MapTarget = ClassTarget(numbered_classes(math.prod(self.shape)))

    def layers(
        self, block: Block, scales: Mapping[str, float], products: tuple[str, ...]
    ) -> dict[str, np.ndarray]:
        inner = Window(self.radius, self.radius, *block.valid.shape)
        own = self._cropped(block, inner.grown(self.predictor.radius))
        del own[EARLIER]
        scales = {name: scales[name] for name in own}
        codes = self.predictor.layers(Block(own, block.valid), scales, ())["map"][0]
        mapped = self.known.positions(codes).clip(0)

        halo = self.dates.comparer.radius
        compared = self.dates.comparer(Block(self._cropped(block, inner.grown(halo)), block.valid))
        judged = self.dates.detector.judge(compared, np.pad(mapped, halo))
        old, light, _, has_evidence, looks_like = (part[halo:-halo, halo:-halo] for part in judged)

        new = np.where(has_evidence, looks_like, mapped)
        if self.min_height:
            new[block.lidar[0][inner.slices] < self.min_height] = self.low
        state = np.where(has_evidence & (new != old), _Outcome.CHANGED, _Outcome.SAME)
        state[old < 0] = _Outcome.NOT_COMPARED
        finding = np.ravel_multi_index((light, state, new), self.shape)
        return {"map": (finding[None] + 1).astype(self.target.classes.dtype)}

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
        mapper = _ChangeMapper(dates, classifier, device)
        numbered = [Tile(str(at), tile.stored) for at, tile in enumerate(dates.view.tiles)]
        job = Job(mapper, replace(dates.view, tiles=numbered))
        found = predict(job, {"map": f"{folder}/"}, tile_size=tile_size)
        return cls(dates, MapReader(found), mapper.shape, bool(classifier.min_height))

    @cached_property
    def _tables(self) -> np.ndarray:
        """The light, the state and the new kind of each finding, and then of nodata."""
        tables = np.indices(self.shape, "int16").reshape(3, -1)
        tables[2, tables[2] == self.shape[2] - 1] = GAP
        return np.c_[tables, [Light.USUAL, _Outcome.NOT_COMPARED, NODATA]].astype("int16")

    def _read(self, grid: Grid, tile: int) -> np.ndarray:
        return self.findings.across(grid, tile).clip(-1)

    def __call__(self, grid: Grid, tile: int) -> Kinds:
        state, new = self._tables[1:].take(self._read(grid, tile), axis=1)
        old = self.dates.earlier.kinds(grid).clip(NODATA)
        hidden_before, hidden_after = self._hidden(grid, tile)
        new = np.where((state == _Outcome.SAME) & ~hidden_before, old, new)
        if not self.has_heights:
            new[(old == GAP) & (new != NODATA)] = GAP
        old[state == _Outcome.NOT_COMPARED] = NODATA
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
