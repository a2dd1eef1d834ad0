"""Choosing where to compute, in what precision, and with which random numbers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from qiemamba.errors import InputError

CPU = torch.device("cpu")
_TURN = threading.RLock()


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["auto", "cpu", *(["cuda", *cards] if cards else [])]
    if name not in known:
        raise InputError(f"There is no device {name!r} here. Choose from {', '.join(known)}.")
    return torch.device(name)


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
