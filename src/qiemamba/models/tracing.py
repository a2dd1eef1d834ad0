"""Recording what a torch module does to some pixels, as a `Graph` that NumPy can repeat."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from qiemamba.models.base import Model
from qiemamba.models.graph import Graph, Node
from qiemamba.models.prepare import PixelStep, Preparation
from qiemamba.models.qie import Qie
from qiemamba.models.traced import TracedModel

EXAMPLE_PIXELS = 2
IDLE_OPTIONS = {"approximate": "none", "inplace": False, "ord": 2, "dtype": None}


def traced_model(preparation: Preparation, model: Model) -> TracedModel | None:
    """None unless the model is today's `qie`, whose only work across pixels is window means."""
    if not (isinstance(model, Qie) and model.distilled):
        return None
    steps = [
        trace(step.of_pixels, torch.ones(EXAMPLE_PIXELS, step.bands), torch.tensor(1.0))
        for step in preparation.steps
        if isinstance(step, PixelStep)
    ]
    means = (torch.ones(EXAMPLE_PIXELS, model.windows * count) for count in model.counts)
    return TracedModel(steps, trace(model.frozen().classify, *means), model.windows)


def trace(function: Callable[..., Tensor], *examples: Tensor) -> Graph:
    """The graph of `function`, which must not branch on its inputs' values or number of pixels."""
    recorder = _Recorder()
    inputs = [recorder.vary(example) for example in examples]
    with torch.no_grad(), recorder:
        function(*examples)
    return Graph(inputs, recorder.constants, recorder.nodes)


class _Recorder(TorchFunctionMode):
    """Notes each operation on a tensor that varies with the inputs. All others are constants."""

    def __init__(self) -> None:
        super().__init__()
        self.varying: dict[Tensor, str] = {}
        self.constants: dict[str, np.ndarray] = {}
        self.nodes: list[Node] = []

    def vary(self, tensor: Tensor) -> str:
        return self.varying.setdefault(tensor, f"v{len(self.varying)}")

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, name = function(*args, **(kwargs or {})), function.__name__
        if not (isinstance(result, Tensor) and self._varies(args)):
            return result
        if result is args[0] and not name.endswith("_"):  # such as dropout, once trained
            return result
        options = dict((kwargs or {}).items() - IDLE_OPTIONS.items())
        node = {"operation": name, "arguments": self._written(args), "options": options}
        self.nodes.append(node | {"result": self.vary(result)})
        return result

    def _varies(self, argument: Any) -> bool:
        if isinstance(argument, list | tuple):
            return any(map(self._varies, argument))
        return isinstance(argument, Tensor) and argument in self.varying

    def _written(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._written(each) for each in argument]
        if not isinstance(argument, Tensor):
            return argument
        if argument in self.varying:
            return self.varying[argument]
        name = f"c{len(self.constants)}"
        self.constants[name] = argument.detach().numpy().copy()
        return name
