"""`inspect`: what is understood of a scene and its labels, or of a run or a map."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from qiemamba.api.description import Description, brief, grid_facts
from qiemamba.call import one_call
from qiemamba.checking.amount_reader import AmountReader
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Window
from qiemamba.geo.sampling import sample_windows
from qiemamba.guard import protected
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import MOST_UNNAMED_CLASSES, read_labels, refuse_unused_field
from qiemamba.lidar.structure import FEATURES
from qiemamba.mapping.maps import Map
from qiemamba.parallel import side_by_side
from qiemamba.progress import Watch, track
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.rules.result import Table
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.labelled import on_data, settled_by
from qiemamba.scene.offset import measure_offset
from qiemamba.scene.preview import Preview
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import HSI, LIDAR, View
from qiemamba.settings import NetworkSettings
from qiemamba.wording import counted

if TYPE_CHECKING:
    from qiemamba.classifier.classifier import Classifier
    from qiemamba.report.charts import Chart

COVERAGE_PIXELS = 400_000  # beyond this, coverage is from a sample
PICTURE_PIXELS = 1_000_000
PICTURE_BANDS = 4  # a map with a colour table also opens as a cube of its colours


@dataclass(frozen=True, eq=False, repr=False)
class SceneDescription(Description):
    """What was understood of each source and of the labels, before any training."""

    view: View
    labels: Labels | None

    def summary(self) -> str:
        size = f"{counted(self['pixels'], 'pixel')} in {counted(len(self.view.tiles), 'tile')}"
        labelled = sum(row["pixels"] for row in self["classes"])
        return f"The scene has {size}." + (f" {labelled:,} are labelled." if labelled else "")

    def tables(self) -> list[Table]:
        rows = [["Input", "What was understood"]]
        for name, described in {HSI: self[HSI], LIDAR: self[LIDAR], **self["extra"]}.items():
            for key, value in (described or {}).items():
                rows.append([f"{name} {key.replace('_', ' ')}", brief(key, value)])
        if self[HSI] and self[LIDAR]:
            down, right = self["offset_px"]
            action = "will be corrected" if self["offset_is_clear"] else "left alone"
            rows.append(["offset", f"{down:+.2f} rows, {right:+.2f} columns ({action})"])
        if not self["classes"]:
            return [Table(rows, numbers=False)]
        keys = "name", "code", "pixels", "polygons", "groups"
        classes = [[brief(key, row[key]) for key in keys] for row in self["classes"]]
        return [Table(rows, numbers=False), Table([[key.title() for key in keys], *classes])]

    def _draw(self) -> "Chart":
        from qiemamba.report.charts import contact_sheet
        from qiemamba.report.pictures import label_picture, scene_pictures

        preview = Preview.of(self.view, self.labels, PICTURE_PIXELS)
        labelled = [label_picture(preview, self.labels)] if self.labels else []
        return contact_sheet([*scene_pictures(self.view, preview), *labelled])


@one_call(rereads=True)
def inspect(
    scene: "SceneInput | Map | Classifier",
    labels: LabelInput | None = None,
    *,
    label_field: str | None = None,
    heights: str = "auto",
) -> Description:
    """Describe a scene with its labels, a trained run, a map of ours, or any class map.

    Parameters
    ----------
    scene
        A `Scene`, a `Classifier`, a `Map`, or the path of a cube, a run or a map. A raster of one
        band is a map if it has a legend or, without labels, holds a few whole numbers.
    labels, label_field, heights
        See `help(qiemamba)`. They are only for a scene.

    Returns
    -------
    Description

    Examples
    --------
    >>> qiemamba.inspect(scene, labels)
    SceneDescription(The scene has 46,800 pixels in 1 tile. ... are labelled.)
    """
    for_scenes = options_given(labels=labels is not None, label_field=label_field, heights=heights)
    if _is_run(scene):
        from qiemamba.api.run_description import RunDescription  # it imports torch

        refuse_unused(for_scenes, "a run is described, and not a scene")
        return RunDescription.of(scene)
    with Watch() as watch:
        if amounts := _our_amounts(scene):
            from qiemamba.api.amount_description import AmountDescription

            refuse_unused(for_scenes, "a map is only described here, and `evaluate` scores it")
            return AmountDescription.of(amounts, watch)
        opened = _map_or_scene(scene, has_labels=labels is not None)
        if isinstance(opened, Map):
            from qiemamba.api.map_description import MapDescription

            refuse_unused(for_scenes, "a map is only described here, and `evaluate` scores it")
            return MapDescription.of(opened, watch)
    return _describe_scene(opened, labels, label_field, heights)


def _is_run(given: object) -> "TypeGuard[AnyPath | Classifier]":
    if isinstance(given, str | os.PathLike):
        model = Path(given, "model.safetensors")
        return Path(given).suffix == ".safetensors" or os.path.isfile(model)
    return hasattr(given, "weights")  # a Classifier, whose import is slow


def _our_amounts(given: Any) -> AmountReader | None:
    """Only tags tell a map of fractions or of a number from an image."""
    return None if isinstance(given, Scene) else AmountReader.open(given, only_tagged=True)


def _map_or_scene(given: Any, has_labels: bool) -> Map | Scene:
    if isinstance(given, Map):
        return Map.open(given)
    if isinstance(given, Scene) or Source.of(given).in_memory:
        return Scene.of(given)
    try:
        scene = Scene.of(given)
    except InputError:  # a hint such as #ignore= is only for a map
        with suppress(InputError):
            return Map.open(given)
        raise
    if len(scene.cubes[0].bands) > PICTURE_BANDS:
        return scene
    try:
        first = open_rasters(Source.of(given), Expected("map"))[0]
    except InputError:
        return scene
    if len(first.bands) == 1 and (first.names or first.colours):
        return Map.open(given)
    if first.scale == 1 and not has_labels:
        with suppress(InputError):
            if len((mapped := Map.open(given)).classes) <= MOST_UNNAMED_CLASSES:
                return mapped
    return scene


def _describe_scene(
    scene: Scene, labels: Any, label_field: str | None, heights: str
) -> SceneDescription:
    known = None
    if labels is None:
        refuse_unused(options_given(label_field=label_field), "there are no --labels")
    with Watch() as watch:
        scene = (scene if labels is None else settled_by(scene, labels)).announced()
        refuse_unused_heights(scene, heights)
        sensor = Sensor.of(scene, NetworkSettings(heights=heights).heights)
        if labels is not None:
            known = on_data(read_labels(labels, scene.tiles, label_field), scene.view)
            refuse_unused_field(label_field, known)
        offset, coverage = measure_offset(scene.view), _coverage(scene.view)
    described = {name: _rasters(scene, name) for name in scene.rasters}
    if scene.lidar:
        described[LIDAR] = _lidar(scene, sensor)
    for name, source in described.items():
        source["coverage"] = coverage[name]
    data = {
        "kind": "scene",
        "pixels": scene.pixels,
        HSI: described.pop(HSI, None),
        LIDAR: described.pop(LIDAR, None),
        "extra": described,
        "offset_px": [offset.rows, offset.cols],
        "offset_is_clear": offset.clear,
        "classes": _classes(known.once()) if known else [],
        "notes": list(watch.notes_after(scene.notes)),
    }
    view = sensor.view(scene)
    if offset.clear:
        view = view.changed(LIDAR, offset=offset.correction)
    return SceneDescription(data, protected(), view, known)


def _rasters(scene: Scene, name: str) -> dict[str, Any]:
    bands, first = scene.usable_bands[name], scene.rasters[name][0]
    return grid_facts(scene.rasters[name]) | {
        "bands": bands.count,
        "bands_kept": len(bands.kept),
        "bands_dropped": sorted({*range(1, bands.count + 1)} - {band + 1 for band in bands.kept}),
        "wavelength_nm": bands.kept_nm,
        "type": first.dtype,
        "scale": scene.view.layers[name].scale,
        "nodata": None if first.nodata is None else f"{first.nodata:g}",
    }


def _lidar(scene: Scene, sensor: Sensor) -> dict[str, Any]:
    assert scene.lidar is not None
    if scene.recipe:
        grid = {
            "files": len(scene.sources[LIDAR].entries({".las", ".laz"})),
            "features": list(FEATURES),
        }
    else:
        grid = grid_facts(scene.lidar.rasters)
    kind = "surface model" if 0 in sensor.surface_bands else "height above ground"
    return grid | {
        "bands": scene.lidar.count,
        "kind": "points" if scene.recipe else kind,
        "unit": "m",
    }


def _coverage(view: View) -> dict[str, float]:
    """The share of the tiles' pixels for which each source has data."""

    def count(tile: int, window: Window) -> list[int]:
        covered = [view.read_delivered(name, tile, window)[1].sum() for name in view.layers]
        return [window.rows * window.cols, *covered]

    totals = np.zeros(1 + len(view.layers), int)
    windows = sample_windows([tile.grid.window for tile in view.tiles])
    for counts in track(side_by_side(lambda at: count(*at), windows), "Measuring coverage"):
        totals += counts
        if totals[0] >= COVERAGE_PIXELS:
            break
    return dict(zip(view.layers, (totals[1:] / totals[0]).tolist(), strict=True))


def _classes(labels: Labels) -> list[dict[str, Any]]:
    rows = []
    for index, (code, name, _) in enumerate(labels.classes.legend):
        own = labels.target == index
        polygons = None if labels.feature is None else len(np.unique(labels.feature[own]))
        groups = len(np.unique(labels.group[own]))
        rows.append(
            {
                "code": code,
                "name": name,
                "pixels": int(own.sum()),
                "polygons": polygons,
                "groups": groups,
            }
        )
    return rows
