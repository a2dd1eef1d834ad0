"""Layers of a preview as pictures."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from qiemamba.geo.layer import Layer
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.scene.bands import wavelengths_of
from qiemamba.scene.looks import bands_to_show
from qiemamba.scene.preview import Preview
from qiemamba.scene.regridding import HeightReader
from qiemamba.scene.view import HSI, LIDAR, View

LOSSLESS_PIXELS = 150_000
LONGEST_WEBP = 16_000
SIDES = Classes.from_names(
    ["Learned from", "Tested", "Left out"], ["#0060a8", "#e69f00", "#b8b8b8"]
)


@dataclass(frozen=True, eq=False)
class Picture:
    title: str
    rgba: np.ndarray
    legend: Classes | None = None
    ramp: tuple[str, str, tuple[str, ...]] | None = None  # low label, high label, colours
    caption: str = ""

    @property
    def uri(self) -> str:
        image, file = Image.fromarray(self.rgba), io.BytesIO()
        kind = "webp" if max(image.size) <= LONGEST_WEBP else "png"
        lossless = bool(self.legend) or image.width * image.height <= LOSSLESS_PIXELS
        image.save(file, kind, lossless=lossless, quality=75, method=1)
        return data_uri(file.getvalue(), f"image/{kind}")


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def class_picture(
    title: str, positions: np.ndarray, classes: Classes, caption: str = ""
) -> Picture:
    return Picture(title, classes.paint(positions), classes, caption=caption)


def ramp_picture(
    title: str, values: np.ndarray, colours: str, span: tuple[float, float], form: str, caption: str
) -> Picture:
    ramp, (low, high) = colormaps[colours], span
    stops = tuple(to_hex(ramp(at)) for at in np.linspace(0, 1, 7))
    rgba = ramp((values - low) / max(high - low, 1e-9), bytes=True)
    return Picture(title, rgba, ramp=(form.format(low), form.format(high), stops), caption=caption)


def label_picture(preview: Preview, labels: Labels) -> Picture:
    canvas = preview.mark(labels, labels.target, np.full(preview.shape, -1))
    return class_picture("Labels", canvas, labels.classes, "The ground whose class was given.")


def split_picture(preview: Preview, labels: Labels, splits: list[Split]) -> Picture:
    canvas = np.full(preview.shape, -1)
    if len(splits) > 1:
        for fold, split in enumerate(splits):
            preview.mark(split.test, fold, canvas)
        folds = Classes.from_names([f"Part {n + 1}" for n in range(len(splits))])
        return class_picture(
            "Split", canvas, folds, "Each part was held out in turn, to test the model."
        )
    for side, part in ((2, labels), (0, splits[0].train), (1, splits[0].test)):
        preview.mark(part, side, canvas)
    return class_picture("Split", canvas, SIDES, "The labels behind the score.")


def scene_pictures(view: View, preview: Preview) -> list[Picture]:
    """False colour, height, and a picture of each extra source."""
    shown = {name: bands_to_show(name, layer) for name, layer in view.layers.items()}
    canvases = {
        name: np.full((len(bands), *preview.shape), np.nan, "float32")
        for name, bands in shown.items()
    }
    for panel in preview.pieces():
        if block := view.read(panel.tile, panel.window):
            for name, canvas in canvases.items():
                values = block.sources[name][shown[name]]
                np.copyto(canvas[panel.place.slices], values, where=block.valid)
    pictures = []
    for name, canvas in canvases.items():
        bands = ", ".join(_band_name(view.layers[name], band) for band in shown[name])
        if name == LIDAR:
            pictures.append(_stretched_ramp("Height", canvas[0], "{:.1f} m", _height_caption(view)))
        elif len(canvas) == 1:
            pictures.append(_stretched_ramp(name, canvas[0], "{:.3g}", f"Shown: {bands}."))
        else:
            title = "False colour" if name == HSI else name
            pictures.append(
                Picture(title, _composite(canvas), caption=f"Red, green, blue: {bands}.")
            )
    return pictures


def _band_name(layer: Layer, band: int) -> str:
    wavelengths = wavelengths_of(layer.rasters[0])
    return f"{wavelengths[band]:.0f} nm" if wavelengths else f"band {band + 1}"


def _height_caption(view: View) -> str:
    reader = view.readers[LIDAR]
    levelled = isinstance(reader, HeightReader) and 0 in reader.surface_bands
    return "Above the local ground." if levelled else "The first LiDAR band."


def _span(values: np.ndarray) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]) if len(known) else (0, 1)
    return low, high


def _stretched_ramp(title: str, values: np.ndarray, form: str, caption: str) -> Picture:
    return ramp_picture(title, values, "cividis", _span(values), form, caption)


def _composite(bands: np.ndarray) -> np.ndarray:
    """RGBA from three bands, each stretched on its own."""
    channels = []
    for band in bands:
        low, high = _span(band)
        channels.append(np.nan_to_num((band - low) / max(high - low, 1e-9)).clip(0, 1) ** 0.85)
    return (np.dstack([*channels, np.isfinite(bands[0])]) * 255).astype("uint8")
