"""`sample`: draw a stratified random sample of a map, to be filled in without seeing the map."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from qiemamba.api.arguments import POINTS, check_seed, output_path, require_whole
from qiemamba.api.blank_points import BlankPoints, write_points
from qiemamba.api.crown_input import CrownInput, are_crowns
from qiemamba.api.sample_crowns import SampleCrowns, sample_crowns
from qiemamba.assessment.area import ENOUGH_A_CLASS
from qiemamba.assessment.sample_plan import HARDEST_ACCURACY, Strata, expected_margin
from qiemamba.assessment.verdict import FEWEST_PIXELS
from qiemamba.call import one_call
from qiemamba.checking.map_reader import NO_CLASS, MapReader, Patch, Tally
from qiemamba.checking.zones import Zones
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.source import AreaInput
from qiemamba.geo.crs import convert
from qiemamba.geo.indexing import indices_by_key
from qiemamba.geo.sampling import uniform_on
from qiemamba.guard import claim
from qiemamba.labels import design
from qiemamba.labels.classes import Classes
from qiemamba.mapping.maps import Map, MapInput
from qiemamba.rules.result import Table
from qiemamba.wording import percent

MOST_POINTS = 1_000_000
USUAL_MARGIN = 0.05
GOOD_ACCURACY = 0.9  # an example, to show how far the margin may narrow
OUTSIDE = "(outside the zones)"


@dataclass(frozen=True, eq=False, repr=False)
class SamplePoints(BlankPoints):
    """What `sample` returns: `x` and `y` in a `crs`, in random order, and their `margin`.

    >>> len(qiemamba.sample(mapped, 100))
    100
    """

    design: list[str]
    classes: Classes
    strata: Strata
    quotas: np.ndarray  # the points in each stratum
    zones: Sequence[str] = ()  # their names, by the numbers in `strata`

    @property
    def counts(self) -> np.ndarray:
        """The points in each class."""
        return self._by_class(self.quotas).astype(int)

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of the mapped ground."""
        return self._by_class(self.strata.areas) / self.strata.areas.sum()

    @property
    def margin(self) -> float:
        """The widest margin of overall accuracy that the answers can give."""
        return expected_margin(self.strata.areas, self.quotas)

    def _by_class(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(np.unique(self.strata.kind, return_inverse=True)[1], amounts)

    def table(self) -> Table:
        """Return the first of `tables()`: each class's share of the map, and its points.

        >>> qiemamba.sample(mapped, 100).table()[0]
        ['Class', 'Share of the map', 'Points']
        """
        rows = zip(self.classes.names, self.shares, self.counts, strict=True)
        cells = [[name, percent(share), f"{count:,}"] for name, share, count in rows]
        return Table([["Class", "Share of the map", "Points"], *cells])

    def tables(self) -> list[Table]:
        return [self.table(), Table(self._zone_rows())] if self.zones else [self.table()]

    def _zone_rows(self) -> list[list[str]]:
        rows = [["Zone", "Share of the map", "Points", "Widest margin"]]
        for own in self.strata.by_zone:
            areas, points = self.strata.areas[own], self.quotas[own]
            name = self.zones[self.strata.zone[own[0]]]
            share = areas.sum() / self.strata.areas.sum()
            margin = "too few points"
            if points.sum() >= FEWEST_PIXELS:
                margin = f"±{percent(expected_margin(areas, points))}"
            rows.append([name, percent(share), f"{points.sum():,}", margin])
        return rows

    def summary(self) -> str:
        narrower = expected_margin(self.strata.areas, self.quotas, GOOD_ACCURACY)
        text = (
            f"Drew {len(self):,} points. If all are answered, they give the map's overall accuracy "
            f"to within ±{percent(self.margin)}, 95 times in 100. That assumes a map that is "
            f"{HARDEST_ACCURACY:.0%} right, because its accuracy is not known yet and that is the "
            f"hardest to measure. One that is {GOOD_ACCURACY:.0%} right gets about "
            f"±{percent(narrower)}."
        )
        if len(self) < ENOUGH_A_CLASS * len(self.classes):
            text += f" A firm figure for each class takes about {ENOUGH_A_CLASS} points in it."
        return text

    def _columns(self) -> dict[str, np.ndarray]:
        return self._numbered("point") | {design.COLUMN: np.array(self.design, object)}

    def _data(self) -> dict[str, object]:
        rows = zip(self.classes.names, self.shares.tolist(), self.counts.tolist(), strict=True)
        classes = [{"name": name, "share": share, "points": count} for name, share, count in rows]
        return super()._data() | {"design": self.design, "margin": self.margin, "classes": classes}


@one_call()
def sample(
    map: MapInput | CrownInput,
    count: int | None = None,
    out: AnyPath | None = None,
    *,
    margin: float | None = None,
    zones: AreaInput | None = None,
    zone_field: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> SamplePoints | SampleCrowns:
    """Draw random pixels, stratified by a map's classes, to be labelled without seeing the map.

    Fill in their `class` column and give them to `evaluate`, which finds their weights in them.

    Parameters
    ----------
    map
        A class map or, to draw trees that give each species' count, the crowns of `trees`.
    count, margin
        How many to draw, or else the margin of overall accuracy that they must reach. With
        neither, the margin is 0.05.
    out
        A .gpkg or a .csv for the points. Without it, use the result's `to_geopandas()`.
    zones, zone_field, seed, overwrite
        See `help(qiemamba)`. With zones, each class in each zone is a stratum.

    Returns
    -------
    SamplePoints or SampleCrowns

    Examples
    --------
    >>> qiemamba.sample(mapped, out="points.gpkg", margin=0.1).margin <= 0.1
    True
    """
    path = output_path(out, *POINTS)
    check_seed(seed)
    _check_size(count, margin)
    if are_crowns(map):
        wanted = margin or USUAL_MARGIN
        return sample_crowns(map, count, path, wanted, zones, zone_field, seed, overwrite)
    reader = MapReader(Map.open(cast(MapInput, map)))
    if not reader.placed:
        raise InputError(
            f"{reader.rasters[0].name} has no georeferencing, so points cannot be placed on it. "
            "Give a georeferenced map."
        )
    with claim([path] if path else [], overwrite):
        districts = Zones.open(zones, reader.rasters, zone_field)
        strata = _measure_strata(reader, districts)
        count = _checked_count(reader.rasters[0].name, strata, count, margin or USUAL_MARGIN)
        points = _draw(reader, districts, strata, strata.quotas(count), seed)
        if path:
            write_points(path, points, reader.classes)
    return points


def _check_size(count: int | None, margin: float | None) -> None:
    if count is not None:
        require_whole("count", count)
    if margin is not None and count is not None:
        raise InputError("--count and --margin each set the number of points. Give one of them.")
    if margin is not None and not 0 < margin < 0.5:
        raise InputError(f"--margin is {margin:g}. Give a share under 0.5, such as 0.03 for ±3%.")


def _keyed(reader: MapReader, zones: Zones | None, step: str) -> Iterator[Patch]:
    """The map's patches, with a key for each pair of zone and class in place of their kinds."""
    for patch in reader.patches(step):
        if zones:
            keys = zones.partition(patch) * len(reader.classes) + patch.kinds
            patch = replace(patch, kinds=np.where(patch.kinds < 0, patch.kinds, keys))
        yield patch


def _key_count(reader: MapReader, zones: Zones | None) -> int:
    return len(reader.classes) * (len(zones.names) + 1 if zones else 1)


def _measure_strata(reader: MapReader, zones: Zones | None) -> Strata:
    tally = Tally.empty(key_count := _key_count(reader, zones))
    for patch in _keyed(reader, zones, "Measuring the classes"):
        tally += Tally.of(patch.kinds, patch.areas, key_count)
    keys, name = np.flatnonzero(tally.pixels), reader.rasters[0].name
    if not len(keys):
        raise InputError(f"{name} has no pixel with a class. Give another map.")
    zone, kind = np.divmod(keys, len(reader.classes))
    if zones and zone[0] == len(zones.names):
        raise InputError(f"No zone holds a pixel that {name} maps. Check the zones' place and CRS.")
    if len(keys) > design.MOST_STRATA:
        raise InputError(
            f"The classes and zones make {len(keys):,} strata, and a sample can have "
            f"{design.MOST_STRATA:,}. Give fewer zones."
        )
    return Strata(zone, kind, tally.pixels[keys], tally.areas[keys])


def _checked_count(name: str, strata: Strata, count: int | None, margin: float) -> int:
    pixels, fewest = strata.pixels.sum(), strata.fewest.sum()
    most = min(pixels, MOST_POINTS)
    count = strata.count_for(margin, most) if count is None else count
    if count is None:
        raise InputError(
            f"Even {most:,} points on {name} may not give a margin of {margin:g}. "
            "Give a wider --margin, or a --count."
        )
    if not fewest <= count <= most:
        kind = "pairs of zone and class" if len(strata.by_zone) > 1 else "classes"
        raise InputError(
            f"{name} has {len(strata.zone):,} {kind} on {pixels:,} pixels, so "
            f"--count must be from {fewest:,} to {most:,}, not {count:,}."
        )
    return count


def _draw(
    reader: MapReader, zones: Zones | None, strata: Strata, quotas: np.ndarray, seed: int
) -> SamplePoints:
    keys, crs = strata.zone * len(reader.classes) + strata.kind, reader.rasters[0].grid.crs
    by_key = np.zeros(_key_count(reader, zones), int)
    by_key[keys] = quotas
    patches = _keyed(reader, zones, "Drawing points")
    chosen = np.random.default_rng(seed).permutation(_reservoir_sample(patches, by_key, crs, seed))

    identity, crs_key = zlib.crc32(chosen.tobytes()), design.crs_key(crs)
    stratum, tickets = np.searchsorted(keys, chosen["kind"]).tolist(), []
    for number, (own, (x, y)) in enumerate(zip(stratum, chosen[["x", "y"]], strict=True), 1):
        drawn, area = quotas[own], strata.areas[own]
        ticket = design.Ticket(identity, number, own, len(keys), drawn, area, x, y, crs_key)
        tickets.append(ticket.written())
    classes = reader.classes.only(np.unique(strata.kind).tolist())
    names = [*zones.names, OUTSIDE] if zones else []
    return SamplePoints(chosen["x"], chosen["y"], crs, tickets, classes, strata, quotas, names)


def _reservoir_sample(
    patches: Iterable[Patch], quotas: np.ndarray, crs: str | None, seed: int
) -> np.ndarray:
    """Draw each stratum's quota of pixels at random, with chances in proportion to their area.

    That is weighted reservoir sampling (Efraimidis and Spirakis 2006): each pixel gets a random
    rank, and the lowest are kept. Ranks go by place, so the sample does not depend on how the map
    is cut into files.
    """
    reservoir = np.zeros(0, [("kind", int), ("rank", float), ("x", float), ("y", float)])
    thresholds = np.r_[np.full(len(quotas), np.inf), np.zeros(NO_CLASS)]  # 0 for negative kinds
    for patch in patches:
        ranks = -np.log(uniform_on(patch.grid, seed)) / patch.areas
        rows, cols = np.nonzero(ranks < thresholds[patch.kinds])
        kinds, ranks = patch.kinds[rows, cols], ranks[rows, cols]
        best = _lowest(kinds, ranks, quotas)
        new = np.zeros(len(best), reservoir.dtype)
        new["kind"], new["rank"] = kinds[best], ranks[best]
        x, y = patch.grid.xy(rows[best] + 0.5, cols[best] + 0.5)
        new["x"], new["y"] = convert(x, y, patch.grid.crs, crs)
        reservoir = np.concatenate([reservoir, new])
        reservoir = reservoir[_lowest(reservoir["kind"], reservoir["rank"], quotas)]
        for members in indices_by_key(reservoir["kind"]):
            last = reservoir[members[-1]]
            if len(members) == quotas[last["kind"]]:
                thresholds[last["kind"]] = last["rank"]
    return reservoir


def _lowest(kinds: np.ndarray, ranks: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Indices of each stratum's quota of smallest `ranks`, in order of stratum and rank."""
    chosen = [own[np.argsort(ranks[own])[: quotas[kinds[own[0]]]]] for own in indices_by_key(kinds)]
    return np.concatenate(chosen) if chosen else np.zeros(0, int)
