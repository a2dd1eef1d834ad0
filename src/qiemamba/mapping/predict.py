"""Mapping a whole scene, to memory or to files."""

from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.raster import Raster
from qiemamba.mapping.amount_map import AmountMap
from qiemamba.mapping.class_codes import READ_SIDE
from qiemamba.mapping.cluster import Cluster
from qiemamba.mapping.engine import Job, MappedWindow, map_locally, map_window
from qiemamba.mapping.gaps import Gaps, GapTally
from qiemamba.mapping.maps import Map, opened
from qiemamba.mapping.plans import Plan, plans_for
from qiemamba.mapping.writing import height_raster
from qiemamba.mapping.writing.destinations import Destinations
from qiemamba.mapping.writing.targets import AmountTarget, MapTarget
from qiemamba.mapping.writing.writer import ArraySink, FileSink
from qiemamba.progress import track

HEIGHTS = "heights"  # a layer that is read from the scene, and needs no model


@dataclass(frozen=True, eq=False)
class _MappedTile:
    tally: np.ndarray  # as the target makes them
    gaps: Gaps
    in_memory: Mapping[str, Raster]  # the layers that have no file


def predict(
    job: Job,
    files: Mapping[str, str],
    overwrite: bool = False,
    tile_size: int | None = None,
    cluster: Cluster | None = None,
    others: Sequence[Path] = (),
) -> Map:
    """Layers named in `files` are written there. The job's other layers are kept in memory.

    `others` are further outputs of the call, which are guarded with these.
    """
    if tile_size is not None and tile_size < 1:
        raise InputError(f"The tile size is {tile_size}. It must be at least 1.")
    scene = job.scene
    if HEIGHTS in files:
        height_raster.require_lidar(scene)
    destinations = Destinations(
        files,
        scene.tiles,
        scene.grid_source,
        job.target,
        key=job.key if files else "",
        check_inputs=lambda: _check_inputs(job),
        overwrite=overwrite,
        others=others,
    )
    with destinations.claimed():
        mapped = _map_scene(job, destinations, tile_size, cluster)
        if HEIGHTS in files:
            _write_heights(job, destinations)
        destinations.commit()
    return mapped


def _check_inputs(job: Job) -> None:
    job.scene.check_unchanged()
    if job.mask:
        job.mask.check_unchanged()


def _write_heights(job: Job, destinations: Destinations) -> None:
    for tile in track(range(len(job.scene.tiles)), "Writing heights"):
        if not destinations.existing(HEIGHTS, tile):
            with destinations.sink(HEIGHTS, tile, height_raster.LAYOUT) as sink:
                height_raster.write_heights(job.scene, tile, sink)


def _layers(job: Job) -> tuple[str, ...]:
    return "map", *job.products


def _map_scene(
    job: Job, destinations: Destinations, tile_size: int | None, cluster: Cluster | None
) -> Map:
    tiles: dict[int, _MappedTile] = {}
    for tile in range(len(job.scene.tiles)):
        if all(destinations.existing(layer, tile) for layer in _layers(job)):
            tiles[tile] = _read_tile(job.target, destinations.existing("map", tile))

    undone = [tile for tile in range(len(job.scene.tiles)) if tile not in tiles]
    plans = list(plans_for(job, undone, tile_size))
    windows = Counter(task.tile for plan in plans for task in plan.served)
    with closing(_results(job, plans, cluster)) as results:
        for tile, count in windows.items():
            tiles[tile] = _collect_tile(job, destinations, tile, islice(results, count))
        next(results, None)  # the last step reports its progress, and the workers their share
    return _as_map(job, destinations, [tiles[tile] for tile in sorted(tiles)])


def _results(job: Job, plans: list[Plan], cluster: Cluster | None) -> Generator[MappedWindow]:
    tasks = [plan.task for plan in plans]
    results: Any = (
        cluster.map(map_window, job, tasks, "tiles") if cluster else map_locally(job, tasks)
    )
    with closing(results):
        for result, plan in zip(track(results, "Mapping", len(plans)), plans, strict=True):
            yield from plan.results(result)


def _read_tile(target: MapTarget, path: Path | None) -> _MappedTile:
    """A map that this call has resumed, and that is therefore none of its inputs."""
    assert path
    raster, tally, nodata = opened(path), target.empty_tally, 0
    for window in raster.grid.window.pieces(READ_SIDE, READ_SIDE):
        stored = raster.read(window)
        tally += target.tally(stored)
        nodata += int(np.sum(~target.has_data(stored)))
    return _MappedTile(tally, Gaps.of(raster, nodata), {})


def _collect_tile(
    job: Job, destinations: Destinations, tile: int, results: Iterable[MappedWindow]
) -> _MappedTile:
    """Put a tile's windows into each of its layers that is not done yet."""
    place, tally = job.scene.tiles[tile], job.target.empty_tally
    gap_tally = GapTally(place.grid, job.min_height)
    arrays: dict[str, ArraySink] = {}
    files: dict[str, FileSink] = {}
    with ExitStack() as stack:
        for layer in _layers(job):
            layout = job.target.layout(layer)
            if layer not in destinations.paths:
                arrays[layer] = ArraySink(place, layout)
            elif not destinations.existing(layer, tile):
                files[layer] = stack.enter_context(destinations.sink(layer, tile, layout))
        sinks = arrays | files
        for sink in sinks.values():
            sink.tag(job.tags(tile))
        for result in results:
            if result.layers:
                tally += job.target.tally(result.layers["map"])
            if job.min_height:
                gap_tally.add(result.task.window, result.gaps, _nodata(job, result))
            for layer in sinks.keys() & result.layers.keys():
                sinks[layer].write(result.task.window, result.layers[layer])
        gaps = gap_tally.total()
        if "map" in files:
            files["map"].tag(gaps.tags)
    return _MappedTile(tally, gaps, {layer: sink.raster for layer, sink in arrays.items()})


def _nodata(job: Job, result: MappedWindow) -> np.ndarray:
    if not result.layers:
        return np.ones((result.task.window.rows, result.task.window.cols), bool)
    return ~job.target.has_data(result.layers["map"])


def _as_map(job: Job, destinations: Destinations, tiles: Sequence[_MappedTile]) -> Map:
    layers: dict[str, Sequence[Raster | Path]] = {
        layer: destinations.paths.get(layer) or [tile.in_memory[layer] for tile in tiles]
        for layer in _layers(job)
    }
    tallies, gaps = np.array([tile.tally for tile in tiles]), [tile.gaps for tile in tiles]
    if isinstance(job.target, AmountTarget):
        mapped: Map = AmountMap.tallied(job.target, layers, job.scene.tiles, tallies, gaps)
    else:
        mapped = Map.of(job.classes, layers, job.scene.tiles, tallies, gaps)
    return replace(mapped, offset_px=job.scene.offset)
