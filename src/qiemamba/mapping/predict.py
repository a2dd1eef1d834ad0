"""Mapping a whole scene, to memory or to files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qiemamba.console import track
from qiemamba.errors import InputError
from qiemamba.files import digest
from qiemamba.mapping.classify import CALIBRATED
from qiemamba.mapping.cluster import Cluster
from qiemamba.mapping.engine import Job, Result, map_locally, map_window
from qiemamba.mapping.maps import Map, count_codes
from qiemamba.mapping.outputs import Destinations, name_outputs, refuse_clashes
from qiemamba.mapping.writer import JOB_TAG, ArraySink, Output, Sink, file_sink, write_legend
from qiemamba.model import DESCRIPTOR_RADIUS
from qiemamba.scene.formats.gdal import open_gdal


def predict(
    job: Job,
    files: Mapping[str, str],
    protected: Sequence[Path] = (),
    overwrite: bool = False,
    tile_size: int | None = None,
    cluster: Cluster | None = None,
) -> Map:
    """Layers named in `files` are written there. The job's other layers are kept in memory."""
    scene, classes = job.scene, job.model.classes
    if job.model.calibration is None and (wanted := CALIBRATED.intersection(job.products)):
        raise InputError(
            f"This model cannot give {' or '.join(sorted(wanted))}, because its training held no "
            "spatial blocks out to calibrate on. Train with the default split and enough labels."
        )
    if tile_size is not None and tile_size < 1:
        raise InputError(f"The tile size is {tile_size}. It must be at least 1.")
    paths = name_outputs(files, scene)
    inputs = [*protected, *scene.files, *(job.mask.files if job.mask else ())]
    refuse_clashes((path for layer in paths.values() for path in layer), inputs)
    key = digest(job.model.key, scene.key, job.mask and job.mask.key) if files else ""
    tags = {JOB_TAG: key, "LIDAR_OFFSET_PX": "{},{}".format(*scene.offset)}
    destinations = Destinations(paths, key, overwrite)
    names = ("map", *job.products)
    layers: dict[str, list[Any]] = {n: paths.get(n) or [None] * len(scene.tiles) for n in names}
    counts = np.zeros((len(scene.tiles), len(classes)), "int64")
    todo = []
    places = [scene.tiles[0].grid.footprint(tile.grid) for tile in scene.tiles]
    for tile in sorted(range(len(places)), key=places.__getitem__):  # neighbours share reads
        if len(paths) == len(names) and destinations.is_done(tile):
            tally = count_codes(open_gdal(destinations.path("map", tile)))
            counts[tile] = [tally[code] for code in classes.codes]
        else:
            todo += job.tasks(tile, tile_size)
    results: Any = (
        cluster.map(map_window, job, todo, "tiles") if cluster else map_locally(job, todo)
    )
    with closing(results):
        tracked: Iterator[Result] = iter(track(results, "Mapping", len(todo)))
        for tile, windows in groupby(tracked, lambda result: result.task.tile):
            with ExitStack() as stack:
                sinks: dict[str, Sink] = {}
                for name in names:
                    output = Output(name, scene.tiles[tile], classes)
                    if name in paths:
                        path = destinations.path(name, tile)
                        sinks[name] = stack.enter_context(file_sink(output, path, tags))
                    else:
                        sinks[name] = in_memory = ArraySink(output)
                        layers[name][tile] = in_memory.raster
                for _, result in zip(job.tasks(tile, tile_size), windows, strict=False):
                    counts[tile] += result.counts
                    for name, values in result.layers.items():
                        sinks[name].write(result.task.window, values)
    destinations.commit()
    if len(paths.get("map", ())) == 1:
        write_legend(paths["map"][0], classes)
    nodata = scene.pixels - int(counts.sum())
    return Map(classes, layers, counts, nodata, scene.offset, unlike_share(job))


def unlike_share(job: Job) -> float | None:
    """The share of pixels unlike anything in training, in the scene's sample."""
    scene, reach = job.scene, min(job.model.radius, DESCRIPTOR_RADIUS)
    side, found = 2 * reach + 1, []
    for part in scene.sample if job.model.applicability else ():
        valid, lidar = part.valid, part.lidar
        if job.mask:
            valid = valid & job.mask.read(scene.tiles[part.tile].grid.part(part.window))
        if min(valid.shape) >= side:
            if scene.surface_bands or any(scene.offset):
                lidar = scene.read_lidar(part.tile, part.window)[0]
            features = job.predictor.descriptors(
                job.predictor.prepared(part.hsi, lidar, scene.scale), reach
            )
            found.append(features[sliding_window_view(valid, (side, side)).all(axis=(2, 3))][::7])
    if not (job.model.applicability and sum(map(len, found))):
        return None
    return float(job.model.applicability.unlike(np.concatenate(found)).mean())
