import math

import oracle
import pytest
import torch

from qiemamba import Settings
from qiemamba.models import QiePaper
from qiemamba.models.base import Batch
from qiemamba.models.baselines.mft import Mft
from qiemamba.models.parts.quantum import Measurement, State, unitary
from qiemamba.models.parts.statespace import MambaBlock, Scan, SelectiveScan, decoherence

SMALL = {"dim": 16, "depths": (1, 1, 1, 1), "state_size": 4}
TABLE_7 = {"state_size": 16, "expansion": 2.0, "blocks": 2, "measurement": "adaptive"}


def small(**changes):
    torch.manual_seed(0)
    settings = Settings.of("qie-paper", **SMALL | changes)
    network = QiePaper(6, 2, 3, settings).eval()
    for name, parameter in network.named_parameters():
        if name.endswith(("scale", "raw")):  # they start too small to test anything
            parameter.data.normal_(0, 0.3)
    side = settings.patch_size
    return network, settings, torch.rand(4, 6, side, side), torch.rand(4, 2, side, side)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"patch_size": 33},
        {"patch_size": 25, "sequence_length": 9, "blocks": 3, "measurement": "magnitude"},
        {"blocks": 2, "decoherence": "non-markovian", "decoherence_rate": 0.1},
        {"unitary": "exponential", "entanglement": 0.3, "measurement": "phase"},
        {"measurement": "adaptive", "complexity": 2.0, "expansion": 1.5},
        {"decomposition": "amplitude-phase"},
        {"variant": "no-superposition"},
        {"variant": "no-confidence"},
    ],
)
def test_network_matches_the_equations(changes):
    network, settings, hsi, lidar = small(**changes)
    targets, parameters = torch.tensor([0, 1, 2, 1]), list(network.parameters())
    loss, logits = network.loss(Batch((hsi, lidar), targets[:, None, None]), torch.ones(3))
    expected = oracle.logits(network, hsi, lidar, settings)
    torch.testing.assert_close(logits[:, :, 0, 0], expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(network.frozen()(hsi, lidar), logits, atol=1e-4, rtol=1e-4)
    ours, theirs = (
        torch.autograd.grad(value, parameters, materialize_grads=True)
        for value in (loss, oracle.loss(expected, targets))
    )
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=2e-3)


@pytest.mark.parametrize(
    ("shape", "changes", "millions"),
    [
        *(
            ((144, 1, 15), {"complexity": rho, "depths": (3, 3, 9, 3)}, count)
            for rho, count in [(0.5, 21.2), (1.0, 21.5), (1.5, 21.8), (2.0, 22.1)]
        ),
        ((144, 1, 15), {}, 15.24),
        ((144, 1, 15), {"depths": (4, 4, 12, 4)}, 27.21),
        ((144, 1, 15), {"depths": (3, 3, 27, 3)}, 40.63),
        ((144, 1, 15), {"state_size": 8}, 15.20),
        ((144, 1, 15), {"state_size": 64, "expansion": 1.5}, 14.94),
        *(
            ((144, 1, 15), {"state_size": 64, "expansion": 3.0, "blocks": blocks}, count)
            for blocks, count in enumerate([14.94, 16.49, 18.05, 19.60, 21.15], 1)
        ),
        ((64, 2, 11), {"complexity": 1.0}, 15.51),
        ((64, 2, 11), {"complexity": 1.0, "state_size": 64, "expansion": 3.0, "blocks": 5}, 21.43),
        ((180, 1, 7), {"complexity": 1.0, "depths": (3, 3, 27, 3)}, 40.94),
        (
            (180, 1, 7),
            {"config": "augsburg", "state_size": 64, "expansion": 2.5, "blocks": 1},
            20.97,
        ),
    ],
)
def test_parameter_counts_are_the_papers(shape, changes, millions):
    with torch.device("meta"):
        network = QiePaper(*shape, Settings.of("qie-paper", **TABLE_7 | changes))
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(millions * 1e6, rel=0.015)


@pytest.mark.parametrize("method", ["cayley", "exponential"])
def test_erratum_the_printed_gate_is_not_unitary_and_ours_is(method):
    torch.manual_seed(0)
    raw, eye = 0.01 * torch.randn(384, 384, dtype=torch.float64), torch.eye(384)
    printed, ours = (0.5j * (raw - raw.T)).matrix_exp(), unitary(raw, 1.0, method)
    assert (printed.mH @ printed - eye).norm() == pytest.approx(5.7, abs=0.2)
    assert (ours.mH @ ours - eye).norm() < 1e-11


def test_erratum_the_transition_contracts():
    """With the printed sign, a state would grow at every step after its input."""
    torch.manual_seed(0)
    scan = Scan(8, 1, 16, "markovian", 0.0, False).requires_grad_(False)
    scan.d[:] = 0
    impulse = torch.zeros(1, 16, 8).index_fill(1, torch.tensor(0), 1)
    response = scan(impulse)[0].abs()
    assert (response[1:] < response[:-1]).all()


def test_erratum_preservation_follows_table_2():
    rates = torch.tensor([0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1])
    table = {
        "markovian": [92.31, 85.21, 78.66, 72.61, 61.88, 44.93, 20.19],
        "non-markovian": [92.59, 86.21, 80.65, 75.76, 67.57, 55.56, 38.46],
    }
    for model, percents in table.items():
        kept = 100 * decoherence(model, rates, torch.tensor(16))
        assert kept.tolist() == pytest.approx(percents, abs=0.006)


def test_erratum_each_state_keeps_its_own_memory():
    scan = Scan(1, 2, 3, "markovian", 0.0, False).requires_grad_(False)
    scan.a[:] = (1 / torch.tensor([0.5, 0.25]) - 1).log()
    scan.b[:], scan.c[:], scan.d[:] = 1, 1, 0
    response = scan(torch.tensor([1.0, 0, 0])[None, :, None]).flatten()
    assert response.tolist() == pytest.approx([2, 0.5 + 0.25, 0.25 + 0.0625])


def test_erratum_three_measurements_are_one_function():
    state = State(*torch.randn(2, 3, 4, 8))
    for kind in ("phase", "adaptive"):
        torch.testing.assert_close(Measurement(8, kind)(state), state.real, atol=1e-5, rtol=0)
    assert not torch.allclose(Measurement(8, "magnitude")(state), state.real)


@pytest.mark.parametrize(("measurement", "used"), [("real", False), ("magnitude", True)])
def test_erratum_the_imaginary_path_matters_only_if_measured(measurement, used):
    network, settings, hsi, lidar = small(measurement=measurement)
    oracle.logits(network, hsi, lidar, settings).square().sum().backward()
    assert bool(network.blocks[0].paths[1][1].weight.grad.any()) == used


def test_erratum_a_15_pixel_patch_gives_equal_tokens():
    for side, equal in ((15, True), (33, False)):
        network, settings, hsi, _ = small(patch_size=side)
        tokens = oracle.encode(hsi, network.encoders[0], settings)
        assert torch.allclose(tokens, tokens[:, :1]) == equal


def test_erratum_only_the_selective_scan_depends_on_its_input():
    z = 3 * torch.randn(2, 4, 8)
    fixed, selective = Scan(8, 4, 4, "markovian", 0, False), SelectiveScan(8, 4, 4, "markovian", 0)
    torch.testing.assert_close(fixed(2 * z), 2 * fixed(z))
    assert not torch.allclose(selective(2 * z), 2 * selective(z), atol=1e-3)


def test_selective_scan_on_a_case_worked_by_hand():
    scan = SelectiveScan(1, 1, 2, "markovian", 0.0).requires_grad_(False)
    scan.select.weight[:], scan.step.weight[:], scan.step.bias[:] = 1, 0, math.log(math.e - 1)
    # The step is 1, A is -1 and B = C = z, so h = h / e + z^2 and y = h z + z.
    y = scan(torch.tensor([[[1.0], [2.0]]])).flatten()
    assert y.tolist() == pytest.approx([2, 2 * (1 / math.e + 4) + 2])


@pytest.mark.parametrize("changes", [{"variant": "classical"}, {"selective": True, "blocks": 2}])
def test_selective_networks_reach_their_scan_with_gradients(changes):
    network, _, hsi, lidar = small(**changes)
    network(hsi, lidar).square().sum().backward()
    assert network.blocks[0].scan.select.weight.grad.abs().sum() > 0


def test_the_classical_block_treats_one_token_as_equal_ones_in_batches_of_any_size(monkeypatch):
    torch.manual_seed(0)
    block, token = MambaBlock(8, 12, 4, 9), torch.randn(5, 1, 8)
    written_out = block(State(token.expand(-1, 9, -1))).real
    monkeypatch.setattr("qiemamba.models.parts.statespace.CACHED_STATES", 100)
    short = block(State(token)).real
    torch.testing.assert_close(short, written_out)
    ours, theirs = (
        torch.autograd.grad(y.square().sum(), list(block.parameters()))
        for y in (short, written_out)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_mft_filters_its_cube_as_the_plain_3d_convolution_does():
    torch.manual_seed(0)
    network, hsi = Mft(12, 1, 3), torch.rand(3, 12, 11, 11)
    torch.testing.assert_close(network._merged(hsi), network.spectral(hsi[:, None]).flatten(1, 2))
