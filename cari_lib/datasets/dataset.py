"""The form in which every data set reaches a method."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cari_lib.helpers.checks import check_count

__all__ = ["AdaptationDataset", "Dataset", "Rows", "Schema"]


@dataclass(frozen=True)
class Schema:
    """All that a method may know of a data set before it trains."""

    features: int
    id_counts: tuple[int, ...]
    classes: int


@dataclass(frozen=True, eq=False)
class Rows:
    """One split: `features` is rows x columns, `ids` rows x id columns, `labels` class numbers.

    Either kind of input may have no columns. `factors` holds the label's true parents ("pa"),
    other non-descendants ("nd") and descendants ("dc") where they are known, for scoring only.
    So is `truth`, p(y | parents), rows x classes. A method may read `environment`, which numbers
    each row's environment from 0, and `randomized`, true where the label was set at random.
    """

    features: np.ndarray
    ids: np.ndarray
    labels: np.ndarray
    factors: Mapping[str, np.ndarray] = field(default_factory=dict)
    environment: np.ndarray | None = None
    randomized: np.ndarray | None = None
    truth: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: np.ndarray | slice) -> "Rows":
        factors = {name: values[index] for name, values in self.factors.items()}
        extras = {name: values[index] for name, values in self.extras.items()}
        return Rows(self.features[index], self.ids[index], self.labels[index], factors, **extras)

    @property
    def extras(self) -> dict[str, np.ndarray]:
        """Those of `environment`, `randomized` and `truth` that are given."""
        given = {name: getattr(self, name) for name in ("environment", "randomized", "truth")}
        return {name: values for name, values in given.items() if values is not None}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training and validation rows, and the test splits by name ("iid", "ood").

    `warnings` go into the record of every run on these data.
    """

    name: str
    schema: Schema
    train: Rows
    validation: Rows
    tests: Mapping[str, Rows]
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_count(f"{self.name}: the number of classes", self.schema.classes, low=2)
        for split, rows in self.splits.items():
            if problem := _find_problem(rows, self.schema):
                raise ValueError(f"{self.name}, split {split!r}: {problem}")

    @property
    def splits(self) -> dict[str, Rows]:
        return {"train": self.train, "validation": self.validation, **self.tests}

    @cached_property
    def digest(self) -> str:
        """A fingerprint of every row of every split."""
        digest = hashlib.sha256(repr(self.schema).encode())
        for split, rows in self.splits.items():
            digest.update(f"{split} {len(rows)}".encode())
            for values in (rows.features, rows.ids, rows.labels):
                digest.update(values.astype("<f4").tobytes())
            for name, values in rows.extras.items():
                digest.update(name.encode() + values.astype("<f4").tobytes())
        return digest.hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class AdaptationDataset(Dataset):
    """Adds `target`: features from the domain to adapt to, rows x columns, with no labels."""

    target: np.ndarray = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        target, columns = self.target, self.schema.features
        if np.shape(target)[1:] != (columns,) or not len(target) or not np.isfinite(target).all():
            raise ValueError(
                f"{self.name}: target must be an array of rows of {columns} finite numbers"
            )

    @cached_property
    def digest(self) -> str:
        content = super().digest.encode() + self.target.astype("<f4").tobytes()
        return hashlib.sha256(content).hexdigest()[:12]


def _find_problem(rows: Rows, schema: Schema) -> str | None:
    shapes = rows.features.shape, rows.ids.shape, rows.labels.shape
    expected = (len(rows), schema.features), (len(rows), len(schema.id_counts)), (len(rows),)
    if shapes != expected:
        return f"features, ids and labels have shapes {shapes}, not {expected}"
    if not np.isfinite(rows.features).all():
        return "the features hold a missing or infinite value"
    if ((rows.ids < 0) | (rows.ids >= np.array(schema.id_counts))).any():
        return f"ids must count from 0 and stay below {schema.id_counts}"
    if not np.isin(rows.labels, range(schema.classes)).all():
        return f"labels must be whole numbers from 0 to {schema.classes - 1}"
    if len(np.unique(rows.labels)) < 2:
        return "it needs rows of at least two classes"
    for name, values in rows.extras.items():
        shape = (len(rows), schema.classes) if name == "truth" else (len(rows),)
        if values.shape != shape:
            return f"{name} has shape {values.shape}, not {shape}"
    environment = rows.environment
    if environment is not None and (environment.dtype.kind not in "iu" or environment.min() < 0):
        return "environment must hold whole numbers that count from 0"
    if rows.randomized is not None and rows.randomized.dtype != bool:
        return "randomized must hold True or False"
    return None
