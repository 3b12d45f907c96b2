import itertools

import pytest
import torch
import torch.nn.functional as F
from small_problems import double_precision
from torch import nn

from cari_lib.attacks import NORMS, noise_attack, pgd
from cari_lib.layers import TwoLayers
from cari_lib.reference import plain_pgd

BETA = torch.tensor([0.1, 0.5, 2.0])


def problem(classes=2, code=6, hidden=9, rows=40, seed=0):
    generators = [torch.Generator().manual_seed(10 * seed + run) for run in range(len(BETA))]
    head = TwoLayers(code, hidden, classes, generators)
    z = torch.randn(len(BETA), code, rows, generator=generators[0])
    return head, z, torch.randint(classes, (len(BETA), rows), generator=generators[0])


def plain_head(head, run):
    model = nn.Sequential(nn.Linear(1, 1), nn.ELU(), nn.Linear(1, 1))
    for plain, layer in ((model[0], head.first), (model[2], head.second)):
        plain.weight.data, plain.bias.data = layer.weight[run], layer.bias[run, :, 0]
    return model


def length(delta, norm):
    return torch.linalg.vector_norm(delta, float(norm), dim=1)


@pytest.mark.parametrize("steps", [1, 5, 20])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("norm", NORMS)
def test_equals_the_closed_form_on_a_linear_head(norm, sign, steps):
    head, z, y = problem()
    head.first.bias += 50  # ELU is the identity above zero, and the softmax is saturated
    slopes = head.second.weight @ head.first.weight
    w = (slopes[:, 1] - slopes[:, 0])[:, :, None]
    steepest = w.sign() if norm == "inf" else w / w.norm(dim=1, keepdim=True)
    expected = -sign * (2 * y[:, None] - 1) * BETA.view(-1, 1, 1) * steepest
    delta = pgd(head, z, y, beta=BETA, norm=norm, steps=steps, sign=sign)
    torch.testing.assert_close(delta, expected, rtol=1e-4, atol=1e-5)

    linear = nn.Linear(6, 2)
    linear.weight.data = slopes[1]
    plain = plain_pgd(linear, z[1].T, y[1], beta=0.5, norm=norm, steps=steps, sign=sign)
    torch.testing.assert_close(plain.T, expected[1])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("norm", NORMS)
def test_equals_the_attack_by_autograd(norm, sign, classes):
    with double_precision():
        head, z, y = problem(classes)
        delta = pgd(head, z, y, beta=BETA.double(), norm=norm, steps=7, sign=sign)
        for run, beta in enumerate(BETA.tolist()):
            model = plain_head(head, run)
            plain = plain_pgd(model, z[run].T, y[run], beta=beta, norm=norm, steps=7, sign=sign)
            torch.testing.assert_close(delta[run], plain.T)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("seed", range(12))
def test_stays_inside_its_ball(seed, norm):
    """Narrow codes, wide layers and large weights are where lengths lose most to rounding."""
    head, z, y = problem(2 + seed % 2, code=(1, 2, 64)[seed % 3], hidden=64, rows=500, seed=seed)
    head.first.weight *= 10.0 ** (seed % 4 - 1)
    delta = pgd(head, z, y, beta=BETA, norm=norm, steps=10)
    assert (length(delta, norm) <= BETA[:, None] * (1 + 1e-5)).all()
    assert (length(delta, norm).amax(dim=1) > 0.99 * BETA).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("norm", NORMS)
def test_is_the_identity_at_radius_zero_and_on_a_flat_head(norm, classes):
    head, z, y = problem(classes)
    assert not pgd(head, z, y, beta=torch.zeros(3), norm=norm, steps=5).any()
    assert not plain_pgd(plain_head(head, 0), z[0].T, y[0], beta=0, norm=norm, steps=5).any()
    head.second.weight.zero_()
    assert not pgd(head, z, y, beta=BETA, norm=norm, steps=5).any()


def test_finds_the_worst_corner_of_a_small_cube():
    head, z, y = problem(code=4)
    beta = torch.full((3,), 0.05)

    def loss(delta):
        return F.cross_entropy(head(z + delta), y, reduction="none")

    corners = torch.tensor(list(itertools.product((-0.05, 0.05), repeat=4)))
    worst = torch.stack([loss(corner[:, None]) for corner in corners]).amax(dim=0)
    found = loss(pgd(head, z, y, beta=beta, norm="inf", steps=20))
    torch.testing.assert_close(found, worst, rtol=0, atol=1e-4)
    assert (found > loss(0) + 1e-4).all()


def test_refuses_an_unknown_norm_and_no_steps():
    with pytest.raises(ValueError, match="unknown norm '1'; choose from 2, inf"):
        pgd(*problem(), beta=BETA, norm="1", steps=5)
    with pytest.raises(ValueError, match="steps must be a whole number"):
        pgd(*problem(), beta=BETA, norm="2", steps=0)


def test_the_noise_attack_gains_a_half_normal_margin_on_a_linear_head():
    head, z, y = problem(rows=20_000)
    head.first.bias += 50
    slopes = head.second.weight @ head.first.weight
    w = (slopes[:, 1] - slopes[:, 0])[:, :, None]
    noise = torch.randn(z.shape, generator=torch.Generator().manual_seed(1))
    head.second.bias -= 50 * head.second.weight.sum(dim=2, keepdim=True)  # unsaturated again
    delta = noise_attack(head, z, y, noise, beta=BETA, norm="2")
    gain = -(2 * y - 1) * (w * delta).sum(dim=1) / w.norm(dim=1)
    expected = BETA / (2 * torch.pi) ** 0.5 + 0.005  # PGD would gain all of beta
    torch.testing.assert_close(gain.mean(dim=1), expected, rtol=0.03, atol=0)
