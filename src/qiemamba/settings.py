"""Every setting of a run, declared once, with each model's own defaults."""

import math
import tomllib
from dataclasses import Field, asdict, dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

from qiemamba.errors import InputError, reading


def setting(default: Any, meaning: str, *choices: str, least: float = 0, most: float = 1e6) -> Any:
    limits = {"meaning": meaning, "choices": choices, "least": least, "most": most}
    return field(default=default, metadata=limits)


@dataclass(frozen=True)
class Settings:
    """The values written here are `qie`'s. `Settings.of` starts from any model's."""

    # The run
    model: str = setting("qie", "The model's name")
    seed: int = setting(0, "Seeds the split, the weights and the batches", most=2**32 - 1)
    label_field: str = setting("", "The column that holds the class; empty to find it")
    group_field: str = setting("", "Features that share this column's value stay on one side")
    split: str = setting("blocks", "How labels are held out", "blocks", "random", "none")
    folds: int = setting(1, "Above 1, spatial cross-validation", least=1, most=20)
    train_fraction: float = setting(0.2, "Random split: each class's share", least=1e-6, most=0.99)
    train_per_class: int = setting(0, "Random split: pixels a class, in place of the share")
    heights: str = setting(
        "auto", "What a LiDAR raster holds", "auto", "above-ground", "surface", "raw"
    )
    offset: str = setting("auto", "The LiDAR's shift against the cube: auto, none or ROWS,COLS")
    # Inputs
    components: int = setting(64, "Principal components kept", least=1, most=512)
    discriminants: int = setting(16, "Most linear discriminants added to them", most=64)
    damp_noise: bool = setting(False, "Scale each spectral channel down by how noisy it is")
    # The network
    variant: str = setting(
        "full", "A row of Table 14", "full", "no-confidence", "no-superposition", "classical"
    )
    dim: int = setting(32, "Width of a token", least=8, most=2048)
    context: str = setting(
        "smoothing", "`qie`: what fills the window's outer 3 pixels", "smoothing", "blocks"
    )
    depths: tuple[int, ...] = setting((2, 2, 6, 2), "`qie-paper`: blocks a stage", least=1, most=64)
    patch_size: int = setting(15, "`qie-paper`, `hybridsn`: side of the window", least=9, most=99)
    sequence_length: int = setting(16, "`qie-paper`: tokens, L", least=1, most=256)
    complexity: float = setting(0.5, "Superposition's hidden width over `dim`, rho", most=8)
    epsilon: float = setting(1e-8, "The constant of Eq. 9", least=1e-30, most=1)
    entanglement: float = setting(1.0, "Entanglement strength, lambda", most=100)
    unitary: str = setting("cayley", "How the gate is built", "cayley", "exponential")
    decoherence: str = setting("markovian", "The model of Eq. 18", "markovian", "non-markovian")
    decoherence_rate: float = setting(0.005, "Gamma", most=2)
    learn_decoherence: bool = setting(False, "Train gamma, starting from the rate above")
    state_size: int = setting(8, "States a channel", least=1, most=512)
    expansion: float = setting(1.0, "Channels of the scan over `dim`", least=0.25, most=8)
    blocks: int = setting(1, "`qie-paper`: state-space blocks", least=1, most=5)
    selective: bool = setting(False, "`qie-paper`: let the scan depend on its input")
    decomposition: str = setting(
        "real-imaginary", "`qie-paper`: the block's two paths", "real-imaginary", "amplitude-phase"
    )
    measurement: str = setting(
        "real", "`qie-paper`: Eq. 30 to 35", "real", "magnitude", "phase", "adaptive"
    )
    dropout: float = setting(0.2, "Dropout in the head", most=0.99)
    # Training
    epochs: int = setting(0, "Passes over the labels; 0 lets their amount decide")
    max_steps: int = setting(0, "Shorten the schedule to this many steps; 0 for no limit")
    max_seconds: float = setting(0.0, "Shorten it to this time, which is not repeatable")
    batch_size: int = setting(8, "Windows a step or, for `qie`, crops of 34 x 34", least=2)
    optimiser: str = setting("muon", "The optimiser", "muon", "adamw", "adam", "sgd")
    learning_rate: float = setting(0.009, "The peak learning rate", least=1e-12, most=10)
    encoder_learning_rate: float = setting(0.0, "A separate rate outside the quantum layers")
    weight_decay: float = setting(0.05, "Decoupled, except under adam and sgd")
    schedule: str = setting(
        "one-cycle",
        "How the rate changes",
        *("one-cycle", "cosine", "constant", "steps", "inverse", "plateau"),
    )
    keep: str = setting("last", "Which epoch's weights, by training accuracy", "last", "best")
    class_weight_power: float = setting(0.5, "A class weighs its count to minus this", most=2)
    turns: bool = setting(True, "Flip and turn each crop at random")
    noise: float = setting(0.6, "Standard deviation of the noise added to spectra", most=10)
    jitter: bool = setting(True, "Swap each spectrum with a similar neighbour's")
    cut_mix: bool = setting(True, "`qie`: paste patches of one crop into another")

    def __post_init__(self) -> None:
        for item in fields(self):
            object.__setattr__(self, item.name, _checked(item, getattr(self, item.name)))
        if len(self.depths) != 4 or self.patch_size % 2 == 0:
            raise InputError("depths needs four numbers, and patch_size must be odd.")
        if self.folds > 1 and self.split != "blocks":
            raise InputError("Folds are made of spatial blocks. Leave out --split or --folds.")
        if self.model == "qie":
            paper = [name for name in PAPER_ONLY if getattr(self, name) != getattr(Settings, name)]
            if paper or self.variant == "classical":
                raise InputError(
                    f"qie cannot collapse its scan with this {(paper or ['variant'])[0]}. "
                    "Use --model qie-paper."
                )

    @classmethod
    def of(
        cls, model: str | None = None, config: str | PathLike[str] | None = None, **given: Any
    ) -> "Settings":
        """A model's defaults, then a TOML file or a preset's name, then values other than None."""
        values = _read(config) if config else {}
        if model and values.get("model", model) != model:  # another model's recipe does not apply
            values = {name: value for name, value in values.items() if name in RUN}
        values["model"] = model or values.get("model", "qie")
        given = {name: value for name, value in given.items() if value is not None}
        draws = given.keys() & {"train_fraction", "train_per_class"}
        if draws and given.setdefault("split", "random") != "random":
            raise InputError("--train-fraction and --train-per-class need --split random.")
        values = DEFAULTS.get(str(values["model"]), BASELINE) | values | given
        if unknown := sorted(values.keys() - _NAMES):
            raise InputError(
                f"{config or 'The call'} has the unknown setting {', '.join(unknown)}. "
                "The settings are listed in any run's config.toml."
            )
        return cls(**values)

    def for_model(self, model: str, **given: Any) -> "Settings":
        """The same run with `model`, which takes its own recipe unless it is this one."""
        kept = {k: v for k, v in asdict(self).items() if k in RUN or model == self.model}
        kept["model"] = model
        return Settings(**DEFAULTS.get(model, BASELINE) | kept | given)

    def toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(asdict(self))


def _checked(item: Field[Any], value: Any) -> Any:
    kind, limits = type(item.default), item.metadata
    value = value.item() if hasattr(value, "item") else value
    if kind is tuple and isinstance(value, list | tuple):
        value, numbers = tuple(value), value
        fits = all(type(number) is int for number in value)
    else:
        value = float(value) if kind is float and type(value) is int else value
        fits, numbers = type(value) is kind, [value] * (kind in (int, float))
    if limits["choices"]:
        fits, wanted = value in limits["choices"], f"one of {', '.join(limits['choices'])}"
    elif kind in (str, bool):
        wanted = "text" if kind is str else "true or false"
    else:
        fits = fits and all(
            math.isfinite(n) and limits["least"] <= n <= limits["most"] for n in numbers
        )
        noun = {int: "a whole number", float: "a number", tuple: "a list of whole numbers"}[kind]
        wanted = f"{noun} from {limits['least']:g} to {limits['most']:g}"
    if not fits:
        raise InputError(f"The setting {item.name} is {value!r}. It must be {wanted}.")
    return value


def _read(config: str | PathLike[str]) -> dict[str, Any]:
    if str(config) in PRESETS and not Path(config).is_file():
        return {"model": "qie-paper"} | PRESETS[str(config)]
    with reading(config, f"a TOML file of settings (or a preset: {', '.join(PRESETS)})"):
        return completed(tomllib.loads(Path(config).read_text(encoding="utf-8-sig")))


def completed(values: dict[str, Any]) -> dict[str, Any]:
    """A run of format 1 lists every setting but `context`, whose only kind then was "blocks"."""
    return values | {"context": "blocks"} if {*_NAMES} - values.keys() == {"context"} else values


RUN = (
    *("seed", "label_field", "group_field", "split", "folds", "train_fraction", "train_per_class"),
    *("offset", "max_steps", "max_seconds"),
)
_NAMES = [item.name for item in fields(Settings)]
NETWORK = ("heights", *_NAMES[_NAMES.index("components") : _NAMES.index("epochs")])
PAPER_ONLY = (
    *("depths", "patch_size", "sequence_length", "blocks"),
    *("selective", "decomposition", "measurement"),
)
BASELINE: dict[str, Any] = {
    "heights": "raw",
    "epochs": 100,
    "batch_size": 64,
    "optimiser": "adam",
    "learning_rate": 1e-3,
    "weight_decay": 0.0,
    "schedule": "constant",
    "class_weight_power": 0.0,
    "turns": False,
    "noise": 0.0,
    "jitter": False,
    "cut_mix": False,
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "qie": {},
    "qie-paper": BASELINE | {
        "dim": 384, "state_size": 64, "expansion": 3.0, "batch_size": 256, "optimiser": "adamw",
        "learning_rate": 5e-4, "weight_decay": 0.01, "schedule": "cosine",
        "class_weight_power": 1.0, "turns": True, "noise": 0.01, "dropout": 0.1,
    },
    "cnn1d": BASELINE | {
        "optimiser": "sgd", "learning_rate": 0.01, "batch_size": 100, "schedule": "plateau",
    },
    "hybridsn": BASELINE | {
        "components": 30, "patch_size": 25, "batch_size": 256, "schedule": "inverse",
        "keep": "best",
    },
    "mft": BASELINE | {
        "epochs": 500, "learning_rate": 5e-4, "weight_decay": 5e-3, "schedule": "steps",
    },
    "calc": BASELINE | {"epochs": 250},
    "coupled-cnn": BASELINE | {"components": 20, "epochs": 200},
    "forest": {},
    "svm": {},
}  # fmt: skip
PRESETS: dict[str, dict[str, Any]] = {
    "houston2013": {},
    "muufl": {
        "complexity": 1.0, "entanglement": 0.3, "decoherence": "non-markovian",
        "decoherence_rate": 0.015,
    },
    "augsburg": {
        "depths": (3, 3, 9, 3), "complexity": 1.0, "decoherence_rate": 0.1, "expansion": 2.5,
        "learning_rate": 1e-3, "batch_size": 32,
    },
}  # fmt: skip
