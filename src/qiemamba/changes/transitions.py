"""Two dates' classes, pixel by pixel, as a change map and as the later date's map."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple
from uuid import UUID, uuid4

import numpy as np

from qiemamba.checking.map_reader import GAP, NODATA, MapReader, Tally
from qiemamba.checking.zones import Zones
from qiemamba.errors import InputError
from qiemamba.finishing import sieve
from qiemamba.geo.grid import Grid, Tile, Window
from qiemamba.geo.raster import Raster
from qiemamba.labels.class_matching import folded
from qiemamba.labels.classes import Classes
from qiemamba.labels.colours import GREENS, spare_colours
from qiemamba.mapping.class_codes import READ_SIDE
from qiemamba.mapping.gaps import Gaps, GapTally
from qiemamba.mapping.maps import Map
from qiemamba.parallel import side_by_side

NO_CHANGE, UNKNOWN = "No change", "unknown"
NO_CHANGE_COLOUR, UNKNOWN_COLOUR = "#dcdcd6", "#000000"
MOST_CLASSES = 150  # so that a pair of them fits 16 bits


class Kinds(NamedTuple):
    """Positions of classes (rows, cols), or GAP or NODATA. One past the last class is unknown."""

    old: np.ndarray  # a class only where the dates can be compared
    new: np.ndarray
    is_cloudy: np.ndarray


@dataclass(frozen=True)
class _ComputedStore:
    """The codes of a tile, worked out as they are read."""

    codes: Callable[[int, Window], np.ndarray] = field(repr=False)
    index: int
    tile: Tile = field(repr=False)
    dtype: str
    key: UUID = field(default_factory=uuid4)  # so that no earlier output passes for this one

    def read(self, window: Window) -> np.ndarray:
        values = np.empty((1, window.rows, window.cols), self.dtype)
        for piece in window.pieces(READ_SIDE, READ_SIDE):
            x, y = self.tile.stored.xy(*np.add(piece[:2], [[0, 0], piece[2:]]).T)
            upright = Window.around(*self.tile.grid.pixels(x, y, self.tile.grid.crs))
            values[piece.within(window)] = self.tile.as_stored(self.codes(self.index, upright))
        return values


@dataclass(frozen=True, eq=False)
class Transitions:
    classes: Classes  # of both dates
    tiles: Sequence[Tile]
    read: Callable[[Grid, int], Kinds]  # on a part of a tile's grid, which may reach past it
    min_area_m2: float

    def __post_init__(self) -> None:
        if len(self.classes) > MOST_CLASSES:
            raise InputError(
                f"There are {len(self.classes):,} classes, and change can be mapped among "
                f"{MOST_CLASSES}. Merge some with `qiemamba finish --legend`."
            )

    @property
    def width(self) -> int:
        """A pair is numbered `old * width + new`."""
        return len(self.classes) + 1

    def sieved(self, tile: int, window: Window) -> Kinds:
        """With each patch of changed ground that is under the minimum area put back as it was."""
        grid, last = self.tiles[tile].grid, {}

        def changed(wide: Window) -> np.ndarray:
            old, new, _ = kinds = self.read(grid.part(wide), tile)
            last["kinds"] = Kinds(*(part[window.within(wide)] for part in kinds))
            return np.where((old >= 0) & (new != NODATA) & (new != old), 0, sieve.NODATA)

        if not self.min_area_m2:
            return self.read(grid.part(window), tile)
        # Unchanged ground is nodata to the sieve, so small patches are stranded, and none grows.
        anywhere = window.grown(2**30)
        is_small = sieve.Sieve(changed, grid, anywhere, self.min_area_m2)(window).stranded
        old, new, is_cloudy = last["kinds"]
        return Kinds(old, np.where(is_small, old, new), is_cloudy)

    def _pairs(self, tile: int, window: Window) -> np.ndarray:
        """Each pixel's pair, then one number more for cloud, or else -1."""
        old, new, is_cloudy = self.sieved(tile, window)
        pairs = old * self.width + np.where(new == GAP, self.width - 1, new)
        pairs[(old < 0) | (new == NODATA)] = -1
        pairs[is_cloudy] = len(self.classes) * self.width
        return pairs

    @cached_property
    def pairs(self) -> MapReader:
        """A map whose classes are all the pairs, and then cloud."""
        classes = numbered_classes(len(self.classes) * self.width + 1)
        return MapReader(self._map(classes, self._pairs, {}))

    def change_map(self, happened: np.ndarray, tags: Mapping[str, str]) -> Map:
        """`happened` (old, new) says which pairs to list in its legend."""
        legend, positions = change_legend(self.classes, happened)
        lookup = np.append(positions, [-1, -1])
        return self._map(legend, lambda *place: lookup[self._pairs(*place)], tags)

    def later_map(self, min_height_m: float, tags: Mapping[str, str]) -> Map:
        """Ground that no class describes has none."""

        def positions(tile: int, window: Window) -> np.ndarray:
            new = self.sieved(tile, window).new
            return np.where(new < len(self.classes), new, -1).clip(-1)

        gaps = tuple(self._gaps(tile, min_height_m) for tile in range(len(self.tiles)))
        return replace(self._map(self.classes, positions, tags), gaps=gaps)

    def _gaps(self, tile: int, min_height_m: float) -> Gaps:
        grid = self.tiles[tile].grid
        tally = GapTally(grid, min_height_m)
        windows = list(grid.window.pieces(READ_SIDE, READ_SIDE)) if min_height_m else []
        sieved = side_by_side(partial(self.sieved, tile), windows)
        for window, (_, new, _) in zip(windows, sieved, strict=True):
            tally.add(window, new == GAP, (new < 0) | (new == len(self.classes)))
        return tally.total()

    def _map(
        self,
        classes: Classes,
        positions: Callable[[int, Window], np.ndarray],
        tags: Mapping[str, str],
    ) -> Map:
        """A map that is worked out as it is read. Its pixels have not been counted."""
        table = np.array([*classes.codes, classes.nodata], classes.dtype)

        def codes(tile: int, window: Window) -> np.ndarray:
            return table[positions(tile, window)]

        rasters = []
        for index, tile in enumerate(self.tiles):
            store = _ComputedStore(codes, index, tile, classes.dtype)
            layout = store, 1, classes.dtype, classes.nodata
            rasters.append(Raster(tile.name, tile.stored, *layout, tags=tags))
        counts = np.zeros((len(rasters), len(classes)), int)
        return Map.of(classes, {"map": rasters}, rasters, counts, [Gaps()] * len(rasters))


def numbered_classes(count: int) -> Classes:
    """For a working map, whose codes from 1 each stand for several things at once."""
    codes = tuple(range(1, count + 1))
    return Classes(codes, tuple(map(str, codes)), (NO_CHANGE_COLOUR,) * count)


def names_with_unknown(classes: Classes) -> list[str]:
    """The classes' names, and then that of ground which none of them describes."""
    return [*classes.names, "no class" if UNKNOWN in map(folded, classes.names) else UNKNOWN]


def change_name(old: str, new: str) -> str:
    return f"{old} to {new}"


def change_legend(classes: Classes, amounts: np.ndarray) -> tuple[Classes, np.ndarray]:
    """The change map's classes, and the position among them of each pair (old, new), or -1.

    The largest change into each class has that class's colour. No other is green, like a gain.
    """
    names = names_with_unknown(classes)
    is_same = np.equal(*np.indices(amounts.shape))
    olds, news = np.nonzero((amounts > 0) & ~is_same)
    positions = np.where(is_same, 0, -1)
    positions[olds, news] = np.arange(1, len(olds) + 1)
    unused = dict(enumerate([*classes.colours, UNKNOWN_COLOUR]))
    spare = spare_colours({NO_CHANGE_COLOUR, *GREENS, *(unused[new] for new in news.tolist())})
    largest_first = np.argsort(-amounts[olds, news], kind="stable")
    colours = {at: unused.pop(int(news[at]), "") or next(spare) for at in largest_first}
    changes = [change_name(names[old], names[new]) for old, new in zip(olds, news, strict=True)]
    in_order = [colours[at] for at in range(len(changes))]
    return Classes.from_names([NO_CHANGE, *changes], [NO_CHANGE_COLOUR, *in_order]), positions


@dataclass(frozen=True, eq=False)
class FromTo:
    """The ground of each pair of classes (old, new), whose last column is unknown."""

    pixels: np.ndarray
    areas: np.ndarray  # in square metres, or pixels without georeferencing
    cloudy_area: float
    zones: list[np.ndarray]  # for each, (3, classes + 1): its area kept, lost and gained

    @classmethod
    def of(cls, transitions: Transitions, zones: Zones | None) -> "FromTo":
        reader, shape = transitions.pairs, (len(transitions.classes), transitions.width)
        count = len(reader.classes)
        whole = Tally.empty(count)
        parts = [np.zeros((3, transitions.width)) for _ in zones.names] if zones else []
        for patch in reader.patches("Measuring the changes"):
            whole += Tally.of(patch.kinds, patch.areas, count)
            for zone, tally in zones.tallies(patch, count) if zones else ():
                parts[zone] += kept_lost_gained(tally.areas[:-1].reshape(shape))
        pixels, areas = whole.pixels[:-1].reshape(shape), whole.areas[:-1].reshape(shape)
        return cls(pixels, areas, float(whole.areas[-1]), parts)


def kept_lost_gained(areas: np.ndarray) -> np.ndarray:
    """(3, classes + 1), from the areas of pairs (old, new)."""
    square = np.pad(areas, ((0, 1), (0, 0)))
    moved = square - np.diag(square.diagonal())
    return np.stack([square.diagonal(), moved.sum(axis=1), moved.sum(axis=0)])
