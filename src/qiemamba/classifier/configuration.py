"""`Settings`: the three groups as one flat value, layered from where users give them."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from qiemamba.classifier.migrations import FORMAT_VERSION, migrated_config
from qiemamba.errors import InputError, reading
from qiemamba.models.catalogue import DEFAULT_MODEL, MODELS
from qiemamba.models.declaration import PLAIN_RECIPE
from qiemamba.models.user import is_own
from qiemamba.progress import note
from qiemamba.settings import Group, NetworkSettings, ProtocolSettings, TrainingSettings, setting

Config = str | PathLike[str] | None  # a TOML file, or the name of a preset
SHARED = (*ProtocolSettings.names(), "max_steps", "max_seconds")  # from one model to another
PRESETS = {
    name: {"model": model.name, **values}
    for model in MODELS.values()
    for name, values in model.presets.items()
}


@dataclass(frozen=True)
class _ModelChoice(Group):
    model: str = setting(DEFAULT_MODEL, "The model's name")


@dataclass(frozen=True)
class Settings(TrainingSettings, NetworkSettings, ProtocolSettings, _ModelChoice):
    """Every setting of a run. `Settings.of` starts from any model's defaults."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model in MODELS:
            MODELS[self.model].check(self)

    @classmethod
    def of(cls, model: str | None = None, config: Config = None, **given: Any) -> "Settings":
        """A model's defaults, then a TOML file or a preset's name, then values other than None."""
        return layered(model, config, given)

    def for_model(self, model: str, **given: Any) -> "Settings":
        """The same run with `model`, which takes its own recipe unless it is this one."""
        kept = asdict(self) if model == self.model else _only(asdict(self), SHARED)
        return Settings(**{**_recipe(model), **kept, **given, "model": model})

    def toml(self) -> str:
        import tomli_w

        return tomli_w.dumps({"format_version": FORMAT_VERSION, **asdict(self)})


def layered(
    model: str | None, config: Config, given: Mapping[str, Any], start: Settings | None = None
) -> Settings:
    """Each layer overrules those before it: the model's, adapting from `start`, file, call."""
    file, call = _file_layer(config), _call_layer(given)
    name = str(model or (start.model if start else file.get("model", DEFAULT_MODEL)))
    if not _share_a_recipe(str(file.get("model", name)), name):
        file = _only(file, SHARED)
    if start and not _share_a_recipe(name, start.model):
        raise InputError(f"--from gives a {start.model} model. Leave out --model.")
    adapting = MODELS[name].adapting if start and name in MODELS else {}
    values = {**_recipe(name), **adapting, **file, **call, "model": name}
    if start:
        values |= _network_of(start, asked=file | call)
    return Settings(**values)


def _share_a_recipe(model: str, other: str) -> bool:
    """A user's network is still the same one when its file has moved."""
    return model == other or (is_own(model) and is_own(other))


def _recipe(model: str) -> Mapping[str, Any]:
    return MODELS[model].recipe if model in MODELS else PLAIN_RECIPE


def _file_layer(config: Config) -> dict[str, Any]:
    if not config:
        return {}
    if str(config) in PRESETS and not Path(config).is_file():
        return PRESETS[str(config)]
    with reading(config, f"a TOML file of settings (or a preset: {', '.join(PRESETS)})"):
        written = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    return _known(migrated_config(written, config), config)


def _call_layer(given: Mapping[str, Any]) -> dict[str, Any]:
    call = {name: value for name, value in given.items() if value is not None}
    if call.keys() & {"train_fraction", "train_per_class"}:
        call.setdefault("split", "random")
        if call["split"] != "random":
            raise InputError("--train-fraction and --train-per-class need --split random.")
    return _known(call, "The call")


def _network_of(start: Settings, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Trained weights fit only the network and inputs that they were trained for."""
    kept = _only(asdict(start), NetworkSettings.names())
    wished = asdict(NetworkSettings.among({**kept, **asked}))
    if overruled := [name for name in kept if wished[name] != kept[name]]:
        note(f"An adapted model keeps its network, and so its {', '.join(overruled)}.")
    return kept


def _known(values: dict[str, Any], giver: object) -> dict[str, Any]:
    if unknown := sorted(values.keys() - Settings.names()):
        raise InputError(
            f"{giver} has the unknown setting {', '.join(unknown)}. "
            "The settings are listed in any run's config.toml."
        )
    return values


def _only(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in names}
