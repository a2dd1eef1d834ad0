"""Choosing where to compute, in what precision, and with which random numbers."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

from qiemamba.errors import InputError
from qiemamba.progress import note

CPU = torch.device("cpu")
_TURN = threading.RLock()
_THREAD = threading.local()


def choose_device(name: str) -> torch.device:
    """The device of this name. "auto" is a GPU if torch can compute on one, or else the CPU."""
    if name == "auto":
        if not torch.cuda.is_available():
            return CPU
        if failure := _failure_on("cuda"):
            note(f"Computing on the CPU, because torch cannot use this GPU: {failure}.")
            return CPU
        return torch.device("cuda")
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", *(["cuda", *cards] if cards else [])]
    if name not in known:
        raise InputError(f"There is no device {name!r} here. Choose from {', '.join(known)}.")
    if name != "cpu" and (failure := _failure_on(name)):
        raise InputError(
            f"torch cannot use the device {name}: {failure}. "
            "Install a build of torch that supports this GPU, or give --device cpu."
        )
    return torch.device(name)


def _failure_on(card: str) -> str | None:
    """Why one small operation fails there. torch also lists cards that it has no kernels for."""
    try:
        torch.ones(1, device=card).add(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


def own_stream(device: torch.device) -> AbstractContextManager[object]:
    """Work on this thread's CUDA stream, so that its transfers overlap another's computing.

    A thread keeps one, because cuBLAS holds a workspace for each stream that it meets.
    """
    if device.type != "cuda":
        return nullcontext()
    streams = vars(_THREAD).setdefault("streams", {})
    if device not in streams:
        streams[device] = torch.cuda.Stream(device)
    return torch.cuda.stream(streams[device])


def mixed_precision(device: torch.device) -> torch.autocast:
    """Half precision on CUDA. Processors stay in float32."""
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


class Seeded:
    """One call's own random numbers, which torch draws from inside `with seeded.turn():`.

    torch has one generator for the whole process. So calls take turns with it, and each leaves it
    as it was found.
    """

    def __init__(self, seed: int, device: torch.device = CPU) -> None:
        self.generators = [torch.default_generator]
        if device.type == "cuda":
            torch.cuda.init()
            card = torch.cuda.current_device() if device.index is None else device.index
            self.generators.append(torch.cuda.default_generators[card])
        fresh = (torch.Generator(generator.device) for generator in self.generators)
        self.states = [generator.manual_seed(seed).get_state() for generator in fresh]

    @contextmanager
    def turn(self) -> Iterator[None]:
        cudnn = torch.backends.cudnn
        with _TURN, torch.enable_grad():
            theirs, flags = self._swap(self.states), (cudnn.deterministic, cudnn.benchmark)
            cudnn.deterministic, cudnn.benchmark = True, False
            try:
                yield
            finally:
                self.states = self._swap(theirs)
                cudnn.deterministic, cudnn.benchmark = flags

    def _swap(self, states: list[Tensor]) -> list[Tensor]:
        before = [generator.get_state() for generator in self.generators]
        for generator, state in zip(self.generators, states, strict=True):
            generator.set_state(state)
        return before
