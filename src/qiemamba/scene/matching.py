"""`--match`: bringing a scene's cubes to the flight that a model learned from."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Grid
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.progress import note
from qiemamba.scene.flights import fitted_gains, sampled_spectra
from qiemamba.scene.reference import KEPT_SPECTRA, Reference
from qiemamba.scene.view import HSI, View
from qiemamba.wording import counted

if TYPE_CHECKING:
    from qiemamba.labels.pixels import Labels

GAINS_TAG, REFERENCE_TAG = "BAND_GAINS", "MATCHED_TO"
FEWEST_BANDS = 4
READ_SIDE = 256


def reference_of(view: View, labels: "Labels") -> Reference | None:
    """Half from the labelled ground, and half from any, since a new flight will show both."""
    if view.counts[HSI] < FEWEST_BANDS:
        return None
    spectra, drawn = [sampled_spectra(view, KEPT_SPECTRA // 2)], labels.evenly(KEPT_SPECTRA // 2)
    for tile, window, members in drawn.windows(READ_SIDE):
        cube, _ = view.read_source(HSI, tile, window)
        spectra.append(cube[:, *drawn.places(members, window)].T * np.float32(view.scales[HSI]))
    return Reference.of(np.unique(np.concatenate(spectra), axis=0))


class Matched(NamedTuple):
    view: View
    tags: Sequence[Mapping[str, str]]  # for each tile's maps, so that its gains can be used again


def matched(view: View, reference: Reference | None) -> Matched:
    """With gains fitted for each flight. Without a reference, the view is left as it is."""
    return with_gains(view, reference, fitted_gains(view, reference) if reference else {})


def matched_as(view: View, reference: Reference | None, maps: Sequence[Raster]) -> Matched:
    """With the gains that earlier maps record. Each tile takes those of the nearest map."""
    for earlier in maps:
        if not reference or earlier.tags.get(REFERENCE_TAG) != reference.key:
            raise InputError(
                f"{earlier.name} records no gains for this model. "
                "Give --match a map that this model made, or auto, or none."
            )
    gains = {}
    for index, tile in enumerate(view.tiles):
        nearest = min(maps, key=lambda earlier: _apart(tile.grid, earlier.grid))
        if recorded := json.loads(nearest.tags[GAINS_TAG]):
            gains[index] = np.array(recorded)
    return with_gains(view, reference, gains)


def _apart(grid: Grid, other: Grid) -> float:
    place = grid.footprint(other)
    return math.hypot(
        place.row + (place.rows - grid.rows) / 2, place.col + (place.cols - grid.cols) / 2
    )


def with_gains(view: View, reference: Reference | None, gains: Mapping[int, np.ndarray]) -> Matched:
    """`gains` are by tile. They are rounded as they are recorded, so that a reuse is exact."""
    if reference is None:
        return Matched(view, [])
    cubes = list(view.layers[HSI].rasters)
    rounded = {tile: tuple(own.astype(float).round(5).tolist()) for tile, own in gains.items()}
    tags = [
        {REFERENCE_TAG: reference.key, GAINS_TAG: json.dumps(rounded.get(tile))}
        for tile in range(len(cubes))
    ]
    for own, files in Counter(rounded.values()).items():
        note(
            f"Matched {counted(files, 'cube')} of another flight to the model's, with gains of "
            f"{min(own):.2f} to {max(own):.2f} on the bands."
        )
    for tile, own in rounded.items():
        cubes[tile] = _scaled(cubes[tile], own)
    if rounded:
        view = view.changed(HSI, layer=Layer(cubes, blank_is_fill=True))
    return Matched(view, tags)


def _scaled(cube: Raster, gains: tuple[float, ...]) -> Raster:
    factors = np.ones(cube.count)
    factors[list(cube.bands)] = gains
    scale, shift = (tuple((factors * term).tolist()) for term in (cube.scale, cube.shift))
    return replace(cube, scale=scale, shift=shift)
