"""Tables and figures for the chapter on photographs."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cari_book.photographs.styled_digits import STYLES, StyledDigits
from cari_lib.book import difference_text, draw_dots, lay_out, method_name, pick, with_interval
from cari_lib.book.style import in_order
from cari_lib.datasets.photographs import TASKS
from cari_lib.studies import paired_difference, summarise

if TYPE_CHECKING:
    from cari_book.photographs.runs import Explanation


NAMES = {"pacs": "PACS", "imageclef": "ImageCLEF-DA"}
TASK_NAMES = dict(zip(TASKS["pacs"], ("Photo", "Art", "Cartoon", "Sketch"), strict=True)) | {
    task: task.upper().replace("-", "→") for task in TASKS["imageclef"]
}
MEAN = "mean"
SHOWN_PATCHES = 5


def with_mean(rows: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """Adds the task "mean", for each method and seed that has all four."""
    groups = rows.groupby(["dataset", "method", "variant", "seed"])["value"]
    means = groups.mean()[groups.size() == len(TASKS[dataset])].reset_index()
    return pd.concat([rows, means.assign(task=MEAN)], ignore_index=True)


def _table(cells: dict[tuple[str, str], str], dataset: str, heading: str) -> pd.DataFrame:
    tasks = [task for task in (*TASKS[dataset], MEAN) if any(task == key[1] for key in cells)]
    return pd.DataFrame(
        {heading: line} | {TASK_NAMES.get(t, "Mean"): cells.get((line, t), "–") for t in tasks}
        for line in dict.fromkeys(line for line, _ in cells)
    )


def published_table(published: pd.DataFrame, dataset: str) -> pd.DataFrame:
    cells = {
        (method_name(method), row["task"]): f"{row['value']:.3f}\u00a0({row['std']:.3f})"
        for method in in_order(published["method"])
        for row in pick(published, dataset=dataset, method=method).to_dict("records")
    }
    return _table(cells, dataset, "Method")


def accuracy_table(rows: pd.DataFrame, dataset: str) -> pd.DataFrame:
    summary = summarise(with_mean(rows, dataset), ["method", "task"])
    cells = {
        (method_name(method), row["task"]): with_interval(row)
        for method in in_order(summary["method"])
        for row in pick(summary, method=method).to_dict("records")
    }
    return _table(cells, dataset, "Method")


def differences(rows: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """The paired difference of each pair of methods on each task."""
    return pd.concat(
        paired_difference(rows, {"method": a}, {"method": b}, ["task"]).assign(first=a, second=b)
        for a, b in pairs
    )


def difference_table(gaps: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """A line for each task, and a column for each pair. Four pairs fit on a page."""
    cells = pd.DataFrame(
        {
            "Task": TASK_NAMES.get(task, "Mean"),
            "pair": f"{method_name(gap['first'])} − {method_name(gap['second'])}",
            "text": difference_text(gap),
        }
        for task in (*TASKS[dataset], MEAN)
        for gap in pick(gaps, task=task).to_dict("records")
    )
    return lay_out(cells, list(cells["text"]), ["Task"], "pair")


def against_ce(rows: pd.DataFrame) -> pd.DataFrame:
    """For rows of one task: each method's accuracy, and its paired difference from CE's."""
    lines = []
    for method in in_order(rows["method"]):
        own = summarise(pick(rows, method=method), ["method"]).iloc[0]
        gaps = differences(rows, [(method, "ce")]).to_dict("records")
        gap = difference_text(gaps[0]) if gaps and method != "ce" else "–"
        lines.append(
            {"Method": method_name(method), "Accuracy": with_interval(own), "Less CE": gap}
        )
    return pd.DataFrame(lines)


def draw_tasks(rows: pd.DataFrame, dataset: str) -> Figure:
    figure, axes = plt.subplots(2, 2, figsize=(6.6, 6), sharey=True)
    for ax, task in zip(axes.flat, TASKS[dataset], strict=True):
        draw_dots(ax, pick(rows, task=task), like=rows)
        ax.set(title=TASK_NAMES[task], xlabel="Held-out accuracy")
        ax.locator_params(axis="x", nbins=4)  # more would run into the next panel's
    return figure


def draw_styles(digits: StyledDigits) -> Figure:
    figure, axes = plt.subplots(len(STYLES), figsize=(6.4, 2.8))
    for ax, style in zip(axes, STYLES, strict=True):
        own = digits.styles == style
        chosen = digits.pixels[own][np.unique(digits.labels[own], return_index=True)[1]]
        ax.imshow(np.hstack(list(chosen)))
        ax.set_ylabel(style + "\n(held out)" * (style == digits.target), rotation=0, ha="right")
        ax.set(xticks=[], yticks=[], frame_on=False)
    return figure


def top_patches(weights: np.ndarray) -> np.ndarray:
    largest = np.argsort(-weights, kind="stable")[:SHOWN_PATCHES]
    return largest[weights[largest] > 0]


def draw_explanations(
    explanations: Sequence["Explanation"], methods: Sequence[str], classes: Sequence[str]
) -> Figure:
    """A row for each image. Each model's panel leaves only its strongest patches undimmed."""
    shape = len(explanations), 1 + len(methods)
    size = 1.35 * shape[1], 1.75 * shape[0] + 0.25
    figure, axes = plt.subplots(*shape, figsize=size, squeeze=False)

    def short(label: int) -> str:
        return textwrap.fill(classes[label], 14, max_lines=2, placeholder="…")

    for row, (pixels, patches, label, weights, probabilities) in zip(
        axes, explanations, strict=True
    ):
        row[0].imshow(pixels)
        row[0].set_xlabel(short(label), parse_math=False)
        for ax, own, belief in zip(row[1:], weights, probabilities, strict=True):
            shown = np.isin(patches, top_patches(own))[..., None]
            ax.imshow(np.where(shown, pixels, 40 + pixels // 5))
            ax.set_xlabel(f"{short(belief.argmax())}\n{belief.max():.0%}", parse_math=False)
    for ax, title in zip(axes[0], ["Image", *map(method_name, methods)], strict=True):
        ax.set_title(title)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    return figure
