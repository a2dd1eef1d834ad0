"""A computation graph of each pixel's own values, which NumPy runs without torch.

`tracing` records one from a torch module. So this file knows only single operations, by torch's
names for them, and no network. A graph is plain data: it can name nothing but these operations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np

# The normal distribution function is (1 + tanh(x P(x²))) / 2. With this P, highest power first,
# GELU is within 4e-6. NumPy has no erf, and SciPy's takes as long as all the rest of a network.
GELU_POLYNOMIAL = (1.1191649e-06, -3.058239e-05, -0.00012485495, 0.036468781, 0.79782814)

# A map must not depend on tiling, but BLAS rounds a pixel's sums differently by the matrix's size
# and, at its two ends, by the pixel's place. So each product is of one run, whose ends are blank.
RUN, MARGIN = 320, 8
RUN_PIXELS = RUN - 2 * MARGIN

Order = Literal["C", "F"]  # pixel by pixel, or channel by channel
Node = Mapping[str, Any]  # "operation", "arguments", "options", and the name of its "result"


@dataclass(frozen=True, eq=False)
class Graph:
    """Operations in order. An argument that is text names an input, a constant or a result."""

    inputs: Sequence[str]
    constants: Mapping[str, np.ndarray]
    nodes: Sequence[Node]

    def __post_init__(self) -> None:
        if unknown := {node["operation"] for node in self.nodes} - OPERATIONS.keys():
            raise ValueError(f"there is no operation {min(unknown)}")

    def __call__(self, *inputs: Sequence[np.ndarray] | float, order: Order = "F") -> np.ndarray:
        """The last node's result, as (channels, pixels).

        Each input is a number, or arrays (pixels, channels) that lie side by side.
        """
        pixels = next(len(x[0]) for x in inputs if not isinstance(x, float))
        result = self._run([x if isinstance(x, float) else _padded(x, order) for x in inputs])
        runs = result.T.reshape(result.shape[1], -1, RUN)
        return runs[..., MARGIN:-MARGIN].reshape(len(runs), -1)[:, :pixels]

    def _run(self, inputs: Sequence[Any]) -> np.ndarray:
        values = {**self.constants, **dict(zip(self.inputs, inputs, strict=True))}
        with np.errstate(over="ignore"):
            for node, spent in zip(self.nodes, self._spent, strict=True):
                arguments = _looked_up(node["arguments"], values)
                result = OPERATIONS[node["operation"]](*arguments, **node["options"])
                for name in spent:  # so that the next result reuses memory that is in the cache
                    del values[name]
                values[node["result"]] = result
        return result

    @cached_property
    def _spent(self) -> list[list[str]]:
        """For each node, the values that no later one reads."""
        last = {
            name: at for at, node in enumerate(self.nodes) for name in _named(node["arguments"])
        }
        return [[name for name in last if last[name] == at] for at in range(len(self.nodes))]


def _looked_up(argument: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(argument, list):
        return [_looked_up(each, values) for each in argument]
    return values[argument] if isinstance(argument, str) else argument


def _named(argument: Any) -> list[str]:
    if isinstance(argument, list):
        return [name for each in argument for name in _named(each)]
    return [argument] if isinstance(argument, str) else []


def _padded(parts: Sequence[np.ndarray], order: Order) -> np.ndarray:
    """Arrays (pixels, channels) side by side as float32, in whole runs with blank margins."""
    full, left = divmod(len(parts[0]), RUN_PIXELS)
    edges = np.cumsum([0, *(part.shape[1] for part in parts)])
    padded = np.empty(((full + bool(left)) * RUN, edges[-1]), "float32", order)
    runs = padded.reshape(-1, RUN, edges[-1])
    runs[:, :MARGIN] = runs[:, -MARGIN:] = runs[full:] = 0
    for part, (start, stop) in zip(parts, pairwise(edges), strict=True):
        own = runs[:, MARGIN:-MARGIN, start:stop]
        own[:full] = part[: full * RUN_PIXELS].reshape(full, RUN_PIXELS, stop - start)
        own[full:, :left] = part[full * RUN_PIXELS :]
    return padded


def _linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    result = np.empty((len(x), len(weight)), "float32", "F")
    runs_in, runs_out = (values.reshape(-1, RUN, values.shape[1]).mT for values in (x, result))
    np.matmul(weight, runs_in, out=runs_out)
    return result if bias is None else np.add(result, bias, out=result)


def _gelu(x: np.ndarray) -> np.ndarray:
    square = np.square(x)
    result = square * GELU_POLYNOMIAL[0]
    for coefficient in GELU_POLYNOMIAL[1:-1]:
        result += coefficient
        result *= square
    result += GELU_POLYNOMIAL[-1]
    result *= x
    np.tanh(result, out=result)
    result += 1
    result *= x
    result *= 0.5
    return result


def _sigmoid(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    result = np.negative(x, out=out)
    np.exp(result, out=result)
    result += 1
    return np.divide(1, result, out=result)


def _length(x: np.ndarray, dim: int, keepdim: bool) -> np.ndarray:
    return np.sqrt(np.vecdot(x, x))[:, None]


def _in_place(operation: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda x, *others: operation(x, *others, out=x)


_ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    "abs": np.abs,
    "add": np.add,
    "addcmul": lambda x, a, b, out=None: np.add(x, a * b, out=out),
    "cos": np.cos,
    "div": np.divide,
    "exp": np.exp,
    "log": np.log,
    "mul": np.multiply,
    "relu": lambda x, out=None: x.clip(0, np.inf, out=out),
    "rsqrt": lambda x, out=None: np.divide(1, np.sqrt(x), out=out),
    "sigmoid": _sigmoid,
    "sign": np.sign,
    "sin": np.sin,
    "square": np.square,
    "sub": np.subtract,
}
OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    **_ELEMENTWISE,
    **{f"{name}_": _in_place(operation) for name, operation in _ELEMENTWISE.items()},
    "cat": lambda parts, dim: np.concatenate([part.T for part in parts]).T,
    "clamp": lambda x, min: np.maximum(x, min),
    "full_like": np.full_like,
    "gelu": _gelu,
    "linalg_vector_norm": _length,
    "linear": _linear,
    "narrow": lambda x, dim, start, length: x[:, start : start + length],
}
