"""study.json: what a comparison keeps, so that a later call can add models to it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from qiemamba import __version__
from qiemamba.cache import digest
from qiemamba.classifier.configuration import SHARED, Settings
from qiemamba.errors import OutputError
from qiemamba.research.runner import Runner
from qiemamba.research.trials import Draw, Entrant, Outcome, Trial, labels_key

LEDGER_FILE = "study.json"
REMEDY = "Choose another --out, or start this one afresh with --overwrite."


def design_of(runner: Runner, settings: Settings, seeds: int) -> dict[str, Any]:
    """What all models of one study share. The keys among them are in lists."""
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
    """An empty one stands for a study that has yet to begin. Reading one imports nothing."""

    folder: Path = Path()
    design: dict[str, Any] = field(default_factory=dict)
    radius: int = 0  # that the splits' buffer was made for
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # their settings and runs
    files: dict[str, list[str]] = field(default_factory=dict)  # keys of what `compare` wrote

    @classmethod
    def read(cls, out: str | PathLike[str] | None) -> "Ledger":
        if not out or not Path(out, LEDGER_FILE).is_file():
            return cls()
        path = Path(out, LEDGER_FILE)
        try:
            kept = json.loads(path.read_bytes())
            is_whole = kept.pop("checksum") == digest(json.dumps(kept))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            is_whole = False
        if not is_whole:
            raise OutputError(f"{path} is not as compare wrote it. {REMEDY}")
        ledger = cls(Path(out), **kept)
        ledger._require_unedited()
        return ledger

    def _require_unedited(self) -> None:
        for name in self.files:
            if (path := self.folder / name).is_file() and not self.wrote(path):
                raise OutputError(
                    f"{path} has been edited, and adding to the study would replace it. "
                    "Move or rename it, and run again."
                )

    def wrote(self, path: Path) -> bool:
        """Whether this is a file of the study, as `compare` left it."""
        if not self.models or not path.is_file():
            return False
        name = path.relative_to(self.folder).as_posix()
        return name == LEDGER_FILE or digest(path.read_bytes()) in self.files.get(name, ())

    def require_design(self, design: Mapping[str, Any]) -> None:
        if self.models:
            self._require_same(self.design, design, "its")

    def missing(self, entrants: Mapping[str, Entrant]) -> dict[str, Entrant]:
        """Those that have yet to run. A user's own model may have changed, so it runs again."""
        done = [name for name in entrants if name in self.models and not entrants[name].own]
        for name in done:
            kept = Settings(**self.models[name]["settings"])
            ours, theirs = (_own_settings(s) for s in (kept, entrants[name].settings))
            self._require_same(ours, theirs, f"{name}'s")
        return {name: entrant for name, entrant in entrants.items() if name not in done}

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
        """The earlier models' runs. They cannot be trained again from these."""
        outcomes = {}
        for name, model in self.models.items():
            if model["splits"] != _splits_key(draws):
                raise self._different("its splits are others")
            entrant = Entrant(Settings(**model["settings"]))
            outcomes[name] = [
                Outcome(Trial(entrant.seeded(seed), split), found)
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
        """The next study.json. It also knows the files as they are now, in case writing stops."""
        models = {
            name: {
                "settings": asdict(runs[0].trial.settings),
                "splits": _splits_key([(r.trial.settings.seed, r.trial.split) for r in runs]),
                "runs": [run.found for run in runs],
            }
            for name, runs in outcomes.items()
        }
        keys = {name: [digest(files[name]), *self.files.get(name, ())] for name in files}
        kept = {"design": design, "radius": radius, "files": keys, "models": models}
        content = {"checksum": digest(json.dumps(kept)), **kept}
        return json.dumps(content, separators=(",", ":")).encode()


def _own_settings(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in asdict(settings).items() if name not in SHARED}


def _splits_key(draws: Sequence[Draw]) -> str:
    return labels_key(*(side for _, split in draws for side in (split.train, split.test)))
