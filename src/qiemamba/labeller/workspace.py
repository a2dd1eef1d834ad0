"""One scene and one file of labels, and everything that the page can ask of them."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.labeller.canvas import Canvas
from qiemamba.labeller.imagery import COARSEST_STEP, HEIGHT_COLOURS, Imagery
from qiemamba.labeller.label_file import LabelFile
from qiemamba.labeller.runs import Runs
from qiemamba.labeller.signatures import Spectra
from qiemamba.labeller.snapshot import Contents
from qiemamba.scene.mask import Mask
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import View

if TYPE_CHECKING:
    from qiemamba.labeller.draft import Drafter

MOST_DRAWN = 5000  # features in one view


@dataclass(eq=False)
class Workspace:
    scene: Scene
    view: View
    file: LabelFile
    runs: Runs
    mask: Mask | None = None  # with `min_height`, it bounds the suggestions
    min_height: float = 0.0

    def __post_init__(self) -> None:
        self.canvas = Canvas(self.view)
        self.imagery = Imagery(self.scene, self.view, self.canvas)
        self.spectra = Spectra(self.view)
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
            "file": self.file.path.name,
            "rows": self.canvas.window.rows,
            "cols": self.canvas.window.cols,
            "panels": [panel.place for panel in self.canvas.panels],
            "names": [tile.name for tile in self.view.tiles],
            "pixel_m": self.view.tiles[0].grid.pixel_m,
            "coarsest": COARSEST_STEP,
            "looks": looks,
            "ramp": HEIGHT_COLOURS,
            "axes": self.spectra.axes(),
        }

    def state(self) -> dict[str, Any]:
        version, contents = self.file.version, self.file.contents
        counts = contents.counts
        return {
            "version": version,
            "blind": contents.is_sample,
            "classes": [
                {"name": name, "colour": colour, "pixels": counts[name]}
                for name, colour in contents.legend.items()
            ],
            "can_undo": bool(self.file.done),
            "can_redo": bool(self.file.undone),
            "run": self.runs.latest and self.runs.latest.described(),
        }

    def shapes(self, window: Window) -> list[dict[str, Any]]:
        """The labels in a window, and the points that wait for one, as GeoJSON."""
        contents, shapes = self.file.contents, []
        for feature, shape in self.canvas.drawn(contents.features, window):
            name = contents.names[feature]
            if name is not None or contents.features.are_points[feature]:
                shapes.append((name, shape))
        return [
            {"class": name, "geometry": shapely.geometry.mapping(shape), "bounds": shape.bounds}
            for name, shape in shapes[:: len(shapes) // MOST_DRAWN + 1]
        ]

    def points(self) -> list[dict[str, Any]]:
        """The file's points to visit, in its order: all of a sample's, or else the blank ones."""
        contents, points = self.file.contents, []
        wanted = contents.features.are_points & (contents.is_sample | (contents.drawn.targets < 0))
        for feature in np.flatnonzero(wanted):
            place = self.canvas.locate(contents.features.geometries[feature].centroid)
            if place:
                key, name = contents.keys[feature], contents.names[feature]
                points.append({"key": key, "row": place[0], "col": place[1], "class": name})
        return points
