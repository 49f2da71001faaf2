from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simstudy.fitting.analysis import select
from simstudy.fitting.sheets import read_sheet
from simstudy.regression import SeriesRegressor, SpectralRegressor

_X = np.random.default_rng(0).uniform(-3, 3, 40).round(3)
TABLE = pd.DataFrame(
    {"Durée x": _X, "load": 1250.5 * np.arange(40), "y": (np.sin(_X) + np.cos(np.arange(40)) / 5).round(4)}
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")


def read(content, name="data.csv", predictors=None, decimal=None, sheet=None):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return select(read_sheet(Path(name), "y", sheet, decimal), "y", predictors, decimal)


def assert_is_the_table(data):
    assert_array_equal(np.c_[data.X, data.y], TABLE)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        TABLE.to_csv(index=False, sep=";", decimal=","),
        TABLE.to_csv(index=False, decimal=","),
        TABLE.assign(load=TABLE["load"].map("{:,.1f}".format)).to_csv(index=False),
        TABLE.to_csv(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        f"Trial 7; y, by load\ny\n\n{CLEAN}",
        CLEAN.replace("\n", "\r\n\r\n,,\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("Durée x,load,y", " DURÉE_X ,Load, Y "),
    ],
    ids=range(16),
)
def test_a_file_as_people_save_it(content):
    assert_is_the_table(read(content))
    assert_is_the_table(read(content, predictors=["durée x", "LOAD"]))


def test_parquet_and_workbooks():
    TABLE.to_parquet("data.parquet")
    assert_is_the_table(read(None, "data.parquet"))
    with pd.ExcelWriter("DATA.xlsx") as workbook:
        pd.DataFrame({"notes": ["none"]}).to_excel(workbook, sheet_name="about")
        TABLE.to_excel(workbook, sheet_name="first", index=False, startrow=3, startcol=1)
    assert_is_the_table(read(None, "DATA.xlsx"))
    with pd.ExcelWriter("DATA.xlsx", mode="a") as workbook:
        TABLE.to_excel(workbook, sheet_name="second", index=False)
    with pytest.raises(ValueError, match="first and second"):
        read(None, "DATA.xlsx")
    assert_is_the_table(read(None, "DATA.xlsx", sheet="second"))


def test_missing_values_are_counted(cli, write):
    write("data.csv", "x,y,note\n1,2,a\n2,NA,b\n,3,c\n4,5\n5,4,\n6\n7,9,d\n")
    result = cli("fit", "data.csv", "--y", "y", "--x", "x", "--out", "out")
    assert "3 of 7 rows have missing values and are left out (y: 2, x: 1); rows 3, 4, 7" in result.out
    assert list(pd.read_csv("out/fitted.csv")["row"]) == [2, 5, 6, 8]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n2,abc\n3,4", "'abc' in column y, row 3"),
        ("x,y\n1,2\n2,inf\n3,4", "'inf' in column y, row 3"),
        ("x,y\n1,2\n2,1e999\n3,4", "in column y, row 3"),
        ("x,y\n1,2\n2,1_0\n3,4", "'1_0'"),
        ("x,yy\n1,2", "unknown column y. Did you mean yy"),
        ("x,y,y\n1,2,3", "columns 2 and 3"),
        ("x,y\n1,5,2\n", "row 2 has 3 cells"),
        ("x;y\n1.5;2\n2;3,5\n3;4", "mixes decimal marks"),
        ("x;y\n1.234;2\n2;3\n3;4", "--decimal"),
        ('x,y\n1.5,2\n"2,345",3\n3,4', "--decimal"),
        ('y,x,note\n1,2,"a\n2,3,b\n3,4,c\n', "quotation mark"),
        ("name,x,y\na,1,2\nb,2,3\nc,3,3\nTotal,6,8", "row 5 looks like a total"),
        ("x,y\n1,2\n2,", "at least 3 complete rows"),
        ("x,y\n", "no rows"),
        ("", "no header"),
    ],
)
def test_nothing_is_silently_misread(cli, write, content, message):
    write("data.csv", content)
    result = cli("fit", "data.csv", "--y", "y")
    assert result.code == 2
    assert message in result.err
    assert not Path("results").exists()


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_a_damaged_file(name):
    with pytest.raises(ValueError, match="cannot read"):
        read("x,y\n1,2", name)


def test_the_decimal_mark_can_be_named():
    for separator in ";\t":
        content = "x;y\n1.234;2\n2;3\n3;4".replace(";", separator)
        assert [read(content, decimal=mark).X.iloc[0, 0] for mark in ".,"] == [1.234, 1234]


def test_rows_keep_their_numbers_in_the_file():
    assert list(read("title\nx,y\n1,2\n2,3\n3,4\n").y.index) == [3, 4, 5]
    assert list(read("title\nx,y\n1,2\n\n2,3\n3,4\n").y.index) == [3, 5, 6]


@pytest.mark.parametrize(
    ("options", "model", "columns"),
    [
        ([], SpectralRegressor(), ["Durée x", "load"]),
        (["--x", "durée x"], SeriesRegressor(), ["Durée x"]),
        (["--x", "durée x", "--basis", "polynomial"], SeriesRegressor("polynomial"), ["Durée x"]),
    ],
)
def test_the_command_writes_the_regressors_fit(cli, write, options, model, columns):
    write("data.csv", CLEAN)
    assert cli("fit", "data.csv", "--y", "Y", *options).code == 0
    mean, sd = model.fit(TABLE[columns], TABLE["y"]).predict(TABLE[columns], return_std=True, include_noise=False)
    fitted = pd.read_csv("results/fit/fitted.csv")
    assert_allclose(
        fitted[["fitted", "lower", "upper"]], np.c_[mean, mean - 1.959964 * sd, mean + 1.959964 * sd], atol=1e-7
    )
    assert_allclose(
        pd.read_csv("results/fit/coefficients.csv")["coefficient"], np.r_[model.intercept_, model.coef_], atol=1e-12
    )
    assert Path("results/fit/fit.png").stat().st_size > 10_000


def test_names_stay_text_and_the_input_is_never_overwritten(cli, write):
    write("fitted.csv", CLEAN.replace("Durée x,load,y", r"=1+1,fitted,$\bad{$"))
    assert "would overwrite" in cli("fit", "fitted.csv", "--y", "fitted", "--out", ".").err
    assert cli("fit", "fitted.csv", "--y", r"$\bad{$", "--out", "out").code == 0
    assert list(pd.read_csv("out/coefficients.csv")["term"]) == ["intercept", "'=1+1", "fitted"]
    assert "one predictor" in cli("fit", "fitted.csv", "--y", "fitted", "--basis", "cosine").err
