"""A class map with its other layers, in memory or on disk."""

import base64
import io
import itertools
import math
import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from qiemamba.cache import digest
from qiemamba.call import one_call
from qiemamba.errors import InputError, import_extra
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.expected import Expected
from qiemamba.formats.legends import legend_attributes
from qiemamba.formats.opening import apart, open_rasters
from qiemamba.formats.source import RasterInput, Source, open_input
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.guard import protect, protected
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
from qiemamba.mapping.gaps import GAP_TAGS, Gaps
from qiemamba.mapping.provenance import shared_tags
from qiemamba.mapping.writing.destinations import Destinations
from qiemamba.mapping.writing.seals import SEAL_TAG
from qiemamba.mapping.writing.targets import ClassTarget, MapTarget
from qiemamba.progress import note, track
from qiemamba.rules.result import Result, Table
from qiemamba.wording import counted, html_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import DataArray

FILE_TAGS = {"AREA_OR_POINT", SEAL_TAG, *GAP_TAGS}  # true of one file, and not of what it becomes


def inherited_tags(rasters: Sequence[Raster]) -> dict[str, str]:
    """What all the rasters record of how they were made, for a file that is made of them."""
    shared = shared_tags(rasters)
    return {key: shared[key] for key in sorted(shared.keys() - FILE_TAGS) if key.isupper()}


def opened(item: Raster | Path) -> Raster:
    return open_rasters(Source(item), Expected("map"))[0] if isinstance(item, Path) else item


@dataclass(frozen=True, eq=False, repr=False)
class Map(Result):
    """A class map with its other layers, in memory or on disk. `predict` and `finish` return one.

    `classes` has its `codes`, `names` and `colours`, and `counts` the pixels of each, as (tiles,
    classes). `np.asarray(map)` gives the class codes of a map of one tile. In a map of fractions or
    of a number, `classes` names the bands, and `means` has the mean of each.

    >>> "Water" in mapped.classes.names, mapped.counts.shape
    (True, (1, 8))
    """

    classes: Classes
    layers: Mapping[str, Sequence[Raster | Path]]  # one for each tile
    counts: np.ndarray  # pixels (tiles, classes)
    nodata_pixels: int  # those without data or outside the mask; gaps are not among them
    offset_px: tuple[int, int] = (0, 0)
    unlike_share: float | None = None  # of a sample of pixels: unlike anything in training
    gaps: tuple[Gaps, ...] = ()  # one for each tile
    remarks: tuple[str, ...] = ()  # sentences for the summary
    inputs: tuple[Path, ...] = ()  # the files that it was made from, which `save` never replaces

    @classmethod
    def open(cls, given: "MapInput") -> "Map":
        """Any rasters of class codes, from this program or another."""
        if isinstance(given, Map):
            protect(Layer(given.rasters["map"]).files)
            is_classes = isinstance(given.target, ClassTarget)
            return given if is_classes else cls._counted(given.rasters["map"])
        with open_input(given, "a map") as source:
            rasters = open_rasters(source, Expected("map"))
        rasters = apart(rasters)
        refuse_degrees_without_crs(rasters[0])
        mapped = cls._counted(rasters)
        refuse_rival_maps(mapped.rasters["map"])
        return mapped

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
        return cls(classes, layers, counts, missing, gaps=tuple(gaps), inputs=tuple(protected()))

    @property
    def target(self) -> MapTarget:
        return ClassTarget(self.classes)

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
        return {name: apart(list(map(opened, items))) for name, items in self.layers.items()}

    def _rasters(self, layer: str) -> list[Raster]:
        if layer not in self.layers:
            raise InputError(f"This map has no {layer}. Ask `predict` for it with {layer}=True.")
        return self.rasters[layer]

    def _index(self, layer: str, tile: int | str | None) -> int:
        """The position of the one tile that is meant."""
        stems = [Path(raster.name).stem for raster in self._rasters(layer)]
        found = list(range(len(stems)))
        if isinstance(tile, str):
            found = [at for at in found if stems[at] in (tile, Path(tile).stem)]
        elif tile is not None:
            found = [at for at in found if tile in (at, at - len(stems))]
        if len(found) != 1:
            raise InputError(
                f"This map has {counted(len(stems), 'tile')}. Choose one by its number from 0, or "
                "by its cube's file name, as in tile=0."
            )
        return found[0]

    def _tags(self, layer: str, tile: int) -> dict[str, str]:
        gaps = self.gaps[tile].tags if self.gaps and layer == "map" else {}
        return inherited_tags([self.rasters[layer][tile]]) | gaps

    def _stored(self, layer: str, raster: Raster, window: Window) -> np.ndarray:
        """A window as `predict` stores it. Another program's map has its own type and nodata."""
        layout = self.target.layout(layer)
        if not layout.classes:
            return raster.read(window)
        codes, has_class = raster.pixels(window)
        nodata = np.array(layout.nodata, layout.dtype)
        return np.where(has_class, codes, nodata).astype(layout.dtype, copy=False)

    def read(self, layer: str = "map", tile: int | str | None = None) -> np.ndarray:
        """Return a `layer` of one `tile` as an array on its cube's grid, with any classes first.

        A layer is "map", or one that `predict` was asked for. Probabilities, fractions and numbers
        are floats, with NaN for nodata. Among several tiles, choose by number from 0, or by the
        cube's file name.

        >>> mapped.read().shape, mapped.read("probabilities").shape
        ((180, 260), (8, 180, 260))
        """
        raster = self._rasters(layer)[self._index(layer, tile)]
        values = raster.as_stored(self._stored(layer, raster, raster.grid.window))
        if self.target.layout(layer).scale != 1:
            values = np.where(values == raster.nodata, np.nan, raster.true_values(values))
        return np.array(values[0] if len(values) == 1 else values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rasters["map"][0].stored.shape

    def to_xarray(self, layer: str = "map", tile: int | str | None = None) -> "DataArray":
        """Return what `read` does for this `layer` and `tile`, as a DataArray with its coordinates.

        The map's attributes keep its tags, and its legend as CF flags. So `evaluate`, `sample` and
        `finish` take the DataArray as they take the map. It needs the extra `xarray`.

        >>> "Flat_roof" in mapped.to_xarray().attrs["flag_meanings"]
        True
        """
        index = self._index(layer, tile)
        values, layout = self.read(layer, index), self.target.layout(layer)
        axis, names = "class", self.classes.names
        if layer == "interval":
            axis, names = "end", ("low", "high")
        coords: dict[str, Any] = {axis: list(names)} if values.ndim == 3 else {}
        coords |= _coordinates(self.rasters[layer][index].stored)
        dims = (axis, "y", "x")[-values.ndim :]
        attrs: dict[str, object] = {**self._tags(layer, index)}
        attrs["_FillValue"] = np.nan if values.dtype.kind == "f" else layout.nodata
        if layout.classes:
            attrs |= legend_attributes(self.classes.legend, values.dtype)
        return import_extra("xarray", "xarray").DataArray(values, coords, dims, layer, attrs)

    def plot(self, tile: int | str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the map with its legend, and return the Matplotlib axes.

        It shows all the tiles, or one `tile` as for `read`. It is drawn on `ax`, or else on a new
        figure. The axes have the map's coordinates, so a GeoDataFrame can be drawn on top.

        >>> axes = mapped.plot()
        >>> axes.figure.savefig("map.png")
        """
        rasters = self.rasters["map"]
        if tile is not None or not rasters[0].grid.placed:
            rasters = [rasters[self._index("map", tile)]]
        return self._plot(rasters, ax)

    def _plot(self, rasters: list[Raster], axes: "Axes | None") -> "Axes":
        from qiemamba.mapping.plotting import plot_classes  # slow to import

        return plot_classes(rasters, self.classes, axes)

    @one_call()
    def save(self, path: AnyPath, layer: str = "map", *, overwrite: bool = False) -> Path:
        """Write a `layer` as `predict` would have, with its tags and styles, and return `path`.

        `path` is a GeoTIFF or, for several tiles, a folder. Only `overwrite` replaces a file.

        >>> mapped.save("map.tif").name
        'map.tif'
        """
        rasters, layout = self._rasters(layer), self.target.layout(layer)
        stored = Layer(rasters)
        protect(self.inputs)
        protect([file for own in self.rasters.values() for file in Layer(own).files])
        tags = [self._tags(layer, tile) for tile in range(len(rasters))]
        key, given = digest(stored, self.classes, tags), {layer: os.fspath(path)}
        destinations = Destinations(
            given, rasters, None, self.target, key, stored.check_unchanged, overwrite
        )
        with destinations.claimed():
            for tile, raster in enumerate(track(rasters, "Files")):
                if not destinations.existing(layer, tile):
                    with destinations.sink(layer, tile, layout) as sink:
                        sink.tag(tags[tile])
                        for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE):
                            sink.write(window, self._stored(layer, raster, window))
            destinations.commit()
        return Path(path)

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
            some = "Under 1%" if self.unlike_share < 0.01 else f"About {self.unlike_share:.0%}"
            sentences.append(f"{some} are unlike anything in training.")
        return "\n".join([" ".join(sentences), *self.remarks])

    def tables(self) -> list[Table]:
        rows = zip(self.classes.legend, self.counts.sum(axis=0), strict=True)
        cells = [[name, str(code), f"{pixels:,}"] for (code, name, _), pixels in rows]
        return [Table([["Class", "Code", "Pixels"], *cells])]

    def _contents(self) -> dict[str, object]:
        rows = zip(self.classes.legend, self.counts.sum(axis=0).tolist(), strict=True)
        classes = [
            {"code": code, "name": name, "colour": colour, "pixels": pixels}
            for (code, name, colour), pixels in rows
        ]
        return {"classes": classes}

    def _data(self) -> dict[str, object]:
        return {
            "tiles": len(self.counts),
            **self._contents(),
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
        positions = self.classes.positions(self._stored("map", raster, corner)[0])
        Image.fromarray(self.classes.paint(positions)).save(file, "PNG")
        return file.getvalue()

    def _legend_html(self) -> str:
        counts = [f"{count:,}" for count in self.counts.sum(axis=0)]
        rows = zip(self.classes.names, self.classes.colours, counts, strict=True)
        table = html_table([("Class", "Colour", "Pixels"), *rows])
        for colour in self.classes.colours:
            table = table.replace(f"<td>{colour}</td>", f'<td style="background:{colour}"></td>')
        return table


def _coordinates(grid: Grid) -> dict[str, Any]:
    """A grid's place, as rioxarray reads it. A rotated one has no `x` and `y`."""
    if not grid.placed:
        return {}
    coords: dict[str, Any] = {}
    if grid.transform.b == grid.transform.d == 0:
        coords["x"], _ = grid.xy(0.5, np.arange(grid.cols) + 0.5)
        _, coords["y"] = grid.xy(np.arange(grid.rows) + 0.5, 0.5)
    place = {"GeoTransform": " ".join(str(float(term)) for term in grid.transform.to_gdal())}
    coords["spatial_ref"] = ((), 0, place | ({"crs_wkt": grid.crs} if grid.crs else {}))
    return coords


MapInput = Map | RasterInput  # of class codes, from this program or another
