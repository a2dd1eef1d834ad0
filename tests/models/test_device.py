"""Choosing a device, with a mock in place of a GPU."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch

from qiemamba import Watch
from qiemamba.errors import InputError
from qiemamba.models.device import CPU, choose_device, own_stream

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def operation(monkeypatch):
    """torch lists one card, and this mock stands for computing on it."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", mock := Mock())
    return mock


def test_a_card_that_computes_is_chosen(operation):
    assert [choose_device(name).type for name in ("auto", "cuda:0", "cpu")] == [
        "cuda",
        "cuda",
        "cpu",
    ]
    assert operation.call_count == 2


def test_a_card_without_kernels_is_passed_over_or_refused(operation):
    operation.side_effect = RuntimeError(f"{NO_KERNELS}\nFor debugging, pass a flag.")
    with Watch() as watch:
        assert choose_device("auto") == CPU
    assert watch.notes[0].endswith(f"{NO_KERNELS}.")
    with pytest.raises(InputError, match=f"{NO_KERNELS}.*--device cpu"):
        choose_device("cuda")


def test_each_thread_keeps_one_stream(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: object())
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: stream)

    def streams_of_a_new_thread():
        with ThreadPoolExecutor(1) as pool:
            return set(pool.map(own_stream, [torch.device("cuda")] * 50))

    first, second = streams_of_a_new_thread(), streams_of_a_new_thread()
    assert len(first) == len(second) == 1 and first != second
