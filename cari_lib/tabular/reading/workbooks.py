"""A workbook's table. Only filled cells are held, so one far from the rest costs nothing."""

import re
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import pandas as pd

from cari_lib.helpers.wording import quoted, rows_named
from cari_lib.tabular.reading.layout import SAMPLE_ROWS, Merge, cut_table
from cari_lib.tabular.reading.names import find_name
from cari_lib.tabular.reading.options import Options, check_size

UNCOMPUTED = "=(never computed)"
Rows = dict[int, dict[int, Any]]  # values by row, from 1, and by column, from 0


def read_workbook(path: Path, options: Options) -> pd.DataFrame:
    import openpyxl

    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = _choose_sheet({sheet.title: sheet for sheet in book.worksheets}, options)
            rows, (merges, formulas) = _filled_rows(sheet), _merges_and_formulas(sheet)
            # XlsxWriter stores 0 for every formula, and asks the spreadsheet to compute them.
            if all(value in ("0", None) for value in formulas.values()) and _asks_to_compute(file):
                formulas = dict.fromkeys(formulas)
    except (BadZipFile, KeyError, ParseError, ZlibError) as error:
        raise ValueError(f"this is not a whole xlsx workbook ({error})") from error
    for (row, column), value in formulas.items():
        if value is None:
            rows.setdefault(row, {})[column] = "" if options.formulas else UNCOMPUTED
    columns = sorted({column for cells in rows.values() for column in cells})
    check_size(rows=len(rows) - SAMPLE_ROWS, columns=len(columns))
    values = [[rows[row].get(column, "") for column in columns] for row in sorted(rows)]
    grid = pd.DataFrame(values, sorted(rows), columns, dtype=object)
    table = cut_table(grid, options, merges=merges)
    found = table.index[table.eq(UNCOMPUTED).any(axis=1)].tolist()
    if found or UNCOMPUTED in table.columns:
        where = rows_named(found) if found else "the header"
        raise ValueError(
            f"no spreadsheet has computed the formulas in {where}. Recalculate the workbook in one "
            "and save it, or set formulas='missing' to read them as missing values."
        )
    return table


def _choose_sheet(sheets: dict[str, Any], options: Options) -> Any:
    if options.sheet is not None:
        return sheets[find_name(sheets, options.sheet, "sheet", kind="sheet")]
    tops = {name: _filled_rows(sheet, SAMPLE_ROWS).values() for name, sheet in sheets.items()}
    tables = [name for name, rows in tops.items() if sum(len(row) > 1 for row in rows) > 1]
    tables = tables or [name for name, rows in tops.items() if rows] or list(sheets)[:1]
    if len(tables) > 1:
        raise ValueError(
            f"the sheets {quoted(tables, most=30)} each hold a table; choose one, as in "
            f"sheet={tables[0]!r}"
        )
    return sheets[tables[0]]


def _filled_rows(sheet: Any, most: int | None = None) -> Rows:
    """An error such as #DIV/0! counts as an empty cell."""
    sheet.reset_dimensions()  # or every row is padded to the farthest cell
    rows = {}
    for number, row in enumerate(islice(sheet.rows, most), start=1):
        values = (
            (place, cell.value.strip() if isinstance(cell.value, str) else cell.value)
            for place, cell in enumerate(row)
            if cell.value is not None and cell.data_type != "e"
        )
        if row and (filled := {place: value for place, value in values if value != ""}):
            rows[number] = filled
    return rows


def _merges_and_formulas(sheet: Any) -> tuple[list[Merge], dict[tuple[int, int], str | None]]:
    """openpyxl shows neither while it streams values. A formula comes with its stored result."""
    from openpyxl.utils import range_boundaries

    merges, formulas = [], {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.get("ref"))
                merges.append(Merge(top, bottom, left - 1, right - 1))
            elif tag == "c" and len(element) and element[0].tag.endswith("}f"):
                result = element.findtext("{*}v") or ("" if element.get("t") == "str" else None)
                left, top, right, bottom = range_boundaries(element.get("r", "A1"))
                formulas[top, left - 1] = result
            elif tag == "row":
                element.clear()
    return merges, formulas


def _asks_to_compute(file: Any) -> bool:
    with ZipFile(file) as archive:
        return bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))
