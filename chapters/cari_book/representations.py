"""The figures, tables and verdicts of the chapter on what a code holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cari_lib.book import (
    DATASET_NAMES,
    difference_text,
    draw_chance,
    draw_curves,
    interval_scope,
    listed,
    method_name,
    pick,
    say,
    show_table,
    verdict,
    with_interval,
)
from cari_lib.book.style import GREY, METHOD_STYLES, PURPLE, RED
from cari_lib.studies import export_table, summarise

TRUE_CAUSE, UNTRAINED = "the true cause", "an untrained encoder"
REFERENCE_STYLES = {TRUE_CAUSE: (RED, "--"), UNTRAINED: (PURPLE, "-.")}

# Each panel or column is a split and a metric.
DEPENDENCE = {role: ("iid", f"dcor_{role}") for role in ("pa", "nd", "dc")}
INTERVENTION = {
    "AUC, i.i.d.": ("iid", "auc"),
    "AUC, cut loose": ("ood", "auc"),
    "dcor with dc, cut loose": ("ood", "dcor_dc"),
}

Panels = Mapping[str, tuple[str, str]]


def is_measured(rows: pd.DataFrame, dataset: str) -> bool:
    """Whether there are runs of CaRI and Base to compare. If not, the page says so."""
    if {"base", "cari"} <= set(rows["method"]):
        return True
    say(
        f"""*Not re-measured.* The stored records lack these runs on {DATASET_NAMES[dataset]}.
        {_command(dataset)} makes them."""
    )
    return False


def provenance(rows: pd.DataFrame) -> str:
    """The end of a caption, for stored rows of one data set."""
    counts = rows.groupby(["method", "mode", "beta"])["seed"].nunique()
    seeds = " to ".join(map(str, sorted({counts.min(), counts.max()})))
    dataset = rows["dataset"].iloc[0]
    return f"""{interval_scope(dataset)} From stored records ({seeds} seed{"s" * (seeds != "1")}),
        which {_command(dataset)} remakes."""


def _command(dataset: str) -> str:
    return f"`make reproduce CHAPTER=07_representations DATASET={dataset}`"


def summarise_panels(rows: pd.DataFrame, panels: Panels, by: Sequence[str]) -> pd.DataFrame:
    """`summarise` of each panel's rows, with the panel's title in the column `quantity`."""
    parts = {
        title: summarise(pick(rows, split=split, metric=metric), by)
        for title, (split, metric) in panels.items()
    }
    return join_summaries(parts)


def join_summaries(parts: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    filled = [part.assign(quantity=title) for title, part in parts.items() if len(part)]
    return pd.concat(filled, ignore_index=True)


def export_summary(summary: pd.DataFrame, stem: Path) -> pd.DataFrame:
    """Write the numbers as CSV, and as LaTeX a table with a column for each `quantity`.

    Returns that table in Markdown, with a difference in bold if its interval excludes zero.
    """
    keys = list(summary.columns[: list(summary.columns).index("mean")])
    cells: dict[tuple[object, ...], dict[str, str]] = {}
    for row in summary.to_dict("records"):
        line = cells.setdefault(tuple(row[key] for key in keys), {})
        line[row["quantity"]] = difference_text(row) if "sign" in row else with_interval(row)
    table = pd.DataFrame(
        dict(map(_labelled, keys, values)) | line for values, line in cells.items()
    ).fillna("–")
    export_table(summary, stem.with_suffix(".csv"))
    export_table(table.replace(r"\*\*", "", regex=True), stem.with_suffix(".tex"))
    return table


def _labelled(key: str, value: object) -> tuple[str, str]:
    if key == "beta":
        return "β", f"{value:g}"
    return key.capitalize(), method_name(str(value)) if value in METHOD_STYLES else str(value)


def show_summary(summary: pd.DataFrame, caption: str, stem: Path) -> None:
    show_table(export_summary(summary, stem), caption)


def in_method_order(summary: pd.DataFrame) -> pd.DataFrame:
    """The methods in the book's order, and after them any reference code."""
    places = {method: place for place, method in enumerate(METHOD_STYLES)}
    return summary.sort_values("method", key=lambda names: names.map(places), kind="stable")


def tally(differences: pd.DataFrame) -> str:
    """Where paired differences by `beta` are clear, as the end of "The difference is ..."."""
    words = {1: "positive", -1: "negative", 0: "unclear"}
    radii = {sign: [f"{b:g}" for b in pick(differences, sign=sign)["beta"]] for sign in words}
    return "; ".join(
        f"{words[sign]} at "
        + ("every β" if len(betas) == len(differences) > 1 else f"β = {listed(betas)}")
        for sign, betas in radii.items()
        if len(betas)
    )


def judge(claim: str, differences: pd.DataFrame) -> bool:
    """A claim made for every radius holds if its paired difference is positive at each."""
    if differences["low"].isna().all():
        say(f"> **{claim}: not tested.** There are too few seeds for an interval.")
        return False
    holds = (differences["sign"] == 1).all()
    return verdict(claim, holds, f"The difference is {tally(differences)}.")


def draw_panels(rows: pd.DataFrame, panels: Panels, references: pd.DataFrame | None) -> Figure:
    """The methods against beta, with the reference codes and what no dependence would score."""
    figure, axes = plt.subplots(1, len(panels), figsize=(6.8, 3.5))
    for ax, (title, (split, metric)) in zip(axes, panels.items(), strict=True):
        draw_curves(ax, pick(rows, split=split, metric=metric), "beta")
        if references is not None:
            _draw_references(ax, pick(references, split=split, metric=metric))
        if metric == "auc":
            draw_chance(ax)
            ax.set_ylim(0.4, 1.02)
        else:
            _draw_floor(ax, pick(rows, split=split, metric=f"null_{metric}"))
            ax.set_ylim(0, 1.02)
        title = f"dcor with {title}" if title in DEPENDENCE else title
        ax.set(title=title, xlabel=r"$\beta$", xticks=sorted(set(rows["beta"])))
    handles, labels = axes[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4 if len(labels) > 5 else 5)
    return figure


def _draw_references(ax: Axes, rows: pd.DataFrame) -> None:
    for name, (colour, dashes) in REFERENCE_STYLES.items():
        means = pick(rows, method=name).groupby("beta")["value"].mean()
        if len(means):
            ax.plot(means, dashes, color=colour, linewidth=1.3, label=name)


def _draw_floor(ax: Axes, rows: pd.DataFrame) -> None:
    """Each method's code has a floor of its own; the shading reaches the highest of them."""
    floors = rows.groupby(["beta", "method"])["value"].mean().groupby("beta").max()
    ax.fill_between(floors.index, floors, color=GREY, alpha=0.35, lw=0, label="independent data")


def draw_epochs(rows: pd.DataFrame, references: pd.DataFrame) -> Figure:
    """One point a run: its score against the epoch that validation chose."""
    figure, ax = plt.subplots(figsize=(6.4, 3.6))
    for method, (name, colour, marker) in METHOD_STYLES.items():
        if len(runs := pick(rows, method=method)):
            ax.scatter(
                runs["epoch"], runs["value"], 14, colour, marker=marker, alpha=0.6, lw=0, label=name
            )
    for name, (colour, dashes) in REFERENCE_STYLES.items():
        level = pick(references, method=name)["value"].mean()
        ax.axhline(level, color=colour, linestyle=dashes, linewidth=1.3, label=name)
    ax.set(xlabel="epoch chosen on validation data", ylabel="dcor with pa", ylim=(0, 1.02))
    figure.legend(loc="outside lower center", ncols=3)
    return figure
