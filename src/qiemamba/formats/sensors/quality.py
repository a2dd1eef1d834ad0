"""Pixels that a product's own flags rule out."""

from dataclasses import dataclass, replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Store
from qiemamba.progress import note

COUNT_SIDE = 1024


@dataclass(frozen=True)
class Flag:
    """A mask that is 0 where any of a layer's `bands` holds `code`; or, with `every`, all do."""

    layer: Store
    code: int = 1
    bands: tuple[int, ...] = (0,)
    every: bool = False

    def read(self, window: Window) -> np.ndarray:
        flagged = self.layer.read(window)[list(self.bands)] == self.code
        combine = np.all if self.every else np.any
        return ~combine(flagged, axis=0, keepdims=True)


def without(raster: Raster, layer: Raster, flag: Flag, what: str) -> Raster:
    """The raster, with the pixels that `layer` flags masked and counted."""
    if layer.stored.shape != raster.stored.shape or layer.count <= max(flag.bands):
        raise InputError(
            f"{layer.name} has {layer.count} bands of {layer.stored.shape}, so it is not the "
            f"quality layer of {raster.name}, which has {raster.stored.shape}. "
            "Move it away, or add #clouds=keep."
        )
    raster = replace(raster, files=tuple(dict.fromkeys([*raster.files, *layer.files])))
    windows = raster.stored.window.pieces(COUNT_SIDE, COUNT_SIDE)
    count = sum(np.count_nonzero(~flag.read(window)) for window in windows)
    if not count:
        return raster
    name = raster.name.rpartition("/")[2]
    note(f"Masked {count:,} pixels that {name} flags as {what}. To map them, add #clouds=keep.")
    return replace(raster, masks=(*raster.masks, flag))
