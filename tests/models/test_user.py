"""Finding a user's network by name, and what they are told when it is wrong."""

import pickle
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch

from qiemamba.errors import InputError
from qiemamba.models.declaration import Shape
from qiemamba.models.user import declare, resolve
from qiemamba.settings import NetworkSettings

NET = """import torch

class Net(torch.nn.Module):
    radius = 1

    def __init__(self, bands, lidar_bands, classes):
        super().__init__()
        self.layer = torch.nn.LazyLinear(classes)

    def forward(self, hsi, lidar):
        return self.layer(torch.cat([hsi, lidar], dim=1).flatten(1))
"""


def built(name):
    return declare(name, resolve(name)).untrained(Shape((5, 1), 3), NetworkSettings())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(sys.modules)
    yield tmp_path
    for name in {"own_nets", "own_nets.wide", "own_parts"} - before:
        sys.modules.pop(name, None)


def test_a_file_or_a_module_is_found_and_the_path_is_left_as_it_was(folder):
    (folder / "own_nets").mkdir()
    (folder / "own_nets/wide.py").write_text(NET)
    (folder / "own_nets/own_parts.py").write_text(NET)
    (folder / "own_nets/json.py").write_text(
        "import sys\nsys.path.append('elsewhere')\nfrom own_parts import Net"
    )
    path, json = list(sys.path), sys.modules["json"]
    for name in ("own_nets/wide.py:Net", "own_nets.wide:Net", f"{folder}/own_nets/json.py:Net"):
        assert built(name).parameter_count() == 3 * (9 * 6 + 1)
    assert sys.path == path and sys.modules["json"] is json


def test_an_edited_file_is_read_again(folder):
    for radius in (1, 2):
        (folder / "net.py").write_text(NET.replace("radius = 1", f"radius = {radius}"))
        assert built("net.py:Net").radius == radius


def test_a_network_reaches_another_process_in_another_folder(folder):
    (folder / "net.py").write_text(NET)
    network = built("net.py:Net")
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)._answers().tolist())"
    said = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(network), cwd=folder.parent
    )
    torch.testing.assert_close(torch.tensor(eval(said)), network.answers)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("net.py", "Write FILE.py:Class"),
        ("other.py:Net", "other.py does not exist"),
        ("net.py:Nett", "net.py has no class Nett"),
        ("no_such_module:Net", "No module named 'no_such_module'"),
    ],
)
def test_a_wrong_name_is_explained(folder, name, message):
    (folder / "net.py").write_text(NET)
    with pytest.raises(InputError, match=message):
        resolve(name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radius = 1", "radius = = 1", r"SyntaxError.*net.py, line 4"),
        ("import torch", "import torchh", r"No module named 'torchh' \(line 1 of .*net.py\)"),
        ("import torch", "raise SystemExit(2)", r"SystemExit: 2 \(line 1 of"),
        ("class Net(", "Net = torch.zeros\nclass Other(", "does not build a network"),
        ("lidar_bands, classes", "classes", r"cannot be built from .* = \(5, 1, 3\): TypeError"),
        ("radius = 1", "radius = 1.5", "has the radius 1.5"),
        ("LazyLinear(", "Linear(7, ", r"\(4, 5, 3, 3\) and \(4, 1, 3, 3\).*line 11 of .*net.py"),
        ("Linear(classes", "Linear(9", r"returned \(4, 9\).*of shape \(4, 3\)"),
        (".flatten(1))", ".flatten(1)), hsi", "returned a tuple"),
        (".flatten(1))", ".flatten(1)).detach()", "cannot be trained"),
        ("[hsi, lidar]", "[hsi - hsi.mean(dim=0), lidar]", "other logits in another batch"),
        ("[hsi, lidar]", "[hsi, lidar.roll(1, 0)]", "other logits in another batch"),
        ("[hsi, lidar]", "[torch.nn.functional.dropout(hsi, 0.1), lidar]", "each time"),
    ],
)
def test_a_fault_in_the_users_code_is_named(folder, old, new, message):
    (folder / "net.py").write_text(NET.replace(old, new))
    path = list(sys.path)
    with pytest.raises(InputError, match=message):
        built("net.py:Net")
    assert sys.path == path


@pytest.mark.parametrize("batch_first", [True, False])
def test_attention_across_the_batch_is_found_behind_a_gate_that_starts_shut(batch_first):
    class Gated(torch.nn.Module):
        def __init__(self, bands, lidar_bands, classes):
            super().__init__()
            self.attend = torch.nn.MultiheadAttention(bands, 1, 0.5, batch_first=batch_first)
            self.gate, self.norm = torch.nn.Parameter(torch.zeros(1)), torch.nn.BatchNorm1d(bands)
            self.out = torch.nn.Linear(bands, classes)

        def forward(self, hsi, lidar):
            tokens = hsi.flatten(2).mT
            tokens = tokens + self.gate * self.attend(tokens, tokens, tokens)[0]
            return self.out(self.norm(tokens[:, 0]))

    with nullcontext() if batch_first else pytest.raises(InputError, match="batch_first=True"):
        assert declare("Gated", Gated).untrained(Shape((5, 1), 3), NetworkSettings()).radius == 0
