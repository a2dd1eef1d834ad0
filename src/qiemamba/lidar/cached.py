"""Rasterised points, kept in the cache."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from qiemamba.cache import cached_folder, digest, stamp
from qiemamba.geo.grid import Window
from qiemamba.lidar.blocks import BlockRaster, Key
from qiemamba.lidar.rasterise import BANDS, Rasterised, Rasteriser, Request, counts_in
from qiemamba.lidar.structure import RECIPE

LAYOUT = 5  # of an entry; changes with whatever would make an old one wrong
OUTCOME_FILE = "outcome.json"

Product = Literal["features", "counts"]


@dataclass(frozen=True)
class _StampedRaster(BlockRaster):
    """Raises OSError for a block that is no longer as it was."""

    stamps: Mapping[Key, object] = field(default_factory=dict)

    @classmethod
    def of(cls, raster: BlockRaster, keys: Iterable[Key]) -> "_StampedRaster":
        return cls(**vars(raster), stamps={key: stamp(raster.path(key)) for key in keys})

    def has(self, key: Key) -> bool:
        if key in self.stamps and stamp(self.path(key)) != self.stamps[key]:
            raise OSError(f"{self.path(key)} has changed")
        return key in self.stamps


class Entry:
    """The cached features for one request. A damaged entry is rebuilt, even during a call."""

    def __init__(self, request: Request) -> None:
        self.request, self.key = request, digest(RECIPE, LAYOUT, request)
        self._open()

    def __repr__(self) -> str:
        return f"Entry({self.key})"

    def read(self, window: Window, product: Product) -> np.ndarray:
        try:
            return self._products[product].read(window)
        except OSError:
            self._open()
            return self._products[product].read(window)

    def _open(self) -> None:
        folder = cached_folder("clouds", self.key, self._build)
        keys, extents, estimated, strays = json.loads((folder / OUTCOME_FILE).read_bytes())
        keys = [Key(*key) for key in keys]
        self.outcome = Rasterised(keys, [at and Window(*at) for at in extents], estimated, strays)
        counts = counts_in(folder)
        self._products = {
            "features": _StampedRaster.of(BlockRaster(folder, len(BANDS)), keys),
            "counts": _StampedRaster.of(counts, filter(counts.has, keys)),
        }

    def _build(self, folder: Path) -> None:
        (folder / OUTCOME_FILE).write_text(json.dumps(Rasteriser(folder, self.request).run()))
        for file in self.request.files:
            file.check_unchanged()


@dataclass(frozen=True)
class Part:
    """The store of one tile: a window of an entry."""

    entry: Entry
    place: Window
    product: Product = "features"

    def read(self, window: Window) -> np.ndarray:
        return self.entry.read(window.moved(self.place.row, self.place.col), self.product)
