"""The paper's experiments, as data: which settings each varies, and how it is shown."""

from dataclasses import dataclass, field
from typing import Any

from qiemamba.research import paper_figures
from qiemamba.research.paper_figures import SectionMaker

RATES = (0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1)
PAPER_MODELS = ("qie-paper", "cnn1d", "hybridsn", "mft", "calc")


@dataclass(frozen=True)
class Experiment:
    """Each arm trains once for each seed, with its settings changed. `show` makes the sections."""

    name: str
    title: str
    items: tuple[str, ...]  # the paper's tables and figures
    show: SectionMaker | None  # None for the search and the comparison, which plan their own runs
    arms: list[dict[str, Any]] = field(default_factory=list)
    probe: str | None = None
    shared: dict[str, Any] = field(default_factory=dict)  # settings for all arms
    more_tables: tuple[str, ...] = ()  # besides the one of its own name

    @property
    def tables(self) -> tuple[str, ...]:
        return self.name, *self.more_tables


def vary(name: str, *values: Any) -> list[dict[str, Any]]:
    return [{name: value} for value in values]


def _items(tables: tuple[int, ...] = (), figures: tuple[int, ...] = ()) -> tuple[str, ...]:
    return (*(f"table-{n}" for n in tables), *(f"figure-{n}" for n in figures))


EXPERIMENTS = (
    Experiment("samples", "The scene and its samples", _items((1,), (6,)), paper_figures.samples),
    Experiment(
        "decoherence",
        "Decoherence",
        _items((2,), (7, 8)),
        paper_figures.decoherence_sweep,
        [
            {"decoherence": model, "decoherence_rate": rate}
            for rate in RATES
            for model in ("markovian", "non-markovian")
        ],
    ),
    Experiment(
        "complexity",
        "Complexity factor",
        _items((3,), (9,)),
        paper_figures.sweep,
        vary("complexity", 0.5, 1.0, 1.5, 2.0),
    ),
    Experiment(
        "amplitudes",
        "Amplitude stability",
        _items((4,), (10,)),
        paper_figures.amplitudes,
        vary("epsilon", 1e-10, 1e-8, 1e-6, 1e-4),
        probe="amplitudes",
        more_tables=("epsilon",),
    ),
    Experiment(
        "unitary",
        "Cayley against exponential",
        _items(figures=(11,)),
        paper_figures.unitary_gates,
        vary("unitary", "cayley", "exponential"),
        more_tables=("gates",),
    ),
    Experiment(
        "decomposition",
        "Decomposition",
        _items((5,)),
        paper_figures.sweep,
        vary("decomposition", "real-imaginary", "amplitude-phase"),
    ),
    Experiment(
        "domain", "Pseudomodalities", _items((6,), (12,)), paper_figures.domain, [{}], "domain"
    ),
    Experiment("search", "Sequential search", _items((7, 8, 9, 10)), None),
    Experiment(
        "learning-rate",
        "Learning rate",
        _items(figures=(13,)),
        paper_figures.sweep,
        vary("learning_rate", 0.01, 0.005, 0.001, 0.0005, 0.0001),
    ),
    Experiment(
        "batch-size",
        "Batch size",
        _items(figures=(13,)),
        paper_figures.sweep,
        vary("batch_size", 16, 32, 64, 128, 256),
    ),
    Experiment(
        "comparison",
        "Comparison",
        _items((11, 12, 13), (14, 15, 16)),
        None,
        more_tables=("differences", "per_class"),
    ),
    Experiment(
        "embeddings", "t-SNE", _items(figures=(17,)), paper_figures.embeddings, [{}], "embeddings"
    ),
    Experiment(
        "ablation",
        "Ablation",
        _items((14,)),
        paper_figures.sweep,
        vary("variant", "classical", "no-superposition", "no-confidence", "full"),
        shared={"train_fraction": 0.05},
    ),
    Experiment("theory", "The theorems", _items((15,)), paper_figures.theory, [{}], "theory"),
)
