"""Layers of a preview as pictures."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.scene.preview import Preview
from qiemamba.scene.scene import Scene

INFRARED_RED_GREEN_NM = (850, 660, 550)
LOSSLESS_PIXELS = 150_000
SIDES = Classes.from_names(["Training", "Test", "Buffer"], ["#0060a8", "#e69f00", "#b8b8b8"])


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
        if self.legend or image.width * image.height <= LOSSLESS_PIXELS or max(image.size) > 16000:
            image.save(file, "WEBP" if max(image.size) <= 16000 else "PNG", lossless=True, method=1)
        else:
            image.save(file, "WEBP", quality=75, method=1)
        return data_uri(file.getvalue(), "image/webp" if max(image.size) <= 16000 else "image/png")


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
    return class_picture("Labels", canvas, labels.classes)


def split_picture(preview: Preview, labels: Labels, splits: list[Split]) -> Picture:
    canvas = np.full(preview.shape, -1)
    if len(splits) > 1:
        for fold, split in enumerate(splits):
            preview.mark(split.test, fold, canvas)
        folds = Classes.from_names([f"Fold {n + 1}" for n in range(len(splits))])
        return class_picture("Split", canvas, folds, "Each fold was held out in turn.")
    for side, part in ((2, labels), (0, splits[0].train), (1, splits[0].test)):
        preview.mark(part, side, canvas)
    return class_picture("Split", canvas, SIDES, "The labels behind the score.")


def scene_pictures(scene: Scene, preview: Preview) -> list[Picture]:
    """False colour and height, for the sources that the scene has."""
    count, wavelengths = scene.counts[0], scene.bands and scene.bands.kept_nm
    picks = [
        int(count * share) for share in ((0.25, 0.14, 0.08) if count > 150 else (0.7, 0.42, 0.25))
    ]
    if wavelengths and min(wavelengths) < 600 < max(wavelengths):
        picks = [int(np.abs(np.subtract(wavelengths, nm)).argmin()) for nm in INFRARED_RED_GREEN_NM]
    canvas = np.full((4, *preview.shape), np.nan, "float32")
    for panel in preview.pieces():
        if block := scene.read(panel.tile, panel.window):
            target = canvas[panel.place.slices]
            if scene.hsi:
                np.copyto(target[:3], block.hsi[picks], where=block.valid)
            if scene.lidar:
                np.copyto(target[3], block.lidar[0], where=block.valid)
    known = np.isfinite(canvas).any(axis=0)
    low, high = np.percentile(canvas[:, known], [1, 99], axis=1) if known.any() else np.ones((2, 4))
    pictures = []
    if scene.hsi:
        rgb = np.nan_to_num((canvas[:3].transpose(1, 2, 0) - low[:3]) / (high - low)[:3].clip(1e-9))
        rgba = (np.dstack([rgb.clip(0, 1) ** 0.85, known]) * 255).astype("uint8")
        bands = [f"{wavelengths[b]:.0f} nm" if wavelengths else f"band {b + 1}" for b in picks]
        pictures.append(
            Picture("False colour", rgba, caption=f"Red, green, blue: {', '.join(bands)}.")
        )
    if scene.lidar:
        caption = "Above the local ground." if scene.surface_bands else "The first LiDAR band."
        pictures.append(
            ramp_picture("Height", canvas[3], "cividis", (low[3], high[3]), "{:.1f} m", caption)
        )
    return pictures
