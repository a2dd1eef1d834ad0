"""Reading a map of fractions or of a number a window at a time, with each place once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.checking.map_reader import windows_of
from qiemamba.checking.zones import Zones
from qiemamba.errors import InputError
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import apart, open_rasters
from qiemamba.formats.source import Source, open_input
from qiemamba.geo.band_names import names_of
from qiemamba.geo.grid import Grid
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Pixels, Raster
from qiemamba.guard import protect
from qiemamba.labels.classes import Classes
from qiemamba.labels.measured_rasters import covered_by, holds_numbers, one_band, sampled_values
from qiemamba.labels.measurements import Measurements, Target
from qiemamba.mapping.class_codes import (
    refuse_degrees_without_crs,
    refuse_rival_maps,
    tagged_target,
)
from qiemamba.mapping.maps import Map, MapInput
from qiemamba.mapping.provenance import KEY_TAG, Provenance
from qiemamba.progress import note, track

READ_SIDE = 512
WHOLES = (1, 100)  # that the bands of a map of fractions add up to
LOOSEST_SUM = 0.25  # unmixing with one model for each class gives shares that do not add up


@dataclass(frozen=True, eq=False)
class Totals:
    """Mapped ground, and each band's values summed over it by area."""

    pixels: int
    area: float  # square metres, or pixels without georeferencing
    sums: np.ndarray
    unmapped_area: float = 0.0

    @classmethod
    def of(
        cls, values: np.ndarray, areas: np.ndarray, valid: np.ndarray, own: np.ndarray
    ) -> "Totals":
        """Of the pixels that are `own`. `values` are (bands, rows, cols), and 0 where not valid."""
        mapped, weights = own & valid, np.where(own, areas, 0)
        sums = np.einsum("brc,rc->b", values, weights)
        return cls(int(mapped.sum()), float(areas[mapped].sum()), sums, weights[~valid].sum())

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(own + vars(other)[key] for key, own in vars(self).items()))

    @property
    def means(self) -> list[float | None]:
        return [total / self.area if self.pixels else None for total in self.sums.tolist()]


@dataclass(frozen=True, eq=False)
class AmountReader:
    """Where files overlap, the first that has data supplies a place."""

    rasters: Sequence[Raster]
    target: Target
    whole: int = 1  # what its shares are out of

    @classmethod
    def open(
        cls, given: MapInput, field: str | None = None, only_tagged: bool = False
    ) -> "AmountReader | None":
        """None unless its tags or its values show that it holds amounts, and not classes.

        `field` is the column of the labels that it is to be held against.
        """
        if isinstance(given, Map):
            protect(Layer(given.rasters["map"]).files)
            if given.target.name == "classes":
                return None
            units = (given.target.layout().unit,) * len(given.classes)
            described: Any = {"band_names": given.classes.names, "units": units}
            return cls._of([replace(raster, **described) for raster in given.rasters["map"]])
        try:
            probed = open_rasters(Source.of(given), Expected("map"))
        except InputError:  # the reader of class maps says what is wrong with it
            return None
        if only_tagged and not tagged_target(probed[0]):
            return None
        if not _may_hold_amounts(probed, Source.of(given), field):
            return None
        with open_input(given, "a map of amounts") as source:
            rasters = apart(open_rasters(source, Expected("measurements")))
        refuse_degrees_without_crs(rasters[0])
        reader = cls._of(rasters)
        if reader:
            refuse_rival_maps(rasters)
        return reader

    @classmethod
    def _of(cls, rasters: Sequence[Raster]) -> "AmountReader | None":
        first = rasters[0]
        for other in rasters:
            if names_of(other) != names_of(first):
                raise InputError(
                    f"The bands of {other.name} are not named as those of {first.name}. "
                    "Give the files of one map."
                )
        if tagged_target(first) == "fractions":
            return cls(rasters, "fractions")
        if tagged_target(first) == "number" or len(first.bands) == 1:
            one_band(first)
            if not tagged_target(first):
                note("Took the map to hold a number, since its values are no class codes.")
            return cls(rasters, "number")
        totals = sampled_values(rasters).sum(axis=1)
        usual = np.median(totals[totals != 0]) if totals.any() else 0
        for whole in WHOLES:
            if abs(usual / whole - 1) <= LOOSEST_SUM:
                note(f"Took the map's bands as fractions, since they add up to about {whole}.")
                return cls(rasters, "fractions", whole)
        return None

    @cached_property
    def classes(self) -> Classes:
        """One for each band. A number's is named after the quantity."""
        first = self.rasters[0]
        numbered = [str(band + 1) for band in first.bands]
        unnamed = numbered if self.target == "fractions" else [Path(first.name).stem]
        names = names_of(first) or unnamed
        return Classes.from_names([name or own for name, own in zip(names, unnamed, strict=True)])

    @property
    def unit(self) -> str | None:
        return self.rasters[0].unit if self.target == "number" else None

    @property
    def placed(self) -> bool:
        return self.rasters[0].grid.placed

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(self.rasters, self.classes)

    @cached_property
    def layer(self) -> Layer:
        return Layer(self.rasters, blank_is_fill=self.target == "fractions" and self.is_whole)

    @property
    def is_whole(self) -> bool:
        """Whether no class was left out with `#bands=`."""
        return len(self.rasters[0].bands) == self.rasters[0].count

    def on(self, grid: Grid, tile: int | None = None) -> Pixels:
        """True values (bands, rows, cols), with shares out of 1, and 0 where there is no data."""
        stored, valid = self.layer.read(grid, tile)
        factor = np.float32(self.layer.scale / self.whole)
        return np.where(valid, stored, 0).astype("float32") * factor, valid

    def at(self, measured: Measurements) -> tuple[np.ndarray, np.ndarray]:
        """The values (entries, bands) under the entries, and which of those have data."""
        found = np.empty((len(measured), self.layer.count), "float32")
        has_data = np.empty(len(measured), bool)
        for tile, window, members in measured.windows(READ_SIDE):
            values, valid = self.on(self.rasters[tile].grid.part(window), tile)
            places = measured.places(members, window)
            found[members], has_data[members] = values[:, *places].T, valid[places]
        return found, has_data

    def totals(self, zones: Zones | None) -> tuple[Totals, list[Totals]]:
        """Of the whole map, and of each zone."""
        whole = Totals(0, 0.0, np.zeros(self.layer.count))
        parts = [whole] * len(zones.names) if zones else []
        for tile, window in track(windows_of(self.rasters, READ_SIDE), "Measuring areas"):
            grid = self.rasters[tile].grid.part(window)
            values, valid = self.on(grid)
            own = self._is_first(tile, grid)
            areas = grid.pixel_areas(grid.window) if self.placed else np.ones(grid.shape)
            whole += Totals.of(values, areas, valid, own)
            for zone, place, inside in zones.masks(tile, window, grid) if zones else ():
                at = place.slices
                parts[zone] += Totals.of(values[at], areas[at], valid[at], own[at] & inside)
        if not whole.pixels:
            raise InputError(f"{self.rasters[0].name} holds only nodata. Give a map.")
        return whole, parts

    def _is_first(self, tile: int, grid: Grid) -> np.ndarray:
        """Which pixels no earlier file reaches."""
        earlier = [self.rasters[other] for other in self.layer.touching(grid) if other < tile]
        return ~covered_by(earlier, grid)


def _may_hold_amounts(rasters: Sequence[Raster], source: Source, field: str | None) -> bool:
    first = rasters[0]
    if first.names or first.colours or first.wavelength_nm:
        return False
    if KEY_TAG in first.tags or tagged_target(first):  # probabilities are no shares of ground
        return tagged_target(first) is not None
    return len(first.bands) > 1 or holds_numbers(rasters, source, field)
