"""What this book adds to the papers on finding causes, with the assumptions that it needs."""

from pathlib import Path

import pandas as pd

from cari_book.finding_causes import TASK_NAMES, against_base, gap_closed, load_study
from cari_lib.book import Claim, pick, with_interval
from cari_lib.studies import paired_difference

PAGE = "12_finding_causes.ipynb"


def cause_claims(folder: str | Path | None = None) -> list[Claim]:
    studies = ("causes", "causes_limits", "causes_unit_tests", "causes_celeba")
    within, beyond, others, real = (load_study(study, folder)[0] for study in studies)
    nonlinear = pick(beyond, task="nonlinear_randomized", split="ood", metric="auc")
    return [
        _closes_the_gap(
            "Where its assumptions hold, removing the footprint recovers the causes' prediction",
            within,
        ),
        _differs(
            "It gives up accuracy where nothing shifts",
            "AUC before the shift, less Base's; a clear fall counts for the claim",
            against_base(within, "iid"),
            sign=-1,
        ),
        _closes_the_gap(
            "It would do as well with moved causes, a confounder or nonlinear mixing",
            beyond[~beyond["task"].isin(["original", "twin"])],
        ),
        _differs(
            "Under nonlinear mixing, contrasting observed with randomised rows does better",
            "Contrast's AUC after the shift, less that of removing the footprint",
            paired_difference(
                nonlinear, {"method": "contrast"}, {"method": "causal"}, ["task"]
            ).set_index("task"),
        ),
        _differs(
            "Removing the footprint helps on other people's unit tests",
            "AUC after the shift, less Base's",
            against_base(others, "ood"),
        ),
        _differs(
            "Removing the footprint helps on real rows under a constructed shift",
            "AUC after the shift, less Base's",
            against_base(real, "ood"),
        ),
    ]


def _closes_the_gap(statement: str, rows: pd.DataFrame) -> Claim:
    test = "share of the AUC gap from Base to the oracle that it closes, where we ask for 90%"
    gaps = gap_closed(rows).dropna()
    figure = "; ".join(f"{TASK_NAMES[task]} {part:z.0%}" for task, part in gaps["closed"].items())
    return Claim(statement, PAGE, test, figure or "–", gaps["sign"].tolist())


def _differs(statement: str, test: str, differences: pd.DataFrame, sign: int = 1) -> Claim:
    figure = "; ".join(
        f"{TASK_NAMES[task]} {with_interval(row, signed=True)}"
        for task, row in differences.iterrows()
    )
    return Claim(statement, PAGE, test, figure or "–", (sign * differences["sign"]).tolist())
