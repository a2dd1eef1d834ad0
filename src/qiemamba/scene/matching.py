"""`--match`: bringing a scene's cubes to the flight that a model learned from."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Grid
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.progress import note
from qiemamba.rules.evidence import Reading, settle
from qiemamba.scene.agreement import Doubt
from qiemamba.scene.flight_sample import KEPT_SPECTRA, UNLABELLED, FlightSample
from qiemamba.scene.flights import Tiles, examined_flights, sampled_spectra
from qiemamba.scene.view import HSI, View
from qiemamba.wording import counted

if TYPE_CHECKING:
    from qiemamba.labels.pixels import Labels

GAINS_TAG, REFERENCE_TAG = "BAND_GAINS", "MATCHED_TO"
FEWEST_BANDS = 4
READ_SIDE = 256


def reference_of(view: View, labels: "Labels") -> FlightSample | None:
    """The sample of its flight that a model keeps, to match other flights to.

    Half is from the labelled ground, if there is any. A new flight will show other ground too.
    """
    if view.counts[HSI] < FEWEST_BANDS:
        return None
    spectra, classes = [], []
    drawn = labels.evenly(KEPT_SPECTRA // 2)
    for tile, window, members in drawn.windows(READ_SIDE):
        cube, _ = view.read_source(HSI, tile, window)
        spectra.append(cube[:, *drawn.places(members, window)].T * np.float32(view.scales[HSI]))
        classes.append(drawn.target[members])
    spectra.append(sampled_spectra(view, KEPT_SPECTRA // 2 if labels else KEPT_SPECTRA))
    classes.append(np.full(len(spectra[-1]), UNLABELLED))
    distinct, first = np.unique(np.concatenate(spectra), axis=0, return_index=True)
    return FlightSample.of(distinct, np.concatenate(classes)[first])


class Matched(NamedTuple):
    view: View
    tags: Sequence[Mapping[str, str]]  # for each tile's maps, so that its gains can be used again


def matched(view: View, reference: FlightSample | None) -> Matched:
    """The view with gains fitted for each flight. Without a reference, it is left as it is."""
    return with_gains(view, reference, fitted_gains(view, reference) if reference else {})


def fitted_gains(view: View, reference: FlightSample) -> dict[int, np.ndarray]:
    """Gains by tile. Tiles that differ from the reference but get none are named in a note."""
    gains: dict[int, np.ndarray] = {}
    left_alone: dict[Doubt, list[int]] = defaultdict(list)
    for tiles, finding in examined_flights(view, reference):
        if finding.gains is not None:
            gains.update(dict.fromkeys(tiles, finding.gains))
        elif finding.doubt:
            left_alone[finding.doubt] += tiles
    for doubt, tiles in left_alone.items():
        _note_left_alone(view, tiles, doubt)
    return gains


def _note_left_alone(view: View, tiles: Tiles, doubt: Doubt) -> None:
    others = f" and {counted(len(tiles) - 1, 'other cube')}" if len(tiles) > 1 else ""
    note(
        f"The spectra of {view.tiles[tiles[0]].name}{others} differ from the model's flight, and "
        f"were left alone: {doubt.value}. If this is another flight, map it together with more of "
        "its mixed, unchanged ground, or give --match a map of such ground. If the ground is new "
        "or has changed, label some of it and use `qiemamba train --from`."
    )


def matched_as(view: View, reference: FlightSample | None, maps: Sequence[Raster]) -> Matched:
    """The view with the gains that earlier maps record. Each tile takes the nearest map's."""
    for earlier in maps:
        if not reference or earlier.tags.get(REFERENCE_TAG) != reference.key:
            raise InputError(
                f"{earlier.name} records no gains for this model. "
                "Give --match a map that this model made, or auto, or none."
            )
    gains = {}
    for index, tile in enumerate(view.tiles):
        apart = [_apart(tile.grid, earlier.grid) for earlier in maps]
        readings = [
            Reading(one.tags[GAINS_TAG], f"the gains of {one.name}", "give --match that map alone")
            for one, distance in zip(maps, apart, strict=True)
            if distance < min(apart) + 1
        ]
        doubt = f"Maps with different gains lie equally near {tile.name}."
        if recorded := json.loads(settle(doubt, readings).value):
            gains[index] = np.array(recorded)
    return with_gains(view, reference, gains)


def _apart(grid: Grid, other: Grid) -> float:
    place = grid.footprint(other)
    return math.hypot(
        place.row + (place.rows - grid.rows) / 2, place.col + (place.cols - grid.cols) / 2
    )


def with_gains(
    view: View, reference: FlightSample | None, gains: Mapping[int, np.ndarray]
) -> Matched:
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
