import fastmri.models
import pytest
import torch
from torch import nn
from torch.nn import functional

from mri_bundles import networks
from mri_bundles.kspace.fourier import keep_measured
from mri_bundles.networks.calibrated import CalibratedNet
from mri_bundles.networks.kernels import layers
from mri_bundles.networks.kernels.winograd import WIDE, Winograd2d, Winograd3d


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(network):
    return sum(weight.numel() for weight in network.parameters())


def consistent():
    network = CalibratedNet(rounds=2, widths=(8, 8), gradient_steps=2, leak=0.2).eval()
    for corrector in (*network.rounds, network.review):
        nn.init.normal_(corrector.leave.weight, std=0.3)
    return network


SMALL = {
    "multinet": (lambda: networks.Multinet(coils=3, channels=4), (2, 3, 37, 50)),
    "recon": (lambda: networks.ReconstructionUnet(filters=[16, 8, 8]), (1, 1, 21, 16, 5)),
    "detector": (
        lambda: networks.AttentionUnet(filters=[4, 8, 8], strides=[[2, 2, 1], [2, 2, 2]], se_ratio=2),
        (1, 1, 21, 16, 5),
    ),
}


def test_sizes_are_the_papers():
    assert count(networks.Multinet(coils=16, channels=16)) == 3_880_625
    assert count(networks.RssUnet(channels=32)) == 7_756_097
    filters = [16, 32, 64, 128, 256]
    assert round(count(networks.ReconstructionUnet(filters=filters)) / 1e6, 1) == 5.9
    assert (
        round(
            count(networks.AttentionUnet(filters=filters, strides=[[2, 2, 1]] * 2 + [[2, 2, 2]] * 2, se_ratio=8)) / 1e6
        )
        == 8
    )


@pytest.mark.parametrize(("images", "size"), [(1, (64, 64)), (3, (75, 58))])
def test_unet_equals_fastmris_with_the_same_weights(images, size):
    ours, theirs = networks.MultiImageUnet(images=images, channels=4), fastmri.models.Unet(images, images, chans=4)
    order = [ours.down, ours.bottom, ours.up, ours.out, ours.enlarge]
    for mine, other in zip(nn.ModuleList(order).parameters(), theirs.parameters(), strict=True):
        mine.data.copy_(other.view(mine.shape))
    batch = torch.randn(1, images, *size)
    torch.testing.assert_close(ours(batch), theirs(batch), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", SMALL)
def test_fast_cpu_kernels_give_the_stock_values_and_gradients(name, monkeypatch):
    make, shape = SMALL[name]
    network, batch = make(), torch.rand(1, *shape[1:])

    def result():
        output = network(batch)
        return output, torch.cat(
            [g.flatten() for g in torch.autograd.grad(output.square().mean(), network.parameters())]
        )

    fast = result()
    monkeypatch.setattr(layers, "_eager_cpu", lambda _: False)
    for ours, stock in zip(fast, result(), strict=True):
        assert (ours - stock).norm() < 2e-3 * stock.norm()


@pytest.mark.parametrize("rows", [1, 6, 17])
@pytest.mark.parametrize(("channels", "rest"), [(3, [5]), (WIDE, [5]), (3, [5, 4])])
def test_winograd_equals_the_direct_convolution_both_ways(rows, channels, rest):
    ours, direct = (Winograd2d, functional.conv2d) if len(rest) == 1 else (Winograd3d, functional.conv3d)
    weight = torch.randn(channels + 1, channels, 3, *[3] * len(rest)) / channels**0.5
    inputs = torch.randn(1, channels, rows, *rest).requires_grad_(), weight.requires_grad_()
    results, change = (ours.apply(*inputs), direct(*inputs, padding=1)), torch.randn(1, channels + 1, rows, *rest)
    torch.testing.assert_close(
        *((result, *torch.autograd.grad(result, inputs, change)) for result in results), atol=2e-4, rtol=0
    )


def test_the_merged_up_block_equals_upsampling_and_concatenating():
    block = networks.ReconstructionUnet(filters=[4, 8]).up[0]
    coarse, skip = torch.randn(1, 8, 4, 5, 3), torch.randn(1, 4, 8, 10, 6)
    joined = torch.cat([functional.interpolate(coarse, scale_factor=2), skip], 1)
    plain = functional.conv3d(joined, torch.cat([block.from_coarse.weight, block.from_skip.weight], 1), padding=1)
    torch.testing.assert_close(block(coarse, skip), block.rest(plain), atol=1e-4, rtol=0)


def test_rss_has_a_finite_gradient_at_zero():
    images = torch.zeros(1, 2, 4, 4, requires_grad=True)
    networks.RootSumOfSquares()(images).sum().backward()
    assert images.grad.isfinite().all()


@pytest.mark.parametrize("scale", [1e-10, 1e-6, 1e6])
def test_scaling_the_input_scales_the_output_and_nothing_else(scale):
    mask = (torch.rand(1, 1, 1, 40) < 0.3) | ((torch.arange(40) - 20).abs() < 3)
    images = keep_measured(torch.randn(1, 3, 36, 40, dtype=torch.complex64) + 3, mask)
    model, multinet = consistent(), networks.Multinet(coils=3, channels=4)
    for network in (lambda given: model(given, mask)["pred"], lambda given: multinet(given.abs())):
        torch.testing.assert_close(network(images * scale) / scale, network(images), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("coils", "rows"), [(1, 1), (5, 1), (3, 33)])
def test_the_consistent_model_keeps_what_was_measured(coils, rows):
    images = torch.randn(1, coils, 33, 27, dtype=torch.complex64)
    mask = (torch.rand(1, 1, rows, 27) < 0.4) | ((torch.arange(27) - 13).abs() < 2)
    measured = keep_measured(images, mask)
    torch.testing.assert_close(keep_measured(consistent()(measured, mask)["coils"], mask), measured, atol=1e-4, rtol=0)


def test_an_empty_slice_stays_empty():
    empty, mask = torch.zeros(1, 3, 32, 32), torch.ones(1, 1, 1, 32, dtype=torch.bool)
    assert consistent()(empty.cfloat(), mask)["pred"].abs().max() < 1e-15
    assert networks.Multinet(coils=3, channels=4)(empty).abs().max() < 1e-15


def test_ssim_loss_weighs_every_slice_alike_and_ignores_autocast():
    target = torch.rand(1, 1, 24, 24, 1).repeat(1, 1, 1, 1, 4)
    prediction = (0.8 * target + 0.05).requires_grad_()
    loss = networks.SliceSsimLoss()(prediction, target)
    loss.backward()
    torch.testing.assert_close(prediction.grad[..., 0], prediction.grad[..., 2])
    with torch.autocast("cpu", torch.bfloat16):
        assert networks.SliceSsimLoss()(prediction, target) == loss


def test_weighted_cross_entropy_is_the_formula():
    logits, target = torch.randn(1, 1, 50), (torch.rand(1, 1, 50) < 0.3).float()
    formula = -(0.95 * target * logits.sigmoid().log() + 0.05 * (1 - target) * (-logits).sigmoid().log()).mean()
    torch.testing.assert_close(networks.WeightedBceLoss(background=0.05, lesion=0.95)(logits, target), formula)


def test_the_log_loss_gains_alike_from_halving_a_large_and_a_small_error():
    error, loss = torch.randn(2, 1, 8, 8) * torch.tensor([1, 0.01]).view(2, 1, 1, 1), networks.LogErrorLoss()
    halved = [loss(error * torch.tensor(factors).view(2, 1, 1, 1), 0 * error) for factors in ([0.5, 1], [1, 0.5])]
    torch.testing.assert_close(*halved)
    assert halved[0] < loss(error, 0 * error)


def test_muon_steps_equally_far_in_strong_and_weak_directions():
    weight = nn.Parameter(torch.zeros(4, 16, 1, 1))
    weight.grad = (torch.eye(4, 16) * torch.tensor([10.0, 5, 1, 0.5])[:, None])[..., None, None]
    networks.Muon([weight], lr=1.0).step()
    steps = -weight.detach()[..., 0, 0].diagonal()
    assert 0 < steps.max() < 2 * steps.min()


def test_muon_moves_weights_of_one_shape_together_as_it_would_each_alone():
    together = nn.Sequential(*(nn.Conv2d(3, 4, 3) for _ in range(3))).to(memory_format=torch.channels_last)
    together.gain, together.offset = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(0.0))
    alone = [nn.Parameter(weight.detach().contiguous().clone()) for weight in together.parameters()]
    groups = [list(together.parameters()), *([weight] for weight in alone)]
    optimizers = [networks.Muon(group, lr=0.1, weight_decay=0.2) for group in groups]
    for _ in range(2):
        for weight, twin in zip(together.parameters(), alone, strict=True):
            weight.grad = torch.randn_like(weight)
            twin.grad = weight.grad.contiguous().clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(list(together.parameters()), alone, atol=1e-4, rtol=0)
