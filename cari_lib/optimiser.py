"""Adam for a stack of runs, each with its own learning rate."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

__all__: list[str] = []


class StackedAdam:
    """`torch.optim.Adam` at its defaults. All parameters become views of one flat tensor, so a
    step is three kernels however many layers and runs there are."""

    def __init__(self, networks: nn.Module, learning_rates: Tensor) -> None:
        self.parameters = list(networks.parameters())
        self.shapes = [parameter.shape[1:] for parameter in self.parameters]
        self.weights = torch.cat([parameter.flatten() for parameter in self.parameters])
        self.rates = self.spread(learning_rates)
        self.mean, self.mean_square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = torch.zeros((), dtype=torch.float32, device=self.weights.device)
        self._attach()

    def step(self) -> None:
        # The fused kernel takes one rate, so it steps from zero at rate 1, and we scale the step.
        adam(
            [self.update.zero_()], [self.gradients], [self.mean], [self.mean_square], [],
            [self.steps], fused=True, lr=1.0, beta1=0.9, beta2=0.999, eps=1e-8,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
        self.weights.addcmul_(self.update, self.rates)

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
        for name in ("weights", "rates", "mean", "mean_square"):
            setattr(self, name, self.select(getattr(self, name), runs))
        self._attach()

    def _attach(self) -> None:
        self.gradients, self.update = torch.zeros_like(self.weights), torch.empty_like(self.weights)
        views = self.unflatten(self.weights), self.unflatten(self.gradients)
        for parameter, weight, gradient in zip(self.parameters, *views, strict=True):
            parameter.data = weight
            parameter.grad = gradient
