"""What a report was made from, in the user's own names."""

import numpy as np
import pandas as pd

from cari_lib.helpers.wording import quoted
from cari_lib.tabular.reading.names import counted
from cari_lib.tabular.report.problem import LabelledTable


def describe(problem: LabelledTable, seeds: int) -> str:
    (rows, columns), (groups, _, group, time) = problem.features.shape, problem.dependence
    environments = f", in {len(problem.environments)} environments" * bool(problem.environments)
    text = (
        f"The target {quoted([problem.target])} has {len(problem.classes):,} classes "
        f"({quoted(problem.classes)}). It is predicted from {counted(columns, 'column')} and "
        f"{rows:,} rows{environments}, with {counted(seeds, 'seed')}."
    )
    if group:
        count = len(np.unique(groups))
        text += f" No split parts any of the {count:,} groups of rows that share {quoted([group])}."
    if time:
        text += f" In the order of {quoted(time)}, each model trains on rows before its test rows."
    return text


def about_intervals(problem: LabelledTable) -> str:
    _, _, group, time = problem.dependence
    units = ["in blocks of time"] * bool(time) + [f"by {quoted([group])}"] * bool(group)
    text = (
        "Intervals are 95% intervals for the models that were trained here. They cover the seeds "
        f"and the sampling of test rows{', taken ' * bool(units)}{' and '.join(units)}."
    )
    if problem.environments:
        text += " They speak of more rows from these environments, not of a new environment."
    return text + " They speak of the periods tested, not of a future unlike them." * bool(time)


def count_classes(problem: LabelledTable, tested: np.ndarray) -> pd.DataFrame:
    names = [problem.environments or [""], problem.classes]
    index = pd.MultiIndex.from_product(names, names=["environment", "label"])
    cells = problem.sites * len(problem.classes) + problem.labels
    parts = {"rows": cells, "tested": cells[np.unique(tested)]}
    counts = {name: np.bincount(part, minlength=len(index)) for name, part in parts.items()}
    return pd.DataFrame(counts, index).reset_index()


def with_own_names(problem: LabelledTable, predictions: pd.DataFrame) -> pd.DataFrame:
    rows, shares = predictions["row"].to_numpy(), predictions.filter(regex=r"^p\d+$")
    named = predictions.drop(columns=shares.columns).assign(
        row=problem.features.index.to_flat_index().take(rows),
        label=pd.Categorical.from_codes(predictions["label"], problem.classes),
        predicted=pd.Categorical.from_codes(shares.to_numpy().argmax(axis=1), problem.classes),
    )
    return named.join(shares.set_axis([f"p_{name}" for name in problem.classes], axis=1))
