"""Adam for a stack of runs, each with its own learning rate."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

__all__: list[str] = []


class StackedAdam:
    """`torch.optim.Adam` at its defaults, as two kernels however many layers and runs there are.

    All parameters become views of one flat tensor. The fused kernel takes a single rate, so it
    moves `paces`, the weights in units of their run's rate, at rate 1.
    """

    def __init__(self, networks: nn.Module, learning_rates: Tensor) -> None:
        self.parameters = list(networks.parameters())
        self.shapes = [parameter.shape[1:] for parameter in self.parameters]
        self.weights = torch.cat([parameter.flatten() for parameter in self.parameters])
        self.rates = self.spread(learning_rates)
        self.paces = self.weights / self.rates
        self.mean, self.mean_square = torch.zeros_like(self.rates), torch.zeros_like(self.rates)
        self.steps = torch.zeros((), dtype=torch.float32, device=self.weights.device)
        self._attach()

    def step(self) -> None:
        adam(
            [self.paces], [self.gradients], [self.mean], [self.mean_square], [],
            [self.steps], fused=True, lr=1.0, beta1=0.9, beta2=0.999, eps=1e-8,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
        torch.mul(self.paces, self.rates, out=self.weights)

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
        for name in ("weights", "rates", "paces", "mean", "mean_square"):
            setattr(self, name, self.select(getattr(self, name), runs))
        self._attach()

    def _attach(self) -> None:
        self.gradients = torch.zeros_like(self.weights)
        views = self.unflatten(self.weights), self.unflatten(self.gradients)
        for parameter, weight, gradient in zip(self.parameters, *views, strict=True):
            parameter.data = weight
            parameter.grad = gradient
