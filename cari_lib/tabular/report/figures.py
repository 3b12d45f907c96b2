"""The figures of a report on a user's table."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from cari_lib.escaping import for_figure
from cari_lib.studies.figures import draw_chance, draw_curves, draw_dots
from cari_lib.tabular.report.layout import SPLITS


def plot_scores(rows: pd.DataFrame) -> Figure:
    rows = _labelled(rows[(rows["task"] == "") & (rows["metric"] == "auc")])
    panels = dict(list(rows.groupby("split")))
    size = 2 + 2.4 * len(panels), 1 + 0.3 * rows["method"].nunique()
    figure, axes = plt.subplots(
        1, len(panels), figsize=size, sharex=True, sharey=True, squeeze=False, layout="constrained"
    )
    for ax, (split, panel) in zip(axes[0], panels.items(), strict=True):
        draw_dots(ax, panel, like=rows)
        draw_chance(ax, vertical=True)
        ax.set(title=SPLITS[split], xlabel="AUC")
    return figure


def plot_attacks(results: pd.DataFrame) -> Figure:
    figure, ax = plt.subplots(figsize=(5.6, 3.2), layout="constrained")
    draw_curves(ax, _labelled(results[results["metric"] == "adv_balanced_accuracy"]), "beta")
    majority = results.query("method == 'majority' and split == 'iid'")
    draw_chance(ax, majority.loc[majority["metric"] == "balanced_accuracy", "value"].mean())
    unit = "standard deviations" if (results["space"] == "input").any() else "spreads of the code"
    ax.set(xlabel=f"Radius, in {unit}", ylabel="Attacked balanced accuracy")
    ax.legend()
    return figure


def _labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """A report's labels already say which methods are robust."""
    return rows.assign(method=rows["method"].map(for_figure), mode="standard")
