"""What settles a file's ambiguities, and how large a table may be."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cari_lib.helpers.checks import check_choice, check_count
from cari_lib.helpers.dates import ORDERS

LIMITS = {"rows": 5_000_000, "columns": 10_000, "cells": 200_000_000, "bytes": 2_000_000_000}


@dataclass(kw_only=True)
class Options:
    """The options of `read_table`. Those that take a list also take one item."""

    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    skip_rows: Any = ()
    ragged_rows: str | None = None
    fix_headers: bool = False
    missing: Any = ()
    text_columns: Any = ()
    date_order: Any = None
    latest_year: int | None = None
    multiline_cells: bool | None = None
    formulas: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.encoding, str):
            raise ValueError(f"encoding must be a name such as 'cp1252', not {self.encoding!r}")
        if self.separator == r"\t":  # as a shell passes it
            self.separator = "\t"
        if self.separator is not None and not (
            isinstance(self.separator, str) and len(self.separator.strip('"\r\n')) == 1
        ):
            raise ValueError(f"separator must be one character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.header_row is not None:
            check_count("header_row", self.header_row, low=0)
        if self.ragged_rows is not None:
            check_choice("ragged_rows", self.ragged_rows, ("pad", "skip", "row_names"))
        orders = self.date_order
        for order in (
            orders.values() if isinstance(orders, dict) else [orders] * (orders is not None)
        ):
            check_choice("date_order", order, ORDERS)
        if self.latest_year is not None:
            check_count("latest_year", self.latest_year, low=100, high=9999)
        check_choice("multiline_cells", self.multiline_cells, (None, False, True))
        check_choice("formulas", self.formulas, (None, "missing"))
        check_choice("fix_headers", self.fix_headers, (False, True))
        self.skip_rows = [check_count("each of skip_rows", row) for row in as_list(self.skip_rows)]
        self.missing = [str(word).strip() for word in as_list(self.missing)]
        self.text_columns = as_list(self.text_columns)


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def check_size(**sizes: int) -> None:
    sizes["cells"] = sizes.get("rows", 0) * sizes.get("columns", 0)
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise ValueError(
                f"the table has {size:,} {unit}, and the limit is {LIMITS[unit]:,}; "
                "save a part of it"
            )
