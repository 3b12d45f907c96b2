"""The CaRI paper's empirical claims, as paired comparisons of the stored results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from cari_lib.book import DATASET_NAMES, Claim, pick, with_interval
from cari_lib.studies import paired_difference, summarise
from cari_lib.studies.reported import load_reported
from cari_lib.studies.results import load_results

BENCHMARKS, REPRESENTATIONS = "06_benchmarks.ipynb", "07_representations.ipynb"
RATINGS, RIVALS = ["coat", "pcic", "yahoo"], ["base", "ib", "r-cvae"]
CARI = {"method": "cari"}

Side = Mapping[str, object]


def beats(
    statement: str,
    page: str,
    test: str,
    rows: pd.DataFrame,
    first: Side,
    seconds: Sequence[Side],
    cells: Sequence[str] = (),
) -> Claim:
    """The claim that `first` beats each of `seconds`, on each data set and in each of `cells`.

    The figure is the mean of those differences, taken within each seed so that it has an interval.
    """
    by = ["dataset", *cells]
    if rows.empty:
        return Claim(statement, page, test)
    signs = pd.concat(paired_difference(rows, first, second, by) for second in seconds)["sign"]
    ours = pick(rows, **first).set_index([*by, "seed"])["value"]
    gaps = pd.concat(ours - pick(rows, **s).set_index([*by, "seed"])["value"] for s in seconds)
    return Claim(statement, page, test, _by_dataset(gaps.reset_index()), signs.tolist())


def _by_dataset(gaps: pd.DataFrame) -> str:
    by_seed = gaps.groupby(["dataset", "seed"], as_index=False)["value"].mean()
    return "; ".join(
        f"{DATASET_NAMES[row['dataset']]} {with_interval(row, signed=True)}"
        for row in summarise(by_seed, ["dataset"]).to_dict("records")
    )


def _methods(*names: str) -> list[Side]:
    return [{"method": name} for name in names]


def prediction_claims(folder: str | Path | None = None) -> list[Claim]:
    main = pick(load_results("benchmarks", folder), dataset=RATINGS)
    clean, ood = pick(main, metric="auc", norm="2"), pick(main, split="ood")
    attacked = pick(ood, metric="adv_auc")
    radius = pick(load_results("radius", folder), split="ood", metric="adv_auc")
    ablations = pick(load_results("ablations", folder), dataset=RATINGS, split="ood")
    standard, robust = {"mode": "standard"}, {"mode": "robust"}
    return [
        beats(
            "CaRI predicts best out of distribution (Tables 1 and 2)", BENCHMARKS,
            "AUC, less each baseline's, in both modes",
            pick(clean, split="ood"), CARI, _methods(*RIVALS), ["mode"],
        ),
        beats(
            "CaRI predicts best in distribution (Tables 1 and 2)", BENCHMARKS,
            "AUC, less each baseline's, in both modes",
            pick(clean, split="iid"), CARI, _methods(*RIVALS), ["mode"],
        ),
        beats(
            "Trained without attacks, CaRI resists them best (section 7.5)", BENCHMARKS,
            "attacked OOD AUC, less each baseline's, in both norms",
            pick(attacked, **standard), CARI, _methods(*RIVALS), ["norm"],
        ),
        beats(
            "Trained against attacks, CaRI resists them best (section 7.5)", BENCHMARKS,
            "attacked OOD AUC, less each baseline's, in both norms",
            pick(attacked, **robust), CARI, _methods(*RIVALS), ["norm"],
        ),
        beats(
            "Robust training makes CaRI more robust (section 7.5)", BENCHMARKS,
            "attacked OOD AUC, robust less standard, in both norms",
            pick(attacked, **CARI), robust, [standard], ["norm"],
        ),
        beats(
            "Robust training spoils Base (section 7.5)", BENCHMARKS,
            "clean OOD AUC, standard less robust, in both norms",
            pick(ood, method="base", metric="auc"), standard, [robust], ["norm"],
        ),
        beats(
            "The negative term helps (section 7.5)", BENCHMARKS,
            "clean and attacked OOD AUC, less that without the term, in both modes",
            pick(ablations, metric=["auc", "adv_auc"]), {"variant": "full"},
            [{"variant": "no negative term"}], ["mode", "metric"],
        ),
        beats(
            "CaRI beats Base at every radius (Figure 4)", BENCHMARKS,
            "attacked OOD AUC, less Base's, at five radii in both norms",
            radius, CARI, _methods("base"), ["norm", "beta"],
        ),
        beats(
            "CaRI beats r-CVAE at larger radii (Figure 4)", BENCHMARKS,
            "attacked OOD AUC, less r-CVAE's, from radius 0.3 in both norms",
            radius[radius["beta"] >= 0.3], CARI, _methods("r-cvae"), ["norm", "beta"],
        ),
    ]  # fmt: skip


def published_claims(folder: str | Path | None = None) -> list[Claim]:
    main = load_results("benchmarks", folder)
    return [published_level(main, dataset) for dataset in RATINGS]


def published_level(main: pd.DataFrame, dataset: str) -> Claim:
    """A published value counts as reached unless our whole interval lies below it."""
    statement = f"CaRI reaches its published scores on {DATASET_NAMES[dataset]}"
    test = "balanced accuracy, clean and attacked, less the published “AUC”, in every cell"
    scored = {"auc": "balanced_accuracy", "adv_auc": "adv_balanced_accuracy"}
    theirs = pick(load_reported(), dataset=dataset, metric=list(scored), **CARI)
    cell = ["dataset", "method", "mode", "norm", "split", "metric"]
    rows = main.merge(theirs.replace({"metric": scored}), on=cell, suffixes=("", "_published"))
    if rows.empty:
        return Claim(statement, BENCHMARKS, "no stored runs: it needs your own copy of the data")
    rows["value"] -= rows["value_published"]
    signs = np.where(summarise(rows, cell)["high"] < 0, -1, 1).tolist()
    return Claim(statement, BENCHMARKS, test, _by_dataset(rows), signs)


def representation_claims(folder: str | Path | None = None) -> list[Claim]:
    rows = pick(load_results("representations", folder), variant="")
    simulator, faces = pick(rows, dataset="synthetic"), pick(rows, dataset="celeba")
    held, with_parents = pick(simulator, split="iid"), {"metric": "dcor_pa"}
    others: list[Side] = [{"metric": "dcor_nd"}, {"metric": "dcor_dc"}]
    cells = ["mode", "beta"]
    cut_loose = beats(
        "CaRI's code holds the causes alone (section 7.6)", REPRESENTATIONS,
        "AUC with the effects cut loose, less AUC before; a clear fall counts against",
        pick(simulator, metric="auc", **CARI), {"split": "ood"}, [{"split": "iid"}], cells,
    )  # fmt: skip
    return [
        beats(
            "CaRI's code is closer to the parents than Base's (Figures 2, 5 and 6)",
            REPRESENTATIONS, "distance correlation, less Base's, at five levels in both modes",
            pick(held, **with_parents), CARI, _methods("base"), cells,
        ),
        beats(
            "CaRI's code is closer to the parents than to the other factors (Figure 2)",
            REPRESENTATIONS, "distance correlation with pa, less that with nd and with dc",
            pick(held, **CARI), with_parents, others, cells,
        ),
        steadier(pick(held, **with_parents), cells),
        beats(
            "On CelebA it ends closer to the parents than Base's (Figure 8)", REPRESENTATIONS,
            "distance correlation, less Base's, at five radii",
            pick(faces, **with_parents), CARI, _methods("base"), ["beta"],
        ),
        replace(cut_loose, signs=[-1 if sign < 0 else 1 for sign in cut_loose.signs]),
    ]  # fmt: skip


def variance_sign(first: pd.Series, second: pd.Series) -> int:
    """+1 if paired values vary less in `first`, -1 if more, 0 if unclear (Pitman-Morgan, 5%)."""
    # The covariance of the sum and the difference is the gap between the variances.
    result = stats.pearsonr(second + first, second - first)
    return int(np.sign(result.statistic)) if result.pvalue < 0.05 else 0


def steadier(rows: pd.DataFrame, cells: list[str]) -> Claim:
    statement = "That closeness varies less between runs than Base's (Figures 2, 5 and 6)"
    test = "a paired test of the variances of distance correlation with pa"
    if rows.empty:
        return Claim(statement, REPRESENTATIONS, test)
    groups = rows.pivot_table("value", [*cells, "seed"], "method").dropna().groupby(cells)
    signs = [variance_sign(group["cari"], group["base"]) for _, group in groups]
    ratios = groups["cari"].std() / groups["base"].std()
    figure = f"CaRI's standard deviation is {ratios.min():.2f} to {ratios.max():.2f} times Base's"
    return Claim(statement, REPRESENTATIONS, test, figure, signs)
