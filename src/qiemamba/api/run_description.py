"""What `inspect` says of a run: what its model is, what it needs of a scene, and its score."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.api.description import Description
from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.amount_verdict import judge_amounts
from qiemamba.assessment.verdict import Scores, Verdict, judge
from qiemamba.classifier import contents, file
from qiemamba.classifier.classifier import AnyPath, Classifier, load
from qiemamba.classifier.run_folder import model_file
from qiemamba.errors import InputError
from qiemamba.guard import protect, protected
from qiemamba.mapping.writing.targets import ClassTarget
from qiemamba.models.user import is_own
from qiemamba.rules.result import Table
from qiemamba.scene.bands import Bands
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import HSI, LIDAR
from qiemamba.wording import percent

if TYPE_CHECKING:
    from qiemamba.report.charts import Chart


@dataclass(frozen=True, eq=False, repr=False)
class RunDescription(Description):
    """A run's model, classes, needs and score. A user's own network is never imported for it."""

    @classmethod
    def of(cls, run: AnyPath | Classifier) -> "RunDescription":
        parts = _parts_of(run) if isinstance(run, Classifier) else _read(Path(run))
        protect(filter(None, [parts["path"]]))
        model, metrics = parts["settings"].model, parts["metrics"]
        facts = {
            "kind": "run",
            "model": model,
            "target": parts["settings"].target,
            "maps": (parts["amounts"] or ClassTarget(parts["classes"])).contents,
            "model_key": parts["key"],
            "needs_its_code": is_own(model),
            "format_version": parts.get("format_version"),
            "version": metrics.get("version"),
            "parameters": metrics.get("parameters"),
            "calibrated": bool(parts["calibration"] or parts["interval"]),
            "min_height_m": parts["min_height"],
            "classes": [
                {"code": code, "name": name, "colour": colour}
                for code, name, colour in parts["classes"].legend
            ],
            "needs": _needs(parts["sensor"]),
            "verdict": _judged(metrics).brief,
            "metrics": dict(metrics),
            "notes": [],
        }
        return cls(facts, protected())

    def summary(self) -> str:
        lines = [f"A run of {self['model']}, which maps {self['maps']}."]
        if self["needs_its_code"]:
            lines.append(
                "That is a user's own network. To map with it, give its code as --network."
            )
        return "\n".join([*lines, *self["verdict"], _judged(self["metrics"]).figures])

    def tables(self) -> list[Table]:
        keys = "model", "model_key", "version", "format_version", "parameters", "calibrated"
        own = {key: self[key] for key in (*keys, "min_height_m") if self[key] is not None}
        needs = {"pixel_m": self["needs"]["pixel_m"]}
        sources = {name: self["needs"][name] for name in (HSI, LIDAR)} | self["needs"]["extra"]
        for name, source in sources.items():
            needs |= {f"{name} {key}": v for key, v in source.items()} if source else {name: None}
        facts = [self._facts_table("Run", own), self._facts_table("Needs", needs)]
        if self["target"] == "classes":
            return [*facts, self._classes()]
        bands = Table([["Band of the map"], *([row["name"]] for row in self["classes"])])
        return [*facts, *(AmountScores(self["metrics"]).tables() or [bands])]

    def _classes(self) -> Table:
        scores = {row["code"]: row for row in self["metrics"].get("per_class", ())}
        rows = [["Class", "Code", "Test pixels", "F1"]]
        for row in self["classes"]:
            score = scores.get(row["code"], {"support": 0, "f1": None})
            rows.append(
                [row["name"], str(row["code"]), f"{score['support']:,}", percent(score["f1"])]
            )
        return Table(rows)

    def _draw(self) -> "Chart":
        from qiemamba.report.charts import heat_map

        if not self["metrics"].get("pixels"):
            raise InputError(
                "A run's picture is its confusion matrix, and this run has no score of classes. "
                "Leave out --picture."
            )
        matrix = np.array(self["metrics"]["confusion_matrix"])
        return heat_map("Confusion matrix, as shares of each row", matrix)


def _judged(metrics: Scores) -> Verdict:
    return judge_amounts(metrics) if "plots" in metrics else judge(metrics)


def _parts_of(classifier: Classifier) -> dict[str, Any]:
    return {**vars(classifier), "key": classifier.key}


def _read(run: Path) -> dict[str, Any]:
    """A saved run's parts. That of a user's network has no key, which needs the built model."""
    path = model_file(run)
    saved = file.read(path)
    parts = contents.described_fields(saved, path)
    key = None if is_own(parts["settings"].model) else load(path).key
    return parts | {"key": key, "path": path, "format_version": saved.version}


def _needs(sensor: Sensor) -> dict[str, Any]:
    return {
        "pixel_m": sensor.pixel_m,
        HSI: sensor.bands and _bands(sensor.bands),
        LIDAR: _lidar(sensor) if sensor.lidar_bands else None,
        "extra": {name: _bands(extra.bands) for name, extra in sensor.extra.items()},
    }


def _bands(bands: Bands) -> dict[str, Any]:
    return {
        "bands": bands.count,
        "bands_kept": len(bands.kept),
        "bands_dropped": [band + 1 for band in range(bands.count) if band not in bands.kept],
        "wavelength_nm": bands.kept_nm,
    }


def _lidar(sensor: Sensor) -> dict[str, Any]:
    if sensor.recipe:
        return {"kind": "points"}
    kind = "height above ground" if sensor.above_ground else "surface model"
    return {"kind": kind, "bands": sensor.lidar_bands}
