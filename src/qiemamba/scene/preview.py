"""As much of a scene as a picture can hold, laid out on one canvas."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qiemamba.geo.grid import Window
from qiemamba.labels.pixels import Labels
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import View

GAP = 2  # pixels between scattered tiles
MOST_SPREAD = 3  # of the canvas over the tiles, before they are set side by side
READ_SIDE = 256


@dataclass(frozen=True)
class Panel:
    tile: int
    window: Window  # of the tile
    place: Window  # on the canvas


@dataclass(frozen=True)
class Preview:
    panels: tuple[Panel, ...]
    shape: tuple[int, int]
    whole: bool  # it holds the entire scene
    scattered: bool  # tiles are set side by side, not where they lie

    @classmethod
    def of(cls, scene: Scene | View, labels: Labels | None, pixels: int) -> "Preview":
        """At most about `pixels` pixels, from where the labels are."""
        windows = _chosen(scene, labels, pixels)
        shown = sum(window.area for window in windows.values())
        first = scene.tiles[min(windows)].grid
        places = [first.aligned(scene.tiles[tile].grid.part(windows[tile])) for tile in windows]
        laid = [place for place in places if place]
        scattered = len(laid) < len(places) or Window.hull(laid).area > MOST_SPREAD * shown
        if scattered:
            laid = _shelved(list(windows.values()))
        hull = Window.hull(laid)
        panels = tuple(
            Panel(tile, window, place.moved(-hull.row, -hull.col))
            for (tile, window), place in zip(windows.items(), laid, strict=True)
        )
        return cls(panels, (hull.rows, hull.cols), shown == scene.pixels, scattered)

    def pieces(self, side: int = READ_SIDE) -> Iterator[Panel]:
        for panel in self.panels:
            shift = panel.place.row - panel.window.row, panel.place.col - panel.window.col
            for window in panel.window.pieces(side, side):
                yield Panel(panel.tile, window, window.moved(*shift))

    def mark(self, labels: Labels, values: np.ndarray | int, canvas: np.ndarray) -> np.ndarray:
        """Set `values` on the canvas where the labels lie."""
        for panel in self.panels:
            rows, cols = labels.row - panel.window.row, labels.col - panel.window.col
            shown = (labels.tile == panel.tile) & (rows >= 0) & (cols >= 0)
            shown &= (rows < panel.window.rows) & (cols < panel.window.cols)
            own = np.broadcast_to(values, len(labels))[shown]
            canvas[panel.place.slices][rows[shown], cols[shown]] = own
        return canvas


def _chosen(scene: Scene | View, labels: Labels | None, pixels: int) -> dict[int, Window]:
    """The most labelled tiles that fit, in their own order. If the first does not, a part of it."""
    counts = np.bincount(labels.tile if labels else [0], minlength=len(scene.tiles))
    best, *others = np.argsort(-counts, kind="stable").tolist()
    windows = {best: _around_labels(scene, best, labels, pixels)}
    room = pixels - windows[best].area
    for tile in others:
        window = scene.tiles[tile].grid.window
        if window.area <= room:
            windows[tile] = window
            room -= window.area
    return dict(sorted(windows.items()))


def _around_labels(scene: Scene | View, tile: int, labels: Labels | None, pixels: int) -> Window:
    grid = scene.tiles[tile].grid
    if grid.window.area <= pixels:
        return grid.window
    rows = min(grid.rows, max(math.isqrt(pixels), pixels // grid.cols))
    cols = min(grid.cols, pixels // rows)
    row, col = grid.rows // 2, grid.cols // 2
    if labels:
        own = labels[labels.tile == tile]
        _, window, _ = max(own.windows(max(rows, cols)), key=lambda found: len(found[2]))
        row, col = window.row + window.rows // 2, window.col + window.cols // 2
    top, left = np.clip([row - rows // 2, col - cols // 2], 0, [grid.rows - rows, grid.cols - cols])
    return Window(int(top), int(left), rows, cols)


def _shelved(windows: list[Window]) -> list[Window]:
    """Left to right in rows, to make a canvas somewhat wider than it is tall."""
    width = math.sqrt(1.6 * sum((w.rows + GAP) * (w.cols + GAP) for w in windows))
    places, row, col, tallest = [], 0, 0, 0
    for window in windows:
        if col and col + window.cols > width:
            row, col, tallest = row + tallest + GAP, 0, 0
        places.append(Window(row, col, window.rows, window.cols))
        col, tallest = col + window.cols + GAP, max(tallest, window.rows)
    return places
