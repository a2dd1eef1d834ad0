"""The tags that say what made a map. They hold no path, no secret and no place of a label."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from qiemamba import __version__
from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.amount_verdict import judge_amounts
from qiemamba.assessment.verdict import judge
from qiemamba.errors import reading
from qiemamba.geo.layer import Layer
from qiemamba.geo.raster import Raster
from qiemamba.guard import protected
from qiemamba.labels.classes import Classes
from qiemamba.labels.sketch import Sketch
from qiemamba.scene.view import View

VERSION_TAG, INPUTS_TAG = "QIEMAMBA_VERSION", "INPUT_FILES"
MODEL_TAG, KEY_TAG, SCORE_TAG, SKETCH_TAG = "MODEL", "MODEL_KEY", "RUN_SCORE", "LABEL_SKETCH"
LEGENDS_TAG, MIN_AREA_TAG = "EARLIER_LEGENDS", "MIN_AREA_M2"
MOST_NAMES = 100


@dataclass(frozen=True, eq=False)
class EarlierLegend:
    """The classes that a map had before `finish`, and the code that each of them has now."""

    classes: Classes
    heirs: Sequence[int]

    def rows(self) -> list[tuple[int, str, int]]:
        return list(zip(self.classes.codes, self.classes.names, self.heirs, strict=True))

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[int, str, int]]) -> "EarlierLegend":
        codes, names, heirs = zip(*rows, strict=True)
        return cls(Classes(codes, names, ("#000000",) * len(codes)), heirs)

    def followed_by(self, later: "EarlierLegend") -> "EarlierLegend":
        heirs = dict(zip(later.classes.codes, later.heirs, strict=True))
        return EarlierLegend(self.classes, [heirs[code] for code in self.heirs])


@dataclass(frozen=True, eq=False)
class Provenance:
    """What the files of a map record. Another program's record nothing."""

    model: str | None
    model_key: str | None
    version: str | None
    run_score: dict[str, Any] | None
    sketches: Sequence[Sketch]  # of the labels that its models learned from
    legends: Sequence[EarlierLegend]  # the oldest first

    @classmethod
    def of(cls, rasters: Sequence[Raster], classes: Classes) -> "Provenance":
        """Read the tags that all the files agree on. A label sketch counts if any file has it."""
        tags = shared_tags(rasters)
        with reading(rasters[0].name, "a map with qiemamba's tags"):
            sketches = [Sketch.parse(word) for word in _sketch_words(rasters)]
            legends = list(map(EarlierLegend.of_rows, json.loads(tags.get(LEGENDS_TAG, "[]"))))
            score = json.loads(tags.get(SCORE_TAG, "null"))
        if not all(np.isin(legend.heirs, classes.codes).all() for legend in legends):
            legends = []  # another program has changed the classes since
        key = tags.get(KEY_TAG)
        model = tags.get(MODEL_TAG) if key else None
        return cls(model, key, tags.get(VERSION_TAG), score, sketches, legends)

    @property
    def made_by(self) -> dict[str, Any] | None:
        """As `evaluate` gives it. None for another program's map."""
        names = "model", "model_key", "version", "run_score"
        return None if self.model is None else {name: getattr(self, name) for name in names}


def shared_tags(rasters: Sequence[Raster]) -> dict[str, str]:
    return dict(set.intersection(*(set(raster.tags.items()) for raster in rasters)))


def _sketch_words(rasters: Sequence[Raster]) -> list[str]:
    return sorted({word for raster in rasters for word in raster.tags.get(SKETCH_TAG, "").split()})


def model_tags(model: str, key: str, metrics: Mapping[str, Any]) -> dict[str, str]:
    """The tags that name a model and its score, for every file that it maps."""
    if isinstance(metrics, AmountScores):
        found, name, interval = judge_amounts(metrics), "mae", metrics["interval"]
    else:
        found, name = judge(metrics), "overall_accuracy"
        interval = (metrics.get("intervals") or {}).get(name)
    score = {
        "claim": found.claim.value,
        name: metrics[name] if found.quotable else None,
        "interval": interval,
        "verdict": found.brief,
    }
    tags = {
        VERSION_TAG: __version__,
        MODEL_TAG: _without_folder(model),  # a user's own network is named by its file
        KEY_TAG: key,
        SCORE_TAG: json.dumps(score),
    }
    sketch = metrics.get("label_sketch")
    return tags | {SKETCH_TAG: sketch} if sketch else tags


def opened_beside(layers: Sequence[Layer]) -> list[str]:
    """The names of the files that this call has opened, apart from those of the layers."""
    own = {path for layer in layers for path in layer.files}
    return [path.name for path in protected() if path not in own]


def input_tags(view: View) -> list[dict[str, str]]:
    """For each tile, a tag that names this call's input files, without other tiles' rasters."""
    layers = list(view.layers.values())
    others, tags = opened_beside(layers), []
    for tile in view.tiles:
        near = [layer.rasters[index] for layer in layers for index in layer.touching(tile.grid)]
        tags.append({INPUTS_TAG: _name_list([*_file_names(near), *others])})
    return tags


def finished_tags(
    rasters: Sequence[Raster],
    others: Sequence[str],
    change: EarlierLegend | None,
    min_area_m2: float,
) -> dict[str, str]:
    """For one file that `finish` makes of `rasters`, and of the `others` that it has opened."""
    tags = {VERSION_TAG: __version__}
    shared = shared_tags(rasters)
    if words := _sketch_words(rasters):
        tags[SKETCH_TAG] = " ".join(words)
    with reading(rasters[0].name, "a map with qiemamba's tags"):
        names = [name for r in rasters for name in json.loads(r.tags.get(INPUTS_TAG, "[]"))]
        if min_area_m2:
            tags[MIN_AREA_TAG] = f"{max(min_area_m2, float(shared.get(MIN_AREA_TAG, 0))):.9g}"
    tags[INPUTS_TAG] = _name_list([*_file_names(rasters), *others, *names])
    if change:
        earlier = Provenance.of(rasters, change.classes).legends
        legends = [*(legend.followed_by(change) for legend in earlier), change]
        tags[LEGENDS_TAG] = json.dumps([legend.rows() for legend in legends])
    return tags


def _file_names(rasters: Iterable[Raster]) -> list[str]:
    files = (file for raster in rasters for file in raster.files)
    return [file.path.name if file.path else _without_folder(str(file)) for file in files]


def _without_folder(name: str) -> str:
    """The last part of a path or an address, whichever way its slashes lean."""
    return PureWindowsPath(name.partition("?")[0]).name


def _name_list(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > MOST_NAMES:
        distinct[MOST_NAMES:] = [f"and {len(distinct) - MOST_NAMES:,} more"]
    return json.dumps(distinct)
