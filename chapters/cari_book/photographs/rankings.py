"""The CSG poster's rankings of methods on photographs, as claims."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from cari_book.photographs.results import MEAN, NAMES, differences, with_mean
from cari_lib.book import Claim, pick, with_interval
from cari_lib.studies import summarise

PAGE = "11_photographs.ipynb"


# What is said to beat what.
RANKINGS = {
    "CSG and CSG-ind beat CE and CNBB": list(product(("csg", "csg-ind"), ("ce", "cnbb"))),
    "CSG-ind beats CSG": [("csg-ind", "csg")],
    "CSG-DA adapts best": [("csg-da", rival) for rival in ("dann", "dan", "cdan", "mdd")],
}


def ranking_claim(
    statement: str, rows: pd.DataFrame, dataset: str, pairs: Sequence[tuple[str, str]]
) -> Claim:
    """One check for each pair and task. The figure is their mean, taken within each seed."""
    statement = f"{statement} on {NAMES[dataset]}"
    test = "held-out accuracy, less each rival's, on each task"
    means = pick(with_mean(rows, dataset), task=MEAN)
    if not {method for pair in pairs for method in pair} <= set(means["method"]):
        return Claim(statement, PAGE, test)
    wide = means.pivot(index="seed", columns="method", values="value")
    gaps = pd.concat([wide[first] - wide[second] for first, second in pairs], axis=1).mean(axis=1)
    overall = summarise(gaps.rename("value").reset_index().assign(task=MEAN), ["task"]).iloc[0]
    signs = differences(rows, pairs)["sign"].tolist()
    return Claim(statement, PAGE, test, with_interval(overall, signed=True), signs)
