"""Projected gradient descent (PGD) on the representation, for a stack of runs.

`cari_lib.reference.plain_pgd` is the same attack for one model, by autograd. Here the head's
gradient is in closed form, and lengths are in units of beta, so that all runs share the unit ball.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cari_lib.checks import check_choice, check_count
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


class Attack(NamedTuple):
    first_output: Tensor  # the head's first layer at z + perturbation
    perturb: Callable[[Tensor], Tensor]  # z -> z + perturbation, for callers that need it


def attack_head(
    head: TwoLayers, start: Tensor, y: Tensor, beta: Tensor, norm: str, steps: int, sign: int
) -> Attack:
    """PGD from `start`, the output of the head's first layer at z."""
    search = _search_sphere if norm == "2" else _search_cube
    slope = _Slope(head, y, sign)
    return search(slope, start, head.first.weight, beta.view(-1, 1, 1), steps)


class _Slope:
    """The loss's gradient at the first layer's output, but for a factor for each row.

    PGD normalises the gradient, so the positive factor 1 - p(y) is left out. The direction then
    survives a saturated softmax. With two classes it needs no logits, only the label's sign.
    """

    def __init__(self, head: TwoLayers, y: Tensor, sign: int) -> None:
        self.output_layer, weight = head.second, head.second.weight
        self.binary = weight.shape[1] == 2
        if self.binary:
            self.blame = (weight[:, :1] - weight[:, 1:]).mT
            self.row_sign = (2 * sign * y[:, None] - sign).to(weight.dtype)
        else:
            self.is_label = y[:, None] == torch.arange(weight.shape[1], device=y.device)[:, None]
            self.row_sign = weight.new_full((), sign)

    def overwrite(self, first_output: Tensor) -> Tensor:
        if not self.binary:
            logits = self.output_layer(elu_(first_output.clone()))
            rivals = logits.masked_fill_(self.is_label, -torch.inf).softmax(dim=1)
            self.blame = self.output_layer.pull(rivals.masked_fill_(self.is_label, -1))
        return first_output.clamp_(max=0).mul_(LOG2_E).exp2_().mul_(self.blame)


def _search_cube(slope: _Slope, start: Tensor, weight: Tensor, beta: Tensor, steps: int) -> Attack:
    push, here = beta * weight, start.clone()
    unit, gradient = start.new_zeros(2, len(start), weight.shape[2], start.shape[2])
    for _ in range(steps):
        torch.bmm(weight.mT, slope.overwrite(here), out=gradient)
        unit.addcmul_(gradient.sign_(), slope.row_sign, value=REACH / steps).clamp_(-1, 1)
        torch.baddbmm(start, push, unit, out=here)
    return Attack(here, lambda z: torch.addcmul(z, unit, beta))


def _search_sphere(slope: _Slope, start: Tensor, weight: Tensor, beta: Tensor, steps: int) -> Attack:
    """Every gradient is W^T u, so the perturbation stays W^T c and moves the layer by W W^T c.

    Its squared length is c . W W^T c. A step thus takes one matrix product instead of two.
    """
    gram = torch.bmm(weight, weight.mT)
    diagonal = gram.diagonal(dim1=1, dim2=2)
    # Rounding must never shorten a length, or a step could leave the ball.
    diagonal += torch.finfo(gram.dtype).eps * diagonal.sum(dim=1, keepdim=True)
    position, gradient = start.new_empty(2, *start.shape), start.new_empty(2, *start.shape)
    (c, gram_c), (u, gram_u), scratch = position, gradient, torch.empty_like(start)
    u.copy_(start)
    for step in range(steps):
        torch.bmm(gram, slope.overwrite(u), out=gram_u)
        scale = _inverse_length(u, gram_u, 1e-30, scratch).mul_(slope.row_sign)
        if step == 0:
            torch.mul(gradient, scale.mul_(REACH / steps), out=position)
        else:
            position.addcmul_(gradient, scale, value=REACH / steps)
        if (step + 1) * REACH > steps:  # until then it cannot have left the ball
            position.mul_(_inverse_length(c, gram_c, 1, scratch))
        torch.addcmul(start, gram_c, beta, out=u)
    return Attack(u, lambda z: torch.baddbmm(z, beta * weight.mT, c))


def _inverse_length(v: Tensor, gram_v: Tensor, least: float, scratch: Tensor) -> Tensor:
    return torch.mul(v, gram_v, out=scratch).sum(dim=1, keepdim=True).clamp_(min=least).rsqrt_()
