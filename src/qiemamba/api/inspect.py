"""`inspect`: what was understood of the inputs, before any training."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qiemamba.call import one_call
from qiemamba.geo.crs import crs_name
from qiemamba.geo.grid import Tile, Window
from qiemamba.geo.sampling import sample_windows
from qiemamba.guard import claim, finished, protect, protected
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import read_labels, refuse_unused_field
from qiemamba.lidar.structure import FEATURES
from qiemamba.parallel import side_by_side
from qiemamba.progress import Watch, track
from qiemamba.rules.result import Result, Table
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.labelled import on_data, settled_by
from qiemamba.scene.offset import measure_offset
from qiemamba.scene.preview import Preview
from qiemamba.scene.scene import Scene
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import HSI, LIDAR, View
from qiemamba.settings import NetworkSettings
from qiemamba.wording import counted

COVERAGE_PIXELS = 400_000  # beyond this, coverage is from a sample
PICTURE_PIXELS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Result):
    """`data` is what `inspect --json` prints, and its keys can be read from this object too."""

    _found: dict[str, Any]
    view: View
    labels: Labels | None
    inputs: list[Path]

    def __getitem__(self, key: str) -> Any:
        return self._found[key]

    def _data(self) -> dict[str, Any]:
        return self._found

    def summary(self) -> str:
        size = f"{counted(self['pixels'], 'pixel')} in {counted(len(self.view.tiles), 'tile')}"
        labelled = sum(row["pixels"] for row in self["classes"])
        return f"The scene has {size}." + (f" {labelled:,} are labelled." if labelled else "")

    def tables(self) -> list[Table]:
        rows = [["Input", "What was understood"]]
        for name, described in {HSI: self[HSI], LIDAR: self[LIDAR], **self["extra"]}.items():
            for key, value in (described or {}).items():
                rows.append([f"{name} {key.replace('_', ' ')}", _brief(key, value)])
        if self[HSI] and self[LIDAR]:
            down, right = self["offset_px"]
            action = "will be corrected" if self["offset_is_clear"] else "left alone"
            rows.append(["offset", f"{down:+.2f} rows, {right:+.2f} columns ({action})"])
        if not self["classes"]:
            return [Table(rows, numbers=False)]
        keys = "name", "code", "pixels", "polygons", "groups"
        classes = [[_brief(key, row[key]) for key in keys] for row in self["classes"]]
        return [Table(rows, numbers=False), Table([[key.title() for key in keys], *classes])]

    @cached_property
    def _chart(self) -> Any:
        from qiemamba.report.charts import contact_sheet
        from qiemamba.report.pictures import label_picture, scene_pictures

        preview = Preview.of(self.view, self.labels, PICTURE_PIXELS)
        labelled = [label_picture(preview, self.labels)] if self.labels else []
        return contact_sheet([*scene_pictures(self.view, preview), *labelled])

    @one_call()
    def save_picture(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        protect(self.inputs)
        with claim([Path(path)], overwrite), finished(Path(path)) as partial:
            partial.write_bytes(self._chart.png)

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self["notes"])
        return super()._repr_html_() + notes + f'<img src="{self._chart.uri}">'


@one_call(rereads=True)
def inspect(
    scene: Scene, labels: Any = None, *, label_field: str | None = None, heights: str = "auto"
) -> Inspection:
    scene, known = Scene.of(scene), None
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
    return Inspection(data, view, known, protected())


def _grid(tiles: Sequence[Tile]) -> dict[str, Any]:
    first = tiles[0]
    return {
        "files": len(tiles),
        "first_shape": list(first.stored.shape),
        "first_extent": str(first.grid),
        "crs": crs_name(first.grid.crs) if first.grid.crs else None,
        "pixel_m": first.grid.pixel_m,
    }


def _rasters(scene: Scene, name: str) -> dict[str, Any]:
    bands, first = scene.usable_bands[name], scene.rasters[name][0]
    return _grid(scene.rasters[name]) | {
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
        grid = _grid(scene.lidar.rasters)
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
