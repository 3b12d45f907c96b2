"""A report's tables of numbers, as functions of its result rows."""

import pandas as pd

from cari_lib.studies.statistics import paired_difference, summarise

CELL = ["split", "task", "metric"]
RIVALS = ("majority", "logistic", "boosting", "base")
INTERVAL = ["mean", "low", "high", "seeds"]


def clean_rows(results: pd.DataFrame) -> pd.DataFrame:
    """The scores without attack. Rows of "ood" with no task are each seed's mean over the tasks.

    A seed that lacks a task has no mean, or its failure would pass for a gain.
    """
    rows = results.loc[results["attack"] == "", [*CELL, "method", "mode", "seed", "value"]]
    ood = rows[rows["split"] == "ood"]
    means = ood.groupby(["metric", "method", "mode", "seed"])["value"].agg(["mean", "count"])
    means = means.reset_index().rename(columns={"mean": "value"})
    whole = means["count"] == means["metric"].map(ood.groupby("metric")["task"].nunique())
    means = means[whole].assign(split="ood", task="")[rows.columns]
    return pd.concat([rows, means], ignore_index=True) if len(means) else rows


def summarise_scores(results: pd.DataFrame) -> pd.DataFrame:
    return _ordered(summarise(clean_rows(results), [*CELL, "method"]), results, CELL)


def summarise_differences(results: pd.DataFrame) -> pd.DataFrame:
    """Each method minus each of the rivals that stand before it."""
    rows, methods = clean_rows(results), list(results["method"].unique())
    parts = []
    for rival in (name for name in RIVALS if name in methods):
        later = rows[~rows["method"].isin(RIVALS[: RIVALS.index(rival) + 1])]
        theirs = rows[rows["method"] == rival].drop(columns=["method", "mode"])
        beside = later.drop(columns="value").merge(theirs, on=[*CELL, "seed"])
        if len(beside):
            sides = pd.concat([later.assign(side="own"), beside.assign(side="rival")])
            gaps = paired_difference(sides, {"side": "own"}, {"side": "rival"}, [*CELL, "method"])
            parts.append(gaps.assign(rival=rival))
    table = pd.concat(parts)[[*CELL, "method", "rival", *INTERVAL, "sign"]]
    return _ordered(table, results, CELL)


def summarise_attacks(results: pd.DataFrame) -> pd.DataFrame:
    rows, by = results[results["attack"] != ""], ["metric", "method", "beta"]
    if rows.empty:
        return pd.DataFrame(columns=[*by, *INTERVAL])
    return _ordered(summarise(rows, by), results, ["metric"])


def _ordered(table: pd.DataFrame, results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """In the order in which tasks, metrics and methods were measured."""

    def places(column: pd.Series) -> pd.Series:
        return column.map({name: k for k, name in enumerate(results[column.name].unique())})

    return table.sort_values([*by, "method"], key=places, kind="stable", ignore_index=True)
