"""Each kind of file as cells under their headers, by the row numbers that its user sees."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from cari_lib.tabular.reading.layout import SAMPLE_ROWS, cut_table, drop_rows, find_separator
from cari_lib.tabular.reading.names import counted
from cari_lib.tabular.reading.options import LIMITS, Options, check_size
from cari_lib.tabular.reading.workbooks import read_workbook

_STRAY_QUOTE = "Correct it, or set multiline_cells=False to read such a quote as part of the text"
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


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    usual = csv.field_size_limit(LIMITS["bytes"] + 2**20)  # the limit is the whole process's
    try:
        yield
    finally:
        csv.field_size_limit(usual)


@_cells_of_any_length()
def _read_text(path: Path, options: Options) -> pd.DataFrame:
    text = _decode(path, options.encoding)
    separator = options.separator
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):  # Excel's own first line
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    if not text or text.isspace():
        raise ValueError("the table is empty")
    if (lines := text.count("\n")) > LIMITS["rows"] + SAMPLE_ROWS:
        check_size(rows=lines)
    as_in_r = re.match(r'"[^"\n]*"(?:(.)"[^"\n]*")*\n"[^"\n]*"([ \t,;|])', text)
    separator = separator or (as_in_r[2] if as_in_r and as_in_r[1] in (None, as_in_r[2]) else None)
    sample = (line[0] for line in re.finditer(r".*[^\s,;|].*\n?", text[: 2**22]))
    separator = separator or find_separator(list(islice(sample, SAMPLE_ROWS)))
    if options.multiline_cells is False:
        text = _with_stray_quotes_as_text(text, separator)
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    content = text.encode()  # a quarter of the size of a text buffer
    del text

    widths = _count_cells(content, dialect, options)  # pandas pads a short row without a word
    try:
        grid = pd.read_csv(
            io.BytesIO(content),
            names=range(widths.max()),
            dtype="string",
            na_filter=False,
            skip_blank_lines=False,
            **dialect,
        )
    except pd.errors.ParserError as error:
        found = f"row {len(widths)} opens a quote that is never closed"
        raise ValueError(f"{found}. {_STRAY_QUOTE}.") from error
    grid = pd.DataFrame({place: cells.fillna("").str.strip() for place, cells in grid.items()})
    grid.index += 1
    by_habit = bool(as_in_r) or (separator in " \t" and options.ragged_rows is None)
    if by_habit or options.ragged_rows == "row_names":
        _make_room_for_row_names(grid, widths, options)
    table = cut_table(grid, options, widths)
    table.attrs["separator"] = separator
    return table


def _count_cells(content: bytes, dialect: dict[str, Any], options: Options) -> pd.Series:
    """The width of each row. A quote that seems to have swallowed rows is refused."""
    lines: list[str] = []

    def source() -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(content), "utf-8"):
            lines.append(line)
            yield line

    widths, spanning, suspects = [], 0, []
    for row in csv.reader(source(), **dialect):
        widths.append(len(row))
        if len(row) > LIMITS["columns"]:
            check_size(columns=len(row))
        if len(lines) > 1 and options.multiline_cells is None:
            spanning += 1
            usual = max(widths[-5:])
            whole = [
                line.count(dialect["delimiter"]) + 1 == usual for line in lines if line.strip()
            ]
            broken = _with_stray_quotes_as_text(record := "".join(lines), dialect["delimiter"], "")
            if broken != record or (
                usual > 1 and whole[0] and whole[-1] and 2 * sum(whole) > len(whole)
            ):
                suspects.append((len(widths), len(lines) - 1, broken != record))
        lines.clear()
    # Among many cells of several lines, a few look like rows by chance.
    for row_number, swallowed, certain in suspects:
        if certain or 2 * len(suspects) > spanning:
            raise ValueError(
                f"row {row_number} opens a quote that swallows {counted(swallowed, 'more line')}"
                f". {_STRAY_QUOTE}, or multiline_cells=True if they are one cell."
            )
    check_size(rows=len(widths) - SAMPLE_ROWS, columns=max(widths))
    return pd.Series(widths, range(1, len(widths) + 1))


def _with_stray_quotes_as_text(text: str, separator: str, limit: str = "\n") -> str:
    """Quote each cell whose opening quote does not close at the end of a cell, before `limit`."""
    ends = re.escape(separator) + "\n"
    closed = f'"(?:[^"{limit}]|"")*+"[ \u00a0]*(?![^{ends}])'
    cells = re.compile(f'(?<![^{ends}]) *(?:{closed}|("[^{ends}]*))')
    return cells.sub(
        lambda cell: '"' + cell[1].replace('"', '""') + '"' if cell[1] else cell[0], text
    )


def _make_room_for_row_names(grid: pd.DataFrame, widths: pd.Series, options: Options) -> None:
    """R's `write.table` gives its first column, of row names, no cell in the header."""
    rows = widths[(widths > 1) | grid[0].ne("")].drop(options.skip_rows, errors="ignore")
    width, asked = grid.shape[1], options.ragged_rows == "row_names"
    headers = rows.index[(rows == width - 1) & (rows.shift(-1) == width)]
    if len(headers) and (asked or (rows.iloc[1:] == width).all()):
        body = grid.loc[rows.index[rows.index > headers[0]]]
        if asked or (body[0].is_unique and body[width - 1].ne("").any()):
            grid.loc[headers[0]] = ["", *grid.loc[headers[0]].iloc[:-1]]
            widths[headers[0]] = width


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


_READERS = dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat", ".data"), _read_text) | {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}
