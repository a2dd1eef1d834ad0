"""`reproduce`: the paper's tables and figures, on a benchmark or on any scene."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import files
from typing import Any

from qiemamba.call import one_call
from qiemamba.classifier.configuration import Settings, unread, written_in
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.labels.inputs import LabelInput
from qiemamba.labels.pixels import Labels
from qiemamba.labels.splits import Split
from qiemamba.mapping.cluster import Cluster
from qiemamba.models import qie_paper
from qiemamba.models.catalogue import declaration_of
from qiemamba.models.declaration import Shape
from qiemamba.report.sections import Results, Section, file_patterns
from qiemamba.research.compare import plan_comparison
from qiemamba.research.comparison_tables import comparison_sections
from qiemamba.research.experiments import EXPERIMENTS, PAPER_MODELS, Experiment
from qiemamba.research.facts import facts, label, split_text
from qiemamba.research.folder import map_patterns, results_folder
from qiemamba.research.paper_figures import Findings
from qiemamba.research.runner import Runner
from qiemamba.research.trials import Draw, ModelSpec, Trial, seeds_from
from qiemamba.research.tune import SearchSpace, SequentialSearch, built_in, search_space
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.scene.view import HSI, LIDAR
from qiemamba.settings import SettingValue
from qiemamba.training.protocol.idle_settings import refuse_idle_settings
from qiemamba.training.protocol.scoring import score
from qiemamba.training.protocol.study import Study
from qiemamba.wording import percent

PAPER_SHAPES = {
    "houston2013": (349, 1905, 144),
    "muufl": (325, 220, 64),
    "augsburg": (332, 485, 180),
}


@one_call(rereads=True)
def reproduce(
    scene: SceneInput,
    labels: LabelInput,
    items: Sequence[str] = (),
    *,
    out: AnyPath | None = None,
    test_labels: LabelInput | None = None,
    model: str | None = None,
    seeds: int | None = None,
    config: AnyPath | None = None,
    quick: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: SettingValue,
) -> Results:
    """Run the paper's experiments, on a benchmark or on any scene.

    The split is the paper's random one, unless `test_labels`, `folds` or `split` gives another.

    Parameters
    ----------
    items
        The paper's tables and figures, such as "table-2" or "figure-17". By default, all of them.
    out
        A folder for the tables, figures and report.
    model
        "qie-paper", which is the default, or "qie".
    scene, labels, test_labels, seeds, config, quick, device, workers, scheduler, overwrite
        See `help(qiemamba)`.
    settings
        See `help(qiemamba)`.

    Returns
    -------
    Results
        Its `data` has each table's rows, by the table's name.

    Examples
    --------
    >>> results = qiemamba.reproduce(scene, labels, ["table-5"], quick=True, max_steps=1)
    >>> len(results.tables())
    1
    """
    scene = Scene.of(scene)
    chosen, known = _choose(items), _paper_scene(scene, labels)
    asked = {**written_in(config), **{k: v for k, v in settings.items() if v is not None}}
    has_own_split = test_labels is not None or asked.get("folds", 1) != 1
    given = settings | {"split": asked.get("split", "blocks" if has_own_split else "random")}
    model = built_in(model) or qie_paper.MODEL.name
    preset = known if model == qie_paper.MODEL.name else None
    base = Settings.of(model, config or preset, **given)
    space = search_space(base.model)
    usual_seeds = 1 if quick else 3
    each_seed = seeds_from(base.seed, usual_seeds if seeds is None else seeds)
    patterns = file_patterns(table for experiment in chosen for table in experiment.tables)
    if any(experiment.name == "comparison" for experiment in chosen):
        patterns += map_patterns([base.model, *PAPER_MODELS])
    with results_folder(out, patterns, overwrite) as folder:
        study = Study.of(scene, labels, test_labels, base)
        refuse_idle_settings(study, settings)
        runner = Runner(study, folder, quick, device, Cluster(workers, scheduler))
        reported = _reported(known, base, study)
        plan = _Reproduction(runner, runner.budgeted(base), space, each_seed, reported)
        possible = [experiment for experiment in chosen if plan.can_run(experiment)]
        runner.estimate([trial for experiment in possible for trial in plan.trials(experiment)])
        sections = [section for experiment in possible for section in plan.run(experiment)]
        remarks = plan.remarks() + [
            f"{experiment.title} was left out: it needs the full qie-paper, a cube and LiDAR."
            for experiment in chosen
            if experiment not in possible
        ]
        title = "The paper's experiments"
        results = Results(title, sections, remarks, plan.facts(), runner.budget(base))
        if folder:
            runner.save(results, results.files())
        return results


def _reported(known: str | None, settings: Settings, study: Study) -> dict[str, Any]:
    """The paper's own figures, if the scene, the model and the split are the paper's."""
    as_in_paper = settings.split == "random" and study.test is None and not study.sensor.extra
    if not (known and as_in_paper and declaration_of(settings.model).follows_paper):
        return {}
    return tomllib.loads((files(__package__) / "reported.toml").read_text("utf-8"))[known]


def _choose(items: Sequence[str]) -> list[Experiment]:
    asked = {
        item.lower().replace(" ", "-") for item in ([items] if isinstance(items, str) else items)
    }
    known = dict.fromkeys(item for e in EXPERIMENTS for item in (e.name, *e.items))
    if unknown := asked - {"all", *known}:
        raise InputError(
            f"There is no {', '.join(sorted(unknown))}. Choose from all, {', '.join(known)}."
        )
    return [e for e in EXPERIMENTS if not asked or asked & {"all", e.name, *e.items}]


def _paper_scene(scene: Scene, labels: LabelInput) -> str | None:
    """The benchmark's name, if it was opened by name and has the paper's shape."""
    name = labels.name if isinstance(labels, Labels) and labels.name in PAPER_SHAPES else None
    shape = (*scene.tiles[0].stored.shape, scene.cubes[0].count if scene.cubes else 0)
    return name if name and shape == PAPER_SHAPES[name] else None


@dataclass(frozen=True)
class _Reproduction:
    runner: Runner
    base: Settings
    space: SearchSpace
    seeds: range
    reported: dict[str, Any]

    def can_run(self, experiment: Experiment) -> bool:
        if not experiment.probe:
            return True
        base = self.base
        plain = base.variant == "full" and not base.selective
        both = self.runner.study.sensor.sources == [HSI, LIDAR]
        can_probe = declaration_of(base.model).follows_paper and plain
        return can_probe and (both or experiment.probe == "embeddings")

    def draws(self, settings: Settings) -> list[Draw]:
        return self.runner.draws(settings, self.seeds, self.runner.radius(ModelSpec(settings)))

    def facts(self) -> dict[str, str]:
        study, splits = self.runner.study, [split for _, split in self.draws(self.base)]
        split = f"{split_text(study, self.base, splits)}, unless a table states its own"
        return facts(study, split, self.seeds, {self.base.model: self.base})

    @cached_property
    def search(self) -> SequentialSearch:
        return SequentialSearch.on(self.runner, self.base, self.space, self.seeds)

    @cached_property
    def first_split(self) -> Split:
        return self.runner.splits(self.base, self.runner.radius(ModelSpec(self.base)))[0]

    def remarks(self) -> list[str]:
        split, base = self.first_split, self.base
        honesty = score([split], [split.test.target], self.runner.radius(ModelSpec(base)))
        return [
            "The paper's own figures stand in the columns marked so."
            if self.reported
            else "This scene, model or split is not the paper's, so its figures are not shown.",
            f"{honesty['leakage']['pixel']:.0%} of test pixels have a training pixel in their "
            "window, and copying the nearest training label scores "
            f"{percent(honesty['coordinates_only_accuracy'])}.",
        ]

    def arms(self, experiment: Experiment) -> dict[str, list[Trial]]:
        if experiment.name == "comparison":
            specs = self._specs()
            radius = max(map(self.runner.radius, specs.values()))
            return plan_comparison(specs, self.runner.draws(self.base, self.seeds, radius))
        settings = replace(self.base, **experiment.shared)
        arms, draws = {}, self.draws(settings)
        if experiment.arms == [{}]:  # one run to look inside
            draws = draws[:1]
        for arm in experiment.arms:
            if unread(settings.model, arm):
                continue  # `qie` lacks some of the paper's options
            with suppress(InputError):  # and one of its variants
                declaration_of(settings.model).check(replace(settings, **arm))
                arms[", ".join(map(label, arm.values()))] = [
                    Trial(ModelSpec(replace(settings, seed=seed, **arm)), split, experiment.probe)
                    for seed, split in draws
                ]
        return arms

    def _specs(self) -> dict[str, ModelSpec]:
        shape = Shape(list(self.runner.study.view.counts.values()), classes=2)
        return {
            name: ModelSpec(self.runner.budgeted(self.base.for_model(name)))
            for name in (self.base.model, *PAPER_MODELS)
            if not declaration_of(name).objection(shape)
        }

    def trials(self, experiment: Experiment) -> list[Trial]:
        if experiment.name == "search":
            return self.search.rough_plan()
        return [trial for trials in self.arms(experiment).values() for trial in trials]

    def run(self, experiment: Experiment) -> list[Section]:
        reported = self.reported.get(experiment.name, {})
        if experiment.name == "search":
            section, _ = self.search.run(reported)
            return [section]
        arms, items = self.arms(experiment), ", ".join(experiment.items).replace("-", " ").title()
        if experiment.show is None:
            sections, _ = comparison_sections(self.runner, self.runner.run(arms), reported)
            return [
                replace(section, title=f"{section.title} (Tables 11 to 13, Figures 14 to 16)")
                for section in sections
            ]
        findings = Findings(
            name=experiment.name,
            title=f"{experiment.title} ({items})",
            runner=self.runner,
            split=self.first_split,
            arms=self.runner.run(arms),
            reported=reported,
        )
        return experiment.show(findings)
