"""Tables as files for spreadsheets and papers."""

from pathlib import Path

import pandas as pd

__all__: list[str] = []


def export_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table's columns as `.csv` or as a `.tex` tabular (booktabs). Text stays text."""
    path = Path(path)
    if path.suffix not in (".csv", ".tex"):
        raise ValueError(f"cannot export to {path.name}; the name must end in .csv or .tex")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        table.map(_not_a_formula).rename(columns=_not_a_formula).to_csv(path, index=False)
    else:
        style = table.style.hide(axis="index").format(_to_latex).format_index(_to_latex, axis=1)
        style.to_latex(path, hrules=True, encoding="utf-8")


def _not_a_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\ it would open a length
    "\n": " ",
    "±": r"$\pm$",
    "∞": r"$\infty$",
    "β": r"$\beta$",
    "λ": r"$\lambda$",
    "γ": r"$\gamma$",
    "−": "$-$",
    "–": "--",
}


def _to_latex(cell: object) -> str:
    if pd.isna(cell):
        return "--"
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell).translate(str.maketrans(_LATEX))
