"""Layers for a stack of runs: every weight and every activation has a leading axis of runs.

Activations are runs x features x rows. That is the order which `F.cross_entropy` expects, and it
keeps the long axis innermost, so that a sum over two classes is as fast as one over many.

CaRI's layers have their `backward` by hand. At its sizes autograd's bookkeeping and its copies cost
a good part of a step. A `backward` overwrites its layer's `.grad`; it does not add to it.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

LOG2_E = math.log2(math.e)  # on CPUs, exp2 is twice as fast as exp and four times as fast as ELU


class Linear(nn.Module):
    """One `nn.Linear` for each generator, initialised in the same way from that generator alone."""

    def __init__(self, inputs: int, outputs: int, generators: Sequence[Generator]) -> None:
        super().__init__()

        def uniform(*shape: int) -> nn.Parameter:
            draws = torch.stack([torch.rand(shape, generator=run) for run in generators])
            return nn.Parameter((2 * draws - 1) / math.sqrt(inputs), requires_grad=False)

        self.weight, self.bias = uniform(outputs, inputs), uniform(outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, x)

    def backward(self, x: Tensor, d_output: Tensor) -> None:
        assert self.weight.grad is not None
        if x.shape[1] % 16:  # MKL takes twice as long over a product of ragged width
            self.weight.grad.mT.copy_(torch.bmm(x, d_output.mT))
        else:
            torch.bmm(d_output, x.mT, out=self.weight.grad)
        torch.sum(d_output, dim=2, keepdim=True, out=self.bias.grad)

    def pull(self, d_output: Tensor, add_to: Tensor | None = None) -> Tensor:
        """The gradient at the input, added in place to `add_to` if that is given."""
        if add_to is None:
            return torch.bmm(self.weight.mT, d_output)
        return add_to.baddbmm_(self.weight.mT, d_output)


class Embedding(nn.Module):
    """One table for each run, in which every id column has its own range."""

    starts: Tensor

    def __init__(self, counts: Sequence[int], size: int, generators: Sequence[Generator]) -> None:
        super().__init__()
        tables = torch.stack([torch.randn(sum(counts), size, generator=run) for run in generators])
        # At PyTorch's unit scale, a rare id would keep its random vector through all of training.
        self.weight = nn.Parameter(0.1 * tables, requires_grad=False)
        starts = torch.tensor([0, *counts[:-1]]).cumsum(0)
        self.register_buffer("starts", starts.repeat(len(generators), 1, 1))

    def forward(self, ids: Tensor) -> Tensor:
        runs, _, rows = ids.shape
        vectors = self.weight.flatten(0, 1).index_select(0, self._positions(ids))
        return vectors.view(runs, rows, -1).mT

    def backward(self, ids: Tensor, d_output: Tensor) -> None:
        assert self.weight.grad is not None
        d_vectors = d_output.mT.reshape(-1, self.weight.shape[2])
        # Unlike index_add_, this adds in a fixed order on a GPU too, so a seed repeats.
        self.weight.grad.zero_().flatten(0, 1).index_put_(
            (self._positions(ids),), d_vectors, accumulate=True
        )

    def _positions(self, ids: Tensor) -> Tensor:
        runs, length, _ = self.weight.shape
        tables = length * torch.arange(runs, device=ids.device).view(-1, 1, 1)
        return (ids.mT + self.starts + tables).flatten()


class TwoLayers(nn.Module):
    """Linear, ELU, linear."""

    def __init__(
        self, inputs: int, hidden: int, outputs: int, generators: Sequence[Generator]
    ) -> None:
        super().__init__()
        self.first = Linear(inputs, hidden, generators)
        self.second = Linear(hidden, outputs, generators)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(elu_(self.first(x)))

    def backward(self, x: Tensor, hidden: Tensor, d_output: Tensor) -> Tensor:
        """Set both layers' gradients, and return the one at the first layer's output."""
        self.second.backward(hidden, d_output)
        d_first = through_elu_(self.second.pull(d_output), hidden)
        self.first.backward(x, d_first)
        return d_first


class BatchNorm(nn.Module):
    """`nn.BatchNorm1d` as it trains, for autograd. Each `rows` rows are a batch of their own."""

    def __init__(self, size: int, runs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(runs, size, 1), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(runs, size, 1), requires_grad=False)

    def forward(self, x: Tensor, rows: int) -> Tensor:
        standardised = F.layer_norm(x.unflatten(2, (-1, rows)), (rows,)).flatten(2)
        return torch.addcmul(self.bias, self.weight, standardised)


def elu_(x: Tensor) -> Tensor:
    """`F.elu_`, in half the time."""
    return torch.maximum(x, x.clamp_max(0).mul_(LOG2_E).exp2_().sub_(1), out=x)


def through_elu_(gradient: Tensor, output: Tensor) -> Tensor:
    """Multiply by ELU's slope, in place. The slope is min(output + 1, 1)."""
    backward = torch.ops.aten.elu_backward.grad_input
    return backward(gradient, 1, 1, 1, True, output, grad_input=gradient)
