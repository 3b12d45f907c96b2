"""The runs that an estimator trains, the rows that each holds out, and their steps."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from cari_lib.datasets.dataset import Rows, Schema
from cari_lib.methods.cari import Base, CaRINetworks
from cari_lib.methods.ce import CE, Classifier
from cari_lib.methods.method import Batch, Method, Networks
from cari_lib.tabular.estimators.embedded import Embedded
from cari_lib.tabular.estimators.network import Network
from cari_lib.tabular.estimators.schedule import Schedule
from cari_lib.tabular.estimators.screening import MOST_ROWS, Curves, screen
from cari_lib.tabular.estimators.updates import AveragedAdamW, shrink_columns

FOLDS, MOST_ROWS_FOR_FOLDS, MOST_HELD_OUT = 5, 2000, 10_000
Inputs = tuple[np.ndarray, np.ndarray]  # features and ids


def plan_folds(labels: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    """The rows that each run holds out, stratified by class. The first run is the one kept.

    A small table cannot spare rows. Its first run has them all, and cross-validated companions
    tell it when to stop. The only row of a class is never held out.
    """
    order = generator.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    order = order[np.bincount(labels)[labels[order]] > 1]
    if len(labels) > MOST_ROWS_FOR_FOLDS:
        return [order[:: max(10, math.ceil(len(order) / MOST_HELD_OUT))]]
    return [order[:0], *(order[fold::FOLDS] for fold in range(min(FOLDS, len(order))))]


class FoldStack:
    """A stack of runs on one copy of the rows, each leaving out its own fold."""

    def __init__(
        self,
        method: Base | CE,
        rows: Rows,
        schema: Schema,
        schedule: Schedule,
        seed: int,
        device: torch.device,
        unlabelled: Inputs | None,
    ) -> None:
        self.rows, self.unlabelled, self.device, self.steps = rows, unlabelled, device, 0
        self.generator = generator = np.random.default_rng(seed)
        self.batch_size = size = schedule.rows_per_step(len(rows))
        self.folds, everything = plan_folds(rows.labels, generator), np.arange(len(rows))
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
        self.networks, self.inner = _build(method, schema, gains, len(self.folds), first_weights)
        self.networks.to(device, torch.float32)
        self.optimiser = AveragedAdamW(self.networks, method.learning_rate, schedule.weight_decay)
        self.feature_weights = self.inner.trunk.weight[..., : schema.features]
        # A column of pure noise has a mean gradient of about sqrt(size / rows) of a batch's.
        self.shrinkage = method.learning_rate * schedule.sparsity * math.sqrt(size / len(rows))

    @torch.inference_mode()
    def train(self, steps: int) -> None:
        for _ in range(steps):
            batch = self._next_batch()
            shape = 1, self.networks.noise_size, batch.features.shape[2]
            noise = batch.features.new_empty(shape).normal_(generator=self.noise)
            self.networks.set_gradients(batch, noise.expand(len(self.folds), -1, -1))
            self.optimiser.step()
            if self.shrinkage:
                shrink_columns(self.feature_weights, self.shrinkage)
            self.steps += 1

    @torch.inference_mode()
    def held_out_logits(self) -> tuple[Tensor, Tensor]:
        """Each held-out row's logits, from the run that never saw it, and its label."""
        longest = max(map(len, self.folds))
        padded = np.stack([np.resize(fold, longest) for fold in self.folds])
        parts = []
        for block in np.array_split(padded, math.ceil(longest / 1024), axis=1):
            features, ids = self._tensors(self.rows.features[block], self.rows.ids[block])
            parts.append(self.networks.head(self.networks.represent(features, ids)))
        by_run = zip(torch.cat(parts, dim=2).cpu(), self.folds, strict=True)
        logits = torch.cat([run[:, : len(fold)].T for run, fold in by_run])
        return logits, torch.as_tensor(self.rows.labels[np.concatenate(self.folds)]).long()

    def first_network(self) -> Network:
        return Network.of(self.inner, self.curves, getattr(self.networks, "embedding", None))

    def _next_batch(self) -> Batch:
        chosen = np.stack([next(stream) for stream in self.streams])
        features, ids = self.rows.features[chosen], self.rows.ids[chosen]
        for column, chances in enumerate(self.hiding):
            ids[..., column] *= self.generator.random(chosen.shape) > chances[ids[..., column]]
        if self.unlabelled is not None:
            partners = np.broadcast_to(next(self.partners), chosen.shape)
            features = np.concatenate([features, self.unlabelled[0][partners]], axis=1)
            ids = np.concatenate([ids, self.unlabelled[1][partners]], axis=1)
        labels = torch.as_tensor(self.rows.labels[chosen], device=self.device).long()
        return Batch(*self._tensors(features, ids), labels)

    def _tensors(self, features: np.ndarray, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        features = self.curves.append_to(features)
        return (
            torch.as_tensor(features, dtype=torch.float32, device=self.device).mT,
            torch.as_tensor(ids, dtype=torch.int64, device=self.device).mT,
        )


def _build(
    method: Base | CE, schema: Schema, gains: np.ndarray, runs: int, seed: int
) -> tuple[Networks, CaRINetworks | Classifier]:
    """The networks to train, and the method's own among them. All runs start alike."""
    generators = [torch.Generator().manual_seed(seed) for _ in range(runs)]
    if isinstance(method, CE) and schema.id_counts:
        networks: Networks = Embedded([method] * runs, schema, generators)
    else:
        networks = cast(Method, method).build([method] * runs, schema, generators)
    inner = cast(CaRINetworks | Classifier, getattr(networks, "inner", networks))
    inner.trunk.weight[..., : len(gains)] *= torch.as_tensor(gains)
    if isinstance(inner, CaRINetworks) and inner.sampled:
        inner.log_std.bias.sub_(2)  # a code that starts as mostly noise is slow to learn
    return networks, inner


def _cycle(pool: np.ndarray, size: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Full batches for ever, from one shuffle of the pool after another."""
    waiting = pool[:0]
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, generator.permutation(pool)])
        yield waiting[:size]
        waiting = waiting[size:]
