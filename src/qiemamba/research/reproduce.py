"""`reproduce`: the paper's tables and figures, on a benchmark or on any scene."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from os import PathLike
from typing import Any

from qiemamba.errors import InputError
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.mapping.cluster import Cluster
from qiemamba.models.catalogue import KINDS
from qiemamba.report.sections import Results, Section
from qiemamba.research.compare import Entrant, plan_comparison, run_comparison
from qiemamba.research.exhibits import Findings
from qiemamba.research.experiments import EXPERIMENTS, PAPER_MODELS, Experiment
from qiemamba.research.runner import Runner, Trial
from qiemamba.research.tune import VALIDATION_SHARE, Search, label
from qiemamba.scene.scene import Scene
from qiemamba.settings import PRESETS, Settings
from qiemamba.training.study import Study, score
from qiemamba.wording import counted, percent

PAPER_SHAPES = {
    "houston2013": (349, 1905, 144),
    "muufl": (325, 220, 64),
    "augsburg": (332, 485, 180),
}


def reproduce(
    scene: Scene,
    labels: Any,
    items: Sequence[str] = (),
    *,
    out: str | PathLike[str] | None = None,
    test_labels: Any = None,
    model: str | None = None,
    seeds: int | None = None,
    config: str | PathLike[str] | None = None,
    quick: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Results:
    """`items` are such as "table-2" or "figure-17"; none means all. The split is the paper's."""
    scene = Scene.of(scene)
    chosen, known = _choose(items), _paper_scene(scene, labels)
    base = Settings.of(model or "qie-paper", config or known, **{"split": "random"} | settings)
    if base.model not in ("qie-paper", "qie"):
        raise InputError(
            f"The experiments vary QIE-Mamba, not {base.model}. Choose qie or qie-paper."
        )
    study = Study.of(scene, labels, test_labels, base)
    runner = Runner(study, out, quick, device, Cluster(workers, scheduler), overwrite)
    as_in_paper = known and (base.model, base.split, test_labels) == ("qie-paper", "random", None)
    reported = tomllib.loads((files(__package__) / "reported.toml").read_text("utf-8"))
    seeds = seeds or (1 if quick else 3)
    plan = _Plan(runner, runner.budgeted(base), seeds, reported[str(known)] if as_in_paper else {})
    possible = [e for e in chosen if not e.probe or plan.can_probe(e)]
    runner.estimate([trial for experiment in possible for trial in plan.trials(experiment)])
    sections = [section for experiment in possible for section in plan.run(experiment)]
    split = plan.draws({})[0][1]
    honesty = score([split], [split.test.target], runner.radius(base))
    remarks = [
        f"{base.model} on {known or scene.name}, {base.split} split, {counted(seeds, 'seed')}.",
        "The paper's own figures stand in the columns marked so."
        if as_in_paper
        else "This scene, model or split is not the paper's, so its figures are not shown.",
        f"{honesty['leakage']['pixel']:.0%} of test pixels have a training pixel in their "
        "window, and copying the nearest training label scores "
        f"{percent(honesty['coordinates_only_accuracy'])}.",
        *(
            f"{e.title} was left out: it needs the full qie-paper and both sources."
            for e in chosen
            if e not in possible
        ),
    ]
    return runner.finish(Results("The paper's experiments", sections, remarks, runner.budget))


def _choose(items: Sequence[str]) -> list[Experiment]:
    asked = {
        item.lower().replace(" ", "-") for item in ([items] if isinstance(items, str) else items)
    }
    known = [item for e in EXPERIMENTS for item in (e.name, *e.items)]
    if unknown := asked - {"all", *known}:
        raise InputError(
            f"There is no {', '.join(sorted(unknown))}. Choose from all, {', '.join(known)}."
        )
    return [e for e in EXPERIMENTS if not asked or asked & {"all", e.name, *e.items}]


def _paper_scene(scene: Scene, labels: Any) -> str | None:
    """The benchmark's name, if it was opened by name and has the paper's shape."""
    name = labels.name if isinstance(labels, Labels) and labels.name in PRESETS else None
    shape = (*scene.tiles[0].stored.shape, scene.cubes[0].count if scene.cubes else 0)
    return name if name and shape == PAPER_SHAPES[name] else None


@dataclass(frozen=True)
class _Plan:
    runner: Runner
    base: Settings
    seeds: int
    reported: dict[str, Any]

    def can_probe(self, experiment: Experiment) -> bool:
        base = self.base
        plain = base.model == "qie-paper" and base.variant == "full" and not base.selective
        return plain and (experiment.probe == "embeddings" or all(self.runner.study.scene.counts))

    def draws(self, shared: dict[str, Any]) -> list[tuple[Settings, Split]]:
        seeded = [replace(self.base, seed=self.base.seed + n, **shared) for n in range(self.seeds)]
        return [
            (s, split) for s in seeded for split in self.runner.splits(s, self.runner.radius(s))
        ]

    def arms(self, experiment: Experiment) -> dict[str, list[Trial]]:
        if experiment.name == "comparison":
            counts = self.runner.study.scene.counts
            names = [n for n in (self.base.model, *PAPER_MODELS) if not KINDS[n].objection(*counts)]
            entrants = {n: Entrant(self.runner.budgeted(self.base.for_model(n))) for n in names}
            return plan_comparison(self.runner, entrants, self.seeds)
        arms, draws = {}, self.draws(experiment.shared)[: 1 if experiment.arms == [{}] else None]
        for arm in experiment.arms:
            with suppress(InputError):  # `qie` lacks some of the paper's options
                trials = [Trial(replace(s, **arm), split, experiment.probe) for s, split in draws]
                arms[", ".join(map(label, arm.values()))] = trials
        return arms

    def search(self) -> Search:
        """It validates on a part of the training side, and never sees the test side."""
        inner = Study(self.runner.study.scene, self.draws({})[0][1].train)
        settings = replace(self.base, train_fraction=1 - VALIDATION_SHARE, train_per_class=0)
        return Search.on(self.runner, settings, inner, self.seeds)

    def trials(self, experiment: Experiment) -> list[Trial]:
        if experiment.name == "search":
            return self.search().rough_plan()
        return [trial for trials in self.arms(experiment).values() for trial in trials]

    def run(self, experiment: Experiment) -> list[Section]:
        reported = self.reported.get(experiment.name, {})
        if experiment.name == "search":
            return [self.search().run(reported)[0]]
        arms, items = self.arms(experiment), ", ".join(experiment.items).replace("-", " ").title()
        if experiment.show is None:
            sections = run_comparison(self.runner, arms, reported)[0]
            return [
                replace(s, title=f"{s.title} (Tables 11 to 13, Figures 14 to 16)") for s in sections
            ]
        self.runner.run([trial for trials in arms.values() for trial in trials])
        outcomes = {name: self.runner.run(trials) for name, trials in arms.items()}
        heading = experiment.name, f"{experiment.title} ({items})"
        return experiment.show(
            Findings(*heading, self.runner, self.draws({})[0][1], outcomes, reported)
        )
