"""The runs that an estimator trains, the rows that each holds out, and their steps."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cari_lib.datasets.dataset import Rows, Schema
from cari_lib.helpers.devices import seeded
from cari_lib.methods import Method, Model, PlainCaRI
from cari_lib.methods.method import Update
from cari_lib.tabular.estimators.network import Network
from cari_lib.tabular.estimators.schedule import Schedule
from cari_lib.tabular.estimators.screening import MOST_ROWS, Curves, screen
from cari_lib.tabular.splits import split_rows
from cari_lib.training.batches import Tensors
from cari_lib.training.stack import OneByOne, make_stack

FOLDS, MOST_ROWS_FOR_FOLDS, MOST_HELD_OUT = 5, 2000, 10_000
Inputs = tuple[np.ndarray, np.ndarray]  # features and ids


def plan_folds(
    labels: np.ndarray, generator: np.random.Generator, groups: np.ndarray | None = None
) -> list[np.ndarray]:
    """The rows that each run holds out, stratified by class. The first run is the one kept.

    A small table cannot spare rows. Its first run has them all, and cross-validated companions
    tell it when to stop. The only row or group of a class is never held out.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    members, classes = np.divmod(np.unique(groups * len(labels) + labels), len(labels))
    spare = np.flatnonzero(~np.isin(groups, members[np.bincount(classes)[classes] == 1]))
    seed = int(generator.integers(2**32))
    large = len(labels) > MOST_ROWS_FOR_FOLDS
    count = max(10, math.ceil(len(spare) / MOST_HELD_OUT)) if large else min(FOLDS, len(spare))
    parts = split_rows(labels[spare], count, seed, groups=groups[spare]) if len(spare) else []
    folds = [spare[places] for places in parts]
    return folds[:1] if large and folds else [spare[:0], *folds]


class FoldStack:
    """A stack of runs on one copy of the rows, each leaving out its own fold."""

    def __init__(
        self,
        method: Method,
        rows: Rows,
        schema: Schema,
        schedule: Schedule,
        seed: int,
        device: torch.device,
        unlabelled: Inputs | None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.rows, self.unlabelled, self.device = rows, unlabelled, device
        self.generator = generator = np.random.default_rng(seed)
        self.batch_size = size = schedule.rows_per_step(len(rows))
        self.folds, everything = plan_folds(rows.labels, generator, groups), np.arange(len(rows))
        self.streams = [_cycle(np.delete(everything, f), size, generator) for f in self.folds]
        if unlabelled is not None:
            self.partners = _cycle(np.arange(len(unlabelled[0])), size, generator)
        if not any(map(len, self.folds)):  # every class has one row
            self.folds = [everything]
        # The rarer an id, the more often it is shown as unknown, which trains that vector too.
        counts = zip(rows.ids.T, schema.id_counts, strict=True)
        self.hiding = [2 / (2 + np.bincount(ids, minlength=count)) for ids, count in counts]

        self.curves, gains = Curves.none(), np.ones(schema.features)
        if len(rows) > MOST_ROWS_FOR_FOLDS and schema.features:
            sample = generator.permutation(np.delete(everything, self.folds[0]))[:MOST_ROWS]
            self.curves, gains = screen(rows.features[sample], rows.labels[sample])
        schema = replace(schema, features=len(gains))

        first_weights, noise = generator.integers(2**63, size=2).tolist()
        self.noise = torch.Generator(device).manual_seed(noise)
        models = [_build(method, schema, gains, first_weights).to(device) for _ in self.folds]
        self.noise_size, self.features = models[0].noise_size, schema.features
        update = Update("adamw", schedule.weight_decay, square_decay=0.99)
        stack = make_stack(models, update, self._next_batch()) if len(models) > 1 else None
        self.stack = stack or OneByOne(models, update, first_weights)
        self.averages = [weight.detach().clone() for weight in self.stack.weights]
        # A column of pure noise has a mean gradient of about sqrt(size / rows) of a batch's.
        self.shrinkage = method.learning_rate * schedule.sparsity * math.sqrt(size / len(rows))

    def batches(self, steps: int) -> Iterator[Tensors]:
        """What follows each `yield` happens after the step on that batch."""
        for _ in range(steps):
            yield self._next_batch()
            # An average of the last tenth of the steps does what a falling learning rate would,
            # without knowing when training will stop.
            for average, weight in zip(self.averages, self.stack.weights, strict=True):
                average.lerp_(weight.detach(), 10 / (9 + self.stack.steps))
            for weight in self.stack.views("trunk.weight") if self.shrinkage else ():
                shrink_columns(weight[..., : self.features], self.shrinkage)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """The models hold the averaged weights meanwhile."""
        weights = [weight.detach() for weight in self.stack.weights]
        present = [weight.clone() for weight in weights]
        for weight, average in zip(weights, self.averages, strict=True):
            weight.copy_(average)
        yield
        for weight, values in zip(weights, present, strict=True):
            weight.copy_(values)

    def held_out_logits(self) -> tuple[Tensor, Tensor]:
        """Each held-out row's logits, from the run that never saw it, and its label."""
        longest = max(map(len, self.folds))
        padded = np.stack([np.resize(fold, longest) for fold in self.folds])
        blocks = map(self._take, np.array_split(padded, math.ceil(longest / 1024), axis=1))
        parts = [self.stack.predict(lambda model, b: (model(b.x, b.ids),), b)[0] for b in blocks]
        by_run = zip(torch.cat(parts, dim=1).cpu(), self.folds, strict=True)
        logits = torch.cat([run[: len(fold)] for run, fold in by_run])
        return logits, torch.as_tensor(self.rows.labels[np.concatenate(self.folds)]).long()

    def first_network(self) -> Network:
        return Network.of(self.stack.models[0], self.curves)

    def _next_batch(self) -> Tensors:
        chosen = np.stack([next(stream) for stream in self.streams])
        batch = self._take(chosen, hide=True)
        if self.unlabelled is not None:
            partners = np.broadcast_to(next(self.partners), chosen.shape)
            features, ids = (part[partners] for part in self.unlabelled)
            batch |= self._tensors(features, ids, "target", "target_ids")
        if self.noise_size:
            shape = self.batch_size * (1 + ("target" in batch)), self.noise_size
            noise = batch["x"].new_empty(shape).normal_(generator=self.noise)
            batch["noise"] = noise.expand(len(chosen), -1, -1)
        return batch

    def _take(self, chosen: np.ndarray, hide: bool = False) -> Tensors:
        ids = self.rows.ids[chosen]
        for column, chances in enumerate(self.hiding if hide else ()):
            ids[..., column] *= self.generator.random(chosen.shape) > chances[ids[..., column]]
        labels = torch.as_tensor(self.rows.labels[chosen], device=self.device).long()
        return self._tensors(self.rows.features[chosen], ids, "x", "ids") | {"y": labels}

    def _tensors(self, features: np.ndarray, ids: np.ndarray, *names: str) -> Tensors:
        x = torch.as_tensor(self.curves.append_to(features), dtype=torch.float32)
        tensors = [x, torch.as_tensor(ids, dtype=torch.int64)][: 1 + bool(ids.size)]
        return {name: part.to(self.device) for name, part in zip(names, tensors, strict=False)}


def shrink_columns(weight: Tensor, amount: float) -> None:
    """The group lasso's step: lower the root mean square of each input's weights by `amount`."""
    sizes = weight.square().mean(dim=-2, keepdim=True).sqrt_()
    weight.mul_(1 - amount / sizes.clamp_min_(amount))


@torch.no_grad()
def _build(method: Method, schema: Schema, gains: np.ndarray, seed: int) -> Model:
    """All runs start alike."""
    with seeded(seed):
        model = method.model(method, schema).float()
    if type(model.backbone) is not torch.nn.Flatten:
        raise ValueError(
            f"an estimator takes no backbone; use `train` or `make_report` for {method.name}"
        )
    model.get_parameter("trunk.weight")[:, : len(gains)] *= torch.as_tensor(gains)
    if isinstance(model, PlainCaRI) and model.sampled:
        model.log_std.bias.sub_(2)  # a code that starts as mostly noise is slow to learn
    return model


def _cycle(pool: np.ndarray, size: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Full batches for ever, from one shuffle of the pool after another."""
    waiting = pool[:0]
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, generator.permutation(pool)])
        yield waiting[:size]
        waiting = waiting[size:]
