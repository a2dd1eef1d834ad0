"""What `inspect` says of a class map, whichever program made it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qiemamba.api.description import Description, grid_facts
from qiemamba.assessment.evaluation import hectares
from qiemamba.checking.map_reader import MapReader, Tally
from qiemamba.guard import protected
from qiemamba.mapping.maps import Map
from qiemamba.mapping.provenance import KEY_TAG, SCORE_TAG, SKETCH_TAG, VERSION_TAG, shared_tags
from qiemamba.mapping.writing.seals import SEAL_TAG
from qiemamba.progress import Watch
from qiemamba.rules.result import Table
from qiemamba.wording import AreaUnit

if TYPE_CHECKING:
    from qiemamba.report.charts import Chart

TAGS_NOT_SHOWN = (KEY_TAG, SCORE_TAG, SEAL_TAG, SKETCH_TAG, VERSION_TAG)
NO_SCORE = "It records no score. To learn how good it is, use `qiemamba sample` and `evaluate`."


@dataclass(frozen=True, eq=False, repr=False)
class MapDescription(Description):
    """A map's grid, its classes with their areas, and what its tags say of its making."""

    reader: MapReader

    @classmethod
    def of(cls, mapped: Map, watch: Watch) -> "MapDescription":
        reader = MapReader(mapped)
        made, tally = reader.provenance, Tally.empty(len(reader.classes))
        for patch in reader.patches("Measuring areas"):
            tally += Tally.of(patch.kinds, patch.areas, len(reader.classes))
        classes = [
            {"code": code, "name": name, "colour": colour, "pixels": int(pixels)}
            | {"hectares": hectares(area, reader.placed)}
            for (code, name, colour), pixels, area in zip(
                reader.classes.legend, tally.pixels, tally.areas.tolist(), strict=True
            )
        ]
        facts = {
            "kind": "map",
            "model": made.model,
            "model_key": made.model_key,
            "version": made.version,
            "run_score": made.run_score,
            "grid": grid_facts(reader.rasters),
            "nodata_pixels": mapped.nodata_pixels,
            "gap_pixels": mapped.gap_pixels,
            "classes": classes,
            "tags": dict(sorted(shared_tags(reader.rasters).items())),
            "notes": list(watch.notes),
        }
        return cls(facts, protected(), reader)

    def summary(self) -> str:
        maker = f"qiemamba {self['version']}" if self["version"] else None
        if not maker and SEAL_TAG in self["tags"]:
            maker = "qiemamba 0.3.0 or earlier"
        if self["model"]:
            maker = f"the model {self['model']}, with {maker}"
        origin = f"It was made by {maker}." if maker else "Its tags do not say what made it."
        lines = [f"A class map. {origin}"]
        if not self["run_score"]:
            return "\n".join([*lines, NO_SCORE])
        lead = "This is its run's score, on the scene that the model was trained on:"
        return "\n".join([*lines, lead, *self["run_score"]["verdict"]])

    def tables(self) -> list[Table]:
        facts = {key: self[key] for key in ("nodata_pixels", "gap_pixels", "model_key")}
        tags = {key: text for key, text in self["tags"].items() if key not in TAGS_NOT_SHOWN}
        tables = [self._facts_table("Map", self["grid"] | facts), self._classes_table()]
        return (
            [*tables, Table([("Tag", "Value"), *tags.items()], numbers=False)] if tags else tables
        )

    def _classes_table(self) -> Table:
        classes: list[dict[str, Any]] = self["classes"]
        rows = [["Class", "Code", "Pixels"]]
        rows += [[row["name"], str(row["code"]), f"{row['pixels']:,}"] for row in classes]
        if self.reader.placed:
            unit = AreaUnit.suiting(sum(row["hectares"] for row in classes))
            areas = [f"Area, {unit.symbol}", *(unit.number(row["hectares"]) for row in classes)]
            rows = [[*row, area] for row, area in zip(rows, areas, strict=True)]
        return Table(rows)

    def _draw(self) -> "Chart":
        from qiemamba.report.charts import contact_sheet
        from qiemamba.report.overview import Overview
        from qiemamba.report.pictures import class_picture

        kinds = Overview.of(self.reader).kinds
        return contact_sheet([class_picture("Map", kinds, self.reader.classes)])
