"""`tune`: the paper's sequential search (Table 7), which settles one setting after another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from qiemamba.errors import InputError
from qiemamba.labels.splits import Split
from qiemamba.mapping.cluster import Cluster
from qiemamba.report.sections import Results, Section
from qiemamba.research.runner import Runner, Trial, spread
from qiemamba.scene.scene import Scene
from qiemamba.settings import Settings
from qiemamba.training.study import Study

SPACES: dict[str, dict[str, list[Any]]] = {  # each list starts with the initial value
    "qie-paper": {
        "depths": [(3, 3, 9, 3), (2, 2, 6, 2), (4, 4, 12, 4), (3, 3, 27, 3)],
        "state_size": [16, 8, 32, 64],
        "expansion": [2.0, 1.5, 2.5, 3.0],
        "blocks": [2, 1, 3, 4, 5],
        "entanglement": [0.3, 0.1, 0.5, 0.7, 1.0],
        "measurement": ["adaptive", "magnitude", "real", "phase"],
    },
    "qie": {
        name: list(dict.fromkeys([getattr(Settings, name), *others]))
        for name, others in {
            "components": (16, 32, 64),
            "noise": (0.2, 0.6, 1.0),
            "dim": (32, 64),
            "context": ("smoothing", "blocks"),
            "class_weight_power": (0.25, 0.5, 1.0),
            "entanglement": (0.3, 1.0),
        }.items()
    },
}
VALIDATION_SHARE = 0.2  # of the training pixels, under the random split


def tune(
    scene: Scene,
    labels: Any,
    *,
    model: str | None = None,
    out: str | PathLike[str] | None = None,
    test_labels: Any = None,
    seeds: int = 1,
    config: str | PathLike[str] | None = None,
    quick: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Results:
    """Select on folds of `labels`. Test labels are only kept out. `data` is the best Settings."""
    base = Settings.of(model, config, **settings)
    study = Study.of(scene, labels, test_labels, base)
    runner = Runner(study, out, quick, device, Cluster(workers, scheduler), overwrite)
    folds = base.folds if base.folds > 1 or base.split != "blocks" or base.model != "qie" else 3
    search = Search.on(runner, replace(base, folds=folds), replace(study, test=None), seeds)
    runner.estimate(search.rough_plan())
    section, chosen = search.run()
    best = replace(base, **chosen)
    remarks = [
        f"Chosen: {', '.join(f'{name} {label(value)}' for name, value in chosen.items())}.",
        "The best validation score is optimistic, because it was picked from many. "
        "Judge the chosen settings on labels that this search did not see.",
    ]
    results = Results(f"Search for {base.model}", [section], remarks, runner.budget, best)
    return runner.finish(results, {"config.toml": best.toml()})


def label(value: Any) -> str:
    return "-".join(map(str, value)) if isinstance(value, tuple) else str(value)


@dataclass(frozen=True)
class Search:
    runner: Runner
    start: Settings
    draws: list[tuple[int, Split]]  # a seed, and a split whose test side validates

    @classmethod
    def on(cls, runner: Runner, settings: Settings, study: Study, seeds: int) -> "Search":
        if settings.model not in SPACES:
            raise InputError(f"There is no search for {settings.model}. Choose qie or qie-paper.")
        initial = {name: values[0] for name, values in SPACES[settings.model].items()}
        start, radius = runner.budgeted(replace(settings, **initial)), runner.radius(settings)
        draws = [
            (seed, split)
            for seed in range(start.seed, start.seed + seeds)
            for split in runner.splits(replace(start, seed=seed), radius, study)
        ]
        return cls(runner, start, draws)

    def _trials(self, **changes: Any) -> list[Trial]:
        return [
            Trial(replace(self.start, seed=seed, **changes), split) for seed, split in self.draws
        ]

    def rough_plan(self) -> list[Trial]:
        """The trials if no phase changed anything: as many as the real search has."""
        space = SPACES[self.start.model].items()
        return [
            t for name, values in space for value in values for t in self._trials(**{name: value})
        ]

    def run(self, reported: Mapping[str, float] | None = None) -> tuple[Section, dict[str, Any]]:
        rows: list[list[Any]] = [
            ["Setting", "Parameters", "Training s", "Validation OA %", "SD", "Chosen"]
        ]
        chosen: dict[str, Any] = {}
        for name, values in SPACES[self.start.model].items():
            plans = {value: self._trials(**chosen, **{name: value}) for value in values}
            self.runner.run([trial for trials in plans.values() for trial in trials])
            outcomes = {value: self.runner.run(trials) for value, trials in plans.items()}
            scores = {
                v: spread([r.metrics["overall_accuracy"] for r in runs])
                for v, runs in outcomes.items()
            }
            chosen[name] = max(values, key=lambda value: scores[value][0])
            for value in sorted(values):
                found, mark = outcomes[value][0].found, "yes" * (value == chosen[name])
                cost = found["parameters"], found["history"]["seconds"]
                rows.append([f"{name} {label(value)}", *cost, *scores[value], mark])
        text = "Each setting is searched with the earlier ones at their chosen values."
        section = Section("search", "Sequential search (Tables 7 to 10)", rows, text)
        return section.beside(reported, "Test OA in the paper"), chosen
