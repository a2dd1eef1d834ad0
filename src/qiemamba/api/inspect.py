"""`inspect`: what was understood of the inputs, before any training."""

from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.geo.grid import Tile, crs_name
from qiemamba.geo.sampling import sample_windows
from qiemamba.guard import finished, refuse_existing
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels
from qiemamba.lidar.structure import FEATURES
from qiemamba.progress import Watch
from qiemamba.scene.labelled import on_data, settled_by
from qiemamba.scene.offset import measure_offset
from qiemamba.scene.preview import Preview
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.wording import html_table

COVERAGE_PIXELS = 400_000  # beyond this, coverage is from a sample
PICTURE_PIXELS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """`data` is what `inspect --json` prints, and its keys can be read from this object too."""

    data: dict[str, Any]
    scene: Scene
    labels: Labels | None

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def tables(self) -> list[list[list[str]]]:
        rows = [["Input", "What was understood"]]
        for name in ("hsi", "lidar"):
            described = (self.data[name] or {}).items()
            rows += [[f"{name} {key}".replace("_", " "), _brief(key, v)] for key, v in described]
        down, right = self.data["offset_px"]
        action = "will be corrected" if self.data["offset_is_clear"] else "left alone"
        if self.data["hsi"] and self.data["lidar"]:
            rows.append(["offset", f"{down:+.2f} rows, {right:+.2f} columns ({action})"])
        keys = "name", "code", "pixels", "polygons", "groups"
        classes = [[_brief(key, row[key]) for key in keys] for row in self.data["classes"]]
        return [rows, [[key.title() for key in keys], *classes]] if classes else [rows]

    @cached_property
    def _chart(self) -> Any:
        from qiemamba.report.charts import contact_sheet
        from qiemamba.report.pictures import label_picture, scene_pictures

        preview = Preview.of(self.scene, self.labels, PICTURE_PIXELS)
        labelled = [label_picture(preview, self.labels)] if self.labels else []
        return contact_sheet([*scene_pictures(self.scene, preview), *labelled])

    def save_picture(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        refuse_existing(Path(path), overwrite)
        with finished(Path(path)) as partial:
            partial.write_bytes(self._chart.png)

    def __repr__(self) -> str:
        rows = [row for table in self.tables() for row in table]
        return "\n".join([*(f"{row[0]:24}{'  '.join(row[1:])}" for row in rows), *self["notes"]])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self["notes"])
        return "".join(map(html_table, self.tables())) + notes + f'<img src="{self._chart.uri}">'


def inspect(
    scene: Scene, labels: Any = None, *, label_field: str | None = None, heights: str = "auto"
) -> Inspection:
    scene = Scene.of(scene)
    with Watch() as watch:
        scene = (scene if labels is None else settled_by(scene, labels)).announced()
        sensor = Sensor.of(scene, heights)
        known = None
        if labels is not None:
            known = on_data(read_labels(labels, scene.tiles, label_field), scene)
        offset, coverage = measure_offset(scene), _coverage(scene)
    data = {
        "pixels": scene.pixels,
        "hsi": _cube(scene) | {"coverage": coverage[0]} if scene.hsi else None,
        "lidar": _lidar(scene, sensor) | {"coverage": coverage[1]} if scene.lidar else None,
        "offset_px": [offset.rows, offset.cols],
        "offset_is_clear": offset.clear,
        "classes": _classes(known) if known else [],
        "notes": list(dict.fromkeys([*scene.notes, *watch.notes])),
    }
    return Inspection(data, sensor.applied(replace(scene, offset=offset.correction)), known)


def _grid(tiles: list[Any], files: int | None = None) -> dict[str, Any]:
    first: Tile = tiles[0]
    return {
        "files": files or len(tiles),
        "first_shape": list(first.stored.shape),
        "first_extent": str(first.grid),
        "crs": crs_name(first.grid.crs) if first.grid.crs else None,
        "pixel_m": first.grid.pixel_m,
    }


def _cube(scene: Scene) -> dict[str, Any]:
    assert scene.bands is not None
    bands, first = scene.bands, scene.cubes[0]
    return _grid(list(scene.cubes)) | {
        "bands": bands.count,
        "bands_kept": len(bands.kept),
        "bands_dropped": sorted({*range(1, bands.count + 1)} - {band + 1 for band in bands.kept}),
        "wavelength_nm": bands.kept_nm,
        "type": first.dtype,
        "scale": scene.scale,
        "nodata": None if first.nodata is None else f"{first.nodata:g}",
    }


def _lidar(scene: Scene, sensor: Sensor) -> dict[str, Any]:
    assert scene.lidar is not None and scene.sources[1] is not None
    if scene.recipe:
        grid = {"files": len(scene.sources[1].files({".las", ".laz"})), "features": list(FEATURES)}
    else:
        grid = _grid(scene.lidar.rasters)
    kind = "surface model" if 0 in sensor.surface_bands else "height above ground"
    return grid | {
        "bands": scene.lidar.count,
        "kind": "points" if scene.recipe else kind,
        "unit": "m",
    }


def _coverage(scene: Scene) -> list[float]:
    """The share of the tiles' pixels for which each source has data."""
    covered, seen = np.zeros(2), 0
    for tile, window in sample_windows([tile.grid.window for tile in scene.tiles]):
        reads = scene.read_cube(tile, window), scene.read_delivered_lidar(tile, window)
        covered += [valid.sum() for _, valid in reads]
        if (seen := seen + window.rows * window.cols) >= COVERAGE_PIXELS:
            break
    return (covered / seen).tolist()


def _classes(labels: Labels) -> list[dict[str, Any]]:
    return [
        {
            "code": code,
            "name": labels.classes.names[index],
            "pixels": int(labels.counts[index]),
            "polygons": None
            if labels.feature is None
            else len(np.unique(labels.feature[labels.target == index])),
            "groups": len(np.unique(labels.group[labels.target == index])),
        }
        for index, code in enumerate(labels.classes.codes)
    ]


def _brief(key: str, value: Any) -> str:
    if value is None or value == []:
        return "none"
    if key == "wavelength_nm":
        return f"{min(value):g} to {max(value):g}"
    if key == "bands_dropped":
        spans = np.split(value, np.flatnonzero(np.diff(value) > 1) + 1)
        return ", ".join(
            f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans
        )
    if isinstance(value, list):
        return (" x " if key == "first_shape" else ", ").join(map(str, value))
    if key == "coverage":
        return f"{value:.1%}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
