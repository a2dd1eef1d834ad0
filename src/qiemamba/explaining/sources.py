"""Whether a source helps: fits with and without it, on the same splits and with the same seed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiemamba.assessment.intervals import block_intervals
from qiemamba.assessment.metrics import Metrics
from qiemamba.geo.grid import Grid
from qiemamba.geo.layer import Pixels
from qiemamba.models.declaration import Shape
from qiemamba.scene.regridding import SourceReader
from qiemamba.scene.view import HSI, LIDAR
from qiemamba.training.fitter import Fitter
from qiemamba.training.protocol.cross_validation import HeldOut
from qiemamba.training.protocol.scoring import bootstrap_blocks, held_out

SCORES = ("overall_accuracy", "average_accuracy")


def not_measured(name: str, why: str) -> dict[str, Any]:
    return {"name": name, "verdict": why, "blocks": 0} | dict.fromkeys(SCORES)


def benefit(name: str, fitter: Fitter, with_all: Sequence[HeldOut]) -> dict[str, Any]:
    """What the source adds to all the others. `with_all` are `fitter`'s own fits."""
    lacking = _without(name, fitter)
    splits = [fit.split for fit in with_all]
    without = HeldOut.of_each(lacking, splits, f"Fitting without {name}")
    test, blocks = held_out(splits), bootstrap_blocks(splits)
    ours, theirs = _mapped(with_all), _mapped(without)
    scores = [Metrics.of(test.target, mapped, test.classes) for mapped in (ours, theirs)]
    intervals = block_intervals(test.target, ours, blocks, other=theirs) or {}
    found = {
        key: {
            "with": scores[0][key],
            "without": scores[1][key],
            "gain": scores[0][key] - scores[1][key],
            "interval": intervals.get(key),
        }
        for key in SCORES
    }
    return {"name": name, "verdict": _verdict(intervals), "blocks": int(blocks.max()) + 1} | found


@dataclass(frozen=True, kw_only=True)
class _Blank(SourceReader):
    """A stand-in for a source, with as many bands and no information."""

    bands: int

    @property
    def count(self) -> int:
        return self.bands

    def delivered(self, grid: Grid, tile: int) -> Pixels:
        return np.zeros((self.bands, *grid.shape), "float32"), np.ones(grid.shape, bool)


def _without(name: str, fitter: Fitter) -> Fitter:
    """The fitter without one source, on the same tiles. A model that needs it gets it blank."""
    view = fitter.view
    others = {other: reader for other, reader in view.readers.items() if other != name}
    readers = {HSI: SourceReader(), LIDAR: SourceReader()} | others
    shape = Shape([reader.count for reader in readers.values()], classes=2)
    if fitter.declared.objection(shape) or fitter.declared.needs_every_source:
        readers = {**view.readers, name: _Blank(bands=view.counts[name])}
    return replace(fitter, view=replace(view, readers=readers))


def _mapped(fits: Sequence[HeldOut]) -> np.ndarray:
    return np.concatenate([fit.mapped for fit in fits])


def _verdict(intervals: dict[str, list[float]]) -> str:
    if not intervals:
        return "too few blocks to tell"
    if not all(intervals[key] for key in SCORES):
        return "too few classes tested to tell"
    helped = any(intervals[key][0] > 0 for key in SCORES)
    hurt = any(intervals[key][1] < 0 for key in SCORES)
    if helped == hurt:
        return "mixed" if helped else "no clear effect"
    return "helped" if helped else "hurt"
