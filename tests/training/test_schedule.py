import pytest
import torch

from qiemamba.training.fitting.checkpoint import Checkpoint
from qiemamba.training.fitting.schedule import Schedule


def rate(name, step, steps=1000, accuracies=()):
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    schedule = Schedule(name, [optimiser], steps)
    optimiser.step()
    schedule.advance_to(step)
    for accuracy in accuracies:
        schedule.validated(accuracy)
    return optimiser.param_groups[0]["lr"]


def test_schedules():
    assert rate("cosine", 500) == pytest.approx(0.5, abs=1e-5)
    assert rate("cosine", 1000) == pytest.approx(1e-6)
    assert rate("one-cycle", 150) == 1
    assert rate("steps", 120, 500) == pytest.approx(0.81)
    assert rate("inverse", 1000) == 1 / 1.001
    assert [rate("plateau", 0, accuracies=[0.5] * n) for n in (26, 27)] == pytest.approx([1, 0.1])


def test_a_damaged_checkpoint_is_not_resumed(tmp_path):
    checkpoint = Checkpoint(tmp_path / "a.pt")
    checkpoint.save({"weights": torch.ones(9000)}, 1.0)
    assert checkpoint.load()["weights"].all()
    content = checkpoint.path.read_bytes()
    for damaged in (content[:-500], content[:8192] + bytes(4096) + content[12288:]):
        checkpoint.path.write_bytes(damaged)
        assert checkpoint.load() is None
