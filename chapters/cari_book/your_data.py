"""A report on a table, shown piece by piece, with words that hold for any table."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from cari_lib.book import in_words, listed, method_name, prepare_output, say, show_figure
from cari_lib.escaping import for_markdown
from cari_lib.helpers.outputs import prepare_folder, write_output
from cari_lib.tabular.report import Report, layout
from cari_lib.tabular.report.result import FIGURES, FILES

_QUOTED = "|".join(rf"{mark}(?:[^{mark}\\]|\\.)*{mark}" for mark in "'\"")
_OPTION_OR_WORD = re.compile(rf"(?<!\S)(?P<option>[a-z_]+=(?:{_QUOTED}|\[.*?\]|\d+))|\S+")


def prepare_report_output(output_dir: object) -> Path:
    """The page adds figures to the report's files, which `make_report` checks itself."""
    folder = prepare_output(output_dir, files=())
    prepare_folder(folder, FIGURES, FILES)
    return folder


def message_text(message: object) -> str:
    """A message as Markdown. An option such as keep='id' becomes code, with straight quotes."""

    def as_markdown(found: re.Match[str]) -> str:
        fence = "`" * (found[0].count("`") + 1)
        return f"{fence}{found[0]}{fence}" if found["option"] else for_markdown(found[0])

    return _OPTION_OR_WORD.sub(as_markdown, " ".join(str(message).split()))


def show_warnings(report: Report) -> None:
    lines = [f"- **{w.kind.capitalize()}.** {message_text(w)}" for w in report.warnings]
    say(for_markdown(report.description))
    say("\n".join(["The checks warn of:\n", *lines]) if lines else layout.markdown_warnings(report))


def show_scores(
    report: Report, folder: Path | None = None, tables: Sequence[str] = ("scores", "environments")
) -> None:
    overall = report.scores.query("metric == 'auc' and task == ''")
    leaders = []
    for split, scores in overall.groupby("split"):
        best = scores.loc[scores["mean"].idxmax()]
        where = layout.SPLITS[str(split)].lower()
        leaders.append(f"{best['mean']:.3f} on {where} ({method_name(best['method'])})")
    show_figure(
        _saved(report.plot_scores(), folder, "scores"),
        f"""The highest mean AUC is {listed(leaders)}. Lines are 95% intervals over the seeds, ticks
        are single seeds, and the dotted line is chance.""",
        alt="A dot plot of each method's AUC on each kind of held-out data.",
    )
    _show_tables(report, tables)
    if not report.held_out:
        say("No environment was held out, so nothing here says how a model would do elsewhere.")


def show_differences(report: Report) -> None:
    _show_tables(report, ["differences"])
    if report.scores["seeds"].max() == 1:
        say("One seed gives no interval, so this run supports no claim of a difference.")
        return
    rivals = ["base", "logistic", "boosting"]
    if words := " ".join(beside_rivals(report, "cari", rivals, s) for s in layout.SPLITS).strip():
        say(words)


def beside_rivals(report: Report, method: str, rivals: Sequence[str], split: str) -> str:
    """A sentence on the method's AUC beside its rivals', or nothing if it has no such interval."""
    gaps = report.differences.query("metric == 'auc' and task == '' and seeds > 1")
    gaps = gaps[(gaps["method"] == method) & (gaps["split"] == split) & gaps["rival"].isin(rivals)]
    found: dict[str, list[str]] = {}
    for gap in gaps.to_dict("records"):
        name = method_name(gap["rival"])
        found.setdefault(in_words(gap), []).append(name if name == "Base" else name.lower())
    findings = "; it is ".join(f"{words} that of {listed(names)}" for words, names in found.items())
    where = layout.SPLITS[split].lower()
    return (
        f"On this table's {where}, the AUC of {method_name(method)} is {findings}." if found else ""
    )


def show_attacks(report: Report, folder: Path | None = None) -> None:
    curves = report.attacks[report.attacks["metric"] == "adv_balanced_accuracy"]
    if curves.empty:
        say("This run has no network to attack.")
        return
    last = curves[curves["beta"] == curves["beta"].max()]
    best = last.loc[last["mean"].idxmax()]
    show_figure(
        _saved(report.plot_attacks(), folder, "attacks"),
        f"""Balanced accuracy on held-out rows, when {layout.threat(report)}. At
        β = {best["beta"]:g} the highest mean is {best["mean"]:.3f} ({method_name(best["method"])}).
        Bands are 95% intervals over the seeds. The dotted line is a constant answer, which no
        attack can move. A stronger attack could only lower the curves.""",
        alt="Each network's balanced accuracy against the radius of the attack.",
    )


def show_parents(report: Report) -> None:
    say(layout.markdown_parents(report))
    _show_tables(report, ["parents"])


def _show_tables(report: Report, names: Sequence[str]) -> None:
    for name, section in layout.sections(report).items():
        if name not in names:
            continue
        if name == "environments":
            section = _upright(section)._replace(caption=_best_worst_case(report) + section.caption)
        say(layout.markdown_table(section))


def _best_worst_case(report: Report) -> str:
    each = report.scores.query("metric == 'auc' and task != '' and method != 'majority'")
    worst = each.groupby("method")["mean"].min().dropna()
    if worst.empty:
        return ""
    return (
        f"Judged by its worst environment, the best model has {worst.max():.3f} "
        f"({method_name(str(worst.idxmax()))}). "
    )


def _upright(section: layout.Section) -> layout.Section:
    """Environments go across if they are fewer than the methods, so that the table fits a page."""
    scores = section.table.set_index(section.table.columns[0])
    if len(scores) >= len(scores.columns):
        return section
    return section._replace(table=scores.T.reset_index(names="Method", allow_duplicates=True))


def _saved(figure: Figure, folder: Path | None, name: str) -> Figure:
    if folder is not None:
        content = io.BytesIO()
        figure.savefig(
            content, format="pdf", metadata={"CreationDate": None}
        )  # same run, same file
        write_output(folder / f"{name}.pdf", content.getvalue())
    return figure
