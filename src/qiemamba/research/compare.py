"""`compare`: several models on the same splits and seeds."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from qiemamba.call import one_call
from qiemamba.classifier.configuration import Settings, layered_for_each
from qiemamba.errors import InputError
from qiemamba.formats.aliases import AnyPath
from qiemamba.labels.inputs import LabelInput
from qiemamba.mapping.cluster import Cluster
from qiemamba.models.catalogue import declaration_of
from qiemamba.models.user import GivenModel, OwnModel, name_of, own_model
from qiemamba.models.user_estimator import NAME_PREFIX, Unfitted, is_estimator
from qiemamba.progress import note
from qiemamba.report.sections import Results, file_patterns
from qiemamba.research.comparison_tables import TABLES, Outcomes, comparison_sections
from qiemamba.research.facts import facts, split_text
from qiemamba.research.folder import map_patterns, results_folder
from qiemamba.research.ledger import LEDGER_FILE, Ledger, design_of
from qiemamba.research.runner import Runner
from qiemamba.research.trials import Draw, ModelSpec, Outcome, Trial, seeds_from
from qiemamba.scene.scene import SceneInput
from qiemamba.settings import SettingValue
from qiemamba.training.protocol.idle_settings import refuse_idle_settings
from qiemamba.training.protocol.study import Study
from qiemamba.wording import counted, file_stem, listed, percent

METRICS_FILE = "metrics.json"


@one_call(rereads=True)
def compare(
    scene: SceneInput,
    labels: LabelInput,
    models: GivenModel | Sequence[GivenModel] = ("qie", "forest", "svm"),
    *,
    out: AnyPath | None = None,
    test_labels: LabelInput | None = None,
    seeds: int = 3,
    config: AnyPath | None = None,
    quick: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: SettingValue,
) -> Results:
    """Train several models on the same splits and seeds, and say which differences are real.

    Each keeps its own recipe, and takes those of the given settings that it reads. If `config`
    names a model, the others take only its protocol.

    Parameters
    ----------
    models
        Names from `list_models`, scikit-learn classifiers or pipelines, or your own networks. Each
        is tested against the first.
    out
        A folder for the tables, figures, maps and report. If it holds the same study, the models
        that it lacks are added to it.
    scene, labels, test_labels, seeds, config, quick, device, workers, scheduler, overwrite
        See `help(qiemamba)`.
    settings
        See `help(qiemamba)`.

    Returns
    -------
    Results
        Its `data` has each model's `Metrics`, by name.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> results = qiemamba.compare(scene, labels, ["forest", SVC()], seeds=1, quick=True)
    >>> list(results.data)
    ['forest', 'SVC']
    """
    own_models = _own_models(models)
    base, chosen = layered_for_each(list(own_models), config, settings)
    each_seed = seeds_from(base.seed, seeds)
    ledger = Ledger() if overwrite else Ledger.read(out)
    new_maps = map_patterns(name for name in map(_title, own_models) if name not in ledger.models)
    patterns = [*file_patterns(TABLES), *new_maps, METRICS_FILE, LEDGER_FILE]
    with results_folder(out, patterns, overwrite, ledger.wrote) as folder:
        study = Study.of(scene, labels, test_labels, base)
        refuse_idle_settings(study, settings)
        runner = Runner(study, folder, quick, device, Cluster(workers, scheduler))
        design = design_of(runner, base, seeds)
        ledger.require_design(design)
        specs = ledger.missing(
            {
                _title(name): ModelSpec(runner.budgeted(chosen[name]), own)
                for name, own in own_models.items()
            }
        )
        radius = _shared_radius(runner, specs, ledger)
        draws = runner.draws(base, each_seed, radius)
        earlier, plan = ledger.outcomes(draws), plan_comparison(specs, draws)
        if earlier:
            note(f"The study already holds {listed(list(earlier))}.")
        runner.estimate([trial for trials in plan.values() for trial in trials])
        outcomes = _joined(earlier, runner.run(plan))
        results = _results(runner, outcomes, base, each_seed)
        if folder:
            files = {METRICS_FILE: json.dumps(results.data, indent=1).encode(), **results.files()}
            kept = ledger.renewed(design, radius, outcomes, files)
            runner.save(results, {LEDGER_FILE: kept, **files}, earlier)
        return results


def _own_models(models: GivenModel | Sequence[GivenModel]) -> dict[str, OwnModel | None]:
    """What builds each model, by name; None for ours. Like estimators are numbered: "SVC-2"."""
    named, seen = [], Counter[str]()
    for name, own in map(_named, _as_list(models)):
        seen[name] += 1
        is_repeat = isinstance(own, Unfitted) and seen[name] > 1
        named.append((f"{name}-{seen[name]}" if is_repeat else name, own))
    stems = {file_stem(_title(name)).casefold() for name, _ in named}
    if not named or len(stems) < len(named):
        given = listed([name for name, _ in named]) or "none"
        raise InputError(f"Give one or more models, each with a name of its own, not {given}.")
    return dict(named)


def _as_list(models: Any) -> list[GivenModel]:
    if isinstance(models, str):
        return [*models.split(",")]
    return [models] if callable(models) or is_estimator(models) else list(models)


def _named(model: GivenModel) -> tuple[str, OwnModel | None]:
    own = own_model(model)
    if own is None:
        return declaration_of(str(model).strip()).name, None
    if own is model:  # a network's class or function
        return getattr(model, "__name__", type(model).__name__), own
    return name_of(own), own


def _title(model: str) -> str:
    """What the tables, the maps and `data` call a model."""
    return model.removeprefix(NAME_PREFIX)


def _shared_radius(runner: Runner, specs: Mapping[str, ModelSpec], ledger: Ledger) -> int:
    """The radius that the splits are buffered for: the widest of the study's first models."""
    radii = {name: runner.radius(spec) for name, spec in specs.items()}
    if not ledger.models:
        return max(radii.values())
    if ledger.design["split"] == "blocks" and runner.study.test is None:
        for name, radius in radii.items():
            ledger.require_buffer(name, radius)
    return ledger.radius


def plan_comparison(
    specs: Mapping[str, ModelSpec], draws: Sequence[Draw]
) -> dict[str, list[Trial]]:
    """Every spec gets the same splits, and maps the scene in its first run."""
    return {
        name: [
            Trial(spec.seeded(seed), split, None if index else "map")
            for index, (seed, split) in enumerate(draws)
        ]
        for name, spec in specs.items()
    }


def _joined(earlier: Outcomes, new: Outcomes) -> Outcomes:
    """The earlier outcomes and the new. A user's model that now answers otherwise is numbered."""
    joined = dict(earlier)
    for name, runs in new.items():
        model = runs[0].trial.settings.model
        selves = [old for old in earlier.values() if old[0].trial.settings.model == model]
        if _answers(runs) not in map(_answers, selves):
            joined[f"{name} ({len(selves) + 1})" if selves else name] = runs
    return joined


def _answers(runs: Sequence[Outcome]) -> list[Any]:
    return [(run.found["parameters"], run.found["mapped"]) for run in runs]


def _results(runner: Runner, outcomes: Outcomes, base: Settings, seeds: range) -> Results:
    sections, data = comparison_sections(runner, outcomes)
    first = next(iter(outcomes))
    splits = [run.trial.split for run in outcomes[first]]
    settings = {name: runs[0].trial.settings for name, runs in outcomes.items()}
    stated = facts(runner.study, split_text(runner.study, base, splits), seeds, settings)
    remarks = [
        f"Every model ran on the same {counted(len(splits), 'split')}, "
        f"from {counted(len(seeds), 'seed')}.",
        f"Copying the nearest training label, with no imagery, scores "
        f"{percent(data[first]['coordinates_only_accuracy'])}.",
        "Leakage is the share of test pixels whose window overlaps a training pixel's. "
        "Where it is high, expect lower scores on new ground.",
    ]
    for name, runs in outcomes.items():
        if isinstance(own := runs[0].trial.spec.own, Unfitted):
            remarks.append(f"{name} is {own}, on each pixel's own values.")
    return Results(
        "Comparison of models", sections, remarks, stated, runner.budget(base), metrics=data
    )
