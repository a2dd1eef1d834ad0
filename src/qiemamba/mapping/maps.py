"""A class map with its other layers, in memory or on disk."""

import base64
import io
import itertools
import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.errors import InputError, import_extra
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import apart, open_rasters
from qiemamba.formats.source import Source, open_input
from qiemamba.geo.grid import Tile
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.guard import protect
from qiemamba.labels.classes import Classes
from qiemamba.mapping.class_codes import (
    READ_SIDE,
    background_codes,
    codes_in_doubt,
    count_codes,
    one_legend,
    refuse_degrees_without_crs,
    refuse_rival_maps,
)
from qiemamba.mapping.gaps import Gaps
from qiemamba.progress import note
from qiemamba.rules.result import Result, Table
from qiemamba.wording import counted, html_table


def _opened(item: Raster | Path) -> Raster:
    return open_rasters(Source(item), Expected("map"))[0] if isinstance(item, Path) else item


@dataclass(frozen=True, eq=False, repr=False)
class Map(Result):
    """What `predict` returns. `np.asarray(map)` gives the class codes of a one-tile map."""

    classes: Classes
    layers: Mapping[str, Sequence[Raster | Path]]  # one for each tile
    counts: np.ndarray  # pixels (tiles, classes)
    nodata_pixels: int  # those without data or outside the mask; gaps are not among them
    offset_px: tuple[int, int] = (0, 0)
    unlike_share: float | None = None  # of a sample of pixels: unlike anything in training
    gaps: tuple[Gaps, ...] = ()  # one for each tile
    remarks: tuple[str, ...] = ()  # sentences for the summary

    @classmethod
    def open(cls, given: Any) -> "Map":
        """Any rasters of class codes, from this program or another."""
        if isinstance(given, Map):
            protect(Layer(given.rasters["map"]).files)
            return given
        with open_input(given, "a map") as source:
            rasters = open_rasters(source, Expected("map"))
        rasters = apart(rasters)
        refuse_degrees_without_crs(rasters[0])
        mapped = cls._counted(rasters)
        refuse_rival_maps(mapped.rasters["map"])
        return mapped

    @classmethod
    def reopen(cls, path: Path) -> "Map":
        """A map that this call is writing, and that is therefore none of its inputs."""
        return cls._counted([_opened(path)])

    @classmethod
    def _counted(cls, rasters: Sequence[Raster]) -> "Map":
        tallies = [count_codes(raster) for raster in rasters]
        names = one_legend(rasters, tallies)
        if background := background_codes(rasters, set().union(*tallies), names):
            rasters = [replace(r, unlabelled=r.unlabelled | background) for r in rasters]
            for tally, code in itertools.product(tallies, background):
                del tally[code]
        codes = sorted(set(names).union(*tallies) - background)
        if not codes:
            raise InputError(f"{rasters[0].name} holds only nodata. Give a class map.")
        counts = np.array([[tally[code] for code in codes] for tally in tallies])
        colours = ChainMap(*(dict(raster.colours) for raster in rasters))
        classes = Classes.from_codes(codes, names, colours, counts.sum(axis=0))
        for code in codes_in_doubt(rasters, classes):
            note(f"Took {code} in the map as a class. If it is background, add #ignore={code}.")
        gaps = [
            Gaps.of(raster, math.prod(raster.grid.shape) - tally.total())
            for raster, tally in zip(rasters, tallies, strict=True)
        ]
        return cls.of(classes, {"map": rasters}, rasters, counts, gaps)

    @classmethod
    def of(
        cls,
        classes: Classes,
        layers: Mapping[str, Sequence[Raster | Path]],
        tiles: Sequence[Tile],
        counts: np.ndarray,
        gaps: Sequence[Gaps],
    ) -> "Map":
        pixels = sum(math.prod(tile.grid.shape) for tile in tiles)
        missing = pixels - int(counts.sum()) - sum(each.pixels for each in gaps)
        return cls(classes, layers, counts, missing, gaps=tuple(gaps))

    @property
    def min_height_m(self) -> float:
        """Ground below it was left as nodata. 0 if all ground was mapped."""
        return max((each.min_height_m for each in self.gaps), default=0.0)

    @property
    def gap_pixels(self) -> int:
        return sum(each.pixels for each in self.gaps)

    @property
    def gap_area_m2(self) -> float | None:
        """None without georeferencing."""
        areas = [each.area_m2 for each in self.gaps if each.area_m2 is not None]
        return sum(areas) if len(areas) == len(self.gaps) else None

    @cached_property
    def rasters(self) -> dict[str, list[Raster]]:
        return {name: apart(list(map(_opened, items))) for name, items in self.layers.items()}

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
        raster, values = self._raster(layer, tile), self.read(layer, tile)
        grid = raster.stored
        coords: dict[str, Any] = {"class": list(self.classes.names)} if values.ndim == 3 else {}
        if grid.placed and grid.transform.b == grid.transform.d == 0:
            coords["x"], _ = grid.xy(0.5, np.arange(grid.cols) + 0.5)
            _, coords["y"] = grid.xy(np.arange(grid.rows) + 0.5, 0.5)
            coords["spatial_ref"] = ((), 0, {"crs_wkt": grid.crs} if grid.crs else {})
        dims = ("class", "y", "x")[-values.ndim :]
        attrs = {"_FillValue": np.nan if values.dtype.kind == "f" else raster.nodata}
        return import_extra("xarray", "xarray").DataArray(values, coords, dims, layer, attrs)

    def summary(self) -> str:
        mapped = int(self.counts.sum())
        sentences = [f"Mapped {mapped:,} pixels; {self.nodata_pixels:,} are nodata."]
        if self.gap_pixels:
            share = self.gap_pixels / (self.gap_pixels + mapped)
            sentences.append(
                f"Another {self.gap_pixels:,}, or {share:.0%} of the ground with data, lie below "
                f"{self.min_height_m:g} m and are left blank as gaps."
            )
        if self.unlike_share is not None:
            sentences.append(f"About {self.unlike_share:.0%} are unlike anything in training.")
        return "\n".join([" ".join(sentences), *self.remarks])

    def tables(self) -> list[Table]:
        rows = zip(self.classes.legend, self.counts.sum(axis=0), strict=True)
        cells = [[name, str(code), f"{pixels:,}"] for (code, name, _), pixels in rows]
        return [Table([["Class", "Code", "Pixels"], *cells])]

    def _data(self) -> dict[str, object]:
        rows = zip(self.classes.legend, self.counts.sum(axis=0).tolist(), strict=True)
        return {
            "tiles": len(self.counts),
            "classes": [
                {"code": code, "name": name, "colour": colour, "pixels": pixels}
                for (code, name, colour), pixels in rows
            ],
            "nodata_pixels": self.nodata_pixels,
            "gap_pixels": self.gap_pixels,
            "min_height_m": self.min_height_m,
            "offset_px": self.offset_px,
            "unlike_share": self.unlike_share,
            "remarks": self.remarks,
        }

    def _repr_html_(self) -> str:
        picture = base64.b64encode(self._corner_png()).decode()
        return (
            f"<p>{escape(self.summary())}</p>"
            '<img style="width:480px;image-rendering:pixelated" alt="map" '
            f'src="data:image/png;base64,{picture}">{self._legend_html()}'
        )

    def _corner_png(self) -> bytes:
        from PIL import Image

        raster, file = self.rasters["map"][0], io.BytesIO()
        corner = next(raster.grid.window.pieces(2 * READ_SIDE, 2 * READ_SIDE))
        positions = self.classes.positions(raster.read(corner)[0])
        Image.fromarray(self.classes.paint(positions)).save(file, "PNG")
        return file.getvalue()

    def _legend_html(self) -> str:
        counts = [f"{count:,}" for count in self.counts.sum(axis=0)]
        rows = zip(self.classes.names, self.classes.colours, counts, strict=True)
        table = html_table([("Class", "Colour", "Pixels"), *rows])
        for colour in self.classes.colours:
            table = table.replace(f"<td>{colour}</td>", f'<td style="background:{colour}"></td>')
        return table
