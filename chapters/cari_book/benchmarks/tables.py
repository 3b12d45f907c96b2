"""CaRI beside its rivals and the paper's Table 3, and what the search chose."""

from collections.abc import Sequence

import pandas as pd

from cari_lib.book import METRIC_NAMES, NORM_NAMES, difference_text, pick
from cari_lib.studies import choose, paired_difference
from cari_lib.studies.records import Record
from cari_lib.studies.selection import SETTINGS

MODES = ("standard", "robust")


def cari_minus(
    rival: str, rows: pd.DataFrame, by: Sequence[str], published: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The paired differences, with the paper's own in the column `published`."""
    gaps = paired_difference(rows, {"method": "cari"}, {"method": rival}, by)
    if published is None:
        return gaps
    first, second = (
        pick(published, method=m).set_index(list(by))["value"] for m in ("cari", rival)
    )
    return gaps.merge((first - second).rename("published").reset_index(), how="left", on=list(by))


def spread_table(rows: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """The counterpart of the paper's Table 3 for one data set and split; its values in brackets."""
    by = ["mode", "norm", "metric"]
    spread = rows.groupby(["method", *by])["value"].std()
    their_spread = published.set_index(["method", *by])["std"]
    theirs = published.set_index(["method", *by])["value"]
    gaps = {
        tuple(gap[n] for n in by): gap for gap in cari_minus("r-cvae", rows, by).to_dict("records")
    }

    def beside(ours: str, paper: float, spec: str) -> str:
        return ours if pd.isna(paper) else f"{ours} [{paper:{spec}}]".replace("-", "−")

    lines = []
    for cell in ((m, n, metric) for m in MODES for n in NORM_NAMES for metric in METRIC_NAMES):
        cari, rival = ("cari", *cell), ("r-cvae", *cell)
        if cell not in gaps and cari not in theirs:
            continue
        line = {"Mode": cell[0], "Norm": NORM_NAMES[cell[1]], "Score": METRIC_NAMES[cell[2]]}
        for name, key in (("Spread of CaRI", cari), ("Spread of r-CVAE", rival)):
            ours = "–" if pd.isna(spread.get(key)) else f"{spread[key]:.4f}"
            line[name] = beside(ours, their_spread.get(key), ".4f")
        gap = difference_text(gaps[cell]) if cell in gaps else "–"
        their_gap = theirs[cari] - theirs[rival] if cari in theirs else float("nan")
        lines.append(line | {"CaRI − r-CVAE": beside(gap, their_gap, "+z.3f")})
    return pd.DataFrame(lines)


def search_runs(records: Sequence[Record]) -> pd.DataFrame:
    """One row for each run of a search: its settings, how it ended, and whether it was chosen."""
    chosen = {record["key"] for record in choose(records)}
    rows = [
        {name: record[name] for name in ("dataset", "method", "seed")}
        | {name: record["settings"].get(name) or None for name in SETTINGS}  # Base has no lambda
        | {
            "chosen": record["key"] in chosen,
            "failed": bool(record["failure"]),
            "at_limit": record.get("epochs", 0) == record["settings"].get("max_epochs"),
            "best_epoch": record.get("best_epoch"),
        }
        for record in records
    ]
    names = ["dataset", "method", "seed", *SETTINGS, "chosen", "failed", "at_limit", "best_epoch"]
    flags = dict.fromkeys(["chosen", "failed", "at_limit"], bool)
    return pd.DataFrame(rows, columns=names).astype(flags)


def search_choices(runs: pd.DataFrame) -> pd.DataFrame:
    """How often each value was chosen, and its `share` of that setting's choices.

    `edge` is "lowest" or "highest" for the ends of the values tried, and otherwise empty.
    """
    tried = runs.melt(["dataset", "chosen"], list(SETTINGS), "setting", "tried").dropna()
    counts = tried.groupby(["dataset", "setting", "tried"], as_index=False)["chosen"].sum()
    settings = counts.groupby(["dataset", "setting"])
    counts["share"] = counts["chosen"] / settings["chosen"].transform("sum")
    counts["edge"] = ""
    for edge, end in (("lowest", "min"), ("highest", "max")):
        counts.loc[counts["tried"] == settings["tried"].transform(end), "edge"] = edge
    return counts
