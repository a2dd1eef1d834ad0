"""What `evaluate` was asked, whichever kind of map it was given."""

from dataclasses import dataclass
from pathlib import Path

from qiemamba.formats.source import AreaInput
from qiemamba.labels.inputs import LabelInput


@dataclass(frozen=True, eq=False)
class Request:
    labels: LabelInput | None
    label_field: str | None
    probability_sample: bool
    zones: AreaInput | None
    zone_field: str | None
    page: Path | None
    title: str | None
    author: str | None
