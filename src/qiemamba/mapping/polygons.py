"""Giving the user's polygons, such as crowns or parcels, a class each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qiemamba.errors import InputError, OutputError
from qiemamba.formats.columns import GEOPACKAGE, beside, write_layer
from qiemamba.formats.source import open_input
from qiemamba.formats.vectors import Features, read_features
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.layer import Layer
from qiemamba.guard import claim, finished, scratch_for, writing
from qiemamba.mapping.class_codes import READ_SIDE
from qiemamba.mapping.engine import Job
from qiemamba.mapping.maps import Map

TIE_BREAK = 1e-9  # of two classes with as many pixels, the surer wins


class Votes(NamedTuple):
    """The class that each feature's pixels vote for, its confidence, and how many pixels voted."""

    best: np.ndarray  # the position of its commonest class; -1 for none
    confidence: np.ndarray
    pixels: np.ndarray  # that are mapped


class Parcels:
    """The polygons of `--polygons`, and the GeoPackage that is to hold them with their classes."""

    def __init__(self, given: Any, out: str | PathLike[str] | None, tiles: Sequence[Tile]) -> None:
        if given is None or out is None:
            raise InputError("To label polygons, give both --polygons and --polygons-out.")
        self.path = Path(out)
        if self.path.suffix.lower() != GEOPACKAGE:
            raise OutputError(f"{self.path} must end in {GEOPACKAGE}. Choose another name.")
        with open_input(given, "polygons") as source:
            self.features = read_features(source, tiles)

    def label(
        self,
        predict: Callable[..., Map],
        job: Job,
        files: Mapping[str, str],
        calibrated: bool,
        overwrite: bool,
    ) -> Map:
        """Map the scene, and write the polygons.

        A confidence layer that only they need waits on disk, so that memory does not grow.
        """
        with claim([self.path], overwrite), scratch_for(self.path) as folder:
            asked = "map", *job.products
            if calibrated and "confidence" not in asked:
                job = replace(job, products=(*job.products, "confidence"))
                files = {**files, "confidence": str(folder)}
            mapped = predict(job, files, others=[self.path])
            self._write(mapped)
        return replace(mapped, layers={name: mapped.layers[name] for name in asked})

    def _write(self, mapped: Map) -> None:
        path = self.path
        votes = polygon_votes(mapped, self.features)
        added = {
            "class": np.array([*mapped.classes.names, None], object)[votes.best],
            "class_code": np.ma.masked_less(np.array([*mapped.classes.codes, -1])[votes.best], 0),
            "confidence": votes.confidence,
            "pixels": votes.pixels,
        }
        fields = beside(self.features.fields, added) | added
        with finished(path) as partial, writing(path, RuntimeError):
            write_layer(partial, path.stem, self.features.geometries, fields, self.features.crs)


def polygon_votes(mapped: Map, features: Features) -> Votes:
    """Each feature's majority class.

    Confidence is the calibrated probability of the pixels that vote for the commonest class,
    summed and divided by all the feature's pixels. It is NaN if the map has no confidence layer.
    """
    count = len(mapped.classes)
    votes, belief = np.zeros((2, len(features.geometries), count))
    for feature, kinds, sureness in _mapped_pixels(mapped, features):
        votes[feature] += np.bincount(kinds, minlength=count)
        belief[feature] += np.bincount(kinds, sureness, count)
    pixels = votes.sum(axis=1)
    best = (votes + TIE_BREAK * np.nan_to_num(belief)).argmax(axis=1)
    confidence = belief[np.arange(len(best)), best] / np.where(pixels, pixels, np.nan)
    return Votes(np.where(pixels, best, -1), confidence, pixels.astype(int))


def _mapped_pixels(mapped: Map, features: Features) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each feature with its pixels' classes and confidences, by tile. A place counts once."""
    maps = mapped.rasters["map"]
    together = Layer(maps)
    for tile, raster in enumerate(maps):
        earlier = [maps[other] for other in together.touching(raster.grid) if other < tile]
        counted = Layer(earlier) if earlier else None
        for feature, rows, cols in _covered_by_parts(features, raster):
            window = Window.around(rows + 0.5, cols + 0.5)
            kinds = mapped.classes.positions(raster.read(window)[0])
            wanted = np.zeros(kinds.shape, bool)
            wanted[rows - window.row, cols - window.col] = True
            wanted &= kinds >= 0
            if counted:
                _, has_class = counted.read(raster.grid.part(window))
                wanted &= ~has_class
            yield feature, kinds[wanted], _confidence(mapped, tile, window)[wanted]


def _covered_by_parts(
    features: Features, tile: Tile
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """As `Features.cover`, but a large polygon comes in several parts."""
    for part in tile.grid.window.pieces(READ_SIDE, READ_SIDE):
        for feature, rows, cols in features.cover(tile.grid.part(part)):
            yield feature, rows + part.row, cols + part.col


def _confidence(mapped: Map, tile: int, window: Window) -> np.ndarray:
    if "confidence" not in mapped.layers:
        return np.full((window.rows, window.cols), np.nan)
    raster = mapped.rasters["confidence"][tile]
    return raster.true_values(raster.read(window))[0]
