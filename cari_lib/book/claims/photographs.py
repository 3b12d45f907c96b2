"""The CSG poster's claims about photographs. Frozen features can test its ranking only."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from cari_lib.book.claims.claim import Claim
from cari_lib.book.photographs import MEAN, NAMES, differences, with_mean
from cari_lib.book.tables import pick, with_interval
from cari_lib.studies import summarise
from cari_lib.studies.results import load_results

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


def photograph_claims(folder: str | Path | None = None) -> list[Claim]:
    rows = pick(load_results("photographs", folder), variant="", split="ood", metric="accuracy")
    claims = []
    for dataset, name in NAMES.items():
        if len(own := pick(rows, dataset=dataset)):
            claims += [ranking_claim(text, own, dataset, pairs) for text, pairs in RANKINGS.items()]
        else:
            statement = f"CSG-ind and CSG-DA lead on {name}"
            claims.append(
                Claim(statement, PAGE, "needs the images, and no runs on them are stored")
            )
    return [
        *claims,
        Claim(
            "The accuracies on photographs, with a fine-tuned ResNet-50",
            PAGE,
            "needs a GPU; the chapter's `finetune` trains such models",
        ),
        Claim(
            "CSG relies on the object more than its rivals do (the visualisation)",
            PAGE,
            "the poster gives no score; the chapter draws LIME for images chosen by rule",
        ),
    ]
