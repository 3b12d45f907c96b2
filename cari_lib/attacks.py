"""Projected gradient descent (PGD) on the representation, for a stack of runs.

`cari_lib.reference.plain_pgd` is the same attack for one model, by autograd. Here the head's
gradient is in closed form, and lengths are in units of beta, so that all runs share the unit ball.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cari_lib.helpers.checks import check_choice, check_count
from cari_lib.layers import LOG2_E, TwoLayers, elu_

__all__ = ["NORMS", "pgd"]

NORMS = ("2", "inf")
REACH = 2.5  # the steps add up to this many radii: enough to cross the ball and turn back


def pgd(
    head: TwoLayers, z: Tensor, y: Tensor, *, beta: Tensor, norm: str, steps: int, sign: int = 1
) -> Tensor:
    """The perturbation of each row that raises its cross-entropy most (lowers it, with `sign=-1`).

    `z` is runs x code x rows, `y` is runs x rows, and `beta` holds one radius for each run.
    """
    check_choice("norm", norm, NORMS)
    check_count("steps", steps)
    return attack_head(head, head.first(z), y, beta, norm, steps, sign).perturb(torch.zeros_like(z))


def noise_attack(
    head: TwoLayers, z: Tensor, y: Tensor, noise: Tensor, *, beta: Tensor, norm: str
) -> Tensor:
    """A weak attack, after the one that CaRI's released code scores with.

    It adds `beta` times standard normal `noise` where that raises the loss, and then searches
    within 0.005 of that point. It is not confined to a ball of radius `beta`.
    """
    jump = beta.view(-1, 1, 1) * noise
    before, after = (F.cross_entropy(head(at), y, reduction="none") for at in (z, z + jump))
    jump *= (after > before)[:, None]
    return jump + pgd(head, z + jump, y, beta=torch.full_like(beta, 0.005), norm=norm, steps=5)


class Attacked(NamedTuple):
    first_output: Tensor  # the head's first layer at z + perturbation
    perturb: Callable[[Tensor], Tensor]  # z -> z + perturbation, for callers that need it


def attack_head(
    head: TwoLayers, start: Tensor, y: Tensor, beta: Tensor, norm: str, steps: int, sign: int
) -> Attacked:
    """PGD from `start`, the output of the head's first layer at z."""
    search = _search_sphere if norm == "2" else _search_cube
    slope = _Slope(head, y, sign)
    return search(slope, start, head.first.weight, beta.view(-1, 1, 1), steps)


class _Slope:
    """The loss's gradient at the first layer's output, as `row_sign * by_unit * at(h)`.

    PGD normalises the gradient, so its positive factor 1 - p(y) is left out. The direction then
    survives a saturated softmax, and with two classes only ELU's slope changes along the way.
    """

    def __init__(self, head: TwoLayers, y: Tensor, sign: int) -> None:
        self.output_layer, weight = head.second, head.second.weight
        self.binary = weight.shape[1] == 2
        if self.binary:
            self.by_unit = weight[:, :1] - weight[:, 1:]
            self.row_sign = (y[:, None] - 0.5).mul_(2 * sign).to(weight.dtype)
        else:
            self.by_unit, self.row_sign = torch.ones_like(weight[:, :1]), weight.new_full((), sign)
            self.is_label = y[:, None] == torch.arange(weight.shape[1], device=y.device)[:, None]

    def at(self, h: Tensor, out: Tensor) -> Tensor:
        """`h` is the layer's output times LOG2_E, and may be `out` itself."""
        if self.binary:
            return torch.clamp_max(h, 0, out=out).exp2_()
        logits = self.output_layer(elu_(h / LOG2_E))
        rivals = logits.masked_fill_(self.is_label, -torch.inf).softmax(dim=1)
        blame = self.output_layer.pull(rivals.masked_fill_(self.is_label, -1))
        return torch.clamp_max(h, 0, out=out).exp2_().mul_(blame)


def _search_cube(
    slope: _Slope, start: Tensor, weight: Tensor, beta: Tensor, steps: int
) -> Attacked:
    pull, push = weight.mT * slope.by_unit, beta * weight
    unit, gradient = start.new_zeros(2, len(start), weight.shape[2], start.shape[2])
    h = start * LOG2_E
    for step in range(steps):
        torch.bmm(pull, slope.at(h, out=h), out=gradient)
        unit.addcmul_(gradient.sign_(), slope.row_sign, value=REACH / steps).clamp_(-1, 1)
        units = LOG2_E if step < steps - 1 else 1
        torch.baddbmm(start, push, unit, beta=units, alpha=units, out=h)
    return Attacked(h, lambda z: torch.addcmul(z, unit, beta))


def _search_sphere(
    slope: _Slope, start: Tensor, weight: Tensor, beta: Tensor, steps: int
) -> Attacked:
    """The 2-norm attack at one matrix product a step instead of two.

    With D = diag(by_unit), every gradient is W'D u. So the perturbation stays `shrink` * W'D c,
    moves the layer by `shrink` * G c with G = WW'D, and has squared length `shrink`^2 * c'DG c.
    """
    gram = torch.bmm(weight, weight.mT)
    diagonal = gram.diagonal(dim1=1, dim2=2)
    # Rounding must never shorten a length, or a step could leave the ball.
    diagonal.add_(diagonal.sum(dim=1, keepdim=True), alpha=torch.finfo(gram.dtype).eps)
    gram.mul_(slope.by_unit)

    def inverse_length(v: Tensor, gram_v: Tensor, scratch: Tensor) -> Tensor:
        squared = torch.bmm(slope.by_unit, torch.mul(v, gram_v, out=scratch))
        return squared.clamp_min_(1e-30).rsqrt_()

    h = start * LOG2_E
    u, gram_u, scratch = (torch.empty_like(start) for _ in range(3))
    c = slope.at(h, out=torch.empty_like(start))
    gram_c = torch.bmm(gram, c)
    # The first step only sets the scale of c, so it needs no pass over c.
    shrink = inverse_length(c, gram_c, scratch).mul_(min(REACH / steps, 1))
    reach = slope.row_sign * beta  # the sign is the same at every step, so c leaves it out
    for step in range(1, steps):
        torch.addcmul(h, gram_c, shrink * reach, value=LOG2_E, out=u)
        torch.bmm(gram, slope.at(u, out=u), out=gram_u)
        stride = inverse_length(u, gram_u, scratch).div_(shrink)
        gram_c.addcmul_(gram_u, stride, value=REACH / steps)
        c.addcmul_(u, stride, value=REACH / steps)
        if (step + 1) * REACH > steps:  # until then it cannot have left the ball
            shrink = torch.minimum(shrink, inverse_length(c, gram_c, scratch))
    shrink.mul_(reach)
    return Attacked(
        torch.addcmul(start, gram_c, shrink, out=scratch),
        lambda z: torch.addcmul(z, torch.bmm(weight.mT * slope.by_unit, c), shrink),
    )
