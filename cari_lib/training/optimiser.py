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
        self.rates, self.steps = list(rates), 0

    def restart(self) -> None:
        self.steps = 0
        for average in self.means + self.squares:
            average.zero_()

    def keep(self, places: Sequence[int]) -> None:
        self.means, self.squares = (
            [t[list(places)] for t in ts] for ts in (self.means, self.squares)
        )
        self.rates = [self.rates[place] for place in places]

    @torch.no_grad()
    def step(self, weights: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        """It may overwrite the gradients, which must be contiguous."""
        rates, sizes = zip(
            *((rate, len([*runs])) for rate, runs in groupby(self.rates)), strict=True
        )
        state = weights, gradients, self.means or gradients, self.squares
        groups = (zip(*(t.split(sizes) for t in tensors), strict=True) for tensors in state)
        beta1, beta2 = (0.0, 0.99) if self.rmsprop else (0.9, self.update.square_decay)
        for rate, *group in zip(rates, *groups, strict=True):
            own, slopes, means, squares = map(list, group)
            count = 1e6 if self.rmsprop else self.steps
            counts = weights[0].new_full((len(weights),), count, dtype=torch.float32).unbind()
            adam(
                own, slopes, means, squares, [], list(counts), fused=True, lr=rate, beta1=beta1,
                beta2=beta2, eps=1e-8, weight_decay=self.update.weight_decay, amsgrad=False,
                maximize=False, decoupled_weight_decay=self.update.kind == "adamw",
            )  # fmt: skip
        self.steps += 1
