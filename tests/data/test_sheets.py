import bz2
import csv
import datetime
import gzip
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from simstudy.data.reading import files, read_matrix, read_sheet, write_table
from simstudy.data.reading.summaries import statistics_row, total_row
from simstudy.validation import InputError

_X = np.random.default_rng(0).uniform(-3, 3, 40).round(3)
TABLE = pd.DataFrame({"Durée": _X, "load": 1250.5 * np.arange(40), "y": (np.sin(_X) + np.cos(range(40)) / 5).round(4)})
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
R_STYLE = {"index_label": False, "quoting": csv.QUOTE_NONNUMERIC}
R_TABLE = TABLE.set_axis(map(str, range(1, 41)))


def save(content, name="data.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def numbers(content, names=("x", "y"), use="observations", **options):
    sheet = read_sheet(content if isinstance(content, Path) else save(content), "y", **options)
    return sheet.numbers([sheet.find(name) for name in names], use)


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "spaces": CLEAN.replace(",", " "),
    "aligned": TABLE.to_string(index=False),
    "aligned with row names": TABLE.to_string(),
    "spaces and tabs": CLEAN.replace(",", " \t ").replace("\n", " \n"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "spaces and decimal commas": TABLE.to_csv(index=False, sep=" ", decimal=","),
    "thousands": TABLE.assign(load=TABLE["load"].map("{:,.1f}".format)).to_csv(index=False),
    "cells as formulas": re.sub(r"[^,\n]+", r'="\g<0>"', CLEAN),
    "quoted cells as formulas": re.sub(r"[^,\n]+", r'"=""\g<0>"""', CLEAN),
    "pandas index": TABLE.to_csv(),
    "the response's name as a label": TABLE.assign(wet=["n", "y"] * 20, z=1).to_csv(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title": f"Trial 7; y, by load\ny\n\n{CLEAN}",
    "title over spaces": f"How y depends on the load\n\n{CLEAN.replace(',', ' ')}",
    "metadata": f"Response,y\nDate,2024-01-05\n{CLEAN}",
    "many comments": '# y, in "metres\n' * 500 + CLEAN,
    "comments over spaces": "# y in metres\n" + CLEAN.replace(",", " "),
    "comments between rows": CLEAN.replace("\n", '\n# day 2, "cold, wet\n', 3) + "#end\n",
    "savetxt": "# about y\n# " + CLEAN.replace(",", " "),
    "savetxt with commas": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\r\n\r\n,,\r\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "footnotes": CLEAN + "\nSource: the 2024 survey\n* provisional,,\n",
    "units": CLEAN.replace("\n", "\ns,kg/m3,%\n", 1),
    "one unit": CLEAN.replace("\n", "\n,(1/s),\n", 1),
    "Markdown": "".join(f"| {row.replace(',', ' | ')} |\n" for row in CLEAN.split()).replace(
        "\n", "\n|--:|:-:|---|\n", 1
    ),
    "psql": CLEAN.replace(",", " | ").replace("\n", "\n-----+-----+-----\n", 1),
    "DOS ending": CLEAN + "\x1a",
    "minus signs": CLEAN.replace("-", "−"),
    "other spelling": CLEAN.replace("Durée,load,y", " DURÉE ,Load_, Y "),
    "write.table": R_TABLE.to_csv(sep=" ", **R_STYLE),
    "write.table with commas": R_TABLE.to_csv(**R_STYLE),
    "write.table unquoted": R_TABLE.to_csv(sep="\t", index_label=False),
    "write.table, last column empty": R_TABLE.assign(z="").to_csv(sep="\t", **R_STYLE).replace('""', ""),
    "write.table with names": TABLE.set_axis([f"car {i}" for i in range(40)]).to_csv(sep=" ", **R_STYLE),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(form):
    assert_array_equal(numbers(FORMS[form], TABLE.columns), TABLE)


@given(
    st.lists(st.tuples(*[st.floats(-1e12, 1e12)] * 2), min_size=1, max_size=4),
    st.sampled_from(",;\t| "),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_numbers_come_back_exactly_or_the_decimal_mark_is_asked_for(rows, separator, mark, ending, quoting):
    table = pd.DataFrame([[repr(value).replace(".", mark) for value in row] for row in rows], columns=["x", "y"])
    content = table.to_csv(index=False, sep=separator, lineterminator=ending, quoting=quoting)
    assert_array_equal(numbers(content, decimal=mark), rows)
    if not all(len(cell.partition(mark)[2]) == 3 for cell in table.to_numpy().ravel() if mark in cell):
        assert_array_equal(numbers(content), rows)


@given(st.text(st.characters(categories=["L", "S"], min_codepoint=0xA0), min_size=1, max_size=3))
def test_valid_utf8_is_utf8(name):
    assert read_sheet(save(f"{name}t,y\n1,−3.06\n"), "y").names == [f"{name}t", "y"]


def test_compressed_text(monkeypatch):
    for name, compress in {"data.csv.GZ": gzip.compress, "data.bz2": bz2.compress}.items():
        assert_array_equal(numbers(save(compress(CLEAN.encode()), name), TABLE.columns), TABLE)
    with pytest.raises(InputError, match="cannot read"):
        numbers(save(gzip.compress(CLEAN.encode())[:-30], "cut.gz"))
    monkeypatch.setattr(files, "_LARGEST", len(CLEAN) - 1)
    with pytest.raises(InputError, match="holds more than"):
        numbers(Path("data.csv.GZ"))


@pytest.mark.parametrize("separator", ",; ")
def test_a_very_wide_table(separator):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 7001))).rename(columns={0: "y"})
    sheet = read_sheet(save(table.to_csv(index=False, sep=separator)), "y")
    assert_array_equal(sheet.numbers(range(7001)), table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n2,abc\n3,4", "'abc' in column y, row 3"),
        ("x,y\n1,2\n2,inf\n3,4", "'inf' in column y, row 3"),
        ("x,y\n1,2\n2,1e999\n3,4", "in column y, row 3"),
        ("x,y\n1,2\n2,1_0\n3,4", "'1_0'"),
        ("x,y\n1,2\n2,***\n3,4", "--missing"),
        ("x,y\n1,2\n#DIV/0!,3\n3,4", "'#DIV/0!' in column x, row 3"),
        ("x,y\n1,2\nx,y\n3,4", "'x' in column x, row 3"),
        ("x,yy\n1,2", "unknown column y. Did you mean yy"),
        ("x yy\n1 2", "unknown column y. Did you mean yy"),
        ("x,y,y\n1,2,3", "columns 2 and 3"),
        ("x,y\n1,5,2\n2,6,25\n", "row 2 has 3 cells"),
        ("x y z\n1 2 3\n4   6\n7 8 9", "row 3 has 2 cells"),
        ("x (m) y\n1 2\n3 4", "3 names"),
        ("x\ty\tz\n1\t5\t2\t\n2\t7\t4\t\n", "may be R's row names"),
        ("x;y\n1.5;2\n2;3,5\n3;4", "mixes decimal marks"),
        ("x;y\n1;850\n2;990\n3;1,060", "'1,060' in column y, row 4 could have"),
        ("x\ty\n1\t850\n2\t990\n3\t1.060", "'1.060' in column y, row 4 could have"),
        ("x y\n1 1.250\n2 1.990\n3 1.060", "--decimal"),
        ("x;y\n1.234;2\n2;3\n3;4", "--decimal"),
        ('x,y\n1.5,2\n"2,345",3\n3,4', "--decimal"),
        ('y,x,note\n1,2,"a\n2,3,b\n3,4,c\n', "quotation mark"),
        ("name,x,y\na,1,2\nb,2,3\nc,3,3\nTotal,6,8", "'Total' in column name, row 5 marks a summary"),
        ("name,x,y\na,1,2\nb,2,3\nc,3,3\nGrand Total,6,8", "row 5 marks a summary"),
        ("name,x,y\na,1,2\nb,2,3\nc,3,4\nMean:,2,3\nn,3,3", "row 5 marks a summary"),
        ("name,x,y\nTOTAL (all),6,8\na,1,2\nb,2,3\nc,3,3", "row 2 marks a summary"),
        ("name,x,y\na,1,2\nb,2,3\nc,3,7\nd,4,9\nRazem,10,21", "row 6 holds the total"),
        *((f"name,x,y\na,1,2\nb,2,3\n{label},2,2", "row 4 marks") for label in ("All", "RE Model", "Gesamt")),
        ("name,x,y\na,1,2\nSubtotal (95% CI),1,1\n" + "b,2,3\n" * 4, "row 3 marks a summary"),
        ("name,x,y\na,1,2\nb,2,3\nNorth Total,3,5\n" + "c,2,3\n" * 4, "row 4 marks a summary"),
        ("sex,x,y\n" + "f,1,2\nm,1,3\nTotal,1,5\n" * 3, "row 4 marks a summary"),
        ("sex,x,y\n" + "Total,1,5\nf,1,2\nm,1,3\nTotal,1,9\nf,1,4\nm,1,5", "row 2 marks a summary"),
        ("x,y\n1,2\n2,3\n3,7\n4,9\n10,21\n2.5,5.25", "row 6 holds the total"),
        ("name,x,y\nWorld,1001,2100\na,200,500\nb,250,550\nc,300,450\nd,250,600", "row 2 holds the total"),
        ("name,x,y\na,1,2\nb,2,3\nStd. Deviation,2,2", "row 4 marks"),
        ("x,y\n1,2\n2,3\n3,7\n4,9\n5,8\n6,-999", "give --missing -999"),
        ("x,y\n1,2\n2,3\n3,7\n4,9\n5,8\n6,-999.9", "give --missing -999.9;"),
        ("x,y\n1,2\n2,3\n3,7\n4,9\n5,8\n6,-999\n7,-888", "give --missing -999;"),
        ("x,y\n1,2\n2,3\n3,998\n4,9\n5,8\n6,999\n7,4", "give --missing 999;"),
        ("x,y\n0,2\n1,3\n99,7\n1,9\n0,8\n1,4", "'99' in column x, row 4 looks like a code"),
        ("x,y\n1,5%\n2,0.07\n3,9%", "'0.07' in column y, row 3 lacks the %"),
        ("x,y\n1,$5\n2,€7\n3,$9", "lacks the"),
        ("name,x,y\na,n.d.,n.d.\nb,2,3\nc,3,5", "'n.d.' in column x, row 2"),
        ("x,y\n1o,abc\n2,3\n3,5", "'1o' in column x, row 2"),
        ("x,y\n1,2\n".encode("utf-16-le"), "save it as UTF-8"),
        (gzip.compress(b"x,y\n1,2\n", mtime=0), "unpack it"),
        ("x,y\n", "no rows"),
        ("", "no header"),
    ],
)
def test_nothing_is_silently_misread(content, message):
    with pytest.raises(InputError, match=message):
        numbers(content)


@pytest.mark.parametrize("separator", ";\t ")
def test_the_decimal_mark_can_be_named(separator):
    content = "x;y\n1.234;2\n2;3\n3;4".replace(";", separator)
    assert [numbers(content, decimal=mark)[0, 0] for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize("digits", [15, 3, 2])
@pytest.mark.parametrize(
    "closing", ["mean", "mean std", "mean sem count", "std mean", "min max mean std", "count mean std min median max"]
)
def test_closing_statistics_need_no_label(closing, digits):
    content = CLEAN + TABLE.agg(closing.split()).round(digits if "min" not in closing else 4).to_csv(
        index=False, header=False
    )
    with pytest.raises(InputError, match="row 42 holds the"):
        numbers(content, ["y", "Durée", "load"])


@pytest.mark.parametrize("last", [",9,12", "\nI,9,12", "M,9,12", "I,8.75,12.5", "Max,28,18"])
def test_a_summary_of_the_eight_schools(last):
    content = "school,y,se\nA,28,15\nB,8,10\nC,-3,16\nD,7,11\nE,-1,9\nF,1,11\nG,18,10\nH,12,18\n"
    assert len(numbers(content + "I,9,12", ["y", "se"], "estimates")) == 9
    with pytest.raises(InputError, match="of the rows above it"):
        numbers(content + last, ["y", "se"], "estimates")


@pytest.mark.parametrize(
    "content",
    [
        "y,a,b\n39.3,-1,-1\n40.0,-1,1\n40.9,1,-1\n41.5,1,1\n40.4,0,0",
        "y,a,b\n31.37,0,10\n48.02,0,15\n44.91,1,10\n38.56,1,15\n40.72,0.5,12.5\n40.18,0.5,12.5",
        "y,a,b\n11.2,1,0\n9.4,0,1\n16.4,0,0\n15.3,0.5,0.5\n16.9,0.5,0\n10.1,0,0.5\n13.2,0.333,0.333",
    ],
)
def test_a_centre_point_is_data_though_its_response_is_the_mean(content):
    assert len(numbers(content, "yab")) == content.count("\n")


def test_observations_are_seldom_taken_for_summaries():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        x = rng.integers(0, rng.choice([2, 5, 50]), (2, rng.integers(5, 30)))
        values = np.r_[[(x[0] + rng.normal(size=x.shape[1])).round(rng.integers(3))], x]
        found = statistics_row(values, np.zeros(8, bool))
        refused += total_row(values) is not None or bool(found and found.is_certain)
    assert refused <= 1


def test_nines_can_be_measurements():
    content = "x,y\n20,2\n45,3\n99,7\n61,9\n80,8\n33,{}"
    assert numbers(content.format(4))[2, 0] == 99
    assert numbers(content.format(999), missing=["NA"])[5, 1] == 999


def test_signs_of_percentages_and_money():
    content = 'x,y\n"$1,200.50",5%\n-$3,NA\n$ 4,-0.5 %'
    assert_array_equal(numbers(content), [[1200.5, 5], [-3, np.nan], [4, -0.5]])
    assert_array_equal(numbers("x;y\nR$ 29,2;₹3\nR$ 1,5;₹4"), [[29.2, 3], [1.5, 4]])
    assert_array_equal(numbers("x,y\nCHF 2.5,3 kr\nCHF 1,4 kr"), [[2.5, 3], [1, 4]])
    assert_array_equal(numbers("x;y\n1,5%;5%\n2%;7,25%", use="estimates"), [[1.5, 5], [2, 7.25]])
    with pytest.raises(InputError, match="only one of y and x has %"):
        numbers("x,y\n0.01,5%\n0.02,7%", "yx", "estimates")


def test_a_grade_called_average_is_data():
    assert len(numbers("grade,x,y\npoor,1,2\naverage,2,3\ngood,3,3\naverage,6,8")) == 4


def test_a_total_that_adds_nothing_up_is_a_label():
    assert len(numbers("surgery,x,y\n" + "partial,1,2\nnone,2,7\ntotal,4,3\n" * 3 + "ALL,1,1")) == 10


def test_what_is_skipped_or_guessed_gets_a_note():
    notes = read_sheet(save("x,y\nŁódź,1\n# of visits,2\nb,3\n\nSource: us\n".encode("cp1250")), "y").notes
    assert "not UTF-8" in notes[0]
    assert [note[-15:] for note in notes[1:]] == ["skipped: rows 3", "skipped: rows 6"]
    assert not any(read_sheet(save(CLEAN.encode(encoding)), "y").notes for encoding in ("utf-8", "utf-8-sig", "utf-16"))
    assert len(numbers("x,y\n1,2\n\n3,\n")) == len(numbers("x,y,z\n1,2,aa\n\n3,4,bb\n")) == 2


def test_missing_values():
    content = "x,y\n1,?\n#N/A,3\n***,-999.0\n Absent ,5\n.b,#NULL!\n"
    expected = [[1, np.nan], [np.nan, 3], [np.nan, np.nan], [np.nan, 5], [np.nan, np.nan]]
    assert_array_equal(numbers(content, missing=["***", "-999", "absent"]), expected)


def test_rows_keep_their_numbers_in_the_file():
    assert list(read_sheet(save("title\nx,y\n1,2\n2,3\n3,4\n"), "y").rows) == [3, 4, 5]
    assert list(read_sheet(save("title\nx,y\n1,2\n\n2,3\n3,4\n"), "y").rows) == [3, 5, 6]
    assert list(read_sheet(save("# a\nx y\n1 2\n# b\n\n 2  3\n"), "y").rows) == [3, 6]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d %b %Y",
        "%d%b%Y",
        "%d%b%Y:%H:%M:%S",
        "%Y%m%d",
        "%m/%d/%Y %I:%M %p",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
def test_dates(form):
    dates = pd.Series(pd.to_datetime(["2024-05-02", None, "2024-06-30", "2023-12-01"]))
    sheet = read_sheet(save(pd.DataFrame({"x": dates.dt.strftime(form), "y": 1}).to_csv(index=False)), "y")
    assert sheet.kinds([0, 1]) == ["dates", "numbers"]
    assert_array_equal(sheet.dates(0), dates)


@pytest.mark.parametrize(
    ("step", "forms"),
    [
        ("QS", ["%Y Q{}", "%Yq{}", "Q{} %Y", "%Y-Q{}", "%Y{}", "%Y0{}", "%Y.{}"]),
        ("MS", ["%Y%m", "%Y%m.0", "%YM%m", "%Y/%m", "%m/%Y", "%m.%Y", "%m%Y", "%Y.%m"]),
        ("W-MON", ["%G%V", "%G-W%V", "%Gw%V"]),
        ("5D", ["%d%m%Y", "%m%d%Y"]),
        ("31h", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]),
    ],
)
def test_periods_and_dates_in_digits(step, forms):
    dates = pd.date_range("2020-11-02", periods=20, freq=step)
    for form in forms:
        table = pd.DataFrame({"x": [date.strftime(form).format(date.quarter) for date in dates], "y": 1})
        sheets = [read_sheet(save(table.to_csv(index=False)), "y")]
        if table["x"].str.isdigit().all() or form == "%Y.%m":
            table.astype(float).to_parquet("data.parquet")
            sheets.append(read_sheet(Path("data.parquet"), "y"))
        for sheet in sheets:
            assert sheet.kinds([0]) == ["dates"], form
            assert_array_equal(sheet.dates(0), dates)


@pytest.mark.parametrize(
    "values",
    [range(200001, 200041), range(199951, 200051), range(200001, 202000, 101), [20001, 20012, 20903], [195003, 2e5]],
)
def test_numbers_that_begin_like_years_stay_numbers(values):
    assert read_sheet(save("y,x\n" + "".join(f"1,{value}\n" for value in values)), "y").kinds([1]) == ["numbers"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01022024 01032024", "the day or the month first"),
        ("01/02/2024 01/03/2024", "the day or the month first"),
        ("2000.1 2000.2 2000.9 2000.10 2000.11 2001.1", "a month or a number"),
        ("2000/01 2001/02 2002/03", "a month or a fiscal year"),
        ("2009-10 2010-11 2011-12", "a month or a fiscal year"),
        ("2024-02-28 2024-02-30", "row 3 cannot be read"),
        ("Jan-20 Feb-20", "row 2 cannot be read"),
        ("05-Jan-50 06-Jan-70", "row 2 cannot be read"),
    ],
)
def test_doubtful_dates(cells, message):
    with pytest.raises(InputError, match=message):
        read_sheet(save("y,x\n" + "".join(f"1,{cell}\n" for cell in cells.split())), "y").dates(1)


@pytest.mark.parametrize("index", [pd.RangeIndex(1990, 2030), pd.Index(_X)])
def test_a_parquet_index_is_a_column(index):
    TABLE.set_axis(index.rename("x")).to_parquet("data.parquet")
    assert_array_equal(numbers(Path("data.parquet")), np.c_[index, TABLE["y"]])


def test_the_sheets_of_a_workbook():
    path = Path("DATA.xlsx")
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="about")
        TABLE.to_excel(book, sheet_name="first", index=False, startrow=3, startcol=1)
    assert_array_equal(numbers(path, TABLE.columns), TABLE)
    with pd.ExcelWriter(path, mode="a", engine="openpyxl") as book:
        TABLE.to_excel(book, sheet_name="second", index=False)
    with pytest.raises(InputError, match="first and second"):
        numbers(path)
    assert_array_equal(numbers(path, TABLE.columns, sheet="second"), TABLE)


def test_merged_cells_and_jottings():
    book = openpyxl.Workbook()
    for row in (
        ["x", "y", "z", None, "mean y", 3.5],
        [7, 1, 1, None, "sd", 2],
        [None, 2, 2],
        [8, 3, 3],
        [9, None, 4],
        [6, 5, 5],
        [],
        [5, 6, 6],
    ):
        book.active.append(row)
    for cells in ("A2:A3", "B4:B5", "A6:A7", "B6:B7", "C6:C7"):
        book.active.merge_cells(cells)
    book.save("data.xlsx")
    assert_array_equal(numbers(Path("data.xlsx")), [[7, 1], [7, 2], [8, 3], [9, np.nan], [6, 5], [5, 6]])


@pytest.mark.parametrize(("name", "key"), [("data.xlsx", 123456789012), ("data.parquet", 2**60 + 1)])
def test_shrink_keeps_identifiers_and_truth_values(cli, name, key):
    table = pd.DataFrame({"key": pd.array([key, None, 3], "Int64"), "ok": True, "y": [1, 2, 4], "se": 1.5})
    table.to_excel(name, index=False) if name.endswith("xlsx") else table.to_parquet(name)
    assert cli("shrink", name, "--estimate", "y", "--se", "se").code == 0
    written = pd.read_csv("results/shrink/shrunk.csv", dtype=str, na_filter=False)
    assert (list(written["key"]), list(written["ok"])) == ([str(key), "", "3"], ["true"] * 3)


def workbook(cell, hidden=False):
    book = openpyxl.Workbook()
    for row in (["x", "y", "day"], [1, 1.234, datetime.date(2024, 1, 2)], [2, cell, None], [3, 5.678, "2024-03-04"]):
        book.active.append(row)
    book.active.row_dimensions[4].hidden = hidden
    book.save("data.xlsx")
    return Path("data.xlsx")


def test_the_cells_of_a_workbook():
    assert_array_equal(numbers(workbook("#N/A"))[:, 1], [1.234, np.nan, 5.678])
    assert_array_equal(read_sheet(workbook(1), "y").dates(2), np.array(["2024-01-02", "NaT", "2024-03-04"], "M8[D]"))
    with pytest.raises(InputError, match="'#DIV/0!' in column y, row 3"):
        numbers(workbook("#DIV/0!"))
    with pytest.raises(InputError, match="'True' in column y, row 3"):
        numbers(workbook(True))
    assert read_sheet(workbook(1), "y").notes == []
    assert read_sheet(workbook(1, hidden=True), "y").notes[0].endswith("are used: 4")


@pytest.mark.parametrize(("stored", "value"), [("<v/>", None), ("<v>0</v>", None), ("<v>4</v>", 4)])
def test_a_formula_needs_its_result(stored, value):
    with zipfile.ZipFile(workbook("=A3*2")) as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).decode().replace("<v />", stored).replace("<v></v>", stored))
    if value is None:
        with pytest.raises(InputError, match="row 3 is a formula that was never calculated"):
            numbers(Path("new.xlsx"))
    else:
        assert numbers(Path("new.xlsx"))[1, 1] == value


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.gz"])
def test_a_damaged_file(name):
    with pytest.raises(InputError, match="cannot read"):
        numbers(save(workbook(1).read_bytes()[:-100], name))


def test_a_workbooks_suffix_may_hide_text_or_another_workbook():
    for form in ("tabs", "UTF-16", "clean"):
        assert_array_equal(numbers(save(FORMS[form], "data.xls"), TABLE.columns), TABLE)
    assert numbers(save(workbook(7).read_bytes(), "data.xls"))[1, 1] == 7
    with pytest.raises(InputError, match="holds HTML"):
        numbers(save(TABLE.to_html(), "data.xls"))


def test_the_text_of_a_quoted_cell_is_no_formula():
    assert read_sheet(save('y,note\n1,"a,="",b"\n2,="c, d"\n'), "y").text(1).to_pylist() == ['a,=",b', "c, d"]


@pytest.mark.parametrize(
    "content",
    [
        *(FORMS[form] for form in FORMS if "label" not in form),
        *(TABLE.to_csv(index=False, header=False, sep=separator) for separator in ",;\t "),
        TABLE.to_csv(index=False, header=False, sep=";", decimal=","),
        TABLE.to_csv(index=False, header=False, sep=" ", decimal=","),
        TABLE.to_csv(index=False, header=[0, 1, 2]),
        TABLE.to_csv(header=[0, 1, 2]),
        TABLE.to_csv(index_label="Id"),
        TABLE.to_csv(index=False, header=False).replace("\n", ",\n"),
    ],
    ids=lambda content: "",
)
def test_a_matrix_with_or_without_a_header(content):
    assert_array_equal(read_matrix(save(content)), TABLE)


def test_a_matrix_keeps_every_row_and_column_or_says_why_not():
    assert_array_equal(read_matrix(save("1,0\n2,1\n3,0\n")), [[1, 0], [2, 1], [3, 0]])
    assert_array_equal(read_matrix(save("0,1\n1,0\n0,1\n")), [[0, 1], [1, 0], [0, 1]])
    assert len(read_matrix(save("1,0,0\n0,1,0\n0,0,1\n0,0,0\n1,1,1\n"))) == 5
    assert_array_equal(read_matrix(save("x\n1.5\n2\n")), [[1.5], [2]])
    assert_array_equal(read_matrix(save("id,dose,x\n1,0,5\n2,1,3\n3,2,4\n")), [[0, 5], [1, 3], [2, 4]])
    for content, message in {
        "1,2\n3,\n5,6": "missing value in column 2, row 2",
        "1,2o\n3,4\n5,6": "'2o' in column 2, row 1",
        "a,b\n1,2o\n3,4\n5,6": "'2o' in column b, row 2",
        "words": "no table",
    }.items():
        with pytest.raises(InputError, match=message):
            read_matrix(save(content))


def test_text_is_written_back_as_typed_and_inert():
    sheet = read_sheet(save('=id,y\n007,1\n=1+1,2\n-3.50,3\n"a, ""b""",4\n-A1,5\n'), "y")
    write_table(file := io.BytesIO(), [("=id", sheet.text(0)), ("mean", np.array([1, 2, 3, 4, np.nan]))])
    assert list(csv.reader(io.StringIO(file.getvalue().decode()))) == [
        ["'=id", "mean"],
        *(["007", "1"], ["'=1+1", "2"], ["-3.50", "3"], ['a, "b"', "4"], ["'-A1", ""]),
    ]


def test_a_named_decimal_mark_keeps_numbers_that_look_like_months():
    path = save("y,x\n" + "".join(f"1,{month}.{2001 + month % 2}\n" for month in range(1, 9)))
    assert [read_sheet(path, "y", decimal=mark).kinds([1]) for mark in (None, ".")] == [["dates"], ["numbers"]]
