"""The attack: several searches of a region, of which each row keeps the worst point."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cari_lib.attacks import REACH, ascend
from cari_lib.robustness.region import Region

BLOCK_ROWS, BLOCK_NUMBERS = 512, 2**20
BLOCK_POINTS = 2048  # categories' values are tried in batches of about this many rows
GUESSES = 8  # random points, which need no gradient

Logits = Callable[[Tensor], Tensor]  # from points of a region, rows x units


class Found(NamedTuple):
    """Each row's worst point, and the signs that its gradient misled the first search."""

    move: Tensor
    choice: Tensor
    logits: Tensor
    flat: Tensor  # the gradient was zero, and the row still stands
    guessed: Tensor  # a random point broke it
    restarted: Tensor  # only a restart broke it


def margin(logits: Tensor, y: Tensor) -> Tensor:
    """The true class's logit less the best rival's. Classes are the last axis."""
    return -_rivals(logits, y).amax(dim=-1)


def _rivals(logits: Tensor, y: Tensor) -> Tensor:
    label = y[:, None].expand(*logits.shape[:-1], 1)
    return (logits - logits.gather(-1, label)).scatter(-1, label, -torch.inf)


@torch.no_grad()
def search(network: Logits, region: Region, y: Tensor, steps: int, restarts: int) -> Found:
    blocks = region.blocks(min(BLOCK_ROWS, max(BLOCK_NUMBERS // region.start.shape[1], 1)))
    found = [_Search(network, block, y[rows]).run(steps, restarts) for rows, block in blocks]
    return Found(*map(torch.cat, zip(*found, strict=True)))


class _Search:
    def __init__(self, network: Logits, region: Region, y: Tensor) -> None:
        self.network, self.region, self.y = network, region, y
        self.move = region.start.new_zeros(len(y), len(region.push))
        self.choice = y.new_full((len(y), len(region.categories)), -1)
        self.clean = network(region.start)
        self.margin = margin(self.clean, y)

    def run(self, steps: int, restarts: int) -> Found:
        self.change_categories()
        if not self.region.moves:
            return Found(
                self.move,
                self.choice,
                self.logits(self.move),
                *self.y.new_zeros(3, len(self.y), dtype=torch.bool),
            )
        # All rows share their random draws, so no row's result depends on its neighbours.
        generator = torch.Generator().manual_seed(0)

        def random_edge() -> Tensor:
            direction = torch.randn(self.move.shape[1], generator=generator).to(self.move)
            return self.region.furthest(direction.expand_as(self.move))

        flat = self.climb(torch.zeros_like(self.move), steps)
        stood = self.margin > 0
        for _ in range(GUESSES):
            self.keep_worse(move := random_edge(), self.logits(move))
        guessed = stood & (self.margin <= 0)
        # The strongest rival need not be the nearest, so restarts aim at each in turn.
        ranked = _rivals(self.clean, self.y).argsort(dim=1, descending=True)[:, :-1]
        for restart in range(restarts):
            start = random_edge() * torch.rand((), generator=generator).item()
            self.climb(start, steps, ranked[:, restart % ranked.shape[1]])
        stands = self.margin > 0
        signs = flat & stands, guessed, stood & ~stands & ~guessed
        return Found(self.move, self.choice, self.logits(self.move), *signs)

    def logits(self, move: Tensor) -> Tensor:
        return self.network(self.region.at(move, self.choice))

    def keep_worse(self, move: Tensor, logits: Tensor) -> None:
        found = margin(logits, self.y)
        self.move = torch.where((found < self.margin)[:, None], move, self.move)
        self.margin = torch.minimum(found, self.margin)

    def climb(self, move: Tensor, steps: int, rival: Tensor | None = None) -> Tensor:
        """PGD on the log-odds of error, which unlike the loss do not flatten as the softmax
        saturates. Returns the rows whose last gradient was zero."""
        region, gradient = self.region, move

        @torch.enable_grad()
        def slope(move: Tensor) -> Tensor:
            nonlocal gradient
            logits = self.logits(move.requires_grad_())
            rivals = _rivals(logits, self.y)
            odds = rivals.logsumexp(dim=1) if rival is None else rivals.gather(1, rival[:, None])
            # A model may cut the gradient off, which is then a sign of masking like any other.
            (gradient,) = torch.autograd.grad(odds.sum() + 0 * move.sum(), move)
            self.keep_worse(move.detach(), logits.detach())
            return gradient

        move = ascend(slope, move, region.project, region.norm, REACH * region.beta / steps, steps)
        for last in (move, region.furthest(gradient)):  # the second is exact on a linear model
            self.keep_worse(last, self.logits(last))
        self.change_categories()
        return ~gradient.any(dim=1)

    def change_categories(self) -> None:
        """Try every single change and make the worst, as often as changes are allowed."""
        region, columns = self.region, torch.arange(self.choice.shape[1], device=self.y.device)
        size = max(BLOCK_POINTS // len(self.y), 1)
        for _ in range(region.changes):
            before = self.choice
            for column, category in enumerate(region.categories):
                others = before.masked_fill(columns == column, -1)
                allowed = (others >= 0).sum(dim=1) < region.changes
                without = region.at(self.move, others) - category.present
                logits = [
                    self.network((without + options[:, None]).flatten(0, 1))
                    for options in category.options.split(size)
                ]
                found, value = margin(
                    torch.cat(logits).unflatten(0, (-1, len(self.y))), self.y
                ).min(dim=0)
                worse = allowed & (found < self.margin - 1e-12)  # a row's own value is no change
                changed = torch.where(columns == column, value[:, None], before)
                self.choice = torch.where(worse[:, None], changed, self.choice)
                self.margin = torch.where(worse, found, self.margin)
