"""The settings of the estimators' training that belong to no method."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from cari_lib.helpers.checks import check_count, check_number


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """These replace a method's own epochs, patience, batch size and optimiser."""

    max_steps: int = 4000
    batch_size: int | None = None
    weight_decay: float = 0.05
    sparsity: float = 0.5

    def __post_init__(self) -> None:
        check_count("max_steps", self.max_steps)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        check_number("weight_decay", self.weight_decay)
        check_number("sparsity", self.sparsity)

    @classmethod
    def of(cls, estimator: object) -> Self:
        """From an estimator's parameters of the same names."""
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def rows_per_step(self, rows: int) -> int:
        return min(rows, self.batch_size or int(np.clip(2 ** round(math.log2(rows / 16)), 32, 512)))
