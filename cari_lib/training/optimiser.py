"""The optimisers: PyTorch's own for one model, and one for a stack."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.optim.adam import adam

from cari_lib.methods.method import Update


def stock_optimiser(
    weights: Iterable[Tensor], rate: float, update: Update
) -> torch.optim.Optimizer:
    if update.kind == "rmsprop":
        return torch.optim.RMSprop(weights, rate, weight_decay=update.weight_decay)
    kind = torch.optim.AdamW if update.kind == "adamw" else torch.optim.Adam
    betas = 0.9, update.square_decay
    return kind(weights, rate, betas, weight_decay=update.weight_decay, fused=True)


class StackOptimiser:
    """`stock_optimiser` for weights with a leading axis of runs, each run at its own rate.

    Neighbours with one rate share a fused kernel. RMSprop has none, but it is Adam without
    momentum, at a step so late that the correction of its bias has died away.
    """

    def __init__(self, weights: Sequence[Tensor], rates: Sequence[float], update: Update) -> None:
        self.update, self.rmsprop = update, update.kind == "rmsprop"
        self.means = [] if self.rmsprop else [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.counts = weights[0].new_zeros(len(rates), len(weights), dtype=torch.float32)
        self.rates = list(rates)
        self.keep(range(len(rates)), weights)
        self.restart()

    def restart(self) -> None:
        self.counts.fill_(1e6 if self.rmsprop else 0)
        for average in self.means + self.squares:
            average.zero_()

    def keep(self, places: Sequence[int], weights: Sequence[Tensor]) -> None:
        """Go on with these runs only, whose weights these are."""
        self.rates = [self.rates[place] for place in places]
        self.means = [mean[list(places)] for mean in self.means]
        self.squares = [square[list(places)] for square in self.squares]
        self.counts = self.counts[0].repeat(len(places), 1)
        rates = [(rate, len([*runs])) for rate, runs in groupby(self.rates)]
        self.sizes = [size for _, size in rates]
        state = map(self._by_rate, (weights, self.means, self.squares))
        self.groups = list(zip(rates, map(list, self.counts), *state, strict=False))

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """It may overwrite the gradients, which must be contiguous."""
        beta1, beta2 = (0.0, 0.99) if self.rmsprop else (0.9, self.update.square_decay)
        for group, slopes in zip(self.groups, self._by_rate(gradients), strict=True):
            (rate, _), counts, weights, means, squares = group
            adam(
                weights, slopes, means or slopes, squares, [], counts, fused=True, lr=rate,
                beta1=beta1, beta2=beta2, eps=1e-8, weight_decay=self.update.weight_decay,
                amsgrad=False, maximize=False, decoupled_weight_decay=self.update.kind == "adamw",
            )  # fmt: skip

    def _by_rate(self, tensors: Sequence[Tensor]) -> list[list[Tensor]]:
        if len(self.sizes) == 1:
            return [list(tensors)]
        parts = [tensor.split_with_sizes(self.sizes) for tensor in tensors]
        return [[part[group] for part in parts] for group in range(len(self.sizes))]
