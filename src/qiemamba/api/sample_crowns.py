"""`sample` for a layer of crowns: draw trees to visit, stratified by their class and zone."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.api.blank_points import BlankPoints, write_points
from qiemamba.api.crown_input import open_crowns
from qiemamba.assessment.sample_plan import Strata
from qiemamba.checking.zones import Zones
from qiemamba.crowns.stands import largest_first
from qiemamba.errors import InputError
from qiemamba.geo.indexing import indices_by_key
from qiemamba.guard import claim
from qiemamba.labels import design
from qiemamba.rules.result import Table
from qiemamba.wording import counted

if TYPE_CHECKING:
    from qiemamba.crowns.crown_layer import CrownLayer

NO_CLASS = "(no class)"


@dataclass(frozen=True, eq=False, repr=False)
class SampleCrowns(BlankPoints):
    """What `sample` returns for crowns: their tops, as `x` and `y` in a `crs`, in random order.

    >>> list(qiemamba.sample(crowns, 30).to_geopandas())
    ['point', 'class', 'tree_id', 'height_m', 'crown_width_m', 'design', 'geometry']
    """

    design: list[str]
    signs: dict[str, np.ndarray]  # by which a crew knows each tree
    classes: dict[str, tuple[int, int]]  # each one's crowns, and how many of them were drawn

    def tables(self) -> list[Table]:
        rows = ([name, *map("{:,}".format, counts)] for name, counts in self.classes.items())
        return [Table([["Class", "Crowns", "To visit"], *rows])]

    def summary(self) -> str:
        crowns = counted(sum(count for count, _ in self.classes.values()), "crown")
        return (
            f"Drew {len(self):,} of {crowns}. Their answers give each species' count with a 95% "
            'interval. Where a crown is no tree, answer with a class such as "not a tree".'
        )

    def _columns(self) -> dict[str, np.ndarray]:
        return self._numbered("point") | self.signs | {design.COLUMN: np.array(self.design, object)}

    def _data(self) -> dict[str, object]:
        rows = self.classes.items()
        classes = [
            {"name": name, "crowns": crowns, "points": drawn} for name, (crowns, drawn) in rows
        ]
        return super()._data() | {"design": self.design, "classes": classes}


def sample_crowns(
    crowns: Any,
    count: int | None,
    path: Path | None,
    margin: float,
    zones: Any,
    zone_field: str | None,
    seed: int,
    overwrite: bool,
) -> SampleCrowns:
    with claim([path] if path else [], overwrite):
        layer = open_crowns(crowns)
        zone = _smallest_zones(layer, Zones.open(zones, [layer.tile], zone_field))
        members = indices_by_key(zone * (layer.kinds.max() + 2) + layer.kinds + 1)
        firsts, sizes = [own[0] for own in members], np.array(list(map(len, members)))
        strata = Strata(zone[firsts], layer.kinds[firsts], sizes, sizes.astype(float))
        quotas = strata.quotas(_checked_count(layer, strata, count, margin))
        drawn = _draw(layer, members, quotas, seed)
        if path:
            write_points(path, drawn, layer.classes)
    return drawn


def _smallest_zones(layer: "CrownLayer", zones: Zones | None) -> np.ndarray:
    """For each crown, the smallest zone that holds its top, or a number after all of theirs."""
    if zones is None:
        return np.zeros(len(layer), int)
    members, zone = layer.members(zones, layer.outlines.tops), np.full(len(layer), len(zones.names))
    if not members:
        raise InputError(
            f"No zone holds a top of {layer.features.name}. Check their place and CRS."
        )
    for number in largest_first(zones, members):
        zone[members[number]] = number
    return zone


def _checked_count(layer: "CrownLayer", strata: Strata, count: int | None, margin: float) -> int:
    """Without a count: enough for that margin of the share that is rightly named, or else all."""
    if len(strata.zone) > design.MOST_STRATA:
        raise InputError(
            f"The classes and zones make {len(strata.zone):,} strata. Give fewer zones."
        )
    if count is None:
        return strata.count_for(margin, len(layer)) or len(layer)
    if not strata.fewest.sum() <= count <= len(layer):
        kind = "pairs of zone and class" if len(strata.by_zone) > 1 else "classes"
        raise InputError(
            f"{layer.features.name} has {counted(len(layer), 'crown')} in {len(strata.zone):,} "
            f"{kind}, so --count must be from {strata.fewest.sum():,} to {len(layer):,}, not "
            f"{count:,}."
        )
    return count


def _draw(
    layer: "CrownLayer", members: list[np.ndarray], quotas: np.ndarray, seed: int
) -> SampleCrowns:
    """Crowns are taken in order of place, so that the order of the file's rows changes nothing."""
    random, tops, crs = np.random.default_rng(seed), layer.outlines.tops, layer.features.crs
    chosen = [
        random.choice(own[np.lexsort(tops[own].T)], quota, replace=False)
        for own, quota in zip(members, quotas, strict=True)
    ]
    order = random.permutation(quotas.sum())
    rows, strata = np.concatenate(chosen)[order], np.repeat(np.arange(len(quotas)), quotas)[order]
    identity, tickets = zlib.crc32(tops[rows].tobytes()), []
    for number, (stratum, (x, y)) in enumerate(zip(strata.tolist(), tops[rows], strict=True), 1):
        facts = identity, number, stratum, len(quotas), quotas[stratum], len(members[stratum])
        tickets.append(design.Ticket(*facts, x, y, design.crs_key(crs), of_crowns=True).written())
    has_ids = layer.features.find("tree_id")
    signs = {
        "tree_id": layer.features.column("tree_id")[rows] if has_ids else rows + 1,
        "height_m": layer.outlines.height_m[rows],
        "crown_width_m": layer.widths_m[rows].round(1),
    }
    names = [*(layer.classes.names if layer.classes else ()), NO_CLASS]
    classes = {
        names[kind]: (int(np.sum(layer.kinds == kind)), int(np.sum(layer.kinds[rows] == kind)))
        for kind in np.unique(layer.kinds)
    }
    return SampleCrowns(tops[rows, 0], tops[rows, 1], crs, tickets, signs, classes)
