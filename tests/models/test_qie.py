import numpy as np
import oracle
import pytest
import torch

from qiemamba import Settings
from qiemamba.models import Qie
from qiemamba.models.base import Batch
from qiemamba.models.baselines.calc import Calc
from qiemamba.models.baselines.coupled import CoupledCnn
from qiemamba.models.catalogue import list_models
from qiemamba.models.channels import (
    PREPARATION,
    HeightLevels,
    _local_shapes,
    _of_each_class,
    discriminants,
)
from qiemamba.models.parts.layers import box_mean, depthwise
from qiemamba.models.parts.means import window_means
from qiemamba.models.parts.smoothing import smoothed
from qiemamba.models.prepare import Examples
from qiemamba.models.qie import CollapsedScan


@pytest.mark.parametrize("model", ["markovian", "non-markovian"])
def test_collapsed_scan_matches_a_plain_loop(model):
    torch.manual_seed(0)
    settings = Settings(
        dim=8, context="smoothing", decoherence=model, decoherence_rate=0.07, learn_decoherence=True
    )
    block, image = CollapsedScan(settings).eval(), torch.randn(2, 9, 11, 8)
    z = block.enter(block.norm(image))
    tokens = [z[:, r : r + 3, c : c + 5] for r in (0, 2, 4, 6) for c in (0, 2, 4, 6)]
    y = oracle.scan(torch.stack(tokens, 3).flatten(0, 2), block.scan, model, block.scan.rate)
    expected, found = block.out(y).mean(dim=1), block(image).flatten(0, 2)
    torch.testing.assert_close(found, expected)
    gradients = (
        torch.autograd.grad(v.square().sum(), block.parameters()) for v in (found, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_equal_tokens_collapse_to_the_same_plain_loop():
    torch.manual_seed(0)
    block, pixels = CollapsedScan(Settings(dim=8)).eval(), torch.randn(5, 8)
    tokens = block.enter(block.norm(pixels))[:, None].expand(-1, 16, -1)
    y = oracle.scan(tokens, block.scan, "markovian", block.scan.rate)
    torch.testing.assert_close(block(pixels), block.out(y).mean(dim=1))


def test_what_is_taught_from_means_is_what_maps_images():
    torch.manual_seed(0)
    network = Qie(5, 2, 3, extra_bands=(1,)).eval()
    sources = [torch.randn(1, bands, 17, 19) for bands in (5, 2, 1)]
    means = window_means(sources)
    torch.testing.assert_close(means[0, 1, 2, 2, :5], sources[0][0, :, 5:12, 6:13].mean(dim=(1, 2)))
    distilled = network.from_means(means.flatten(0, 2)).T.reshape(1, 3, 3, 5)
    torch.testing.assert_close(distilled, network(*sources))


@pytest.fixture(params=["means", "smoothing", "blocks"])
def network(request):
    torch.manual_seed(0)
    network = Qie(5, 2, 3, Settings(context=request.param))
    network(torch.randn(4, 5, 20, 20) * 2 + 1, torch.randn(4, 2, 20, 20))  # moves the norms
    return network.eval()


def test_a_pixel_sees_its_whole_window_and_nothing_else(network):
    hsi = torch.randn(2, 5, 21, 25, requires_grad=True)
    network(hsi, torch.randn(2, 2, 21, 25))[0, :, 3, 4].square().sum().backward()
    expected = torch.zeros(2, 21, 25, dtype=bool)
    expected[0, 3:18, 4:19] = True
    assert torch.equal(hsi.grad.any(dim=1), expected)


def test_freezing_changes_no_output(network):
    inputs = torch.randn(1, 5, 20, 23), torch.randn(1, 2, 20, 23)
    torch.testing.assert_close(network.frozen()(*inputs), network(*inputs), atol=1e-5, rtol=1e-4)


def test_the_token_filter_has_float32_gradients_under_autocast():
    torch.manual_seed(0)
    block, image = CollapsedScan(Settings(dim=32, context="smoothing")), torch.randn(8, 32, 32, 32)
    exact = torch.autograd.grad(block(image).square().sum(), block.scan.c)[0]
    with torch.autocast("cpu", torch.bfloat16):
        loss = block(image).float().square().sum()
    assert (torch.autograd.grad(loss, block.scan.c)[0] - exact).norm() < 0.03 * exact.norm()


def test_it_learns_in_someone_elses_loop():
    torch.manual_seed(0)
    network, hsi = Qie(4, 0, 2), torch.randn(4, 4, 22, 22)
    targets = (hsi[:, 0, 7:-7, 7:-7] > 0).long()
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(30):
        loss = torch.nn.functional.cross_entropy(network(hsi, hsi[:, :0]), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.1


def test_smoothing_averages_doubt_and_keeps_edges_and_certainty():
    spike = torch.zeros(1, 1, 13, 13).double()
    spike[..., 6, 6] = 1
    unsure, sure = 0.5 + 81e-4 * torch.cat([spike, -spike], 1), torch.cat([spike, 1 - spike], 1)
    line = torch.tensor([1.0, 1, 2, 1, 2, 1, 1])  # [1, 1, 1] convolved with [1, 0, 1, 0, 1]
    spread = (smoothed(unsure, 0 * spike)[0, 0] - 0.5) * 1e4
    torch.testing.assert_close(spread.float(), line.outer(line), atol=1e-3, rtol=0)
    for shares, guide in ((unsure, 9 * spike), (sure, 0 * spike)):
        torch.testing.assert_close(smoothed(shares, guide), shares[..., 3:-3, 3:-3])


def test_depthwise_keeps_rows_and_columns_apart():
    image = torch.arange(6.0).view(1, 2, 3, 1)
    assert depthwise(image, torch.ones(1, 1, 2, 1)).flatten().tolist() == [3, 5, 7]


def test_discriminants_find_a_planted_direction_under_louder_noise():
    torch.manual_seed(0)
    targets = torch.arange(4000) % 2
    values = torch.randn(4000, 3).double() * torch.tensor([10, 0.1, 10])
    values[:, 1] += targets
    (axis,) = discriminants(values, targets, 1, prior=values.T.cov(), ignored=torch.zeros(3, 3))
    assert abs(axis[1]) > 0.999 * axis.norm()


@pytest.mark.parametrize(
    ("shape", "counts"),
    [
        ((144, 1, 15), {"cnn1d": 65_955, "hybridsn": 5_122_047, "mft": 321_903}),
        ((144, 1, 15), {"calc": 284_144, "coupled-cnn": 104_781}),
        ((64, 2, 11), {"mft": 258_219}),
        ((180, 1, 7), {"mft": 350_183}),
        ((63, 1, 6), {"mft": 272_358}),
        ((200, 0, 16), {"hybridsn": 5_122_176, "mft": None}),
    ],
)
def test_baselines_have_their_published_sizes(shape, counts):
    listing = list_models(*shape)
    assert {name: listing[name]["parameters"] for name in counts} == counts


def test_calc_has_the_gradients_of_its_three_published_losses():
    torch.manual_seed(0)
    network, targets = Calc(144, 1, 15).double(), torch.arange(4)
    sizes = [sum(p.numel() for p in judge.parameters()) for judge in network.discriminators]
    assert sizes == [330_481, 289_297]
    sources = torch.rand(4, 144, 17, 17).double(), torch.rand(4, 1, 17, 17).double()
    heads, fused = network._encode(*sources)
    p1, p2, p3 = heads.unbind(1)
    main = torch.nn.functional.cross_entropy(p3, targets)
    main, judged = main + (p3 - p2).square().mean() + (p3 - p1).square().mean(), 0
    for x, painter, judge in zip(sources, network.painters, network.discriminators, strict=True):
        fake = painter(network.decoder(fused)).sigmoid()
        main = main + 0.005 * (1 - judge(fake))
        judged = judged + 1 - judge(x[..., :16, :16]) + judge(fake.detach())
    ours = network.loss(Batch(sources, targets[:, None, None]), torch.ones(15).double())[0]
    gradients = (torch.autograd.grad(loss, network.parameters()) for loss in (ours, main + judged))
    torch.testing.assert_close(*gradients)


def test_decision_fusion_weighs_heads_by_their_hits():
    network = CoupledCnn(2, 1, 2)
    votes = torch.tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0]])  # pixels by heads
    network.heads = lambda *_: torch.eye(2)[votes]
    network.finish([Batch((None, None), torch.tensor([0, 0, 1])[:, None, None])])
    expected = torch.tensor([[2 / 3, 1 / 2], [1 / 3, 1 / 2], [0, 0]])
    torch.testing.assert_close(network.trust, expected, atol=1e-4, rtol=0)


def test_every_source_has_a_term_and_a_weight():
    torch.manual_seed(0)
    network = Qie(5, 1, 3, extra_bands=(2, 4)).eval()
    sources = [torch.randn(1, bands, 18, 18, requires_grad=True) for bands in (5, 1, 2, 4)]
    gradients = torch.autograd.grad(network(*sources).square().sum(), sources)
    assert all(gradient.any() for gradient in gradients)
    tokens = [torch.randn(1, 4, 4, 8) for _ in sources]
    weights = torch.cat(network.fusion.weights(tokens), dim=-1)
    assert weights.shape == (1, 4, 4, 4)
    torch.testing.assert_close(weights.sum(dim=-1), torch.ones(1, 4, 4))
    with pytest.raises(ValueError):
        network(*sources[:3])


def test_without_a_cube_means_hold_the_histogram_of_heights():
    heights = torch.tensor([0.0] * 30 + [3.0] * 50 + [15.0] * 20).reshape(1, 1, 10, 10)
    step = HeightLevels(bands=1, levels=8)
    step.fit(Examples(heights, torch.zeros(1, 10, 10, dtype=torch.long)))
    rescale = step.rescale
    shares = (step(heights, 1.0).mean(dim=(0, 2, 3)) - rescale.shift) / rescale.gain
    assert shares[[3, 4, 7, 8]].tolist() == pytest.approx([0.7, 0.7, 0.2, 0.2], abs=0.01)


@pytest.mark.parametrize("radius", [1, 2, 3, 4, 7])
def test_box_means_match_plain_pooling(radius):
    image = torch.randn(2, 17, 21, 3, generator=torch.Generator().manual_seed(0))
    pooled = torch.nn.functional.avg_pool2d(image.permute(0, 3, 1, 2), 2 * radius + 1, 1)
    torch.testing.assert_close(box_mean(image, radius), pooled.permute(0, 2, 3, 1))


def test_a_block_prepared_in_strips_is_the_block_prepared_whole():
    cube = np.random.default_rng(0).integers(1, 3000, (300, 70, 90), "int16")
    whole = [torch.from_numpy(cube)[None].float(), torch.rand(1, 1, 70, 90)]
    preparation = PREPARATION.build([300, 1], 2, Settings())
    preparation.fit(Batch(whole, torch.arange(56 * 76).view(1, 56, 76) % 2))
    stored = preparation.of_stored([cube, whole[1][0].numpy()], [1.0, 1.0])
    torch.testing.assert_close(stored, preparation(whole, [1.0, 1.0]), atol=1e-4, rtol=0)


def test_a_line_one_pixel_wide_keeps_its_own_shape_for_the_discriminants():
    torch.manual_seed(0)
    images = torch.tensor([1.0, 0])[:, None, None] + 0.05 * torch.randn(1, 2, 44, 44)
    images[..., 20] = images[..., 20].flip(1)
    targets = torch.zeros(1, 30, 30, dtype=torch.long)
    shapes = _local_shapes(Examples(images, targets), images, torch.arange(900)).view(30, 30, 2)
    assert shapes[:, 13, 0].abs().max() < 0.08 and shapes[:, 14, 1].std() < 0.015


def test_many_labels_are_thinned_for_the_discriminants_and_few_are_kept():
    targets = torch.tensor([5] * 990 + [2] * 3)
    assert targets[_of_each_class(targets, 200)].unique(return_counts=True)[1].tolist() == [3, 100]
