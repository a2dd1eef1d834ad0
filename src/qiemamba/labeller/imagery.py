"""The looks of a scene, as square pictures at any zoom."""

import io
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from qiemamba.geo.grid import Window
from qiemamba.labeller.canvas import Canvas, paste, stepped
from qiemamba.scene.bands import wavelengths_of
from qiemamba.scene.looks import TRUE_COLOUR_NM, bands_to_show, nearest_bands
from qiemamba.scene.scene import Scene
from qiemamba.scene.view import HSI, LIDAR, View

SIDE = 256
COARSEST_STEP = 16  # further out than this, the page shows only where the tiles lie
KEPT_BYTES = 96 * 2**20
COMPONENT_BANDS = 24
HEIGHT_COLOURS = ("#00224e", "#35456c", "#666970", "#948e77", "#c8b866", "#fee838")

Mix = Callable[[np.ndarray], np.ndarray]  # from (pixels, bands) to (pixels, 1 or 3)


def png(rgba: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(rgba).save(file, "png", compress_level=1)
    return file.getvalue()


def blank_tile(step: int, row: int, col: int) -> tuple[Window, np.ndarray]:
    """A window, and a clear picture for its every `step`-th pixel. `row` and `col` count those."""
    side = SIDE * step
    return Window(row * side, col * side, side, side), np.zeros((SIDE, SIDE, 4), "uint8")


def ramp(shares: np.ndarray, colours: Sequence[str]) -> np.ndarray:
    """RGB or RGBA for values from 0 to 1."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    at = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(shares, at, part) for part in stops.T], axis=-1).astype("uint8")


@dataclass(frozen=True, eq=False)
class Look:
    title: str
    view: View  # it reads the source `name` with few bands
    name: str
    bands: Sequence[int]  # among those
    sample: np.ndarray  # (pixels, bands) as they are read
    mix: Mix = np.asarray
    together: bool = False  # one stretch for all three colours keeps them natural

    @cached_property
    def span(self) -> np.ndarray:
        """The values that are shown darkest and brightest."""
        return np.percentile(self.mix(self.sample), [1, 99], axis=None if self.together else 0)

    def coloured(self, values: np.ndarray) -> np.ndarray:
        low, high = self.span
        shares = ((self.mix(values) - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
        if shares.shape[1] == 1:
            return ramp(shares[:, 0], HEIGHT_COLOURS)
        return (255 * shares ** (0.6 if self.together else 0.85)).astype("uint8")


class Imagery:
    def __init__(self, scene: Scene, view: View, canvas: Canvas) -> None:
        self.canvas, self.looks = canvas, _looks(scene, view)
        kept: LRUCache[tuple, bytes] = LRUCache(KEPT_BYTES, len)
        self.tile = cached(kept, lock=threading.Lock())(self._tile)

    def _tile(self, index: int, step: int, row: int, col: int) -> bytes:
        look = self.looks[index]
        window, image = blank_tile(step, row, col)
        for piece in self.canvas.pieces(window, step):
            values, valid = look.view.read_source(look.name, piece.tile, piece.window)
            values, valid = values[:, ::step, ::step][look.bands], valid[::step, ::step]
            rgba = np.full((*valid.shape, 4), 255, "uint8")
            rgba[valid, :3] = look.coloured(values[:, valid].T.astype("float32"))
            paste(image, stepped(window, step), rgba, valid, piece.place)
        return png(image)


def _looks(scene: Scene, view: View) -> list[Look]:
    looks = _cube_looks(scene, view) if HSI in view.layers else []
    if LIDAR in view.layers:
        parts = [
            view.read_source(LIDAR, part.tile, part.window)[0][0, part.valid]
            for part in view.sample
        ]
        looks.append(Look("Height", view, LIDAR, [0], np.concatenate(parts)[:, None]))
    for name in list(view.readers)[2:]:
        looks.append(_of_bands(name, scene, view, name, bands_to_show(name, view.layers[name])))
    return looks


def true_colour_bands(wavelengths: Sequence[float] | None) -> list[int] | None:
    """None unless the bands reach from blue to red."""
    if wavelengths and min(wavelengths) < 500 and max(wavelengths) > 620:
        return nearest_bands(wavelengths, TRUE_COLOUR_NM)
    return None


def _cube_looks(scene: Scene, view: View) -> list[Look]:
    cube, looks = view.layers[HSI], []
    if natural := true_colour_bands(wavelengths_of(cube.rasters[0])):
        looks.append(replace(_of_bands("True colour", scene, view, HSI, natural), together=True))
    looks.append(_of_bands("False colour", scene, view, HSI, bands_to_show(HSI, cube)))
    if cube.count > 3:
        spread = np.unique(np.linspace(0, cube.count - 1, COMPONENT_BANDS + 2)[1:-1].round())
        look = _of_bands("Components", scene, view, HSI, spread.astype(int).tolist())
        looks.append(replace(look, mix=_components(look.sample)))
    return looks


def _of_bands(title: str, scene: Scene, view: View, name: str, bands: Sequence[int]) -> Look:
    usable, distinct = scene.usable_bands[name], sorted(set(bands))
    few = replace(usable, kept=tuple(usable.kept[band] for band in distinct))
    narrow = scene.with_bands(scene.usable_bands | {name: few})
    parts = [part.sources[name][bands][:, part.valid] for part in view.sample]
    sample = np.concatenate(parts, axis=1).T * (view.scales[name] / narrow.scales[name])
    return Look(title, narrow, name, [distinct.index(band) for band in bands], sample)


def _components(sample: np.ndarray) -> Mix:
    """The first three principal components of the spectra's shapes, which shade hardly changes."""
    axes = np.linalg.eigh(np.cov(shapes_of(sample).T)).eigenvectors[:, :-4:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
    return lambda values: shapes_of(values) @ axes


def shapes_of(spectra: np.ndarray) -> np.ndarray:
    """Each of (..., bands) over its length."""
    return spectra / np.linalg.norm(spectra, axis=-1, keepdims=True).clip(1e-20)
