"""Tables as files for spreadsheets and papers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from cari_lib.helpers.outputs import write_output


def export_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table as `.csv` or as a `.tex` tabular (booktabs). Text stays text.

    The index is written only if it has a name, as that of a pivot table does. An earlier export
    is replaced, and any other file at `path` raises a `FileExistsError`.
    """
    path = Path(path).expanduser()
    if path.suffix not in (".csv", ".tex"):
        raise ValueError(f"cannot export to {path.name}; the name must end in .csv or .tex")
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    if path.suffix == ".csv":
        for place, dtype in enumerate(table.dtypes):
            if not pd.api.types.is_numeric_dtype(dtype):
                table.isetitem(place, table.iloc[:, place].map(_not_a_formula))
        text = table.rename(columns=_not_a_formula).to_csv(index=False)
    else:
        style = table.style.hide(axis="index").format(_to_latex).format_index(_to_latex, axis=1)
        text = style.to_latex(hrules=True)
    write_output(path, text.encode())


def _not_a_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = re.sub("\r\n?", "\n", cell)  # a lone carriage return goes unquoted, and ends the row
    return f"'{text}" if text.startswith(tuple("=+-@\t\n")) else text


_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\ it would open a length
    "*": "{*}",  # and this would be swallowed
    "\n": " ",
    "\r": " ",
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
    if isinstance(cell, float | np.floating):
        size = abs(float(cell))  # three decimals would print a learning rate as zero
        return "$-$" * bool(cell < 0) + (f"{size:.2g}" if 0 < size < 0.001 else f"{size:.3f}")
    pieces = re.split("(?<=-)(?=-)", str(cell))  # TeX would join hyphens into a dash
    return "{}".join(piece.translate(str.maketrans(_LATEX)) for piece in pieces)
