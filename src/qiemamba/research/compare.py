"""`compare`: several models on the same splits and seeds."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from qiemamba.call import one_call
from qiemamba.classifier.configuration import Settings, layered_for_each
from qiemamba.errors import InputError
from qiemamba.mapping.cluster import Cluster
from qiemamba.models.catalogue import declaration_of
from qiemamba.models.user import Factory, is_own, name_of, resolve
from qiemamba.progress import note
from qiemamba.report.sections import Results, file_patterns
from qiemamba.research.comparison_tables import TABLES, Outcomes, standings
from qiemamba.research.facts import facts, split_text
from qiemamba.research.folder import map_patterns, results_folder
from qiemamba.research.ledger import LEDGER_FILE, Ledger, design_of
from qiemamba.research.runner import Runner
from qiemamba.research.trials import Draw, Entrant, Outcome, Trial, seeds_from
from qiemamba.scene.heights import refuse_unused_heights
from qiemamba.scene.scene import Scene
from qiemamba.training.protocol.study import Study
from qiemamba.wording import counted, file_stem, listed, percent

METRICS_FILE = "metrics.json"


@one_call(rereads=True)
def compare(
    scene: Scene,
    labels: Any,
    models: str | Sequence[str | Factory] = ("qie", "forest", "svm"),
    *,
    out: str | PathLike[str] | None = None,
    test_labels: Any = None,
    seeds: int = 3,
    config: str | PathLike[str] | None = None,
    quick: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Results:
    """Each model is a name, or a callable from (bands, lidar_bands, classes) to a torch module.

    Each keeps its own recipe, and takes those of the given settings that it reads. If `config`
    names a model, the others take only its protocol. All are tested against the first. If `out`
    holds the same study, the models that it lacks are added to it.
    """
    factories = _factories(models)
    base, chosen = layered_for_each(list(factories), config, settings)
    each_seed = seeds_from(base.seed, seeds)
    ledger = Ledger() if overwrite else Ledger.read(out)
    new_maps = map_patterns(name for name in factories if name not in ledger.models)
    patterns = [*file_patterns(TABLES), *new_maps, METRICS_FILE, LEDGER_FILE]
    with results_folder(out, patterns, overwrite, ledger.wrote) as folder:
        study = Study.of(scene, labels, test_labels, base)
        refuse_unused_heights(study.scene, settings.get("heights"))
        runner = Runner(study, folder, quick, device, Cluster(workers, scheduler))
        design = design_of(runner, base, seeds)
        ledger.require_design(design)
        entrants = ledger.missing(
            {
                name: Entrant(runner.budgeted(chosen[name]), factory)
                for name, factory in factories.items()
            }
        )
        radius = _shared_radius(runner, entrants, ledger)
        draws = runner.draws(base, each_seed, radius)
        earlier, plan = ledger.outcomes(draws), plan_comparison(entrants, draws)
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


def _factories(models: str | Sequence[str | Factory]) -> dict[str, Factory | None]:
    """By name. Our own models have none."""
    named = [_named(model) for model in (models.split(",") if isinstance(models, str) else models)]
    stems = {file_stem(name).casefold() for name, _ in named}
    if not named or len(stems) < len(named):
        given = listed([name for name, _ in named]) or "none"
        raise InputError(f"Give one or more models, each with a name of its own, not {given}.")
    return dict(named)


def _named(model: str | Factory) -> tuple[str, Factory | None]:
    if callable(model):
        return getattr(model, "__name__", type(model).__name__), model
    if is_own(model):
        return name_of(factory := resolve(model)), factory
    return declaration_of(model.strip()).name, None


def _shared_radius(runner: Runner, entrants: Mapping[str, Entrant], ledger: Ledger) -> int:
    """What the splits' buffer is made for: the widest window of the study's first models."""
    radii = {name: runner.radius(entrant) for name, entrant in entrants.items()}
    if not ledger.models:
        return max(radii.values())
    if ledger.design["split"] == "blocks" and runner.study.test is None:
        for name, radius in radii.items():
            ledger.require_buffer(name, radius)
    return ledger.radius


def plan_comparison(
    entrants: Mapping[str, Entrant], draws: Sequence[Draw]
) -> dict[str, list[Trial]]:
    """Every entrant gets the same splits, and maps the scene in its first run."""
    return {
        name: [
            Trial(entrant.seeded(seed), split, None if index else "map")
            for index, (seed, split) in enumerate(draws)
        ]
        for name, entrant in entrants.items()
    }


def _joined(earlier: Outcomes, new: Outcomes) -> Outcomes:
    """A user's network that now gives other answers stands beside its earlier self, numbered."""
    joined = dict(earlier)
    for name, runs in new.items():
        selves = [old for old in earlier.values() if old[0].trial.settings.model == name]
        if _answers(runs) not in map(_answers, selves):
            joined[f"{name} ({len(selves) + 1})" if selves else name] = runs
    return joined


def _answers(runs: Sequence[Outcome]) -> list[Any]:
    return [(run.found["parameters"], run.found["mapped"]) for run in runs]


def _results(runner: Runner, outcomes: Outcomes, base: Settings, seeds: range) -> Results:
    sections, data = standings(runner, outcomes)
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
    return Results("Comparison of models", sections, remarks, stated, runner.budget(base), data)
