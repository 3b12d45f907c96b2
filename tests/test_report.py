"""The report: what it warns of, what it refuses, how it splits, and what it writes."""

import csv
import html
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch.nn.functional as F
from markdown_it import MarkdownIt
from matplotlib.text import Text
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from torch import nn

from cari_lib import Base, Run, make_report, register_classifier, register_loss, train
from cari_lib.escaping import for_markdown
from cari_lib.studies.baselines import Boosting
from cari_lib.tabular.reading import numbered_table
from cari_lib.tabular.reading.options import Options
from cari_lib.tabular.report import TableWarning, attacks
from cari_lib.tabular.report.problem import pose_problem
from cari_lib.tabular.report.splits import make_data, plan_splits

ROWS = 180
AWKWARD = ["=1+1", "<b>a|b</b> $x_$", r"_\alpha & *50%* `c` [d](e)"]
QUICK = {"seeds": 2, "max_epochs": 2, "radii": [], "parents": False, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore::cari_lib.tabular.report.TableWarning")


def make_table(**columns):
    rng = np.random.default_rng(0)
    a, b, noise = rng.uniform(-1, 1, (3, ROWS))
    label = np.where(a + noise / 2 > 0, "yes", "no")
    table = pd.DataFrame({"a": a, "b": b, "site": np.resize(list("xyz"), ROWS), "y": label})
    return table.assign(**columns)


def pose(table, environment="site", drop=(), keep=(), label_case=None, **reading):
    cells = numbered_table(table, Options(**reading), drop)
    return pose_problem(cells, "y", environment, drop, keep, label_case)


def yes(table):
    return table["y"] == "yes"


@pytest.mark.parametrize(
    ("column", "kind", "kept"),
    [
        (lambda t: t["y"], "label copy", False),
        (lambda t: np.where(yes(t), 3.5, -7), "label copy", False),
        (lambda t: t["y"].str.upper().where(t.index % 4 > 0), "label copy", False),
        (lambda t: t["y"].where(yes(t)), "label copy", False),
        (lambda t: yes(t) + t["b"] / 10, "possible leak", True),
        (lambda t: t["b"].where(yes(t)), "possible leak", True),
        (lambda t: yes(t) ^ (t.index < 4), "possible leak", True),
        (lambda t: t.index * 1000, "id column", False),
        (lambda t: np.random.default_rng(0).permutation(ROWS), "id column", False),
        (lambda t: [f"P{n}" for n in t.index], "id column", False),
        (lambda t: np.resize(["Red", "red", "blue"], ROWS), "case", True),
        (lambda t: np.nan, "constant", False),
    ],
)
def test_a_trap_is_named_with_what_was_done(column, kind, kept):
    problem, (warning,) = pose(make_table(c=column))
    assert (warning.kind, warning.column, "c" in problem.features) == (kind, "c", kept)
    assert "'c'" in warning.finding and ("left out" in warning.action) != kept


def test_ordinary_columns_raise_no_alarm():
    rng = np.random.default_rng(1)
    table = make_table(
        income=rng.integers(10_000, 900_000, ROWS),
        age=rng.integers(18, 90, ROWS),
        town=[f"T{n}" for n in rng.integers(60, size=ROWS)],
        day=pd.date_range("2024-01-01", periods=ROWS).astype(str),
    )
    problem, warnings = pose(table)
    assert warnings == [] and problem.features["day"].dtype.kind == "M"
    assert list(problem.features) == ["a", "b", "income", "age", "town", "day"]


def test_dates_and_amounts_are_read_once_for_all_splits():
    days = pd.to_datetime(
        [*(f"2024-{1 + n % 12}-{1 + n % 11}" for n in range(ROWS - 1)), "2024-1-31"]
    )
    table = make_table(day=days.strftime("%d/%m/%Y"), fee=[f"${n}" for n in range(ROWS)])
    problem, warnings = pose(table)
    assert warnings == [] and problem.features["day"].tolist() == days.tolist()
    for split in plan_splits(problem, seeds=5)[0][""]:  # most lack the row that settles the order
        assert make_data(problem, split)[2].feature_names == ["a", "b", "day", "fee"]


def test_labels_and_environments_that_look_like_values_keep_their_names():
    table = make_table(
        y=lambda t: np.where(yes(t), "2.5 mg", "5 mg"),
        site=np.resize(["01/02/2024", "01/03/2024"], ROWS),
    )
    report = make_report(table, "y", "site", methods=[], seeds=1, parents=False, progress=False)
    assert "'2.5 mg' and '5 mg'" in report.description
    assert set(report.results["task"]) == {"", "01/02/2024", "01/03/2024"}


def test_drop_and_keep_overrule_the_checks():
    problem, (warning,) = pose(make_table(c=yes, b=np.inf), drop="B", keep=["c"])
    assert list(problem.features) == ["a", "c"] and "kept" in warning.action


def test_a_numeric_id_that_does_not_leak_is_a_category():
    problem, (warning,) = pose(make_table(ward_id=np.arange(ROWS) // 4))
    assert warning.kind == "recurring id" and problem.features["ward_id"].dtype == "category"


def test_rows_without_a_label_are_named_as_the_file_has_them(tmp_path):
    table = make_table(y=lambda t: t["y"].replace("no", "NA").where(t.index != 7))
    (tmp_path / "t.csv").write_text("Title\n" + table.to_csv(index=False))
    problem, warnings = pose(tmp_path / "t.csv")
    assert problem.classes == ["NA", "yes"] and len(problem.labels) == ROWS - 1
    assert "(row 10)" in warnings[0].finding and "missing='NA'" in warnings[1].action


def test_labels_that_differ_in_case_need_a_decision():
    table = make_table(y=lambda t: t["y"].where(t.index != 5, "YES"))
    with pytest.raises(ValueError, match="'YES' in row 5.*label_case='merge'"):
        pose(table)
    assert pose(table, label_case="merge")[0].classes == ["no", "yes"]
    assert pose(table, label_case="keep")[0].classes == ["YES", "no", "yes"]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (make_table(y="no"), {}, "'y' has a single class, 'no'"),
        (make_table(y=lambda t: t["a"]), {}, "'y' looks continuous.*text_columns='y'"),
        (make_table(y=np.arange(ROWS) % 40 + 20), {}, "'y' looks continuous"),
        (make_table(y=np.nan), {}, "'y' is empty"),
        (make_table()[:0], {}, "the table is empty"),
        (make_table()[:7], {}, "too small"),
        (make_table(b=lambda t: t["b"].where(t.index != 3, np.inf)), {}, "'b' .* in row 3"),
        (make_table(b=lambda t: t["b"].astype(object).where(t.index != 3, "?")), {}, "'b' .* 3"),
        (make_table(), {"environment": "Y"}, "both 'y'"),
        (make_table(), {"environment": "a"}, "'a' has 180 different values, and the limit is 50"),
        (make_table(), {"environment": "sight"}, "names no column"),
        (make_table(), {"drop": ["a", "b", "site"]}, "no column is left"),
        (make_table(), {"sep": ";"}, "unknown option 'sep'; choose from encoding, separator"),
        (make_table(), {"methods": ["carry"]}, "unknown method 'carry'"),
        (make_table(), {"methods": [GaussianNB()]}, "register_classifier"),
        (make_table(), {"methods": [Base(), Base(max_epochs=3)]}, "two methods are called 'base'"),
        (pd.DataFrame({"a": 0, "y": [f"c{n}" for n in range(1001)]}), {}, "limit is 1,000"),
    ],
)
def test_what_cannot_be_learned_is_refused_before_training(monkeypatch, table, options, message):
    monkeypatch.delattr("cari_lib.tabular.report.measure")
    with pytest.raises(ValueError, match=message):
        make_report(table, "y", **options)


def test_no_split_is_crossed_by_a_row_or_its_copy():
    table = make_table()
    table = pd.concat([table, table[:30].assign(site="z")]).assign(id=range(ROWS + 30))
    problem, warnings = pose(table)
    assert [w.kind for w in warnings] == ["id column", "repeated rows"]
    assert "in 30 rows" in warnings[1].finding
    plans, _ = plan_splits(problem, seeds=5)
    assert list(plans) == ["", "x", "y", "z"]
    for task, splits in plans.items():
        for split in splits:
            values = [set(table["a"].iloc[part]) for part in split]
            assert sum(map(len, values)) == len(set.union(*values))
            assert not task or list(split.test) == list(np.flatnonzero(table["site"] == task))
    assert sorted(np.concatenate([split.test for split in plans[""]])) == list(range(len(table)))


def test_rows_that_agree_by_chance_are_split_like_any():
    problem, (warning,) = pose(make_table(a=lambda t: t["a"] > 0, b=lambda t: t["b"].round()))
    assert "Chance" in warning.action and len(set(problem.dependence.groups)) == ROWS


def test_test_rows_have_no_say_in_the_preprocessing():
    problem, _ = pose(make_table(c=np.resize(["p", "q"], ROWS)))
    split = plan_splits(problem, seeds=1)[0][""][0]
    before = make_data(problem, split)[0]
    problem.features.loc[split.test, ["a", "b", "c"]] = [1e6, np.nan, "new"]
    assert make_data(problem, split)[0].digest == before.digest


def test_an_environment_with_one_class_has_no_auc():
    table = make_table(y=lambda t: t["y"].where(t["site"] != "z", "no"))
    with pytest.warns(TableWarning, match="class 'yes' is missing from the environment 'z'"):
        report = make_report(table, "y", "site", methods=[Boosting(rounds=2)], **QUICK)
    assert set(report.results.query("task == 'z'")["metric"]) == {"accuracy", "balanced_accuracy"}
    assert "| z | – | – | – |" in str(report)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    table = make_table(site=np.resize(AWKWARD, ROWS), **{AWKWARD[1]: yes})
    own = register_loss("_own $x_$", lambda model, x, y: F.cross_entropy(model(x), y))
    bayes = register_classifier("=bayes", GaussianNB())
    methods = [Boosting(rounds=3), "base", "cari", own, bayes]
    folder = tmp_path_factory.mktemp("report")
    options = QUICK | {"radii": [0.3], "parents": True, "output_dir": folder}
    return table, make_report(table, "Y", "SITE", methods=methods, **options), folder


def test_scores_and_intervals_match_scikit_learn_and_scipy(awkward):
    table, report, _ = awkward
    x, label, scores = table[["a", "b"]].to_numpy(), yes(table).to_numpy(), []
    for split in plan_splits(pose(table)[0], seeds=2)[0][AWKWARD[0]]:
        z = (x - x[split.train].mean(axis=0)) / x[split.train].std(axis=0)
        model = LogisticRegression().fit(z[split.train], label[split.train])
        scores.append(roc_auc_score(label[split.test], model.decision_function(z[split.test])))
    ood = report.results.query("split == 'ood' and metric == 'auc'")
    ours = ood[(ood["task"] == AWKWARD[0]) & (ood["method"] == "logistic")]
    assert list(ours["value"]) == pytest.approx(scores, abs=1e-3)

    means = ood.pivot_table("value", "seed", "method")
    expected = stats.ttest_rel(means["cari"], means["logistic"]).confidence_interval()
    cell = "split == 'ood' and task == '' and metric == 'auc' and method == 'cari'"
    gap = report.differences.query(f"{cell} and rival == 'logistic'")
    assert gap[["low", "high"]].to_numpy()[0] == pytest.approx(expected)


def test_every_network_has_a_falling_curve(awkward):
    curves = awkward[1].attacks.query("metric == 'adv_auc'")
    curves = curves.pivot(index="method", columns="beta", values="mean")
    assert set(curves.index) == {"base", "cari", "_own $x_$"} and (curves[0.3] < curves[0]).all()


def test_the_attack_on_a_users_network_stays_in_its_box_and_finds_a_linear_worst_case():

    problem, _ = pose(make_table(c=np.resize([0, 1], ROWS)))
    data, test, preprocessor = make_data(problem, plan_splits(problem, 1)[0][""][0])
    linear = register_loss("linear", lambda m, x, y: F.cross_entropy(m(x), y), nn.Linear)
    (fit,) = train([Run(linear(max_epochs=1), data)], progress=False)
    attack = replace(attacks.choose_attack(preprocessor, data.train), beta=0.2)
    weight = fit.networks.hidden[0][0].weight.detach().numpy()
    away = np.sign(weight[1 - test.labels] - weight[test.labels]) * [1, 1, 0]
    moved = attacks._search(fit, test, attack).features - test.features
    assert moved == pytest.approx(0.2 * away, abs=1e-5)


def rendered(markdown):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    tags = set(re.findall(r"<(\w+)", page))
    return html.unescape(re.sub(r"<[^>]+>", "", page)), tags


@pytest.mark.parametrize("name", [*AWKWARD, "__init__", "~~a~~", "&amp;", "{ref}`x`", "a_b"])
def test_a_name_is_rendered_as_it_is_written(name):
    text, tags = rendered(for_markdown(name))
    assert text.strip() == name and tags <= {"p", "span"} and "$" not in for_markdown(name)


def test_names_stay_text_in_every_output(awkward):
    _, report, folder = awkward
    text, tags = rendered((folder / "report.md").read_text(encoding="utf-8"))
    assert all(name in text for name in AWKWARD) and not tags & {"b", "a", "em", "code"}
    for path in folder.glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]
    assert r"\_\textbackslash{}alpha \& {*}50\%" in (folder / "environments.tex").read_text()
    for figure in (report.plot_scores(), report.plot_attacks()):
        figure.canvas.draw()  # the name would be a fault in maths
        assert r" _own \$x_\$" in [label.get_text() for label in figure.findobj(Text)]


def test_a_report_leaves_no_table_of_an_earlier_one(awkward, tmp_path):
    awkward[1].save(tmp_path)
    columns = ["dataset", "task", "method", "mode", "norm", "beta", "seed", "split", "metric"]
    assert not pd.read_csv(tmp_path / "results.csv").duplicated(columns).any()
    assert len(list(tmp_path.glob("*.tex"))) == 5
    options = QUICK | {"seeds": 1, "output_dir": tmp_path}
    make_report(make_table(), "y", methods=[Boosting(rounds=2)], **options)
    assert sorted(path.stem for path in tmp_path.glob("*.tex")) == ["differences", "scores"]


@pytest.mark.slow
def test_the_chapter_runs_on_a_users_file(tmp_path):
    table = make_table(y=np.resize(["a", "b", "c", "a"], ROWS), **{AWKWARD[1]: range(ROWS)})
    table = table.rename(columns={"y": "2024", "site": "TRUE"})
    table.to_csv(tmp_path / "mine.csv", sep=";", decimal=",", index=False)
    chapter = Path(__file__).parents[1] / "chapters" / "13_your_data.ipynb"
    command = [sys.executable, "-m", "papermill", chapter, tmp_path / "out.ipynb"]
    parameters = {"data_path": tmp_path / "mine.csv", "target": 2024, "environment": True}
    for name, value in (parameters | {"profile": "quick", "output_dir": tmp_path}).items():
        command += ["-p", name, str(value)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = pd.read_csv(tmp_path / "results.csv")
    assert set(rows["dataset"]) == {"mine"} and set(rows["task"].dropna()) == set("xyz")
    assert {"base", "cari", "logistic", "boosting"} <= set(rows["method"])
    cells = nbformat.read(tmp_path / "out.ipynb", 4).cells
    outputs = (output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
    text, _ = rendered("\n\n".join(data.get("text/markdown", "") for data in outputs))
    assert f"Column '{AWKWARD[1]}' looks like an id" in text and "hides the story" not in text
