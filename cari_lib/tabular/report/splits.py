"""The rows that each seed trains, validates and tests on. Every method gets the same."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cari_lib.datasets.dataset import Dataset, Rows
from cari_lib.helpers.wording import quoted
from cari_lib.tabular.estimators.preprocessing import Preprocessor
from cari_lib.tabular.report.problem import LabelledTable
from cari_lib.tabular.report.traps import FOLDS, Caution
from cari_lib.tabular.splits import split_rows

FEWEST_HELD_OUT = 10


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def plan_splits(problem: LabelledTable, seeds: int) -> tuple[dict[str, list[Split]], list[Caution]]:
    """Each seed's split, for each environment that is held out; under "", for held-out rows.

    Seeds take turns among five folds, so the first five test every row once.
    """
    everything = np.arange(len(problem.labels))
    plans = {"": [_split(problem, everything, seed) for seed in range(seeds)]}
    cautions = []
    for number, name in enumerate(problem.environments):
        held = everything[problem.environment == number]
        rest = everything[~np.isin(problem.copies, problem.copies[held])]
        if len(held) >= FEWEST_HELD_OUT and problem.can_train(rest):
            plans[name] = [_split(problem, rest, seed, held) for seed in range(seeds)]
            continue
        found = f"Without the environment {quoted([name])}, too few rows or classes are left."
        if len(held) < FEWEST_HELD_OUT:
            found = f"The environment {quoted([name])} has fewer than {FEWEST_HELD_OUT} rows."
        cautions.append(Caution("not held out", "", found, "It is never held out."))
    return {task: _evened(splits, problem.labels) for task, splits in plans.items()}, cautions


def _split(
    problem: LabelledTable, rows: np.ndarray, seed: int, test: np.ndarray | None = None
) -> Split:
    folds = split_rows(
        problem.labels[rows],
        FOLDS,
        seed // FOLDS,
        groups=problem.copies[rows],
        environment=None if problem.environment is None else problem.environment[rows],
    )
    tested, validation = (folds[(seed + turn) % FOLDS] for turn in (0, 1))
    if test is None:
        return Split(np.delete(rows, [*tested, *validation]), rows[validation], rows[tested])
    return Split(np.delete(rows, validation), rows[validation], test)


def _evened(splits: list[Split], labels: np.ndarray) -> list[Split]:
    """Seeds train as one stack only if their sizes agree, which is worth a few surplus rows."""

    draws = np.random.default_rng(0).random(len(labels))

    def trimmed(parts: list[np.ndarray]) -> list[np.ndarray]:
        size = min(map(len, parts))
        if max(map(len, parts)) > 1.05 * size + 1:
            return parts
        return [np.sort(rarest_first(part)[:size]) for part in parts]

    def rarest_first(part: np.ndarray) -> np.ndarray:
        return part[np.lexsort([draws[part], np.bincount(labels[part])[labels[part]]])]

    train = trimmed([split.train for split in splits])
    validation = trimmed([split.validation for split in splits])
    return list(map(Split, train, validation, [split.test for split in splits]))


def make_data(problem: LabelledTable, split: Split) -> tuple[Dataset, Rows, Preprocessor]:
    """The training and validation rows, and the test rows, as the training rows would have them."""
    preprocessor = Preprocessor.fit(
        problem.features.iloc[split.train],
        [name for name, values in problem.features.items() if values.dtype.kind == "O"],
    )

    def rows(places: np.ndarray) -> Rows:
        return preprocessor.rows(problem.features.iloc[places], problem.labels[places])

    train, validation = rows(split.train), rows(split.validation)
    if problem.environment is not None:
        seen = np.concatenate([split.train, split.validation])
        numbers = np.unique(problem.environment[seen], return_inverse=True)[1]
        train = replace(train, environment=numbers[: len(train)])
        validation = replace(validation, environment=numbers[len(train) :])
    schema = preprocessor.schema(len(problem.classes))
    return Dataset("table", schema, train, validation, {}), rows(split.test), preprocessor
