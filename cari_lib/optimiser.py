"""Optimisers for a stack of runs, in a fused kernel however many runs there are."""

from abc import ABC, abstractmethod
from typing import cast

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class StackedOptimiser(ABC):
    """All parameters become views of one flat tensor."""

    state: tuple[str, ...]  # the names of the other flat tensors

    def __init__(self, networks: nn.Module) -> None:
        self.parameters = list(networks.parameters())
        self.shapes = [parameter.shape[1:] for parameter in self.parameters]
        self.weights = torch.cat([parameter.flatten() for parameter in self.parameters])
        self._attach()

    @abstractmethod
    def step(self) -> None: ...

    def spread(self, by_run: Tensor) -> Tensor:
        """Give each entry of the flat tensor the value of its run."""
        return torch.cat([by_run[:, None].expand(-1, s.numel()).flatten() for s in self.shapes])

    def unflatten(self, flat: Tensor) -> list[Tensor]:
        sizes = [shape.numel() for shape in self.shapes]
        runs = len(flat) // sum(sizes)
        parts = flat.split([runs * size for size in sizes])
        return [part.view(runs, *shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def select(self, flat: Tensor, runs: Tensor) -> Tensor:
        return torch.cat([part[runs].flatten() for part in self.unflatten(flat)])

    def keep(self, runs: Tensor) -> None:
        """Drop all other runs from the parameters and from the optimiser's state."""
        for name in ("weights", *self.state):
            setattr(self, name, self.select(getattr(self, name), runs))
        self._attach()

    def _attach(self) -> None:
        for parameter, weight in zip(self.parameters, self.unflatten(self.weights), strict=True):
            parameter.data = weight


class StackedAdam(StackedOptimiser):
    """`torch.optim.Adam` at its defaults, with a learning rate for each run.

    The fused kernel takes a single rate, so it moves `paces`, the weights in units of their run's
    rate, at rate 1.
    """

    state = ("rates", "paces", "mean", "mean_square")

    def __init__(self, networks: nn.Module, learning_rates: Tensor) -> None:
        super().__init__(networks)
        self.rates = self.spread(learning_rates)
        self.paces = self.weights / self.rates
        self.mean, self.mean_square = torch.zeros_like(self.rates), torch.zeros_like(self.rates)
        self.steps = torch.zeros((), dtype=torch.float32, device=self.weights.device)

    def step(self) -> None:
        adam(
            [self.paces], [self.gradients], [self.mean], [self.mean_square], [],
            [self.steps], fused=True, lr=1.0, beta1=0.9, beta2=0.999, eps=1e-8,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
        torch.mul(self.paces, self.rates, out=self.weights)

    def _attach(self) -> None:
        super()._attach()
        self.gradients = torch.zeros_like(self.weights)
        for parameter, view in zip(self.parameters, self.unflatten(self.gradients), strict=True):
            parameter.grad = view


class StackedRMSprop(StackedOptimiser):
    """`torch.optim.RMSprop` with weight decay, at one rate for all runs.

    It has no fused kernel, but it is Adam without momentum and without bias correction.
    """

    state = ("mean_square",)

    def __init__(self, networks: nn.Module, learning_rate: float, weight_decay: float) -> None:
        super().__init__(networks)
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.mean_square = torch.zeros_like(self.weights)
        # Adam's counts start where its correction has died away.
        self.counts = [self.weights.new_full((), 1e6, dtype=torch.float32) for _ in self.parameters]

    def step(self) -> None:
        """Reads each `.grad` where it lies, so autograd's need no copying, and overwrites it."""
        gradients = [cast(Tensor, parameter.grad) for parameter in self.parameters]
        means = gradients  # without momentum, they need no memory of their own
        adam(
            self.unflatten(self.weights), gradients, means, self.unflatten(self.mean_square), [],
            self.counts, fused=True, lr=self.learning_rate, beta1=0.0, beta2=0.99, eps=1e-8,
            weight_decay=self.weight_decay, amsgrad=False, maximize=False,
        )  # fmt: skip
