"""The state of runs that train together, and one epoch of their training.

Nothing here moves data to the host. Runs meet only as slices of batched operations, and each seed
has its own random streams, so a run does not depend on its neighbours.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cari_lib.datasets.dataset import AdaptationDataset, Dataset, Rows
from cari_lib.helpers.checks import check_count
from cari_lib.methods.method import Batch, Method, Networks
from cari_lib.training.metrics import auc

__all__ = ["Run"]


@dataclass(frozen=True, eq=False)
class Run:
    """A method on a data set. The seed draws the first weights, the order of rows and the noise."""

    method: Method
    data: Dataset
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", check_count("seed", self.seed, low=0))
        if self.method.adapts and not isinstance(self.data, AdaptationDataset):
            raise ValueError(
                f"{self.method.name} adapts to unlabelled target rows, and {self.data.name} came "
                "without any: load it with the option `target`, or make an AdaptationDataset"
            )

    def stack_key(self) -> tuple[object, ...]:
        data, usable = self.data, self.method.usable
        sizes = len(usable(data.train)), len(usable(data.validation)), len(_target(data))
        return self.method.stack_key(), data.schema, *sizes


def _target(data: Dataset) -> np.ndarray:
    return data.target if isinstance(data, AdaptationDataset) else np.empty(0)


def _generator(seed: int, purpose: int, device: torch.device | str) -> torch.Generator:
    state = np.random.SeedSequence([seed, purpose]).generate_state(1)
    return torch.Generator("cpu" if str(device) == "meta" else device).manual_seed(int(state[0]))


class Stack:
    """Runs with one `stack_key`: their networks, optimiser, data and random streams."""

    def __init__(self, runs: Sequence[Run], device: torch.device) -> None:
        self.runs, self.device, self.shared = list(runs), device, runs[0].method
        methods = [run.method for run in runs]
        # Weights are drawn on the CPU, so that a seed starts alike on every device.
        generators = [_generator(run.seed, 0, "cpu") for run in runs]
        self.networks = self.shared.build(methods, runs[0].data.schema, generators)
        self.networks.prepare([run.data.train for run in runs])
        self.networks.to(device)
        rates = torch.tensor([method.learning_rate for method in methods], device=device)
        self.optimiser = self.shared.make_optimiser(self.networks, rates)
        self.best_weights = self.optimiser.weights.clone()
        self.streams = {run.seed: _generator(run.seed, 1, device) for run in runs}
        self.datasets = list(dict.fromkeys(run.data for run in runs))
        self.train = self._load([data.train for data in self.datasets])
        self.validation = self._load([data.validation for data in self.datasets])
        if self.shared.adapts:
            targets = np.stack([_target(data) for data in self.datasets])
            self.target = torch.tensor(targets).to(self.train.features)
        self._index_runs()

    def _load(self, splits: Sequence[Rows]) -> Batch:
        splits = [self.shared.usable(rows) for rows in splits]
        source = Batch.of(splits, self.device)
        for name, dtype in self._extras.items():
            values = np.stack([rows.extras.get(name, np.zeros(len(rows))) for rows in splits])
            setattr(source, name, torch.tensor(values, dtype=dtype).to(self.device))
        return source

    @property
    def _extras(self) -> dict[str, torch.dtype]:
        extras = {"environment": torch.int64, "randomized": torch.bool}
        return extras if self.shared.reads_environment else {}

    def _index_runs(self) -> None:
        seeds = list(dict.fromkeys(run.seed for run in self.runs))
        self.streams = {seed: self.streams[seed] for seed in seeds}
        places = [(seeds.index(run.seed), self.datasets.index(run.data)) for run in self.runs]
        self.stream_of_run, self.data_of_run = torch.tensor(places, device=self.device).T

    def _take(self, source: Batch, rows: Tensor, partners: Tensor | None = None) -> Batch:
        """The given rows, runs x rows, of each run's own data. `partners` are target rows."""
        positions = (rows + source.labels.shape[1] * self.data_of_run[:, None]).flatten()
        features, ids, labels = (
            part.flatten(0, 1).index_select(0, positions).unflatten(0, rows.shape)
            for part in (source.features.mT, source.ids.mT, source.labels)
        )
        if partners is not None:
            target = self.target[self.data_of_run[:, None], partners]
            features = torch.cat([features, target], dim=1)
        batch = Batch(features.mT, ids.mT, labels)
        for name in self._extras:
            setattr(batch, name, getattr(source, name)[self.data_of_run[:, None], rows])
        return batch

    def _shuffle(self, size: int) -> Tensor:
        orders = [
            torch.randperm(size, generator=s, device=self.device) for s in self.streams.values()
        ]
        return torch.stack(orders)[self.stream_of_run]

    def _batches(self) -> Iterator[Batch]:
        size, batch_size = self.train.labels.shape[1], self.shared.batch_size
        order, partners = self._shuffle(size), None
        if self.shared.adapts:  # target rows are shuffled anew whenever they run out
            targets = self.target.shape[1]
            partners = torch.cat([self._shuffle(targets) for _ in range(0, size, targets)], dim=1)
        for first in range(0, size, batch_size)[: self.shared.steps_per_epoch]:
            span = slice(first, min(first + batch_size, size))
            beside = None if partners is None else partners[:, span]
            yield self._take(self.train, order[:, span], beside)

    def _draw_noise(self, rows: int) -> Tensor:
        noise = self.train.features.new_empty(len(self.streams), self.networks.noise_size, rows)
        for draws, stream in zip(noise, self.streams.values(), strict=True):
            draws.normal_(generator=stream)
        return noise if len(noise) == len(self.runs) else noise.index_select(0, self.stream_of_run)

    @torch.inference_mode()
    def train_epoch(self) -> dict[str, Tensor]:
        """One pass over the shuffled rows. Returns the mean of each term, for each run."""
        totals, steps = self.train.features.new_zeros(()), 0
        for batch in self._batches():
            terms = self.networks.set_gradients(batch, self._draw_noise(batch.features.shape[2]))
            self.optimiser.step()
            totals, steps = totals + torch.stack(list(terms.values())), steps + 1
        return dict(zip(terms, totals / steps, strict=True))

    @torch.inference_mode()
    def validation_score(self) -> Tensor:
        rows = torch.arange(self.validation.labels.shape[1], device=self.device)
        blocks = rows.expand(len(self.runs), -1).split(max(self.shared.batch_size, 256), dim=1)
        logits, labels = [], []
        for block in blocks:
            batch = self._take(self.validation, block)
            logits.append(self.networks.validation_logits(batch))
            labels.append(self.networks.validation_labels(batch))
        y = torch.cat(labels, dim=1)
        areas = [auc(torch.cat(parts, dim=2), y) for parts in zip(*logits, strict=True)]
        return torch.stack(areas).mean(dim=0)

    def remember(self, improved: Sequence[bool]) -> None:
        """Keep the present weights as the best ones, for the runs that have improved."""
        chosen = self.optimiser.spread(torch.tensor(improved, device=self.device))
        torch.where(chosen, self.optimiser.weights, self.best_weights, out=self.best_weights)

    def extract(self, place: int, best: bool = True) -> Networks:
        """A copy of one run's networks, at its best or its present weights."""
        flat = self.best_weights if best else self.optimiser.weights
        weights = zip(self.optimiser.parameters, self.optimiser.unflatten(flat), strict=True)
        slices = {id(buffer): buffer[place : place + 1] for buffer in self.networks.buffers()}
        for parameter, values in weights:
            slices[id(parameter)] = torch.nn.Parameter(values[place : place + 1].clone(), False)
        return copy.deepcopy(self.networks, memo=slices)

    def keep(self, places: Sequence[int]) -> None:
        """Go on with these runs only."""
        index = torch.tensor(places, device=self.device)
        self.best_weights = self.optimiser.select(self.best_weights, index)
        self.optimiser.keep(index)
        for module in self.networks.modules():
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, buffer[index])
        self.runs = [self.runs[place] for place in places]
        self._index_runs()
