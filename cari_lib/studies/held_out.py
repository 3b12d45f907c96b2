"""The rows on which each rule of selection judges a run."""

from dataclasses import replace

import numpy as np

from cari_lib.datasets.dataset import Dataset


def judged_on(data: Dataset, selection: str | None) -> Dataset:
    """For the oracle, the split "ood", or else the first test split, serves for validation."""
    if selection != "oracle":
        return data
    if not data.tests:
        raise ValueError(f"the oracle chooses on test rows, and {data.name} has none")
    return replace(data, validation=data.tests["ood" if "ood" in data.tests else [*data.tests][0]])


def environment_folds(data: Dataset) -> list[Dataset]:
    """Each environment's training rows validate in turn, if both sides then have two classes."""
    rows, folds = data.train, []
    for number in () if rows.environment is None else np.unique(rows.environment):
        rest, held = rows[rows.environment != number], rows[rows.environment == number]
        if min(len(np.unique(part.labels)) for part in (rest, held)) > 1:
            folds.append(replace(data, train=rest, validation=held, tests={}))
    if not folds:
        raise ValueError(
            "selection='leave_one_out' needs two training environments with two classes each, "
            f"which {data.name} lacks"
        )
    return folds
