"""`sample`: draw a stratified random sample of a map, to be filled in without seeing the map."""

import zlib
from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import Any

import numpy as np

from qiemamba.api.arguments import POINTS, check_seed, output_path
from qiemamba.api.blank_points import write_points
from qiemamba.assessment.area import ENOUGH_A_CLASS, FEWEST_A_CLASS, Z, allocate
from qiemamba.call import one_call
from qiemamba.checking.map_reader import NO_CLASS, MapReader, Tally
from qiemamba.errors import InputError
from qiemamba.geo.crs import convert
from qiemamba.guard import claim
from qiemamba.labels import design
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import runs
from qiemamba.mapping.maps import Map
from qiemamba.wording import html_table, percent

MOST_POINTS = 1_000_000
USUAL_ACCURACY = 0.8  # only to say beforehand how precise the result may be


@dataclass(frozen=True, eq=False, repr=False)
class SamplePoints:
    """What `sample` returns: places in random order, and how many of them each class got."""

    x: np.ndarray
    y: np.ndarray
    crs: str | None
    design: list[str]
    classes: Classes
    shares: np.ndarray  # of the mapped ground
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.x)

    def table(self) -> list[list[str]]:
        rows = zip(self.classes.names, self.shares, self.counts, strict=True)
        cells = [[name, percent(share), f"{count:,}"] for name, share, count in rows]
        return [["Class", "Share of the map", "Points"], *cells]

    def summary(self) -> str:
        spread = USUAL_ACCURACY * (1 - USUAL_ACCURACY)
        margin = Z * np.sqrt(spread * np.sum(self.shares**2 / self.counts))
        text = (
            f"Drew {len(self):,} points. If the map is about {USUAL_ACCURACY:.0%} right, they will "
            f"give its overall accuracy to within {100 * margin:.1f} points."
        )
        if len(self) < ENOUGH_A_CLASS * len(self.classes):
            text += f" A firm figure for each class takes about {ENOUGH_A_CLASS} points in it."
        return text

    def __repr__(self) -> str:
        return f"SamplePoints({len(self):,} in {len(self.classes)} classes)"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.summary())}</p>{html_table(self.table())}"


@one_call()
def sample(
    map: Any,
    count: int,
    out: str | PathLike[str] | None = None,
    *,
    seed: int = 0,
    overwrite: bool = False,
) -> SamplePoints:
    """Draw `count` pixels, stratified by the map's classes, and write them to a .gpkg or a .csv.

    Fill in their `class` column and give the file to `evaluate`, which finds the design in it.
    """
    path = output_path(out, *POINTS)
    check_seed(seed)
    reader = MapReader(Map.open(map))
    if not reader.placed:
        raise InputError(
            f"{reader.rasters[0].name} has no georeferencing, so points cannot be placed on it. "
            "Give a georeferenced map."
        )
    with claim([path] if path else [], overwrite):
        points = _draw(reader, count, seed)
        if path:
            numbers = np.arange(1, count + 1, dtype="int32")
            fields = {"point": numbers, design.COLUMN: np.array(points.design, object)}
            write_points(path, points.x, points.y, points.crs, fields, reader.classes)
    return points


def _draw(reader: MapReader, count: int, seed: int) -> SamplePoints:
    tally = Tally.empty(len(reader.classes))
    for patch in reader.patches("Measuring the classes"):
        tally += Tally.of(patch.kinds, patch.areas, len(reader.classes))
    strata = np.flatnonzero(tally.pixels)
    pixels, areas = tally.pixels[strata], tally.areas[strata]
    fewest, most = np.minimum(pixels, FEWEST_A_CLASS).sum(), min(pixels.sum(), MOST_POINTS)
    if not max(fewest, 1) <= count <= most:
        raise InputError(
            f"{reader.rasters[0].name} has {len(strata)} classes on {pixels.sum():,} pixels, so "
            f"--count must be from {fewest:,} to {most:,}, not {count:,}."
        )
    quotas = np.zeros(len(reader.classes), int)
    quotas[strata] = allocate(count, areas, pixels)

    random = np.random.default_rng(seed)
    chosen = random.permutation(_race(reader, quotas, tally.areas, random))
    identity = zlib.crc32(chosen.tobytes())
    stratum = np.searchsorted(strata, chosen["kind"]).tolist()
    crs, classes = reader.rasters[0].grid.crs, reader.classes.only(strata.tolist())
    facts = list(zip(quotas[strata].tolist(), areas.tolist(), strict=True))
    key, tickets = design.crs_key(crs), []
    for number, (own, (x, y)) in enumerate(zip(stratum, chosen[["x", "y"]], strict=True), 1):
        drawn, area = facts[own]
        ticket = design.Ticket(identity, number, own, len(strata), drawn, area, x, y, key)
        tickets.append(ticket.written())
    shares = areas / areas.sum()
    return SamplePoints(chosen["x"], chosen["y"], crs, tickets, classes, shares, quotas[strata])


def _race(
    reader: MapReader, quotas: np.ndarray, areas: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Each pixel draws a time, sooner the larger it is, and each class keeps its earliest.

    That is a draw without replacement, in one pass (Efraimidis and Spirakis 2006).
    """
    leaders = np.zeros(0, [("kind", int), ("time", float), ("x", float), ("y", float)])
    deadlines = np.r_[np.full(len(quotas), np.inf), np.zeros(NO_CLASS)]  # negative kinds never win
    for patch in reader.patches("Drawing points"):
        times = random.standard_exponential(patch.kinds.shape) / patch.areas
        rows, cols = np.nonzero(times < deadlines[patch.kinds])
        kinds, times = patch.kinds[rows, cols], times[rows, cols]
        best = _earliest(kinds, times, quotas)
        entrants = np.zeros(len(best), leaders.dtype)
        entrants["kind"], entrants["time"] = kinds[best], times[best]
        x, y = patch.grid.xy(rows[best] + 0.5, cols[best] + 0.5)
        entrants["x"], entrants["y"] = convert(x, y, patch.grid.crs, reader.rasters[0].grid.crs)
        leaders = np.concatenate([leaders, entrants])
        leaders = leaders[_earliest(leaders["kind"], leaders["time"], quotas)]
        for members in runs(leaders["kind"]):
            last = leaders[members[-1]]
            if len(members) == quotas[last["kind"]]:
                deadlines[last["kind"]] = last["time"]
    return leaders


def _earliest(kinds: np.ndarray, times: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """The indices of each class's earliest, in order of class and time."""
    chosen = [own[np.argsort(times[own])[: quotas[kinds[own[0]]]]] for own in runs(kinds)]
    return np.concatenate(chosen) if chosen else np.zeros(0, int)
