"""The stored runs on Shifted MNIST, beside the CSG poster's values and beside each other."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import pandas as pd

from cari_lib.book import difference_text, method_name, pick, with_interval
from cari_lib.book.style import in_order
from cari_lib.studies import paired_difference, summarise
from cari_lib.studies.reported import load_reported

SPLIT_TITLES = {"unshifted": "Centred", "random_shift": "Moved at random"}
GAP = ["mean", "low", "high", "seeds", "sign"]  # the columns of a paired difference


def poster_rows() -> pd.DataFrame:
    return pick(load_reported("csg"), dataset="shifted_mnist")


def seed_counts(rows: pd.DataFrame, by: Sequence[str] = ("method", "split")) -> str:
    """Such as "5 seeds", or "3 to 10 seeds"."""
    counts = rows.groupby(list(by))["seed"].nunique()
    span = " to ".join(map(str, sorted({counts.min(), counts.max()})))
    return f"{span} seed{'s' * (span != '1')}"


def best_epochs(curves: pd.DataFrame) -> pd.DataFrame:
    """Each run's highest test score, which only an oracle could report."""
    return curves.groupby(["method", "split", "seed"], as_index=False)["value"].max()


def beside_poster(rows: pd.DataFrame) -> pd.DataFrame:
    """`summarise` by method and split. `sign` says on which side of `published` the interval is."""
    poster = poster_rows().rename(columns={"value": "published"})
    cells = summarise(rows, ["method", "split"]).merge(poster[["method", "split", "published"]])
    above, below = cells["low"] > cells["published"], cells["high"] < cells["published"]
    return cells.assign(sign=above.astype(int) - below)


def poster_table(rows: pd.DataFrame, curves: pd.DataFrame, split: str) -> pd.DataFrame:
    """Accuracies on one split, with a line for each method that either side has."""
    ours, oracle = (
        summarise(pick(part, split=split), ["method"]).set_index("method").to_dict("index")
        for part in (rows, best_epochs(curves))
    )
    theirs = {
        cell.method: f"{cell.value:.3f}\u00a0({cell.std:.3f})"
        for cell in pick(poster_rows(), split=split).itertuples()
    }
    return pd.DataFrame(
        {
            "Method": method_name(method),
            "Seeds": ours[method]["seeds"] if method in ours else 0,
            "Ours": with_interval(ours[method]) if method in ours else "not stored",
            "Poster": theirs.get(method, "–"),
            "Best epoch (oracle)": with_interval(oracle[method]) if method in oracle else "–",
        }
        for method in in_order([*ours, *theirs])
    )


def leads(rows: pd.DataFrame, rivals: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Each `method` less each `rival`, by split and paired by seed, with the `published` gap."""
    poster = poster_rows().set_index(["method", "split"])["value"]
    gaps = [
        gap
        | {"method": method, "rival": rival}
        | {"published": poster[method, gap["split"]] - poster.get((rival, gap["split"]), nan)}
        for method in rivals
        for rival in rivals[method]
        for gap in _differences(rows, "method", method, rival)
    ]
    return pd.DataFrame(gaps, columns=["method", "rival", "split", *GAP, "published"])


def changes(arms: pd.DataFrame, main: pd.DataFrame, points: int) -> pd.DataFrame:
    """What each variant's last `points` measurements gain on the main runs' at the same epochs.

    Both are curves of one metric and split. `after` is the variant's mean, and `before` that of the
    main runs with the same seeds. Without such runs, `before` and the difference are NaN.
    """
    lines = []
    for (method, variant), arm in arms.groupby(["method", "variant"], sort=False):
        epochs = sorted(set(arm["epoch"]))[-points:]
        usual = pick(main, method=method, seed=list(set(arm["seed"])))
        both = pick(pd.concat([arm, usual]), epoch=epochs)
        both = both.groupby(["variant", "split", "seed"], as_index=False)["value"].mean()
        means = both.groupby("variant")["value"].mean()
        line = {"method": method, "variant": variant, "first": epochs[0], "last": epochs[-1]}
        line |= {"before": means.get("", nan), "after": means[variant], "sign": 0, "seeds": 0}
        lines.append(line | next(iter(_differences(both, "variant", variant, "")), {}))
    columns = ["method", "variant", "first", "last", "before", "after", *GAP]
    return pd.DataFrame(lines, columns=columns)


def change_table(gains: pd.DataFrame, heading: str) -> pd.DataFrame:
    """The rows of `changes`, with the variants under `heading`."""
    return pd.DataFrame(
        {
            "Method": method_name(gain["method"]),
            heading: gain["variant"],
            "Epochs": " to ".join(map(str, sorted({gain["first"], gain["last"]}))),
            "Before": gain["before"],
            "After": gain["after"],
            "Gain": difference_text(gain) if gain["seeds"] else "–",
            "Pairs": gain["seeds"],
        }
        for gain in gains.to_dict("records")
    )


def _differences(rows: pd.DataFrame, column: str, first: str, second: str) -> list[dict[str, Any]]:
    if not {first, second} <= set(rows[column]):
        return []
    return paired_difference(rows, {column: first}, {column: second}, ["split"]).to_dict("records")
