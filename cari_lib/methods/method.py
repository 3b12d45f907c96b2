"""What the trainer asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Generator, Tensor, nn

from cari_lib.datasets.dataset import Rows, Schema
from cari_lib.helpers.checks import check_choice, check_count, check_number
from cari_lib.optimiser import StackedAdam, StackedOptimiser

__all__ = ["Method"]

EMBEDDING_SIZE = 32  # of each id's vector
BLOCK_ROWS = 2048  # a trained run takes this many rows at a time

Terms = dict[str, Tensor]  # the "loss" and its terms by name, one value a run


def input_size(schema: Schema) -> int:
    """The width of x: the features, and then a vector for each id."""
    return schema.features + EMBEDDING_SIZE * len(schema.id_counts)


class _Parts(NamedTuple):
    features: Tensor
    ids: Tensor
    labels: Tensor


class Batch(_Parts):
    """Rows for each run: features and ids are runs x columns x rows, labels runs x rows.

    For a method that adapts, `features` goes on with as many target rows, which have no labels.
    For one that `reads_environment` there are two more attributes, each runs x rows.
    """

    environment: Tensor  # all 0 if the data name none
    randomized: Tensor

    @classmethod
    def of(cls, rows: Sequence[Rows], device: torch.device | str) -> Self:
        def stack(name: str, dtype: torch.dtype) -> Tensor:
            values = [torch.tensor(getattr(part, name), dtype=dtype) for part in rows]
            return torch.stack(values).to(device)

        features, ids = stack("features", torch.get_default_dtype()), stack("ids", torch.int64)
        return cls(features.mT, ids.mT, stack("labels", torch.int64))


class Networks(nn.Module, ABC):
    """The networks of a stack of runs. Every parameter and buffer has a leading axis of runs."""

    head: nn.Module  # from the representation to logits, runs x classes x rows
    noise_size: int  # standard normal draws that the loss needs for each row

    @abstractmethod
    def set_gradients(self, batch: Batch, noise: Tensor) -> Terms:
        """Overwrite every `.grad`, and return the loss with its terms."""

    @abstractmethod
    def represent(self, features: Tensor, ids: Tensor) -> Tensor:
        """The representation that predictions are made from, without noise."""

    def validation_logits(self, batch: Batch) -> list[Tensor]:
        """One or more sets of logits, whose mean AUC is the run's validation score."""
        return [self.head(self.represent(batch.features, batch.ids))]

    def validation_labels(self, batch: Batch) -> Tensor:
        """What `validation_logits` should predict."""
        return batch.labels

    def prepare(self, training_rows: Sequence[Rows]) -> None:
        """Look at each run's training rows, once, before the first step."""

    def hold_by_run(self, runs: Sequence["Method"], names: Iterable[str]) -> None:
        """Keep each of these settings as a buffer of its name, with one value a run."""
        for name in names:
            self.register_buffer(name, torch.tensor([getattr(run, name) for run in runs]))

    def represent_rows(self, rows: Rows) -> tuple[list[Tensor], list[Tensor]]:
        """The codes and the labels of a single run's rows, in blocks."""
        batch = Batch.of([rows], next(self.parameters()).device)
        features, ids, labels = (part.split(BLOCK_ROWS, dim=-1) for part in batch)
        return list(map(self.represent, features, ids)), list(labels)


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """Settings that all methods share. Training stops after `patience` epochs without a gain."""

    name: ClassVar[str]
    revision: ClassVar[int]  # raised whenever a change moves the method's numbers
    varies_by_run: ClassVar[tuple[str, ...]] = ("learning_rate", "max_epochs", "patience")
    adapts: ClassVar[bool] = False  # whether its batches also hold unlabelled target rows
    reads_environment: ClassVar[bool] = False  # whether they have `environment` and `randomized`

    learning_rate: float = 3e-3
    batch_size: int = 256
    max_epochs: int = 100
    patience: int = 5
    steps_per_epoch: int | None = None  # cuts each epoch short; None takes all rows
    # A subclass may open this up, to train for all `max_epochs` and keep the last weights.
    keep_last: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        self._accept_numbers("learning_rate", above=True)
        self._accept_counts("batch_size", "max_epochs", "patience")
        if self.steps_per_epoch is not None:
            self._accept_counts("steps_per_epoch")
        check_choice("keep_last", self.keep_last, (True, False))

    @property
    def mode(self) -> str:
        return "standard"

    @property
    def stack_size(self) -> int | None:
        """The most runs in a stack, where that is fewer than the trainer's limit."""
        return None

    def usable(self, rows: Rows) -> Rows:
        """Those of the training or validation rows that the method is fitted and judged on."""
        return rows

    def stack_key(self) -> tuple[object, ...]:
        """Runs can share a stack if their keys are equal."""
        shared = (field.name for field in fields(self) if field.name not in self.varies_by_run)
        return type(self), *(getattr(self, name) for name in shared)

    @classmethod
    @abstractmethod
    def build(
        cls, runs: Sequence[Self], schema: Schema, generators: Sequence[Generator]
    ) -> Networks:
        """Fresh networks for runs with equal `stack_key`, each initialised from its generator."""

    def make_optimiser(self, networks: Networks, learning_rates: Tensor) -> StackedOptimiser:
        return StackedAdam(networks, learning_rates)

    def _accept(self, name: str, value: object) -> None:
        # Equal settings must be stored alike, whether they came as 1, 1.0 or a NumPy number.
        object.__setattr__(self, name, value)

    def _accept_counts(self, *names: str, **limits: Any) -> None:
        for name in names:
            self._accept(name, check_count(name, getattr(self, name), **limits))

    def _accept_numbers(self, *names: str, **limits: Any) -> None:
        for name in names:
            self._accept(name, check_number(name, getattr(self, name), **limits))
