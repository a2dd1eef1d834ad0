"""What `inspect` says of a map of fractions or of a number."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from qiemamba.api.description import Description, grid_facts
from qiemamba.api.evaluate_amounts import amount_evaluation
from qiemamba.assessment.amount_evaluation import AmountEvaluation
from qiemamba.checking.amount_comparison import compare
from qiemamba.checking.amount_reader import AmountReader
from qiemamba.guard import protected
from qiemamba.mapping.provenance import shared_tags
from qiemamba.progress import Watch
from qiemamba.rules.result import Table

if TYPE_CHECKING:
    from qiemamba.report.charts import Chart


@dataclass(frozen=True, eq=False, repr=False)
class AmountDescription(Description):
    """Its grid, each band's mean, and what its tags say of its making."""

    reader: AmountReader
    measured: AmountEvaluation

    @classmethod
    def of(cls, reader: AmountReader, watch: Watch) -> "AmountDescription":
        measured = amount_evaluation(reader, compare(reader, None, None), None, False)
        made = reader.provenance
        facts = {
            "kind": "map",
            "target": reader.target,
            **{key: getattr(made, key) for key in ("model", "model_key", "version", "run_score")},
            "grid": grid_facts(reader.rasters),
            "pixels": measured["pixels"],
            "bands": measured["area"],
            "unit": reader.unit,
            "tags": dict(sorted(shared_tags(reader.rasters).items())),
            "notes": list(watch.notes),
        }
        return cls(facts, protected(), reader, measured)

    def summary(self) -> str:
        said = f"A map of {'a number' if self['target'] == 'number' else 'fractions'}."
        if self["model"]:
            said += f" It was made by the model {self['model']}, with qiemamba {self['version']}."
        return "\n".join([said, *self.measured.verdict_lines()[1:]])

    def tables(self) -> list[Table]:
        facts = self["grid"] | {key: self[key] for key in ("pixels", "model_key")}
        return [self._facts_table("Map", facts), self.measured.area_table()]

    def _draw(self) -> "Chart":
        from qiemamba.report.amount_evaluation_page import amount_pictures
        from qiemamba.report.charts import picture_sheet

        _, pictures = amount_pictures(self.reader, [row["mean"] for row in self["bands"]])
        return picture_sheet("Quick look", pictures, None)
