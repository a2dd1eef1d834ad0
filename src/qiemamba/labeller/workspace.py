"""One scene and one file of labels, and everything that the page can ask of them."""

import math
import secrets
import threading
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.labeller.backdrop import Backdrop
from qiemamba.labeller.canvas import Canvas
from qiemamba.labeller.imagery import COARSEST_STEP, HEIGHT_COLOURS, Imagery
from qiemamba.labeller.label_file import LabelFile
from qiemamba.labeller.runs import Runs
from qiemamba.labeller.signatures import Signatures
from qiemamba.labeller.snapshot import Contents
from qiemamba.scene.mask import Mask
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import View
from qiemamba.wording import counted

if TYPE_CHECKING:
    from qiemamba.labeller.draft import Drafter
    from qiemamba.labeller.review import Doubted

MOST_DRAWN = 5000  # features in one view
MOST_FOUND = 50


@dataclass(eq=False)
class Workspace:
    scene: Scene
    view: View
    file: LabelFile
    runs: Runs
    mask: Mask | None = None  # with `min_height`, it bounds the suggestions
    min_height: float = 0.0
    backdrop: Backdrop | None = None

    def __post_init__(self) -> None:
        self.opening = secrets.token_hex(8)  # tells its tabs from an earlier page's on this port
        self.canvas = Canvas(self.view)
        self.imagery = Imagery(self.scene, self.view, self.canvas)
        self.signatures = Signatures(self.view)
        self._drafter: Drafter | None = None
        self._lock = threading.Lock()

    @property
    def drafter(self) -> "Drafter":
        with self._lock:
            if self._drafter is None:
                from qiemamba.labeller.draft import Drafter

                self._drafter = Drafter(self.view, self.canvas, self.mask, self.min_height)
            return self._drafter

    def sighted(self) -> Contents:
        """The file's contents, for anything that would hint at a point's class."""
        contents = self.file.contents
        if contents.is_sample:
            raise InputError("A sample is filled in blind, so nothing is learned from it.")
        return contents

    @cached_property
    def layout(self) -> dict[str, Any]:
        """What never changes."""
        looks = [
            {
                "title": look.title,
                "span": np.ravel(look.span).tolist(),
                "ramp": len(look.bands) == 1,
            }
            for look in self.imagery.looks
        ]
        return {
            "opening": self.opening,
            "file": self.file.path.name,
            "rows": self.canvas.window.rows,
            "cols": self.canvas.window.cols,
            "panels": [panel.place for panel in self.canvas.panels],
            "names": [PurePath(tile.name).stem for tile in self.view.tiles],
            "pixel_m": self.view.tiles[0].grid.pixel_m,
            "coarsest": COARSEST_STEP,
            "looks": looks,
            "ramp": HEIGHT_COLOURS,
            "axes": self.signatures.axes(),
            "min_height": self.min_height,
            "masked": self.mask is not None,
            "backdrop": self.backdrop and self.backdrop.layout(self.canvas),
        }

    def state(self) -> dict[str, Any]:
        version, contents = self.file.version, self.file.contents
        attempt, finished = self.runs.latest, self.runs.finished
        return {
            "version": version,
            "blind": contents.is_sample,
            "surveyed": contents.has_surveyed,
            "classes": [
                {
                    "name": name,
                    "colour": colour,
                    "pixels": contents.counts[name],
                    "features": contents.feature_counts[name],
                    "fixed": name in self.file.fixed,
                }
                for name, colour in contents.legend.items()
            ],
            "has_doubts": self.runs.doubtful is not None,
            "can_undo": bool(self.file.done),
            "can_redo": bool(self.file.undone),
            "attempt": attempt and attempt.described(),
            "run": finished.described(contents) if finished and not contents.is_sample else None,
        }

    def pixel(self, row: int, col: int) -> dict[str, Any] | None:
        """What there is to say of one of the canvas's pixels. None if it lies on no tile."""
        found = self.canvas.pixel(row, col)
        if found is None:
            return None
        grid = self.view.tiles[found.tile].grid.part(found.window)
        return {
            "tile": found.tile,
            "class": self.file.contents.class_at(grid),
            "masked": bool(self.mask and not self.mask.read(grid).all()),
            **self.signatures.at(found.tile, *found.window[:2]),
        }

    def shapes(self, window: Window) -> list[dict[str, Any]]:
        """The features in a window."""
        contents = self.file.contents
        shapes = list(self.canvas.drawn(contents.features, window))
        return [_described(contents, *each) for each in shapes[:: len(shapes) // MOST_DRAWN + 1]]

    def keys_under(self, row: float, col: float, reach: float) -> list[int]:
        """The features within `reach` of a place: points, then polygons, the smallest first."""
        contents, place = self.file.contents, shapely.Point(col, row)
        window = Window(math.floor(row), math.floor(col), 1, 1).grown(math.ceil(reach))
        ranks = {}
        for feature, shape in self.canvas.drawn(contents.features, window):
            if (distance := shape.distance(place)) <= reach:
                ranks[contents.keys[feature]] = (shape.area > 0, distance, shape.area)
        return sorted(ranks, key=ranks.__getitem__)

    def feature(self, key: int) -> dict[str, Any] | None:
        """One feature, its columns and a pixel in it. None if it is gone, or lies off the scene."""
        contents = self.sighted()
        if key not in contents.keys:
            return None
        feature = contents.feature(key)
        alone = replace(contents.features, geometries=contents.features.geometries[[feature]])
        parts = [shape for _, shape in self.canvas.drawn(alone, self.canvas.window)]
        if not parts:
            return None
        shape = parts[0] if len(parts) == 1 else shapely.GeometryCollection(parts)
        cells = {"columns": self.file.row(key), "mismatches": self.file.mismatches(key)}
        texts = {kind: [(name, _as_text(row[name])) for name in row] for kind, row in cells.items()}
        inside = parts[0].representative_point()
        pixel = {"row": math.floor(inside.y), "col": math.floor(inside.x)}
        return _described(contents, feature, shape) | texts | {"pixel": pixel}

    def search(self, text: str) -> list[dict[str, Any]]:
        """The first few features that have the text in a column."""
        self.sighted()
        found = islice(self.file.search(text), MOST_FOUND)
        return [{"key": key, "text": cell} for key, cell in found]

    def doubts(self) -> "dict[int, Doubted]":
        """By key, the features that a run found worth checking."""
        contents = self.file.contents
        if self.runs.doubtful is None or contents.is_sample:
            return {}
        from qiemamba.labeller.review import worth_checking  # slow to import

        return worth_checking(self.runs.doubtful, contents)

    def points(self) -> list[dict[str, Any]]:
        """The points to visit: all of a sample's, or else the blank ones that lie on the scene.

        A sample's point that lies off the scene has no row and column.
        """
        contents, points = self.file.contents, []
        numbers = contents.point_numbers
        blank = np.flatnonzero(contents.features.are_points & (contents.drawn.targets < 0))
        for feature in sorted(numbers, key=numbers.__getitem__) or blank.tolist():
            shape = contents.features.geometries[feature]
            place = self.canvas.locate(shape.centroid) if shape else None
            if place or contents.is_sample:
                row, col = place or (None, None)
                point = {"key": contents.keys[feature], "number": numbers.get(feature)}
                points.append(point | {"row": row, "col": col, "class": contents.names[feature]})
        return points


def _described(contents: Contents, feature: int, shape: shapely.Geometry) -> dict[str, Any]:
    key = contents.keys[feature]
    return {
        "key": key,
        "class": contents.names[feature],
        "surveyed": key not in contents.checksums,
        "geometry": shapely.geometry.mapping(shape),
        "bounds": shape.bounds,
    }


def _as_text(cell: object) -> str:
    """As text, since a browser would round a large whole number."""
    if isinstance(cell, bytes):
        return counted(len(cell), "byte")
    return "" if cell is None else str(cell)
