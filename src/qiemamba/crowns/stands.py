"""The stems, cover and heights of each plot or stand. A tree belongs where its top is."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from qiemamba.checking.map_reader import GAP, NODATA, Patch, Tally
from qiemamba.checking.zones import Zones
from qiemamba.crowns.canopy import SheetWindow
from qiemamba.crowns.measures import Columns
from qiemamba.geo.grid import Tile
from qiemamba.labels.classes import Classes
from qiemamba.wording import M2_A_HECTARE

if TYPE_CHECKING:
    from qiemamba.assessment.stems import Counts

WHOLE = -1  # in place of a zone's number
CANOPY = 0  # the one class of ground, beside gaps and nodata
TOP_TREES_A_HECTARE = 100


class ZoneMembers(NamedTuple):
    """Which zones hold a window's trees and its ground. WHOLE holds all of them."""

    trees: dict[int, np.ndarray]
    ground: dict[int, Tally]

    @classmethod
    def of(
        cls,
        zones: Zones | None,
        sheets: Sequence[Tile],
        piece: SheetWindow,
        heights: np.ndarray,
        min_height: float,
        tops: tuple[np.ndarray, np.ndarray],
    ) -> "ZoneMembers":
        """`heights` are the piece's own, and `tops` are rows and columns of its sheet."""
        grid, count = sheets[piece.sheet].grid.part(piece.window), len(tops[0])
        is_canopy = (heights >= min_height) & (heights > 0)
        kinds = np.select([is_canopy, np.isfinite(heights)], [CANOPY, GAP], NODATA)
        patch = Patch(*piece, grid, kinds, grid.pixel_areas(grid.window))
        trees, ground = {WHOLE: np.arange(count)}, {WHOLE: Tally.of(kinds, patch.areas, 1)}
        if zones:
            trees.update(zones.members(sheets, np.full(count, piece.sheet), *tops))
            ground.update(zones.tallies(patch, 1))
        return cls(trees, ground)

    def zone_names(self, zones: Zones) -> np.ndarray:
        """For each tree, the smallest zone that holds it, or None."""
        names = np.full(len(self.trees[WHOLE]), None)
        for zone in largest_first(zones, self.trees.keys() - {WHOLE}):
            names[self.trees[zone]] = zones.names[zone]
        return names


def largest_first(zones: Zones, some: Iterable[int]) -> list[int]:
    """Zones in the order to paint them in, so that a tree ends up in the smallest."""
    return sorted(some, key=lambda zone: (-zones.sizes[zone], -zone))


class StemCount(TypedDict):
    """A class's crowns as mapped, and the count that their chances add up to."""

    code: int
    name: str
    mapped: int
    estimate: int | None
    interval: list[int] | None


class Amount(TypedDict):
    """An estimated size, over the trees of a stand."""

    mean: float | None
    total: float | None
    per_ha: float | None


@dataclass(frozen=True)
class Stand:
    """A zone, or all the ground. A figure is None where there is nothing to take it from."""

    name: str
    hectares: float  # that have data
    unmapped_hectares: float | None
    crowns: int
    stems_per_ha: float | None
    canopy_cover: float | None
    mean_height_m: float | None
    top_height_m: float | None
    stems: list[StemCount]
    amounts: dict[str, Amount]  # by the estimated column


@dataclass
class StandTally:
    """What is kept of a stand's windows as they pass."""

    classes: Classes | None
    estimated: Sequence[str]
    ground: Tally = field(default_factory=lambda: Tally.empty(1))
    heights: list[np.ndarray] = field(default_factory=list)
    sums: dict[str, Any] = field(default_factory=lambda: defaultdict(float))

    def add(self, columns: Columns, rows: np.ndarray) -> None:
        self.heights.append(columns["height_m"][rows])
        for name in ("area_m2", *self.estimated):
            self.sums[name] += columns[name][rows].sum()
        if self.classes:
            kinds = columns["kind"][rows]
            self.sums["kind"] += np.bincount(kinds[kinds >= 0], minlength=len(self.classes))
        if "chances" in columns:
            chances = columns["chances"][rows]
            self.sums["chances"] += np.sum([chances, chances * (1 - chances)], axis=1)

    def stand(self, name: str, beyond_m2: float, has_chances: bool) -> Stand:
        canopy_m2, heights = self.ground.all_areas[CANOPY], np.concatenate([[], *self.heights])
        seen_m2 = canopy_m2 + self.ground.all_areas[GAP]
        hectares = float(seen_m2 / M2_A_HECTARE)
        tallest = np.sort(heights)[-max(round(TOP_TREES_A_HECTARE * hectares), 1) :]
        amounts = {
            column: Amount(
                mean=_ratio(self.sums[column], len(heights)),
                total=_ratio(self.sums[column], hectares > 0),
                per_ha=_ratio(self.sums[column], hectares),
            )
            for column in self.estimated
        }
        return Stand(
            name=name,
            hectares=hectares,
            unmapped_hectares=_ratio(self.ground.all_areas[NODATA] + beyond_m2, M2_A_HECTARE),
            crowns=len(heights),
            stems_per_ha=_ratio(len(heights), hectares),
            canopy_cover=_ratio(canopy_m2, seen_m2),
            mean_height_m=_ratio(heights.sum(), len(heights)),
            top_height_m=_ratio(tallest.sum(), len(tallest)),
            stems=self._stems(self.classes, has_chances) if self.classes else [],
            amounts=amounts,
        )

    def _stems(self, classes: Classes, has_chances: bool) -> list[StemCount]:
        from qiemamba.assessment.stems import Counts  # slow to import, and only a run needs it

        mapped = np.broadcast_to(self.sums["kind"], len(classes))
        counts = Counts.of(mapped, *np.broadcast_to(self.sums["chances"], (2, len(classes))))
        return stem_counts(classes, mapped, counts if has_chances else None)


def stem_counts(classes: Classes, mapped: np.ndarray, counts: "Counts | None") -> list[StemCount]:
    rows = [
        StemCount(code=code, name=name, mapped=int(count), estimate=None, interval=None)
        for (code, name, _), count in zip(classes.legend, mapped, strict=True)
    ]
    if counts:
        by_class = np.round(counts).astype(int).T.tolist()
        for row, (estimate, *interval) in zip(rows, by_class, strict=True):
            row["estimate"], row["interval"] = estimate, interval
    return rows


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole and np.isfinite(part) else None
