"""study.json: what a comparison keeps, so that a later call can add models to it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from qiemamba import __version__
from qiemamba.cache import digest
from qiemamba.classifier.configuration import SHARED, Settings
from qiemamba.errors import OutputError, reading
from qiemamba.mapping.writing.seals import Receipt, read_sealed_json, sealed_json
from qiemamba.research.runner import Runner
from qiemamba.research.trials import Draw, ModelSpec, Outcome, Trial, labels_key

LEDGER_FILE = "study.json"
REMEDY = "Choose another --out, or start this one afresh with --overwrite."


def design_of(runner: Runner, settings: Settings, seeds: int) -> dict[str, Any]:
    """What all models of a study must share. Checksums are in lists, which messages never show."""
    study = runner.study
    labels = [side for side in (study.labels, study.test) if side is not None]
    return {
        "version": __version__,
        "scene": [study.scene.view.key],
        **{name: getattr(settings, name) for name in SHARED if name != "label_field"},
        "number of seeds": seeds,
        "quick budget": runner.quick,
        "labelling": [labels_key(*labels), digest([side.classes for side in labels])],
    }


@dataclass(frozen=True)
class Ledger:
    """A comparison's design and finished runs. It is empty for one that has yet to begin.

    Reading one never imports a user's network.
    """

    folder: Path = Path()
    design: dict[str, Any] = field(default_factory=dict)
    radius: int = 0  # that the splits' buffer was made for
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # their settings and runs
    receipt: Receipt = field(default_factory=Receipt)  # of what `compare` wrote

    @classmethod
    def read(cls, out: str | PathLike[str] | None) -> "Ledger":
        if not out or not Path(out, LEDGER_FILE).is_file():
            return cls()
        path = Path(out, LEDGER_FILE)
        with reading(path, "a study"):
            kept = read_sealed_json(path)
        if kept is None:
            raise OutputError(f"{path} is not as compare wrote it. {REMEDY}")
        receipt = Receipt(Path(out), kept.pop("files"))
        if edited := receipt.edited():
            raise OutputError(
                f"{edited[0]} has been edited, and adding to the study would replace it. "
                "Move or rename it, and run again."
            )
        return cls(Path(out), receipt=receipt, **kept)

    def wrote(self, path: Path) -> bool:
        """Whether this is a file of the study, as `compare` left it."""
        return bool(self.models) and (
            path == self.folder / LEDGER_FILE or self.receipt.covers(path)
        )

    def require_design(self, design: Mapping[str, Any]) -> None:
        if self.models:
            self._require_same(self.design, design, "its")

    def missing(self, specs: Mapping[str, ModelSpec]) -> dict[str, ModelSpec]:
        """The models that have yet to run. A user's own may have changed, so it runs again."""
        done = [name for name in specs if name in self.models and not specs[name].own]
        for name in done:
            kept = Settings(**self.models[name]["settings"])
            ours, theirs = (_own_settings(s) for s in (kept, specs[name].settings))
            self._require_same(ours, theirs, f"{name}'s")
        return {name: spec for name, spec in specs.items() if name not in done}

    def require_buffer(self, name: str, radius: int) -> None:
        if radius > self.radius:
            raise OutputError(
                f"{name} cannot join the study in {self.folder}: its window is {2 * radius + 1} "
                f"pixels wide, and the splits keep apart only those of {2 * self.radius + 1}. "
                "Name all the models together, with another --out."
            )

    def _require_same(self, kept: Mapping[str, Any], given: Mapping[str, Any], whose: str) -> None:
        for name, value in given.items():
            if kept.get(name) != value:
                is_key = isinstance(value, list) or name == "selected_on"
                how = (
                    "is another, or has changed" if is_key else f"is {kept.get(name)}, not {value}"
                )
                raise self._different(f"{whose} {name} {how}")

    def _different(self, how: str) -> OutputError:
        return OutputError(f"{self.folder} holds results of a different study: {how}. {REMEDY}")

    def outcomes(self, draws: Sequence[Draw]) -> dict[str, list[Outcome]]:
        """The outcomes of the models that the study already holds. They cannot be run again."""
        outcomes = {}
        for name, model in self.models.items():
            if model["splits"] != _splits_key(draws):
                raise self._different("its splits are others")
            spec = ModelSpec(Settings(**model["settings"]))
            outcomes[name] = [
                Outcome(Trial(spec.seeded(seed), split), found)
                for (seed, split), found in zip(draws, model["runs"], strict=True)
            ]
        return outcomes

    def renewed(
        self,
        design: Mapping[str, Any],
        radius: int,
        outcomes: Mapping[str, list[Outcome]],
        files: Mapping[str, bytes],
    ) -> bytes:
        """The content of study.json, once the study has these `outcomes` and `files`."""
        models = {
            name: {
                "settings": asdict(runs[0].trial.settings),
                "splits": _splits_key([(r.trial.settings.seed, r.trial.split) for r in runs]),
                "runs": [run.found for run in runs],
            }
            for name, runs in outcomes.items()
        }
        checksums = self.receipt.with_files(files).checksums
        return sealed_json(
            {"design": design, "radius": radius, "files": checksums, "models": models}
        )


def _own_settings(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in asdict(settings).items() if name not in SHARED}


def _splits_key(draws: Sequence[Draw]) -> str:
    return labels_key(*(side for _, split in draws for side in (split.train, split.test)))
