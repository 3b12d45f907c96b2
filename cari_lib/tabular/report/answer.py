"""The sentences that open a report. Each says no more than its tables show."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from cari_lib.helpers.wording import quoted
from cari_lib.methods import LABELS
from cari_lib.tabular.report.shifts import Shifts

if TYPE_CHECKING:
    from cari_lib.tabular.report.result import Report

MOST_NAMED = 3


def label_of(method: str) -> str:
    name = method.removesuffix(" (robust)")
    return LABELS.get(name, name) + method[len(name) :]


def with_interval(row: Any, sign: str = "") -> str:
    mean, low, high = (
        f"{row[end]:{sign}z.3f}".replace("-", "−") for end in ("mean", "low", "high")
    )
    return f"{mean} ({low},\u00a0{high})"


def answer(report: "Report") -> list[str]:
    found = [_gap(report), _differences(report), _best(report)]
    doubts = {"possible leak", "oracle", "label like a slip", "label like a gap"}
    found += [f"Beware: {w.finding}" for w in report.warnings if w.kind in doubts][:MOST_NAMED]
    return [sentence for sentence in found if sentence]


def _gap(report: "Report") -> str:
    if not report.held_out:
        return "No environment was held out, so the report cannot say whether there is a gap."
    if (lead := _lead(report)).empty:
        return "No environment has two classes among its test rows, so no gap in AUC can be told."
    mean, *_ = lead.to_dict("records")
    sites = lead[(lead["task"] != "") & (lead["sign"] < 0)].sort_values("mean")["task"]
    opening = "There is a gap in places." if len(sites) else "There is no clear gap in AUC."
    text = (
        f"{'There is a gap.' if mean['sign'] < 0 else opening} The best method on held-out rows, "
        f"{in_prose([mean['method']])}, has a mean AUC of {mean['iid']:.3f} in environments that "
        f"it trained on, and {mean['ood']:.3f} when each is held out: a change of "
        f"{with_interval(mean, '+')}."
    )
    if len(sites):
        text += f" It clearly falls in {quoted(sites, MOST_NAMED)}."
    means = report.gaps.query("task == '' and method != 'majority'")
    for metric, sign, words in (
        ("auc", -1, "mean AUC does fall"),
        ("log_loss", 1, "log loss rises"),
    ):
        worse = means[(means["metric"] == metric) & (means["sign"] == sign)]["method"]
        if len(worse) and mean["sign"] >= 0:
            text += f" The {words} clearly for {in_prose(worse)}."
    return text


def _lead(report: "Report") -> pd.DataFrame:
    """The gaps in AUC of the best method on held-out rows, with their mean first."""
    gaps = report.gaps[report.gaps["metric"] == "auc"]
    return gaps[gaps["method"].isin(gaps[gaps["task"] == ""].nlargest(1, "iid")["method"])]


def _shares(report: "Report", shifts: Shifts) -> str:
    if not shifts.shares:
        return "The label's shares do not clearly differ between the environments."
    counts = report.class_counts.pivot(index="environment", columns="label", values="rows")
    found = counts.div(counts.sum(axis=1), axis=0).loc[report.held_out]
    name = (found.max() - found.min()).round(9).idxmax()
    text = (
        f"The label's shares differ between the environments: {quoted([name])} runs from "
        f"{found[name].min():.1%} to {found[name].max():.1%}. That alone moves accuracy and log "
        "loss, but hardly the AUC."
    )
    losses = report.gaps.query("task == '' and metric == 'log_loss' and sign > 0")
    for loss in losses[losses["method"] == shifts.method].itertuples():
        text += (
            f" The log loss of {in_prose([shifts.method])} rises from {loss.iid:.3f} to "
            f"{loss.ood:.3f}; told each environment's shares, it would be {shifts.told_shares:.3f}."
        )
    return text


def _differences(report: "Report") -> str:
    if not (shifts := report.shifts):
        return ""
    inputs = "No input clearly differs beyond what the label's shares explain."
    mechanism = "The mechanism, or how the inputs bear on the label, shows no clear change."
    cause = "So these tests do not explain the gap."
    if shifts.inputs:
        inputs = f"Beyond the label's shares, the inputs differ {_clearest(shifts.inputs)}."
        cause = "So the gap may come from inputs that training did not cover."
    if shifts.mechanism:
        mechanism = (
            "The mechanism seems to differ: how an input bears on the label changes "
            f"{_clearest(shifts.mechanism)}."
        )
        cause = "That may be the source of the gap."
    falls = _lead(report).query("sign < 0")["task"]
    sizes = report.class_counts.groupby("environment")["rows"].sum()
    shares = sizes[sizes.index.isin(falls)] / sizes.sum()
    for name, share in shares[shares > 0.4].items():  # as many as a split of the rows holds out
        cause += f" Holding out {quoted([name])} also takes away {share:.0%} of the rows."
    return " ".join([_shares(report, shifts), inputs, mechanism, *[cause] * (len(falls) > 0)])


def _clearest(columns: list[str]) -> str:
    if len(columns) <= MOST_NAMED:
        return f"in {quoted(columns)}"
    return f"in {len(columns)} columns, most clearly {quoted(columns[:MOST_NAMED])}"


def _best(report: "Report") -> str:
    cell = f"task == '' and metric == 'auc' and split == '{'ood' if report.held_out else 'iid'}'"
    scores, pairs = report.scores.query(cell).set_index("method"), report.differences.query(cell)
    if len(scores) < 2:
        return "No AUC could be compared, as the test rows have one class at a time."
    best = str(scores["mean"].idxmax())
    beaten = {
        *pairs[(pairs["method"] == best) & (pairs["sign"] > 0)]["rival"],
        *pairs[(pairs["rival"] == best) & (pairs["sign"] < 0)]["method"],
    }
    rest = [name for name in scores.index if name != best and name not in beaten]
    where = "held-out environments" if report.held_out else "held-out rows"
    name, score = in_prose([best]), with_interval(scores.loc[best])
    if not rest:
        text = f"On {where}, {name} is clearly better than every other method. Its AUC is {score}."
    else:
        others = "any other, not even the majority class" if not beaten else in_prose(rest, "or")
        others = "any other" if best == "majority" and not beaten else others
        text = (
            f"On {where}, no method is clearly the best. The highest mean AUC is that of {name}, "
            f"{score}, which is not clearly above that of {others}."
        )
    each = report.scores.query("task != '' and metric == 'auc'")
    if len(each := each[each["method"] == best]["mean"]) > 1:
        text += (
            f" That is for these {len(each)} environments, in which it has from {each.min():.3f} "
            f"to {each.max():.3f}; a new one could lie outside that range."
        )
    if best in adapted(report):
        text += " It saw the test rows' inputs."
    return text


def adapted(report: "Report") -> set[str]:
    return set(report.chosen_settings.query("saw_target_inputs")["method"])


def in_prose(methods: pd.Series | list[str], last: str = "and") -> str:
    prose = {"majority": "the majority class", "logistic": "logistic regression"}
    prose |= {"boosting": "gradient boosting"}
    *names, final = [prose.get(name) or label_of(name) for name in methods]
    return f"{', '.join(names)} {last} {final}" if names else final
