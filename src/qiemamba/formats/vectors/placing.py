"""Putting features on the scene, which decides between readings of their coordinates."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from rasterio.crs import CRS

from qiemamba.errors import InputError, reading
from qiemamba.formats.vectors.features import SUGGESTED, CoordinatePair, Features
from qiemamba.formats.vectors.notation import DEGREES
from qiemamba.formats.vectors.values import words
from qiemamba.geo.crs import (
    METRES_PER_DEGREE,
    convert,
    is_geographic,
    metres_per_unit,
    same_crs,
    usable_crs,
)
from qiemamba.geo.grid import Tile
from qiemamba.progress import note
from qiemamba.rules.evidence import Reading, settle
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import counted

FURTHEST = 1e12  # no coordinate is larger
REACH_M = 1_000_000  # from the scene; much further away, its projection folds over
LARGE_M, LONGEST_EDGE_M = 100_000, 2_000  # the edges of a large shape bend in another CRS
SAME_PLACE_M = 1.0  # two pairs of coordinates may differ by this much, from rounding
COARSE_M, COARSE_PIXELS, FEWEST_ROUNDED = 10, 10, 5
WEB_MERCATOR = "EPSG:3857"  # as web maps export their tables
UTM_ZONE = re.compile(r"(\d{1,2})(?:\.0)? ?([A-Z]*)", re.IGNORECASE)
UTM_NORTH, UTM_SOUTH = 32600, 32700  # EPSG codes, less the zone


def placed(layer: Features, tiles: Sequence[Tile]) -> Features:
    """With valid geometries, in the scene's CRS."""
    with reading(layer.name, "features in a CRS that converts to the scene's"):
        if layer.in_image:
            geometries = _moved(_repaired(layer.geometries), _from_image(layer, tiles))
        elif tiles[0].grid.placed:
            geometries = _from_map(layer, tiles)
        else:
            _require_own_file(layer, tiles)
            geometries = _repaired(layer.geometries)
    if skipped := np.sum(shapely.is_missing(geometries)):
        note(f"Skipped {skipped} features of {Path(layer.name).name} that have no usable geometry.")
    geometries = _outlines_filled(geometries, layer.name)
    return replace(layer, geometries=geometries, crs=tiles[0].grid.crs, in_image=False, pairs=())


def _finite(geometries: np.ndarray) -> np.ndarray:
    coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
    usable = ~shapely.is_empty(geometries)
    usable[owners[~(np.abs(coordinates) < FURTHEST).all(axis=1)]] = False
    return np.where(usable, geometries, np.array(None))


def _repaired(geometries: np.ndarray) -> np.ndarray:
    """Valid shapes. Where the parts of one overlap, the default method would leave a hole."""
    geometries = _finite(geometries)
    invalid = ~shapely.is_valid(geometries)
    geometries[invalid] = shapely.make_valid(geometries[invalid], method="structure")
    return _finite(geometries)


def _moved(geometries: np.ndarray, move: Callable) -> np.ndarray:
    return _finite(shapely.transform(geometries, move, interleaved=False))


def _outlines_filled(geometries: np.ndarray, name: str) -> np.ndarray:
    """Where every line of a layer is closed, as in CAD drawings, the lines stand for areas."""
    lines = shapely.get_dimensions(geometries) == 1
    if not lines.any() or not shapely.is_closed(geometries[lines]).all():
        return geometries
    note(f"Took the closed lines of {Path(name).name} as the outlines of polygons.")
    areas = shapely.build_area(shapely.node(geometries[lines]))
    geometries[lines] = np.where(shapely.is_empty(areas), geometries[lines], areas)
    return geometries


def _from_image(layer: Features, tiles: Sequence[Tile]) -> Callable:
    if len(tiles) > 1:
        raise InputError(
            f"{layer.name} is in pixel coordinates, but the scene has {counted(len(tiles), 'file')}"
            ". Give the one image that it was drawn on."
        )
    return lambda cols, rows: tiles[0].stored.xy(rows, cols)


def _require_own_file(layer: Features, tiles: Sequence[Tile]) -> None:
    """Refuse features on a scene without georeferencing, unless `suggest` or `label` wrote them."""
    if len(tiles) > 1 or not layer.find(SUGGESTED) or usable_crs(layer.crs):
        raise InputError(
            f"{tiles[0].name} has no georeferencing, so the features of {layer.name} cannot be "
            "placed on it. Give a georeferenced scene, or a raster of the same shape."
        )


@dataclass(frozen=True)
class _Extent:
    """The box around all of the scene's tiles."""

    bounds: tuple[float, float, float, float]
    crs: str | None

    @classmethod
    def of(cls, tiles: Sequence[Tile]) -> "_Extent":
        crs, corners = tiles[0].grid.crs, []
        for grid in (tile.grid for tile in tiles):
            x, y = grid.xy(*np.meshgrid([0, grid.rows], [0, grid.cols]))
            corners.append(convert(x.ravel(), y.ravel(), grid.crs, crs))
        x, y = np.concatenate(corners, axis=1)
        return cls((x.min(), y.min(), x.max(), y.max()), crs)

    @property
    def centre(self) -> tuple[float, float]:
        left, bottom, right, top = self.bounds
        return (left + right) / 2, (bottom + top) / 2

    def meets(self, geometries: np.ndarray) -> np.ndarray:
        west, south, east, north = shapely.bounds(geometries).T
        left, bottom, right, top = self.bounds
        return (west <= right) & (east >= left) & (south <= top) & (north >= bottom)

    def converted(self, geometries: np.ndarray, crs: str | None) -> np.ndarray:
        """Geometries of another CRS in the scene's. A vast one is first cut to the region."""
        if same_crs(crs, self.crs):
            return geometries
        unit = metres_per_unit(crs)
        west, south, east, north = shapely.bounds(geometries).T
        large = np.maximum(east - west, north - south) * unit > LARGE_M
        if large.any():
            to_theirs = partial(convert, source=self.crs, target=crs)
            box = _moved(np.array([shapely.box(*self.bounds)]), to_theirs)
            region = shapely.envelope(shapely.buffer(box, REACH_M / unit))
            large &= shapely.intersects(geometries, region)
            geometries = geometries.copy()
            near = shapely.intersection(geometries[large], region)
            geometries[large] = shapely.segmentize(near, LONGEST_EDGE_M / unit)
        return _moved(geometries, partial(convert, source=crs, target=self.crs))


@dataclass(frozen=True, eq=False)
class _Placement:
    """One reading of a layer's coordinates."""

    pair: CoordinatePair  # as it was read
    geometries: np.ndarray  # in the scene's CRS
    guess: str  # what was assumed, to follow the file's name in a note; empty for nothing


def _from_map(layer: Features, tiles: Sequence[Tile]) -> np.ndarray:
    extent = _Extent.of(tiles)
    pairs = layer.pairs or [CoordinatePair("", layer.geometries, layer.crs)]
    placements = [_placement(layer, pair, extent) for pair in pairs]
    on_scene = [one for one in placements if extent.meets(one.geometries).any()]
    chosen = _agreed(layer.name, on_scene, extent) if on_scene else placements[0]
    if chosen.guess:
        note(f"{Path(layer.name).name} {chosen.guess}.")
    if len(placements) > 1:
        note(f"Took the coordinates of {Path(layer.name).name} from {chosen.pair.columns}.")
    if layer.pairs and on_scene:
        _refuse_rounded(layer.name, chosen.pair, tiles[0].grid.pixel_m)
    return chosen.geometries


def _placement(layer: Features, pair: CoordinatePair, extent: _Extent) -> _Placement:
    """The first reading that puts anything on the scene, or else the plainest."""
    readings = _readings(layer, pair._replace(geometries=_repaired(pair.geometries)), extent)
    plainest = next(readings)
    if extent.meets(plainest.geometries).any():
        return plainest
    # By their centres, since a vast shape would meet the scene under almost any reading.
    on_scene = (one for one in readings if extent.meets(shapely.centroid(one.geometries)).any())
    return next(on_scene, plainest)


def _readings(layer: Features, pair: CoordinatePair, extent: _Extent) -> Iterator[_Placement]:
    stated = usable_crs(pair.crs)
    sizes = np.abs(shapely.get_coordinates(pair.geometries)).max(axis=1, initial=0)
    if is_geographic(stated) and np.sum(sizes > 360) > len(sizes) / 2:
        stated = None  # GeoJSON says degrees by default, whatever it holds
    systems = {stated: ""}
    if stated is None and extent.crs:
        systems = {None: "states no usable CRS; took it to be the scene's"}
        systems[DEGREES] = "states no usable CRS; it meets the scene as WGS 84"
        systems[WEB_MERCATOR] = "states no usable CRS; it meets the scene as Web Mercator"
    for crs, guess in systems.items():
        geometries = pair.geometries if crs else _from_utm_zones(layer, pair.geometries, extent)
        yield _Placement(pair._replace(crs=crs), extent.converted(geometries, crs), guess)
    swapped = _moved(pair.geometries, lambda x, y: (y, x))
    for crs in systems if extent.crs else ():
        guess = "meets the scene only with x and y swapped, so it was read that way"
        yield _Placement(pair._replace(crs=crs), extent.converted(swapped, crs), guess)


def _agreed(name: str, placements: Sequence[_Placement], extent: _Extent) -> _Placement:
    """The placement with most features on the scene. Stops if the others give other places."""
    if len(placements) == 1:
        return placements[0]
    # One place for every row, beside a pair that varies, is the base station's or the plot's.
    placements = [one for one in placements if _varies(one.pair)] or placements
    finest_first = sorted(placements, key=lambda one: _last_decimal_m(one.pair))
    fullest = max(finest_first, key=lambda one: extent.meets(one.geometries).sum())
    tolerance_m = max(SAME_PLACE_M, *(2**0.5 * _last_decimal_m(one.pair) for one in placements))
    readings = []
    for one in placements:
        apart = shapely.distance(one.geometries, fullest.geometries) * metres_per_unit(extent.crs)
        either = extent.meets(one.geometries) | extent.meets(fullest.geometries)
        differs = np.any(apart[either] > tolerance_m)
        columns = one.pair.columns
        remedy = f"add #xy={columns}" if columns.count(",") == 1 else "delete the other columns"
        readings.append(Reading(one if differs else fullest, columns, remedy))
    return settle(f"{name} has several sets of coordinates, which disagree.", readings).value


def _varies(pair: CoordinatePair) -> bool:
    return len(np.unique(shapely.get_coordinates(pair.geometries), axis=0)) > 1


def _last_decimal_m(pair: CoordinatePair) -> float:
    """The ground that the last decimal of degrees stands for, or 1 for whole metres, or else 0."""
    numbers = shapely.get_coordinates(pair.geometries)
    if not is_geographic(pair.crs):
        return float(not np.any(numbers % 1))
    exact = (n for n in range(2, 7) if np.allclose(numbers, numbers.round(n), rtol=0, atol=1e-10))
    return METRES_PER_DEGREE / 10 ** next(exact, 9)


def _refuse_rounded(name: str, pair: CoordinatePair, pixel_m: float | None) -> None:
    step = _last_decimal_m(pair)
    is_coarse = step > max(COARSE_M, COARSE_PIXELS * (pixel_m or np.inf))
    if is_coarse and np.sum(shapely.get_dimensions(pair.geometries) == 0) >= FEWEST_ROUNDED:
        raise implausible(
            f"The degrees in {name} ({pair.columns}) go in steps of {step:.0f} m, and the scene's "
            f"pixels are {pixel_m:.2g} m wide.",
            "a spreadsheet has rounded them",
            "Export them with all their decimals. If they are exact, give them as a GeoPackage.",
        )


def _from_utm_zones(layer: Features, geometries: np.ndarray, extent: _Extent) -> np.ndarray:
    """Coordinates of no stated CRS in the scene's, where a column gives each row's UTM zone."""
    column = next((name for name in layer.fields if {"utm", "zone"} <= set(words(name))), None)
    if column is None or extent.crs is None:
        return geometries
    written = (UTM_ZONE.fullmatch(str(cell)) for cell in layer.fields[column])
    zones = np.array([int(zone[1]) if zone else 0 for zone in written])
    # A letter may be a hemisphere or a band of latitude, so the scene says which half it is.
    half = UTM_NORTH if convert(*extent.centre, extent.crs, DEGREES)[1] >= 0 else UTM_SOUTH
    own_zone = CRS.from_user_input(extent.crs).to_dict().get("zone")
    target = f"EPSG:{half + own_zone}" if own_zone else extent.crs  # its datum is the scene's
    geometries = geometries.copy()
    for zone in set(zones.tolist()).intersection(range(1, 61)) - {own_zone}:
        to_scene = partial(convert, source=f"EPSG:{half + zone}", target=target)
        geometries[zones == zone] = _moved(geometries[zones == zone], to_scene)
    return geometries
