"""From cells of text to numbers, truth values or text, without losing anything on the way."""

import re
from contextlib import suppress
from datetime import datetime, time
from numbers import Integral, Real

import numpy as np
import pandas as pd

from cari_lib.tabular.reading.names import find_name, quoted, rows_named
from cari_lib.tabular.reading.options import Options

# Among numbers these mean a gap. Among words they may be a category, so they stay.
GAPS = ("na", "n/a", "nan", "null", "#n/a", "<na>")
EXACT_DIGITS = 15  # a float holds every whole number of this length
FEW_WORDS, FEW_CELLS = 10, 0.1  # more text than both makes a column one of codes, such as tickets

_SIGN, _SPACES, _OTHER = "[-+−]?", " \u00a0\u202f'’", {".": ",", ",": "."}


def _numeral(mark: str) -> re.Pattern[str]:
    groups = f"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_SPACES}][0-9]{{3}})+"
    digits = f"(?:(?:[0-9]+|{groups})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?"
    return re.compile(f"{_SIGN}(?:{digits}|inf(?:inity)?|∞)", re.IGNORECASE | re.ASCII)


_NUMERALS = {mark: _numeral(mark) for mark in ".,"}  # by their decimal mark
_TO_PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-", "∞": "inf"} | dict.fromkeys(_OTHER[mark] + _SPACES))
    for mark in ".,"
}
# In numerals that stand a line each: one whose digits a number would not keep.
_CODE = re.compile(f"\n(?:0[0-9]|{_SIGN}[0-9]{{{EXACT_DIGITS + 1},}}\n)")
_DECIMAL_POINT = re.compile(r"\n-?0\.|\.[0-9]{0,2}\n|\.[0-9]{4}")  # it cannot group thousands
_PLAIN_CHARACTERS = str.maketrans(dict.fromkeys("0123456789.eE+-\n"))


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMERALS.values())


def as_text(cell: object) -> str:
    """A cell of a sheet or a DataFrame, as a CSV file would have it."""
    if isinstance(cell, str):
        return cell.strip()
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    if isinstance(cell, float | np.floating) and cell.is_integer() and abs(float(cell)) < 1e15:
        return str(int(cell))
    return str(cell)


def type_columns(cells: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Each column in the type that its cells call for. The index names the rows in messages."""
    as_words = {find_name(cells.columns, name, "text_columns") for name in options.text_columns}
    typed, problems, undecided = {}, [], []
    marks: set[str] = set()

    def finish(column: _Column) -> None:
        try:
            typed[column.name] = column.typed(marks)
        except ValueError as error:
            problems.append(f"column {column.name!r} {error}")

    for name, values in cells.items():
        column = _Column(values, options, name in as_words)
        if column.is_numeric and column.mark is None and column.two_ways:
            undecided.append(column)
        else:
            marks |= {column.mark} if column.is_numeric and column.mark else set()
            finish(column)
    for column in undecided:
        finish(column)
    if problems:
        more = [f"{len(problems) - 5} more columns have such faults."] * (len(problems) > 5)
        raise ValueError("\n".join(problems[:5] + more))
    return pd.DataFrame({name: typed[name] for name in cells.columns}).set_axis(cells.index)


class _Column:
    """A column's cells, sorted into numbers that came as such, numerals, gaps and words."""

    def __init__(self, cells: pd.Series, options: Options, as_words: bool) -> None:
        self.name, self.rows, self.options = cells.name, cells.index, options
        self.as_words = as_words or isinstance(cells.dtype, pd.CategoricalDtype)
        self.numbers, self.text = _separate(cells, self.as_words)
        self.mark = options.decimal  # or the one that the column itself shows
        if not self.as_words and self.mark != ",":
            self._take_plain_numerals()
        self.distinct = set(self.text) - {"", *options.missing}
        self.is_numeric = not self.as_words and self._sort_cells()

    def _take_plain_numerals(self) -> None:
        """A short cut, ten times as fast, for the usual column that raises no question."""
        lines = "\n".join(["", *self.text, ""])
        if lines.translate(_PLAIN_CHARACTERS) or _CODE.search(lines):
            return
        if (shows_point := _DECIMAL_POINT.search(lines)) or "." not in lines:
            with suppress(ValueError):
                filled = self.text != ""
                self.numbers[filled] = self.text[filled].astype(float)
                self.text[:], self.mark = "", "." if shows_point else self.mark

    def _sort_cells(self) -> bool:
        fits = {m: set(filter(_NUMERALS[m].fullmatch, self.distinct)) for m in self.mark or ".,"}
        best = max(fits, key=lambda mark: len(fits[mark]))
        self.numerals, either = fits[best], fits[best] & fits.get(_OTHER[best], set())
        self.words = {cell for cell in self.distinct - self.numerals if cell.lower() not in GAPS}
        self.two_ways = {cell for cell in either if "." in cell or "," in cell}
        if telling := "".join(self.numerals - either):
            # 1,234 beside 2.5 may be a slip; beside 1,234.5 it is not.
            doubtful = _OTHER[best] in "".join(self.two_ways) and _OTHER[best] not in telling
            self.mark = None if doubtful else best
        if _CODE.search("\n".join(["", *self.numerals, ""])):
            return False
        given = self.numbers[~np.isnan(self.numbers)]
        if not self.words:
            return bool(self.numerals or len(given) or not self.distinct)
        numbers = len(given) + len(self._rows_of(self.numerals))
        words, kinds = len(self._rows_of(self.words)), len(self.words)
        mostly = numbers > words or len(self.numerals) + len(set(given)) > kinds
        return mostly and (kinds <= FEW_WORDS or words <= FEW_CELLS * numbers)

    def typed(self, marks: set[str]) -> pd.Series:
        """`marks` are the decimal marks that the table's other columns show."""
        if not self.is_numeric:
            return self._as_words()
        if self.words:
            raise ValueError(self._about_words())
        values = self.numbers
        if self.numerals:
            at = self._among(self.numerals)
            values[at] = _parse(self.text[at], self.mark or self._choose_mark(marks))
        gaps = list(filter(_NUMERALS["."].fullmatch, self.options.missing))
        values[np.isin(values, _parse(np.array(gaps, object), "."))] = np.nan
        if (infinite := np.isinf(values)).any():
            spellings = list(map(str, np.unique(values[infinite])))
            raise ValueError(
                f"has an infinite value in {rows_named(self.rows[infinite])}. Correct it, or set "
                f"missing={_as_option(spellings)} to read it as a missing value."
            )
        whole = (values % 1 == 0).all() and np.abs(values).max() < 10**EXACT_DIGITS
        return pd.Series(values.astype(np.int64) if whole else values)

    def _as_words(self) -> pd.Series:
        given = ~np.isnan(self.numbers)
        self.text[given] = list(map(as_text, self.numbers[given]))
        present = set(self.text) - {"", *self.options.missing}
        words = pd.Series(np.where(self._among(present), self.text, np.nan))
        if self.as_words or not all(word.lower() in ("true", "false") for word in present):
            return words
        truth = words.map({word: word.lower() == "true" for word in present})
        return truth.astype("boolean" if truth.hasnans else bool)

    def _choose_mark(self, marks: set[str]) -> str:
        """For numerals such as 1,234. Other columns alone never make a mark group thousands."""
        used = {mark for mark in ".," if mark in "".join(self.numerals)}
        if not self.two_ways or (used == {"."} and marks != {","}):
            return "."
        if used == marks == {","}:
            return ","
        first = self._among(self.two_ways).argmax()
        as_point, as_comma = (_parse(self.text[[first]], mark)[0] for mark in ".,")
        raise ValueError(
            f"has {self.text[first]!r} in row {self.rows[first]}, which can be read in two ways. "
            f"Set decimal='.' if it is {as_point:g}, or decimal=',' if it is {as_comma:g}."
        )

    def _about_words(self) -> str:
        at = self._among(self.words)
        words, rows = list(dict.fromkeys(self.text[at])), self.rows[at].tolist()
        found = f"holds numbers, but has the text {quoted(words)} in {rows_named(rows)}. "
        if all(map(is_number, words)):
            found += "Its decimal mark is not that of the rest, which decimal sets. "
        ways = [f"missing={_as_option(words[:FEW_WORDS])} if that means a missing value"]
        if len(rows) <= 5 and isinstance(rows[0], int):
            ways.append(f"skip_rows={_as_option(rows)} if the row holds no data")
        ways.append(f"or text_columns={self.name!r} if the column holds categories")
        above = f" If row {rows[0]} is the header, set header_row={rows[0]}." if at[0] else ""
        return f"{found}Correct it, or set {', '.join(ways)}.{above}"

    def _among(self, cells: set[str]) -> np.ndarray:
        return np.fromiter(map(cells.__contains__, self.text), bool, len(self.text))

    def _rows_of(self, cells: set[str]) -> pd.Index:
        return self.rows[self._among(cells)]


def _separate(cells: pd.Series, as_words: bool) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that came as numbers, which no decimal mark may alter, and the rest as text."""
    numbers, text = np.full(len(cells), np.nan), np.full(len(cells), "", object)
    if isinstance(cells.dtype, pd.StringDtype):
        text[:] = list(map(str.strip, cells.to_numpy(object, na_value="")))
        return numbers, text
    if cells.dtype.kind in "fiu" and not as_words:
        values = cells.to_numpy(float, na_value=np.nan, copy=True)
        if cells.dtype.kind == "f" or not (np.abs(values) >= 10**EXACT_DIGITS).any():
            return values, text
    for place, cell in enumerate(cells.astype(object)):
        if not as_words and _is_short(cell):
            numbers[place] = cell
        else:
            text[place] = as_text(cell)
    return numbers, text


def _is_short(cell: object) -> bool:
    """Whether it is a number that a float holds exactly."""
    if isinstance(cell, Integral):
        return not isinstance(cell, bool) and abs(int(cell)) < 10**EXACT_DIGITS
    return isinstance(cell, Real)


def _parse(numerals: np.ndarray, mark: str) -> np.ndarray:
    if mark == ".":
        with suppress(ValueError):  # groups and typographic signs take the long way
            return numerals.astype(float)
    return np.array([float(cell.translate(_TO_PLAIN[mark])) for cell in numerals])


def _as_option(items: list) -> str:
    return repr(items[0] if len(items) == 1 else items)
