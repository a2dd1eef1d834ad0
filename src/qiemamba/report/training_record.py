"""What a run's page needs from one call of `train`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qiemamba.classifier.classifier import Classifier
from qiemamba.formats.source import Source
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.scene.library import Library
from qiemamba.scene.view import View
from qiemamba.training.amounts.amount_scoring import HeldOutValues
from qiemamba.training.fitting.loop import History


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRecord:
    """A finished run, with the ground and the labels behind it."""

    classifier: Classifier
    view: View
    labels: Labels
    splits: list[Split]
    history: History
    library: Library | None = None  # what was learned from, where `labels` are empty
    pairs: HeldOutValues | None = None  # behind the score of amounts
    notes: tuple[str, ...] = ()
    inputs: Mapping[str, Source] = field(default_factory=dict)  # by the flags before them
    device: str = "cpu"
