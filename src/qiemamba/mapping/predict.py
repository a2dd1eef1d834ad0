"""Mapping a whole scene, to memory or to files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.gdal import open_gdal
from qiemamba.mapping.cluster import Cluster
from qiemamba.mapping.destinations import Destinations, claim, name_outputs, refuse_clashes
from qiemamba.mapping.engine import Job, Result, map_locally, map_window
from qiemamba.mapping.maps import Map, count_codes
from qiemamba.mapping.writer import JOB_TAG, ArraySink, Output, Sink, file_sink, write_legend
from qiemamba.progress import track


def predict(
    job: Job,
    files: Mapping[str, str],
    protected: Sequence[Path] = (),
    overwrite: bool = False,
    tile_size: int | None = None,
    cluster: Cluster | None = None,
    polygons: Any = None,
    polygons_out: Path | None = None,
) -> Map:
    """Layers named in `files` are written there. The job's other layers are kept in memory."""
    scene, classes = job.scene, job.classes
    if tile_size is not None and tile_size < 1:
        raise InputError(f"The tile size is {tile_size}. It must be at least 1.")
    if (polygons is None) != (polygons_out is None):
        raise InputError("To label polygons, give both --polygons and --polygons-out.")
    if polygons_out:
        from qiemamba.formats.source import Source
        from qiemamba.formats.vectors import VECTORS, read_features
        from qiemamba.mapping.polygons import write_polygons

        features = read_features(source := Source.of(polygons), scene.tiles)
        protected = [*protected, *source.files(VECTORS)]
        claim(polygons_out, [*protected, *scene.files, *map(Path, files.values())], overwrite)
    paths = name_outputs(files, scene)
    inputs = [*protected, *scene.files, *(job.mask.files if job.mask else ())]
    refuse_clashes((path for layer in paths.values() for path in layer), inputs)
    key = job.key if files else ""
    tags = {JOB_TAG: key, **job.tags(0)}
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
    mapped = Map(classes, layers, counts, nodata, scene.offset)
    if polygons_out:
        write_polygons(mapped, features, polygons_out)
    return mapped
