"""The report: what it shows and writes."""

import csv
import html
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch.nn.functional as F
from markdown_it import MarkdownIt
from matplotlib.text import Text
from report_tables import AWKWARD, QUICK, ROWS, make_table, yes
from sklearn.naive_bayes import GaussianNB

from cari_lib import make_report, register_classifier, register_loss
from cari_lib.escaping import for_markdown
from cari_lib.studies.baselines import Boosting
from cari_lib.tabular.report import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore::cari_lib.tabular.report.TableWarning")


def test_an_environment_with_one_class_has_no_auc():
    table = make_table(y=lambda t: t["y"].where(t["site"] != "z", "no"))
    with pytest.warns(TableWarning, match="class 'yes' is missing from the environment 'z'"):
        report = make_report(table, "y", "site", methods=[Boosting(rounds=2)], **QUICK)
    assert set(report.results.query("task == 'z'")["metric"]) == {
        "accuracy",
        "balanced_accuracy",
        "log_loss",
    }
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


def test_every_network_has_a_falling_curve(awkward):
    curves = awkward[1].attacks.query("metric == 'adv_auc'")
    curves = curves.pivot(index="method", columns="beta", values="mean")
    assert set(curves.index) == {"base", "cari", "_own $x_$"} and (curves[0.3] < curves[0]).all()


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
    assert len(list(tmp_path.glob("*.tex"))) == 9
    options = QUICK | {"seeds": 1, "output_dir": tmp_path}
    make_report(make_table(), "y", methods=[Boosting(rounds=2)], **options)
    left = {path.stem for path in tmp_path.glob("*.tex")}
    assert left == {"differences", "scores", "calibration", "class_counts", "chosen_settings"}


def test_the_html_page_stands_alone_and_says_what_the_markdown_does(awkward):
    _, report, folder = awkward
    page = (folder / "report.html").read_text(encoding="utf-8")
    text = html.unescape(re.sub(r"<[^>]+>", "", page))
    assert all(part in text for part in [*AWKWARD, *report.answer, "Logistic regression"])
    assert not re.search(r"<(b|a|script|link|img)\b|src=|href=|url\(", page)


def test_predictions_have_the_users_row_labels_and_class_names():
    table = make_table().set_axis([f"r{n}" for n in range(ROWS)])
    table.loc["r0", "y"] = None
    report = make_report(table, "y", methods=[Boosting(rounds=2)], **QUICK | {"seeds": 5})
    rows = report.predictions.query("method == 'logistic'").set_index("row")
    assert rows["label"].astype(str).to_dict() == table["y"].dropna().to_dict()
    assert ((rows["p_yes"] > rows["p_no"]) == (rows["predicted"] == "yes")).all()
    assert report.class_counts.set_index("label")["rows"].to_dict() == dict(
        table["y"].value_counts()
    )


@pytest.mark.slow
def test_the_exported_latex_compiles(awkward, tmp_path):
    tables = "\n\n".join(path.read_text(encoding="utf-8") for path in awkward[2].glob("*.tex"))
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{start}\n{tables}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and (tmp_path / "all.pdf").exists(), done.stdout


@pytest.mark.slow
def test_the_chapter_runs_on_a_users_file(tmp_path):
    table = make_table(y=np.resize(["a", "b", "c", "a"], ROWS), **{AWKWARD[1]: range(ROWS)})
    table = table.rename(columns={"y": "2024", "site": "TRUE"})
    table.to_csv(tmp_path / "mine.csv", sep=";", decimal=",", index=False)
    chapter = Path(__file__).parents[2] / "chapters" / "13_your_data.ipynb"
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
    assert f"Column '{AWKWARD[1]}' looks like an id" in text
    assert "invented" not in text and not any("exercise" in cell.source for cell in cells)
    assert f"The report is in {tmp_path / 'report.html'}" in done.stderr
    assert re.search(r"run/s|s/run", done.stderr)
