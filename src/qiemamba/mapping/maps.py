"""A class map with its other layers, in memory or on disk."""

import base64
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.errors import InputError, import_extra
from qiemamba.formats.arrays import Expected
from qiemamba.formats.opening import apart, open_rasters
from qiemamba.formats.source import Source
from qiemamba.geo.raster import Raster
from qiemamba.labels.classes import Classes
from qiemamba.limits import check_limit
from qiemamba.wording import counted, html_table

READ_SIDE = 1024


def count_codes(raster: Raster) -> Counter[int]:
    counts = Counter[int]()
    for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE):
        values = raster.read(window)
        codes = values[0][raster.has_data(values, False) & (values[0] >= 0)]
        if codes.dtype.kind == "f" and (codes % 1).any():
            raise InputError(f"{raster.name} holds fractions. Give a map of class codes.")
        found, pixels = np.unique_counts(codes.astype("int64"))
        counts.update(dict(zip(found.tolist(), pixels.tolist(), strict=True)))
        check_limit(raster.name, "classes", len(counts), "Give a map of class codes.")
    return counts


@dataclass(frozen=True, eq=False)
class Map:
    """What `predict` returns. `np.asarray(map)` gives the class codes of a one-tile map."""

    classes: Classes
    layers: Mapping[str, Sequence[Raster | Path]] = field(repr=False)  # one for each tile
    counts: np.ndarray = field(repr=False)  # pixels (tiles, classes)
    nodata_pixels: int
    offset_px: tuple[int, int] = (0, 0)
    unlike_share: float | None = None  # of a sample of pixels: unlike anything in training

    @classmethod
    def open(cls, given: Any) -> "Map":
        """Any rasters of class codes, from this program or another."""
        if isinstance(given, Map):
            return given
        rasters = apart(open_rasters(Source.of(given), Expected("map")))
        for raster in rasters:
            if len(raster.bands) != 1:
                raise InputError(f"{raster.name} has {raster.count} bands. A class map has one.")
            if raster.names != rasters[0].names:
                raise InputError(
                    f"{raster.name} names other classes than {rasters[0].name}. "
                    "Give one model's maps."
                )
        tallies = [count_codes(raster) for raster in rasters]
        codes = sorted(set(rasters[0].names).union(*tallies))
        if not codes:
            raise InputError(f"{rasters[0].name} holds only nodata. Give a class map.")
        counts = np.array([[tally[code] for code in codes] for tally in tallies])
        nodata = sum(raster.grid.rows * raster.grid.cols for raster in rasters) - counts.sum()
        classes = Classes.from_codes(codes, rasters[0].names, rasters[0].colours)
        return cls(classes, {"map": rasters}, counts, int(nodata))

    @cached_property
    def rasters(self) -> dict[str, list[Raster]]:
        def opened(item: Raster | Path) -> Raster:
            return (
                open_rasters(Source(item), Expected("map"))[0] if isinstance(item, Path) else item
            )

        return {
            name: apart([opened(item) for item in items]) for name, items in self.layers.items()
        }

    def _raster(self, layer: str, tile: int | str | None) -> Raster:
        if layer not in self.layers:
            raise InputError(f"This map has no {layer}. Ask `predict` for it with {layer}=True.")
        rasters = self.rasters[layer]
        if isinstance(tile, str):
            rasters = [r for r in rasters if Path(r.name).stem in (tile, Path(tile).stem)]
        elif tile is not None:
            rasters = [rasters[tile]] if -len(rasters) <= tile < len(rasters) else []
        if len(rasters) != 1:
            raise InputError(
                f"This map has {counted(len(self.counts), 'tile')}. Choose one by its number from "
                "0, or by its cube's file name: read(tile=0)."
            )
        return rasters[0]

    def read(self, layer: str = "map", tile: int | str | None = None) -> np.ndarray:
        """A layer on its cube's grid. Probabilities are floats, with NaN for nodata."""
        raster = self._raster(layer, tile)
        values = raster.as_stored(raster.read(raster.grid.window))
        if raster.scale != 1:
            values = np.where(values == raster.nodata, np.nan, raster.true_values(values))
        return np.array(values[0] if len(values) == 1 else values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rasters["map"][0].stored.shape

    def to_xarray(self, layer: str = "map", tile: int | str | None = None) -> Any:
        values, grid = self.read(layer, tile), self._raster(layer, tile).stored
        coords: dict[str, Any] = {"class": list(self.classes.names)} if values.ndim == 3 else {}
        if grid.placed and grid.transform.b == grid.transform.d == 0:
            coords["x"] = grid.xy(0.5, np.arange(grid.cols) + 0.5)[0]
            coords["y"] = grid.xy(np.arange(grid.rows) + 0.5, 0.5)[1]
            coords["spatial_ref"] = ((), 0, {"crs_wkt": grid.crs} if grid.crs else {})
        nodata = np.nan if values.dtype.kind == "f" else self.rasters[layer][0].nodata
        dims, attrs = ("class", "y", "x")[-values.ndim :], {"_FillValue": nodata}
        return import_extra("xarray", "xarray").DataArray(values, coords, dims, layer, attrs)

    def summary(self) -> str:
        text = f"Mapped {self.counts.sum():,} pixels; {self.nodata_pixels:,} are nodata."
        if self.unlike_share is not None:
            text += f" About {self.unlike_share:.0%} are unlike anything in training."
        return text

    def _repr_html_(self) -> str:
        from PIL import Image

        raster, file = self.rasters["map"][0], io.BytesIO()
        corner = next(raster.grid.window.pieces(2 * READ_SIDE, 2 * READ_SIDE))
        Image.fromarray(self.classes.paint(self.classes.positions(raster.read(corner)[0]))).save(
            file, "PNG"
        )
        counts = (f"{count:,}" for count in self.counts.sum(axis=0))
        rows = [
            ("Class", "Colour", "Pixels"),
            *zip(self.classes.names, self.classes.colours, counts, strict=True),
        ]
        table = html_table(rows)
        for rgb in {bytes.fromhex(colour[1:]).hex() for colour in self.classes.colours}:
            table = table.replace(f"<td>#{rgb}</td>", f'<td style="background:#{rgb}"></td>')
        return (
            f'<p>{self.summary()}</p><img style="width:480px;image-rendering:pixelated" alt="map" '
            f'src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">{table}'
        )
