import csv

import numpy as np
import pandas as pd
import pytest

from cari_lib.studies import export_table


def csv_cells(table, folder):
    export_table(table, folder / "new" / "table.csv")
    with open(folder / "new" / "table.csv", encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def latex_lines(table, folder):
    export_table(table, folder / "table.tex")
    lines = (folder / "table.tex").read_text(encoding="utf-8").splitlines()
    assert lines[0].startswith(r"\begin{tabular}") and lines[-1] == r"\end{tabular}"
    return [line.removesuffix(r" \\") for line in lines if line.endswith(r" \\")]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_csv_keeps_formulas_as_text(tmp_path, dtype):
    formulas = ["=1+1", "+0.1 ± 0.2", "-x", "@SUM(A1)", "\t=1", "\n=1"]
    plain = ['a, "b"', "two\nlines", "β ∞", "r-cvae"]
    table = pd.DataFrame({"=name": formulas + plain}, dtype=dtype)
    cells = [cell for (cell,) in csv_cells(table, tmp_path)]
    assert cells == ["'=name", *(f"'{text}" for text in formulas), *plain]
    assert list(table["=name"]) == formulas + plain


def test_a_carriage_return_starts_no_new_row(tmp_path):
    assert csv_cells(pd.DataFrame({"a": ["x\r=1"]}), tmp_path) == [["a"], ["x\n=1"]]


def test_csv_keeps_numbers_as_they_are(tmp_path):
    table = pd.DataFrame(
        {
            "double": [-0.123456789012, np.nan],
            "single": np.float32([0.1, -3e-4]),
            "whole": pd.array([-3, None], "Int64"),
            "mixed": [-1.5, "-"],
        }
    )
    expected = [["-0.123456789012", "0.1", "-3", "-1.5"], ["", "-0.0003", "", "'-"]]
    assert csv_cells(table, tmp_path)[1:] == expected


@pytest.mark.parametrize(
    ("cell", "latex"),
    [
        ("adv_auc & 5% #1 $x$ {y}", r"adv\_auc \& 5\% \#1 \$x\$ \{y\}"),
        (r"\emph{a}", r"\textbackslash{}emph\{a\}"),
        ("~^<>|", r"\textasciitilde{}\textasciicircum{}\textless{}\textgreater{}\textbar{}"),
        ("[0.5]", "{[}0.5]"),
        ("*", "{*}"),
        ("--fresh r-cvae", "-{}-fresh r-cvae"),
        ("a\r\rb\n\nc", "a  b  c"),
        ("−0.1 ± 0.2, β, ∞", r"$-$0.1 $\pm$ 0.2, $\beta$, $\infty$"),
        ("0.123456", "0.123456"),
        (0.123456, "0.123"),
        (np.float32(0.1), "0.100"),
        (-0.5, "$-$0.500"),
        (0.0, "0.000"),
        (3e-4, "0.0003"),
        (256, "256"),
        (np.nan, "--"),
    ],
    ids=repr,
)
def test_latex_prints_each_cell_as_it_reads(tmp_path, cell, latex):
    table = pd.DataFrame({"kl_weight": [cell], "seeds": [5]})
    assert latex_lines(table, tmp_path) == [r"kl\_weight & seeds", f"{latex} & 5"]


def test_a_pivot_table_keeps_the_names_of_its_rows(tmp_path):
    rows = pd.DataFrame({"method": ["=a_b"], "metric": ["auc"], "value": [0.5]})
    table = rows.pivot(index="method", columns="metric", values="value")
    assert csv_cells(table, tmp_path) == [["method", "auc"], ["'=a_b", "0.5"]]
    assert latex_lines(table, tmp_path) == ["method & auc", r"=a\_b & 0.500"]


def test_an_empty_table_keeps_its_header(tmp_path):
    table = pd.DataFrame(columns=["a", "b"])
    assert csv_cells(table, tmp_path) == [["a", "b"]]
    assert latex_lines(table, tmp_path) == ["a & b"]


def test_another_kind_of_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"table\.xlsx; the name must end in \.csv or \.tex"):
        export_table(pd.DataFrame({"a": [1]}), tmp_path / "table.xlsx")
