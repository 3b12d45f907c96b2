"""CNBB: reweight each batch so that no unit of the code, on or off, goes with the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Generator, Tensor

from cari_lib.datasets.dataset import Schema
from cari_lib.helpers.checks import check_choice
from cari_lib.methods.ce import CE, Classifier
from cari_lib.methods.method import Networks, Terms

__all__ = ["CNBB"]

CENTRES = {"sigmoid": 0.5, "tanh": 0.0}  # a unit is on above the middle of its range


@dataclass(frozen=True, kw_only=True)
class CNBB(CE):
    """Weighted cross-entropy, less `quantisation_weight` times the code's squared distance from
    the middle of its range.

    The rows' weights take `balance_steps` steps of size `balance_rate` down the imbalance plus
    `balance_penalty` times their own squared length.
    """

    name: ClassVar[str] = "cnbb"
    loss_weights = ("quantisation_weight",)

    quantisation_weight: float = 3e-6
    balance_penalty: float = 1e-4
    balance_rate: float = 1e-3
    balance_steps: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._accept_counts("balance_steps")
        self._accept_numbers("balance_penalty", "balance_rate")
        check_choice("code_activation for CNBB", self.code_activation, CENTRES)

    @classmethod
    def build(
        cls, runs: Sequence[Self], schema: Schema, generators: Sequence[Generator]
    ) -> Networks:
        return CNBBNetworks(runs, schema, generators)


def imbalance(code: Tensor, is_on: Tensor, weights: Tensor) -> Tensor:
    """Over all units, how far the other units' weighted means differ between on and off."""

    def shares(group: Tensor) -> Tensor:
        mass = group * weights[:, None]
        total = mass.sum(dim=2, keepdim=True)
        return mass / total.where(total > 0, 1)  # an empty group has the mean 0

    gaps = ((shares(is_on) - shares(~is_on)) @ code.mT).square()
    return gaps.sum(dim=(1, 2)) - gaps.diagonal(0, 1, 2).sum(dim=1)


class CNBBNetworks(Classifier):
    shared: CNBB
    quantisation_weight: Tensor

    def balance(self, code: Tensor) -> Tensor:
        """A weight for each row. They are positive and sum to 1."""
        shared = self.shared
        is_on = code > CENTRES[shared.code_activation]
        weights = torch.full_like(code[:, 0], 1 / code.shape[2])
        for _ in range(shared.balance_steps):
            penalty = shared.balance_penalty * weights.requires_grad_().square().sum()
            (slope,) = torch.autograd.grad(imbalance(code, is_on, weights).sum() + penalty, weights)
            step = shared.balance_rate * (slope - slope.mean(dim=1, keepdim=True))
            weights = (weights.detach() - step).abs()
            weights = weights / weights.sum(dim=1, keepdim=True)
        return weights

    def terms(self, x: Tensor, y: Tensor, noise: Tensor) -> Terms:
        code = self.encode(x)[2]
        cross_entropy = (self.balance(code.detach()) * self.cross_entropy(code, y)).sum(dim=1)
        quantisation = -(code - CENTRES[self.shared.code_activation]).square().sum(dim=(1, 2))
        loss = cross_entropy + self.quantisation_weight * quantisation
        return {"loss": loss, "cross_entropy": cross_entropy, "quantisation": quantisation}
