"""Each kind of file as cells under their headers, by the row numbers that its user sees."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from cari_lib.tabular.reading.layout import SAMPLE_ROWS, cut_table, drop_rows, find_separator
from cari_lib.tabular.reading.names import find_name, quoted
from cari_lib.tabular.reading.options import LIMITS, Options, check_size

_ENCODINGS = (
    "Save it as UTF-8, or set encoding: Excel's plain CSV is usually encoding='cp1252', and its "
    "Unicode text encoding='utf-16'."
)


def read_cells(path: Path, options: Options) -> pd.DataFrame:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file at {path.absolute()}")
    if path.suffix.lower() not in _READERS:
        raise ValueError(f"cannot read this kind of file; save it as one of {', '.join(_READERS)}")
    check_size(bytes=path.stat().st_size)
    try:
        return _READERS[path.suffix.lower()](path, options)
    except ImportError as error:
        raise ImportError(f"{path.name} needs the extra `tables` of cari-lib: {error}") from error


def frame_cells(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """A DataFrame's cells. A named index counts among the columns."""
    check_size(rows=len(table), columns=table.shape[1])
    if named := [name for name in table.index.names if name and name not in table.columns]:
        table = table.reset_index(named)
    if not table.index.is_unique or table.index.nlevels > 1:
        table = table.reset_index(drop=True)
    return drop_rows(table, options)


def _read_text(path: Path, options: Options) -> pd.DataFrame:
    text = _decode(path, options.encoding)
    separator = options.separator
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):  # Excel's own first line
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    if not text or text.isspace():
        raise ValueError("the table is empty")
    if (lines := text.count("\n")) > LIMITS["rows"] + SAMPLE_ROWS:
        check_size(rows=lines)
    sample = (line[0] for line in re.finditer(r".*[^\s,;|].*\n?", text[: 2**22]))
    separator = separator or find_separator(list(islice(sample, SAMPLE_ROWS)))
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    content = text.encode()  # a quarter of the size of a text buffer
    del text

    # pandas pads a short row without a word, so the cells are counted first.
    widths: list[int] = []
    try:
        for row in csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8"), **dialect):
            widths.append(len(row))
            if len(row) > LIMITS["columns"]:
                check_size(columns=len(row))
        check_size(rows=len(widths) - SAMPLE_ROWS, columns=max(widths))
        grid = pd.read_csv(
            io.BytesIO(content),
            names=range(max(widths)),
            dtype="string",
            na_filter=False,
            skip_blank_lines=False,
            **dialect,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        row_number = len(widths) + isinstance(error, csv.Error)
        raise ValueError(f"row {row_number} opens a quote that is never closed") from error
    grid = pd.DataFrame({place: cells.fillna("").str.strip() for place, cells in grid.items()})
    grid.index += 1
    return cut_table(grid, options, pd.Series(widths, grid.index))


def _decode(path: Path, encoding: str) -> str:
    name = "UTF-8" if encoding == "utf-8-sig" else encoding
    try:
        text = path.read_text(encoding=encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}. {_ENCODINGS}") from None
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"row {row} is not {name} text. {_ENCODINGS}") from None
    except UnicodeError as error:
        raise ValueError(f"the file is not {name} text ({error}). {_ENCODINGS}") from None
    if "\0" in text:
        row = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"row {row} is not {name} text. {_ENCODINGS}")
    return text.removeprefix("\ufeff")


def _read_parquet(path: Path, options: Options) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        shape = pyarrow.parquet.read_metadata(path)
    except pyarrow.ArrowException as error:
        raise ValueError(f"this is not a whole Parquet file ({error})") from error
    check_size(rows=shape.num_rows, columns=shape.num_columns)
    table = pd.read_parquet(path, dtype_backend="numpy_nullable")  # long ids survive beside gaps
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    return drop_rows(table.set_axis(range(1, len(table) + 1)), options)


def _read_workbook(path: Path, options: Options) -> pd.DataFrame:
    try:
        book = pd.ExcelFile(path, engine="openpyxl")
    except (BadZipFile, KeyError) as error:
        raise ValueError(f"this is not a whole xlsx workbook ({error})") from error

    def grid(sheet: str, rows: int | None = None) -> pd.DataFrame:
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=rows)
        check_size(rows=len(cells), columns=cells.shape[1])
        cells = cells.map(lambda cell: cell.strip() if isinstance(cell, str) else cell)
        return cells.astype(object).fillna("").set_axis(range(1, len(cells) + 1))

    with book:
        names = list(map(str, book.sheet_names))
        if options.sheet is not None:
            names = [find_name(names, options.sheet, "sheet", kind="sheet")]
        tops = {name: grid(name, SAMPLE_ROWS).ne("").sum(axis=1) for name in names}
        tables = [name for name, counts in tops.items() if (counts > 1).sum() > 1]
        tables = tables or [name for name, counts in tops.items() if counts.any()] or names[:1]
        if len(tables) > 1:
            raise ValueError(
                f"the sheets {quoted(tables, most=30)} each hold a table; choose one, as in "
                f"sheet={tables[0]!r}"
            )
        return cut_table(grid(tables[0]), options, None)


_READERS = dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat", ".data"), _read_text) | {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".xlsx": _read_workbook,
    ".xlsm": _read_workbook,
}
