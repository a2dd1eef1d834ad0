"""Two finished maps, compared as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qiemamba.changes.transitions import Kinds
from qiemamba.checking.map_reader import GAP, NODATA, MapReader
from qiemamba.checking.pairing import Pairing, check_codes
from qiemamba.errors import InputError
from qiemamba.formats.opening import paired
from qiemamba.geo.grid import Grid, Tile
from qiemamba.geo.layer import Layer
from qiemamba.labels.classes import Classes
from qiemamba.mapping.maps import Map


def placed_on(mapped: Map, tiles: Sequence[Tile]) -> MapReader:
    """A reader of the map on the ground of `tiles`, which it must overlap."""
    rasters = paired(mapped.rasters["map"], tiles)
    Layer(rasters).require_overlap(tiles)
    return MapReader(replace(mapped, layers={"map": rasters}))


@dataclass(frozen=True, eq=False)
class TwoMaps:
    """Reads both on the later one's grid. Their classes match as a map's and its labels' do."""

    old: MapReader
    new: MapReader
    pairing: Pairing
    old_leads: bool  # the other map's classes are matched to its legend

    @classmethod
    def of(cls, earlier: Map, later: Map) -> "TwoMaps":
        new = MapReader(later)
        old = placed_on(earlier, new.rasters)
        old_leads = bool(old.legends) or not new.legends  # one that `finish` has merged must lead
        leader, other = (old, new) if old_leads else (new, old)
        every = np.arange(len(other.classes))
        pairing = Pairing.of(leader, other.classes, every, other.rasters[0].name)
        return cls(old, new, pairing, old_leads)

    @property
    def classes(self) -> Classes:
        return self.pairing.classes

    def __call__(self, grid: Grid, tile: int) -> Kinds:
        # A reader's kinds below 0 index these tables from the end.
        tables = [
            np.r_[positions[:-1], NODATA, NODATA, GAP].astype("int16")
            for positions in (self.pairing.mapped, self.pairing.truth)
        ]
        of_old, of_new = tables if self.old_leads else tables[::-1]
        old, new = of_old[self.old.across(grid)], of_new[self.new.across(grid, tile)]
        return Kinds(old, new, np.zeros(grid.shape, bool))

    def check(self, pixels: np.ndarray) -> None:
        """Stop if the maps share no ground, or number classes differently. From pairs' counts."""
        leader, other = (self.old, self.new) if self.old_leads else (self.new, self.old)
        if not pixels.any():
            raise InputError(
                f"{self.old.rasters[0].name} and {self.new.rasters[0].name} have no pixel where "
                "both hold a class. Give maps of the same ground."
            )
        by_other = pixels[:, :-1].T if self.old_leads else pixels[:, :-1]
        tally = by_other[np.ix_(self.pairing.truth[:-1], self.pairing.mapped[:-1])]
        check_codes(leader, other.classes, self.pairing, tally, other.rasters[0].name)

    @property
    def accuracies(self) -> list[float | None]:
        """The score of the run that made each map, where its tags give one that may be quoted."""
        scores = (reader.provenance.run_score or {} for reader in (self.old, self.new))
        return [score.get("overall_accuracy") for score in scores]
