"""Every way of saving a table gives the same table, or a message that says what to set."""

import csv
import io
import random
import re
import tracemalloc
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cari_lib import read_table
from cari_lib.tabular.reading import options

CLEAN = pd.DataFrame(
    {
        "id": ["007", "010", "123", "044", "500", "061"],
        "Größe, cm": [170.5, 1.25, np.nan, -0.125, 1234.5, 1e-7],
        "visits": [3, 0, 12, 1500, -2, 7],
        "region": ["NA", "EU", "None", "a; b", "NA", 'say "hi"'],
        "account": [str(2**62 + n) for n in range(6)],
        "member": [True, False, True, True, False, False],
        "label": ["yes", "no", "no", "yes", "no", "yes"],
    }
)


def dates(*days):
    return np.array(days, "datetime64[us]")


@pytest.fixture
def workbook(tmp_path):
    def save(rows, merges=(), **cells):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for place, value in cells.items():
            book.active[place] = value
        for merged in merges:
            book.active.merge_cells(merged)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(saved_as))
        return read_table(tmp_path / "t.csv", **options)

    return read


def saved_untidily(chance):
    """`CLEAN`, with a random choice of the things that people and their programs do."""
    separator, comma = chance.choice(",;\t|"), chance.random() < 0.5
    rows = list(csv.reader(io.StringIO(CLEAN.to_csv(index=False))))
    for row in rows[1:]:
        row[1] = row[1].replace(".", ",") if comma else row[1]
        row[5] = row[5].upper() if comma else row[5]
    habits = {habit for habit in range(9) if chance.random() < 0.4}
    if 0 in habits:
        rows = [[f" {cell}\u00a0 " for cell in row] for row in rows]
    if 1 in habits:
        rows = [[str(place) if place >= 0 else "", *row] for place, row in enumerate(rows, -1)]
    if 2 in habits:
        rows = [["", *row[:3], "", *row[3:]] for row in rows]
    if 3 in habits:
        rows = [row + [""] * chance.randint(1, 2) for row in rows]
    if 4 in habits:
        for _ in range(3):
            rows.insert(chance.randint(0, len(rows)), chance.choice([[], [""] * 4, ["  "]]))
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if 5 in habits else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    titles = ["Survey\n", "Survey, wave 2\n\n", f"Survey{separator * 6}\nSaved:{separator}2024\n"]
    top = f"sep={separator}\n" * (6 in habits) + chance.choice(titles) * (7 in habits)
    ending = chance.choice(["\n", "\r\n", "\r"])
    return "\ufeff" * (8 in habits) + (top + text.getvalue()).replace("\n", ending)


@pytest.mark.parametrize("seed", range(30))
def test_an_untidy_file_gives_the_clean_table(read, seed):
    assert_frame_equal(read(saved_untidily(random.Random(seed))), CLEAN, check_exact=True)


def test_every_format_gives_the_same_table(tmp_path):
    CLEAN.to_csv(tmp_path / "t.TSV", sep="\t", index=False)
    CLEAN.set_index("id").to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["Collected in May."]}).to_excel(book, index=False)
        CLEAN.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "Survey"
    for name in ("t.TSV", "t.parquet", "t.xlsx"):
        assert_frame_equal(read_table(tmp_path / name), CLEAN, check_exact=True)


def test_floats_come_back_to_the_last_bit(read):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)) * 1e3, columns=list("abc"))
    assert_frame_equal(read(table.to_csv(index=False)), table, check_exact=True)
    assert_frame_equal(read(table.to_csv(sep=";", decimal=",")), table, check_exact=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1,5;2,5\n3,5;4,5\n", {"x": [1.5, 3.5], "y": [2.5, 4.5]}),
        ("A, b, c\nx;y\n1,5;2,5\n3,5;4,5\n", {"x": [1.5, 3.5], "y": [2.5, 4.5]}),
        ("x,y\n1,a;b\n2,c;d\n", {"x": [1, 2], "y": ["a;b", "c;d"]}),
        ("x y\n1  a\n2 b\n", {"x": [1, 2], "y": ["a", "b"]}),
        ("city\nNew York\nRome\n", {"city": ["New York", "Rome"]}),
        ("Survey, wave 2\n\nx,y\n1,a\n2,b\n", {"x": [1, 2], "y": ["a", "b"]}),
        ("x,,z\n1,2,3\n4,5,6\n", {"x": [1, 4], "column 2": [2, 5], "z": [3, 6]}),
        (",x\n5,1\n9,2\n", {"column 1": [5, 9], "x": [1, 2]}),
        ("0,1\n0.5,2\n1.5,3\n", {"0": [0.5, 1.5], "1": [2, 3]}),
        ("2019,2020,y\n5,6,a\n7,8,b\n", {"2019": [5, 7], "2020": [6, 8], "y": ["a", "b"]}),
        ('x,y\n"1,234.5",a\n"2,000",b\n', {"x": [1234.5, 2000], "y": ["a", "b"]}),
        ("x;y\n1.234,5;1,250\n−2 000;2,125\n", {"x": [1234.5, -2000], "y": [1.25, 2.125]}),
        ("x,y\n1.234,a\n2.345,b\n", {"x": [1.234, 2.345], "y": ["a", "b"]}),
        ("x,y\n1,NA\nNA,null\n#N/A,\n", {"x": [1, np.nan, np.nan], "y": ["NA", "null", np.nan]}),
        ('x,y\n1,"two\n\nlines"\n2,b\n', {"x": [1, 2], "y": ["two\n\nlines", "b"]}),
        ("x,y\n1,\n2,\n", {"x": [1, 2], "y": [np.nan, np.nan]}),
        (
            "x,,z\nfern,p,a\nmoss,q,b\n",
            {"x": ["fern", "moss"], "column 2": ["p", "q"], "z": ["a", "b"]},
        ),
        ("By:,Ann\nx,y,z\na,b,c\nd,e,f\n", {"x": ["a", "d"], "y": ["b", "e"], "z": ["c", "f"]}),
        ('"x" "y"\n"1" 1,5 "a b"\n"2" 2,5 "c"\n', {"x": [1.5, 2.5], "y": ["a b", "c"]}),
        ('"x","y"\n"p",4,"a"\n"q",5,"b"\n', {"column 1": ["p", "q"], "x": [4, 5], "y": ["a", "b"]}),
        ('"x"\n"1" 4\n"2" 5\n', {"x": [4, 5]}),
        ("x y\n1 4 a\n2 5 b\n", {"x": [4, 5], "y": ["a", "b"]}),
        ("x\ty\np\t4\t6\nq\t5\t7\n", {"column 1": ["p", "q"], "x": [4, 5], "y": [6, 7]}),
        ("x\ty\n4\t6\t\n5\t7\t\n", {"x": [4, 5], "y": [6, 7]}),
        ("x,y\n1.250,0.5\n2,1.5\n", {"x": [1.25, 2], "y": [0.5, 1.5]}),
        ("5 km,10 km\n21,44\n25,52\n", {"5 km": [21, 25], "10 km": [44, 52]}),
        ("x,y\ntotal,1\nnone,2\ntotal,3\n", {"x": ["total", "none", "total"], "y": [1, 2, 3]}),
        ("x,y\n1,INF\n2,ENG\n3,ART\n", {"x": [1, 2, 3], "y": ["INF", "ENG", "ART"]}),
    ],
    ids=repr,
)
def test_layouts_that_have_one_reading(read, text, expected):
    assert_frame_equal(read(text), pd.DataFrame(expected))


def test_codes_of_which_most_are_digits_stay_text(read):
    tickets = [f"PC {n}" if n % 3 == 0 else str(1000 + n) for n in range(60)]
    assert list(read("ticket,y\n" + "".join(f"{t},1\n" for t in tickets))["ticket"]) == tickets


# The file, what the message must say, an option that it must name, and the column x that follows.
AMBIGUOUS = [
    ("T\n\nx,y\n1,a\n?,b\n3,a\n", r"'x' .* '\?' in row 5", {"missing": "?"}, [1, np.nan, 3]),
    ("x,y\n1,a\n2,b\n3+,a\n", r"'x' .* row 4", {"text_columns": "x"}, ["1", "2", "3+"]),
    ("x,y\n1,a\n2,b\nNone,a\n", "'None' in row 4", {"missing": "None"}, [1, 2, np.nan]),
    ("x,y\n1,4\n2,5\nTotal,9\n", "'Total' in row 4", {"skip_rows": 4}, [1, 2]),
    ("n,x\na,4\nb,5\nTotal,9\n", "'Total' in row 4", {"skip_rows": 4}, [4, 5]),
    ("n,x\na,4\nb,5\nTotal,9\n", "'Total' in row 4", {"text_columns": "n"}, [4, 5, 9]),
    ("n,x,y\na,4,p\na total,4,\nb,5,q\nb total,5,\n", "totals", {"skip_rows": [3, 5]}, [4, 5]),
    ("x,y\ncm,kg\n1,4\n2,5\n", "'cm' in row 2", {"skip_rows": 2}, [1, 2]),
    ('x,y\n12,a\n"1,234",b\n', "'1,234' in row 3", {"decimal": "."}, [12, 1234]),
    ('x,y\n1.5,a\n"1,234",b\n', "'1,234' in row 3", {"decimal": "."}, [1.5, 1234]),
    ("x;y\n12;a\n1,234;b\n", "'1,234' in row 3", {"decimal": ","}, [12, 1.234]),
    ("x;y\n1.234;0,5\n2.500;1,5\n", "'1.234' in row 2", {"decimal": ","}, [1234, 2500]),
    ("x;y\n1.234;a\n2,5;b\n", "'1.234' in row 2", {"decimal": ","}, [1234, 2.5]),
    ("x;y\n1,5;a\n2.5;b\n3,5;c\n", "'2.5' in row 3", {"skip_rows": 3}, [1.5, 3.5]),
    ("x,y\n1,a\n-inf,b\n", "'x' has an infinite value in row 3", {"missing": "-inf"}, [1, np.nan]),
    ("x,y\n1,a\n1e999,b\n", "infinite value in row 3", {"missing": "inf"}, [1, np.nan]),
    ("x,y, x\n1,2,3\n", "'x' is repeated, in columns 1 and 3", {"fix_headers": True}, [1]),
    ("x,y\n1,a\nx,y\n2,b\n", "header is repeated in row 3", {"fix_headers": True}, [1, 2]),
    ("x,y\n1,a\n\n2,b,c\n3,a\n", "row 4 has a cell to", {"ragged_rows": "skip"}, [1, 3]),
    ("x;y\n950;a\n1.200;b\n", "'1.200' in row 3", {"decimal": ","}, [950, 1200]),
    ("x,y\n950,a\n1.200,b\n", "'1.200' in row 3", {"decimal": "."}, [950, 1.2]),
    ("x;y\n2.500;a\n1.200;b\n", "'2.500' in row 2", {"decimal": ","}, [2500, 1200]),
    ("x,y\n2.500 €,a\n1.200 €,b\n", "'2.500 €' in row 2", {"decimal": ","}, [2500, 1200]),
    ("x,y\n$5,a\n?,b\n$7,a\n", r"'\?' in row 3", {"missing": "?"}, [5, np.nan, 7]),
    (
        "x,y\n5 kg,a\n300 g,b\n7 kg,a\n",
        "'300 g' in row 3",
        {"text_columns": "x"},
        ["5 kg", "300 g", "7 kg"],
    ),
    ("x,y\n01/02/2024,a\n", "'01/02/2024' in row 2", {"date_order": "dmy"}, dates("2024-02-01")),
    ("x,y\n01/02/2024,a\n", "02 January 2024", {"date_order": "mdy"}, dates("2024-01-02")),
    (
        "x,y\n24-01-31,a\n24-02-15,b\n",
        "row 2",
        {"date_order": "ymd"},
        dates("2024-01-31", "2024-02-15"),
    ),
    ("x,y\n31/01/45,a\n", "century", {"latest_year": 2029}, dates("1945-01-31")),
    ("x,y\n31/01/45,a\n", "century", {"latest_year": 2068}, dates("2045-01-31")),
    (
        "x,y\n2024-01-31,a\n2024-02-30,b\n2024-03-01,b\n",
        "row 3",
        {"missing": "2024-02-30"},
        dates("2024-01-31", None, "2024-03-01"),
    ),
    (
        "x,y\n31/01/2024,a\n01/30/2024,b\n",
        "row 3",
        {"missing": "01/30/2024"},
        dates("2024-01-31", None),
    ),
    ("x,y\np,4,a\nq,5,b\n", "one cell more", {"ragged_rows": "row_names"}, [4, 5]),
    ("x,y\n4,p,a\n5,q,b\n", "one cell more", {"ragged_rows": "pad"}, [4, 5]),
    (
        'y\tx\n1\t"best\n2\tok\n3\t27" wide\n',
        "row 2 opens",
        {"multiline_cells": False},
        ['"best', "ok", '27" wide'],
    ),
    (
        'x,y\n"best,1\n"a, b",2\n27",3\n',
        "row 2 opens",
        {"multiline_cells": False},
        ['"best', "a, b", '27"'],
    ),
    (
        'x,y\n"best,1\nok,2\n27",3\n',
        "row 2 opens",
        {"multiline_cells": False},
        ['"best', "ok", '27"'],
    ),
    ('y,x\n1,"best\n2,ok\n', "row 2 opens", {"multiline_cells": False}, ['"best', "ok"]),
    (
        'y,x\n1,"Hi\nwell, ok"\n2,b\n',
        "row 2 opens",
        {"multiline_cells": True},
        ["Hi\nwell, ok", "b"],
    ),
    ("x,y,z\n1,a,b\n2,b\n3,a,a\n", "row 3 has fewer", {"ragged_rows": "pad"}, [1, 2, 3]),
]


@pytest.mark.parametrize(("text", "message", "option", "x"), AMBIGUOUS, ids=repr)
def test_the_option_that_a_message_names_settles_it(read, text, message, option, x):
    with pytest.raises(ValueError, match=f"t.csv: .*{message}") as refusal:
        read(text)
    ((name, value),) = option.items()
    assert f"{name}={value!r}" in str(refusal.value)
    expected = pd.Series(x, name="x", dtype="category" if option == {"text_columns": "x"} else None)
    pd.testing.assert_series_equal(read(text, **option)["x"], expected)


def test_a_first_row_of_data_is_not_taken_for_names(read):
    text = "5.1,3.5,a\n4.9,3,a\n6.3,3.3,b\n"
    with pytest.raises(ValueError, match="row 1 looks like data.*header_row=0"):
        read(text)
    assert list(read(text, header_row=0)["column 1"]) == [5.1, 4.9, 6.3]
    assert list(read(text, header_row=2).columns) == ["4.9", "3", "a"]


@pytest.mark.parametrize(("encoding", "row"), [("cp1252", 3), ("utf-16", 1), ("utf-16-le", 1)])
def test_an_encoding_is_never_guessed(read, encoding, row):
    text = "x,y\n1,a\n2,é\n" if encoding != "utf-16-le" else "x,y\n1,a\n2,b\n"
    with pytest.raises(ValueError, match=f"row {row} is not UTF-8.*encoding="):
        read(text, encoding)
    assert_frame_equal(read(text, encoding, encoding=encoding), read(text))


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        ("", {}, "the table is empty"),
        ("\ufeff\r\n,,\r\n", {}, "the table is empty"),
        ("x,y\n", {}, "the table is empty"),
        ('x,y\n1,a\n2,"b\n3,c\n', {}, "row 3 opens a quote"),
        ("x,y\n1,2\n", {"encoding": "latin-99"}, "unknown encoding 'latin-99'"),
        ("x,y\n1,2\n", {"separator": ";;"}, "one character"),
        ("x,y\n1,2\n", {"header_row": 9}, "header_row=9"),
        ("x,y\n1,2\n", {"skip_rows": [9]}, "skip_rows names row 9"),
        ("age,y\n1,2\n", {"text_columns": "agee"}, r"is it 'age'\?.* columns are 'age' and 'y'"),
        ("Ab,aB\n1,2\n", {"text_columns": "ab"}, "could be 'Ab' and 'aB'"),
    ],
    ids=repr,
)
def test_refusals_name_their_cause(read, text, option, message):
    with pytest.raises(ValueError, match=message):
        read(text, **option)


def test_a_column_is_found_in_another_case(read):
    assert list(read("Zip Code,y\n1,2\n", text_columns=["zip code"])["Zip Code"]) == ["1"]


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="2023", index=False)
        typed_in = pd.DataFrame({"x": [1.234, "2,5", "?"], "day": pd.Timestamp("2024-05-01")})
        typed_in.to_excel(book, sheet_name="Later", index=False, startrow=2)
    with pytest.raises(ValueError, match="'2023' and 'Later'.*sheet='2023'"):
        read_table(tmp_path / "t.xlsx")
    assert_frame_equal(read_table(tmp_path / "t.xlsx", sheet=2023), CLEAN)
    with pytest.raises(ValueError, match=r"'\?' in row 6"):
        read_table(tmp_path / "t.xlsx", sheet="later")
    table = read_table(tmp_path / "t.xlsx", sheet="later", missing="?", decimal=",")
    assert_frame_equal(
        table, pd.DataFrame({"x": [1.234, 2.5, np.nan], "day": dates(*["2024-05-01"] * 3)})
    )


def test_each_column_may_have_its_own_order_of_day_and_month(read):
    text = "x,y\n01/02/2024,01/31/2024\n"
    with pytest.raises(ValueError, match=r"'y' .* row 2.*date_order=\{"):
        read(text, date_order="dmy")
    table = read(text, date_order={"X": "dmy"})
    assert table.iloc[0].tolist() == [datetime(2024, 2, 1), datetime(2024, 1, 31)]


def test_a_data_frame_keeps_its_rows_and_index():
    table = read_table(pd.DataFrame({"x": ["$5", None, "?"]}, [7, 7, 2]), missing="?")
    assert_frame_equal(table, pd.DataFrame({"x": [5, np.nan, np.nan]}, [7, 7, 2]))


def test_a_cell_may_be_very_long(read):
    limit = csv.field_size_limit()
    assert read(f"x,y\n1,{'a' * 2 * limit}\n2,b\n")["y"].str.len().tolist() == [2 * limit, 1]
    assert csv.field_size_limit() == limit


def test_merged_cells_count_in_all_their_rows_and_columns(workbook):
    rows = [
        ["Visits"],
        ["site", "2023", None, "2024", None, "note"],
        [None, "kg", "cm", "kg", "bpm", None],
        ["north", 1, 2, 3, 4, "a"],
        [None, 5, None, 7, 8, "b"],
        ["south", 9, 8, 7, 6, None],
    ]
    merges = ["A1:F1", "A2:A3", "B2:C2", "D2:E2", "F2:F3", "A4:A5", "B5:C5"]
    expected = {
        "site": ["north", "north", "south"],
        "2023 kg": [1, 5, 9],
        "cm": [2, 5, 8],
        "2024 kg": [3, 7, 7],
        "bpm": [4, 8, 6],
        "note": ["a", "b", np.nan],
    }
    assert_frame_equal(read_table(workbook(rows, merges)), pd.DataFrame(expected))


def test_merged_cells_that_only_make_room_change_nothing(workbook):
    rows = [["x", None, "y"], [], [1, None, "a"], ["Later"], [2, None, "b"]]
    path = workbook(rows, ["A1:B2", "C1:C2", "A3:B3", "A4:C4", "A5:B5"])
    with pytest.raises(ValueError, match="row 4 is one merged cell.*skip_rows=4"):
        read_table(path)
    assert read_table(path, skip_rows=4).to_dict("list") == {"x": [1, 2], "y": ["a", "b"]}


@pytest.mark.parametrize("place", ["A200000", "XFD200000"])
def test_a_stray_cell_far_below_is_left_out_and_costs_no_memory(workbook, place):
    path = workbook([["x", "y"], [1, "a"], [2, "b"]], **{place: "oops"})
    tracemalloc.start()
    try:
        table, peak = read_table(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert table.to_dict("list") == {"x": [1, 2], "y": ["a", "b"]} and peak < 5e6


@pytest.mark.parametrize(("stored", "computed"), [("", False), ("0", False), ("8", True)])
def test_a_formula_needs_its_result(workbook, stored, computed):
    path = workbook([["x", "y"], [1, 3], [4, "=A3*2"]])
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub(b"<v ?/>|<v></v>", f"<v>{stored}</v>".encode(), part))
    if not computed:
        with pytest.raises(ValueError, match="formulas in row 3.*formulas='missing'"):
            read_table(path)
        assert read_table(path, skip_rows=3)["y"].tolist() == [3]
    y = read_table(path, formulas="missing")["y"]
    np.testing.assert_array_equal(y, [3, 8 if computed else np.nan])


def test_dates_that_a_spreadsheet_half_converted_are_refused(workbook):
    days = [datetime(2024, month, 1) for month in (10, 11, 12)] + ["13/01/2024", "14/01/2024"]
    with pytest.raises(ValueError, match="'13/01/2024' in row 5.*swaps day and month"):
        read_table(workbook([["day", "y"], *([day, 1] for day in days)]))


def test_long_ids_beside_gaps_keep_their_digits_in_parquet(tmp_path):
    pd.DataFrame({"id": pd.array([2**62 + 1, None]), "y": 1}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["id"][0] == str(2**62 + 1)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.xls"])
def test_a_file_of_another_kind_is_refused(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=name):
        read_table(tmp_path / name)
    (tmp_path / name).write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match=f"{name}: (this is not a whole|cannot read this kind)"):
        read_table(tmp_path / name)


@pytest.mark.parametrize("unit", options.LIMITS)
def test_the_limits_hold_for_every_format(tmp_path, monkeypatch, unit):
    CLEAN.to_csv(tmp_path / "t.csv", index=False)
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False)
    monkeypatch.setitem(options.LIMITS, unit, 5)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{unit}, and the limit is 5"):
            read_table(path)
