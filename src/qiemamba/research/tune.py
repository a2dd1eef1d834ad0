"""`tune`: the paper's sequential search (Table 7), which settles one setting after another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qiemamba.call import one_call
from qiemamba.classifier.configuration import Settings
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.labels.footprint import Footprint, SplitRecipe
from qiemamba.labels.inputs import LabelInput
from qiemamba.mapping.cluster import Cluster
from qiemamba.models.catalogue import MODELS, declaration_of
from qiemamba.models.user_estimator import is_estimator
from qiemamba.report import charts
from qiemamba.report.sections import Results, Section, file_patterns
from qiemamba.research.facts import facts, label, split_text
from qiemamba.research.folder import results_folder
from qiemamba.research.runner import Runner
from qiemamba.research.trials import Draw, ModelSpec, Trial, seeds_from, spread
from qiemamba.scene.scene import SceneInput
from qiemamba.settings import SettingValue
from qiemamba.training.protocol.idle_settings import refuse_idle_settings
from qiemamba.training.protocol.study import Study
from qiemamba.wording import counted

VALIDATION_SHARE = 0.2  # of the training pixels, under the random split
QUICK_MODEL_FOLDS = 3
MEAN, SD = "Validation OA %", "Validation OA SD"

SearchSpace = Mapping[str, Sequence[Any]]  # each setting's values; the search starts at the first


@one_call(rereads=True)
def tune(
    scene: SceneInput,
    labels: LabelInput,
    *,
    model: str | None = None,
    out: AnyPath | None = None,
    test_labels: LabelInput | None = None,
    seeds: int = 1,
    config: AnyPath | None = None,
    quick: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: SettingValue,
) -> Results:
    """Search a model's settings one after another, on labels that `train` would not score.

    Parameters
    ----------
    model
        "qie", which is the default, or "qie-paper".
    out
        A folder for the report, and for a `config.toml` to train with.
    scene, labels, test_labels, seeds, config, quick, device, workers, scheduler, overwrite
        See `help(qiemamba)`.
    settings
        See `help(qiemamba)`. One that is given here keeps its value, and is not searched.

    Returns
    -------
    Results
        Its `settings` are the best that were found, and its `data` has them as a dict.

    Examples
    --------
    >>> tuned = qiemamba.tune(scene, labels, train_per_class=5, quick=True, max_steps=1)
    >>> tuned.settings.components == tuned.data["components"]
    True
    """
    base = Settings.of(built_in(model), config, **settings)
    space = search_space(base.model, fixed=[key for key in settings if settings[key] is not None])
    each_seed = seeds_from(base.seed, seeds)
    files = [*file_patterns(["search"]), "config.toml"]
    with results_folder(out, files, overwrite) as folder:
        study = Study.of(scene, labels, test_labels, base)
        refuse_idle_settings(study, settings)
        runner = Runner(study, folder, quick, device, Cluster(workers, scheduler))
        search = SequentialSearch.on(runner, base, space, each_seed)
        runner.estimate(search.rough_plan())
        section, chosen = search.run()
        selected_on = f"{base.selected_on} {search.footprint.text()}".strip()
        best = replace(base, selected_on=selected_on, **chosen)
        remarks = [
            f"Chosen: {', '.join(f'{name} {label(value)}' for name, value in chosen.items())}.",
            "The best validation score is optimistic, because it was picked from many. "
            "With these settings, training scores only labels that this search did not see.",
        ]
        stated = facts(study, search.split_text, each_seed, {base.model: base})
        title = f"Search for {base.model}"
        results = Results(title, [section], remarks, stated, runner.budget(base), settings=best)
        if folder:
            runner.save(results, {"config.toml": best.toml().encode(), **results.files()})
        return results


def built_in(model: str | None) -> str | None:
    """The model's name. A scikit-learn model is refused, since its settings are not known."""
    if is_estimator(model):
        raise InputError(
            "A scikit-learn model is not varied here. Give it to `train` inside a GridSearchCV, "
            "or give `compare` several."
        )
    return model


def search_space(model: str, fixed: Collection[str] = ()) -> SearchSpace:
    """The values that the model declares for a search, less the settings that are `fixed`."""
    declared = declaration_of(model).search
    if not declared:
        searchable = " or ".join(name for name in MODELS if MODELS[name].search)
        raise InputError(
            f"The search and the experiments do not vary {model}. Choose {searchable}."
        )
    space = {name: values for name, values in declared.items() if name not in fixed}
    if not space:
        raise InputError(f"Nothing is left to search. Leave out some of {', '.join(declared)}.")
    return space


@dataclass(frozen=True)
class SequentialSearch:
    runner: Runner
    study: Study  # the labels that it may choose on
    space: SearchSpace
    start: Settings
    draws: list[Draw]  # their test sides validate
    footprint: Footprint  # of those labels

    @classmethod
    def on(
        cls, runner: Runner, settings: Settings, space: SearchSpace, seeds: range
    ) -> "SequentialSearch":
        """Set up a search that validates within the training side, and never sees the test side."""
        declared, radius = declaration_of(settings.model), runner.radius(ModelSpec(settings))
        outer = runner.splits(replace(settings, folds=1), radius)[0]
        study = replace(runner.study, labels=outer.train, test=None)
        initial = {name: values[0] for name, values in space.items()}
        inner: dict[str, Any] = {
            "train_fraction": 1 - VALIDATION_SHARE,
            "train_per_class": 0,
            "selected_on": "",
        }
        if settings.split == "blocks" and settings.folds == 1 and declared.quick:
            inner["folds"] = QUICK_MODEL_FOLDS
        start = runner.budgeted(replace(settings, **initial, **inner))
        footprint = Footprint.of_selection(study.labels, SplitRecipe.of(settings, radius))
        return cls(
            runner, study, space, start, runner.draws(start, seeds, radius, study), footprint
        )

    @property
    def split_text(self) -> str:
        inner = split_text(self.study, self.start, [split for _, split in self.draws])
        return (
            f"within the {len(self.study.labels):,} labels that are not kept for testing, {inner}"
        )

    def _trials(self, **changes: Any) -> list[Trial]:
        return [
            Trial(ModelSpec(replace(self.start, seed=seed, **changes)), split)
            for seed, split in self.draws
        ]

    def rough_plan(self) -> list[Trial]:
        """The trials if no phase changed anything: as many as the real search has."""
        changes = [{name: value} for name, values in self.space.items() for value in values]
        return [trial for change in changes for trial in self._trials(**change)]

    def run(self, reported: Mapping[str, float] | None = None) -> tuple[Section, dict[str, Any]]:
        rows: list[list[Any]] = [["Setting", "Parameters", "Training s", MEAN, SD, "Chosen"]]
        chosen: dict[str, Any] = {}
        for name, values in self.space.items():
            outcomes = self.runner.run(
                {value: self._trials(**chosen, **{name: value}) for value in values}
            )
            scores = {
                value: spread([run.metrics["overall_accuracy"] for run in runs])
                for value, runs in outcomes.items()
            }
            chosen[name] = max(values, key=lambda value: scores[value][0])
            for value in sorted(values):
                found, mark = outcomes[value][0].found, "yes" if value == chosen[name] else ""
                cost = found["parameters"], found["history"]["seconds"]
                rows.append([f"{name} {label(value)}", *cost, *scores[value], mark])
        return self._section(rows).beside(reported, "Test OA in the paper"), chosen

    def _section(self, rows: list[list[Any]]) -> Section:
        names, _, _, means, deviations, marks = zip(*rows[1:], strict=True)
        text = (
            "Each setting is searched with the earlier ones at their chosen values, which are in "
            f"bold. {counted(len(self.draws), 'run')} a value. Split: {self.split_text}."
        )
        return Section(
            "search",
            "Sequential search (Tables 7 to 10)",
            rows,
            text,
            [charts.bars("Validation accuracy", names, means, deviations, MEAN)],
            scores={MEAN: SD},
            best=[(row, MEAN) for row, mark in enumerate(marks, 1) if mark],
        )
