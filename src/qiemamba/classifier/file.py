"""A trained model: everything that prediction needs, and the one file that holds it."""

import json
import warnings
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from qiemamba.assessment.applicability import Applicability
from qiemamba.assessment.calibration import Calibration
from qiemamba.assessment.metrics import Metrics
from qiemamba.cache import digest
from qiemamba.errors import InputError, reading
from qiemamba.labels.classes import Classes
from qiemamba.models.base import Network, UserNetwork
from qiemamba.models.catalogue import kind_of
from qiemamba.models.classical import Classical
from qiemamba.models.layers import box_mean, inner
from qiemamba.models.prepare import Preparation
from qiemamba.scene.bands import Bands
from qiemamba.scene.sensor import Sensor
from qiemamba.settings import Settings, completed

FORMAT_VERSION = 2
READABLE = [str(version) for version in range(1, FORMAT_VERSION + 1)]
MODEL_FILE = "model.safetensors"
DESCRIPTOR_RADIUS = 2

# Blocks may be read-only views of a file. Their tensors are only ever read.
warnings.filterwarnings("ignore", "The given NumPy array is not writable")


@dataclass(frozen=True, eq=False)
class Model:
    settings: Settings
    classes: Classes
    sensor: Sensor
    preparation: Preparation
    network: Network
    calibration: Calibration | None = None
    applicability: Applicability | None = None
    metrics: Metrics = field(default_factory=Metrics)

    @property
    def radius(self) -> int:
        return self.network.radius

    @property
    def savable(self) -> bool:
        return not isinstance(self.network, Classical | UserNetwork)

    def _tensors(self) -> dict[str, Tensor]:
        parts = {"preparation": self.preparation.state_dict(), "network": self.network.state_dict()}
        if self.applicability:
            arrays = vars(self.applicability).items()
            parts["applicability"] = {key: torch.tensor(np.asarray(value)) for key, value in arrays}
        return {
            f"{p}.{key}": t.contiguous() for p, part in parts.items() for key, t in part.items()
        }

    @cached_property
    def key(self) -> str:
        """Differs between any two models that could map differently."""
        weights = [tensor.numpy().data for tensor in self._tensors().values()]
        unsaved = None if self.savable else id(self)
        return digest(self.settings, self.classes, self.sensor, self.calibration, unsaved, *weights)

    def to_bytes(self) -> bytes:
        if not self.savable:
            raise InputError(
                f"{self.settings.model} cannot be saved, because a model file holds no code. "
                "Use it in `compare`, or train one of the networks that `models` lists."
            )
        described = {
            "settings": asdict(self.settings),
            "classes": asdict(self.classes),
            "sensor": asdict(self.sensor),
            "calibration": self.calibration and asdict(self.calibration),
            "metrics": self.metrics,
        }
        metadata = {key: json.dumps(value) for key, value in described.items()}
        return safetensors.torch.save(
            self._tensors(), {"format_version": str(FORMAT_VERSION), **metadata}
        )

    @classmethod
    def load(cls, path: Path) -> "Model":
        """Nothing in the file is executed."""
        if not path.is_file():
            raise InputError(f"{path} does not exist. Give a folder that `qiemamba train` wrote.")
        with reading(path, "a qiemamba model"), safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := metadata.get("format_version")) not in READABLE:
                raise InputError(
                    f"{path} has format version {version}, and this qiemamba reads up to "
                    f"{FORMAT_VERSION}. Upgrade qiemamba, or give a model that it trained."
                )
            parts: dict[str, dict[str, Tensor]] = {}
            for name in file.keys():  # noqa: SIM118
                part, _, key = name.partition(".")
                parts.setdefault(part, {})[key] = file.get_tensor(name).clone()
            return cls._assemble(metadata, parts)

    @classmethod
    def _assemble(cls, metadata: dict[str, str], parts: dict[str, dict[str, Tensor]]) -> "Model":
        settings = Settings(**completed(_fields(metadata["settings"])))
        classes = Classes(**_fields(metadata["classes"]))
        described = _fields(metadata["sensor"])
        sensor = Sensor(**described | {"bands": described["bands"] and Bands(**described["bands"])})
        kind = kind_of(settings.model)
        with torch.random.fork_rng([]):
            # An adapted model keeps the preparation that was fitted for its first classes.
            fitted_for = int(parts["preparation"].get("classes", len(classes)))
            preparation = kind.preparation(*sensor.counts, fitted_for, settings)
            network = kind.network(*preparation.channels, len(classes), settings)
        preparation.load_state_dict(parts["preparation"])
        network.load_state_dict(parts["network"])
        calibration = _fields(metadata["calibration"])
        arrays: Any = {key: t.numpy() for key, t in parts.get("applicability", {}).items()}
        return cls(
            settings,
            classes,
            sensor,
            preparation,
            network.eval(),
            Calibration(**calibration) if calibration else None,
            Applicability(**arrays) if arrays else None,
            Metrics(json.loads(metadata["metrics"])),
        )


def _fields(text: str) -> Any:
    """JSON, with tuples in place of the lists that stand for them."""
    return json.loads(
        text,
        object_hook=lambda d: {k: tuple(v) if isinstance(v, list) else v for k, v in d.items()},
    )


def as_batch(values: np.ndarray, device: torch.device) -> Tensor:
    """(bands, rows, cols) of any type, as float32 (1, bands, rows, cols), in its memory order."""
    if min(values.strides) < 0 or not values.flags.aligned:
        values = values.copy(order="K")
    return torch.from_numpy(values).to(device, non_blocking=True)[None].float()


def descriptors(features: Tensor, radius: int) -> Tensor:
    """What applicability compares: local means of (batch, rows, cols, channels), less `radius`."""
    reach = min(radius, DESCRIPTOR_RADIUS)
    return box_mean(inner(features, radius - reach), reach)
