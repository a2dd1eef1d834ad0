"""Every setting, declared once, in three groups. The defaults written here are `qie`'s.

Each model's file under `models` declares its own defaults, and which settings it reads.
`classifier.configuration` layers what a user gives over those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, Self

from qiemamba.errors import InputError

DEFAULT_MODEL = "qie"
FEW_BANDS = 16  # an extra source with more is read and prepared as spectra
WINDOW_SIDES = (1, 3, 7, 15)  # in pixels, of the nested windows whose means `qie` reads
NOUNS = {int: "a whole number", float: "a number", tuple: "a list of whole numbers"}

SettingValue = bool | int | float | str | Sequence[float] | None  # None leaves a setting as it is
Shift = str | tuple[float, float]  # "auto", "none", "ROWS,COLS" or (rows, cols)
MinHeight = float | Literal["auto"] | None  # in metres


@dataclass(frozen=True)
class Allowed:
    """What a setting means, and the values that it may take."""

    meaning: str
    kind: type
    choices: tuple[str, ...]
    least: float
    most: float

    def holds(self, value: Any) -> bool:
        if isinstance(value, str) and self.choices:
            return value in self.choices
        kind = type(value)
        if kind is not self.kind:
            return False
        if self.kind is tuple:
            return all(type(item) is int and self.least <= item <= self.most for item in value)
        return self.kind not in NOUNS or self.least <= value <= self.most

    def __str__(self) -> str:
        if self.kind in NOUNS:
            numbers = f"{NOUNS[self.kind]} from {self.least:g} to {self.most:g}"
            return " or ".join([*self.choices, numbers])
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        return "text" if self.kind is str else "true or false"


def setting(
    default: Any,
    meaning: str,
    *choices: str,
    least: float = 0,
    most: float = 1e6,
    kind: type | None = None,
) -> Any:
    allowed = Allowed(meaning, kind or type(default), choices, least, most)
    return field(default=default, metadata={"allowed": allowed})


@dataclass(frozen=True)
class Group:
    """Settings that belong together. Each value is checked against what its field allows."""

    def __post_init__(self) -> None:
        for item in fields(self):
            object.__setattr__(self, item.name, _checked(item, getattr(self, item.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [item.name for item in fields(cls)]

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Some of this group's values, each checked alone and in the type that it is kept in."""
        items = {item.name: item for item in fields(cls)}
        return {name: _checked(items[name], value) for name, value in values.items()}

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """This group's part of some flat values."""
        return cls(**{name: values[name] for name in cls.names() if name in values})


def _checked(item: Field[Any], value: Any) -> Any:
    allowed: Allowed = item.metadata["allowed"]
    if hasattr(value, "tolist"):  # from NumPy
        value = value.tolist()
    if isinstance(value, list):
        value = tuple(value)
    if item.name == "offset" and isinstance(value, tuple):  # kept as it is typed
        value = ",".join(map(str, value))
    if allowed.kind is float and type(value) is int:
        value = float(value)
    if not allowed.holds(value):
        raise InputError(f"The setting {item.name} is {value!r}. It must be {allowed}.")
    return value


@dataclass(frozen=True)
class ProtocolSettings(Group):
    """Which labels are used, and how they are held out. All models of a study share these."""

    seed: int = setting(0, "Seeds the split, the weights and the batches", most=2**32 - 1)
    target: str = setting("classes", "What is mapped", "classes", "fractions", "number")
    label_field: str = setting("", "The column of classes or of measurements; empty to find it")
    points: str = setting(
        "auto",
        "Whether points are single pixels, or stems of whole crowns",
        "auto",
        "pixels",
        "stems",
    )
    group_field: str = setting("", "Features that share this column's value stay on one side")
    split: str = setting("blocks", "How labels are held out", "blocks", "random", "none")
    folds: int = setting(1, "Above 1, spatial cross-validation", least=1, most=20)
    train_fraction: float = setting(0.2, "Random split: each class's share", least=1e-6, most=0.99)
    train_per_class: int = setting(0, "Random split: pixels a class, in place of the share")
    offset: str = setting("auto", "The LiDAR's shift against the cube: auto, none or ROWS,COLS")
    min_height: float | str = setting(
        "auto", "Metres below which ground is a gap", "auto", kind=float, most=120
    )
    selected_on: str = setting("", "From `tune`: the labels it chose on, which are never scored")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds > 1 and self.split != "blocks":
            raise InputError("Folds are made of spatial blocks. Leave out --split or --folds.")


def metres(min_height: MinHeight, usual: float) -> float:
    """A minimum height that was given, checked. "auto" and None stand for the `usual` one."""
    height = ProtocolSettings(min_height="auto" if min_height is None else min_height).min_height
    return usual if isinstance(height, str) else height


@dataclass(frozen=True)
class NetworkSettings(Group):
    """What a model reads, and how it is built. An adapted model keeps these."""

    heights: str = setting(
        "auto", "What a LiDAR raster holds", "auto", "above-ground", "surface", "raw"
    )
    components: int = setting(16, "Principal components kept", least=1, most=512)
    discriminants: int = setting(16, "Most linear discriminants added to them", most=64)
    height_steps: int = setting(8, "With no cube: levels of height that describe texture", most=64)
    window: int = setting(
        15, "The widest window that is read: 15, 7, 3, or 1 for the pixel alone", least=1, most=15
    )
    variant: str = setting(
        "full", "A row of Table 14", "full", "no-confidence", "no-superposition", "classical"
    )
    dim: int = setting(
        0, "Width of a token, from 8; 0 lets `qie` suit it to the classes", most=2048
    )
    context: str = setting(
        "means",
        "How `qie` reads its window. Only `means` trains; earlier models have the others",
        "means",
        "smoothing",
        "blocks",
    )
    depths: tuple[int, ...] = setting(
        (2, 2, 6, 2), "ConvNeXt blocks in each stage", least=1, most=64
    )
    patch_size: int = setting(15, "Side of the window", least=9, most=99)
    sequence_length: int = setting(16, "Tokens, L", least=1, most=256)
    complexity: float = setting(0.5, "Superposition's hidden width over `dim`, rho", most=8)
    epsilon: float = setting(1e-8, "The constant of Eq. 9", least=1e-30, most=1)
    entanglement: float = setting(1.0, "Entanglement strength, lambda", most=100)
    unitary: str = setting("cayley", "How the gate is built", "cayley", "exponential")
    decoherence: str = setting("markovian", "The model of Eq. 18", "markovian", "non-markovian")
    decoherence_rate: float = setting(0.005, "Gamma", most=2)
    learn_decoherence: bool = setting(False, "Train gamma, starting from the rate above")
    state_size: int = setting(8, "States a channel", least=1, most=512)
    expansion: float = setting(1.0, "Channels of the scan over `dim`", least=0.25, most=8)
    blocks: int = setting(1, "State-space blocks", least=1, most=5)
    selective: bool = setting(False, "Let the scan depend on its input")
    decomposition: str = setting(
        "real-imaginary", "The block's two paths", "real-imaginary", "amplitude-phase"
    )
    measurement: str = setting("real", "Eq. 30 to 35", "real", "magnitude", "phase", "adaptive")
    dropout: float = setting(0.0, "Dropout in the head", most=0.99)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.depths) != 4 or self.patch_size % 2 == 0:
            raise InputError("depths needs four numbers, and patch_size must be odd.")
        if self.window not in WINDOW_SIDES:
            raise InputError(f"The setting window is {self.window}. It must be 1, 3, 7 or 15.")
        if 0 < self.dim < 8:
            raise InputError(f"The setting dim is {self.dim}. It must be 8 or more.")


@dataclass(frozen=True)
class TrainingSettings(Group):
    """How a network learns."""

    epochs: int = setting(0, "Passes over the labels; 0 for the usual length")
    max_steps: int = setting(0, "Shorten the schedule to this many steps; 0 for no limit")
    max_seconds: float = setting(0.0, "Shorten it to this time, which is not repeatable")
    batch_size: int = setting(8, "Windows a step or, for `qie`, lots of 64 pixels", least=2)
    optimiser: str = setting("adamw", "The optimiser", "adamw", "adam", "sgd")
    learning_rate: float = setting(0.02, "The peak learning rate", least=1e-12, most=10)
    encoder_learning_rate: float = setting(0.0, "A separate rate outside the quantum layers")
    weight_decay: float = setting(0.1, "Decoupled, except under adam and sgd")
    schedule: str = setting(
        "one-cycle",
        "How the rate changes",
        *("one-cycle", "cosine", "constant", "steps", "inverse", "plateau"),
    )
    keep: str = setting("last", "Which epoch's weights, by training accuracy", "last", "best")
    class_weight_power: float = setting(0.5, "A class weighs its count to minus this", most=2)
    turns: bool = setting(True, "Flip and turn each window at random")
    noise: float = setting(0.3, "Standard deviation of the noise added to spectra", most=10)
