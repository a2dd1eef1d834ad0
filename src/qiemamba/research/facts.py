"""What a page says of its study: the data, the split, the seeds and the settings."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from qiemamba.classifier.configuration import SHARED, Settings
from qiemamba.labels.splits import Split, nearest
from qiemamba.research.trials import Outcome
from qiemamba.training.protocol.study import Study
from qiemamba.wording import counted, without_home


def label(value: Any) -> str:
    return "-".join(map(str, value)) if isinstance(value, tuple) else str(value)


def facts(study: Study, split: str, seeds: range, models: dict[str, Settings]) -> dict[str, str]:
    view, labels = study.view, study.labels
    sources = [
        f"{name} {source} ({counted(view.counts[name], 'band')})"
        for name, source in view.sources.items()
    ]
    sources.append(f"{counted(view.pixels, 'pixel')} in {counted(len(view.tiles), 'tile')}")
    if any(view.offset):
        sources.append("LiDAR offset {},{} undone".format(*view.offset))
    if study.min_height:
        sources.append(f"ground below {study.min_height:g} m left out")
    stated = {
        "Data": "; ".join(sources),
        "Labels": f"{labels}: {counted(len(labels), 'pixel')} in {len(labels.classes)} classes",
        "Split": split,
        "Seeds": ", ".join(map(str, seeds)),
        "Settings": "; ".join(f"{name}: {_changes(own)}" for name, own in models.items()),
    }
    if (study.test or labels).suggested:
        stated["Labels"] += "; `suggest` chose some of them, so no score is a map's accuracy"
    if corrected := (study.test or labels).corrected:
        stated["Labels"] += (
            f"; {corrected:,} corrected as a model advised, which flatters its score"
        )
    return {name: without_home(fact) for name, fact in stated.items()}


def _changes(settings: Settings) -> str:
    usual = asdict(Settings.of(settings.model))
    changed = [
        f"{name} {label(value)}"
        for name, value in asdict(settings).items()
        if name not in SHARED and value != usual[name]
    ]
    return ", ".join(changed) or "its defaults"


def split_text(study: Study, settings: Settings, splits: Sequence[Split]) -> str:
    """Such as "a random 20% of each class; 1,391 training and 5,579 test pixels"."""
    if study.test is not None:
        kind = f"the test labels {without_home(str(study.test))}"
    elif settings.split == "random":
        count = settings.train_per_class
        share = counted(count, "pixel") if count else f"{100 * settings.train_fraction:g}%"
        kind = f"a random {share} of each class for training"
    else:
        apart = min(nearest(split.test, split.train)[0].min() for split in splits)
        folds = f" in {settings.folds} folds" if settings.folds > 1 else ""
        kind = f"spatial blocks{folds}, at least {counted(apart, 'pixel')} apart"
    train, test = _span(len(s.train) for s in splits), _span(len(s.test) for s in splits)
    return f"{kind}; {train} training and {test} test pixels"


def _span(counts: Iterable[int]) -> str:
    ordered = sorted(set(counts))
    return f"{ordered[0]:,}" if len(ordered) == 1 else f"{ordered[0]:,} to {ordered[-1]:,}"


def runs_text(study: Study, runs: Sequence[Outcome]) -> str:
    """What stands behind one row of scores."""
    split = split_text(study, runs[0].trial.settings, [run.trial.split for run in runs])
    over = f"Mean ± SD over {len(runs)} runs" if len(runs) > 1 else "One run"
    return f"{over}, with the best in bold. Split: {split}."
