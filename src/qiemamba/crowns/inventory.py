"""Every crown of a scene as a polygon. A crown belongs to the window that holds its peak."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from qiemamba.checking.zones import Zones
from qiemamba.crowns.canopy import Canopy, PaddedPiece, SheetWindow
from qiemamba.crowns.delineation import Crowns, Tuning, find_crowns, highest_cells
from qiemamba.crowns.measures import Columns, measures, return_metrics, traits
from qiemamba.crowns.rims import crown_polygons
from qiemamba.crowns.stands import ZoneMembers
from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.crs import convert, ground_steps
from qiemamba.geo.grid import first_pixel
from qiemamba.lidar.height_kind import TALLEST_M
from qiemamba.mapping.threads import thread_pool
from qiemamba.parallel import in_order
from qiemamba.progress import in_this_call, track

if TYPE_CHECKING:
    from qiemamba.crowns.species import Namer


class Outlined(NamedTuple):
    """The crowns of one window."""

    polygons: np.ndarray  # in the CRS of the first tile
    columns: Columns
    members: ZoneMembers
    too_tall: int  # cells that no tree reaches


def joined(parts: Sequence[Columns]) -> Columns:
    names = parts[0] if parts else ()
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


@dataclass(frozen=True)
class Inventory:
    canopy: Canopy
    min_height: float
    namer: "Namer | None" = None
    zones: Zones | None = None  # on the canopy's sheets
    with_traits: bool = False  # those that sizes are estimated from
    tuning: Tuning = field(default_factory=Tuning)

    def windows(self, near: Features | None = None) -> Generator[Outlined, None, None]:
        """All crowns, or at least those that lie `near` some features."""
        pieces = list(self.canopy.pieces() if near is None else self.canopy.pieces_around(near))
        work = in_this_call(self._outline)
        with thread_pool() as (pool, workers):
            outlined = in_order(lambda piece: pool.submit(work, piece), pieces, workers)
            yield from track(outlined, "Outlining crowns", len(pieces))

    def crowns_near(self, features: Features, metres: float) -> tuple[np.ndarray, Columns]:
        """The polygons and columns of at least the crowns within `metres` of any feature."""
        index, polygons, columns = shapely.STRtree(features.geometries), [], []
        reach = metres / min(ground_steps(self.canopy.crs, *self.canopy.tiles[0].grid.centre))
        for window in self.windows(features):
            near = np.unique(index.query(window.polygons, "dwithin", reach)[0])
            polygons += list(window.polygons[near])
            columns.append({name: values[near] for name, values in window.columns.items()})
        if not polygons:
            raise InputError(
                f"No crown lies within {metres:g} m of any tree of {features.name}. Check its "
                "place and CRS, and that the LiDAR covers it."
            )
        return np.array(polygons, object), joined(columns)

    def _outline(self, piece: SheetWindow) -> Outlined:
        seen, sheets, crs = self.canopy.read(piece), self.canopy.sheets, self.canopy.crs
        grid, own = sheets[piece.sheet].grid.part(seen.window), piece.window.within(seen.window)
        is_too_tall = seen.heights >= TALLEST_M
        seen.heights[is_too_tall] = 0
        crowns = self._own_crowns(piece, seen, first_pixel(grid))
        rows, cols = highest_cells(crowns, seen.heights)

        polygons = crown_polygons(crowns.numbers, lambda *at: convert(*grid.xy(*at), grid.crs, crs))
        columns = measures(crowns, rows, cols, grid, crs)
        if self.canopy.returns:
            columns |= return_metrics(crowns, grid, self.canopy.return_counts)
        if self.with_traits:
            columns["traits"] = traits(crowns, seen, columns)
        if self.namer:
            columns |= self.namer.species(grid, crowns.numbers, len(polygons))
        tops = rows + seen.window.row, cols + seen.window.col
        members = ZoneMembers.of(
            self.zones, sheets, piece, seen.heights[own], self.min_height, tops
        )
        return Outlined(polygons, columns, members, int(is_too_tall[own].sum()))

    def _own_crowns(self, piece: SheetWindow, seen: PaddedPiece, corner: tuple[int, int]) -> Crowns:
        crowns = find_crowns(seen.heights, seen.spectra, self.min_height, corner, self.tuning)
        is_ours = np.zeros(seen.heights.shape, bool)
        is_ours[piece.window.within(seen.window)] = True
        return crowns.only(is_ours[crowns.rows, crowns.cols])
