"""Telling a scene's flights apart, and finding the gains of each."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qiemamba.geo.grid import Window, first_pixel
from qiemamba.geo.indexing import connected_components
from qiemamba.geo.sampling import cells, ranks
from qiemamba.scene.agreement import FEWEST_COMPARED, FEWEST_FITTED, Finding, examine, may_differ
from qiemamba.scene.flight_sample import FlightSample
from qiemamba.scene.view import HSI, Sampled, View

SITE_M = 10_000  # ground further from all the rest was flown apart from it
FITTED_PIXELS = 1500
GLANCE_PIXELS, LOOK_PIXELS = 4000, 160_000  # read to draw those from
MOST_FILES_EXAMINED = 12

Tiles = Sequence[int]


def examined_flights(view: View, reference: FlightSample) -> list[tuple[Tiles, Finding]]:
    """Each flight's tiles, and its gains or why it has none.

    The files of a site are one flight unless their spectra say otherwise.
    """
    found = []
    sites = _sites(view)
    for site in sites:
        glance = view.sample if len(sites) == 1 else _read(view, site, GLANCE_PIXELS)
        differs = may_differ(_drawn(view, glance), reference)
        finding = _examined(view, site, reference) if differs else Finding()
        if len(site) > 1 and _has_strays(view, site, finding.gains, reference):
            flights = _flights(view, site, reference)
            found += [(flight, _examined(view, flight, reference)) for flight in flights]
        else:
            found.append((site, finding))
    return found


def sampled_spectra(view: View, pixels: int) -> np.ndarray:
    """True values (pixels, bands) from the scene's sample."""
    return _drawn(view, view.sample, pixels)


def _examined(view: View, tiles: Tiles, reference: FlightSample) -> Finding:
    return examine(_drawn(view, _read(view, tiles, LOOK_PIXELS)), reference)


def _sites(view: View) -> list[Tiles]:
    """Tiles that lie together and were delivered with the same wavelengths."""
    if len(view.tiles) == 1:
        return [[0]]
    by_bands = defaultdict(list)
    for index, tile in enumerate(view.tiles):
        by_bands[getattr(tile, "wavelength_nm", None)].append(index)
    pixel_m, sites = view.tiles[0].grid.pixel_m, defaultdict(list)
    for wavelengths, tiles in by_bands.items():
        site = np.zeros(len(tiles))
        if pixel_m:
            reach = SITE_M / pixel_m + max(max(view.tiles[tile].grid.shape) for tile in tiles)
            site = _together(_centres(view, tiles) // reach)
        for index, number in zip(tiles, site, strict=True):
            sites[wavelengths, number].append(index)
    return list(sites.values())


def _together(squares: np.ndarray) -> np.ndarray:
    """A number for each (row, col), equal for those in squares that touch."""
    distinct, square = np.unique(squares, axis=0, return_inverse=True)
    if len(distinct) == 1:
        return square
    touching = np.abs(distinct[:, None] - distinct).max(axis=2) <= 1
    return connected_components(len(distinct), *np.nonzero(touching))[square]


def _centres(view: View, tiles: Tiles) -> np.ndarray:
    places = np.array([view.tiles[0].grid.footprint(view.tiles[tile].grid) for tile in tiles])
    return places[:, :2] + places[:, 2:] / 2


def _has_strays(view: View, site: Tiles, gains: np.ndarray | None, reference: FlightSample) -> bool:
    """Whether some file of a site is of another flight than the one that `gains` were fitted to.

    Some files are examined for gains of their own. Every file is checked for harm.
    """
    large = [tile for tile in site if math.prod(view.tiles[tile].grid.shape) >= FEWEST_FITTED]
    for tile in large[:: len(large) // MOST_FILES_EXAMINED + 1]:
        spectra = _glance(view, tile) * (1 if gains is None else gains)
        if examine(spectra, reference).gains is not None:
            return True
    if gains is None:
        return False
    return any(_is_harmed(_glance(view, tile), gains, reference) for tile in site)


def _is_harmed(spectra: np.ndarray, gains: np.ndarray, reference: FlightSample) -> bool:
    """Whether spectra pass for the reference's flight as they are, and not with the gains."""
    few = spectra[:FEWEST_COMPARED]
    before, after = (reference.pairs(some).distance.sum() for some in (few, few * gains))
    if after <= before or may_differ(spectra, reference):
        return False
    return not examine(spectra * gains, reference).is_same_flight


class _Flight(NamedTuple):
    gains: np.ndarray | float
    tiles: list[int]

    def suits(self, spectra: np.ndarray, reference: FlightSample) -> bool:
        return examine(spectra * self.gains, reference).is_same_flight


def _flights(view: View, site: Tiles, reference: FlightSample) -> list[Tiles]:
    """Groups of files that the same gains suit.

    A file that cannot show its own gains joins the nearest flight that suits it. The rest are two
    more groups: those that pass for the reference's flight, and those that do not.
    """
    flights: list[_Flight] = []
    undecided = []
    for tile in site:
        spectra = _glance(view, tile)
        if len(spectra) < FEWEST_FITTED:
            undecided.append(tile)
        elif suiting := next((one for one in flights if one.suits(spectra, reference)), None):
            suiting.tiles.append(tile)
        elif (own := examine(spectra, reference)).doubt:
            undecided.append(tile)
        else:
            flights.append(_Flight(1.0 if own.gains is None else own.gains, [tile]))
    centres = [_centres(view, flight.tiles) for flight in flights]
    unchanged, others = _Flight(1.0, []), _Flight(1.0, [])
    for tile in undecided:
        spectra, centre = _glance(view, tile), _centres(view, [tile])
        distances = [np.abs(own - centre).sum(axis=1).min() for own in centres]
        choices = [*(flights[index] for index in np.argsort(distances)), unchanged]
        next((one for one in choices if one.suits(spectra, reference)), others).tiles.append(tile)
    return [flight.tiles for flight in (*flights, unchanged, others) if flight.tiles]


def _glance(view: View, tile: int) -> np.ndarray:
    return _drawn(view, _read(view, [tile], GLANCE_PIXELS))


def _read(view: View, tiles: Tiles, pixels: int) -> Iterator[Sampled]:
    """Squares of these tiles' own cubes, until they have held so many valid pixels."""
    grids = {tile: view.tiles[tile].grid for tile in tiles}
    for pieces in cells({tile: (grid, grid.window) for tile, grid in grids.items()}):
        for tile, window in pieces:
            part = _own_pixels(view, tile, window)
            pixels -= part.valid.sum()
            yield part
        if pixels <= 0:
            return


def _own_pixels(view: View, tile: int, window: Window) -> Sampled:
    cube = view.layers[HSI].rasters[tile]
    values, valid = cube.pixels(window, blank_is_fill=True)
    if view.layers[HSI].scale == 1:
        values = cube.true_values(values)
    return Sampled({HSI: values}, valid, tile=tile, window=window)


def _drawn(view: View, parts: Iterable[Sampled], pixels: int = FITTED_PIXELS) -> np.ndarray:
    """True values (pixels, bands), drawn by their places on the ground, each place once."""
    spectra, order = [np.empty((0, view.counts[HSI]), "float32")], [np.empty(0, "uint64")]
    for part in parts:
        (top, left), (rows, cols) = first_pixel(view.tiles[part.tile].grid), np.nonzero(part.valid)
        rank = ranks(rows + part.window.row + top, cols + part.window.col + left)
        first = np.argsort(rank)[:pixels]
        spectra.append(part.hsi[:, rows[first], cols[first]].T.astype("float32"))
        order.append(rank[first])
    chosen = np.unique(np.concatenate(order), return_index=True)[1][:pixels]
    return np.concatenate(spectra)[chosen] * np.float32(view.scales[HSI])
