"""Telling a scene's flights apart, and finding the gains of each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import linked
from qiemamba.scene.reference import FEWEST_PIXELS, Reference
from qiemamba.scene.shuffling import cells, corner_of, ranks
from qiemamba.scene.view import HSI, Sampled, View

SITE_M = 10_000  # ground further from all the rest was flown apart from it
FITTED_PIXELS = 1500
GLANCE_PIXELS, LOOK_PIXELS = 4000, 160_000  # read to draw those from
MOST_FILES_EXAMINED = 12

Tiles = Sequence[int]


def fitted_gains(view: View, reference: Reference) -> dict[int, np.ndarray]:
    """Gains for the tiles that need them. Files are one flight unless their spectra say not."""
    found = {}
    sites = _sites(view)
    for site in sites:
        glance = view.sample if len(sites) == 1 else _read(view, site, GLANCE_PIXELS)
        differs = reference.differs(_drawn(view, glance))
        gains = _gains(view, site, reference) if differs else None
        flights = (
            _flights(view, site, reference) if _has_strays(view, site, gains, reference) else []
        )
        for flight in flights or [site]:
            own = _gains(view, flight, reference) if flights else gains
            if own is not None:
                found.update(dict.fromkeys(flight, own))
    return found


def sampled_spectra(view: View, pixels: int) -> np.ndarray:
    """True values (pixels, bands) from the scene's sample."""
    return _drawn(view, view.sample, pixels)


def _gains(view: View, tiles: Tiles, reference: Reference) -> np.ndarray | None:
    return reference.gains_for(_drawn(view, _read(view, tiles, LOOK_PIXELS)))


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
    return linked(len(distinct), *np.nonzero(touching))[square]


def _centres(view: View, tiles: Tiles) -> np.ndarray:
    places = np.array([view.tiles[0].grid.footprint(view.tiles[tile].grid) for tile in tiles])
    return places[:, :2] + places[:, 2:] / 2


def _has_strays(view: View, site: Tiles, gains: np.ndarray | None, reference: Reference) -> bool:
    """Whether some file of a site still needs gains of its own, after the site's."""
    if len(site) == 1:
        return False
    shared = 1 if gains is None else gains
    examined = site[:: len(site) // MOST_FILES_EXAMINED + 1]
    return any(reference.gains_for(_glance(view, tile) * shared) is not None for tile in examined)


def _flights(view: View, site: Tiles, reference: Reference) -> list[Tiles]:
    """Files that the same gains suit. One too small to tell goes with the nearest that is not."""
    flights: list[list[int]] = []
    suiting: list[np.ndarray | float] = []
    small = []
    for tile in site:
        spectra = _glance(view, tile)
        if len(spectra) < FEWEST_PIXELS:
            small.append(tile)
            continue
        for flight, gains in zip(flights, suiting, strict=True):
            if reference.gains_for(spectra * gains) is None:
                flight.append(tile)
                break
        else:
            own = reference.gains_for(spectra)
            flights.append([tile])
            suiting.append(1.0 if own is None else own)
    centres = [_centres(view, flight) for flight in flights]
    for tile in small:
        distances = [np.abs(own - _centres(view, [tile])).sum(axis=1).min() for own in centres]
        flights[np.argmin(distances)].append(tile)
    return list(flights)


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
        (top, left), (rows, cols) = corner_of(view.tiles[part.tile].grid), np.nonzero(part.valid)
        rank = ranks(rows + part.window.row + top, cols + part.window.col + left)
        first = np.argsort(rank)[:pixels]
        spectra.append(part.hsi[:, rows[first], cols[first]].T.astype("float32"))
        order.append(rank[first])
    chosen = np.unique(np.concatenate(order), return_index=True)[1][:pixels]
    return np.concatenate(spectra)[chosen] * np.float32(view.scales[HSI])
