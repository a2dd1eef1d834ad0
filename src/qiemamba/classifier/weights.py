"""What a classifier has learned: torch modules, or a file's arrays that become them when needed.

Importing torch takes longer than mapping a million pixels. So a saved `qie` maps on a processor
from its traced graphs, and its modules are built only for a GPU, further training or export.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qiemamba import models
from qiemamba.models.traced import TracedModel

if TYPE_CHECKING:
    from qiemamba.models.base import Model
    from qiemamba.models.prepare import Preparation


@dataclass(frozen=True, eq=False)
class Modules:
    """A preparation and a model, as training leaves them."""

    preparation: "Preparation"
    model: "Model"

    @property
    def modules(self) -> "Modules":
        return self

    @cached_property
    def traced(self) -> TracedModel | None:
        return models.tracing.traced_model(self.preparation, self.model)

    @property
    def is_network(self) -> bool:
        return isinstance(self.model, models.base.Network)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """By their names in a model file. An estimator has only those of its preparation."""
        parts = {"preparation": self.preparation.state_dict()}
        if isinstance(self.model, models.base.Network):
            parts["network"] = self.model.state_dict()
        return {
            f"{part}.{name}": tensor.numpy().copy()
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }


@dataclass(frozen=True, eq=False)
class Unbuilt:
    """The arrays and graphs of a model file."""

    arrays: Mapping[str, np.ndarray]
    traced: TracedModel
    build: Callable[[], Modules]

    is_network = True

    @cached_property
    def modules(self) -> Modules:
        return self.build()


Weights = Modules | Unbuilt
