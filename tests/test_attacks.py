"""PGD in closed form, against linear heads, autograd and enumeration; and the noise attack."""

import itertools
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.func import vmap

from cari_lib.attacks import NORMS, pgd, plain_pgd
from cari_lib.helpers.devices import seeded
from cari_lib.methods.cari import two_layers
from cari_lib.robustness.evaluation import noise_attack

RADII = (0.1, 0.5, 2.0)


def problem(classes=2, code=6, hidden=9, rows=40, seed=0, dtype=torch.float32):
    with seeded(seed):
        head = two_layers(code, hidden, classes).requires_grad_(False).to(dtype)
        return head, torch.randn(rows, code, dtype=dtype), torch.randint(classes, (rows,))


def straighten(head):
    """Make the head linear, since ELU is the identity above zero. Returns its margin's slope."""
    head[0].bias += 50
    head[2].bias -= 50 * head[2].weight.sum(dim=1)
    return (head[2].weight @ head[0].weight).diff(dim=0)[0]


@pytest.mark.parametrize("steps", [1, 5, 20])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("norm", NORMS)
def test_equals_the_closed_form_on_a_linear_head(norm, sign, steps):
    head, z, y = problem()
    w = straighten(head)
    expected = -sign * (2 * y[:, None] - 1) * 0.5 * (w.sign() if norm == "inf" else w / w.norm())
    settings = {"beta": 0.5, "norm": norm, "steps": steps, "sign": sign}
    torch.testing.assert_close(plain_pgd(head, z, y, **settings), expected, rtol=1e-4, atol=1e-5)
    head[2].bias[1] += 500  # a saturated softmax, whose gradient is zero
    torch.testing.assert_close(pgd(head, z, y, **settings), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("norm", NORMS)
def test_equals_the_attack_by_autograd_alone_and_under_vmap(norm, sign, classes):
    head, z, y = problem(classes, dtype=torch.float64)
    settings = {"norm": norm, "steps": 7, "sign": sign}
    fast = partial(pgd, head, z, y, **settings)
    together = vmap(lambda beta: fast(beta=beta))(z.new_tensor(RADII))
    for beta, among_others in zip(RADII, together, strict=True):
        plain = plain_pgd(head, z, y, beta=beta, **settings)
        torch.testing.assert_close(fast(beta=beta), plain)
        torch.testing.assert_close(among_others, plain)


@pytest.mark.parametrize("hooked", [lambda head: head, lambda head: head[2]], ids=["head", "layer"])
def test_a_hook_is_part_of_the_head(hooked):
    head, z, y = problem()
    attack = partial(pgd, head, z, y, beta=0.5, norm="2", steps=5)
    opposite = attack(sign=-1)
    hooked(head).register_forward_hook(lambda module, inputs, logits: -logits)
    torch.testing.assert_close(attack(), opposite, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("seed", range(12))
def test_stays_inside_its_ball(seed, norm):
    """Narrow codes, wide layers and large weights are where lengths lose most to rounding."""
    head, z, y = problem(2 + seed % 2, code=(1, 2, 64)[seed % 3], hidden=64, rows=500, seed=seed)
    head[0].weight *= 10.0 ** (seed % 4 - 1)
    for beta in RADII:
        lengths = pgd(head, z, y, beta=beta, norm=norm, steps=10).norm(float(norm), dim=1)
        assert 0.99 * beta < lengths.max() <= beta * (1 + 1e-5)


@pytest.mark.parametrize("attack", [pgd, plain_pgd])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("norm", NORMS)
def test_is_the_identity_at_radius_zero_and_on_a_flat_head(norm, classes, attack):
    head, z, y = problem(classes)
    assert not attack(head, z, y, beta=0, norm=norm, steps=5).any()
    head[2].weight.zero_()
    assert not attack(head, z, y, beta=0.5, norm=norm, steps=5).any()


def test_finds_the_worst_corner_of_a_small_cube():
    head, z, y = problem(code=4)

    def loss(delta):
        return F.cross_entropy(head(z + delta), y, reduction="none")

    corners = torch.tensor(list(itertools.product((-0.05, 0.05), repeat=4)))
    worst = torch.stack([loss(corner) for corner in corners]).amax(dim=0)
    found = loss(pgd(head, z, y, beta=0.05, norm="inf", steps=20))
    torch.testing.assert_close(found, worst, rtol=0, atol=1e-4)
    assert (found > loss(0) + 1e-4).all()


def test_refuses_an_unknown_norm_and_no_steps():
    with pytest.raises(ValueError, match="unknown norm '1'; choose from 2, inf"):
        pgd(*problem(), beta=0.5, norm="1", steps=5)
    with pytest.raises(ValueError, match="steps must be a whole number"):
        pgd(*problem(), beta=0.5, norm="2", steps=0)


@pytest.mark.parametrize("beta", RADII)
def test_the_noise_attack_gains_a_half_normal_margin_on_a_linear_head(beta):
    head, z, y = problem(rows=40_000)
    w, noise = straighten(head), torch.randn(z.shape, generator=torch.Generator().manual_seed(1))
    gain = -(2 * y - 1) * (noise_attack(head, z, y, noise, beta=beta, norm="2") @ w) / w.norm()
    expected = beta / (2 * torch.pi) ** 0.5 + 0.005  # PGD would gain all of beta
    assert gain.mean().item() == pytest.approx(expected, rel=0.03)
