"""`Settings`: the three groups as one flat value, layered from where users give them.

A setting that was given and would have no effect is refused. What a file holds only because some
run wrote it is left out, with a note.
"""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from qiemamba import models
from qiemamba.classifier.migrations import (
    FORMAT_VERSION,
    RECIPE_OF_A_CONTEXT,
    RETIRED_SWITCHES,
    config_version,
    migrated_config,
)
from qiemamba.errors import InputError, reading
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.settings import (
    DEFAULT_MODEL,
    Group,
    NetworkSettings,
    ProtocolSettings,
    SettingValue,
    TrainingSettings,
    setting,
)
from qiemamba.wording import listed

Config = str | PathLike[str] | None  # a TOML file, or the name of a preset
SHARED = (*ProtocolSettings.names(), "max_steps", "max_seconds")  # from one model to another
READ_BY_ALL = (*SHARED, "heights")
RANDOM_SPLIT = ("train_fraction", "train_per_class")


@dataclass(frozen=True)
class _ModelChoice(Group):
    model: str = setting(DEFAULT_MODEL, "The model's name")


@dataclass(frozen=True)
class Settings(TrainingSettings, NetworkSettings, ProtocolSettings, _ModelChoice):
    """Every setting of a run, as docs/settings.md lists them. `Settings.of` makes one.

    >>> classifier.settings.model, classifier.settings.split
    ('qie', 'blocks')
    """

    @classmethod
    def of(
        cls, model: str | None = None, config: Config = None, **given: SettingValue
    ) -> "Settings":
        """Return the settings that a run would use.

        They are the defaults of the `model`, then `config`, which is a TOML file or a preset,
        and then those values that are `given` and not None.

        >>> qiemamba.Settings.of("qie-paper", offset=(1, -2)).offset
        '1,-2'
        """
        return layered(model, config, given)

    def for_model(self, model: str, **given: Any) -> "Settings":
        """The same run with `model`, which takes its own recipe unless it is this one."""
        kept = asdict(self) if model == self.model else _only(asdict(self), SHARED)
        return Settings(**{**_defaults(model), **kept, **given, "model": model})

    def toml(self) -> str:
        """Every setting, as a file for `--config`. One that is never read has its default."""
        import tomli_w

        values = asdict(self)
        values |= _only(
            _defaults(self.model), [*unread(self.model, values), *_idle_shares(values)[0]]
        )
        return tomli_w.dumps({"format_version": FORMAT_VERSION, **values})


@dataclass(frozen=True)
class _File:
    """The settings that `--config` gives."""

    name: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)
    model: str | None = None  # the one that it names
    version: int | None = None  # its format, if a run wrote it

    @classmethod
    def read(cls, config: Config) -> "_File":
        if not config:
            return cls()
        version, presets = None, models.catalogue.PRESETS
        if str(config) in presets and not Path(config).is_file():
            values = presets[str(config)]
        else:
            with reading(config, f"a TOML file of settings (or a preset: {', '.join(presets)})"):
                values = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
            if version := config_version(values, config):
                values = migrated_config(values, version, config)
        values = _known(values, config)
        model = values.pop("model", None)
        return cls(str(config), values, model, version)

    def suits(self, model: str) -> bool:
        return self.model is None or _share_a_recipe(self.model, model)

    @property
    def shared(self) -> Mapping[str, Any]:
        """The settings that also apply to other models: the protocol and the time limits."""
        return _only(self.values, SHARED)

    def values_for(self, model: str) -> Mapping[str, Any]:
        return self.values if self.suits(model) else self.shared


def layered(
    model: str | None, config: Config, given: Mapping[str, Any], start: Settings | None = None
) -> Settings:
    """A run's settings: the model's, overruled by those for adapting, the file's and the call's."""
    file, call = _File.read(config), _call_layer(given)
    name = str(model or (start.model if start else file.model or DEFAULT_MODEL))
    if start is None:
        return _for_each([name], file, call)[name]
    if not _share_a_recipe(name, start.model):
        raise InputError(f"--from gives a {start.model} model. Leave out --model.")
    _require_trainable(start)
    network = _only(asdict(start), NetworkSettings.names())
    _require_same_network(start, file, call)
    call = _without(call, network)
    if file.suits(name):
        file = replace(file, values=_without(file.values, network))
    declared = models.catalogue.MODELS.get(name)
    adapting = declared.adapting if declared else {}
    stated = {**file.values_for(name), **call}
    return replace(_for_each([name], file, call)[name], **network, **_without(adapting, stated))


def layered_for_each(
    chosen: Sequence[str], config: Config, given: Mapping[str, Any]
) -> tuple[Settings, dict[str, Settings]]:
    """The settings that a study of several models shares, and each model's own by its name.

    A model takes those of the given settings that it reads. One that none reads is refused.
    """
    file, call = _File.read(config), _call_layer(given)
    each = _for_each(chosen, file, call)
    lead = file.model if file.model and file.model in each else DEFAULT_MODEL
    shared = _only({**file.values_for(lead), **call}, READ_BY_ALL)
    return Settings(**{**_defaults(lead), **shared}), each


def written_in(config: Config) -> Mapping[str, Any]:
    """The settings that a user wrote in a file. A run's own lists all, whether chosen or not."""
    file = _File.read(config)
    return {} if file.version else file.values


def unread(model: str, values: Mapping[str, Any]) -> list[str]:
    """The names in `values` that differ from the model's defaults, and that it would not read."""
    defaults = _defaults(model)
    network = NetworkSettings.among({**defaults, **values})
    reads = {*READ_BY_ALL, *models.catalogue.settings_read_by(model, network)}
    return [name for name in values if name not in reads and values[name] != defaults[name]]


def trainable(settings: Settings) -> Settings:
    """The settings, with today's recipe in place of that of an earlier release's `qie`."""
    if settings.context == "means":
        return settings
    note("This model is an earlier release's qie, so those fitted in its place are today's.")
    return replace(settings, **_only(_defaults(settings.model), RECIPE_OF_A_CONTEXT))


def _require_trainable(settings: Settings) -> None:
    if settings.context != "means":
        raise InputError(
            f"A qie whose context is {settings.context!r} is the network of an earlier release. It "
            "still maps, but cannot be trained or adapted. Train again without it: that run's "
            "config.toml still works with --config."
        )


def _for_each(chosen: Sequence[str], file: _File, call: Mapping[str, Any]) -> dict[str, Settings]:
    suited = [m for m in chosen if m == file.model] or [m for m in chosen if file.suits(m)]
    asked = {
        model: {**(file.values if model in suited else file.shared), **call} for model in chosen
    }
    skipped = {model: unread(model, asked[model]) for model in chosen}
    _refuse_unread([name for name in call if all(name in skipped[m] for m in chosen)], chosen)
    if suited:
        _require_file_is_read(file, suited, call)
    else:
        _leave_out_recipe(file, chosen)
    _require_shares_are_read(file, call)
    each = {
        model: Settings(**_defaults(model) | _for_target(_without(asked[model], skipped[model])))
        for model in chosen
    }
    for settings in each.values():
        _require_trainable(settings)
        if declared := models.catalogue.MODELS.get(settings.model):
            declared.check(settings)
    return each


def _for_target(asked: Mapping[str, Any]) -> dict[str, Any]:
    """The asked settings, over their target's. Amounts keep more components than classes."""
    recipe = {} if asked.get("target", "classes") == "classes" else {"components": 32}
    return {**recipe, **asked}


def _refuse_unread(names: Sequence[str], chosen: Sequence[str], place: str = "") -> None:
    them = "it" if len(names) == 1 else "them"
    who = f"{chosen[0]} never reads" if len(chosen) == 1 else f"none of {listed(chosen)} reads"
    ours = models.catalogue.MODELS
    usual = [model for model in ours if {*names} <= {*ours[model].reads(_network_of(model))}]
    if {*usual} & {*chosen}:
        remark = " with the other settings"
    else:
        remark = f" (models that do: {listed(usual)})" if usual else ""
    refuse_unused([f"{name}{place}" for name in names], f"{who} {them}{remark}")


def _require_file_is_read(file: _File, chosen: Sequence[str], call: Mapping[str, Any]) -> None:
    """Refuse a file's settings that no model reads, unless the call's own have made them idle."""
    names = list(_without(file.values, call))
    for model in chosen:
        for values in (file.values, {**file.values, **call}):
            names = [name for name in unread(model, values) if name in names]
    if file.version and file.version < FORMAT_VERSION:  # those releases accepted any setting
        leave_out(f"settings of {file.name} that have no effect on {listed(chosen)}", names)
    else:
        _refuse_unread(names, chosen, f" in {file.name}")


def _leave_out_recipe(file: _File, chosen: Sequence[str]) -> None:
    """Note the settings that a file holds for another model. Refuse it if it gives nothing else."""
    assert file.model
    defaults = _defaults(file.model)
    recipe = [name for name in _without(file.values, SHARED) if file.values[name] != defaults[name]]
    whose = f"for {file.model}, and not for {listed(chosen)}"
    if recipe and not file.shared:
        refuse_unused([f"--config {file.name}"], f"its settings are {whose}")
    leave_out(f"settings of {file.name} that are {whose}", recipe)


def _idle_shares(values: Mapping[str, Any]) -> tuple[list[str], str]:
    """The settings of the random split that are changed to no effect, and why they have none."""
    shares = _only(values, RANDOM_SPLIT)
    changed = [name for name, value in shares.items() if value != getattr(Settings, name)]
    if values.get("split") != "random":
        return changed, "only --split random draws training pixels"
    both = len(changed) == len(RANDOM_SPLIT)
    return ["train_fraction"] * both, "a number of pixels a class is given in its place"


def _require_shares_are_read(file: _File, call: Mapping[str, Any]) -> None:
    """Refuse a file's idle `train_fraction` or `train_per_class`, unless the call made it idle."""
    names, because = _idle_shares(file.values)
    still_idle, _ = _idle_shares({**file.values, **call})
    names = [name for name in names if name in still_idle and name not in call]
    if file.version and file.version < FORMAT_VERSION:
        leave_out(f"settings of {file.name}, because {because}", names)
    else:
        refuse_unused([f"{name} in {file.name}" for name in names], because)


def _require_same_network(start: Settings, file: _File, call: Mapping[str, Any]) -> None:
    """Refuse changes to the network that is adapted, since its trained weights would not fit."""
    asked = _only({**file.values_for(start.model), **call}, NetworkSettings.names())
    overruled = [name for name, value in asked.items() if value != getattr(start, name)]
    defaults = _defaults(start.model)
    chosen = [name for name in overruled if asked[name] != defaults[name]]
    because = "a model that is adapted with --from keeps its network"
    refuse_unused([name for name in chosen if name in call or not file.version], because)
    leave_out(f"some settings, because {because}", overruled)


def _share_a_recipe(model: str, other: str) -> bool:
    """Whether both take the same settings. Users' networks do, since their files may move."""
    return model == other or (models.user.is_own(model) and models.user.is_own(other))


def _defaults(model: str) -> dict[str, Any]:
    return {**asdict(Settings()), **models.catalogue.recipe_of(model), "model": model}


def _network_of(model: str) -> NetworkSettings:
    return NetworkSettings.among(_defaults(model))


def _call_layer(given: Mapping[str, Any]) -> dict[str, Any]:
    """The call's settings, checked. `train_fraction` or `train_per_class` means a random split."""
    call = _known({name: value for name, value in given.items() if value is not None}, "The call")
    if "train_fraction" in call:
        call.setdefault("train_per_class", 0)
    if "train_fraction" in call or call.get("train_per_class"):
        call.setdefault("split", "random")
    names, because = _idle_shares(call)
    refuse_unused(options_given(**_only(call, names)), because)
    return call


def _known(values: Mapping[str, Any], giver: object) -> dict[str, Any]:
    """The values, checked. An unknown setting is refused, and so is a retired one that is on."""
    refuse_unused([name for name in RETIRED_SWITCHES if values.get(name)], "that is retired")
    values = _without(values, RETIRED_SWITCHES)
    if unknown := sorted(values.keys() - Settings.names()):
        raise InputError(
            f"{giver} has the unknown setting {', '.join(unknown)}. "
            "The settings are listed in any run's config.toml."
        )
    return Settings.checked(values)


def _only(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in names}


def _without(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}
