import math
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from fedinspect.datasets.tables.numbers import parse_numbers
from fedinspect.datasets.tables.table import read_table
from fedinspect.errors import UserError

FORMS = {
    "plain": 'id,Melt heat,line\n007,1231.5,"A, old"\n008,,B\n009,-2.25,B\n',
    "German": "\ufeffid;Melt heat;line\r\n007;1.231,5;A, old\r\n008;n/a;B\r\n009;\u22122,25;B\r\n;;\r\n",
    "titled": "sep=;\nWeek 3\n\nID;melt_heat;Line;\n;°C;;\n"
    "007;1 231,5;A, old;\n008;-;B;\n009;-2,25;B;\nTotal;1;;\n",
    "spaced": 'line, id, Melt heat\r"A, old", 007, "1,231.5"\r B, 008, #DIV/0!\r \r B, 009, -2.25e0',
    "joined": "\tid\tMelt heat\tline\n0\t007\t1231.5\tA, old\n"
    "\tid\tMelt heat\tline\n0\t008\t\tB\n1\t009\t-2.25\tB\n",
}


def assert_is_the_sample(table):
    assert table.texts(table.find("id")) == ["007", "008", "009"]
    assert table.texts(table.find("line")) == ["A, old", "B", "B"]
    np.testing.assert_equal(table.numbers(table.find("melt heat")), [1231.5, math.nan, -2.25])


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, form):
    assert_is_the_sample(read_table(tmp_path / "upload.csv", FORMS[form].encode()))


def test_workbook_gives_its_data_sheets_and_parquet_its_types(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("notes").write(0, 0, "Ask the lab")
        march, april = book.add_worksheet(), book.add_worksheet()
        for at, row in enumerate(
            [["Week 3"], [], ["id", "Melt heat", "line"], ["007", 1231.5, "A, old"], ["008", None, "B"]]
        ):
            march.write_row(at, 0, row)
        for at, row in enumerate([["line", "id", "Melt heat"], ["B", "009", "-2,25"]]):
            april.write_row(at, 0, row)
    assert_is_the_sample(table := read_table(tmp_path / "a.xlsx"))
    assert table.lines == [4, 5, 2]

    columns = {
        "id": ["007", "008", "009"],
        "Melt heat": [1231.5, None, -2.25],
        "at": [datetime(2024, 1, 1)] * 3,
    }
    pl.DataFrame(columns | {"line": pl.Series(["A, old", "B", "B"], dtype=pl.Categorical)}).write_parquet(
        tmp_path / "a.parquet"
    )
    assert_is_the_sample(read_table(tmp_path / "a.parquet"))


def test_a_workbooks_numbers_keep_every_digit_even_beside_typed_ones(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["leak rate", 3.21e-12, 1.234, "2,5"])
    assert read_table(tmp_path / "a.xlsx").numbers("leak rate").tolist() == [3.21e-12, 1.234, 2.5]


@pytest.mark.parametrize(
    "text",
    [
        "part;result\nR-7;nok\n4712;ok\n",
        "part;result\nR-4711;void\n4712;ok\n",
        "vin;model\nWVW123;sedan\n4712;estate\n",
        "part;station;result\n1;Dichtheit;ok\n2;Gesamtprüfung;nok\n",
        "part;size;result\n1;large;ok\n2;average;nok\n",
        "size;heat;result\naverage;230;1\nlarge;231;0\naverage;232;1\n",
        ";part;result\n0;A;ok\nretest;B;nok\n2;C;ok\n",
        "part;;result\nA;;ok\nB;scratch;nok\n",
    ],
)
def test_no_parts_row_is_taken_for_headings_units_or_totals(tmp_path, text):
    assert read_table(tmp_path / "a.csv", text.encode()).lines == list(range(2, text.count("\n") + 1))


@pytest.mark.parametrize("foot", ["Line 1;Total;", ";Gesamtsumme;7", "Sum;;7\nAverage;;3,5"])
def test_units_and_totals_are_no_parts(tmp_path, foot):
    text = f"part;result;flow\n-;-;cm3/s\nA;ok;3\nB;nok;4\n{foot}\n"
    assert read_table(tmp_path / "a.csv", text.encode()).texts("part") == ["A", "B"]


def test_rows_keep_the_numbers_that_a_spreadsheet_shows(tmp_path):
    assert read_table(tmp_path / "a.csv", FORMS["titled"].encode()).lines == [6, 7, 8]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234;0,5\n", 1234),
        ("a;b\n1.234;0.5\n", 1.234),
        ("a;b\n1.234;5\n", 1.234),
        ("a;b\n1,234;0,5\n", 1.234),
        ("a;b\n1,234;0.5\n", 1234),
        ("a;b\n1,234;5\n", math.inf),
        ("a;b\nca. 12;5\n", math.inf),
        ("a;b\n31.01.2024;5\n", math.inf),
    ],
)
def test_a_mark_that_could_be_either_goes_by_the_table_or_is_refused(tmp_path, text, expected):
    assert read_table(tmp_path / "a.csv", text.encode()).numbers("a")[0] == expected


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_numbers_survive_any_marks(hundredths, marks):
    values = [whole / 100 for whole in hundredths]
    cells = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    assert parse_numbers(pl.Series(cells)).tolist() == values


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        ("a;b\n1;Süd\n".encode("cp1252"), "save it as 'CSV UTF-8'"),
        ("a;b\n1;2\n".encode("utf-16"), "save it as 'CSV UTF-8'"),
        (b"a,b\n1,2\n1,5,2\n", "row 3 has more cells"),
        (b"a,b,a\n1,2,3\n", "several columns are called 'a'"),
        (b"PK\x03\x04 cut off", "not a whole"),
        (b"PAR1 cut off", "not a whole"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read_table(tmp_path / "a.csv", content).find("a")


def test_a_part_of_a_table_reads_its_numbers_as_the_whole_does(tmp_path):
    part = read_table(tmp_path / "a.csv", b"a;b\n0,5;x\n1.234;y\n").part([1])
    assert (part.numbers("a").tolist(), part.lines) == ([1234], [3])
