"""A report's numbers as tables for reading, whose cells are plain text, and as Markdown."""

from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from cari_lib.escaping import for_markdown
from cari_lib.tabular.report.attacks import ATTACKED_ROWS

if TYPE_CHECKING:
    from cari_lib.tabular.report.result import Report


SPLITS = {"iid": "Held-out rows", "ood": "Held-out environments"}
METRICS = {"auc": "AUC", "balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy"}

ABOUT_INTERVALS = (
    "Intervals are 95% Student-t intervals over the seeds. All seeds draw on this one table, so "
    "they show how a score moves with the split and the first weights, and understate how it would "
    "move with new data. A held-out environment has the same test rows for every seed, and its "
    "interval says nothing of other environments."
)


class Section(NamedTuple):
    table: pd.DataFrame
    caption: str


def sections(report: "Report") -> dict[str, Section]:
    """The tables that the report has, by the names of their files."""
    scores = report.scores.assign(cell=_cells(report.scores))
    gaps = report.differences.assign(cell=_cells(report.differences, "+"))
    gaps["cell"] += gaps["sign"].map({0: "", 1: " *", -1: " *"})
    overall = scores[scores["task"] == ""]
    paired = gaps[(gaps["task"] == "") & (gaps["metric"] == "auc") & (gaps["rival"] != "majority")]
    found = {
        "scores": Section(
            _wide(overall, ["split", "method"], "metric").rename(columns=METRICS),
            "Means with 95% intervals; iid is held-out rows"
            + ", and ood the mean over held-out environments" * bool(report.held_out)
            + ".",
        ),
        "differences": Section(
            _wide(paired, ["split", "method"], "rival").rename(columns=_versus),
            "Each method's AUC minus a rival's, paired by seed. A star marks an interval that "
            "excludes zero, with no correction for the number of comparisons.",
        ),
    }
    if report.held_out:
        each = scores[(scores["task"] != "") & (scores["metric"] == "auc")]
        found["environments"] = Section(
            _wide(each, ["task"], "method", report.held_out),
            "AUC in each environment, after training on the others.",
        )
    if len(report.attacks):
        curves = report.attacks[report.attacks["metric"] == "adv_balanced_accuracy"]
        curves = curves.assign(cell=_cells(curves), beta=curves["beta"].map("β = {:g}".format))
        found["attacks"] = Section(
            _wide(curves, ["method"], "beta"),
            f"Balanced accuracy on up to {ATTACKED_ROWS:,} held-out rows, when {threat(report)}. "
            "A stronger attack could only lower it.",
        )
    if report.parents:
        verdicts = report.parents.table().reset_index()
        verdicts["p_value"] = verdicts["p_value"].map("{:.2g}".format).replace("nan", "–")
        verdicts.columns = ["Column", "Verdict", "p-value", "Reason"]
        found["parents"] = Section(
            verdicts, "A column that is not named as a parent may still be one."
        )
    return found


def threat(report: "Report") -> str:
    if (report.results["space"] == "input").any():
        return "PGD moves every numeric column, flags apart, by up to β standard deviations"
    return "PGD moves each unit of the code by up to β times the code's spread"


def _versus(name: str) -> str:
    return name if name in ("Split", "Method") else f"vs {name}"


def _cells(summary: pd.DataFrame, sign: str = "") -> list[str]:
    pairs = zip(summary["mean"], summary["high"] - summary["mean"], strict=True)
    return [
        f"{mean:{sign}z.3f}".replace("-", "−") + f"\u00a0±\u00a0{reach:.3f}" * bool(reach >= 0)
        for mean, reach in pairs
    ]


def _wide(rows: pd.DataFrame, down: list[str], across: str, lines: Any = ()) -> pd.DataFrame:
    cells: dict[tuple[str, ...], dict[str, str]] = {(line,): {} for line in lines}
    for *line, column, cell in rows[[*down, across, "cell"]].itertuples(index=False):
        cells.setdefault(tuple(line), {})[column] = cell
    columns = list(rows[across].unique())
    body = [[*line, *(found.get(name, "–") for name in columns)] for line, found in cells.items()]
    headings = ["Held out" if name == "task" else name.title() for name in down]
    return pd.DataFrame(body, columns=[*headings, *columns])


def markdown_table(section: Section) -> str:
    header, *body = (
        "| " + " | ".join(map(for_markdown, cells)) + " |"
        for cells in [section.table.columns, *section.table.itertuples(index=False)]
    )
    rule = "|" + ":--|" * section.table.shape[1]
    return "\n".join([header, rule, *body, "", f"**Table.** {section.caption}"])


def markdown_warnings(report: "Report") -> str:
    lines = [f"- **{w.kind.capitalize()}.** {for_markdown(w)}" for w in report.warnings]
    return "\n".join(lines) or "The checks found nothing to warn of."


def markdown_parents(report: "Report") -> str:
    if not report.parents:
        return for_markdown(report.why_no_parents)
    parents = report.parents
    assumed = "\n".join(f"- {for_markdown(line)}" for line in parents.assumptions)
    return (
        f"{for_markdown(parents.conclusion)} This is by {parents.method}, on {parents.rows:,} "
        f"rows at the level {parents.alpha:g}, and assumes the following.\n\n{assumed}"
    )


def markdown_report(report: "Report") -> str:
    tables = {name: markdown_table(section) for name, section in sections(report).items()}
    parts = [
        f"# Report on {for_markdown(report.name)}",
        for_markdown(report.description),
        "## Warnings",
        markdown_warnings(report),
        "## Scores",
        *(tables[name] for name in ("scores", "environments", "differences") if name in tables),
        ABOUT_INTERVALS,
        *(["## Attacks", tables["attacks"]] if "attacks" in tables else []),
        "## Parents",
        markdown_parents(report),
        tables.get("parents", ""),
    ]
    return "\n\n".join(parts).strip() + "\n"
