"""A picture with a palette as a cube: its stored values only number its colours."""

from dataclasses import dataclass, field

import numpy as np

from qiemamba.geo.grid import Window
from qiemamba.geo.raster import Raster
from qiemamba.geo.store import Store


def in_colour(raster: Raster) -> Raster:
    """Red, green and blue. A palette of greys is no more than a way to show measurements."""
    if not raster.colours or raster.dtype != "uint8" or raster.wavelength_nm:
        return raster
    colours = np.zeros((3, 256), "uint8")
    for code, colour in raster.colours.items():
        is_fill = code == raster.nodata
        colours[:, code] = 0 if is_fill else list(bytes.fromhex(colour.removeprefix("#")))
    if (colours == colours[0]).all():
        return raster
    return Raster(
        raster.name,
        raster.stored,
        PaletteStore(raster.store, colours),
        count=3,
        dtype="uint8",
        block=raster.block,
        masks=raster.masks,
        files=raster.files,
    )


@dataclass(frozen=True, eq=False)
class PaletteStore:
    codes: Store
    colours: np.ndarray = field(repr=False)  # (3, codes); black is no data

    def read(self, window: Window) -> np.ndarray:
        return self.colours[:, self.codes.read(window)[0]]
