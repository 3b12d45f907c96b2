"""The one training loop, with early stopping on validation data. It never reads a test split."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

import torch
from tqdm import tqdm

from cari_lib.helpers.devices import keep_freed_memory, resolve_device
from cari_lib.methods.method import Networks
from cari_lib.training.stack import Run, Stack

__all__ = ["Fit", "Run", "train"]

STACK_SIZE = 20  # on a CPU, more runs than this no longer fit the cache


@dataclass(eq=False)
class Fit:
    """What became of a run. Epochs count from 1.

    `networks` are those of `best_epoch`, or None if the run failed. `history` has each epoch's
    mean loss, the loss's terms and "validation_score". `seconds` is the run's share of its stack's.
    For a method with `keep_last`, the best epoch is the last.
    """

    run: Run
    networks: Networks | None = None
    failure: str | None = None
    epochs: int = 0
    best_epoch: int = 0
    history: dict[str, list[float]] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def finished(self) -> bool:
        method, waited = self.run.method, self.epochs - self.best_epoch
        return bool(self.failure) or self.epochs >= method.max_epochs or waited >= method.patience

    def require_networks(self) -> Networks:
        if self.networks is None:
            raise ValueError(f"this run failed, and has no model: {self.failure}")
        return self.networks

    def add_epoch(self, values: dict[str, float]) -> None:
        best = max(self.history.get("validation_score", []), default=-math.inf)
        self.epochs += 1
        for name, value in values.items():
            self.history.setdefault(name, []).append(value)
        if broken := [name for name, value in values.items() if not math.isfinite(value)]:
            self.failure = f"{broken[0]} was not finite in epoch {self.epochs}"
        elif values["validation_score"] > best or self.run.method.keep_last:
            self.best_epoch = self.epochs


def train(
    runs: Sequence[Run], *, device: str | torch.device = "auto", progress: bool = True
) -> list[Fit]:
    """Train any runs, as stacks where their shapes allow. The fits come in the runs' order."""
    device = resolve_device(device)
    fits: dict[Run, Fit] = {}
    with tqdm(total=len(runs), unit="run", disable=not progress) as bar:
        for stack in plan_stacks(runs):
            for fit in train_stack(stack, device, lambda fit, _: bar.update(0)):
                fits[fit.run] = fit
                bar.update()
    return [fits[run] for run in runs]


class _Stackable(Protocol):
    @property
    def method(self) -> Any: ...

    def stack_key(self) -> tuple[object, ...]: ...


Item = TypeVar("Item", bound=_Stackable)


def plan_stacks(runs: Sequence[Item]) -> list[list[Item]]:
    groups: dict[object, list[Item]] = {}
    for run in runs:
        groups.setdefault(run.stack_key(), []).append(run)
    stacks = []
    for group in groups.values():
        size = group[0].method.stack_size or STACK_SIZE
        stacks += [group[first : first + size] for first in range(0, len(group), size)]
    return stacks


def train_stack(
    runs: Sequence[Run],
    device: torch.device,
    watch: Callable[[Fit, Callable[[], Networks]], object] = lambda fit, networks: None,
) -> Iterator[Fit]:
    """Yield each run as it finishes; the others go on without it.

    `watch` is told of each run after each epoch, and can ask for a copy of its present networks.
    """
    keep_freed_memory()
    stack, fits = Stack(runs, device), [Fit(run) for run in runs]
    while True:
        started = time.perf_counter()
        measures = {**stack.train_epoch(), "validation_score": stack.validation_score()}
        by_run = torch.stack(list(measures.values()), dim=1).tolist()  # the epoch's one wait
        for fit, values in zip(fits, by_run, strict=True):
            fit.add_epoch(dict(zip(measures, values, strict=True)))
            fit.seconds += (time.perf_counter() - started) / len(fits)
        stack.remember([fit.best_epoch == fit.epochs for fit in fits])
        for place, fit in enumerate(fits):
            if not fit.failure:
                watch(fit, partial(stack.extract, place, best=False))
            if fit.finished:
                fit.networks = None if fit.failure else stack.extract(place)
                yield fit
        going_on = [place for place, fit in enumerate(fits) if not fit.finished]
        if not going_on:
            return
        if len(going_on) < len(fits):
            stack.keep(going_on)
            fits = [fits[place] for place in going_on]
