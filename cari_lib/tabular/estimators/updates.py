"""How the estimators move their weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from cari_lib.optimiser import StackedOptimiser


class AveragedAdamW(StackedOptimiser):
    """`torch.optim.AdamW`, and an average of about the last tenth of its steps.

    The average does what a falling learning rate would, without knowing when training will stop.
    """

    state = ("mean", "mean_square", "average")

    def __init__(self, networks: nn.Module, learning_rate: float, weight_decay: float) -> None:
        super().__init__(networks)
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.mean, self.mean_square, self.gradients = self.weights.new_zeros(3, len(self.weights))
        self.average, self.count, self.steps = self.weights.clone(), self.weights.new_zeros(()), 0
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)

    def step(self) -> None:
        torch.cat([cast(Tensor, p.grad).view(-1) for p in self.parameters], out=self.gradients)
        adamw(
            [self.weights], [self.gradients], [self.mean], [self.mean_square], [], [self.count],
            fused=True, lr=self.learning_rate, beta1=0.9, beta2=0.99, eps=1e-8,
            weight_decay=self.weight_decay, amsgrad=False, maximize=False,
        )  # fmt: skip
        self.average.lerp_(self.weights, 10 / (10 + self.steps))
        self.steps += 1

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """The networks hold the averaged weights meanwhile."""
        present = self.weights.clone()
        self.weights.copy_(self.average)
        yield
        self.weights.copy_(present)


def shrink_columns(weight: Tensor, amount: float) -> None:
    """The group lasso's step: lower the root mean square of each input's weights by `amount`."""
    sizes = weight.square().mean(dim=1, keepdim=True).sqrt_()
    weight.mul_(1 - amount / sizes.clamp_min_(amount))
