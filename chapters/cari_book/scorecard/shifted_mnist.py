"""The CSG poster's claims on Shifted MNIST, as paired comparisons of the stored results."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cari_book.shifted_mnist.tables import SPLIT_TITLES, beside_poster, leads
from cari_lib.book import Claim, holds, listed, method_name, pick, with_interval
from cari_lib.studies import summarise
from cari_lib.studies.results import load_results

PAGE = "10_shifted_mnist.ipynb"
UNADAPTED, ALIGNING = ["ce", "cnbb"], ["dann", "dan", "cdan", "mdd"]


def shifted_mnist_claims(folder: str | Path | None = None) -> list[Claim]:
    stored = load_results("shifted_mnist", folder)
    rows = pick(stored, metric="accuracy")
    return [
        _misled(pick(stored, method="ce", metric="auc")),
        _beats("CSG beats the OOD baselines", rows, "csg", UNADAPTED),
        _beats("CSG-ind beats the OOD baselines", rows, "csg-ind", UNADAPTED),
        _beats("CSG-ind improves on CSG", rows, "csg-ind", ["csg"]),
        _beats("CSG-DA beats the adaptation baselines", rows, "csg-da", ALIGNING),
        _beats("Unlabelled test images help CSG", rows, "csg-da", ["csg", "csg-ind"]),
        _beats("CSG beats an autoencoder (our control)", rows, "csg", ["autoencoder"]),
        _level("CSG and CSG-ind reach their published scores", rows, ["csg", "csg-ind"], [0, 1]),
        _level("CSG-DA reaches its published scores", rows, ["csg-da"], [0, 1]),
        _level("The baselines score as published", rows, UNADAPTED + ALIGNING, [0]),
    ]


def _misled(rows: pd.DataFrame) -> Claim:
    statement = "Ordinary training is not robust to the shift"
    if rows.empty:
        return _unstored(statement)
    drops = rows.assign(value=rows["validation_score"].astype(float) - rows["value"])
    summary = summarise(drops, ["split"])
    signs = (summary["low"] > 0).astype(int) - (summary["high"] < 0)
    test = "CE's validation AUC less its test AUC, on both test sets"
    return Claim(statement, PAGE, test, _figure(drops), signs.tolist())


def _beats(statement: str, rows: pd.DataFrame, method: str, rivals: Sequence[str]) -> Claim:
    gaps = leads(rows, {method: rivals})
    if gaps.empty:
        return _unstored(statement)
    wide = rows.pivot(index=["split", "seed"], columns="method", values="value")
    met = list(dict.fromkeys(gaps["rival"]))
    gains = wide[met].rsub(wide[method], axis=0).stack().rename("value").reset_index()
    names = ("the autoencoder" if rival == "autoencoder" else method_name(rival) for rival in met)
    test = f"accuracy, less that of {listed(names)}"
    return Claim(statement, PAGE, test, _figure(gains), gaps["sign"].tolist())


def _level(statement: str, rows: pd.DataFrame, methods: list[str], signs: list[int]) -> Claim:
    """A cell passes if its interval's side of the published value is among `signs`."""
    rows = pick(rows, method=methods)
    if rows.empty:
        return _unstored(statement)
    cells = beside_poster(rows)
    gaps = rows.merge(cells[["method", "split", "published"]])
    gaps["value"] -= gaps["published"]
    passed = holds(*cells["sign"].isin(signs))
    checks = [sign * (seeds > 1) for sign, seeds in zip(passed, cells["seeds"], strict=True)]
    names = listed(method_name(method) for method in methods if method in set(rows["method"]))
    return Claim(statement, PAGE, f"accuracy of {names}, less the poster's", _figure(gaps), checks)


def _figure(gaps: pd.DataFrame) -> str:
    """For each split, the mean of the gaps, over the seeds that all of its methods have."""
    parts = []
    for split, title in SPLIT_TITLES.items():
        wide = pick(gaps, split=split).pivot(index="seed", columns="method", values="value")
        means = wide.dropna(axis=1, how="all").dropna().mean(axis=1).rename("value").reset_index()
        if means["value"].count():
            summary = summarise(means.assign(split=split), ["split"]).iloc[0]
            parts.append(f"{title.lower()} {with_interval(summary, signed=True)}")
    return "; ".join(parts)


def _unstored(statement: str) -> Claim:
    return Claim(statement, PAGE, "no stored runs")
