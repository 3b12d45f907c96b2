"""Classifiers without a representation, which every table shows beside the methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cari_lib.datasets.dataset import Rows, Schema
from cari_lib.helpers.checks import check_count, check_number
from cari_lib.helpers.settings import optional

__all__ = ["Boosting", "Logistic", "Majority"]

BOOSTED_IDS = 254  # boosting tells this many of a column's commonest ids apart

Predictor = Callable[[Rows], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Baseline(ABC):
    name: ClassVar[str]
    revision: ClassVar[int] = 1
    mode: ClassVar[str] = "standard"
    stack_size: ClassVar[int] = 20

    def stack_key(self) -> tuple[object, ...]:
        return (type(self),)

    @abstractmethod
    def fit(self, rows: Rows, schema: Schema, seed: int = 0) -> Predictor:
        """A function from rows to their class probabilities, rows x classes."""


@dataclass(frozen=True, kw_only=True)
class Majority(Baseline):
    """Gives every row the classes' shares of the training rows."""

    name: ClassVar[str] = "majority"

    def fit(self, rows: Rows, schema: Schema, seed: int = 0) -> Predictor:
        shares = np.bincount(rows.labels, minlength=schema.classes) / len(rows)
        return lambda new: np.tile(shares, (len(new), 1))


@dataclass(frozen=True, kw_only=True)
class Logistic(Baseline):
    """Logistic regression on the features and one-hot ids; `c` is the inverse of its penalty."""

    name: ClassVar[str] = "logistic"
    c: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", check_number("c", self.c, above=True))

    def fit(self, rows: Rows, schema: Schema, seed: int = 0) -> Predictor:
        from scipy import sparse

        def design(rows: Rows) -> sparse.csr_array:
            columns = enumerate(schema.id_counts)
            one_hot = [sparse.eye_array(n, format="csr")[rows.ids[:, j]] for j, n in columns]
            blocks = np.array_split(rows.features, len(rows) // 4096 + 1)  # to spare memory
            features = sparse.vstack([sparse.csr_array(b, dtype=float) for b in blocks], "csr")
            return sparse.hstack([features, *one_hot], "csr")

        model = logistic_regression(self.c).fit(design(rows), rows.labels)
        return lambda new: over_all_classes(model.predict_proba(design(new)), model, schema)


@dataclass(frozen=True, kw_only=True)
class Boosting(Baseline):
    """scikit-learn's histogram gradient boosting, with ids as categories.

    It stops early, as the networks do, if it can spare the rows. Otherwise it would overfit a noisy
    label, and flatter them.
    """

    name: ClassVar[str] = "boosting"
    rounds: int = 100
    leaves: int = optional(31)  # of each tree

    def __post_init__(self) -> None:
        object.__setattr__(self, "leaves", check_count("leaves", self.leaves, low=2))

    def fit(self, rows: Rows, schema: Schema, seed: int = 0) -> Predictor:
        from sklearn.ensemble import HistGradientBoostingClassifier

        def design(rows: Rows) -> np.ndarray:
            return np.hstack([rows.features, np.where(rows.ids > BOOSTED_IDS, 0, rows.ids)])

        counts = np.bincount(rows.labels)
        held_out = min(len(rows) // 5, 10_000)
        model = HistGradientBoostingClassifier(
            max_iter=self.rounds,
            max_leaf_nodes=self.leaves,
            categorical_features=np.arange(design(rows[:1]).shape[1]) >= schema.features,
            min_samples_leaf=int(np.clip(len(rows) // 10, 1, 20)),  # 20 is too many for few rows
            early_stopping=held_out >= 20 * len(counts) and 1 not in counts,
            validation_fraction=max(held_out, 1),
            random_state=seed,
        ).fit(design(rows), rows.labels)
        return lambda new: over_all_classes(model.predict_proba(design(new)), model, schema)


def logistic_regression(c: float, **options: Any) -> Any:
    """scikit-learn's, whose `C` became `alpha = 1 / C` in 1.10. Python 3.11 stops at 1.9."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=2000, **options)
    return model.set_params(alpha=1 / c) if hasattr(model, "alpha") else model.set_params(C=c)


def over_all_classes(probabilities: np.ndarray, model: Any, schema: Schema) -> np.ndarray:
    """scikit-learn has no column for a class that the training rows lack. It gets zeros."""
    return probabilities @ np.eye(schema.classes)[model.classes_]
