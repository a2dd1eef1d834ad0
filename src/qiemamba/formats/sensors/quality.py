"""Pixels that a product's own flags rule out."""

from dataclasses import dataclass, replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.source import Source
from qiemamba.formats.stack import stack
from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Store
from qiemamba.progress import note

COUNT_SIDE = 1024


@dataclass(frozen=True)
class Flag:
    """A mask that is 0 where any of a layer's `bands` holds a code; or, with `every`, all do.

    With `bits`, a value that has any of them set is flagged, whatever the `codes`.
    """

    layer: Store
    codes: tuple[int, ...] = (1,)
    bands: tuple[int, ...] = (0,)
    every: bool = False
    bits: int = 0

    def read(self, window: Window) -> np.ndarray:
        values = self.layer.read(window)[list(self.bands)]
        flagged = (values & self.bits) != 0 if self.bits else np.isin(values, self.codes)
        combine = np.all if self.every else np.any
        return ~combine(flagged, axis=0, keepdims=True)


def masks_clouds(source: Source, expected: Expected) -> bool:
    return expected.is_image and source.use("clouds") == "mask"


def without(raster: Raster, layer: Raster, flag: Flag, what: str) -> Raster:
    """The raster, with the pixels that `layer` flags masked and counted."""
    is_coarser = (layer.grid.pixel_m or 0) > 1.01 * (raster.grid.pixel_m or np.inf)
    fits = layer.stored.shape == raster.stored.shape or is_coarser
    if not fits or layer.count <= max(flag.bands):
        raise InputError(
            f"{layer.name} has {layer.count} bands of {layer.stored.shape}, so it is not the "
            f"quality layer of {raster.name}, which has {raster.stored.shape}. "
            "Move it away, or add #clouds=keep."
        )
    raster = replace(raster, files=tuple(dict.fromkeys([*raster.files, *layer.files])))
    windows = layer.stored.window.pieces(COUNT_SIDE, COUNT_SIDE)
    count = sum(int(np.count_nonzero(~flag.read(window))) for window in windows)
    if not count:
        return raster
    mask: Store = flag
    if is_coarser:
        mask = stack([Raster(layer.name, layer.stored, flag, 1, "bool")], layer.name, raster).store
        count = round(
            count * abs(layer.grid.transform.determinant / raster.grid.transform.determinant)
        )
    name = raster.name.rpartition("/")[2]
    note(f"Masked {count:,} pixels that {name} flags as {what}. To map them, add #clouds=keep.")
    return replace(raster, masks=(*raster.masks, mask))
